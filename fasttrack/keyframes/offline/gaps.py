"""The stretch from one keyframe to the next, tracked forwards and, where that failed, backwards."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from time import perf_counter
from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Floats, Ints
from fasttrack.core.detections import Detections
from fasttrack.keyframes.aggregators import RuleAggregator
from fasttrack.keyframes.analysis import Camera, Frame, invert
from fasttrack.keyframes.crops.hints import Hints
from fasttrack.keyframes.loop import KeyframeLoop
from fasttrack.keyframes.schedulers import HeuristicScheduler
from fasttrack.keyframes.tracks.manager import Merge, TrackManager
from fasttrack.keyframes.tracks.table import CLASS_ID, XYXY, Tracks, matching_keys

# The pictures of a gap are held for tracking backwards, the latest first, up to these limits.
MAX_HELD_FRAMES, MAX_HELD_BYTES = 40, 256 << 20
# A track whose prediction overlaps its detection this well needs no backward pass.
AGREEING_IOU = 0.4
# A gap of at least this many frames gets a keyframe in its middle if this much loss builds up in
# it at the usual effort, in frames of wholly wrong boxes.
SPLIT_FRAMES, SPLIT_LOSS = 4, 4.0
# So does one after the only detection of an object this sure, which would pass for a false one.
SURE_CONFIDENCE = 0.65
# And one this long, at the usual effort, that ends without any such object: it may have gone far.
LONG_FRAMES = 14
# The last frame of a shot becomes a keyframe if things moved on this many frames before it.
LAST_KEYFRAME_FRAMES = 3

# A path is the rows of one track's estimates, with the frame's position as a last column.
POSITION = 8


class Gap(NamedTuple):
    """The frames after one keyframe, up to and including the next.

    Attributes:
        end: The position of the last frame among all those of the run.
        cameras: The camera's motion into each frame.
        periods, seconds: The time that the gap takes.
        keys: The tracks that were followed through it.
        forward: (frames, keys, 9) their paths; on a keyframe, before the detector is heard.
        merge: What the keyframe revealed; None if the gap had to be closed without one.
        rows: The estimates of ``merge.keys`` on the keyframe.
        backward: By key, paths up to the frame before the keyframe, found from the keyframe.
        parked_keys: The tracks that are remembered for long.
    """

    end: int
    cameras: list[Camera]
    periods: float
    seconds: float
    frame_shape: tuple[int, ...]
    keys: Ints
    forward: Floats
    merge: Merge | None
    rows: Floats
    backward: dict[int, Floats]
    parked_keys: Ints


class GapRecorder:
    """Runs the loop and cuts what it finds into `Gap`s.

    Attributes:
        position: That of the last frame taken.
    """

    def __init__(self, loop: KeyframeLoop) -> None:
        self._loop, self._manager = loop, loop.manager
        self._backward = TrackManager(loop.manager.tracker, RuleAggregator(), 0.0, 0.0)
        # Any other scheduler gets exactly the keyframes that it asks for.
        self._adaptive = loop.scheduler if isinstance(loop.scheduler, HeuristicScheduler) else None
        self.position = -1
        self._open_gap(None)

    def push(self, frame: Frame) -> list[Gap]:
        """Take the next frame. Returns the gaps that it closes; each ends on a keyframe."""
        is_due = self._loop.follow(frame)
        self._note(frame)
        if is_due:
            return self._keyframe(frame)
        self._extend_paths()
        return []

    def end_shot(self) -> list[Gap]:
        """Close the last gap of a shot, with a keyframe if the scheduler adapts."""
        if self._estimates and self._active_frames() >= LAST_KEYFRAME_FRAMES:
            self._estimates.pop()
            return self._keyframe(self._held[-1])
        return self.close()

    def close(self) -> list[Gap]:
        """Close the present gap where it is, without a keyframe."""
        if not self._estimates:
            return []
        # If the detector raised, its frame was noted but has no estimate.
        self.position -= len(self._cameras) - len(self._estimates)
        del self._cameras[len(self._estimates) :]
        gap = self._gap(None, np.empty((0, POSITION + 1)), {})
        self._open_gap(None)
        return [gap]

    def _active_frames(self) -> int:
        """On how many frames of this gap an adaptive scheduler saw something move."""
        return self._adaptive.active_age if self._adaptive else 0

    def _open_gap(self, keyframe: Frame | None) -> None:
        self._estimates: list[Floats] = []
        self._cameras: list[Camera] = []
        self._periods = self._seconds = 0.0
        self._held = deque([] if keyframe is None else [keyframe])
        self._start = None if keyframe is None else self._manager.tracks.copy()
        self._keys = self._manager.followed.key.copy()

    def _note(self, frame: Frame) -> None:
        self.position += 1
        self._cameras.append(frame.camera)
        self._periods, self._seconds = self._periods + frame.periods, self._seconds + frame.seconds
        if frame.is_cut:
            self._held.clear()
            self._start, self._keys = None, self._keys[:0]
        self._held.append(frame)
        while len(self._held) > max(min(MAX_HELD_FRAMES, MAX_HELD_BYTES // frame.image.nbytes), 1):
            self._held.popleft()
            self._start = None

    def _keyframe(self, frame: Frame) -> list[Gap]:
        found = self._loop.detect(frame.image)
        active_frames = self._active_frames()
        self._extend_paths()
        merge = self._loop.merge(frame, found)
        start = self._start
        if start is not None and self._ends_disagree(start, merge, active_frames):
            return self._split(start, found)
        return [self._finish(frame, merge)]

    def _ends_disagree(self, start: Tracks, merge: Merge, active_frames: int) -> bool:
        """Whether a call in the middle of the gap is worth its price."""
        if self._adaptive is None or active_frames < SPLIT_FRAMES:
            return False
        is_needed = (start.hits == 1) | (active_frames * self._adaptive.effort >= LONG_FRAMES)
        is_needed &= (start.misses == 0) & (start.confidence >= SURE_CONFIDENCE)
        if not set(start.key[is_needed].tolist()) <= set(merge.keys.tolist()):
            return True
        return merge.loss * active_frames * self._adaptive.effort**2 >= SPLIT_LOSS

    def _split(self, start: Tracks, last_found: Detections) -> list[Gap]:
        """Play the gap again with a keyframe in its middle, since its ends disagree."""
        first, *frames = self._held
        self._manager.restart_from(start, first.image, len(self._keys))
        self._loop.totals.keyframe_count -= 1
        self.position -= len(frames)
        self._open_gap(first)
        gaps = []
        for number, frame in enumerate(frames, 1):
            started = perf_counter()
            self._manager.follow(frame)
            self._loop.totals.spend("track", started)
            self._note(frame)
            if number in (len(frames) // 2, len(frames)):
                found = last_found if number == len(frames) else self._look_again(frame, last_found)
                self._extend_paths()
                merge = self._loop.merge(frame, found, reschedule=False)
                gaps.append(self._finish(frame, merge))
            else:
                self._extend_paths()
        return gaps

    def _extend_paths(self) -> None:
        """Add the rule's estimate to the paths. The next keyframe will say more than the LSTM."""
        self._manager.latest = self._manager.plain_estimate()
        self._estimates.append(self._manager.latest)

    def _look_again(self, frame: Frame, last_found: Detections) -> Detections:
        tracked = self._manager.plain_estimate()[:, XYXY]
        return self._loop.detect(frame.image, Hints(np.vstack([tracked, last_found.xyxy])))

    def _finish(self, keyframe: Frame, merge: Merge) -> Gap:
        estimate, started = self._loop.estimate(), perf_counter()
        followed = self._manager.followed
        _, rows = matching_keys(merge.keys, followed.key)
        backward = self._track_backwards(followed[rows[merge.overlap < AGREEING_IOU]])
        detected = _with_positions(estimate[None, rows], self.position)[0]
        detected[:, CLASS_ID] = merge.seen.class_id  # Trajectories count the votes themselves.
        gap = self._gap(merge, detected, backward)
        self._open_gap(keyframe)
        self._loop.totals.spend("track", started)
        return gap

    def _track_backwards(self, tracks: Tracks) -> dict[int, Floats]:
        later, *earlier = reversed(self._held)
        if not len(tracks) or not earlier:
            return {}
        tracks.velocity *= -1
        tracks.growth *= -1
        self._backward.restart_from(tracks, later.image, len(tracks))
        estimates = []
        for frame in earlier:
            step = {"camera": invert(later.camera), "periods": later.periods, "motion": None}
            self._backward.follow(replace(frame, **step))  # type: ignore[arg-type]
            estimates.append(self._backward.estimate())
            later = frame
        paths = _with_positions(np.array(estimates[::-1]), self.position - 1)
        return {int(key): paths[:, row] for row, key in enumerate(tracks.key)}

    def _gap(self, merge: Merge | None, rows: Floats, backward: dict[int, Floats]) -> Gap:
        tracks = self._manager.tracks
        return Gap(
            self.position,
            self._cameras,
            self._periods,
            self._seconds,
            self._manager.frame_shape,
            self._keys.astype(np.int64),
            _with_positions(np.array(self._estimates), self.position),
            merge,
            rows,
            backward,
            tracks.key[tracks.is_parked].astype(np.int64),
        )


def _with_positions(estimates: Floats, last: int) -> Floats:
    """(frames, tracks, 8) estimates that end at position `last`, as paths."""
    paths = np.empty((*estimates.shape[:2], POSITION + 1))
    paths[:, :, :POSITION] = estimates
    paths[:, :, POSITION] = np.arange(last + 1 - len(paths), last + 1)[:, None]
    return paths
