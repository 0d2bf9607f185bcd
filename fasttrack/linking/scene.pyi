from collections.abc import Sequence
from typing import Any

from fasttrack.core.arrays import Array, Floats, Ints

class Scene:
    moment: Array
    serial: int
    is_after_outage: bool
    def __init__(self, memory: float) -> None: ...
    def advance(
        self,
        time: float,
        shot: float = 0,
        size: Sequence[float] | None = None,
        camera: Floats | None = None,
    ) -> None: ...
    def write_moment(self, moments: Array, row: int) -> None: ...
    def observe(self, xyxy: Floats, confidence: Floats, class_id: Ints) -> Array: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...
