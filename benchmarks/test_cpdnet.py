"""CPDTrack's tiny network beside OpenCV's ViT tracker, and with either view withheld."""

import functools

import pytest

from fasttrack.trackers.cpdnet import CPDNetTracker

SCORES = {"short": ("success",), "cuts": ("f", "false_alarms"), "long": ("f", "false_alarms")}


@pytest.mark.parametrize("name", SCORES)
def test_both_views(compare, suite, name):
    compare.trackers(name, ["cpdnet"], ["opencv-vit"], suite(name), SCORES[name])


@pytest.mark.parametrize("views", ["central", "peripheral"])
def test_one_view(compare, suite, views):
    ours = {f"cpdnet, {views} view only": functools.partial(CPDNetTracker, views=views)}
    compare.trackers("cuts", ours, [], suite("cuts"), SCORES["cuts"])
