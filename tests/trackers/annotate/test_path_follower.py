"""What the default tracker gains from the later frames of a file."""

import numpy as np
import pytest

import fasttrack as ft
from fasttrack import Annotator, Mark
from fasttrack.trackers.annotate import path_follower
from tests.scenes import paste, sprite, texture
from tests.trackers.annotate.clips import Clip, annotate, visible

TARGET = sprite(0)
STRANGER = TARGET[..., [2, 0, 1]]
# So like the target that only a mark can tell them apart.
DOUBLE = (0.85 * TARGET + 0.15 * sprite(8)).astype(np.uint8)
BOX, CORNER = np.array([300.0, 150, 348, 198]), np.array([20.0, 290, 68, 338])
ROOMS = [texture(640, 360, n, 14, 0.7, (60 + 50 * n, 120, 170 - 40 * n)) for n in range(3)]


def shot(count, room, picture=None, box=BOX):
    frame = ROOMS[room].copy()
    return [frame if picture is None else paste(frame, picture, box)] * count


def test_the_frames_that_the_search_took_are_tracked_back():
    frames = shot(6, 0, TARGET) + shot(10, 0) + shot(30, 0, TARGET, CORNER)
    live = ft.CPDTracker()
    live.init(frames[0], BOX)
    assert not [live.update(frame) for frame in frames[1:17]][-1].visible
    boxes = annotate(frames, [Mark(0, 1, BOX)])[1]
    assert visible(boxes) == [*range(6), *range(16, 46)]
    assert ft.box_iou(boxes[16:], CORNER).min() > 0.6


@pytest.mark.parametrize("direction", [1, -1])
def test_a_dialogue_is_cut_exactly(direction):
    frames = shot(6, 0, TARGET) + shot(10, 1, STRANGER) + shot(12, 2, TARGET, CORNER)
    first = 0 if direction > 0 else 27
    annotator = Annotator([Mark(first, 1, BOX)], back_to=0)
    found = [step.detections for step in annotator.process(Clip(frames[::direction]))]
    assert [n for n, each in enumerate(found[::direction]) if not each.visible] == [*range(6, 16)]
    cuts = [n for n, each in enumerate(found) if each.data["is_cut"]]
    assert cuts == ([6, 16] if direction > 0 else [12, 22])


def test_a_shot_is_not_judged_by_its_first_frame():
    blends = [(1 - share) * TARGET + share * sprite(8) for share in np.linspace(0, 1, 5)]
    morph = [shot(1, 1, picture.astype(np.uint8))[0] for picture in blends]
    frames = shot(6, 0, TARGET) + morph + shot(20, 1, sprite(8))
    seen = visible(annotate(frames, [Mark(0, 1, BOX)])[1])
    # The other object is whole from frame 10, and the probability takes two verifications to fall.
    assert seen[:8] == list(range(8)) and seen[-1] < 14


@pytest.mark.parametrize("mark", [Mark.distractor(12, 1, BOX), Mark(12, 2, BOX)])
def test_one_mark_clears_the_whole_shot_of_a_double(mark):
    frames = shot(6, 0, TARGET) + shot(10, 1, DOUBLE) + shot(8, 2, TARGET)
    assert visible(annotate(frames, [Mark(0, 1, BOX)])[1]) == list(range(24))
    boxes = annotate(frames, [Mark(0, 1, BOX), mark])
    assert visible(boxes[1]) == [*range(6), *range(16, 24)]


def test_only_a_box_in_doubt_is_flagged_as_unsure():
    faded = (0.3 * TARGET + 0.7 * sprite(8)).astype(np.uint8)
    frames = shot(25, 0, TARGET) + shot(6, 1, faded)
    found = [step.detections for step in Annotator([Mark(0, 1, BOX)]).process(Clip(frames))]
    assert [n for n, each in enumerate(found) if each.data["is_unsure"]] == [*range(25, 31)]


def longest_wait(frames):
    """The most frames that were read beyond a step before it came out."""
    read = []

    class Counted(Clip):
        def read(self, indices):
            for item in super().read(indices):
                read.append(item[0])
                yield item

    steps = Annotator([Mark(0, 1, BOX)]).process(Counted(frames))
    return max(read[-1] - step.index for step in steps)


def test_sure_frames_after_a_mark_do_not_wait():
    assert longest_wait(shot(25, 0, TARGET)) == 0


def test_a_long_absence_does_not_hold_the_results_up_for_ever(monkeypatch):
    monkeypatch.setattr(path_follower, "HORIZON_FRAMES", 5)
    assert longest_wait(shot(3, 0, TARGET) + shot(25, 0)) <= 11
