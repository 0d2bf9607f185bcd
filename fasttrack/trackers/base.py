"""What every single-object tracker does before its own work."""

from abc import ABC, abstractmethod

from numpy.typing import ArrayLike

from fasttrack.core.arrays import Array, Floats, FrameLike
from fasttrack.core.frames import as_frame
from fasttrack.core.geometry import as_box
from fasttrack.core.state import Versioned
from fasttrack.core.track import Track


def check_rate(rate: float | None) -> None:
    """Raise `ValueError` unless this can be the `rate` of a tracker's `correct`."""
    if rate is not None and not 0 <= rate <= 1:
        raise ValueError(f"rate must be within 0..1, got {rate}")


class FollowsFrameSize(ABC):
    """Holds positions in pixels, and rescales them when the frames change size."""

    _frame_size: tuple[int, ...] | None = None

    def _next_frame(self, frame: FrameLike) -> Array:
        """Check a frame, and bring the state to its size."""
        image = as_frame(frame)
        old, new = self._frame_size, image.shape[:2]
        if new != old:
            if old:
                self._rescale(new[1] / old[1], new[0] / old[0])
            self._frame_size = new
        return image

    @abstractmethod
    def _rescale(self, x_factor: float, y_factor: float) -> None:
        """Multiply every stored position and size: the frames are now that much larger."""


class BaseTracker(Versioned, FollowsFrameSize):
    """Checks input, serialises calls from several threads, and notices a change of frame size.

    A subclass reads every pixel that it needs before it changes its state, so that a bad frame
    leaves the model unspoilt.
    """

    def __init__(self) -> None:
        super().__init__()
        self._frame_size = None

    def init(self, frame: FrameLike, xyxy: ArrayLike) -> None:
        """Start on a target, forgetting any earlier one.

        Args:
            frame: A picture in BGR order.
            xyxy: The target's box on it: x1, y1, x2, y2.

        Raises:
            ValueError: The box is empty, not finite or wholly outside the frame.
        """
        image = as_frame(frame)
        box = as_box(xyxy, image.shape)
        with self._lock:
            self._init(image, box)
            self._frame_size = image.shape[:2]

    def update(self, frame: FrameLike) -> Track:
        """Find the target on the next frame.

        Args:
            frame: A picture in BGR order. If its size is new, the state is rescaled to it.

        Returns:
            The box, its score, and whether the target is visible.

        Raises:
            RuntimeError: `init` has not been called.
        """
        with self._lock:
            self._require_init()
            return self._update(self._next_frame(frame))

    def _require_init(self) -> None:
        if self._frame_size is None:
            raise RuntimeError(f"call {type(self).__name__}.init(frame, xyxy) first")

    @abstractmethod
    def _init(self, frame: Array, xyxy: Floats) -> None:
        """Learn the target from a checked frame and box."""

    @abstractmethod
    def _update(self, frame: Array) -> Track:
        """Find the target on a checked frame."""
