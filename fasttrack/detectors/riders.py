"""Tells the people who are on a bicycle or a motorcycle from those on foot."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from fasttrack.core.arrays import Bools, Floats, Ints
from fasttrack.core.detections import Detections
from fasttrack.detectors.classes import is_cycle, is_pedestrian

# The column of `data` that marks riders, once a choice of classes has dropped what they ride.
RIDER = "is_rider"
# A rider's box may end at the saddle or at the ground. It is this share of the cycle's height off.
HEIGHT_MARGIN = 0.2
MAX_HEIGHT_RATIO = 2.5  # A larger difference puts one of the two far behind the other.


def roles(found: Detections) -> tuple[Bools, Bools]:
    """Return which boxes have a pedestrian's class, and which a cycle's."""
    people, cycles = _roles_by_id(found.class_names)
    return _of_boxes(people, found), _of_boxes(cycles, found)


def _roles_by_id(class_names: Sequence[str] | None) -> tuple[Bools, Bools]:
    """The last entries stand for ids without a name."""
    return _roles_of_names((*(() if class_names is None else class_names), ""))


@functools.lru_cache(maxsize=8)
def _roles_of_names(names: tuple[str, ...]) -> tuple[Bools, Bools]:
    return np.array(list(map(is_pedestrian, names))), np.array(list(map(is_cycle, names)))


def _of_boxes(by_id: Bools, found: Detections) -> Bools:
    return by_id[found.class_id.clip(-1, len(by_id) - 1)]


def is_astride(people: Floats, cycles: Floats) -> Bools:
    """Return whether each person's box lies on its cycle's as a rider's does. They broadcast.

    >>> cycle = np.array([[0.0, 30, 60, 80]])
    >>> is_astride(np.array([[15.0, 0, 45, 60], [15, 20, 45, 110]]), cycle).tolist()
    [True, False]
    """
    x1, top, x2, bottom = np.moveaxis(people, -1, 0)
    left, handlebar, right, ground = np.moveaxis(cycles, -1, 0)
    height, margin = ground - handlebar, HEIGHT_MARGIN * (ground - handlebar)
    astride: Bools = (2 * left < x1 + x2) & (x1 + x2 < 2 * right) & (top < handlebar + margin)
    astride &= (handlebar - margin < bottom) & (bottom < ground + margin)
    astride &= np.maximum(bottom - top, height) < MAX_HEIGHT_RATIO * np.minimum(
        bottom - top, height
    )
    return astride


def choose_classes(found: Detections, class_ids: Ints | list[int]) -> Detections:
    """Return the boxes of some classes.

    If people are among those and a class of cycles is not, ``data["is_rider"]`` says who is on one.
    Riders keep their boxes, so that blurring people hides them too.
    """
    people, cycles = _roles_by_id(found.class_names)
    is_chosen = np.zeros(len(people), bool)
    is_chosen[np.minimum(np.array(class_ids, int), len(people) - 1)] = True
    chosen = found[np.isin(found.class_id, class_ids)]
    if (people & is_chosen).any() and (cycles & ~is_chosen).any():
        dropped = found.xyxy[_of_boxes(cycles & ~is_chosen, found)]
        is_on_one = is_astride(chosen.xyxy[:, None], dropped).any(axis=1)
        chosen.data[RIDER] = _of_boxes(people, chosen) & is_on_one
    return chosen
