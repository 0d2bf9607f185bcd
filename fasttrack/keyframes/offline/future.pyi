from collections.abc import Iterable

from fasttrack.core.arrays import Floats, Floats32
from fasttrack.keyframes.offline.gaps import Gap
from fasttrack.keyframes.tracks.manager import Merge

class Future:
    appearance: Floats32
    size: Floats
    velocity: Floats
    support: Floats
    def __init__(self, merge: Merge, gaps: Iterable[Gap]) -> None: ...
