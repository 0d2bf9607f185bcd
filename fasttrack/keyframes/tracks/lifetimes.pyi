from collections.abc import Sequence

from fasttrack.core.arrays import Bools, Floats, Ints

INSIDE_SHARE: float

def revealed_loss(
    followed: Floats, rows: Ints, confidence: Floats, overlap: Floats, new_confidence: Floats
) -> float: ...
def note_misses(values: Floats, detected_rows: Ints) -> Bools: ...
def fates(
    values: Floats,
    hopeful_count: int,
    frame_shape: Sequence[int],
    memory: float,
    min_confidence: float,
) -> Bools: ...
