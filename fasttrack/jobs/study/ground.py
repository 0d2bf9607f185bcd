"""From pixels to metres on flat ground, and each object's speed there."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import Floats
from fasttrack.jobs.counting.events import as_points
from fasttrack.jobs.counting.observations import ANCHORS, CLEARANCE
from fasttrack.jobs.track_table import TrackTable

KMH_PER_METRE_A_SECOND = 3.6
# A path is measured in strides of about this long, beside which a box's jitter is small.
STRIDE_SECONDS = 1.0
# A shorter sight of an object gives no speed.
MIN_SECONDS, MIN_FRAMES = 0.2, 3
# A box this near the frame's edge may be cut off by it, so its foot is not the object's.
EDGE_PIXELS = 2.0


class Ground:
    """The homography of four points in the picture whose distances on the ground are known.

    Args:
        points: A, B, C and D in pixels, in order round a four-sided figure.
        distances: In metres, AB and BC of a rectangle, or AB, BC, CD, DA and the diagonal AC.
    """

    def __init__(self, points: ArrayLike, distances: Sequence[float]) -> None:
        pixels = np.array(as_points(points, "the ground"))
        if len(pixels) != 4 or not _is_convex(pixels):
            raise ValueError(
                "the ground needs four points in order round a figure with no inward corner,"
                f" got {pixels.tolist()}"
            )
        metres = _corners(distances)
        equations = [
            row
            for (x, y), (u, v) in zip(pixels, metres, strict=True)
            for row in (
                [x, y, 1, 0, 0, 0, -u * x, -u * y, -u],
                [0, 0, 0, x, y, 1, -v * x, -v * y, -v],
            )
        ]
        matrix = np.linalg.svd(equations)[2][-1].reshape(3, 3)
        self._matrix = matrix / (matrix[2] @ [*pixels[0], 1])
        self._middle = metres.mean(axis=0)
        self._reach = max(math.dist(*metres[::2]), math.dist(*metres[1::2]))

    def to_metres(self, x: Floats, y: Floats) -> Floats:
        """(N, 2) places. NaN further from the points' middle than their diagonal is long.

        Beyond that, an error of a pixel in one of them grows quickly.
        """
        u, v, depth = self._matrix @ [x, y, np.ones(len(x))]
        places = np.column_stack([u, v]) / np.where(depth > 0, depth, np.nan)[:, None]
        is_near = np.hypot(*(places - self._middle).T) <= self._reach
        return np.where(is_near[:, None], places, np.nan)


class Speed(NamedTuple):
    """One object's mean speed near the ground points, with any stops there."""

    tracker_id: int
    label: str
    first_time: float
    last_time: float
    metres: float
    kmh: float


def speeds(
    table: TrackTable,
    ground: Ground,
    size: tuple[int, int] | None,
    anchor: tuple[float, float] = ANCHORS["bottom_center"],
    memory: float = math.inf,
) -> list[Speed]:
    """Those of the objects that move, by id. Riders are left out, as their cycles have one."""
    (rows, is_first), seen = table.by_object(memory), table.sightings
    x, y, sides = (values[rows] for values in seen.anchors(anchor))
    places, times, xyxy = ground.to_metres(x, y), seen.time[rows], seen.found.xyxy[rows]
    is_usable = np.isfinite(places[:, 0]) & ~table.is_rider[rows]
    is_usable &= (xyxy[:, :2] > EDGE_PIXELS).all(axis=1)
    is_usable &= (xyxy[:, 2:] < np.subtract(size or math.inf, EDGE_PIXELS)).all(axis=1)
    found = []
    for start, stop in pairwise([*np.flatnonzero(is_first), len(rows)]):
        own = start + np.flatnonzero(is_usable[start:stop])
        if len(own) < MIN_FRAMES or np.ptp(times[own]) < MIN_SECONDS:
            continue
        if math.hypot(np.ptp(x[own]), np.ptp(y[own])) > CLEARANCE * sides[own].mean():
            metres = _path_length(times[own], places[own])
            who = int(seen.ids[rows[start]]), seen.found[rows[own[-1]]].labels[0]
            first, last = times[own[[0, -1]]].tolist()
            kmh = KMH_PER_METRE_A_SECOND * metres / (last - first)
            found.append(Speed(*who, first, last, metres, kmh))
    return found


def _path_length(times: Floats, places: Floats) -> float:
    """The sum of the strides, each as long as the straight line that fits its places best."""
    count = min(round(np.ptp(times) / STRIDE_SECONDS), (len(times) - 1) // 2)
    length = 0.0
    for first, last in pairwise(np.linspace(0, len(times) - 1, max(count, 1) + 1).astype(int)):
        when = times[first : last + 1] - times[first : last + 1].mean()
        velocity = when @ places[first : last + 1] / (when @ when or 1)
        length += math.hypot(*velocity) * float(when[-1] - when[0])
    return length


def _corners(distances: Sequence[float]) -> Floats:
    """A, B, C and D in metres."""
    if len(distances) not in (2, 5) or not all(0 < length < 1e6 for length in distances):
        raise ValueError(
            "the ground's distances are AB and BC of a rectangle, or AB, BC, CD, DA and AC, in"
            f" metres; got {list(distances)}"
        )
    ab, bc, cd, da, ac = (
        distances if len(distances) == 5 else [*distances] * 2 + [math.hypot(*distances)]
    )
    corners = np.array([[0, 0], [0, 0], [ac, 0], [0, 0]], float)
    for row, side, from_a, from_c in ((1, -1, ab, bc), (3, 1, da, cd)):
        along = (ac**2 + from_a**2 - from_c**2) / (2 * ac)
        corners[row] = along, side * math.sqrt(max(from_a**2 - along**2, 0))
    if not _is_convex(corners):
        raise ValueError(f"the ground's distances {list(distances)} make no such four-sided figure")
    return corners


def _is_convex(corners: Floats) -> bool:
    dx, dy = (np.roll(corners, -1, axis=0) - corners).T
    turns = dx * np.roll(dy, -1) - dy * np.roll(dx, -1)
    return bool((turns > 0).all() or (turns < 0).all())
