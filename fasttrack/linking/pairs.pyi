from fasttrack.core.arrays import Array, Floats32, Ints

FEATURES: int
STAGE: int
PREDICTED_OVERLAP: int
PICTURE_FEATURES: slice

def find_pairs(
    earlier: Array,
    earlier_totals: Floats32,
    later: Array,
    later_totals: Floats32,
    paths: Array,
    max_looks: float,
    memory: float,
    stage: float,
) -> tuple[Ints, Ints, Floats32]: ...
