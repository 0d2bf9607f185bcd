"""What a tracker or a detector must offer to be used by the rest of the library."""

from typing import Protocol, runtime_checkable

from numpy.typing import ArrayLike

from fasttrack.core.arrays import Floats, FrameLike
from fasttrack.core.detections import Detections
from fasttrack.core.track import Track


@runtime_checkable
class Tracker(Protocol):
    """Follows one target."""

    def init(self, frame: FrameLike, xyxy: ArrayLike) -> None:
        """Start on the target in the box, forgetting any earlier one."""

    def update(self, frame: FrameLike) -> Track:
        """Find the target on the next frame."""


class Detector(Protocol):
    """Finds the objects on one frame."""

    def __call__(self, frame: FrameLike, /) -> Detections: ...


class TrackerGroup(Protocol):
    """Follows many targets, addressed by their position in the order of adding."""

    def add(self, frame: FrameLike, xyxy: ArrayLike) -> None:
        """Start on one more target."""

    def correct(self, index: int, frame: FrameLike, xyxy: ArrayLike) -> None:
        """Move a target to a box known to be right."""

    def remove(self, index: int) -> None:
        """Drop a target; later ones move up."""

    def update(self, frame: FrameLike) -> Floats:
        """Move every target. Returns (N, 6): xyxy, score, and 1 if visible, else 0."""
