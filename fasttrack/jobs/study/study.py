"""All that a scene makes of a run's boxes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fasttrack.core.arrays import Image
from fasttrack.core.files import atomic_path
from fasttrack.core.frames import to_bgr8
from fasttrack.core.protocols import Detector
from fasttrack.io.outputs import claim_outputs
from fasttrack.io.step import Step
from fasttrack.io.video import DEFAULT_FPS, VideoReader
from fasttrack.io.writers.records import Writer
from fasttrack.jobs.counting.counter import replay
from fasttrack.jobs.counting.doubts import Doubt, track_ends
from fasttrack.jobs.counting.drift import CameraDrift
from fasttrack.jobs.counting.events import Event
from fasttrack.jobs.counting.lines import LineCounter
from fasttrack.jobs.counting.observations import MEMORY_SECONDS, anchor_shares
from fasttrack.jobs.counting.stray_motion import StrayMotion
from fasttrack.jobs.study import sums
from fasttrack.jobs.study.bins import Bins, check_bin
from fasttrack.jobs.study.files import THUMBNAILS, report_paths
from fasttrack.jobs.study.ground import speeds
from fasttrack.jobs.study.pictures import Pictures
from fasttrack.jobs.study.report import report_files
from fasttrack.jobs.study.scene import Scene, ground_of
from fasttrack.jobs.track_table import TableCollector, TrackTable, as_table


class Study:
    """Counts, movements, dwell and speeds, from a saved result or from steps.

    The events are those that the scene's counters give step by step.

    Args:
        results: A result CSV, or the steps of any tracker that gives ids.
        scene: The lines, zones and ground points.
        video: The file that the results came from, or its reader. It is read once for motion that
            no object explains, and gives the report its pictures.
        classes: Count only these, by name or id. The others still explain motion.
        bin_seconds: The length of a time bin; by default a round one that makes at most 24.
        min_dwell: Visits to a zone of fewer seconds do not count.
        anchor: The point of a box that counts, in place of each counter's default.
        memory: The seconds after which an object that is gone is forgotten.

    Attributes:
        counters: The scene's `LineCounter`s and `ZoneCounter`s, with their totals.
        events: Each crossing, entry and exit, in order.

    Raises:
        ValueError: The file is faulty, an argument is out of range, or the video does not fit.

    Examples:
        >>> from fasttrack import Detections
        >>> steps = [
        ...     Step(n, n / 10, None, Detections([[20, y, 30, y + 10]], tracker_id=[1]))
        ...     for n, y in enumerate(range(90, 0, -5))
        ... ]
        >>> study = Study(steps, Scene(lines={"gate": [(0, 50), (100, 50)]}))
        >>> [(row["start"], row["direction"], row["count"]) for row in study.tables["counts"]]
        [(0.0, 'up', 0), (1.0, 'up', 1)]
    """

    def __init__(
        self,
        results: str | os.PathLike[str] | Iterable[Step],
        scene: Scene,
        video: str | os.PathLike[str] | VideoReader | None = None,
        *,
        classes: str | Sequence[str | int] | None = None,
        bin_seconds: float | None = None,
        min_dwell: float = 0.0,
        anchor: str | None = None,
        memory: float = MEMORY_SECONDS,
    ) -> None:
        check_bin(bin_seconds)
        self.scene, self.counters = scene, scene.counters(anchor, memory, min_dwell)
        self._bin_seconds, self._memory, self.min_dwell = bin_seconds, memory, min_dwell
        self._foot = anchor_shares(anchor or "bottom_center")
        self._inputs = [results] if isinstance(results, str | os.PathLike) else []
        self.video, self.size = None if video is None else _opened(video), scene.size
        self.has_seen_video = self.video is not None
        if self.video:
            with closing(self.video.between(self.video.start, None)) as frames:
                height, width = next(frames).frame.shape[:2]
            scene.check_fit(width, height)
            self.size = width, height
        self._whole = as_table(results)
        self.table = self._whole if classes is None else self._whole.of_classes(classes)
        _check_length(self.table, self.video)
        self.events: list[Event] = sorted(
            event
            for counter in self.counters
            for event in replay(counter, self.table)  # type: ignore[misc]
        )
        self._lines = [counter for counter in self.counters if isinstance(counter, LineCounter)]

    @cached_property
    def doubts(self) -> list[Doubt]:
        """Where a line may have missed a crossing, in order."""
        ends = [doubt for line in self._lines for doubt in track_ends(line, self.table)]
        return sorted(ends + self._motion[1])

    @cached_property
    def camera_moved(self) -> bool | None:
        """Whether the camera moved, in which case there are no speeds. None if that is unknown."""
        if not self.table.knows_camera:
            return self._motion[0].drift.has_moved if self.has_seen_video else None
        drift, cameras = CameraDrift(), self.table.cameras[:, [0, 2, 3]]
        size = self.size or self.table.found.xyxy[:, 2:].max(axis=0, initial=1).tolist()
        for camera in cameras.tolist() if (cameras != (1, 0, 0)).any() else ():
            drift.add(*camera, *size)
        return drift.has_moved

    @cached_property
    def tables(self) -> dict[str, list[dict[str, Any]]]:
        """The rows of "counts", "movements", "dwell", "occupancy", "speeds" and "doubts"."""
        ground, visits = ground_of(self.scene), sums.dwell(self.events)
        measured = []
        if ground and not self.camera_moved:
            measured = speeds(self.table, ground, self.size, self._foot, self._memory)
        return {
            "counts": sums.counts(self.events, self._bins),
            "movements": sums.movements(self.events),
            "dwell": visits,
            "occupancy": sums.occupancy(visits, [*self.scene.zones], self._bins, self._period),
            "speeds": [speed._asdict() for speed in measured],
            "doubts": [doubt._asdict() for doubt in self.doubts],
        }

    def write_report(
        self,
        path: str | os.PathLike[str],
        *,
        thumbnails: int = THUMBNAILS,
        blur: bool | Detector = False,
        overwrite: bool = False,
    ) -> None:
        """Write one page that needs no other file, and beside it each of `tables` as CSV.

        Args:
            path: The page. The tables of ``report.html`` are ``report-counts.csv`` and so on.
            thumbnails: Given the video, at most so many events have a picture.
            blur: Hide the thumbnails, and the objects in the picture of the scene. Given a
                detector, also hide whatever that sees there.
            overwrite: Whether existing files may be replaced.

        Raises:
            FileExistsError: One of the files exists.
        """
        paths = report_paths(Path(path))
        inputs = [*self._inputs, *(self.video.paths if self.video else ())]
        with claim_outputs(paths.values(), inputs, overwrite):
            pictures = Pictures(self.table, self.video, self.size, thumbnails, blur, self._whole)
            for part, text in report_files(self, self._bins, pictures).items():
                with atomic_path(paths[part]) as temporary:
                    _write(temporary, text)

    @cached_property
    def _motion(self) -> tuple[StrayMotion, list[Doubt]]:
        watch = StrayMotion(self._lines, self.video)
        return watch, list(watch.through_file(self._whole.boxes_on)) if self.video else []

    @cached_property
    def _period(self) -> float:
        """The usual seconds from one frame to the next."""
        periods = np.diff(self.table.times) / np.maximum(np.diff(self.table.frames), 1)
        return float(np.median(periods)) if len(periods) else 1 / DEFAULT_FPS

    @cached_property
    def _bins(self) -> Bins:
        times = self.table.times
        known = [*times[:1], *times[-1:], *filter(np.isfinite, self._motion[0].period)] or [0.0]
        return Bins(min(known), max(known) + self._period, self._bin_seconds, self.table.clock)


class StudyRecorder:
    """Gathers a run's steps, and gives a `Writer` for each part of its report.

    Args:
        reader: The run's video.
        motion: What watches the run's pictures, so that they are not read again.
        thumbnails, blur: As for `Study.write_report`.
        options: The arguments of `Study` from `scene` on, but `video`.

    Attributes:
        doubts: The owner adds those that `motion` gives.
    """

    def __init__(
        self,
        reader: VideoReader,
        motion: StrayMotion,
        thumbnails: int,
        blur: bool | Detector,
        **options: Any,
    ) -> None:
        self._video = reader if reader.can_reread else None
        self._motion, self._picturing, self._options = motion, (thumbnails, blur), options
        self._collector, self.doubts = TableCollector(), list[Doubt]()
        self._still: Image | None = None

    def add(self, step: Step) -> None:
        """Take the next step. Of a stream, the first is the scene's picture."""
        self._collector.add(step)
        if self._still is None and self._video is None:
            self._still = to_bgr8(step.frame).copy()

    def writer(self, part: str, path: Path) -> Writer:
        """One that writes a part when it is closed."""
        return _AtClose(path, lambda: self._files[part])

    @cached_property
    def study(self) -> Study:
        """That of the run, once it has ended."""
        study = Study(self._collector.table(), video=self._video, **self._options)
        study._motion, study.has_seen_video = (self._motion, self.doubts), True
        if self._still is not None:
            study.size = self._still.shape[1], self._still.shape[0]
        return study

    @cached_property
    def _files(self) -> dict[str, str]:
        study = self.study
        pictures = Pictures(study.table, self._video, study.size, *self._picturing)
        pictures.still = pictures.still if self._still is None else self._still
        return report_files(study, study._bins, pictures)


@dataclass
class _AtClose:
    path: Path
    text: Callable[[], str]

    def write(self, step: Step) -> None:
        pass

    def close(self) -> None:
        _write(self.path, self.text())


def _write(path: Path, text: str) -> None:
    path.write_bytes(text.encode(errors="backslashreplace"))


def _opened(video: str | os.PathLike[str] | VideoReader) -> VideoReader:
    reader = video if isinstance(video, VideoReader) else VideoReader(video)
    if not reader.can_reread:
        raise ValueError(f"a study's video is a file, and {reader.name} is not one")
    return reader


def _check_length(table: TrackTable, video: VideoReader | None) -> None:
    if video and video.is_count_exact and len(table.frames):
        end = video.start + (video.frame_count or 0)
        if table.frames[-1] >= end:
            raise ValueError(
                f"the results go on to frame {table.frames[-1]}, and {video.name} only to {end - 1}"
            )
