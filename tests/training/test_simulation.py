import numpy as np
import pytest

pytest.importorskip("torch")

from fasttrack import box_iou
from fasttrack.evaluation.detection.tables import BoxTable
from fasttrack.linking.table import FRAME, STILL_CAMERA
from fasttrack.training.linker import simulation
from fasttrack.training.linker.staging import restage
from tests.linking.walks import walkers


def table_of(boxes):
    frame, ids = np.divmod(np.arange(boxes.shape[0] * boxes.shape[1]), boxes.shape[1])
    return BoxTable.of(frame, boxes.reshape(-1, 4), tracker_id=ids)


def test_the_simulated_detector_loses_what_is_hidden(monkeypatch):
    monkeypatch.setattr(simulation, "_obstacles", lambda truth, random: truth[:0])
    front, hidden = [100, 100, 200, 300], [130, 150, 170, 250]
    truth, surest = table_of(np.tile([front, hidden], (30, 1, 1))), []
    for seed in range(40):
        real, found = simulation.simulate_detector(truth, 1 / 30, np.random.default_rng(seed))
        if len(real) == len(truth):
            is_on = box_iou(found.xyxy, [front, hidden]) > 0.5
            surest.append((found.confidence @ is_on) / 30)
    seen, unseen = np.mean(surest, axis=0)
    assert seen > 3 * unseen


@pytest.mark.parametrize("seed", range(8))
def test_restaged_motion_is_at_a_videos_rate_and_has_one_box_an_object(seed):
    frames = np.zeros(90, FRAME)
    frames["seconds"], frames["camera"] = 1 / 7, STILL_CAMERA
    frames, truth = restage(frames, table_of(walkers()), 150, np.random.default_rng(seed))
    assert len(frames) == 150 > truth.frame.max() and 14 <= 1 / frames["seconds"][0] <= 36
    assert len(set(zip(truth.frame, truth.tracker_id, strict=True))) == len(truth)
    assert (truth.xyxy[:, 2:] > truth.xyxy[:, :2]).all()
