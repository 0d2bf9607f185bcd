"""Clips that are decoded once and detected once, so that replaying them is cheap."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fasttrack import __version__
from fasttrack.core.arrays import Array, Floats, Image
from fasttrack.core.boxes import box_iou
from fasttrack.core.detections import Detections
from fasttrack.core.files import atomic_path
from fasttrack.core.geometry import rescale_xyxy
from fasttrack.core.protocols import Detector
from fasttrack.core.resample import crop
from fasttrack.detectors import load_detector
from fasttrack.detectors.base import DEFAULT_CONFIDENCE
from fasttrack.evaluation.datasets import Clip, MultiClip, load_dataset
from fasttrack.evaluation.detection.classes import with_classes
from fasttrack.evaluation.detection.tables import BoxTable
from fasttrack.evaluation.metrics.detection import MATCH_IOU
from fasttrack.io.images import is_image
from fasttrack.io.step import Step
from fasttrack.io.video import VideoReader, read_frames
from fasttrack.keyframes.analysis import ASSUMED_FPS
from fasttrack.keyframes.factory import LoopFactory
from fasttrack.keyframes.loop import KeyframeLoop, Totals
from fasttrack.keyframes.options import Options
from fasttrack.keyframes.video_detector import VideoDetector

# Part of each cached file's name.
CACHE_VERSION = 1
# Larger frames are reduced to this area, which is still above any named detector's input.
MAX_PIXELS = 460_000
# Unlabelled clips give their first frames only: many short clips teach more than one long one.
MAX_UNLABELLED_FRAMES = 200
# The teacher sees one frame in this many, and offline mode fills in the rest.
TEACHER_INTERVAL = 5
# The teacher's objects are true above the second confidence, and ignored between the two.
# The first is low, because an object that the teacher misses is taught as a false one.
TEACHER_DOUBT = (0.049, 0.4)
# A detector knows a clip's one target if it finds it this surely on this share of the frames.
DETECTED_CONFIDENCE, DETECTED_SHARE = 0.3, 0.6


class Footage:
    """A clip's frames on disk, with its labels if it has any.

    Attributes:
        frames: (T, H, W, 3), mapped from the cache.
        clip: The labels, at the size of the original frames.
        target: (T, 4) the xyxy of the one object that is labelled, in a clip that has only that.
    """

    def __init__(
        self, name: str, source: Path, frames: Iterable[Image], cache: Path, clip: MultiClip | None
    ) -> None:
        self.name, self.clip, self._source = name, clip, source
        self.target: Floats | None = None
        extent = None if clip is None else (clip.first_frame, len(clip))
        self.folder = cache / f"{Path(name).name}-{_fingerprint(source, extent)}"
        self.folder.mkdir(parents=True, exist_ok=True)
        shapes, pixels = self.folder / "shapes.npy", self.folder / "frames.bgr"
        if not shapes.exists():
            _store_frames(frames, pixels, shapes)
        self.original_shape, shape = np.load(shapes).tolist()
        self.frames: Array = np.asarray(np.memmap(pixels, np.uint8, "r")).reshape(-1, *shape)

    def __len__(self) -> int:
        return len(self.frames)

    @cached_property
    def fps(self) -> float:
        """The rate that a video states, or the usual one."""
        if not self._source.is_file():
            return ASSUMED_FPS
        with closing(VideoReader(self._source)) as reader:
            return reader.fps


class CachedDetector:
    """A detector's results on one clip, each computed when it is first asked for."""

    def __init__(
        self, footage: Footage, detector: str, confidence: float = DEFAULT_CONFIDENCE
    ) -> None:
        self.footage, self.detector, self.confidence = footage, detector, confidence
        name = Path(detector).stem
        self._path = (
            footage.folder / f"{name}-{_fingerprint(Path(detector), (confidence, __version__))}.npz"
        )
        self._found: dict[int, Detections] = {}
        if self._path.exists():
            with np.load(self._path) as stored:
                table = BoxTable.of(*(stored[c] for c in ("frame", "xyxy", "confidence", "class")))
                frames = table.to_frames(len(footage), stored["names"].tolist())
                self._found = {index: frames[index] for index in stored["done"].tolist()}
        self._saved_count = len(self._found)

    @cached_property
    def _run(self) -> Detector:
        return load_detector(self.detector, confidence=self.confidence)

    @property
    def class_names(self) -> Sequence[str]:
        return self[0].class_names or ()

    def __getitem__(self, index: int) -> Detections:
        if index not in self._found:
            self._found[index] = self._run(self.footage.frames[index])
        return self._found[index]

    def save(self) -> None:
        """Keep the results so far for later runs, and free the network."""
        vars(self).pop("_run", None)
        if len(self._found) == self._saved_count:
            return
        empty = Detections.empty()
        table = BoxTable.from_frames(self._found.get(i, empty) for i in range(len(self.footage)))
        columns: dict[str, Any] = {
            "frame": table.frame,
            "xyxy": table.xyxy,
            "confidence": table.confidence,
            "class": table.class_id,
            "names": np.array(self.class_names, str),
            "done": list(self._found),
        }
        with atomic_path(self._path) as partial:
            np.savez(partial, **columns)
        self._saved_count = len(self._found)


