"""Identities under our defaults, against tuned box trackers that detect on every frame."""

import itertools
from functools import partial

import numpy as np
import pytest

from benchmarks import street
from benchmarks.identities import (
    PEER_THRESHOLDS,
    PEERS,
    Replay,
    one_id,
    peer_tracks,
    scores,
    single_object_clips,
    spread,
    whole_clips,
)
from fasttrack.evaluation.metrics import hota

FRAMES = 300
MODES = {"online": False, "offline": True}


@pytest.fixture
def best_peer(request):
    """The name and scores of the best peer at its best threshold. Its tracks are slow to make, so
    its scores are kept until ``--cache-clear``."""

    def find(label, replay_clips, metric, runs):
        tables = {}
        for name, threshold in itertools.product(PEERS, PEER_THRESHOLDS):
            key = f"peers/{label}/{sum(map(len, replay_clips))}-{runs}-{name}-{threshold}"
            if (table := request.config.cache.get(key, None)) is None:
                method = partial(peer_tracks, name=name, threshold=threshold)
                request.config.cache.set(
                    key, table := scores(replay_clips, method, metric, runs).tolist()
                )
            tables[f"{name.removesuffix('Tracker')} at {threshold}"] = np.array(table)
        return max(tables.items(), key=lambda pair: pair[1].mean())

    return find


@pytest.mark.parametrize(
    "options",
    [{"offline": True}, {"offline": False}, {"scheduler": "fixed", "interval": 1}],
    ids=[*reversed(MODES), "every frame"],
)
def test_hota(request, compare, data, yolox, options):
    streets = [street.Street(name, yolox) for name in street.SCORED]
    runs = street.run_all(streets, **options)
    seconds, name = runs[..., 3].sum() / runs[..., 1].sum(), request.node.callspec.id
    compare.record(f"identities, {name}", seconds, {}, f"HOTA {street.describe(streets, runs)}")


def test_thinned(compare, data, suite, yolox, footage_cache, best_peer):
    clips = suite("multi", "train") + suite("multi", "test")
    for name, replay_clip in whole_clips(yolox, footage_cache, None, clips).items():
        thinned = [replay_clip[:FRAMES][::3]]
        peer, theirs = best_peer(f"thinned-{name}", thinned, hota, 4)
        replay = Replay(offline=True)
        text = f"HOTA {spread(scores(thinned, replay, hota))} / {spread(theirs)} ({peer})"
        replay.record(compare, f"every third frame of {name}, offline", text)


def test_one_id(compare, data, suite, yolox, footage_cache, best_peer):
    replay_clips = list(single_object_clips(yolox, footage_cache, None, suite("short")).values())
    peer, theirs = best_peer("short", replay_clips, one_id, 1)
    for mode, offline in MODES.items():
        replay = Replay(offline=offline)
        text = (
            f"{spread(scores(replay_clips, replay, one_id, turn=1))} / {theirs.mean():.3f} ({peer})"
        )
        replay.record(compare, f"one id on {len(replay_clips)} clips, {mode}", text)
