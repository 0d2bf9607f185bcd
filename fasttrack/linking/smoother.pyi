from typing import Any

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32, Ints
from fasttrack.linking.model import Ids

FEATURES: int
OUTPUTS: int
PICTURE_FEATURES: slice
PLACE: np.dtype[Any]
RESULT: np.dtype[Any]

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
def report(
    places: Array,
    settled: Floats,
    tracklets: Array,
    wholes: Array,
    ids: Ids,
    min_quality: float,
    min_missed_quality: float,
    min_confidence: float,
    min_level: float,
) -> Array: ...
def shown_ids(tracklets: Array, owners: Ints) -> tuple[Ints, Ints]: ...
