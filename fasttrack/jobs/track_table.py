"""Every box of a run in one table, from its steps or from its CSV."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from fasttrack.core.arrays import Array, Bools, Floats, Ints
from fasttrack.core.detections import MAX_NAMED_CLASS_ID, Detections, concatenate
from fasttrack.detectors.classes import COCO_NAMES, ClassChoice, class_ids
from fasttrack.detectors.riders import RIDER
from fasttrack.io.clock import iso_time, unix_time
from fasttrack.io.csv_cells import csv_text
from fasttrack.io.result_files import ORIGINS, read_result_columns
from fasttrack.io.step import Step
from fasttrack.io.writers.table import CAMERA_COLUMNS, FIXED_CAMERA, TIME_DIGITS
from fasttrack.jobs.counting.observations import Sightings
from fasttrack.jobs.counting.riders import riders_of_video

# A collector packs the boxes of so many frames into one set of arrays.
PACKED_FRAMES = 1000


@dataclass(frozen=True)
class TrackTable:
    """The boxes of a video in order of frame. Iterating gives steps without pictures.

    Attributes:
        frames, times, cameras: The number, seconds and `Step.camera` of each frame that is known.
        found: Every box.
        position: For each box, its frame's place in `frames`.
        knows_camera: Whether the camera's motion was measured.
        clock: The Unix time of time 0, if it is known.
        origins: The cells that say when and from which file each frame came, by column.
    """

    frames: Ints
    times: Floats
    cameras: Floats
    found: Detections
    position: Ints
    knows_camera: bool = False
    clock: float | None = None
    origins: dict[str, Array] = field(default_factory=dict)

    @cached_property
    def sightings(self) -> Sightings:
        """The boxes that count."""
        return Sightings.among(self.found, self.frames[self.position], self.times[self.position])

    @cached_property
    def is_rider(self) -> Bools:
        """For each of `sightings`."""
        return riders_of_video(self.sightings)

    @cached_property
    def _by_id(self) -> Ints:
        return np.argsort(self.sightings.ids, kind="stable")

    def by_object(self, memory: float, is_wanted: Bools | None = None) -> tuple[Ints, Bools]:
        """The rows of `sightings` on the wanted frames, by object, and which is an object's first.

        One that was gone for more than `memory` seconds begins again.
        """
        rows, seen = self._by_id, self.sightings
        if is_wanted is not None and not is_wanted.all():
            rows = rows[is_wanted[np.searchsorted(self.frames, seen.frame[rows])]]
        is_other = np.diff(seen.ids[rows], prepend=-1) != 0
        return rows, is_other | (np.diff(seen.time[rows], prepend=0) > memory)

    def of_classes(self, classes: ClassChoice) -> TrackTable:
        """The same frames with only some classes. A rider stays one without the cycle.

        A name that no box has counts nothing, unless it seems to be a slip.
        """
        names = list(self.found.class_names or ())
        names += [name for name in COCO_NAMES if name not in names]
        rows = np.flatnonzero(np.isin(self.sightings.found.class_id, class_ids(classes, names)))
        position = np.searchsorted(self.frames, self.sightings.frame[rows])
        chosen = replace(self, found=self.sightings.found[rows], position=position)
        vars(chosen)["is_rider"] = self.is_rider[rows]
        return chosen

    def with_clock(self, clock: float) -> TrackTable:
        """The same, begun at this Unix time."""
        moments = np.array([iso_time(clock + time) for time in self.times.tolist()], object)
        others = {name: cells for name, cells in self.origins.items() if name != "wall_clock"}
        return replace(self, clock=clock, origins={"wall_clock": moments} | others)

    def between(self, start: int, stop: int | None) -> TrackTable:
        """Frames `start` to `stop` - 1."""
        part = slice(*np.searchsorted(self.frames, [start, np.inf if stop is None else stop]))
        rows = slice(*np.searchsorted(self.position, [part.start, part.stop]))
        return replace(
            self,
            **{name: getattr(self, name)[part] for name in ("frames", "times", "cameras")},
            found=self.found[rows],
            position=self.position[rows] - part.start,
            origins={name: cells[part] for name, cells in self.origins.items()},
        )

    def boxes_on(self, frame: int) -> Detections:
        """Those of one frame."""
        part = np.searchsorted(self.frames, [frame, frame + 1])
        return self.found[slice(*np.searchsorted(self.position, part))]

    @property
    def origin_columns(self) -> list[str]:
        """As `SourceInfo`'s."""
        return list(self.origins)

    def origin_cells(self, index: int, time: float) -> list[str]:
        """As `SourceInfo`'s. A frame without boxes has none that are known."""
        place = min(int(np.searchsorted(self.frames, index)), len(self.frames) - 1)
        is_known = place >= 0 and self.frames[place] == index
        return [csv_text(cells[place]) if is_known else "" for cells in self.origins.values()]

    def __iter__(self) -> Iterator[Step]:
        """Of a run of frames that are not listed, only the first and the last are given."""
        ends = np.searchsorted(self.position, np.arange(len(self.frames) + 1)).tolist()
        frames, nothing = self.frames.tolist(), self.found[:0]
        for place, (start, stop) in enumerate(pairwise(ends)):
            frame, before = frames[place], frames[max(place - 1, 0)]
            for empty in sorted({before + 1, frame - 1}) if frame > before + 1 else ():
                times = self.times[place - 1 : place + 1]
                yield Step(empty, float(np.interp(empty, [before, frame], times)), None, nothing)
            found = self.found[start:stop]
            is_keyframe = found.detected is not None and found.visible is None
            yield Step(frame, float(self.times[place]), None, found, is_keyframe)


