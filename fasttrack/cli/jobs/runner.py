"""The jobs of one video, between its steps and its writers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fasttrack.cli.jobs.options import JobOptions
from fasttrack.core.detections import describe_classes
from fasttrack.io.step import Step
from fasttrack.io.video import VideoReader
from fasttrack.io.writers.records import Writer
from fasttrack.io.writers.source import SourceInfo
from fasttrack.jobs.counting.events import Event
from fasttrack.jobs.counting.lines import LineCounter
from fasttrack.jobs.counting.objects import ObjectLog, ObjectSummary
from fasttrack.jobs.counting.overlay import draw_counts
from fasttrack.jobs.counting.zones import ZoneCounter
from fasttrack.jobs.cropping import Follow
from fasttrack.jobs.review import Reviewer, ReviewSpan
from fasttrack.jobs.tables import SummaryWriter


class JobRunner:
    """Counts, blurs and crops the steps of `reader`, which it gives back a few frames later.

    Args:
        options: The jobs.
        reader: The video.
        memory: The seconds after which an id that is gone cannot return.
        min_confidence: Weaker boxes are blurred, but not counted or reviewed.
    """

    def __init__(
        self,
        options: JobOptions,
        reader: VideoReader,
        memory: float = math.inf,
        min_confidence: float = 0.0,
    ) -> None:
        self._options, self._reader, self._min_confidence = options, reader, min_confidence
        self._counters = options.counters(memory)
        self._lookaheads = options.lookaheads(reader.fps, options.blur and reader.is_stills)
        self._log = ObjectLog(memory=memory)
        self._events: list[Event] = []
        self._objects: list[ObjectSummary] = []
        self._reviewer = Reviewer(memory)
        self._spans: list[ReviewSpan] = []

    @property
    def writers(self) -> dict[Path, Callable[[Path], Writer]]:
        """The tables' writers, as `ResultWriter` takes them."""
        tables: list[tuple[Path | None, Any, Any]] = [
            (self._options.objects, ObjectSummary, self._objects),
            (self._options.events, Event, self._events),
            (self._options.review, ReviewSpan, self._spans),
        ]
        source = SourceInfo(self._reader)
        return {
            path: partial(
                SummaryWriter,
                kind=kind,
                waiting=rows,
                source=source,
                is_sorted=kind is ReviewSpan and not source.is_live,
            )
            for path, kind, rows in tables
            if path is not None
        }

    def check_fit(self, step: Step) -> None:
        """Raise if a line, a zone or the crop was meant for a larger frame than this step's."""
        crops = [job for job in self._lookaheads if isinstance(job, Follow)]
        if not (self._counters or crops):
            return
        height, width = np.shape(step.frame)[:2]
        for counter in self._counters:
            low, high = np.min(counter.points, axis=0), np.max(counter.points, axis=0)
            if (high < 0).any() or (low > (width, height)).any():
                raise ValueError(f"{counter.name} lies outside the {width}x{height} frame")
        for job in crops:
            job.check_fit((height, width))

    def push(self, step: Step) -> Iterator[Step]:
        """Take in the next step, and give those that are ready to be written."""
        return self._onwards(step, 0)

    def finish(self) -> Iterator[Step]:
        """Give the steps that are still held, then end every visit and object."""
        for stage, job in enumerate(self._lookaheads):
            for step in job.flush():
                yield from self._onwards(step, stage + 1)
        self._note(sorted(event for counter in self._counters for event in counter.finish()))
        self._objects += self._log.finish()
        self._spans += sorted(self._reviewer.finish())

    def describe(self) -> list[str]:
        """A line of totals for each line and zone."""
        return [f"{counter.name}: {_totals(counter)}" for counter in self._counters]

    def _onwards(self, step: Step, stage: int) -> Iterator[Step]:
        if stage == len(self._lookaheads):
            yield self._counted(step)
        else:
            for ready in self._lookaheads[stage].push(step):
                yield from self._onwards(ready, stage + 1)

    def _counted(self, step: Step) -> Step:
        found, sure = step.detections, step
        if self._min_confidence and (self._counters or self._options.tables):
            sure = step._replace(detections=found[found.confidence >= self._min_confidence])
        self._note([event for counter in self._counters for event in counter.update(sure)])
        if self._options.objects:
            self._objects += self._log.update(sure)
        if self._options.review:
            self._spans += self._reviewer.update(sure)
        is_drawn_on = self._counters and not self._lookaheads
        return draw_counts(step, self._counters) if is_drawn_on else step

    def _note(self, events: list[Event]) -> None:
        if self._options.events:
            self._events += events


def _totals(counter: LineCounter | ZoneCounter) -> str:
    if isinstance(counter, LineCounter):
        groups = {
            f"{way} ({kind})": counter.counts[kind] for kind, way in counter.directions.items()
        }
    else:
        groups = {"entered": counter.counts}
    parts = [
        f"{counts.total()} {what}{': ' if counts else ''}{describe_classes(counts)}"
        for what, counts in groups.items()
    ]
    if isinstance(counter, ZoneCounter) and counter.counts:
        parts.append(f"mean dwell {counter.mean_dwell:.2f} s")
    return "; ".join(parts)
