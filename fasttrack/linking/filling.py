"""The smoother for a caller who has one object's boxes with holes in them."""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import Floats
from fasttrack.core.geometry import cxcywh_to_xyxy, xyxy_to_cxcywh
from fasttrack.core.limits import MAX_COORDINATE
from fasttrack.io.timed_frame import DEFAULT_FPS
from fasttrack.linking import smoother
from fasttrack.linking.model import TrackModel
from fasttrack.linking.rounds import summed_up
from fasttrack.linking.table import NO_PATHS, STILL_CAMERA
from fasttrack.linking.tracklets import MOMENT, OBSERVATION, TRACKLET

# The smoother takes logarithms of sizes, so an empty box is given this many pixels.
MIN_SIDE = 1e-3
# A longer hole is filled as if time passed faster, for no speed is kept up for so long.
LONGEST_HOLE_FRAMES = 30


def fill_holes(frames: ArrayLike, xyxy: ArrayLike, wanted: ArrayLike) -> Floats:
    """One object's boxes on other frames than those on which it is known.

    Args:
        frames: (N,) rising frame numbers.
        xyxy: (N, 4) its boxes on them.
        wanted: (M,) other rising frame numbers, between the first and the last.

    Returns:
        (M, 4) xyxy.

    Examples:
        >>> boxes = [[x, 0, x + 20, 40] for x in (0, 2, 8, 10)]
        >>> fill_holes([0, 1, 4, 5], boxes, [2, 3])[:, 0].round().tolist()
        [4.0, 6.0]
    """
    frames, wanted = np.asarray(frames), np.asarray(wanted)
    if not len(wanted):
        return np.empty((0, 4))
    positions = np.concatenate([frames, wanted])
    clock = np.minimum(np.diff(frames, prepend=frames[0]), LONGEST_HOLE_FRAMES).cumsum()
    moments = np.zeros(len(positions), MOMENT)
    moments["position"] = positions
    moments["look"] = steps = np.interp(positions, frames, clock)
    moments["time"], moments["period"] = steps / DEFAULT_FPS, 1 / DEFAULT_FPS
    moments["view"] = (-MAX_COORDINATE, -MAX_COORDINATE, MAX_COORDINATE, MAX_COORDINATE)
    seen = np.zeros(len(frames), OBSERVATION)
    seen["moment"], seen["box"] = moments[: len(frames)], xyxy_to_cxcywh(xyxy)
    seen["box"][:, 2:] = seen["box"][:, 2:].clip(MIN_SIDE)
    seen["level"] = seen["rank"] = 1
    seen["age"] = DEFAULT_FPS
    moments = moments[np.argsort(positions)]
    nothing, order = np.empty((len(seen), 0), np.float32), np.arange(len(seen))
    beginning = np.zeros(1, TRACKLET)
    whole, _ = summed_up((beginning, nothing[:1]), 1, seen, nothing, 0 * order)
    views, still = moments["view"], np.tile(STILL_CAMERA, (len(moments), 1))
    edges = np.array([0, len(seen)])
    places = smoother.smoothed_places(
        beginning, whole, seen, order, edges, moments, views, still, NO_PATHS, np.inf
    )
    return cxcywh_to_xyxy(_model().settle(places[places["is_detected"] == 0])[:, :4])


@cache
def _model() -> TrackModel:
    return TrackModel()
