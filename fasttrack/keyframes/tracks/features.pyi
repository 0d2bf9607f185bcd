from collections.abc import Sequence

from fasttrack.core.arrays import Floats, Floats32, Ints
from fasttrack.keyframes.offline.future import Future
from fasttrack.keyframes.tracks.manager import Merge
from fasttrack.keyframes.tracks.table import Observations, Tracks

NEUTRAL_SIMILARITY: float

def similarities(sums: Floats32, others: Floats32, rows: Ints, columns: Ints) -> Floats: ...
def pair_features(
    tracks: Tracks, seen: Observations, frame_shape: Sequence[int]
) -> tuple[Ints, Ints, Floats]: ...
def link_features(
    tracks: Tracks, merge: Merge, future: Future, frame_shape: Sequence[int]
) -> tuple[Ints, Ints, Floats]: ...