@dataclass(frozen=True)
class ReplayClip:
    """One way to play a clip: a detector, and which frames in which order.

    Attributes:
        truth: The true boxes of each frame of the clip.
        class_names: The classes that the labels cover; other detections are left out.
        fps: The rate at which it plays; a slice that skips frames has a lower one.
    """

    detector: CachedDetector
    truth: Sequence[Detections]
    class_names: Sequence[str]
    indices: Sequence[int]
    fps: float = field(default=ASSUMED_FPS, kw_only=True)

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, part: slice) -> ReplayClip:
        return replace(self, indices=self.indices[part], fps=self.fps / abs(part.step or 1))

    def detections(self, position: int) -> Detections:
        """What the detector finds on the frame at this place in the clip."""
        return with_classes(self.detector[self.indices[position]], self.class_names)

    def true_boxes(self) -> list[Detections]:
        """The labels of each frame in the clip."""
        return [self.truth[index] for index in self.indices]

    def frames(self) -> Iterator[Image]:
        """The pictures in the clip."""
        return (self.detector.footage.frames[index] for index in self.indices)

    def play(self, confidence: float = 0.1, **options: Any) -> Iterator[Step]:
        """The steps of a `VideoDetector` with these options, without running the detector."""
        frames = self.timed_frames()
        yield from VideoDetector(self.replay(frames), confidence=confidence, **options).process(
            frames
        )
        self.detector.save()

    def loop(self, frames: Sequence[tuple[int, float, Image]], options: Options) -> KeyframeLoop:
        """A loop for these of its `timed_frames`, for callers that look inside."""
        return LoopFactory(options, self.replay(frames))(Totals())

    def timed_frames(self) -> list[tuple[int, float, Image]]:
        """The pictures as ``(index, time, frame)``."""
        return [(i, i / self.fps, frame) for i, frame in enumerate(self.frames())]

    def replay(self, frames: Sequence[tuple[int, float, Image]]) -> Detector:
        """A detector that knows each of `timed_frames` by its address, in any order."""
        positions = {frame.ctypes.data: position for position, _, frame in frames}
        return lambda frame: self.detections(positions[frame.ctypes.data])


def load_footage(
    paths: Iterable[str | os.PathLike[str]], cache: Path, split: str | None = None
) -> list[Footage]:
    """The clips of datasets and of plain videos."""
    footage = []
    for path in map(Path, paths):
        if _is_plain_footage(path):
            frames = read_frames(path, stop=MAX_UNLABELLED_FRAMES)
            footage.append(Footage(path.stem, path, frames, cache, None))
            continue
        footage += [clip_footage(clip, cache) for clip in load_dataset(path, split)]
    return footage


def clip_footage(clip: Clip | MultiClip, cache: Path) -> Footage:
    """All of a clip in which every object is labelled, and the start of any other."""
    labelled = clip if isinstance(clip, MultiClip) and clip.is_labelled else None
    pictures = clip.frames(0, None if labelled else MAX_UNLABELLED_FRAMES)
    footage = Footage(clip.name, clip.source, pictures, cache, labelled)
    if isinstance(clip, Clip):
        shapes = footage.original_shape, footage.frames.shape[1:]
        footage.target = rescale_xyxy(clip.xyxy[: len(footage)], *shapes)
    return footage


