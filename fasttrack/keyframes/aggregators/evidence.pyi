from typing import Any

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32, Ints

BELIEF: np.dtype[Any]

def update_beliefs(
    beliefs: Array, sources: Ints, tracks: Array, arrived: Array, time: float
) -> Array: ...
def gather(
    beliefs: Array,
    tracks: Array,
    arrived: Array,
    rows: Ints,
    settled: Floats,
    moment: Array,
    frame_seconds: float,
) -> Floats32: ...
