"""One keyframe: the whole view first, then crops of what it could not settle."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import Array, Floats, FrameLike
from fasttrack.core.boxes import box_iou
from fasttrack.core.detections import Detections
from fasttrack.core.frames import as_frame, to_bgr8
from fasttrack.core.geometry import as_box, as_boxes, clip_xyxy, xyxy_to_cxcywh
from fasttrack.core.motion import Motion
from fasttrack.core.protocols import Detector
from fasttrack.detectors import NetworkDetector, checked_detections, merge_classes
from fasttrack.keyframes.crops.hints import Backoff, Hints, MotionLog
from fasttrack.keyframes.crops.layout import MIN_MAGNIFICATION, Layout
from fasttrack.keyframes.crops.merging import (
    FOUND_CONFIDENCE,
    LEAD_CONFIDENCE,
    SAME_IOU,
    SURE_CONFIDENCE,
    Part,
    coverage,
    is_inside,
    merge,
    unpack,
)
from fasttrack.keyframes.crops.packing import Mosaic, Size, Window, areas, pack, render
from fasttrack.keyframes.crops.placing import into_frame
from fasttrack.keyframes.crops.updating import UpdatingDetector

MUCH_LARGER = 3.5  # Frames that shrink less lose too few objects to pay for crops unasked.
# With this share of the frame in large objects, the footage is about those, and searching the
# distance on every keyframe would double the calls for next to nothing.
CLOSE_UP_SHARE = 0.08
PAUSE_FRAMES = 150  # A camera that has stood still for longer is a fixed one.
MIN_INPUT_SIDE = 32
SWEEP_FRAMES = 60  # One tile in so many frames, and at most one a keyframe.
# With this share of the frame in objects that are not small, the whole view sees the footage well,
# and crops only add to it. The share swings, so such a frame counts for a while.
WELL_SEEN_SHARE, WELL_SEEN_FRAMES = 0.03, 150
FRAMES_PER_INPUT = 3  # However large the crowd before a fixed camera, its crops then get no more.
# Under a moving camera most changes are parallax, so they get only the room left in other inputs,
# or else this many.
MOVING_CAMERA_INPUTS = 1

InputSize = int | Callable[[int, int], Size]


class _Plan(NamedTuple):
    """The inputs to show, their scales, and the boxes in them that only may be objects."""

    layout: Layout
    mosaics: list[Mosaic]
    guesses: Floats


class CropDetector:
    """Shows a detector the whole frame, and sharp crops of what is too small to be seen in it.

    Crops go around small tracked objects and unexplained motion. The first keyframe also surveys
    the frame in tiles, and a slow sweep goes on from there, for small objects that never move.
    Call `observe` on each frame, and on a keyframe `take_hints` and then `detect`. Only `detect`
    is slow, and it may run on another thread.

    A `NetworkDetector` whose input size is free gets inputs only as large as their contents, and of
    the whole view only the part that has changed since an earlier keyframe.

    Args:
        detector: Any callable from a frame to `Detections`.
        size: The side of its input, or a function from a frame's width and height to the input's.
            By default, the detector's own ``input_size``. Without any, there are no crops.
        region: Look only at this xyxy part of the frame.
        crops: True makes crops of any frame larger than the input, and False of none. By default
            the frame must be 3.5 times as large, and not a moving close-up.
        wrapped: The detector that `detector` calls, if that only adds checks. If its input size is
            free, it is called directly.
        reuse: Keep the earlier boxes where the picture has not changed. Turn it off if each
            keyframe must get a look of its own.
        first_frame: The number of the first frame, so that the segments of one video share a sweep.

    Raises:
        ValueError: ``crops`` is true but the input's size is unknown, or an argument is not valid.

    Examples:
        >>> def find_white(picture):  # Sees nothing that is less than 1/50 of the width.
        ...     y, x = np.nonzero(picture[:, :, 0] == 255)
        ...     is_seen = len(x) and 50 * np.ptp(x) > picture.shape[1]
        ...     return Detections([[x.min(), y.min(), x.max() + 1, y.max() + 1]] if is_seen else [])
        >>> frame = np.zeros((1080, 1920, 3), np.uint8)
        >>> frame[100:130, 200:220] = 255
        >>> found, calls = CropDetector(find_white, size=416).detect(frame)
        >>> len(find_white(frame)), found.xyxy.tolist()
        (0, [[200.0, 100.0, 220.0, 130.0]])
    """

    def __init__(
        self,
        detector: Detector,
        size: InputSize | None = None,
        region: ArrayLike | None = None,
        crops: bool | None = None,
        *,
        wrapped: Detector | None = None,
        reuse: bool = True,
        first_frame: int = 0,
    ) -> None:
        size = getattr(detector, "input_size", None) if size is None else size
        if crops and size is None:
            raise ValueError("crops need the size of the detector's input; give size")
        if size is not None and not callable(size) and size < MIN_INPUT_SIDE:
            raise ValueError(f"size must be at least {MIN_INPUT_SIDE} pixels, got {size}")
        self._detector, self._size = detector, None if crops is False else size
        own = detector if wrapped is None else wrapped
        self._free = own if isinstance(own, NetworkDetector) and own.is_free else None
        self._updating = UpdatingDetector(self._free) if self._free and reuse else None
        self._first_tile = first_frame // SWEEP_FRAMES
        self._is_asked_for = bool(crops)
        self._min_shrink = MIN_MAGNIFICATION if crops else MUCH_LARGER
        self._region = None if region is None else _checked_region(region)
        self._lock = threading.Lock()
        self._layout: Layout | None = None
        self._log, self._backoff = MotionLog(), Backoff()
        self._leads: Floats = np.empty((0, 4))
        self._sweep_frames, self._next_tile = 0, -1
        self._still_frames, self._well_seen_frames = PAUSE_FRAMES, 0
        self._is_needed = self._size is not None

    def observe(self, motion: Motion | None, tracked_xyxy: ArrayLike) -> None:
        """Note a frame's motion, or None if it is not known, and the boxes that explain it."""
        if self._is_needed:
            self._log.add(motion, as_boxes(tracked_xyxy))

    def take_hints(self, tracked_xyxy: ArrayLike) -> Hints:
        """What was observed since the last call, with the objects that are tracked now."""
        log, self._log = self._log, MotionLog()
        return log.hints(as_boxes(tracked_xyxy).copy())

    def start_shot(self) -> None:
        """Forget the last shot's motion, and where looking was in vain."""
        with self._lock:
            self._log, self._backoff = MotionLog(frames=self._log.frames), Backoff()
            self._leads, self._still_frames = np.empty((0, 4)), PAUSE_FRAMES
            self._well_seen_frames = 0

    def detect(self, frame: FrameLike, hints: Hints | None = None) -> tuple[Detections, int]:
        """Find the objects on a keyframe.

        Returns:
            One box for each object, in the frame's pixels, and the number of detector calls.

        Raises:
            ValueError: The region lies outside the frame.
        """
        frame = as_frame(frame)
        image, origin = self._view_of(frame)
        hints = hints or Hints()
        if self._updating is None:
            whole, calls = checked_detections(self._detector(to_bgr8(image))), 1
        else:
            whole, calls = self._updating.detect(to_bgr8(image))
        layout = self._layout_of(image)
        if layout is not None and not self._is_moving_close_up(layout, whole, hints):
            tracked, moving = (
                _in_view(boxes - origin, image) for boxes in (hints.tracked_xyxy, hints.moving_xyxy)
            )
            in_view = Hints(tracked, moving, hints.frames, hints.camera_moved)
            with self._lock:
                plan = self._plan(layout, whole, in_view)
            whole, calls = self._look(image, whole, plan), calls + len(plan.mosaics)
        if self._region is None:
            return whole, calls
        view = Window(np.add(origin, (0, 0, *image.shape[1::-1])), 1.0)
        return into_frame(whole, view, (0, 0), (frame.shape[1], frame.shape[0])), calls

    def state(self) -> dict[str, Any]:
        """All that it remembers, as plain data for `restore`."""
        with self._lock:
            return {
                "log": asdict(self._log),
                "backoff": self._backoff.state(),
                "leads": self._leads.copy(),
                "sweep": (self._sweep_frames, self._next_tile),
                "still_frames": self._still_frames,
                "well_seen_frames": self._well_seen_frames,
                "whole_view": self._updating and self._updating.state(),
            }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on where the one that gave `state` was."""
        self._log, self._backoff = MotionLog(**state["log"]), Backoff(state["backoff"])
        self._leads, (self._sweep_frames, self._next_tile) = state["leads"], state["sweep"]
        self._still_frames = state["still_frames"]
        self._well_seen_frames = state.get("well_seen_frames", 0)
        if self._updating is not None:
            self._updating.restore(state.get("whole_view"))

    def _view_of(self, image: Array) -> tuple[Array, Floats]:
        """The part that is watched, and what moves its boxes into the frame."""
        if self._region is None:
            return image, np.zeros(4)
        try:
            x1, y1, x2, y2 = clip_xyxy(as_box(self._region, image.shape), image.shape)
        except ValueError as error:
            raise ValueError(f"the region cannot be watched: {error}") from None
        left, top = int(x1), int(y1)
        return image[top : math.ceil(y2), left : math.ceil(x2)], np.array([left, top] * 2, float)

    def _layout_of(self, image: Array) -> Layout | None:
        """None if such a picture gets no crops."""
        if self._size is None:
            return None
        frame_size, layout = (image.shape[1], image.shape[0]), self._layout
        if layout is None or layout.frame_size != frame_size:
            size = self._size(*frame_size) if callable(self._size) else (self._size, self._size)
            self._layout = layout = Layout(frame_size, size)
        self._is_needed = layout.shrink >= self._min_shrink
        return layout if self._is_needed else None

    def _is_moving_close_up(self, layout: Layout, whole: Detections, hints: Hints) -> bool:
        """On a video's first frame the camera may yet move, so the survey of a close-up waits."""
        is_first = self._next_tile < 0 and hints.frames <= 1
        self._still_frames = 0 if hints.camera_moved else self._still_frames + hints.frames
        return (self._still_frames < PAUSE_FRAMES or is_first) and self._is_close_up(layout, whole)

    def _is_close_up(self, layout: Layout, whole: Detections) -> bool:
        return self._fills(layout, whole[layout.is_large(whole.xyxy)], CLOSE_UP_SHARE)

    def _is_well_seen(self, layout: Layout, whole: Detections, frames: int) -> bool:
        is_filled = self._fills(layout, whole[~layout.is_small(whole.xyxy)], WELL_SEEN_SHARE)
        self._well_seen_frames = WELL_SEEN_FRAMES if is_filled else self._well_seen_frames - frames
        return self._well_seen_frames > 0

    def _fills(self, layout: Layout, found: Detections, share: float) -> bool:
        """Whether the sure boxes cover that share of the frame, unless crops were asked for."""
        area = float(areas(found.xyxy[found.confidence >= SURE_CONFIDENCE]).sum())
        return area >= share * math.prod(layout.frame_size) and not self._is_asked_for

    def _plan(self, layout: Layout, whole: Detections, hints: Hints) -> _Plan:
        seen = whole.xyxy[whole.confidence >= LEAD_CONFIDENCE]
        is_small = layout.is_small(seen)
        tracked = hints.tracked_xyxy[layout.is_small(hints.tracked_xyxy)]
        guesses = np.vstack([hints.moving_xyxy, self._leads, seen[is_small]])
        explained = np.vstack([seen[~is_small], hints.tracked_xyxy])
        guesses = guesses[~is_inside(guesses, explained, 0.5)]
        if self._is_close_up(layout, whole) and self._sweep_frames + hints.frames < SWEEP_FRAMES:
            guesses = guesses[:0]  # Most are limbs and shadows, so they wait for the sweep's turn.
        guesses = guesses[self._backoff.allows(_centres(guesses, layout))]

        sweep = self._pack(layout, self._sweep(layout, hints.frames))
        known, limit = layout.around_objects(tracked), len(layout.sweep)
        if hints.camera_moved:
            limit = max(len(self._pack(layout, known)), MOVING_CAMERA_INPUTS)
        mosaics = self._pack(layout, known, layout.around_motion(guesses))[:limit]
        limit = max(hints.frames // FRAMES_PER_INPUT, 1)
        is_well_seen = self._is_well_seen(layout, whole, hints.frames)
        if is_well_seen and self._still_frames >= PAUSE_FRAMES and len(mosaics) > limit:
            # A coarser look at many of the objects finds more than a sharp one at a few.
            layout = layout.coarser(math.sqrt(len(mosaics) / limit))
            tracked, guesses = _not_found(tracked, whole), _not_found(guesses, whole)
            windows = layout.around_objects(tracked), layout.around_motion(guesses)
            mosaics = self._pack(layout, *windows)[:limit]
        return _Plan(layout, mosaics + sweep, guesses)

    def _pack(self, layout: Layout, *groups: list[Window]) -> list[Mosaic]:
        fit = None if self._free is None else self._free.fit
        return pack(groups, layout.input_size, layout.frame_size, fit)

    def _sweep(self, layout: Layout, frames: int) -> list[Window]:
        if self._next_tile < 0:
            self._next_tile = self._first_tile
            return layout.survey
        self._sweep_frames += frames
        if self._sweep_frames < SWEEP_FRAMES:
            return []
        self._sweep_frames, self._next_tile = 0, self._next_tile + 1
        return [layout.sweep[(self._next_tile - 1) % len(layout.sweep)]]

    def _look(self, image: Array, whole: Detections, plan: _Plan) -> Detections:
        """Show the detector the crops, and join what it finds with the whole view's boxes."""
        layout, mosaics, guesses = plan
        if not mosaics:
            return whole
        windows = [slot.window for mosaic in mosaics for slot in mosaic.slots]
        names, parts = whole.class_names, []
        for mosaic in mosaics:
            picture = render(image, mosaic)
            found = self._free(picture, mosaic.size) if self._free else self._detector(picture)
            found = checked_detections(found, names)
            names = found.class_names
            parts += unpack(found, mosaic, layout.frame_size)
        shown = as_boxes([window.xyxy for window in windows])
        views = [whole[~layout.is_seen_better(whole.xyxy, layout.shrink, windows)]]
        for window, (part, is_cut) in zip(windows, parts, strict=True):
            kept = part[~(is_cut | layout.is_large(part.xyxy))]
            views.append(kept[~layout.is_seen_better(kept.xyxy, window.zoom_out, windows)])
        merged = merge_classes(merge(views, names))

        objects = merged.xyxy[merged.confidence >= FOUND_CONFIDENCE]
        guesses = guesses[(coverage(guesses, shown) > 0).any(axis=1)]
        leads = _leads(layout, windows, parts)
        with self._lock:
            self._backoff.record(_centres(guesses, layout), is_inside(guesses, objects, 1e-6))
            self._leads = leads[~is_inside(leads, objects, 0.5)]
        return merged


def _not_found(xyxy: Floats, found: Detections) -> Floats:
    """The boxes on which no sure one was found."""
    sure = found.xyxy[found.confidence >= SURE_CONFIDENCE]
    return xyxy[box_iou(xyxy, sure).max(axis=1, initial=0) < SAME_IOU]


def _leads(layout: Layout, windows: list[Window], parts: list[Part]) -> Floats:
    """Boxes that deserve a better look next time: those cut by a seam, or seen too coarsely."""
    leads = [np.empty((0, 4))]
    for window, (part, is_cut) in zip(windows, parts, strict=True):
        is_unclear = is_cut | (layout.zoom_out_for(part.xyxy) < window.zoom_out)
        is_unclear &= (part.confidence >= LEAD_CONFIDENCE) & layout.is_small(part.xyxy)
        leads.append(part.xyxy[is_unclear])
    return np.vstack(leads)


def _checked_region(region: ArrayLike) -> Floats:
    box = np.array(region, np.float64)
    if box.shape != (4,) or not (np.isfinite(box).all() and (box[2:] > box[:2]).all()):
        raise ValueError(f"a region is x1, y1, x2, y2 with x1 < x2 and y1 < y2, got {region!r}")
    if box.max() <= 1:
        raise ValueError(f"a region is given in pixels, not in shares of the frame: {region!r}")
    return box


def _in_view(xyxy: Floats, image: Array) -> Floats:
    clipped = clip_xyxy(xyxy, image.shape)
    return clipped[(areas(clipped) > 0) & (clipped[:, 2] > clipped[:, 0])]


def _centres(xyxy: Floats, layout: Layout) -> Floats:
    return xyxy_to_cxcywh(xyxy)[:, :2] / layout.frame_size
