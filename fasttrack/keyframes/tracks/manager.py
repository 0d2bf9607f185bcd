"""The life of tracks within one shot: opened, followed, missed, lost, found again, ended."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Bools, Floats, Ints
from fasttrack.core.detections import Detections
from fasttrack.core.geometry import cxcywh_to_xyxy
from fasttrack.keyframes.analysis import FIXED, Frame
from fasttrack.keyframes.tracks import association, kernels, lifetimes
from fasttrack.keyframes.tracks.learning import learn
from fasttrack.keyframes.tracks.observing import observe
from fasttrack.keyframes.tracks.table import XYXY, Observations, Tracks
from fasttrack.models.descriptor import DIMENSIONS
from fasttrack.trackers.group import TrackerGroup

if TYPE_CHECKING:
    from fasttrack.keyframes.aggregators import Aggregator

# Lost tracks are matched on every keyframe, so only the latest are kept.
MAX_LOST = 500


class Merge(NamedTuple):
    """What a keyframe revealed.

    Attributes:
        seen: The detections that now belong to a track.
        keys: Those tracks.
        overlap: The IoU of each with its track's prediction; 0 for a new or lost track.
        candidates: Every pair that was weighed, as a track's key and a row of `seen`.
        loss: In 0..1: the share of the objects, by confidence, that the tracks had wrong.
    """

    seen: Observations
    keys: Ints
    overlap: Floats
    candidates: association.Pairs
    loss: float


class TrackManager:
    """Tracks that each have a tracker, then lost ones that only wait to be detected again.

    Args:
        tracker: The name of the tracker that follows each object.
        aggregator: Merges each track's past with its detections.
        min_confidence: A weaker detection can sustain a track, but not open one.
        memory: The seconds for which a track that is not detected keeps its id.

    Attributes:
        tracks: All tracks; the first `followed` of them have a tracker.
        still: For each followed track, whether nothing changed in its box on this frame.
        latest: The last result of `estimate`.
        age_frames: Frames since the last keyframe.
    """

    def __init__(
        self, tracker: str, aggregator: Aggregator, min_confidence: float, memory: float
    ) -> None:
        self.tracker, self.aggregator = tracker, aggregator
        self.min_confidence, self.memory = min_confidence, memory
        self.next_key = 0
        self.frame_shape: tuple[int, ...] = ()
        self.clear()

    @property
    def followed(self) -> Tracks:
        return self.tracks[: len(self.still)]

    def clear(self) -> None:
        """End every track."""
        self.tracks = Tracks.zeros(0, DIMENSIONS)
        self.still = self._unchanged = np.zeros(0, np.bool_)
        self._put_off: Bools | None = None  # The steady tracks whose trackers skip this frame.
        self._group = create_group(self.tracker)
        self.latest = kernels.estimate(self.tracks.values)
        self.age_frames, self._is_settled = 0, False

    def follow(self, frame: Frame) -> None:
        """Move every track to the next frame: predict its box, and let its tracker correct that."""
        values, count = self.tracks.values, len(self.still)
        before, self.frame_shape = self.frame_shape, frame.image.shape[:2]
        self.age_frames, self._put_off = self.age_frames + 1, None
        if frame.camera != FIXED:
            kernels.move_with_camera(values, *frame.camera)
        xyxy = kernels.predict(values, count, frame.periods, frame.seconds)
        if frame.motion is not None and frame.camera == FIXED and count:
            self.still = kernels.still_rows(values, frame.motion.change_in(xyxy))
        else:
            self.still = np.zeros(count, np.bool_)
        self._unchanged = self._unchanged & self.still
        self._is_settled = bool(self.still.all())
        if frame.is_disturbed or not count:
            return
        skipped = self.still
        if before == self.frame_shape:  # Otherwise the group rescales its own boxes.
            if self.age_frames % 2 and self.aggregator.has_memory:
                self._put_off = kernels.steady_rows(values, count) & ~self.still
                skipped = skipped | self._put_off
            if not self._is_settled:
                self._group.move(xyxy)
        self._track(frame.image, self.still, skipped, frame.seconds)

    def merge(self, frame: Frame, found: Detections) -> Merge:
        """Take in the detections on the frame that the tracks were last moved to."""
        tracks, count = self.tracks, len(self.still)
        if self._put_off is not None:  # Detections are compared with the trackers' best.
            self._track(frame.image, np.zeros(count, np.bool_), ~self._put_off, 0.0)
            self._put_off = None
        unchanged = tracks.box[:count][self._unchanged]
        seen = observe(None if frame.is_disturbed else frame.image, found, unchanged)
        pairs = association.weigh_pairs(tracks, seen, self.frame_shape, self.memory)
        rows, columns = association.assign(pairs)
        leaps = association.assign_leaps(tracks, seen, rows, columns)
        rows, columns = np.concatenate([rows, leaps[0]]), np.concatenate([columns, leaps[1]])
        overlap = kernels.paired_overlap(tracks.box[rows], seen.box[columns]) * (rows < count)
        is_new = association.opens_track(seen, columns, tracks[:count], self.min_confidence)
        loss = lifetimes.revealed_loss(
            tracks.values[:count], rows, seen.confidence[columns], overlap, seen.confidence[is_new]
        )

        self._confirm(rows, seen.take(columns), len(leaps[0]))
        if not frame.is_disturbed:
            is_missed = lifetimes.note_misses(tracks.values, rows)
            self.aggregator.miss(tracks, is_missed, self.age_frames)
        opened = Tracks.open(seen.take(is_new), self.next_key)
        self.next_key += len(opened)
        keys = np.concatenate([tracks.key[rows], opened.key]).astype(np.int64)
        columns = np.concatenate([columns, np.flatnonzero(is_new)])
        place = np.full(len(is_new), -1)
        place[columns] = np.arange(len(columns))
        candidates = association.Pairs(
            tracks.key[pairs.rows].astype(np.int64), place[pairs.columns], pairs.log_odds
        )
        self._regroup(frame, tracks + opened)
        overlap = np.concatenate([overlap, np.zeros(len(opened))])
        return Merge(seen.take(columns), keys, overlap, candidates, loss)

    def estimate(self) -> Floats:
        """A row for each followed track on the present frame; call it once a frame."""
        if self._is_settled and len(self.latest) == len(self.still) and self.age_frames > 1:
            return self.latest
        self.latest = self.aggregator.estimate(self.followed, self.frame_shape)
        return self.latest

    def plain_estimate(self) -> Floats:
        """The rows of `estimate` without the aggregator's corrections. It changes nothing."""
        return kernels.estimate(self.followed.values)

    def restart_from(self, tracks: Tracks, image: Array, followed: int) -> None:
        """Go on from a keyframe with these tracks, of which the first `followed` get a tracker."""
        self.clear()
        self.tracks, self.frame_shape = tracks, image.shape[:2]
        self.still = self._unchanged = np.zeros(followed, np.bool_)
        self.latest = self.plain_estimate()
        self._group.add(image, self.latest[:, XYXY])

    def state(self) -> dict[str, Any]:
        return {
            "tracks": self.tracks.state(),
            "group": self._group.state(),
            **{name: getattr(self, name) for name in _PLAIN_ATTRIBUTES},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.tracks = Tracks.from_state(state["tracks"], DIMENSIONS)
        self._group = TrackerGroup.from_state(state["group"])
        vars(self).update({name: state[name] for name in _PLAIN_ATTRIBUTES})

    def _track(self, image: Array, still: Bools, skipped: Bools, seconds: float) -> None:
        table = np.empty((len(still), 6)) if skipped.all() else self._group.update(image, skipped)
        is_filtered = self.aggregator.has_memory
        kernels.correct(self.tracks.values, table, still, skipped, seconds, is_filtered)

    def _confirm(self, rows: Ints, seen: Observations, leap_count: int) -> None:
        """Update the detected tracks, of which the last `leap_count` leapt to their detection."""
        tracks = self.tracks[rows]
        travel = (seen.box - tracks.anchor)[:, :2] / np.maximum(tracks.unseen_frames, 1)[:, None]
        is_revived = rows >= len(self.still)
        tracks.velocity[is_revived] = tracks.anchor_velocity[is_revived]
        tracks.innovation = seen.box - tracks.box
        self.aggregator.fuse(tracks, seen)
        learn(tracks, seen, self.frame_shape)
        tracks.trust, tracks.tracked_box = 1.0, tracks.box
        leapt = slice(len(rows) - leap_count, None)
        tracks.velocity[leapt] = tracks.anchor_velocity[leapt] = travel[leapt]
        self.tracks[rows] = tracks

    def _regroup(self, frame: Frame, tracks: Tracks) -> None:
        """Give each track worth following a tracker, and forget those lost for too long."""
        count, xyxy = len(self.still), cxcywh_to_xyxy(tracks.box)
        hopeful_count = count * self.aggregator.has_memory
        is_followed, is_lost = lifetimes.fates(
            tracks.values, hopeful_count, self.frame_shape, self.memory, self.min_confidence
        )
        if not frame.is_disturbed:
            is_detected = tracks.unseen_frames[:count] == 0
            moved = np.flatnonzero(is_detected & is_followed[:count] & ~self._unchanged)
            self._group.correct(frame.image, xyxy[moved], moved, rate=1.0)
        self._group.keep(is_followed[:count])
        self._group.add(frame.image, xyxy[count:][is_followed[count:]])
        lost = np.flatnonzero(is_lost)
        lost = lost[tracks.unseen_seconds[lost].argsort(kind="stable")[:MAX_LOST]]
        self.tracks = tracks[np.concatenate([np.flatnonzero(is_followed), lost])]
        self.still = np.zeros(np.count_nonzero(is_followed), np.bool_)
        self._unchanged = ~self.still
        self.age_frames, self._is_settled = 0, False


_PLAIN_ATTRIBUTES = (
    *("next_key", "frame_shape", "age_frames", "still", "latest"),
    *("_unchanged", "_is_settled"),
)


def create_group(tracker: str) -> TrackerGroup:
    """Trackers for detectors' boxes, which are upright and so gain nothing from rotation."""
    return TrackerGroup(tracker, **({"rotation": False} if tracker == "kcf" else {}))
