"""Association again, a little later, when it is known how each detection's track goes on.

A detection in a crossing shows two objects at once. The clear detections after it do not, so their
appearance and heading undo swaps, and join tracks that broke.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from functools import reduce

import numpy as np

from fasttrack.core.arrays import Bools, Ints
from fasttrack.keyframes.analysis import compose
from fasttrack.keyframes.offline.future import Future
from fasttrack.keyframes.offline.gaps import Gap
from fasttrack.keyframes.offline.trajectories import Timeline, Trajectory
from fasttrack.keyframes.tracks import association, kernels
from fasttrack.keyframes.tracks.features import link_features
from fasttrack.keyframes.tracks.learning import learn
from fasttrack.keyframes.tracks.manager import MAX_LOST, Merge
from fasttrack.keyframes.tracks.table import Tracks, matching_keys
from fasttrack.models.descriptor import DIMENSIONS

# A keyframe is linked once this many frames after it are known.
LOOKAHEAD_FRAMES = 45
# What the online pass linked from one keyframe to the next stays linked unless a rival is likelier.
LEAST_LOG_ODDS = 0.5

# A logistic regression on the training clips (`python -m benchmarks.fit_association`) gave the
# start. Its few clips gave some weights the wrong sign, so they were then set by HOTA there.
# They are in the order of `link_features`.
WEIGHTS = {
    "bias": 1.5,
    "online_link": 0.3,
    "online_log_odds": 0.15,
    "distance": -0.5,
    "backward_distance": -0.8,
    "spread": -0.6,
    "height_change": -2.0,
    "width_change": -0.5,
    "similarity": 10.0,
    "turn": -0.5,
    "other_class": -0.8,
    "future_support": 0.5,
    "past_support": 0.5,
    "missed": -0.2,
    "solitude": 3.0,
}


class Linker:
    """Builds the trajectories of one shot from its gaps.

    Attributes:
        position: Everything up to this frame has been linked.
    """

    def __init__(self, timeline: Timeline, memory: float) -> None:
        self._timeline, self._memory = timeline, memory
        self._waiting: deque[Gap] = deque()
        # A row for each trajectory that may go on. Its key is that of the online track whose last
        # detection is also the trajectory's, or -1.
        self._tracks = Tracks.zeros(0, DIMENSIONS)
        self._trajectories: list[Trajectory] = []
        self.position = -1

    def add(self, gap: Gap) -> None:
        self._waiting.append(gap)
        while self._waiting and gap.end - self._waiting[0].end >= LOOKAHEAD_FRAMES:
            self._link_next()

    def catch_up(self, position: float) -> None:
        """Link up to this frame now, with as much of the future as is known."""
        while self._waiting and self.position < position:
            self._link_next()

    def end_shot(self) -> dict[int, Trajectory]:
        """Link all that waits, and end every trajectory. Returns them by their online key."""
        self.catch_up(np.inf)
        last = self._by_key()
        self._keep(np.empty(0, np.int64))
        return last

    def _link_next(self) -> None:
        gap = self._waiting.popleft()
        self._timeline.cameras.extend(gap.cameras)
        owners = self._by_key()
        for column, key in enumerate(gap.keys.tolist()):
            if key in owners:
                owners[key].tail.append(gap.forward[:, column])
        kernels.move_with_camera(self._tracks.values, *reduce(compose, gap.cameras))
        kernels.predict(self._tracks.values, 0, gap.periods, gap.seconds)
        if gap.merge is not None:
            self._link(gap, gap.merge)
        self.position = gap.end

    def _link(self, gap: Gap, merge: Merge) -> None:
        tracks, keys = self._tracks, merge.keys.tolist()
        pairs = self._weigh(merge, Future(merge, self._waiting), gap.frame_shape)
        rows, columns = association.assign(pairs)
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
            head = gap.backward.get(keys[column])
            self._trajectories[row].extend(gap.rows[column], head, gap.frame_shape)
        is_new = np.ones(len(keys), np.bool_)
        is_new[columns] = False
        opened = [
            self._timeline.open(gap.rows[column], gap.backward.get(keys[column]))
            for column in np.flatnonzero(is_new).tolist()
        ]
        tracks.misses += 1
        tracks.key[matching_keys(tracks.key, merge.keys)[0]] = -1
        linked, seen = tracks[rows], merge.seen.take(columns)
        linked.box = seen.box
        learn(linked, seen, gap.frame_shape)
        linked.key, linked.classes = merge.keys[columns], seen.class_id[:, None]
        tracks[rows] = linked
        for row in np.flatnonzero(tracks.misses == 1).tolist():
            self._trajectories[row].missed_at = gap.end
        new = Tracks.open(merge.seen.take(is_new), 0)
        new.key = merge.keys[is_new]
        self._tracks, self._trajectories = tracks + new, self._trajectories + opened
        self._forget(gap)

    def _weigh(self, merge: Merge, future: Future, frame_shape: Sequence[int]) -> association.Pairs:
        tracks = self._tracks
        rows, columns, features = link_features(tracks, merge, future, frame_shape)
        log_odds = np.fromiter(WEIGHTS.values(), np.float64) @ features
        is_online_link = tracks.key[rows] == merge.keys[columns]
        is_overdue = self._is_overdue()[rows]
        is_kept = is_online_link & ((tracks.misses[rows] == 0) | is_overdue)
        log_odds[is_overdue] = -1.0
        log_odds[is_kept] = np.maximum(log_odds[is_kept], LEAST_LOG_ODDS)
        return association.Pairs(rows, columns, log_odds)

    def _is_overdue(self) -> Bools:
        return (self._tracks.unseen_seconds > self._memory) & (self._tracks.misses > 1)

    def _forget(self, gap: Gap) -> None:
        tracks = self._tracks
        is_kept = ~self._is_overdue()
        is_kept[matching_keys(tracks.key, gap.parked_keys)[0]] = True
        kept = np.flatnonzero(is_kept)
        if len(kept) > len(gap.rows) + MAX_LOST:
            # Of the lost ones, those that were seen more than once are the likelier to return.
            order = np.lexsort([tracks.hits[kept] == 1, tracks.misses[kept] > 0])
            kept = np.sort(kept[order[: len(gap.rows) + MAX_LOST]])
        if len(kept) < len(tracks):
            self._keep(kept)

    def _keep(self, rows: Ints) -> None:
        for row in set(range(len(self._tracks))).difference(rows.tolist()):
            self._trajectories[row].has_ended = True
        self._tracks = self._tracks[rows]
        self._trajectories = [self._trajectories[row] for row in rows.tolist()]

    def _by_key(self) -> dict[int, Trajectory]:
        return dict(zip(self._tracks.key.astype(int).tolist(), self._trajectories, strict=True))
