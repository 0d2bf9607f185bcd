"""A window that follows one object smoothly, as a camera operator would."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Floats, Image, Ints
from fasttrack.core.detections import visible_only
from fasttrack.core.limits import MAX_FRAME_PIXELS, MAX_FRAME_SIDE
from fasttrack.core.resample import crop
from fasttrack.io.run import Run
from fasttrack.io.step import Step
from fasttrack.jobs.lookahead import Lookahead, apply, check_reach

# The path is smoothed over half a second each way at 30 fps, which takes out a walker's bobbing.
SMOOTH_FRAMES = 15
# The Gaussian's width as a share of that reach, at whose end it has fallen to 4%.
SIGMA_SHARE = 0.4
# The window does not pan across a cut. Besides one that the tracker reports, that is a leap of the
# box in one frame: by this share of the window, ...
LEAP_SHARE = 0.5
# ... or by this share of the box, and so many times as far as on any of so many frames each way.
JUMP_SHARE, JUMP_RATIO, JUMP_FRAMES = 0.15, 4.0, 3


def follow(
    steps: Iterable[Step],
    size: tuple[int, int] | None = None,
    *,
    aspect: tuple[float, float] | None = None,
    output_size: tuple[int, int] | None = None,
    tracker_id: int | None = None,
    smooth: int = SMOOTH_FRAMES,
) -> Run:
    """Show each step as a window centred on one object, with no lag and no jitter.

    The window stays inside the frame, keeps the box in view, jumps on a cut, and waits where it is
    while the object is not visible.

    Args:
        steps: From any tracker.
        size: The window's width and height, in the frame's pixels.
        aspect: In place of `size`, the largest window of this shape, such as (9, 16).
        output_size: The width and height to scale the window to. It has the window's shape, and
            if it is given alone, it is also the `aspect`.
        tracker_id: The object to follow; by default the first that is visible.
        smooth: The path is smoothed over this many frames each way. So many steps are held back.

    Returns:
        The same steps, which videos and `plot` show as the window, with nothing drawn. Their
        frames and boxes are unchanged.

    Raises:
        ValueError: A size is not two positive whole numbers, the sizes disagree, or `smooth` is
            not within 0..120. When a picture is made: the window is larger than the frame.

    Examples:
        >>> from fasttrack import Detections
        >>> frame, found = np.zeros((90, 160, 3), np.uint8), Detections([[70, 30, 90, 60]])
        >>> [step.plot().shape for step in follow([Step(0, 0.0, frame, found)], (64, 48))]
        [(48, 64, 3)]
    """
    return apply(steps, partial(Follow, size, tracker_id, smooth, aspect, output_size))


class _Place(NamedTuple):
    """The object on one frame. Where it is not seen, its box is the one before."""

    xyxy: Floats
    is_seen: bool
    is_cut: bool


class Follow(Lookahead):
    """`follow` for a caller that hands over one step at a time."""

    def __init__(
        self,
        size: tuple[int, int] | None,
        tracker_id: int | None = None,
        smooth: int = SMOOTH_FRAMES,
        aspect: tuple[float, float] | None = None,
        output_size: tuple[int, int] | None = None,
    ) -> None:
        check_reach(smooth)
        super().__init__(smooth)
        self._aspect = _checked_aspect(size, aspect, output_size)
        self._size, self._output_size, self._tracker_id = size, output_size, tracker_id
        # For each step in reach since the object was first seen.
        self._path: deque[_Place] = deque(maxlen=2 * smooth + 1)
        self._newest = -1

    def window(self, frame_shape: Sequence[int]) -> Ints:
        """The window's width and height in a frame of this shape. Raises if it does not fit."""
        room = np.array([frame_shape[1], frame_shape[0]])
        if self._size is None:  # With even sides, as video needs.
            sides = 2 * np.rint((room / (self._aspect, 1)).min() * np.array([self._aspect, 1]) / 2)
            return sides.clip(1, np.maximum(room - room % 2, 1)).astype(np.int64)
        if (self._size > room).any():
            sizes = *self._size, *room
            raise ValueError("a {}x{} crop does not fit in the {}x{} frame".format(*sizes))
        return np.array(self._size)

    def _take(self, step: Step, position: int) -> None:
        self._newest, box = position, self._box(step)
        if box is not None or self._path:
            is_cut = bool(np.any(step.detections.data.get("is_cut", False)))
            known = self._path[-1].xyxy if box is None else box
            self._path.append(_Place(known, box is not None, is_cut))

    def _finish(self, step: Step, position: int) -> Step:
        row = max(len(self._path) - 1 - (self._newest - position), 0)
        return step._replace(painter=partial(self._paint, list(self._path), row))

    def _paint(self, path: list[_Place], row: int, canvas: Image, step: Step) -> Image:
        size = self.window(canvas.shape)
        room = canvas.shape[1::-1] - size
        corner = np.clip(self._smoothed(path, row, size) - size / 2, 0, room) if path else room / 2
        if self._output_size is None or tuple(size) == tuple(self._output_size):
            (x, y), (width, height) = np.rint(corner).astype(int), size
            return canvas[y : y + height, x : x + width].copy()
        # An enlarged window that moved in whole pixels would judder.
        window = np.hstack([corner, corner + size])
        planes = crop(canvas, window, self._output_size, antialias=True, offset=0.5)
        return np.stack(list(planes.astype(np.uint8)), axis=2)

    def _box(self, step: Step) -> Floats | None:
        found = visible_only(step.detections)
        boxes = found.xyxy
        if len(found) and found.tracker_id is not None:
            if self._tracker_id is None:
                self._tracker_id = int(found.tracker_id[0])
            boxes = boxes[found.tracker_id == self._tracker_id]
        return boxes[0].copy() if len(boxes) and np.isfinite(boxes[0]).all() else None

    def _smoothed(self, path: list[_Place], row: int, size: Ints) -> Floats:
        """The window's, for one row of the path."""
        boxes, shots = _shots(path, size)
        near = np.flatnonzero(
            (shots == shots[row]) & (abs(np.arange(len(path)) - row) <= self.frames)
        )
        weights, box = _weights(near[0] - row, near[-1] - row, self.frames), boxes[row]
        slack = np.maximum(size - (box[2:] - box[:2]), size / 2) / 2
        return np.clip(_centre(weights @ boxes[near]), _centre(box) - slack, _centre(box) + slack)


