"""The camera's pan, zoom and shake, from the corners of gray thumbnails."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fasttrack.core.arrays import Floats, Floats32
from fasttrack.core.motion import flow

Transform = tuple[float, float, float]
"""(scale, dx, dy), with new = scale * old + (dx, dy)."""

IDENTITY: Transform = (1.0, 0.0, 0.0)
GRID_CELLS = 48  # One corner from each, so that no textured object outvotes the background.
MIN_INLIERS = 6  # Fewer may agree by chance.
MIN_RADIUS = 0.14  # Of the diagonal. Inliers closer together are one object before a blank wall.
CLEAR_MAJORITY = 0.5  # Of the corners. With as many inliers, no wider search is made.
STILL_MINORITY = 0.3  # A fixed camera stays fixed on this share, as when a lorry fills the view.
DEAD_BAND = 0.25  # Thumbnail pixels. Noise and compression shift the estimate by less.
ANCHOR_FRAMES = 16  # A drift below the dead band adds up over this many frames.
FLOW_LEVELS = 3
# Thumbnail pixels. A fixed camera that jumps by more than the first was knocked, and a zoom that
# moves the corners of the picture by less than the second is then the error of a few matches.
JOLT, JOLT_ZOOM = 2.0, 1.0


class CameraMotion:
    """Compares each thumbnail with an anchor: the last on which the camera had moved."""

    def __init__(self, anchor: Floats32, age: int = 0, velocity: Transform = IDENTITY) -> None:
        self._velocity = velocity
        self._lost = False
        self.is_known = True  # Whether enough corners agreed on the last transform.
        self._set_anchor([anchor])
        self._age = age

    def update(self, gray: Floats32, object_xyxy: Floats) -> Transform:
        """The transform from the last thumbnail to this one. Corners on objects do not vote."""
        pyramid = [gray]
        self._velocity = self._estimate(pyramid, flow.points_outside(self._corners, object_xyxy))
        self._age += 1
        if self._velocity != IDENTITY or self._age >= ANCHOR_FRAMES or self._lost:
            self._set_anchor(pyramid)
        return self._velocity

    def state(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {"anchor": self._anchor[0].copy(), "age": self._age, "velocity": self._velocity}

    def _set_anchor(self, pyramid: list[Floats32]) -> None:
        height, width = pyramid[0].shape
        columns = min(max(round(math.sqrt(GRID_CELLS * width / height)), 1), GRID_CELLS)
        self._corners = flow.find_corners(pyramid[0], columns, round(GRID_CELLS / columns))
        self._anchor, self._age = pyramid, 0

    def _estimate(self, pyramid: list[Floats32], corners: Floats) -> Transform:
        """Try the cheapest explanation first: no motion, the last motion, then any shift."""
        self._lost, self.is_known = True, False
        if len(corners) < MIN_INLIERS:
            return IDENTITY
        best, inliers = IDENTITY, 0
        if self._velocity == IDENTITY:
            best, inliers = self._fit(pyramid, corners, IDENTITY, 1)
            if best == IDENTITY and inliers >= STILL_MINORITY * len(corners):
                self._lost = inliers < CLEAR_MAJORITY * len(corners)
                self.is_known = True
                return IDENTITY
        if inliers < CLEAR_MAJORITY * len(corners):
            best, inliers = self._fit(pyramid, corners, self._velocity, FLOW_LEVELS)
        if inliers < CLEAR_MAJORITY * len(corners):
            old, new = (_levels(each, FLOW_LEVELS)[-1] for each in (self._anchor, pyramid))
            dx, dy = (shift * 2.0 ** (FLOW_LEVELS - 1) for shift in flow.search_shift(old, new)[:2])
            found, count = self._fit(pyramid, corners, (1.0, dx, dy), FLOW_LEVELS)
            if count > inliers:
                best, inliers = found, count
        self._lost = inliers < MIN_INLIERS
        self.is_known = not self._lost
        return IDENTITY if self._lost else best

    def _fit(
        self, pyramid: list[Floats32], corners: Floats, guess: Transform, levels: int
    ) -> tuple[Transform, int]:
        old, new = _levels(self._anchor, levels), _levels(pyramid, levels)
        matches = flow.track_corners(old, new, corners, guess)
        transform, inliers, radius = flow.fit_transform(matches)
        scale, dx, dy = transform
        height, width = pyramid[0].shape
        largest = max(map(abs, (dx, dy, (scale - 1) * width + dx, (scale - 1) * height + dy)))
        if largest <= DEAD_BAND:
            return IDENTITY, inliers
        is_jolt = self._velocity == IDENTITY and largest > JOLT
        if is_jolt and abs(scale - 1) * max(width, height) / 2 < JOLT_ZOOM:
            transform = _shift_alone(matches, transform)
        return transform, (inliers if radius > MIN_RADIUS * math.hypot(width, height) else 0)


def measure(old: Floats32, new: Floats32) -> Transform | None:
    """The transform between two thumbnails, or None if they have too little in common."""
    camera = CameraMotion(old)
    transform = camera.update(new, np.empty((0, 4)))
    return transform if camera.is_known else None


def followed_by(first: Transform, second: Transform) -> Transform:
    """The motion of `first` and then `second`."""
    scale, dx, dy = second
    return first[0] * scale, first[1] * scale + dx, first[2] * scale + dy


def inverse(transform: Transform) -> Transform:
    """The motion back."""
    scale, dx, dy = transform
    return 1 / scale, -dx / scale, -dy / scale


def _shift_alone(matches: Floats, near: Transform) -> Transform:
    """The median shift of the (N, 4) matches that agree with a transform, if any do."""
    old, new = matches[:, :2], matches[:, 2:]
    shifts = (new - old)[np.abs(near[0] * old + near[1:] - new).max(axis=1) < JOLT_ZOOM]
    if not len(shifts):
        return near
    dx, dy = np.median(shifts, axis=0).tolist()
    return 1.0, dx, dy


def _levels(pyramid: list[Floats32], count: int) -> list[Floats32]:
    """The first levels of a pyramid, which grows as they are asked for."""
    while len(pyramid) < count:
        pyramid.append(flow.halve(pyramid[-1]))
    return pyramid[:count]
