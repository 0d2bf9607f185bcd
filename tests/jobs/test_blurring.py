import pickle
import time
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fasttrack import CameraGroup, Detections, Step, VideoDetector
from fasttrack.jobs.blurring import Blur, blur
from fasttrack.jobs.mosaic import hide
from tests.io.live.mocks import endless, http_camera
from tests.jobs.steps import steps_along
from tests.scenes import paste

NOISE = np.random.default_rng(0).integers(0, 256, (120, 320, 3), np.uint8)
RED, BLUE = (np.full((20, 20, 3), colour, np.uint8) for colour in [(9, 9, 250), (250, 9, 9)])


def is_hidden(step, x, y, side=20):
    part = np.s_[y - side // 2 : y + side // 2, x - side // 2 : x + side // 2]
    return (step.frame[part] != NOISE[part]).any(axis=2).mean() > 0.99


def test_only_the_padded_box_changes_and_nothing_is_drawn():
    step = next(steps_along([(100, 60)], side=40, frame=NOISE))._replace(is_keyframe=True)
    [result] = blur([step], padding=0.25)
    rows, columns = (result.plot() != NOISE).any(axis=2).nonzero()
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (70, 30, 129, 89)
    assert np.array_equal(result.plot(), result.frame)
    assert step.frame is NOISE
    assert result.detections == step.detections


@pytest.mark.parametrize("size", [(9, 9), (48, 60), (100, 300), (900, 1000)])
def test_detail_is_destroyed_at_every_size(size):
    # Stripes of a twelfth of the box are coarser than an eye or a letter.
    width, height = size
    stripes = (np.arange(width) * 12 // width % 2 * 160 + 40).astype(np.uint8)
    picture = np.tile(stripes[:, None], (height, 1, 3))
    hidden = hide(picture.copy(), [(0, 0, width, height)])
    assert hidden.std() < 0.15 * picture.std()
    noise = np.random.default_rng(0).integers(0, 256, picture.shape, np.uint8)
    colours = hide(noise, [(0, 0, width, height)]).view("V3")
    assert len(np.unique(colours)) <= 18


def test_holes_are_filled_and_ends_carried_on():
    truth = [(20 + 6 * n, 60) for n in range(45)]
    seen = [c if 10 <= n < 18 or 22 <= n < 30 else None for n, c in enumerate(truth)]
    steps = list(blur(steps_along(seen, frame=NOISE), extend=6))
    assert [n for n, step in enumerate(steps) if is_hidden(step, *truth[n])] == list(range(4, 36))
    assert np.array_equal(steps[3].frame, NOISE)
    assert np.array_equal(steps[36].frame, NOISE)


def test_an_object_stays_hidden_when_its_track_strays():
    truth = [(20 + 6 * n, 60) for n in range(40)]
    # The box drifts off after frame 10, and the detector has the object again on frame 30.
    reported = [(80, 15) if 10 < n < 30 else centre for n, centre in enumerate(truth)]
    steps = list(steps_along(reported, frame=NOISE))
    for step in steps:
        step.detections.detected = np.array([step.index in (0, 10, 30)])
    for step in blur(steps, extend=10):
        assert is_hidden(step, *truth[step.index])
        assert is_hidden(step, *reported[step.index])


def test_a_lost_box_is_hidden_for_a_while_and_a_guessed_one_always():
    steps = list(steps_along([(50, 60)] * 9, [(150 + n, 60) for n in range(9)], frame=NOISE))
    for step in steps:
        step.detections.visible = np.array([step.index == 0] * 2)
    steps[0] = steps[0]._replace(frame=paste(NOISE.copy(), RED, (40, 50, 60, 70)))
    steps = list(blur(steps, extend=3))
    assert [is_hidden(step, 50, 60) for step in steps] == [True] * 4 + [False] * 5
    assert is_hidden(steps[-1], 158, 60)


def test_a_reused_buffer_and_a_lazy_frame():
    def reused():
        buffer = np.empty((8, 8), np.uint8)
        for index in range(5):
            buffer[:] = index
            yield Step(index, 0.0, buffer, Detections.empty())

    assert [step.frame.max() for step in blur(reused())] == list(range(5))
    [step] = blur(steps_along([(50, 60)], frame=lambda: NOISE))
    assert not step.is_loaded
    assert is_hidden(step, 50, 60)


def test_steps_before_an_error_come_out_hidden():
    def damaged():
        yield from steps_along([(50, 60)] * 3, frame=NOISE)
        raise OSError("damaged")

    steps = []
    with pytest.raises(OSError, match="damaged"):
        steps.extend(blur(damaged()))
    assert [is_hidden(step, 50, 60) for step in steps] == [True] * 3


def test_memory_is_flat():
    job, sizes = Blur(), []
    for index in range(400):
        found = Detections([[0, 0, 2, 2]] * 2, tracker_id=[1, 1000 + index])
        job.push(Step(index, 0.0, NOISE[:2, :2], found))
        if index in (300, 399):
            sizes.append(len(pickle.dumps(job)))
    assert sizes[1] < 1.05 * sizes[0]


@given(st.lists(st.lists(st.floats(), min_size=4, max_size=4), min_size=1, max_size=4))
def test_any_boxes(boxes):
    found = [Detections([box], tracker_id=[1]) for box in boxes] + [Detections.empty()]
    steps = [Step(index, 0.0, NOISE, each) for index, each in enumerate(found)]
    assert len(list(blur(steps))) == len(steps)


@pytest.mark.parametrize("option", [{"padding": -1}, {"extend": 121}, {"extend": 0.5}])
def test_bad_options_are_refused_at_once(option):
    with pytest.raises(ValueError, match=str(*option.values())):
        blur([], **option)


def scene_of(*paths, looks=(RED, BLUE), ids=None):
    """Steps whose frames show the paths, and a detector that finds them. `ids` are the tracks."""
    truth = list(steps_along(*paths))
    frames = [NOISE.copy() for _ in truth]
    for frame, step in zip(frames, truth, strict=True):
        for number, box in zip(step.detections.tracker_id, step.detections.xyxy, strict=True):
            paste(frame, looks[number - 1], box.astype(int))
    by_frame = {id(frame): step.detections for frame, step in zip(frames, truth, strict=True)}
    tracks = steps_along(*(ids or paths))
    steps = [step._replace(frame=frame) for step, frame in zip(tracks, frames, strict=True)]
    return steps, lambda frame: by_frame[id(frame.base)]


def is_open(step, x, y, look):
    return np.array_equal(step.frame[y - 10 : y + 10, x - 10 : x + 10], look)


@pytest.mark.parametrize("length", [1, 2, 9])
def test_what_the_detector_sees_on_a_frame_is_hidden_on_it(length):
    brief = [(200, 60) if 20 <= n < 20 + length else None for n in range(40)]
    steps, detector = scene_of([(50, 60)] * 40, brief, ids=[[(50, 60)] * 40])
    hidden = list(blur(steps, detector=detector))
    assert [n for n in range(40) if is_hidden(hidden[n], 200, 60)] == list(range(14, 26 + length))
    assert not any(is_open(step, 200, 60, BLUE) for step in hidden)
    assert [step.detections for step in hidden] == [step.detections for step in steps]
    assert is_open(list(blur(steps))[20], 200, 60, BLUE)


def test_after_a_crossing_both_are_hidden():
    marked, passer = [(40 + 3 * n, 60) for n in range(70)], [(220 - 3 * n, 60) for n in range(70)]
    steps, _ = scene_of(marked, passer, looks=(RED, RED), ids=[marked[:30] + passer[30:]])
    for step in steps:
        step.detections.visible = np.ones(1, bool)
    for step in blur(steps):
        assert not is_open(step, *marked[step.index], RED)
        assert is_open(step, *passer[step.index], RED) <= (step.index < 30)


STAYING, PASSING = [(150, 60)] * 60, [(30 + 4 * n, 60) for n in range(60)]


@pytest.mark.parametrize(("keep", "first"), [(1, 0), ((5, (130, 40, 170, 119)), 5)])
def test_a_kept_object_is_visible_until_another_meets_it(keep, first):
    steps, detector = scene_of(STAYING, PASSING)
    hidden = list(blur(steps, detector=detector, keep=[keep], extend=0))
    assert [step.index for step in hidden if is_open(step, 150, 60, RED)] == [
        *range(first, 24),
        *range(37, 60),
    ]
    assert not any(is_open(step, *PASSING[step.index], BLUE) for step in hidden)


def test_a_kept_id_that_passes_to_another_is_kept_no_more():
    swapped = [STAYING[:30] + PASSING[30:], PASSING[:30] + STAYING[30:]]
    steps, detector = scene_of(STAYING, PASSING, ids=swapped)
    hidden = list(blur(steps, detector=detector, keep=[1]))
    assert is_open(hidden[0], 150, 60, RED)
    assert not any(is_open(step, *PASSING[step.index], BLUE) for step in hidden)


def test_a_kept_id_that_returns_after_an_absence_is_kept_no_more():
    steps, detector = scene_of(STAYING[:20] + [None] * 10 + STAYING[30:])
    hidden = blur(steps, detector=detector, keep=[1], extend=0)
    assert [step.index for step in hidden if is_open(step, 150, 60, RED)] == list(range(20))


@pytest.mark.parametrize(("box", "count"), [((200, 0, 250, 50), 0), ((0, 0, 320, 120), 2)])
def test_a_box_to_keep_holds_one_object(box, count):
    with pytest.raises(ValueError, match=f"holds {count} tracked objects on frame 0"):
        list(blur(scene_of(STAYING, PASSING)[0], keep=[(0, box)]))


def find_red(frame):
    y, x = np.nonzero(frame[:, :, 2].astype(int) - frame[:, :, 1] > 200)
    return Detections([[x.min(), y.min(), x.max() + 1, y.max() + 1]] if len(x) else [])


def flashes(count):
    """A red square that shows on one frame in five, each time elsewhere."""
    corners = np.random.default_rng(0).integers(0, 100, (count, 2))
    frames = [NOISE // 8 + 100 for _ in corners]
    for frame, corner in zip(frames[2::5], corners, strict=False):
        paste(frame, RED, (*corner, *corner + 20))
    return frames


def test_a_run_brings_its_detector_and_its_region():
    video = VideoDetector(find_red, scheduler="fixed", interval=20)
    assert not any(len(find_red(step.frame)) for step in blur(video.process(flashes(40))))
    assert len(find_red(list(blur(video.process(flashes(40)), detector=False))[2].frame))
    elsewhere = VideoDetector(find_red, region=(200, 0, 320, 120)).process(flashes(5))
    assert np.array_equal([step.frame for step in blur(elsewhere)], flashes(5))


def test_cameras_with_a_slow_detector_drop_frames_and_not_privacy():
    def slow(frame):
        time.sleep(0.01)
        return find_red(frame)

    with http_camera(endless(flashes(50))) as url:
        with closing(CameraGroup([url] * 8, slow)) as cameras:
            steps = list(blur(islice((step for _, step in cameras), 160), extend=0))
        assert sum(feed.reader.dropped_frames for feed in cameras.feeds if feed.reader) > 0
    assert not any(len(find_red(step.frame)) for step in steps)
