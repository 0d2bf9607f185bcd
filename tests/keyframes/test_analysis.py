import pickle

import numpy as np
import pytest

from fasttrack.io.video import VideoReader
from fasttrack.keyframes.analysis import FIXED, FrameAnalyzer
from tests.io.clips import write_video
from tests.scenes import Scene, paste, sprite, texture

NO_OBJECTS = np.empty((0, 4))
WALK, ELSEWHERE = list(Scene(90, 3, seed=1)), list(Scene(90, 3, seed=2))
WIDE = texture(1500, 240, grain=20, contrast=1.5)
PANELS = {
    "black": np.zeros((240, 320, 3), np.uint8),
    "patterned": texture(320, 240, 7, 20, 2, (60, 60, 170)),
}
EVERY_FRAME, UNEVEN = range(90), np.cumsum([0, *[1, 4, 2, 1, 3, 1, 1, 4] * 5]).tolist()
GAPS = pytest.mark.parametrize("indices", [EVERY_FRAME, range(0, 90, 3), UNEVEN], ids="13u")


def compose(first, second):
    x, y, dx, dy = second
    return first[0] * x, first[1] * y, first[2] * x + dx, first[3] * y + dy


def analysed(pictures, indices=EVERY_FRAME):
    analyzer = FrameAnalyzer()
    return [analyzer.analyze(pictures[k], k / 30, NO_OBJECTS) for k in indices if k < len(pictures)]


def camera_over(frames):
    camera = FIXED
    for frame in frames:
        camera = compose(camera, frame.camera) if frame.shot == 0 else camera
    return camera


def cuts_in(frames):
    return [(round(30 * frame.time), frame.shot) for frame in frames[1:] if frame.is_cut]


def covered(picture, panel, left, right):
    result = picture.copy()
    result[:, max(left, 0) : right] = np.roll(panel, left, axis=1)[:, max(left, 0) : right]
    return result


def pan(step):
    return [WIDE[:, k * step : k * step + 320] for k in range(90)]


@GAPS
def test_a_fixed_camera_is_exactly_fixed(indices):
    frames = analysed(WALK, indices)
    assert {(each.camera, each.shot, each.is_disturbed) for each in frames} == {(FIXED, 0, False)}


@GAPS
def test_a_pan_is_measured_across_gaps(indices):
    frames = analysed(pan(9), indices)
    assert not cuts_in(frames)
    for frame in frames[1:]:
        assert frame.camera == pytest.approx((1, 1, -270 * frame.seconds, 0), abs=0.7)


@GAPS
@pytest.mark.parametrize("length", [0, 4, 12, 30])
def test_a_cut_or_a_dissolve_begins_one_new_shot(indices, length):
    shares = np.clip((np.arange(90) - 29) / (length + 1), 0, 1)
    pictures = [np.uint8(WALK[k] * (1 - s) + ELSEWHERE[k] * s) for k, s in enumerate(shares)]
    frames = analysed(pictures, indices)
    ((index, shot),) = cuts_in(frames)
    assert 30 <= index <= 35 + length and shot == 1
    assert not any(frame.is_disturbed for frame in frames)


@pytest.mark.parametrize("panel", PANELS)
def test_a_brief_cover_is_a_disturbance(panel):
    pictures = [
        covered(each, PANELS[panel], 0, 224) if k % 15 in (10, 11) else each
        for k, each in enumerate(WALK)
    ]
    frames = analysed(pictures)
    assert not cuts_in(frames) and camera_over(frames) == FIXED
    assert [frame.is_disturbed for frame in frames] == [k % 15 in (10, 11) for k in range(90)]


@GAPS
@pytest.mark.parametrize("panel", PANELS)
def test_a_shot_goes_on_after_a_panel_sweeps_past(indices, panel):
    pictures = list(WALK)
    for k in range(14):
        pictures[20 + k] = covered(WALK[20 + k], PANELS[panel], 43 * k - 277, 43 * k + 43)
    frames = analysed(pictures, indices)
    assert all(f.shot == 0 and not f.is_disturbed for f in frames if f.time > 38 / 30)
    assert camera_over(frames) == pytest.approx(FIXED, abs=0.5)


