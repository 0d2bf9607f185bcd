"""The settings of a `VideoDetector`, checked."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Any

from fasttrack.linking.model import MEMORY_SECONDS, check_memory


@dataclass
class Options:
    """`VideoDetector`'s arguments of the same names. Trained files are given by absolute path."""

    tracker: str
    scheduler: Any
    aggregator: Any
    interval: int | None
    confidence: float
    offline: bool | None = None
    realtime: bool = False
    fps: float | None = None
    effort: float = 1.0
    memory: float = MEMORY_SECONDS
    size: int | None = None
    region: tuple[float, ...] | None = None
    crops: bool | None = None
    linker: Any = None

    def __post_init__(self) -> None:
        if self.interval is not None:
            if not isinstance(self.interval, numbers.Integral) or self.interval < 1:
                raise ValueError(
                    f"interval must be a whole number of frames, at least 1, got {self.interval!r}"
                )
            self.interval = int(self.interval)
        if not 0 <= self.confidence <= 1:
            raise ValueError(f"confidence must be in 0..1, got {self.confidence}")
        for name in ("fps", "effort"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise ValueError(f"{name} must be positive, got {value}")
        check_memory(self.memory)
        if self.offline and self.realtime:
            raise ValueError(
                "offline mode waits for keyframes and realtime mode never does; pick one"
            )
        if self.fps is not None and self.realtime:
            raise ValueError(
                f"fps={self.fps} has no use in realtime mode, where no frame waits; pick one"
            )
