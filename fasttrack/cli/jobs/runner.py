"""The jobs of one video, between its steps and its writers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fasttrack.cli.jobs.options import JobOptions
from fasttrack.cli.jobs.totals import describe_counts, describe_kept, describe_speeds
from fasttrack.core.detections import Detections
from fasttrack.detectors.looking import Look
from fasttrack.io.step import Step
from fasttrack.io.video import VideoReader
from fasttrack.io.writers.records import Writer
from fasttrack.io.writers.source import SourceInfo
from fasttrack.jobs.blurring import Blur
from fasttrack.jobs.counting.doubts import Doubt, DoubtTally, TrackEnds, as_span
from fasttrack.jobs.counting.events import Event
from fasttrack.jobs.counting.lines import LineCounter
from fasttrack.jobs.counting.objects import ObjectLog, ObjectSummary
from fasttrack.jobs.counting.overlay import draw_counts
from fasttrack.jobs.counting.stray_motion import StrayMotion
from fasttrack.jobs.cropping import Follow
from fasttrack.jobs.review import Reviewer, ReviewSpan
from fasttrack.jobs.study.bins import check_bin
from fasttrack.jobs.study.files import PAGE
from fasttrack.jobs.study.sums import COLUMNS
from fasttrack.jobs.tables import SummaryWriter

if TYPE_CHECKING:
    from fasttrack.jobs.study.study import StudyRecorder

_ROWS = {"objects": ObjectSummary, "events": Event, "review": ReviewSpan}


class JobRunner:
    """Counts, blurs and crops the steps of `reader`, which it gives back a few frames later.

    Args:
        options: The jobs.
        reader: The video.
        memory: The seconds after which an id that is gone cannot return.
        outputs: In place of those of `options`.
        look: For a run of a detector, all that it sees on a frame. Only such a run is meant to
            explain whatever moves.
        has_pictures: Whether the frames go anywhere.
    """

    def __init__(
        self,
        options: JobOptions,
        reader: VideoReader,
        memory: float = math.inf,
        outputs: Mapping[str, Path] | None = None,
        look: Look | None = None,
        has_pictures: bool = True,
    ) -> None:
        self._options, self._reader, self._look = options, reader, look
        self._outputs = options.outputs if outputs is None else outputs
        self._rows: dict[str, list[Any]] = {name: [] for name in _ROWS if name in self._outputs}
        self._scene = options.whole_scene()
        self._counters = self._scene.counters(options.anchor, memory, options.min_dwell)
        self._lookaheads = []
        if has_pictures or not reader.can_reread:  # A stream's report shows its first frame.
            is_stills = options.blur and reader.is_stills
            self._lookaheads = options.lookaheads(reader.fps, is_stills, look)
        self._log, self._reviewer, self._tally = (
            ObjectLog(memory=memory),
            Reviewer(memory),
            DoubtTally(),
        )
        lines = [counter for counter in self._counters if isinstance(counter, LineCounter)]
        self._ends = [TrackEnds(line) for line in lines]
        self._motion = StrayMotion(lines, reader, look.region if look else None)
        has_report = not self._outputs.keys().isdisjoint([PAGE, *COLUMNS])
        self._study = self._study_recorder(memory) if has_report else None
        self._is_watching = has_report or (
            look is not None and bool(lines or "review" in self._rows)
        )

    @property
    def writers(self) -> dict[Path, Callable[[Path], Writer]]:
        """The writers of the tables and the report, as `ResultWriter` takes them."""
        source, writers = SourceInfo(self._reader), dict[Path, Callable[[Path], Writer]]()
        for name, path in self._outputs.items():
            if name in _ROWS:
                is_sorted = name != "objects" and not source.is_live
                rows = {"kind": _ROWS[name], "waiting": self._rows[name], "is_sorted": is_sorted}
                writers[path] = partial(SummaryWriter, source=source, **rows)  # type: ignore[arg-type]
            elif self._study:
                writers[path] = partial(self._study.writer, name)
        return writers

    def check_fit(self, step: Step) -> None:
        """Raise if the scene or the crop was meant for another frame than this step's."""
        crops = [job for job in self._lookaheads if isinstance(job, Follow)]
        if self._counters or self._scene.size or crops:
            height, width = np.shape(step.frame)[:2]
            self._scene.check_fit(width, height)
            for job in crops:
                job.window((height, width))

    def push(self, step: Step) -> Iterator[Step]:
        """Take in the next step, and give those that are ready to be written."""
        self._add("events", [event for counter in self._counters for event in counter.update(step)])
        if "objects" in self._rows:
            self._add("objects", self._log.update(step))
        if "review" in self._rows:
            self._add("review", self._reviewer.update(step))
        self._doubt([doubt for ends in self._ends for doubt in ends.update(step)])
        if self._is_watching:
            self._doubt_motion(self._motion.update(step))
        is_drawn_on = self._counters and not self._lookaheads
        return self._onwards(draw_counts(step, self._counters) if is_drawn_on else step, 0)

    def finish(self) -> Iterator[Step]:
        """Give the steps that are still held, then end every visit and object."""
        for stage, job in enumerate(self._lookaheads):
            for step in job.flush():
                yield from self._onwards(step, stage + 1)
        self._add("events", sorted(e for counter in self._counters for e in counter.finish()))
        self._add("objects", self._log.finish())
        self._add("review", sorted(self._reviewer.finish()))
        self._doubt([doubt for ends in self._ends for doubt in ends.finish()])
        self._doubt_motion(self._motion.finish())

    def look_for_motion(self) -> None:
        """After a run that found no object, see whether something large moved all the same."""
        if self._reader.can_reread and not (self._is_watching or self._reader.is_stills):
            nothing = Detections.empty()
            self._tally.add(list(self._motion.through_file(lambda _: nothing)))

    def describe(self) -> list[str]:
        """The totals of each line and zone, what is doubtful, and what was kept visible."""
        blurs = [job for job in self._lookaheads if isinstance(job, Blur)]
        kept = [line for job in blurs for line in describe_kept(job.keeper)]
        speeds = describe_speeds(self._study.study) if self._study else ()
        return [*describe_counts(self._counters, self._tally), *speeds, *kept]

    def _onwards(self, step: Step, stage: int) -> Iterator[Step]:
        if stage < len(self._lookaheads):
            for ready in self._lookaheads[stage].push(step):
                yield from self._onwards(ready, stage + 1)
            return
        if self._study:
            self._study.add(step)
        yield step

    def _add(self, table: str, rows: list[Any]) -> None:
        if table in self._rows:
            self._rows[table] += rows

    def _doubt(self, doubts: list[Doubt]) -> None:
        self._tally.add(doubts)
        self._add("review", list(map(as_span, doubts)))

    def _doubt_motion(self, doubts: list[Doubt]) -> None:
        if self._look is not None:
            self._doubt(doubts)
            if self._study:
                self._study.doubts += doubts

    def _study_recorder(self, memory: float) -> StudyRecorder:
        from fasttrack.jobs.study.study import StudyRecorder

        options, reader = self._options, self._reader
        check_bin(options.bin_seconds, (reader.frame_count or 0) / reader.fps)
        blur = options.blur and (self._look or True)
        arguments = {"scene": self._scene, "memory": memory, **options.study_arguments}
        return StudyRecorder(reader, self._motion, options.thumbnails, blur, **arguments)
