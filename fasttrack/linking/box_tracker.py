"""Ids for any detector's boxes, one frame at a time."""

from __future__ import annotations

import copy
import math
import os
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import Array, Floats, FrameLike, Ints
from fasttrack.core.detections import Detections
from fasttrack.core.frames import as_frame
from fasttrack.core.geometry import cxcywh_to_xyxy
from fasttrack.core.motion import MotionEstimator
from fasttrack.core.state import Versioned
from fasttrack.core.supervision import is_supervision
from fasttrack.linking.appearance import describe
from fasttrack.linking.checks import check_boxes, checked_camera
from fasttrack.linking.model import MEMORY_SECONDS, Ids, TrackModel, check_memory
from fasttrack.linking.online import OnlineLinker
from fasttrack.linking.reporting import RESULT, shown_ids
from fasttrack.linking.scene import are_sound
from fasttrack.linking.table import as_columns, as_detections, as_matrix, from_columns

Boxes = TypeVar("Boxes")


class BoxTracker(Versioned):
    """Gives lasting ids to a detector's boxes. It goes where ByteTrack goes.

    Give it the weak boxes too. It has no thresholds: it learns the detector's scale of confidence
    as it goes, and leaves out the boxes that it takes for false.

    Args:
        fps: The rate of the calls of `update` that give no time.
        memory: The seconds for which a hidden object keeps its id.
        model: A file from ``fasttrack train linker``.

    Raises:
        ValueError: An argument is out of range.

    Examples:
        >>> tracker = BoxTracker()
        >>> for x in (10, 14, 18):
        ...     found = tracker.update(Detections([[x, 20, x + 30, 80], [200, 20, 230, 80]]))
        >>> found.tracker_id.tolist()
        [1, 2]
    """

    def __init__(
        self,
        fps: float = 30.0,
        memory: float = MEMORY_SECONDS,
        model: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        if not 0 < fps < math.inf:
            raise ValueError(f"fps must be positive, got {fps}")
        check_memory(memory)
        self._options = fps, memory, None if model is None else str(Path(model).absolute())
        self.reset()

    @property
    def objects(self) -> Detections:
        """Every object on the last frame, in order of id, with a smoothed box.

        Those that the detector has just missed are among them, with `detected` false.
        """
        with self._lock:
            [found] = as_detections(self._rows, [slice(None)], self._class_names)
        found.tracking_score = None
        return found

    def reset(self) -> None:
        """Forget every object, and start the ids again."""
        with self._lock:
            _, memory, model = self._options
            self._linker, self._ids = OnlineLinker(TrackModel(model), memory), Ids()
            self._motion: MotionEstimator | None = None
            self._time: float | None = None
            self._clock = 0.0
            self._size: tuple[int, ...] | None = None
            self._rows: Array = np.empty(0, RESULT)
            self._class_names = None

    def update(
        self,
        detections: Boxes,
        frame: FrameLike | None = None,
        time: float | None = None,
        *,
        camera: ArrayLike | None = None,
    ) -> Boxes:
        """Take the detections on the next frame.

        Args:
            detections: Our `Detections` or supervision's. They are not changed.
            frame: The picture, in BGR order. It adds the camera's motion and the objects' looks.
            time: The frame's time in seconds, on any clock.
            camera: The 2x3 affine map from the last frame to this one, if it is already known.

        Returns:
            The detections that belong to an object, in their order and of their type, with
            `tracker_id` set. Their boxes, masks and `data` are as they were given.

        Raises:
            TypeError: The detections are of another type.
            ValueError: A box, the frame, the time or the camera is not valid. Nothing changes.
        """
        given: Any = detections
        xyxy, confidence, class_id = _columns(given)
        if time is not None and not math.isfinite(time):
            raise ValueError(f"a frame's time must be a finite number of seconds, got {time}")
        motion = None if camera is None else checked_camera(camera)
        image = None if frame is None else as_frame(frame)
        usable = None
        if not are_sound(xyxy, confidence):
            check_boxes(xyxy, confidence)
            usable = np.flatnonzero((xyxy[:, 2:] > xyxy[:, :2]).all(axis=1))
            xyxy, confidence, class_id = xyxy[usable], confidence[usable], class_id[usable]
        with self._lock:
            linker, appearances = self._linker, None
            if image is not None:
                appearances = describe(image, xyxy, np.ones(len(xyxy), np.bool_))
                seen_motion = self._camera_motion(image)
                motion = seen_motion if motion is None else motion
            is_later = time is not None and self._time is not None and time > self._time
            self._clock += time - self._time if is_later else 1 / self._options[0]  # type: ignore[operator]
            self._time = time
            linker.advance(self._clock, 0, self._size, motion)
            owners = linker.link(xyxy, confidence, class_id, appearances).owners
            self._rows = linker.report(*linker.estimate(), self._ids)
            self._class_names = getattr(given, "class_names", None)
            shown, ids = shown_ids(linker.tracks, owners)
        return _with_ids(given, shown if usable is None else usable[shown], ids)

    def _camera_motion(self, image: Array) -> Floats | None:
        before, size = self._size, image.shape[1::-1]
        is_new = self._motion is None or before != size
        motion = MotionEstimator() if is_new or self._motion is None else self._motion
        known = cxcywh_to_xyxy(self._linker.tracks["last"]["box"][self._rows["track"]])
        scale, dx, dy = motion.update(image, known).transform
        self._motion, self._size = motion, size
        if before and before != size:
            return as_matrix((size[0] / before[0], size[1] / before[1], 0, 0))
        return None if (scale, dx, dy) == (1, 0, 0) else as_matrix((scale, scale, dx, dy))

    def _stored(self) -> dict[str, Any]:
        return {
            "options": self._options,
            "linker": self._linker.state(),
            "motion": self._motion and self._motion.state(),
            "rows": as_columns(self._rows),
            "last": (self._ids.next_id, self._time, self._clock, self._size, self._class_names),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._options = state["options"]
        self.reset()
        self._linker.restore(state["linker"])
        self._motion = state["motion"] and MotionEstimator.from_state(state["motion"])
        self._rows = from_columns(state["rows"], RESULT)
        self._ids.next_id, self._time, self._clock, self._size, self._class_names = state["last"]


def _columns(found: Any) -> tuple[Floats, Floats, Ints]:
    if not (isinstance(found, Detections) or is_supervision(found)):
        raise TypeError(
            f"expected fasttrack's or supervision's Detections, got {type(found).__name__}"
        )
    xyxy, confidence, class_id = (
        np.asarray(found.xyxy, np.float64, "C"),
        found.confidence,
        found.class_id,
    )
    confidence = (
        np.ones(len(xyxy)) if confidence is None else np.asarray(confidence, np.float64, "C")
    )
    class_id = (
        np.zeros(len(xyxy), np.int64) if class_id is None else np.asarray(class_id, np.int64, "C")
    )
    return xyxy, confidence, class_id


def _with_ids(found: Any, rows: Ints, ids: Ints) -> Any:
    if found.data or getattr(found, "mask", None) is not None:
        picked = copy.copy(found[rows])  # Indexing an empty supervision object returns that one.
    else:  # Plain columns need none of the checks that indexing makes, which cost much.
        picked = object.__new__(type(found))
        for name, value in vars(found).items():
            is_column = type(value) is np.ndarray and name != "class_names"
            vars(picked)[name] = value.take(rows, 0) if is_column else value
        picked.data = {}
    picked.tracker_id = ids
    return picked
