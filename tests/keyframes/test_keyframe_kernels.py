"""What happens to tracks on a keyframe, against plain NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest

from fasttrack.core.boxes import box_iou, paired_iou
from fasttrack.core.geometry import clip_xyxy, cxcywh_to_xyxy, xyxy_to_cxcywh
from fasttrack.keyframes.aggregators import fusion
from fasttrack.keyframes.offline.bridging import bridge
from fasttrack.keyframes.offline.future import Future
from fasttrack.keyframes.tracks import features, kernels, lifetimes
from fasttrack.keyframes.tracks.association import Pairs
from fasttrack.keyframes.tracks.learning import learn
from fasttrack.keyframes.tracks.manager import Merge
from fasttrack.keyframes.tracks.table import Observations, Tracks, side_of

SHAPE, DIMENSIONS = (110, 120), 7


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def observations(random, count):
    appearance = random.normal(size=(count, DIMENSIONS)).astype(np.float32)
    appearance /= np.linalg.norm(appearance, axis=1, keepdims=True)
    appearance[::5] = 0
    confidence, clarity = random.uniform(0.1, 1, (2, count))
    box = random.uniform((15, 15, 20, 20), (100, 100, 50, 50), (count, 4))
    return Observations(box, confidence, random.integers(0, 3, count), appearance, clarity)


@pytest.fixture(params=[0, 1, 40])
def pair(request):
    """Tracks in every state, and a detection near each."""
    random, count = np.random.default_rng(request.param), request.param
    tracks = Tracks.open(observations(random, count), 0)
    for name in ("box", "rest_box", "usual_size", "velocity", "anchor_velocity", "innovation"):
        getattr(tracks, name)[:] += random.normal(0, 2, getattr(tracks, name).shape)
    tracks.hits, tracks.unseen_frames = random.integers(1, 6, (2, count))
    tracks.misses, tracks.growth = random.integers(0, 3, count), random.normal(0, 0.02, count)
    tracks.rest_seconds, tracks.trust, tracks.hidden = random.uniform(0, 1, (3, count))
    tracks.classes, tracks.votes = random.integers(0, 3, (count, 2)), random.random((count, 2))
    tracks.unseen_seconds = random.uniform(0, 4, count)
    seen = observations(random, count)
    return tracks, seen._replace(box=tracks.box + random.normal(0, 3, (count, 4)))


def iou_of(box, other):
    return paired_iou(cxcywh_to_xyxy(box), cxcywh_to_xyxy(other))


def cover_of(box, other, iou):
    return iou / (1 + iou) * (1 + other[..., 2:].prod(axis=-1) / box[..., 2:].prod(axis=-1))


def norms(vectors):
    return np.linalg.norm(vectors, axis=1)


def test_fusion(pair):
    old, seen = pair
    fusion.fuse(new := old.copy(), seen)
    c_d, c_t = seen.confidence, old.confidence * old.trust
    weight = 0.75 * c_t * iou_of(old.box, seen.box) / (1 + old.unseen_frames / 8)
    weight /= 1 + np.square(2 * norms(old.velocity) / side_of(old.box))
    close(new.box, old.box + old.innovation * (c_d / (c_d + weight))[:, None])
    close(new.velocity, old.velocity + old.innovation[:, :2] / (2 * old.unseen_frames + 4)[:, None])
    strongest = np.maximum(c_d, 0.8 * c_t)
    close(new.confidence, strongest + 0.1 * (1 - strongest) * c_d * c_t)
    for row, kind in enumerate(seen.class_id):
        votes = dict(zip(old.classes[row, ::-1], 0.75 * old.votes[row, ::-1], strict=True))
        leader, total = old.classes[row, 0], votes.get(kind, 0) + c_d[row]
        winner = max((votes[leader], leader), (total, kind))
        close((new.votes[row, 0], new.classes[row, 0]), winner)


def test_learning(pair):
    old, seen = pair
    learn(new := old.copy(), seen, SHAPE)
    box = np.where(np.tile(kernels.is_at_edge(seen.box, SHAPE), 2), seen.box, old.box)
    close([new.box, new.anchor], [box, box])
    unseen = old.unseen_frames
    rate = np.maximum(1 / old.hits, unseen / (unseen + 6))[:, None]
    velocity = (box - old.anchor)[:, :2] / unseen[:, None]
    close(new.anchor_velocity, old.anchor_velocity + rate * (velocity - old.anchor_velocity))
    change = np.log(box[:, 2:] / old.anchor[:, 2:])
    is_cut = kernels.is_at_edge(old.anchor, SHAPE) | kernels.is_at_edge(box, SHAPE)
    change = np.where(is_cut, (change * ~is_cut)[:, ::-1], change)
    agreed = np.clip(0, change.min(axis=1), change.max(axis=1)) / unseen
    growth = old.growth + seen.confidence * unseen / (unseen + 8) * (agreed - old.growth)
    size = old.usual_size * np.exp(np.clip(growth * unseen, -0.7, 0.7))[:, None]
    close(new.growth, growth)
    close(new.usual_size, size + 0.3 * seen.confidence[:, None] * (seen.box[:, 2:] - size))
    weight = (seen.clarity * seen.appearance.any(axis=1))[:, None]
    close(new.appearance, 0.85**weight * old.appearance + weight * seen.appearance)
    known = seen.appearance.any(axis=1) & old.appearance.any(axis=1)
    cosine = (old.appearance * seen.appearance).sum(axis=1) / (norms(old.appearance) + 1e-9)
    close(new.similarity, np.where(known, cosine, 1))
    overlap = iou_of(old.rest_box, seen.box)
    has_left = (cover_of(seen.box, old.rest_box, overlap) < 0.6) | (overlap < 0.3)
    close(new.rest_seconds, old.rest_seconds * ~has_left)
    close(new.rest_box, np.where((has_left | (overlap > 0.85))[:, None], seen.box, old.rest_box))
    close(new.mean_confidence, (old.hits * old.mean_confidence + seen.confidence) / new.hits)
    assert not (new.misses.any() or new.unseen_frames.any() or new.unseen_seconds.any())


def spread_of(tracks):
    unseen = tracks.unseen_frames * ~tracks.is_parked
    travel = norms(tracks.anchor_velocity) * unseen
    return side_of(tracks.usual_size) * (0.2 + 0.01 * unseen) + travel / 4


def distance(a, b, spread):
    return np.log1p(np.square(norms(a[:, :2] - b[:, :2]) / spread))


def similarity(a, b):
    cosine = (a * b).sum(axis=1) / (norms(a) * norms(b) + 1e-12)
    return (cosine - 0.65) * np.sqrt(np.minimum(norms(a), 1) * np.minimum(norms(b), 1))


def size_changes(tracks, predicted, size):
    change = np.abs(np.log(np.array([tracks.usual_size, predicted[:, 2:]]) / size)).min(axis=0)
    return (change * np.where(kernels.is_at_edge(tracks.anchor, SHAPE), 0.3, 1)).T[::-1]


def as_seen(box, anchor, detected):
    own, anchor, other = map(cxcywh_to_xyxy, (box, anchor, detected))
    low = np.where(anchor[:, :2] < 4, np.minimum(own, other)[:, :2], own[:, :2])
    high = np.where(anchor[:, 2:] > (116, 106), np.maximum(own, other)[:, 2:], own[:, 2:])
    cut = xyxy_to_cxcywh(clip_xyxy(np.hstack([low, high]), SHAPE))
    return np.where(np.tile(cut[:, 2:] >= 1, 2), cut, box)


def test_pair_features(pair):
    tracks, seen = pair
    rows, columns, found = features.pair_features(tracks, seen, SHAPE)
    kernels.predict((coasting := tracks.copy()).values, 0, 0.0, 0.0)
    reach = 6 * spread_of(tracks) + norms((coasting.box - tracks.box)[:, :2])
    close((rows, columns), kernels.near_pairs(tracks.box, reach, seen.box))
    past, seen = tracks[rows], seen.take(columns)
    estimate, coasted = (as_seen(b, past.anchor, seen.box) for b in (past.box, coasting.box[rows]))
    coasts = (past.misses > 1) & (iou_of(coasted, seen.box) > iou_of(estimate, seen.box))
    estimate[coasts], spread = coasted[coasts], spread_of(past)
    expected = [
        np.ones(len(rows)),
        *(iou_of(box, seen.box) for box in (estimate, coasted)),
        *(distance(box, seen.box, spread) for box in (estimate, coasted)),
        np.log(5 * spread / side_of(seen.box)),
        *size_changes(past, coasted, seen.box[:, 2:]),
        similarity(past.appearance, seen.appearance * seen.clarity[:, None]),
        past.classes[:, 0] != seen.class_id,
        *(seen.confidence, past.confidence, past.misses > 0),
    ]
    close(found, expected)


def merge_of(seen, keys):
    places = np.arange(0, len(keys), 2)
    return Merge(seen, keys, None, Pairs(keys[places], places, np.linspace(-9, 9, len(places))), 0)


def test_the_future(pair):
    _, seen = pair
    keys, random = np.arange(len(seen.box)), np.random.default_rng(1)
    later = [observations(random, len(keys) // 2) for _ in range(3)]
    rows = keys[1::2][::-1]
    gaps = [
        SimpleNamespace(
            cameras=[(2.0, 2.0, 3.0, -1.0)], periods=4.0, merge=merge_of(later[0], rows)
        ),
        SimpleNamespace(cameras=[], periods=1.0, merge=merge_of(later[1], rows)),  # Too soon.
        SimpleNamespace(cameras=[], periods=2.0, merge=merge_of(later[2], rows)),
    ]
    future = Future(merge_of(seen, keys), gaps)
    appearance, weight = seen.appearance * seen.clarity[:, None], seen.clarity[:, None].copy()
    log_size, (travel, inertia) = weight * np.log(seen.box[:, 2:]), np.zeros((2, len(keys), 2))
    for number, frames, each in [(1, 4, later[0]), (2, 7, later[2])]:
        box, share = (each.box - (3, -1, 0, 0)) / 2, each.clarity[:, None] * 0.85**number
        appearance[rows] += share * each.appearance
        weight[rows] += share / number
        log_size[rows] += share / number * np.log(box[:, 2:])
        pull = each.confidence[:, None] * 0.25**number * frames
        travel[rows] += pull * (box - seen.box[rows])[:, :2]
        inertia[rows] += pull * frames
    close(future.appearance, appearance)
    close([future.size, future.velocity], [np.exp(log_size / weight), travel / (inertia + 1e-9)])
    close(future.support[rows], later[0].confidence + later[2].confidence)


def test_link_features(pair):
    tracks, seen = pair
    random, count = np.random.default_rng(2), len(tracks)
    tracks.key[::7] = -1
    merge = merge_of(seen, random.permutation(count))
    future = SimpleNamespace(
        appearance=seen.appearance * 2,
        size=seen.box[:, 2:] + 1,
        velocity=random.normal(size=(count, 2)),
        support=random.uniform(-1, 2, count).clip(0),
    )
    rows, columns, found = features.link_features(tracks, merge, future, SHAPE)
    weighed = np.zeros((count, count), bool)
    reach = 6 * spread_of(tracks) + norms((tracks.box - tracks.anchor)[:, :2])
    weighed[kernels.near_pairs(tracks.box, reach, seen.box)] = True
    close((rows, columns), np.nonzero(weighed | (tracks.key[:, None] == merge.keys)))
    odds = np.vstack([np.full((count, count), -6.0), np.zeros(count)])
    odds[merge.candidates[:2]] = merge.candidates.log_odds.clip(-6, 6)
    past, box, support = tracks[rows], seen.box[columns], future.support[columns]
    later = np.where(support[:, None] > 0, future.velocity[columns], past.anchor_velocity)
    earlier = np.where(past.hits[:, None] > 1, past.anchor_velocity, later)
    unseen, spread = past.unseen_frames[:, None], spread_of(past)
    others = ((seen.class_id[:, None] == seen.class_id) & ~np.eye(count, dtype=bool))[columns]
    expected = [
        np.ones(len(rows)),
        past.key == merge.keys[columns],
        odds[past.key.astype(int), columns],
        distance(past.anchor[:, :2] + earlier * unseen, box, spread),
        distance(box[:, :2] - later * unseen, past.anchor, spread),
        np.log(5 * spread / side_of(box)),
        *size_changes(past, past.box, future.size[columns]),
        similarity(past.appearance, future.appearance[columns]),
        norms(later - earlier) / (norms(later) + norms(earlier) + side_of(box) / 50),
        past.classes[:, 0] != seen.class_id[columns],
        np.minimum((seen.confidence[columns] + support) / 2, 1),
        np.minimum(past.hits * past.mean_confidence / 2, 1),
        past.misses > 0,
        1 / (1 + 2 * others @ np.square(seen.confidence)),
    ]
    close(found, expected)


def test_loss_misses_and_fates(pair):
    tracks, seen = pair
    rows, followed = np.arange(0, len(tracks), 3), len(tracks) // 2
    is_missed = ~np.isin(np.arange(len(tracks)), rows)
    weight, overlap, new = seen.confidence[rows] ** 2, seen.clarity[rows], seen.confidence[:2]
    missed = (tracks.confidence**2 * (is_missed & (tracks.misses == 0)))[:followed].sum()
    wrong = weight @ ((0.75 - overlap) / 0.45).clip(0, 1) + 0.3 * missed + new @ new
    loss = lifetimes.revealed_loss(tracks.values[:followed], rows, weight**0.5, overlap, new)
    close(loss, wrong / (weight.sum() + missed + new @ new + 0.25))

    misses, xyxy = tracks.misses + is_missed, cxcywh_to_xyxy(tracks.box)
    np.testing.assert_array_equal(lifetimes.note_misses(tracks.values, rows), is_missed)
    iou = box_iou(xyxy, xyxy[rows])
    cover = cover_of(tracks.box[:, None], tracks.box[rows], iou) * (tracks.confidence[rows] >= 0.5)
    is_sure = is_missed & (tracks.mean_confidence >= 0.5) & (tracks.hits >= 3)
    close([tracks.misses, tracks.hidden], [misses, cover.max(axis=1, initial=0) * is_sure])

    tracks.unseen_frames[rows] = 0
    inside = xyxy_to_cxcywh(clip_xyxy(xyxy, (70, 90)))[:, 2:].prod(1) / tracks.box[:, 2:].prod(1)
    hopeful = ((tracks.unseen_seconds <= 2) | (misses < 2)) & (tracks.hits > 1) & (inside >= 0.3)
    hopeful &= (tracks.confidence * tracks.trust >= 0.12) & (np.arange(len(tracks)) < followed)
    hopeful &= iou.max(axis=1, initial=0) < np.where(tracks.hidden > 0, 0.85, 0.6)
    is_followed = np.where(is_missed, hopeful, inside > 0)
    is_kept = tracks.is_parked | (tracks.unseen_seconds <= 3) | (misses < 2)
    found = lifetimes.fates(tracks.values, followed, (70, 90), 3.0, 0.4)
    np.testing.assert_array_equal(found, [is_followed, is_kept & ~is_followed])


@pytest.mark.parametrize("paths", ["", "tail", "head", "tail head"])
def test_bridging(paths):
    random, count = np.random.default_rng(3), 5
    first, last = np.array([[10, 10, 40, 50, 0.9, 1, 1, 1, 20], [30, 20, 70, 64, 0.5, 1, 1, 1, 26]])
    tail, head = np.linspace(first, last, 8) + random.normal(0, 2, (2, 8, 9))
    steps = random.normal((1, 1, 0, 0), (0.02, 0.02, 2, 2), (count + 1, 4))
    given = (tail if "tail" in paths else None), (head if "head" in paths else None)
    rows = bridge(first, last, *given, list(map(tuple, steps)))

    share = np.arange(1, count + 1)[:, None] / (count + 1)
    scale = np.tile(steps[:, :2].cumprod(axis=0), 2)
    shift = scale * np.tile((steps[:, 2:] / scale[:, :2]).cumsum(axis=0), 2)
    end = (last[:4] - shift[-1]) / scale[-1]
    boxes = [(first[:4] + share * (end - first[:4])) * scale[:-1] + shift[:-1]]
    weights, scores = [np.full((count, 1), 40.0)], [np.zeros(count)]
    sides = [(tail[:count], tail[count], last, share), (head[-count:], head[2], first, 1 - share)]
    for (path, reached, goal, bend), is_given in zip(sides, given, strict=True):
        if is_given is not None:
            miss = (goal - reached)[:4]
            boxes.append(path[:, :4] + bend * miss)
            weights.append(
                (1.3 - bend) / (0.003 + miss @ miss / (4 * (goal[2:4] - goal[:2]).prod()))
            )
            scores.append(path[:, 6])
    close(rows[:, :4], np.multiply(boxes, weights).sum(axis=0) / np.sum(weights, axis=0))
    close(rows[:, [6, 7, 8]].T, [np.max(scores, axis=0), np.zeros(count), np.arange(21, 26)])
    close(rows[:, 4], 0.9 - 0.4 * share[:, 0])