def _is_plain_footage(path: Path) -> bool:
    """A video, or a folder of nothing but images; a text file lists a dataset's clips."""
    if path.is_dir():
        entries = [entry for entry in path.iterdir() if not entry.name.startswith(".")]
        return bool(entries) and all(map(is_image, entries))
    return path.is_file() and path.suffix.lower() != ".txt"


def whole_clip(footage: Footage, detector: str, teacher: str | None = None) -> ReplayClip:
    """Every frame in order. A clip without labels is model-labelled by ``teacher``."""
    cached = CachedDetector(footage, detector)
    if footage.clip is not None:
        names = footage.clip.class_names
        xyxy = rescale_xyxy(
            footage.clip.truth.xyxy, footage.original_shape, footage.frames.shape[1:]
        )
        truth = replace(footage.clip.truth, xyxy=xyxy)
    elif teacher is None:
        raise ValueError(f"{footage.name} does not label every object, so it needs a teacher")
    else:
        truth, names = _model_labels(footage, teacher)
    fps = (footage.clip and footage.clip.fps) or footage.fps
    return ReplayClip(cached, truth.to_frames(len(footage)), names, range(len(footage)), fps=fps)


def target_clip(footage: Footage, detector: str) -> ReplayClip | None:
    """A clip in which only its one target is labelled, if the detector mostly finds that."""
    if footage.target is None:
        return None
    cached, truth = CachedDetector(footage, detector), list(map(_alone, footage.target))
    sure = [cached[i][cached[i].confidence >= DETECTED_CONFIDENCE] for i in range(len(truth))]
    cached.save()
    overlaps = [
        box_iou(t.xyxy, d.xyxy).max(initial=0) for t, d in zip(truth, sure, strict=True) if t
    ]
    if np.mean(np.array(overlaps) >= MATCH_IOU) < DETECTED_SHARE:
        return None
    return ReplayClip(cached, truth, cached.class_names, range(len(truth)), fps=footage.fps)


def _alone(xyxy: Floats) -> Detections:
    count = int(np.isfinite(xyxy).all())
    return Detections([xyxy][:count], tracker_id=[1] * count, data={"ignored": [False] * count})


def reference_clip(footage: Footage, detector: str, teacher: str | None = None) -> ReplayClip:
    """A clip whose truth is what calling the detector, or a teacher, on every frame gives."""
    cached = CachedDetector(footage, teacher or detector)
    clip = ReplayClip(cached, (), cached.class_names, range(len(footage)), fps=footage.fps)
    steps = clip.play(
        TEACHER_DOUBT[1], scheduler="fixed", aggregator="rule", interval=1, offline=True
    )
    truth = BoxTable.from_frames(step.detections for step in steps).to_frames(len(footage))
    return replace(clip, detector=CachedDetector(footage, detector), truth=truth)


def _model_labels(footage: Footage, detector: str) -> tuple[BoxTable, Sequence[str]]:
    doubtful, sure = TEACHER_DOUBT
    teacher = CachedDetector(footage, detector, doubtful)
    steps = ReplayClip(teacher, (), teacher.class_names, range(len(footage))).play(
        doubtful, scheduler="fixed", aggregator="rule", interval=TEACHER_INTERVAL, offline=True
    )
    table = BoxTable.from_frames(step.detections for step in steps)
    return replace(table, ignored=table.confidence < sure), teacher.class_names


def _store_frames(frames: Iterable[Image], pixels: Path, shapes: Path) -> None:
    original = reduced = None
    with atomic_path(pixels) as partial, partial.open("wb") as file:
        for frame in frames:
            height, width = frame.shape[:2]
            if reduced is None:
                factor = min(1.0, math.sqrt(MAX_PIXELS / (width * height)))
                original = frame.shape
                reduced = (round(height * factor), round(width * factor), 3)
            if frame.shape != reduced:
                planes = crop(frame, (0, 0, width, height), reduced[1::-1], antialias=True)
                frame = (planes + 0.5).astype(np.uint8).transpose(1, 2, 0)
            file.write(np.ascontiguousarray(frame).data)
    with atomic_path(shapes) as partial:
        np.save(partial, np.array([original, reduced], np.int64))


def _fingerprint(path: Path, detail: object) -> str:
    """Changes when the file does. A detector's name is no file, and stands for itself."""
    facts: tuple[object, ...] = (CACHE_VERSION, detail, path.name)
    if path.exists():
        facts += (str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]
