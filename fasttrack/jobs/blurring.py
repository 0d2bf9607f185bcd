"""Hiding objects, with recall first."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import itemgetter

import numpy as np

from fasttrack.core.arrays import Image, Ints
from fasttrack.core.frames import to_bgr8
from fasttrack.core.limits import MAX_COORDINATE
from fasttrack.core.resample import crop
from fasttrack.io.run import Run
from fasttrack.io.step import Step
from fasttrack.jobs.lookahead import Lookahead, check_reach
from fasttrack.linking.filling import fill_holes

Box = Sequence[float]
_Observation = tuple[int, Box]  # A step's position in the run, and the object's box on it.
_POSITION = itemgetter(0)

# These three were chosen together, for the fewest uncovered heads at a given hidden area
# (benchmarks/blur_cover.py), with a margin for half-hidden people. The first is the weakest
# detection worth tracking for this job.
CONFIDENCE = 0.1
PADDING = 0.25
EXTEND_FRAMES = 20
# More is surely meant as pixels or per cent.
MAX_PADDING = 4
# A track's speed at its end is taken over this many frames, which averages out the box's jitter.
SPEED_FRAMES = 6
# The mosaic has at most this many cells across and along a box, so a face gets about 3 by 4 and
# a walker's head about one. No cell is smaller than the last figure, in pixels.
CELLS_ACROSS, CELLS_ALONG, MIN_CELL_PIXELS = 3, 6, 12
# Cells are rounded to 16 levels, or their small changes over many frames would give detail away.
LEVEL_STEP = 16


def blur(steps: Iterable[Step], *, padding: float = PADDING, extend: int = EXTEND_FRAMES) -> Run:
    """Hide every object under a coarse mosaic. An object that is never detected is not hidden.

    Each track's holes are filled, and it is carried on before its start and after its end.
    Where it turns sharply, the place that it would reach at constant speed is hidden too, in
    case it took the wrong object.
    A damaged frame is hidden whole.
    Give the tracker a low `confidence`, such as 0.1, so that it reports doubtful objects too.

    Args:
        steps: From any tracker. Boxes without a `tracker_id` are hidden on their own frame only.
        padding: Each side of a box moves out by this share of the box's mean side.
        extend: For how many frames a track is carried on. Six more steps are held back.

    Returns:
        The same steps, with changed copies of their frames, on which nothing is drawn.

    Raises:
        ValueError: `padding` is not within 0..4, or `extend` is not within 0..120.

    Examples:
        >>> from fasttrack import Detections
        >>> noise = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
        >>> [step] = blur([Step(0, 0.0, noise, Detections([[30, 20, 80, 70]]))])
        >>> [bool(frame[20:70, 30:80].std() > 10) for frame in (noise, step.frame)]
        [True, False]
    """
    return Run(Blur(padding, extend).apply(steps))


class Blur(Lookahead):
    """`blur` for a caller that hands over one step at a time."""

    def __init__(self, padding: float = PADDING, extend: int = EXTEND_FRAMES) -> None:
        if not 0 <= padding <= MAX_PADDING:
            raise ValueError(
                f"the padding is a share of the box, from 0 to {MAX_PADDING}; got {padding}"
            )
        check_reach(extend)
        # To carry a track back from its start, its speed there must be known too.
        super().__init__(extend + SPEED_FRAMES if extend else 0)
        self._padding, self._extend = padding, extend
        self._tracks: dict[int, _Track] = {}
        self._previous: dict[int, Box] = {}
        self._boxes: deque[list[Box]] = deque()

    def _take(self, step: Step, position: int) -> None:
        found = step.detections
        ids = [-1] * len(found) if found.tracker_id is None else found.tracker_id.tolist()
        visible = [True] * len(found) if found.visible is None else found.visible.tolist()
        detected = [False] * len(found) if found.detected is None else found.detected.tolist()
        xyxy, boxes = found.xyxy.clip(-MAX_COORDINATE, MAX_COORDINATE).tolist(), []
        for number, box, is_visible, is_detected in zip(ids, xyxy, visible, detected, strict=True):
            # A lost object's box stands still. One that moves is the tracker's best guess.
            is_guess = self._previous.get(number, box) != box
            if (is_visible or is_guess) and math.isfinite(sum(box)):
                boxes.append(box)
                if number >= 0:
                    track = self._tracks.get(number) or self._tracks.setdefault(number, _Track())
                    track.add(position, box, is_detected)
        self._previous = dict(zip(ids, xyxy, strict=True))
        self._boxes.append(boxes)

    def _finish(self, step: Step, position: int) -> Step:
        boxes = self._boxes.popleft()
        for number, track in list(self._tracks.items()):
            boxes += track.guesses(position, self._extend)
            track.forget_before(position - self._extend - SPEED_FRAMES)
            if not track.path:
                del self._tracks[number]
        boxes = [_padded(box, self._padding) for box in boxes]

        def hidden(canvas: Image) -> Image:
            # Damage leaves pieces of people anywhere. It may be found only as the frame is read.
            return hide(canvas, [(0, 0, *canvas.shape[1::-1])] if step.is_damaged else boxes)

        frame = hidden(step.frame) if step.is_loaded else lambda: hidden(to_bgr8(step.frame).copy())
        return step._replace(frame=frame, painter=paint_nothing)


class _Track:
    """One object's recent boxes, and the positions of some on which the detector saw it."""

    def __init__(self) -> None:
        self.path: list[_Observation] = []
        self._anchors: list[int] = []

    def add(self, position: int, box: Box, is_detected: bool) -> None:
        self.path.append((position, box))
        if is_detected and (not self._anchors or position - self._anchors[-1] >= SPEED_FRAMES):
            self._anchors.append(position)

    def forget_before(self, position: int) -> None:
        del self.path[: bisect_left(self.path, position, key=_POSITION)]
        del self._anchors[: bisect_left(self._anchors, position)]

    def guesses(self, position: int, reach: int) -> list[Box]:
        """Where else the object may be, besides in its reported box."""
        split = bisect_left(self.path, position, key=_POSITION)
        if split < len(self.path) and self.path[split][0] == position:
            return self._alternatives(self.path[split], reach)
        # The observations on each side, the nearest first.
        before, after = self.path[:split][::-1], self.path[split:]
        if before and after and after[0][0] - before[0][0] <= reach:
            positions, boxes = zip(*self.path, strict=True)
            return list(fill_holes(positions, boxes, [position]).tolist())
        return [
            _union(side[0][1], _carried_on(side, position))
            for side in (before, after)
            if side and abs(side[0][0] - position) <= reach
        ]

    def _alternatives(self, reported: _Observation, reach: int) -> list[Box]:
        """Where the object would be had it gone straight on from a detection, or straight to one.

        In a crossing, a track can pass to another object and leave the first with no box.
        """
        position, boxes = reported[0], [reported[1]]
        for anchor in self._anchors:
            if 0 < abs(anchor - position) <= reach:
                row = bisect_left(self.path, anchor, key=_POSITION)
                box = _carried_on(
                    self.path[row::-1] if anchor < position else self.path[row:], position
                )
                if not any(_is_near(box, other) for other in boxes):
                    boxes.append(box)
        return boxes[1:]


