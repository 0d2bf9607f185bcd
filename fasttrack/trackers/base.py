"""What every single-object tracker does before its own work."""

from abc import ABC, abstractmethod

from numpy.typing import ArrayLike

from fasttrack.core.arrays import Array, Floats, FrameLike
from fasttrack.core.frames import as_frame
from fasttrack.core.geometry import as_box
from fasttrack.core.state import Versioned
from fasttrack.core.track import Track


class BaseTracker(Versioned, ABC):
    """Checks input, serialises calls from several threads, and notices a change of frame size.

    A subclass reads every pixel that it needs before it changes its state, so that a bad frame
    leaves the model unspoilt.
    """

    def __init__(self) -> None:
        super().__init__()
        self._frame_size: tuple[int, ...] | None = None

    def init(self, frame: FrameLike, xyxy: ArrayLike) -> None:
        """Start on the target in the box ``xyxy``, forgetting any earlier one."""
        image = as_frame(frame)
        box = as_box(xyxy, image.shape)
        with self._lock:
            self._init(image, box)
            self._frame_size = image.shape[:2]

    def update(self, frame: FrameLike) -> Track:
        """Find the target on the next frame."""
        with self._lock:
            return self._update(self._next_frame(frame))

    def _next_frame(self, frame: FrameLike) -> Array:
        """Check a frame that follows ``init``, and bring the state to its size."""
        if self._frame_size is None:
            raise RuntimeError(f"call {type(self).__name__}.init(frame, xyxy) first")
        image = as_frame(frame)
        size = image.shape[:2]
        if size != self._frame_size:
            self._rescale(size[1] / self._frame_size[1], size[0] / self._frame_size[0])
            self._frame_size = size
        return image

    @abstractmethod
    def _init(self, frame: Array, xyxy: Floats) -> None:
        """Learn the target from a checked frame and box."""

    @abstractmethod
    def _update(self, frame: Array) -> Track:
        """Find the target on a checked frame."""

    @abstractmethod
    def _rescale(self, x_factor: float, y_factor: float) -> None:
        """Multiply every stored position and size: the frames are now that much larger."""
