"""Motion that no object explains: what the detector missed, or what `classes` left out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from fasttrack.core.arrays import Bools, Floats
from fasttrack.core.boxes import box_iou
from fasttrack.core.detections import Detections
from fasttrack.core.geometry import xyxy_to_cxcywh
from fasttrack.core.motion import MotionEstimator
from fasttrack.io.scan import Scan
from fasttrack.io.step import Step
from fasttrack.io.video import VideoReader
from fasttrack.jobs.counting.doubts import Doubt
from fasttrack.jobs.counting.drift import CameraDrift
from fasttrack.jobs.counting.events import Point
from fasttrack.jobs.counting.lines import LineCounter

# The picture is looked at no more often than this.
LOOK_SECONDS = 0.075
# Of a box's size, on each side. What moves so close to an object is its shadow or its trailer.
BOX_MARGIN = 0.3
# Shares of the picture's area. Less than the first is leaves or noise, and the second is large.
# A change of more than the third is of the light, or a cut.
MIN_SHARE, LARGE_SHARE, MAX_SHARE = 0.001, 0.02, 0.5
# Of a patch's own area. Less is the ground settling behind an object that has passed.
MIN_DENSITY = 0.12
# A patch must show on so many looks, and is over after so many without it.
MIN_LOOKS, MISSED_LOOKS = 3, 3
# It must move by this share of its size, which a flag or a blinking light does not.
MIN_TRAVEL = 0.3


@dataclass
class _Patch:
    """A region that moves, from the first look at it to the latest."""

    first: tuple[int, float]  # The frame and the time.
    last: tuple[int, float]
    origin: Floats
    xyxy: Floats
    looks: int = 1
    missed: int = 0


class _Watch:
    """Follows the patches that lie on one line, or with no line, all that are large."""

    def __init__(self, line: LineCounter | None) -> None:
        self._line = line
        self._patches: list[_Patch] = []

    def update(self, xyxy: Floats, now: tuple[int, float]) -> list[Doubt]:
        xyxy = xyxy[_is_touched(xyxy, *self._line.points)] if self._line else xyxy
        for patch in self._patches:
            # An object shows in pieces: its front, its back and its windows.
            is_piece = box_iou(patch.xyxy[None], xyxy)[0] > 0
            patch.missed += 1
            if is_piece.any():
                pieces, xyxy = xyxy[is_piece], xyxy[~is_piece]
                patch.xyxy = np.hstack([pieces[:, :2].min(axis=0), pieces[:, 2:].max(axis=0)])
                patch.last, patch.looks, patch.missed = now, patch.looks + 1, 0
        self._patches += [_Patch(now, now, box, box) for box in xyxy]
        return self.end(MISSED_LOOKS)

    def end(self, missed: int) -> list[Doubt]:
        """Let go of the patches that were missed so many times."""
        ended = [p for p in self._patches if p.missed >= missed and self._has_travelled(p)]
        self._patches = [patch for patch in self._patches if patch.missed < missed]
        who = self._line.name if self._line else "", -1, ""
        return [
            Doubt(p.first[0], p.last[0], p.first[1], p.last[1], *who, "unexplained motion")
            for p in ended
        ]

    def _has_travelled(self, patch: _Patch) -> bool:
        start, end = xyxy_to_cxcywh([patch.origin, patch.xyxy])
        way, sides = end[:2] - start[:2], (start[2:] + end[2:]) / 2
        across = _normal(*self._line.points) if self._line else way
        return patch.looks >= MIN_LOOKS and abs(way @ across) > MIN_TRAVEL * sides @ abs(across)


def _normal(start: Point, end: Point) -> Floats:
    return np.array([end[1] - start[1], start[0] - end[0]])


def _is_touched(xyxy: Floats, start: Point, end: Point) -> Bools:
    """Which boxes the line from `start` to `end` runs through."""
    boxes, normal = xyxy_to_cxcywh(xyxy), _normal(start, end)
    offsets, halves = boxes[:, :2] - np.add(start, end) / 2, boxes[:, 2:] / 2
    is_beside = (abs(offsets) <= halves + abs(np.subtract(start, end)) / 2).all(axis=1)
    return is_beside & (abs(offsets @ normal) <= halves @ abs(normal))


class StrayMotion:
    """Watches the pictures for what crosses a line outside every box.

    Without lines, it watches for anything large. A file is read in a pass of its own, which leaves
    out the frames that no other needs, so the result is the same whatever else is done with them.

    Args:
        lines: The lines.
        video: The steps' source.
        region: The xyxy part of the frame in which objects were looked for.

    Attributes:
        drift: How far the camera has moved on those pictures.
        period: The times of the first frame and the latest.
    """

    def __init__(
        self,
        lines: Sequence[LineCounter],
        video: VideoReader | None,
        region: Sequence[float] | None = None,
    ) -> None:
        self._watches = [_Watch(line) for line in lines] or [_Watch(None)]
        self._min_share = MIN_SHARE if lines else LARGE_SHARE
        self._video = video if video is not None and video.can_reread else None
        self._region = region
        self._scan: Scan | None = None
        self._estimator, self.drift = MotionEstimator(), CameraDrift()
        self._boxes: list[Floats] = []
        self._looked_at, self.period = -math.inf, (math.inf, -math.inf)

    def update(self, step: Step) -> list[Doubt]:
        """Take in the next step, and give the doubts that are now certain."""
        if self._video is None:
            return self._take(step)
        self._scan = self._scan or _scan(self._video, step.index, None)
        picture = next((found for index, _, found in self._scan if index >= step.index), None)
        return self._take(step._replace(frame=picture))

    def through_file(self, boxes_on: Callable[[int], Detections]) -> Iterator[Doubt]:
        """All the doubts in the video's range, given each frame's objects by its number."""
        assert self._video is not None
        with closing(_scan(self._video, self._video.start, self._video.stop)) as scan:
            for index, time, picture in scan:
                yield from self._take(Step(index, time, picture, boxes_on(index)))
        yield from self.finish()

    def _take(self, step: Step) -> list[Doubt]:
        self._boxes.append(step.detections.xyxy.copy())
        self.period = min(self.period[0], step.time), step.time
        if 0 <= step.time - self._looked_at < LOOK_SECONDS or step.frame is None:
            return []
        # A change shows both where an object was and where it is.
        boxes, self._boxes, self._looked_at = np.vstack(self._boxes), self._boxes[-1:], step.time
        boxes = boxes[np.isfinite(boxes).all(axis=1)]
        motion = self._estimator.update(step.frame, boxes).outside(boxes, BOX_MARGIN)
        motion = motion if self._region is None else motion.inside([self._region])
        height, width = np.multiply(motion.mask.shape, motion.stride).tolist()
        self.drift.add(*motion.transform, width, height)
        xyxy = motion.changed_xyxy
        shares = np.prod(xyxy[:, 2:] - xyxy[:, :2], axis=1) / (width * height)
        is_solid = (motion.change_in(xyxy) >= MIN_DENSITY) & (shares >= self._min_share)
        # While the camera travels, whatever is near it seems to move.
        is_travelling = motion.camera_moved and self.drift.has_moved
        is_solid &= motion.changed_share <= MAX_SHARE and not is_travelling
        now = step.index, step.time
        return [doubt for watch in self._watches for doubt in watch.update(xyxy[is_solid], now)]

    def finish(self) -> list[Doubt]:
        """End the video."""
        if self._scan is not None:
            self._scan.close()
        return [doubt for watch in self._watches for doubt in watch.end(0)]


def _scan(video: VideoReader, start: int, stop: int | None) -> Scan:
    scan = video.scan(start, stop)
    scan.skips = video.fps > 1 / LOOK_SECONDS
    return scan