def paint_nothing(canvas: Image, step: Step) -> Image:
    """The painter of a frame that is shown as it is."""
    return canvas


def hide(canvas: Image, boxes: Iterable[Box]) -> Image:
    """Replace each box of a BGR array by a mosaic of its mean colours, and return the array."""
    height, width = canvas.shape[:2]
    for x1, y1, x2, y2 in boxes:
        left, top = max(math.floor(x1), 0), max(math.floor(y1), 0)
        right, bottom = min(math.ceil(x2), width), min(math.ceil(y2), height)
        if right <= left or bottom <= top:
            continue
        patch = canvas[top:bottom, left:right]
        across, along = sorted(patch.shape[:2])
        cell = max(across / CELLS_ACROSS, along / CELLS_ALONG, MIN_CELL_PIXELS)
        rows, columns = (max(int(side / cell + 0.01), 1) for side in patch.shape[:2])
        whole = (0, 0, right - left, bottom - top)
        levels = crop(patch, whole, (columns, rows), antialias=True, scale=1 / LEVEL_STEP)
        cells = levels.astype(np.uint8).transpose(1, 2, 0) * LEVEL_STEP + LEVEL_STEP // 2
        strips = cells.repeat(_cell_sizes(right - left, columns), axis=1)
        for row, strip in enumerate(strips):
            patch[len(patch) * row // rows : len(patch) * (row + 1) // rows] = strip
    return canvas


@lru_cache(maxsize=4096)
def _cell_sizes(length: int, count: int) -> Ints:
    return np.diff(np.arange(count + 1) * length // count)


def _carried_on(observations: list[_Observation], position: int) -> Box:
    """The first of `observations`, moved to `position` at the speed that it has there."""
    end, (x1, y1, x2, y2) = observations[0]
    for far, (u1, v1, u2, v2) in observations[SPEED_FRAMES:0:-1]:
        if abs(far - end) <= SPEED_FRAMES:
            share = (position - end) / (far - end) / 2
            dx, dy = share * (u1 + u2 - x1 - x2), share * (v1 + v2 - y1 - y2)
            return x1 + dx, y1 + dy, x2 + dx, y2 + dy
    return x1, y1, x2, y2


def _union(first: Box, second: Box) -> Box:
    return (*map(min, first[:2], second[:2]), *map(max, first[2:], second[2:]))


def _is_near(box: Box, other: Box) -> bool:
    """Whether the centre of `box` is inside `other`."""
    return (
        other[0] <= (box[0] + box[2]) / 2 <= other[2]
        and other[1] <= (box[1] + box[3]) / 2 <= other[3]
    )


def _padded(box: Box, padding: float) -> Box:
    x1, y1, x2, y2 = box
    margin = padding * (x2 - x1 + y2 - y1) / 2
    return x1 - margin, y1 - margin, x2 + margin, y2 + margin
