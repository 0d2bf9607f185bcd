from typing import Any

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32, Ints

MOMENT: np.dtype[Any]
OBSERVATION: np.dtype[Any]
TRACKLET: np.dtype[Any]
PATH_POINT: np.dtype[Any]

def absorb(
    tracklets: Array,
    totals: Floats32,
    observations: Array,
    appearances: Floats32,
    rows: Ints,
    columns: Ints | None,
) -> None: ...
def started(observations: Array, appearances: Floats32) -> tuple[Array, Floats32]: ...
def surviving(tracklets: Array, moment: Array, memory: float) -> Ints: ...
def regroup(
    tracklets: Array,
    totals: Floats32,
    seen_count: int,
    rows: Ints,
    columns: Ints,
    chosen: Ints,
    moment: Array,
    memory: float,
) -> tuple[Array, Floats32, Ints, Ints]: ...
def note_rests(table: Array, paths: Array) -> None: ...
def move_tracklets(tracklets: Array, motion: Floats, shot: float) -> None: ...
def move_observations(observations: Array, motions: Floats) -> None: ...
def move_boxes(boxes: Floats, motions: Floats) -> None: ...
