from collections.abc import Sequence

from fasttrack.core.arrays import Array, Floats, Floats32, Image

def best_target() -> int: ...
def current_target() -> int: ...
def set_target(target: int) -> None: ...
def crop(
    frame: Array,
    xyxy: Floats,
    fill: Sequence[float] | None,
    antialias: bool,
    rgb: bool,
    scale: Sequence[float],
    offset: Sequence[float],
    out: Floats32,
) -> None: ...
def to_bgr8(frame: Array) -> Image: ...
