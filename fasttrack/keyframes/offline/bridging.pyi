from collections.abc import Sequence

from fasttrack.core.arrays import Floats
from fasttrack.keyframes.analysis import Camera

def bridge(
    first: Floats, last: Floats, tail: Floats | None, head: Floats | None, cameras: Sequence[Camera]
) -> Floats: ...
