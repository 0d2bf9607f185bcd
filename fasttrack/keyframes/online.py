"""Online mode: each frame's result comes at once, from that frame and earlier ones."""

from __future__ import annotations

from time import perf_counter

import numpy as np

from fasttrack.core.arrays import Array
from fasttrack.core.detections import Detections
from fasttrack.keyframes import following
from fasttrack.keyframes.analysis import FIXED, Camera, Frame
from fasttrack.keyframes.loop import KeyframeLoop
from fasttrack.keyframes.results import ExtraColumns, as_objects


class OnlineDriver:
    """Runs the loop one frame at a time. A keyframe waits for the detector.

    Attributes:
        is_keyframe: Whether a result of the detector was taken in on the last frame.
        camera: The camera's motion into the last frame.
        extras: The further columns of the tracks' last detections.
    """

    def __init__(self, loop: KeyframeLoop) -> None:
        self.loop, self.is_keyframe = loop, False
        self.camera: Camera = FIXED
        self.extras = ExtraColumns()

    @property
    def is_waiting(self) -> bool:
        """Whether a call of the detector has begun whose result is not yet taken in."""
        return False

    def update(self, image: Array, time: float | None, detect: bool | None = None) -> Detections:
        """The objects on the next frame. `detect` overrides the scheduler."""
        frame = self.loop.predict(image, time)
        is_due = self.loop.needs_keyframe if detect is None else detect
        self.loop.track(frame, is_due)
        self.is_keyframe, self.camera = False, frame.camera
        self._take_keyframe(frame, is_due)
        return self._report()

    def _take_keyframe(self, frame: Frame, is_due: bool) -> None:
        if is_due:
            self.loop.reschedule(frame, self._merge(frame, self.loop.detect(frame.image)))

    def _merge(self, frame: Frame, found: Detections) -> float:
        linker = self.loop.linker
        self.extras.add(linker.scene.serial, found)
        loss = self.loop.merge(frame, found)[2]
        self.extras.keep(linker.tracks["last"]["serial"], linker.scene.serial)
        self.is_keyframe = True
        return loss

    def _report(self) -> Detections:
        loop, started = self.loop, perf_counter()
        paths, totals = loop.follower.paths, loop.totals
        places, settled = loop.linker.estimate(following.points(paths))
        tracks = places["track"].astype(np.int64)
        if loop.aggregator.has_memory:
            settled[:, :4] += loop.beliefs["shift"][tracks]
        else:
            boxes = np.zeros((len(loop.linker.tracks), 4))
            boxes[paths["track"].astype(np.int64)] = paths["point"]["box"]
            settled[:, :4], settled[:, 4] = (
                boxes[tracks],
                places["confidence"] >= loop.min_confidence,
            )
        rows = loop.linker.report(places, settled, totals)
        rows["class_id"] = loop.beliefs["class_id"][rows["track"]]
        [found] = as_objects(
            rows, [slice(None)], loop.min_confidence, totals.class_names, self.extras
        )
        totals.spend("aggregate", started)
        return found
