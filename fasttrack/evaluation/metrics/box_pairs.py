"""The overlapping pairs of a true and a found box in a clip, which every identity score uses."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment

from fasttrack.core.arrays import Bools, Floats, Ints
from fasttrack.core.boxes import box_iou
from fasttrack.evaluation.detection.tables import BoxTable
from fasttrack.evaluation.metrics.detection import MATCH_IOU, spans

# TrackEval lets an IoU fall this far short of a threshold, for rounding.
EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class BoxPairs:
    """P pairs with an IoU above 0, in order of frame.

    Attributes:
        truth: The true boxes, sorted by frame.
        found: The found boxes, sorted by frame.
        true_rows: (P,) each pair's row in `truth`.
        rows: (P,) each pair's row in `found`.
        iou: (P,) each pair's overlap.
    """

    truth: BoxTable
    found: BoxTable
    true_rows: Ints
    rows: Ints
    iou: Floats

    @classmethod
    def scored(cls, found: BoxTable, truth: BoxTable, distractors: Bools | None) -> BoxPairs:
        """The pairs after MOTChallenge's preprocessing.

        Found boxes that the best assignment gives to a distractor are dropped. Then the ignored
        true boxes are.
        """
        order = np.argsort(truth.frame, kind="stable")
        truth, found = truth[order], found[np.argsort(found.frame, kind="stable")]
        pairs = cls(truth, found, *overlapping(truth, found))
        kept = np.ones(len(found), bool)
        if distractors is not None and distractors.any():
            matched = pairs.assign(np.where(pairs.iou >= MATCH_IOU - EPSILON, pairs.iou, 0))
            kept[pairs.rows[matched & distractors[order][pairs.true_rows]]] = False
        pairs = pairs._among(~truth.ignored, kept)
        _refuse_doubled_ids(pairs.truth, "labels")
        _refuse_doubled_ids(pairs.found, "results")
        return pairs

    @cached_property
    def track_pairs(self) -> TrackPairs:
        """The same pairs, grouped by their two identities."""
        _, true_track, true_lengths = np.unique(
            self.truth.tracker_id, return_inverse=True, return_counts=True
        )
        _, track, lengths = np.unique(
            self.found.tracker_id, return_inverse=True, return_counts=True
        )
        width = max(len(lengths), 1)
        keys, of_pair = np.unique(
            true_track[self.true_rows] * width + track[self.rows], return_inverse=True
        )
        true_tracks, tracks = np.divmod(keys, width)
        return TrackPairs(of_pair, true_tracks, tracks, true_lengths[true_tracks] + lengths[tracks])

    def assign(self, gain: Floats) -> Bools:
        """(P,) the pairs of each frame's one-to-one assignment with the most `gain`."""
        chosen = gain > 0
        rivals = np.bincount(self.true_rows, chosen)[self.true_rows]
        rivals += np.bincount(self.rows, chosen)[self.rows]
        frames = np.unique(self.truth.frame[self.true_rows[chosen & (rivals > 2)]])
        for pairs, cells, shape in self.matrices(frames):
            chosen[pairs] &= best_assignment(gain[pairs], cells, shape)
        return chosen

    def matrices(self, frames: Ints) -> list[tuple[slice, Ints, tuple[int, int]]]:
        """For each of `frames`: its pairs, their cells in its IoU matrix, and that one's shape."""
        frame = self.truth.frame[self.true_rows]
        true_starts, _ = spans(self.truth.frame, frame)
        starts, stops = spans(self.found.frame, frame)
        cells = (self.true_rows - true_starts) * (stops - starts) + self.rows - starts
        columns = [
            edge.tolist()
            for sorted_frames in (frame, self.truth.frame, self.found.frame)
            for edge in spans(sorted_frames, frames)
        ]
        return [
            (slice(first, last), cells[first:last], (true_stop - true_start, stop - start))
            for first, last, true_start, true_stop, start, stop in zip(*columns, strict=True)
        ]

    def _among(self, true_kept: Bools, kept: Bools) -> BoxPairs:
        if true_kept.all() and kept.all():
            return self
        both = true_kept[self.true_rows] & kept[self.rows]
        return BoxPairs(
            self.truth[true_kept],
            self.found[kept],
            (np.cumsum(true_kept) - 1)[self.true_rows[both]],
            (np.cumsum(kept) - 1)[self.rows[both]],
            self.iou[both],
        )


@dataclass(frozen=True, eq=False)
class TrackPairs:
    """The K pairs of a true and a found track that overlap on some frame.

    Attributes:
        of_pair: (P,) which of them each pair of boxes belongs to.
        true_tracks: (K,) the true track, numbered from 0.
        tracks: (K,) the found track, numbered from 0.
        lengths: (K,) the boxes in the two tracks together.
    """

    of_pair: Ints
    true_tracks: Ints
    tracks: Ints
    lengths: Ints

    def total(self, values: Floats | Bools) -> Floats:
        """(K,) the sums of a value of each pair of boxes."""
        return np.bincount(self.of_pair, values, len(self.lengths)).astype(float)


def best_assignment(gain: Floats, cells: Ints, shape: tuple[int, int]) -> Bools:
    """Which of a matrix's `cells` the Hungarian method picks; its other cells gain nothing."""
    cost = np.zeros(shape)
    cost.put(cells, -gain)
    picked = np.zeros(shape, bool)
    picked[linear_sum_assignment(cost)] = True
    return picked.take(cells)


def overlapping(truth: BoxTable, found: BoxTable) -> tuple[Ints, Ints, Floats]:
    """The true row, the found row and the IoU of each pair, of two tables sorted by frame."""
    frames = np.intersect1d(truth.frame, found.frame)
    true_starts, true_stops = spans(truth.frame, frames)
    starts, stops = spans(found.frame, frames)
    edges = np.stack([true_starts, true_stops, starts, stops], axis=1).tolist()
    cells, ious = [np.empty(0, np.int64)], [np.empty(0)]
    for true_start, true_stop, start, stop in edges:
        iou = box_iou(truth.xyxy[true_start:true_stop], found.xyxy[start:stop]).ravel()
        cells.append((iou > 0).nonzero()[0])
        ious.append(iou[cells[-1]])
    which = np.repeat(np.arange(len(frames)), [len(part) for part in cells[1:]])
    true_rows, rows = np.divmod(np.concatenate(cells), (stops - starts)[which])
    return true_starts[which] + true_rows, starts[which] + rows, np.concatenate(ious)


def _refuse_doubled_ids(table: BoxTable, whose: str) -> None:
    order = np.lexsort((table.tracker_id, table.frame))
    doubled = (np.diff(table.frame[order]) == 0) & (np.diff(table.tracker_id[order]) == 0)
    if doubled.any():
        frame = table.frame[order[doubled.argmax()]]
        ids = table.tracker_id[table.frame == frame].tolist()
        raise ValueError(f"the {whose} give one id to two boxes on frame {frame}: {ids}")
