"""Hiding objects, with recall first."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable
from functools import partial
from operator import itemgetter

import numpy as np

from fasttrack.core.arrays import Bools, Floats, Image
from fasttrack.core.boxes import box_iou
from fasttrack.core.frames import to_bgr8
from fasttrack.core.limits import MAX_COORDINATE
from fasttrack.core.protocols import Detector
from fasttrack.detectors.looking import Look
from fasttrack.io.run import Run
from fasttrack.io.step import Step
from fasttrack.jobs.keeping import Keep, Keeper
from fasttrack.jobs.lookahead import Lookahead, apply, check_reach
from fasttrack.jobs.mosaic import PADDING, Box, hide, padded
from fasttrack.jobs.second_guess import SecondGuess
from fasttrack.linking.filling import fill_holes

_Observation = tuple[int, Box]  # A step's position in the run, and the object's box on it.
_POSITION = itemgetter(0)

# The weakest detection that is hidden.
CONFIDENCE = 0.1
EXTEND_FRAMES = 20
# A detection is also hidden on the frames around its own, for this share of that reach, since a
# detector's weak boxes flicker. Boxes that overlap by this much are of one object.
HOLD_SHARE, SAME_BOX_IOU = 0.3, 0.5
# A detection that overlaps a kept object by this much may be its own.
KEPT_IOU = 0.3
# More is surely meant as pixels or per cent.
MAX_PADDING = 4
# A track's speed at its end is taken over this many frames, which averages out the box's jitter.
SPEED_FRAMES = 6


def blur(
    steps: Iterable[Step],
    *,
    detector: Detector | bool = True,
    confidence: float = CONFIDENCE,
    keep: Iterable[Keep] = (),
    padding: float = PADDING,
    extend: int = EXTEND_FRAMES,
) -> Run:
    """Hide every object under a coarse mosaic. An object that is never detected is not hidden.

    The detector looks at every frame, and whatever it sees there is hidden there. Besides, each
    track's holes are filled, and it is carried on before its start and after its end. Where a track
    may have taken the wrong object, the other place is hidden too. A damaged frame is hidden whole.

    Args:
        steps: From any tracker, and from one source or several. Boxes without a `tracker_id` are
            hidden on their own frame only.
        detector: What looks at every frame; by default that of the run that gave the steps, if it
            has one. With False, only the steps' boxes are hidden.
        confidence: Its weaker boxes are not hidden.
        keep: The objects that stay visible: ids, or ``(frame, xyxy)`` for the one in that box, from
            that frame on. One that meets another is hidden meanwhile.
        padding: Each side of a box moves out by this share of the box's mean side.
        extend: For how many frames a track is carried on. Six more steps are held back.

    Returns:
        The same steps, with changed copies of their frames, on which nothing is drawn. Their
        boxes are unchanged, and so is every count.

    Raises:
        ValueError: `padding` is not within 0..4, or `extend` is not within 0..120. While it
            runs: a box of `keep` holds no object, or several.

    Examples:
        >>> from fasttrack import Detections
        >>> noise = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
        >>> [step] = blur([Step(0, 0.0, noise, Detections([[30, 20, 80, 70]]))])
        >>> [bool(frame[20:70, 30:80].std() > 10) for frame in (noise, step.frame)]
        [True, False]
    """
    return apply(steps, partial(Blur, padding, extend, detector, confidence, list(keep)))


class Blur(Lookahead):
    """`blur` for a caller that hands over one step at a time.

    Attributes:
        keeper: What has stayed visible.
    """

    def __init__(
        self,
        padding: float = PADDING,
        extend: int = EXTEND_FRAMES,
        detector: Detector | bool = True,
        confidence: float = CONFIDENCE,
        keep: Iterable[Keep] = (),
    ) -> None:
        if not 0 <= padding <= MAX_PADDING:
            raise ValueError(
                f"the padding is a share of the box, from 0 to {MAX_PADDING}; got {padding}"
            )
        check_reach(extend)
        # To carry a track back from its start, its speed there must be known too.
        super().__init__(extend + SPEED_FRAMES if extend else 0)
        self._padding, self._extend = padding, extend
        self._detector, self._confidence, self.keeper = detector, confidence, Keeper(keep)
        self._tracks: dict[int, _Track] = {}
        self._previous: dict[int, Box] = {}
        self._boxes: deque[list[Box]] = deque()
        self._hold = round(HOLD_SHARE * extend)
        self._seen: dict[int, Floats] = {}  # The detector's boxes, by position.
        self._second_guess: SecondGuess | None = None

    def _take(self, step: Step, position: int) -> None:
        found, is_kept = step.detections, self.keeper.update(step)
        # A kept object's box is hidden during a meeting, but is not carried on from there.
        is_followed = self.keeper.is_followed(found)
        boxes = self._tracked(step._replace(detections=found[~is_followed]), position)
        boxes += found.xyxy[is_followed & ~is_kept].tolist()
        detector = step.detector if self._detector is True else self._detector
        if callable(detector):
            seen = Look(detector, confidence=self._confidence)(step.frame).xyxy
            self._seen[position] = seen[~_is_of_kept(seen, found.xyxy, is_kept)]
        elif found.visible is not None and found.tracker_id is not None:
            self._second_guess = self._second_guess or SecondGuess()
            boxes += [box.tolist() for box in self._second_guess.update(step)]
        self._boxes.append(boxes)

    def _tracked(self, step: Step, position: int) -> list[Box]:
        """Add the step's boxes to their tracks, and give those that are to be hidden."""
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
        return boxes

    def _finish(self, step: Step, position: int) -> Step:
        boxes = self._boxes.popleft()
        for number, track in list(self._tracks.items()):
            boxes += track.guesses(position, self._extend)
            track.forget_before(position - self._extend - SPEED_FRAMES)
            if not track.path:
                del self._tracks[number]
        boxes = [padded(box, self._padding) for box in boxes + self._detected(position)]

        def hidden(canvas: Image) -> Image:
            # Damage leaves pieces of people anywhere. It may be found only as the frame is read.
            return hide(canvas, [(0, 0, *canvas.shape[1::-1])] if step.is_damaged else boxes)

        frame = hidden(step.frame) if step.is_loaded else lambda: hidden(to_bgr8(step.frame).copy())
        return step._replace(frame=frame, painter=paint_nothing)

    def _detected(self, position: int) -> list[Box]:
        """The detector's boxes on a frame, and the nearest of each object that it missed there."""
        boxes = self._seen.get(position, np.empty((0, 4)))
        for way in (-1, 1):
            nearer = boxes
            for offset in range(1, self._hold + 1):
                if len(near := self._seen.get(position + way * offset, boxes[:0])):
                    is_new = box_iou(near, nearer).max(axis=1, initial=0) < SAME_BOX_IOU
                    boxes, nearer = np.vstack([boxes, near[is_new]]), np.vstack([nearer, near])
        self._seen.pop(position - self._hold, None)
        return list(boxes.tolist())


def _is_of_kept(seen: Floats, tracked: Floats, is_kept: Bools) -> Bools:
    """Which detections are of kept objects: for each, the one that is its best match."""
    is_own = np.zeros(len(seen), bool)
    if is_kept.any() and len(seen):
        ious = box_iou(seen, tracked)
        for column in np.flatnonzero(is_kept):
            row = ious[:, column].argmax()
            is_own[row] |= ious[row].argmax() == column and ious[row, column] >= KEPT_IOU
    return is_own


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
