"""A file as segments that are observed apart: here, in other processes, or in an earlier run."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np

from fasttrack.core.detections import Detections
from fasttrack.core.pool import in_order
from fasttrack.detectors import checked_detections
from fasttrack.io.scan import Segment
from fasttrack.io.video import VideoReader
from fasttrack.keyframes.loop import KeyframeLoop, Totals
from fasttrack.keyframes.offline.checkpoints import Checkpoints, Observed
from fasttrack.keyframes.offline.observer import Observer
from fasttrack.keyframes.results import ExtraColumns
from fasttrack.linking.table import ObservationTable

# Each segment begins with a keyframe and without trackers, and the last ones leave workers idle.
SEGMENT_SECONDS = 20.0

Tables = Generator[ObservationTable, None, None]
# Makes a loop that adds to these totals, from this first frame. It is pickled for other processes.
LoopMaker = Callable[[Totals, int], KeyframeLoop]


@dataclass
class Seams:
    """Makes one run of the tables of consecutive segments, which share the frames at their seams.

    The earlier segment knows how such a frame follows the one before, and the later one detects.

    Attributes:
        extras: The further columns of the detections, by their serials in the run.
    """

    totals: Totals
    extras: ExtraColumns = field(default_factory=ExtraColumns)
    _seam: Any = None
    _position: int = 0
    _serial: int = 0
    _next_shot: int = 0

    def join(self, parts: Generator[Observed, None, None], seam: int | None) -> Tables:
        """The tables of the next segment, which ends on the frame `seam`, or else is the last."""
        position, serial, first_shot = self._position, self._serial, self._next_shot
        arrival, self._seam = self._seam, None
        shot_of_seam = first_shot if arrival is None else int(arrival["shot"])
        own_first_shot = None
        with closing(parts):
            for table, extras, totals, _ in parts:
                frames, found, _, paths = table
                if not len(frames):
                    continue
                if own_first_shot is None:
                    own_first_shot = frames["shot"][0]
                    if arrival is not None:
                        frames[0]["seconds"], frames[0]["camera"] = (
                            arrival["seconds"],
                            arrival["camera"],
                        )
                shots = frames["shot"] - own_first_shot
                frames["shot"] = np.where(shots == 0, shot_of_seam, first_shot + shots)
                self._next_shot = max(self._next_shot, int(frames["shot"].max()) + 1)
                found["position"] += position
                paths["position"] += position
                paths["origin"] += serial
                self.extras.rows |= {serial + number: row for number, row in extras.items()}
                self._count(totals, found)
                if frames["index"][-1] == seam:
                    self._seam, frames = frames[-1].copy(), frames[:-1]
                    self.totals.frame_count -= 1
                self._position += len(frames)
                self._serial += len(found)
                yield table._replace(frames=frames)

    def _count(self, part: Totals, found: Any) -> None:
        """Add a part's totals to the run's, whose class names then give the detections' ids."""
        named = Detections(found["xyxy"], None, found["class_id"], class_names=part.class_names)
        named = checked_detections(named, self.totals.class_names)
        found["class_id"], self.totals.class_names = named.class_id, named.class_names
        self.totals.frame_count += part.frame_count
        self.totals.keyframe_count += part.keyframe_count
        self.totals.call_count += part.call_count
        for stage, seconds in part.stage_seconds.items():
            self.totals.stage_seconds[stage] = self.totals.stage_seconds.get(stage, 0.0) + seconds


class SegmentedRun:
    """Observes the segments of a file in order.

    Args:
        jobs, cluster: As for `run_batch`.
        checkpoints: Where finished segments are kept, if anywhere.

    Attributes:
        last_loop: The loop that saw the end of the file, if it ran in this process.
    """

    def __init__(
        self,
        make_loop: LoopMaker,
        reader: VideoReader,
        segments: Sequence[Segment],
        jobs: int,
        cluster: str | None,
        checkpoints: Checkpoints | None,
    ) -> None:
        self._make_loop, self._reader, self._segments = make_loop, reader, segments
        self._jobs, self._cluster, self._checkpoints = jobs, cluster, checkpoints
        self.last_loop: KeyframeLoop | None = None

    def tables(self, seams: Seams) -> Tables:
        """All that is observed of the file, as one run."""
        work = [
            (segment, following.start if following else None)
            for segment, following in zip(self._segments, [*self._segments[1:], None], strict=True)
        ]
        stored = self._checkpoints.finished() if self._checkpoints else set()
        left = [each for each in work if each[0].start not in stored]
        is_shared = self._cluster is not None or min(self._jobs, len(left)) > 1
        with closing(self._elsewhere(left if is_shared else [])) as results:
            for segment, seam in work:
                if segment.start in stored and self._checkpoints:
                    parts = self._checkpoints.load(segment.start)
                else:
                    parts = _replayed(*next(results)) if is_shared else self._here(segment, seam)
                    if self._checkpoints:
                        parts = self._checkpoints.saving(segment.start, parts)
                yield from seams.join(self._noting_damage(parts), seam)

    def _noting_damage(
        self, parts: Generator[Observed, None, None]
    ) -> Generator[Observed, None, None]:
        """Tell this run's reader what another process, or an earlier run, has found."""
        with closing(parts):
            for part in parts:
                self._reader.damage.add(part.damage)
                yield part

    def _here(self, segment: Segment, seam: int | None) -> Generator[Observed, None, None]:
        loop = self._make_loop(Totals(), segment.start)
        self.last_loop = loop if seam is None else None
        return _observe(loop, self._reader, segment, seam)

    def _elsewhere(
        self, work: list[tuple[Segment, int | None]]
    ) -> Generator[tuple[list[Observed], Exception | None], None, None]:
        if work:
            try:
                recipe = pickle.dumps((self._make_loop, self._reader.opener()))
            except (pickle.PicklingError, AttributeError, TypeError) as error:
                raise ValueError(
                    f"other processes need a detector that can be pickled: {error}"
                ) from None
            observe = partial(_observe_in_worker, recipe)
            yield from in_order(observe, work, jobs=self._jobs, cluster=self._cluster)


def _observe(
    loop: KeyframeLoop, reader: VideoReader, segment: Segment, seam: int | None
) -> Generator[Observed, None, None]:
    observer = Observer(loop)
    for table in observer.scan(reader.scan(segment), seam):
        extras, observer.extras.rows = observer.extras.rows, {}
        damage = [span for span in reader.damage.spans() if span.last_frame >= segment.start]
        yield Observed(table, extras, loop.totals.take(), damage)


def _observe_in_worker(
    recipe: bytes, work: tuple[Segment, int | None]
) -> tuple[list[Observed], Exception | None]:
    """What was observed, and the fault that cut it short, if any."""
    make_loop, open_reader = _unpickled(recipe)
    parts: list[Observed] = []
    try:
        with closing(open_reader()) as reader:
            parts.extend(_observe(make_loop(Totals(), work[0].start), reader, *work))
    except Exception as error:
        return parts, error
    return parts, None


@lru_cache(maxsize=1)
def _unpickled(recipe: bytes) -> tuple[LoopMaker, Callable[[], VideoReader]]:
    """A worker loads its models once."""
    return pickle.loads(recipe)


def _replayed(parts: list[Observed], error: Exception | None) -> Generator[Observed, None, None]:
    yield from parts
    if error is not None:
        raise error