def _shots(path: list[_Place], size: Ints) -> tuple[Floats, Ints]:
    """Each frame's box, and the number of its shot."""
    boxes, is_cut = np.array([place.xyxy for place in path]), [place.is_cut for place in path]
    seen = np.flatnonzero([place.is_seen for place in path])
    for cut in np.flatnonzero(is_cut):  # A tracker may need some frames to find the object again.
        if len(later := seen[seen >= cut]):
            boxes[cut : later[0]] = boxes[later[0]]
    moves = np.abs(np.diff(_centre(boxes), axis=0, prepend=_centre(boxes[:1])))
    strides, sides = np.hypot(*moves.T), (boxes[:, 2:] - boxes[:, :2]).min(axis=1)
    around = np.lib.stride_tricks.sliding_window_view(
        np.pad(strides, JUMP_FRAMES), 2 * JUMP_FRAMES + 1
    )
    usual = np.delete(around, JUMP_FRAMES, axis=1).max(axis=1)
    is_jump = strides > np.maximum(JUMP_RATIO * usual, JUMP_SHARE * sides)
    return boxes, np.cumsum(is_cut | is_jump | (moves > LEAP_SHARE * size).any(axis=1))


def _checked_aspect(
    size: tuple[int, int] | None,
    aspect: tuple[float, float] | None,
    output_size: tuple[int, int] | None,
) -> float:
    """The window's width over its height."""
    for given in (each for each in (size, output_size) if each is not None):
        is_whole = all(isinstance(n, int | np.integer) and 0 < n <= MAX_FRAME_SIDE for n in given)
        if len(given) != 2 or not is_whole or given[0] * given[1] > MAX_FRAME_PIXELS:
            raise ValueError(f"a window's size is a width and a height in pixels, got {given}")
    shapes = [each for each in (size, aspect, output_size) if each is not None]
    if not shapes or (size is not None and aspect is not None):
        raise ValueError("a window needs either a size or an aspect")
    if len(shapes[0]) != 2 or not all(0 < side < math.inf for side in shapes[0]):
        raise ValueError(f"an aspect is two positive numbers, as in 9:16; got {aspect}")
    first, last = (width / height for width, height in (shapes[0], shapes[-1]))
    if not math.isclose(first, last, rel_tol=0.02):
        sides = *shapes[0], *shapes[-1]
        raise ValueError("a {:g}:{:g} window would be stretched at {}x{}".format(*sides))
    return first


def _centre(xyxy: Floats) -> Floats:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


@lru_cache(maxsize=256)
def _weights(first: int, last: int, reach: int) -> Floats:
    """Weights of offsets `first` to `last` that give a Gaussian-weighted line's value at 0.

    Unlike a mean, a fitted line does not lag at the ends of a shot.
    """
    offsets = np.arange(first, last + 1)
    root = np.exp(-0.25 * np.square(offsets / (SIGMA_SHARE * max(reach, 1))))
    return np.linalg.pinv(np.stack([root, root * offsets], axis=1))[0] * root
