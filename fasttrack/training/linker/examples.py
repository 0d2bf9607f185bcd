"""What the track model is asked while it tracks, with the answers that the labels give."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Floats, Ints
from fasttrack.core.geometry import cxcywh_to_xyxy, xyxy_to_cxcywh
from fasttrack.evaluation.detection.tables import BoxTable
from fasttrack.evaluation.metrics.box_pairs import overlapping
from fasttrack.linking import pairs, smoother
from fasttrack.linking.assignment import assign
from fasttrack.linking.model import Pairs, TrackModel
from fasttrack.linking.table import ObservationTable

# A box stands for an object from this IoU on, which is loose so that a poor box keeps its track.
OBJECT_IOU = 0.3
# So many of a tracklet's detections vote on its identity, the older and the false ones less.
VOTERS, VOTE_FADE, FALSE_VOTE = 7, 0.9, 0.4
# A choice is among no link and at most this many.
OPTIONS = 6
# Of the choices that the model is this sure and right about, a share is kept, with more weight.
EASY_LOG_ODDS, EASY_SHARE = 4.0, 0.08
# The most choices and places that one run gives, so that crowds do not outweigh everything else.
MAX_CHOICES, MAX_PLACES = 1200, 1000


class Choices(NamedTuple):
    """For one end of a tracklet, which of its candidate links is right.

    Attributes:
        features: (pairs, F).
        options: (N, `OPTIONS`) rows of `features`, or -1.
        answer: (N,) the place of the right option, or `OPTIONS` if none is.
    """

    features: Array
    options: Array
    answer: Array
    weight: Array


class Places(NamedTuple):
    """Boxes to settle, in units in which the true box is the unit square around the origin.

    Attributes:
        guesses: (N, guesses, 4) centres and logarithms of sizes.
        limits: (N, 4) the xyxy that a box is cut to.
        is_real: (N,) whether there is a true box at all.
    """

    features: Array
    guesses: Array
    limits: Array
    is_real: Array
    weight: Array


class _Questions(NamedTuple):
    """Pairs that the model weighed.

    Attributes:
        groups: (N, 2) the choices that each belongs to: its earlier end's and its later end's.
        serials: (N, 2) the detections at those ends.
        rank: Of several right pairs, that of the lowest rank is the answer.
        call: Which call of the model it came in.
    """

    groups: Ints
    serials: Ints
    features: Array
    log_odds: Floats
    rank: Floats
    call: Ints
    is_chosen: Array


class Recorder(TrackModel):
    """A track model that notes what it is asked. Without a file, it goes by overlap alone."""

    def __init__(self, path: Path | None) -> None:
        if path is not None:
            super().__init__(path)
        self._is_fitted = path is not None
        self._pairs: list[_Questions] = []
        self._places: list[tuple[Array, Floats]] = []
        self._groups = 0

    def log_odds(self, candidates: Pairs) -> Floats:
        earlier, later, rows, columns, features = candidates
        if self._is_fitted:
            log_odds = super().log_odds(candidates)
        else:
            log_odds = 10 * features[:, pairs.PREDICTED_OVERLAP].astype(np.float64) - 2.5
        groups = np.column_stack([rows, len(earlier) + columns]) + self._groups
        serials = np.column_stack(
            [earlier["last"]["serial"][rows], later["last"]["serial"][columns]]
        )
        call, is_chosen = np.full(len(rows), len(self._pairs)), np.zeros(len(rows), np.bool_)
        # Of several right links, the nearest in time keeps a track whole. Online, where an object
        # may have two tracks by now, the one to the longer track gives it its old id back.
        gap = later["last"]["moment"]["time"][columns] - earlier["last"]["moment"]["time"][rows]
        rank = np.where(features[:, pairs.STAGE] == 0, -earlier["hits"][rows], gap)
        self._pairs.append(
            _Questions(groups, serials.astype(np.int64), features, log_odds, rank, call, is_chosen)
        )
        self._groups += len(earlier) + len(later)
        return log_odds

    def choose(self, candidates: Pairs, min_probability: float | None = None) -> Ints:
        chosen = super().choose(candidates, min_probability)
        self._pairs[-1].is_chosen[chosen] = True
        return chosen

    def settle(self, places: Array) -> Floats:
        if self._is_fitted:
            settled = super().settle(places)
        else:
            settled = smoother.settle(places, np.zeros((len(places), smoother.OUTPUTS), np.float32))
        self._places.append((places.view(np.uint8), settled))
        return settled

    def take(
        self,
        table: ObservationTable,
        truth: BoxTable,
        random: np.random.Generator,
        is_complete: bool = True,
    ) -> list[Choices | Places]:
        """The examples from one run over `table`. The recorder is then ready for another.

        Unless the labels are complete, a box without one is not taken for a false box.
        """
        found = table.detections
        ids = np.append(truth.tracker_id, -1)[
            match(BoxTable.of(found["position"], found["xyxy"]), truth)
        ]
        asked, settled, self._pairs, self._places = self._pairs, self._places, [], []
        if not asked or not settled or not len(found):
            return []
        questions = _Questions(*map(np.concatenate, zip(*asked, strict=True)))
        raw, boxes = map(np.concatenate, zip(*settled, strict=True))
        return [
            _choices(questions, ids, random),
            _places(raw.view(smoother.PLACE), boxes, ids, truth, is_complete, random),
        ]


def match(found: BoxTable, truth: BoxTable) -> Ints:
    """For each found box, the row of its true box, or -1. One with the same id is preferred."""
    order, true_order = (each.frame.argsort(kind="stable") for each in (found, truth))
    true_rows, rows, iou = overlapping(truth[true_order], found[order])
    is_same = found.tracker_id[order][rows] == truth.tracker_id[true_order][true_rows]
    bonus = 0.3 * is_same + 0.1 * found.confidence[order][rows]
    chosen = assign(true_rows, rows, (iou >= OBJECT_IOU) * (iou + bonus))
    result = np.full(len(found), -1)
    result[order[rows[chosen]]] = true_order[true_rows[chosen]]
    return result


def _identities(serials: Ints, call: Ints, is_chosen: Array, ids: Ints) -> Ints:
    """The true id of the first tracklet of each pair: that of most of its last detections.

    One box that strayed to a neighbour does not make it the neighbour.
    """
    behind, linked_in = np.full(len(ids), -1), np.zeros(len(ids), np.int64)
    behind[serials[is_chosen, 1]], linked_in[serials[is_chosen, 1]] = (
        serials[is_chosen, 0],
        call[is_chosen],
    )
    chain = [serials[:, 0]]
    for _ in range(VOTERS - 1):
        chain.append(
            np.where((chain[-1] >= 0) & (linked_in[chain[-1]] < call), behind[chain[-1]], -1)
        )
    labels = ids[np.array(chain)]
    weights = np.where(labels < 0, FALSE_VOTE, 1.0) * (np.array(chain) >= 0)
    weights *= VOTE_FADE ** np.arange(VOTERS)[:, None]
    votes = [((labels == label) * weights).sum(axis=0) for label in labels]
    return labels[np.argmax(votes, axis=0), np.arange(len(serials))]


def _choices(questions: _Questions, ids: Ints, random: np.random.Generator) -> Choices:
    groups, serials, features, log_odds, rank, call, is_chosen = questions
    earlier, later = (
        _identities(each, call, is_chosen, ids) for each in (serials, serials[:, ::-1])
    )
    # Two false boxes may well be one unlabelled object, so nothing is learned from such a pair.
    pair = np.flatnonzero((earlier >= 0) | (later >= 0)).repeat(2)
    group = groups[pair, np.arange(len(pair)) % 2]
    # In each group the right pair comes first: of those with one id, the one of the lowest rank.
    order = np.lexsort([-log_odds[pair], np.where(earlier == later, rank, np.inf)[pair], group])
    pair, (_, starts, group) = pair[order], np.unique(group[order], True, True)
    place = np.arange(len(pair)) - starts[group]
    options = np.full((len(starts), OPTIONS), -1)
    options[group[place < OPTIONS], place[place < OPTIONS]] = pair[place < OPTIONS]
    answer = np.where((earlier == later)[options[:, 0]], 0, OPTIONS)

    logits = np.column_stack([np.where(options < 0, -np.inf, log_odds[options]), 0 * answer])
    right = logits[np.arange(len(answer)), answer].copy()
    logits[np.arange(len(answer)), answer] = -np.inf
    chance = np.where(right - logits.max(axis=1) > EASY_LOG_ODDS, EASY_SHARE, 1.0)
    chance *= min(MAX_CHOICES / max(chance.sum(), 1), 1)
    kept = random.random(len(chance)) < chance
    used, options = np.unique(np.append(-1, options[kept]), return_inverse=True)
    weight = _weights(1 / chance[kept], len(chance))
    return Choices(features[used[1:]], options[1:].reshape(-1, OPTIONS) - 1, answer[kept], weight)


def _places(
    places: Array,
    settled: Floats,
    ids: Ints,
    truth: BoxTable,
    is_complete: bool,
    random: np.random.Generator,
) -> Places:
    limits = places["limits"]
    xyxy = cxcywh_to_xyxy(settled[:, :4]).clip(np.tile(limits[:, :2], 2), np.tile(limits[:, 2:], 2))
    owner = ids[places["source"].astype(np.int64)]
    rows = match(BoxTable.of(places["position"], xyxy, places["is_detected"], 0, owner), truth)
    kept = np.flatnonzero(~np.append(truth.ignored, False)[rows] & (is_complete | (owner >= 0)))
    count, kept = len(kept), random.permutation(kept)[:MAX_PLACES]
    places, rows = places[kept], rows[kept]
    true_boxes = np.vstack([xyxy_to_cxcywh(truth.xyxy), np.ones(4)])[rows]
    box = np.where(rows[:, None] < 0, settled[kept, :4], true_boxes)
    centre, size, guesses = box[:, None, :2], box[:, None, 2:].clip(1e-3), places["guesses"]
    guesses = np.dstack([(guesses[..., :2] - centre) / size, guesses[..., 2:] - np.log(size)])
    limits = ((places["limits"].reshape(-1, 2, 2) - centre) / size).reshape(-1, 4)
    weight = _weights(np.full(len(kept), count / max(len(kept), 1)), count)
    return Places(places["features"].copy(), guesses.astype(np.float32), limits, rows >= 0, weight)


def _weights(stands_for: Floats, count: int) -> Floats:
    """A run weighs as the root of its size."""
    return stands_for / np.sqrt(max(count, 100))


def gather(examples: Sequence[Choices | Places]) -> tuple[Choices, Places]:
    """The examples of many runs, end to end."""
    choices, offset = [], 0
    for each in examples:
        if isinstance(each, Choices):
            choices.append(
                each._replace(options=np.where(each.options < 0, -1, each.options + offset))
            )
            offset += len(each.features)
    places = [each for each in examples if isinstance(each, Places)]
    if not offset:
        raise ValueError("these sequences hold no labelled object that was detected twice")
    return (
        Choices(*map(np.concatenate, zip(*choices, strict=True))),
        Places(*map(np.concatenate, zip(*places, strict=True))),
    )
