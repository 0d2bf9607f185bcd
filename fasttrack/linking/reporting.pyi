from typing import Any

import numpy as np

from fasttrack.core.arrays import Array, Floats, Ints
from fasttrack.linking.model import Ids

RESULT: np.dtype[Any]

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
