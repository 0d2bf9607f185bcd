"""The schedulers at equal total calls, on a pool of busy, slow, thinned and often idle footage."""

import numpy as np
import pytest

from benchmarks.identities import Replay, paused, scores, spread, whole_clips
from fasttrack.evaluation.metrics import hota

FRAMES = 300
# By budget: the fixed intervals, and the efforts. The second effort is the budget's own.
BUDGETS = {"default": ((6, 8, 11), (1.25, 1.0, 0.8)), "half": ((12, 16, 22), (0.6, 0.5, 0.4))}


@pytest.mark.parametrize("offline", [False, True], ids=["online", "offline"])
@pytest.mark.parametrize("budget", BUDGETS)
def test_equal_calls(compare, data, suite, yolox, footage_cache, offline, budget):
    """Each scheduler's HOTA is read off its curve where `rl` lies at the budget's effort."""
    intervals, efforts = BUDGETS[budget]
    replay_clips = [
        replay_clip[:FRAMES]
        for replay_clip in whole_clips(yolox, footage_cache, None, suite("multi")).values()
    ]
    pool = [
        *replay_clips,
        *(replay_clip[::3] for replay_clip in replay_clips),
        *(paused(replay_clip[:180]) for replay_clip in replay_clips),
    ]

    def curve(settings):
        replays = [Replay(offline=offline, **options) for options in settings]
        tables = [scores(pool, replay, hota).mean(axis=1) for replay in replays]
        return replays, np.log([r.frames / r.keyframes for r in replays]), np.transpose(tables)

    curves = {"fixed": curve({"scheduler": "fixed", "interval": i} for i in intervals)}
    for name in ("heuristic", "rl"):
        curves[name] = curve({"scheduler": name, "effort": effort} for effort in efforts)
    replays, gaps, _ = curves["rl"]
    texts = []
    for name, (_, own_gaps, by_run) in curves.items():
        # A line through a curve's points is steadier than the two nearest of them.
        fitted = [[np.polyval(np.polyfit(own_gaps, run, 1), gaps[1])] for run in by_run]
        texts.append(f"{name} {spread(fitted)}")
    mode = "offline" if offline else "online"
    replays[1].record(compare, f"schedulers, {mode}, {budget} effort", "HOTA " + ", ".join(texts))
