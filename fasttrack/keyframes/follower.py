"""The trackers that carry detections from one keyframe to the next."""

from __future__ import annotations

from typing import Any

import numpy as np

from fasttrack.core.arrays import Array, Floats, Ints
from fasttrack.keyframes import following
from fasttrack.keyframes.analysis import FIXED, Frame
from fasttrack.linking.table import as_columns, from_columns
from fasttrack.trackers.group import TrackerGroup


class Follower:
    """A tracker for each object worth following, from its last detection on.

    Args:
        tracker: The name of the tracker.
        is_filtered: Whether a box coasts at its own velocity while its tracker fails.

    Attributes:
        paths: A table with a row for each object.
        xyxy: Their boxes on the latest frame, in no particular order.
    """

    def __init__(self, tracker: str, is_filtered: bool) -> None:
        self.tracker, self._is_filtered = tracker, is_filtered
        self._group = create_group(tracker)
        self.paths: Array = np.empty(0, following.FOLLOWED)
        self.xyxy: Floats = np.empty((0, 4))
        self._shape: tuple[int, ...] = ()

    def clear(self) -> None:
        """Follow nothing."""
        self._group.keep(np.zeros(len(self.paths), np.bool_))
        self.paths, self.xyxy = self.paths[:0], self.xyxy[:0]

    def predict(self, frame: Frame) -> None:
        """Move the boxes to where they are expected on the next frame."""
        if len(self.paths):
            self.xyxy = following.predict(self.paths, frame.camera, frame.time, frame.seconds)

    def track(self, frame: Frame, is_thorough: bool) -> None:
        """Let the trackers correct the prediction. Unless `is_thorough`, steady ones may rest."""
        if frame.is_disturbed or not len(self.paths):
            return
        motion = frame.motion if frame.camera == FIXED else None
        changes = None if motion is None else motion.change_in(self.xyxy)
        skips, windows = following.plan(self.paths, changes, is_thorough)
        if len(windows):
            if frame.shape == self._shape:  # Otherwise the group rescales its own boxes.
                self._group.move(self.xyxy)
            tracked, self._shape = self._group.update(frame.around(windows), skips), frame.shape
            self.xyxy = following.correct(self.paths, tracked, skips, self._is_filtered)

    def restart(self, frame: Frame, arrived: Array, tracks: Array, wanted: Ints) -> None:
        """Go on from a keyframe with the `wanted` rows of `tracks`, whose paths have `arrived`."""
        self.paths, kept, xyxy = following.restart(
            arrived, tracks, wanted, frame.time, len(self.paths)
        )
        self._group.keep(kept)
        if len(xyxy):
            self._group.add(frame.image, xyxy)
            self._shape = frame.shape
        self.xyxy = following.predict(self.paths, FIXED, frame.time, 0.0)

    def state(self) -> dict[str, Any]:
        """All that it remembers, as plain data for `restore`."""
        paths, group = as_columns(self.paths), self._group.state()
        return {"paths": paths, "group": group, "xyxy": self.xyxy, "shape": self._shape}

    def restore(self, state: dict[str, Any]) -> None:
        self.paths = from_columns(state["paths"], following.FOLLOWED)
        self._group = TrackerGroup.from_state(state["group"])
        self.xyxy, self._shape = state["xyxy"], tuple(state["shape"])


def create_group(tracker: str) -> TrackerGroup:
    """Trackers for detectors' boxes, which are upright and so gain nothing from rotation."""
    return TrackerGroup(tracker, **({"rotation": False} if tracker == "kcf" else {}))