class TableCollector:
    """Gathers steps into a `TrackTable`, at about 100 bytes a box."""

    def __init__(self) -> None:
        self._frames: list[tuple[float, ...]] = []
        self._packed: list[Detections] = []
        self._loose: list[Detections] = []
        self._names: dict[int, str] = {}
        self._knows_camera = False
        self._clock: float | None = None

    def add(self, step: Step) -> None:
        """Take the next step. Its frame is not read."""
        found = Sightings.of(step).found
        if step.source is not None and not self._frames:
            self._clock = step.source.wall_clock_start
        self._knows_camera |= step.camera is not None
        self._frames.append((step.index, step.time, len(found), *(step.camera or FIXED_CAMERA)))
        if len(found):
            self._names.update(zip(found.class_id.tolist(), found.labels, strict=True))
            riders = {RIDER: np.array(found.data.get(RIDER, np.zeros(len(found))), bool)}
            own = Detections(
                found.xyxy, found.confidence, found.class_id, found.tracker_id, data=riders
            )
            self._loose.append(own[np.arange(len(own))])  # A copy, as arrays may be reused.
        if len(self._loose) >= PACKED_FRAMES:
            self._packed.append(concatenate(self._loose, None))
            self._loose = []

    def table(self) -> TrackTable:
        """All that was taken."""
        frames = np.reshape(self._frames, (-1, 7))
        nothing = Detections(np.empty((0, 4)), tracker_id=[])
        found = concatenate([nothing, *self._packed, *self._loose], _class_names(self._names))
        position = np.repeat(np.arange(len(frames)), frames[:, 2].astype(int))
        numbers, times = frames[:, 0].astype(np.int64), frames[:, 1].round(TIME_DIGITS)
        cameras = frames[:, 3:]
        return TrackTable(numbers, times, cameras, found, position, self._knows_camera, self._clock)


def as_table(results: str | os.PathLike[str] | Iterable[Step]) -> TrackTable:
    """The table of a result CSV, or of steps."""
    if isinstance(results, TrackTable):
        return results
    if isinstance(results, str | os.PathLike):
        return _from_columns(read_result_columns(results))
    collector = TableCollector()
    for step in results:
        collector.add(step)
    return collector.table()


def _from_columns(columns: dict[str, Array]) -> TrackTable:
    frames, firsts, position = np.unique(columns["frame"], return_index=True, return_inverse=True)
    numbers, examples = np.unique(columns["class_id"], return_index=True)
    names = dict(zip(numbers.tolist(), columns["label"][examples], strict=True))
    optional = ("confidence", "class_id", "tracker_id", "tracking_score", "detected", "visible")
    found = Detections(
        np.column_stack([columns[name] for name in ("x1", "y1", "x2", "y2")]),
        **{name: columns.get(name) for name in optional},  # type: ignore[arg-type]
        class_names=_class_names(names),
        data={RIDER: columns[RIDER] == 1} if RIDER in columns else None,
    )
    cameras, times = np.tile(FIXED_CAMERA, (len(frames), 1)), columns["time"][firsts]
    if knows_camera := all(name in columns for name in CAMERA_COLUMNS):
        moves = np.column_stack([columns[name][firsts] for name in CAMERA_COLUMNS])[:, [0, 0, 1, 2]]
        cameras = np.where(np.isnan(moves), cameras, moves)
    origins = {name: columns[name][firsts] for name in ORIGINS if name in columns}
    first_clock = next(iter(origins.get("wall_clock", ())), "")
    clock = unix_time(first_clock) - float(times[0]) if first_clock else None
    return TrackTable(frames, times, cameras, found, position, knows_camera, clock, origins)


def _class_names(names: dict[int, str]) -> Sequence[str]:
    named = [number for number in names if number < MAX_NAMED_CLASS_ID]
    return [names.get(number, str(number)) for number in range(max(named, default=-1) + 1)]
