import numpy as np
import pytest

from fasttrack.trackers.cpd.shape import Margins, UsualSize, boxes_apart

BOX = np.array([10.0, 20, 30, 100])


def started(kind, *arguments):
    part = kind()
    part.start(*arguments)
    return part


def test_margins_carry_over_to_another_place_and_scale():
    found = np.array([6.0, 22, 36, 96])
    margins = started(Margins, found, BOX)
    np.testing.assert_allclose(margins.apply(3 * found + 50), 3 * BOX + 50)


def test_a_network_that_misses_the_target_gives_no_margins():
    np.testing.assert_array_equal(started(Margins, BOX + 30, BOX).apply(2 * BOX), 2 * BOX)


def test_distances_and_gaps_in_size_are_relative_to_the_box():
    assert boxes_apart(BOX + np.array([50, 320, 70, 320]), BOX) == pytest.approx(5)
    assert (
        started(UsualSize, BOX).gap(3 * BOX)
        == started(UsualSize, 3 * BOX).gap(BOX)
        == pytest.approx(np.log(3))
    )


def test_the_usual_size_ignores_a_brief_change_and_follows_a_lasting_one():
    size, widths = started(UsualSize, BOX), []
    for _ in range(40):
        size.learn(BOX / 2)
        widths.append(np.ptp(size.at(BOX)[::2]))
    assert widths[0] > 17
    assert widths[-1] == pytest.approx(10, abs=0.1)
    np.testing.assert_array_equal(size.first, (20, 80))


def test_reshaping_keeps_the_centre_and_the_area():
    square = np.array([0.0, 0, 60, 60])
    x1, y1, x2, y2 = started(UsualSize, BOX).reshape(square, 0.5)
    assert (x1 + x2, y1 + y2, (x2 - x1) * (y2 - y1)) == pytest.approx((60, 60, 3600))
    assert 1 < (y2 - y1) / (x2 - x1) < 4
