from typing import Any

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32, Ints

FEATURES: int
OUTPUTS: int
PICTURE_FEATURES: slice
PLACE: np.dtype[Any]

def present_places(tracklets: Array, moment: Array, paths: Array) -> Array: ...
def smoothed_places(
    beginnings: Array,
    wholes: Array,
    observations: Array,
    order: Ints,
    edges: Ints,
    moments: Array,
    views: Floats,
    to_picture: Floats,
    paths: Array,
    longest_hole: float,
) -> Array: ...
def settle(places: Array, outputs: Floats32) -> Floats: ...
