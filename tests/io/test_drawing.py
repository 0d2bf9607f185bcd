import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fasttrack import Detections
from fasttrack.io import drawing
from fasttrack.io.drawing import KEYFRAME_COLOUR, PALETTE, draw

BLACK = np.zeros((120, 200, 3), np.uint8)


def person(**changes):
    columns = {"confidence": [0.9], "tracker_id": [3], "tracking_score": [0.5]}
    return Detections([[20, 40, 80, 100]], **{"class_names": ["person"]} | columns | changes)


def test_an_outline_in_the_ids_colour_with_a_label_above():
    picture = draw(BLACK, person())
    for y, x in [(40, 50), (99, 50), (70, 20), (70, 79)]:
        assert tuple(picture[y, x]) == PALETTE[3]
    assert not picture[43:97, 23:77].any()
    assert not picture[100:].any()
    assert len(np.unique(picture[28:40, 20:120, 0])) > 10
    assert not BLACK.any()


@pytest.mark.parametrize(
    "change",
    [
        {"confidence": [0.8]},
        {"tracking_score": [0.6]},
        {"tracker_id": [21]},
        {"class_names": ["cat"]},
    ],
)
def test_the_label_shows_class_id_confidence_and_score(change):
    assert not np.array_equal(draw(BLACK, person()), draw(BLACK, person(**change)))


def test_keyframes_are_outlined_and_hidden_targets_are_not_drawn():
    assert not draw(BLACK, person(visible=[False])).any()
    assert tuple(draw(BLACK, Detections.empty(), is_keyframe=True)[-1, -1]) == KEYFRAME_COLOUR


def test_text_is_rendered_once():
    draw(BLACK, person())
    rendered = drawing._ink.cache_info().misses
    draw(BLACK, person(tracker_id=[3]))
    assert drawing._ink.cache_info().misses == rendered


@given(st.lists(st.floats(), min_size=4, max_size=4), st.integers(1, 50), st.text(max_size=60))
def test_any_box_and_label_on_any_frame(xyxy, side, name):
    frame = np.zeros((side, side + 1), np.uint8)
    found = Detections([xyxy], class_names=[name], tracker_id=[-1])
    assert draw(frame, found, is_keyframe=True).shape == (side, side + 1, 3)


def test_an_accented_letter_is_drawn_as_its_bare_letter():
    frame = np.zeros((100, 200, 3), np.uint8)
    accented, bare = (Detections([[9, 30, 90, 90]], class_names=[n]) for n in ("Zoë", "Zoe"))
    assert np.array_equal(draw(frame, accented), draw(frame, bare))
