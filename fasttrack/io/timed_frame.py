"""What every kind of source yields, and what it raises when it breaks off."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# For image folders and raw streams, which state no rate.
DEFAULT_FPS = 30.0


class TimedFrame(NamedTuple):
    """One frame of a `VideoReader`.

    Attributes:
        index: Its number.
        time: Seconds since frame 0.
        frame: Its pixels, as (H, W, 3) BGR uint8.

    Examples:
        >>> index, time, frame = TimedFrame(3, 0.1, np.zeros((48, 64, 3), np.uint8))
        >>> index, time, frame.shape
        (3, 0.1, (48, 64, 3))
    """

    index: int  # type: ignore[assignment]  # Hides tuple.index, which nobody needs here.
    time: float
    frame: NDArray[np.uint8]


class Storage(NamedTuple):
    """How a video's first frame is stored.

    Attributes:
        matrix, primaries, transfer: Its colour tags, in FFmpeg's numbers.
        width, height: Its size there.
        shown: The width and height of the pictures that are read.
        stretch: By how much its width and its height grow as its pixels are made square.

    Examples:
        >>> hdv = Storage(1, 1, 1, 1440, 1080, (1920, 1080), (4 / 3, 1.0))
        >>> hdv.shown[0] / hdv.stretch[0]
        1440.0
    """

    matrix: int
    primaries: int
    transfer: int
    width: int
    height: int
    shown: tuple[int, int]
    stretch: tuple[float, float]


class DamagedVideoError(OSError):
    """The video is cut short, a picture of a folder is broken, or a camera is lost for good.

    Examples:
        >>> import tempfile
        >>> from pathlib import Path
        >>> from fasttrack import read_frames
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = Path(folder, "0.png").write_text("not a picture")
        ...     try:
        ...         list(read_frames(folder))
        ...     except DamagedVideoError as error:
        ...         print("damaged at frame 0" in str(error))
        True
    """