def test_a_cover_that_stays_becomes_a_cut():
    frames = analysed(WALK[:10] + [covered(each, ELSEWHERE[0], 0, 250) for each in WALK[10:]])
    assert frames[10].is_disturbed and not any(frame.is_disturbed for frame in frames[30:])
    assert len(cuts_in(frames)) <= 1


@pytest.mark.parametrize(("length", "shot"), [(2, 0), (30, 0), (45, 2)])
def test_a_scene_that_is_back_within_a_second_keeps_its_number(length, shot):
    frames = analysed(WALK[:20] + ELSEWHERE[:length] + WALK[20 + length :])
    assert cuts_in(frames) == [(20, 1), (20 + length, shot)]


def test_a_pan_that_went_on_during_an_interruption_is_reported_after_it():
    pictures = pan(4)
    pictures[20:26] = ELSEWHERE[:6]
    frames = analysed(pictures)
    assert cuts_in(frames) == [(20, 1), (26, 0)]
    assert frames[26].camera == pytest.approx((1, 1, -28, 0), abs=1)


@pytest.mark.parametrize("length", [1, 2])
def test_a_jolt_is_measured_both_ways_and_leaves_no_drift(length):
    pictures = [
        np.roll(each, (30, 25), (0, 1)) if 10 <= k % 15 < 10 + length else each
        for k, each in enumerate(WALK)
    ]
    frames = analysed(pictures)
    assert not cuts_in(frames) and not any(frame.is_disturbed for frame in frames)
    for k, frame in enumerate(frames):
        sign = {10: 1, 10 + length: -1}.get(k % 15, 0)
        assert frame.camera == pytest.approx((1, 1, 25 * sign, 30 * sign), abs=0.7)
    assert camera_over(frames) == pytest.approx(FIXED, abs=1e-6)


def test_large_objects_that_enter_a_plain_scene_and_dim_it_are_no_dissolve():
    ground, pictures = texture(320, 240, grain=6, contrast=0.2), []
    for k in range(60):
        y, gain = 8 * k - 400, np.interp(k, (20, 45), (1, 0.75))
        picture = paste(np.uint8(ground * gain), sprite(1), (40, y, 120, y + 160))
        pictures.append(paste(picture, sprite(2), (180, 80 - y, 260, 240 - y)))
    assert not cuts_in(analysed(pictures))


def test_the_clock_rises_whatever_the_times():
    analyzer = FrameAnalyzer()
    frames = [analyzer.analyze(WALK[0], t, NO_OBJECTS) for t in (5, 5.1, 5.1, None, 2, 2.4)]
    assert [frame.time for frame in frames] == pytest.approx([5, 5.1, 5.2, 5.3, 5.4, 5.8])


def test_a_lazy_picture_is_analysed_as_its_array_is(tmp_path):
    path = write_video(tmp_path / "a.mp4", pan(3)[:20] + WALK[:20])
    lazy = analysed([frame.picture for frame in VideoReader(path).scan(0)])
    whole = analysed([frame.frame for frame in VideoReader(path)])
    assert cuts_in(lazy) == cuts_in(whole) == [(20, 1)]
    for one, other in zip(lazy, whole, strict=True):
        assert one.shape == (240, 320) and one.camera == pytest.approx(other.camera, abs=0.5)
        part = one.around([(100, 50, 140, 90)])
        assert np.abs(part.astype(int) - other.image)[50:90, 100:140].max() <= 3
        assert not part[120:].any() and np.array_equal(one.image, other.image)
        assert other.around(NO_OBJECTS) is other.image


def test_stored_state_goes_on_alike():
    pictures = WALK[:8] + ELSEWHERE[:3] + [WALK[11], covered(WALK[12], PANELS["black"], 0, 224)]
    pictures += WALK[13:16] + pan(5)[:4]
    state = FrameAnalyzer().state()
    for k, expected in enumerate(analysed(pictures)):
        stored, analyzer = pickle.dumps(state), FrameAnalyzer()
        assert b"fasttrack" not in stored
        analyzer.restore(pickle.loads(stored))
        frame, state = analyzer.analyze(pictures[k], k / 30, NO_OBJECTS), analyzer.state()
        for name in ("time", "shot", "camera", "is_cut", "is_disturbed"):
            assert getattr(frame, name) == getattr(expected, name)
