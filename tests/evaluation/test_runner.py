import numpy as np
import pytest

from fasttrack.core.track import Track
from fasttrack.evaluation import methods
from fasttrack.evaluation.protocols import score_trajectories
from fasttrack.evaluation.runner import run_tracker
from tests.evaluation.layouts import clip_of
from tests.scenes import Scene

BOX, FAR = [10, 10, 30, 30], [70, 70, 90, 90]
FRAME = np.zeros((100, 100, 3), np.uint8)


class Still:
    """Stays where it starts, in an array that it also hands out."""

    def init(self, frame, xyxy):
        self.xyxy = xyxy

    def update(self, frame):
        return Track(self.xyxy, 0.5, True)


def test_a_tracker_starts_on_the_first_frame_with_a_box():
    trajectory = run_tracker(Still(), clip_of([[np.nan] * 4, BOX, FAR]), [FRAME] * 3)
    assert trajectory.visible.tolist() == [False, True, True]
    assert trajectory.xyxy[1:].tolist() == [BOX, BOX]
    assert trajectory.update_seconds == trajectory.seconds[2] > 0


def test_r_ope_restarts_at_the_first_listed_frame_after_ten_failures():
    truth = [BOX] + [FAR] * 9 + [BOX] + [FAR] * 19  # It recovers on frame 10, then fails.
    clip = clip_of(truth, restart_frames=np.array([10, 20, 22, 25]), frame_correlation=0.9)
    trajectory = run_tracker(Still(), clip, [FRAME] * 30, restart=True)
    assert trajectory.restarts == (22,)
    assert trajectory.xyxy[21:24].tolist() == [BOX, [0, 0, 0, 0], FAR]
    assert score_trajectories([(clip, trajectory)])["robust"] == pytest.approx(
        0.752 * 0.75, abs=1e-3
    )


@pytest.mark.parametrize("spec", ["kcf,kernel=gaussian", "opencv-kcf", "opencv-mosse"])
def test_named_trackers_follow_a_scene(spec):
    if spec.startswith("opencv") and not hasattr(pytest.importorskip("cv2"), "legacy"):
        pytest.skip("needs OpenCV's contrib modules")
    scene = Scene(12)
    trajectory = run_tracker(methods.open_tracker(spec), clip_of(scene.boxes[:, 0]), scene)
    assert np.abs(trajectory.xyxy[-1] - scene.boxes[-1, 0]).max() < 6


def test_a_users_class_may_return_a_box_or_none(tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Step:\n"
        "    def __init__(self, by):\n"
        "        self.answers = iter([[by, 0, 9, 9], None, (True, (1, 2, 3, 4))])\n"
        "    def init(self, frame, xyxy): pass\n"
        "    def update(self, frame): return next(self.answers)\n"
    )
    spec = f"{tmp_path}/mine.py:Step,by=2.5"
    assert methods.short_name(spec) == "Step,by=2.5"
    tracker = methods.open_tracker(spec)
    tracker.init(FRAME, BOX)
    tracks = [tracker.update(FRAME) for _ in range(2)]
    assert [(track.xyxy[0], track.visible) for track in tracks] == [(2.5, True), (2.5, False)]
    with pytest.raises(ValueError, match="must return a Track, xyxy or None"):
        tracker.update(FRAME)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("kfc", "unknown tracker 'kfc'; choose from kcf"),
        ("kcf,colour=3", "cannot create the tracker"),
        ("fractions:Nothing", "no class or function named Nothing"),
        ("fractions:Fraction", "needs init"),
    ],
)
def test_a_slip_in_a_trackers_name(spec, message):
    with pytest.raises(ValueError, match=message):
        methods.open_tracker(spec)
