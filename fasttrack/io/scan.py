"""One pass over a file that decodes and converts no more than its reader needs."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import NamedTuple

from fasttrack.core.arrays import Ints
from fasttrack.core.yuv import Pixels

# Frames between a change of `Scan.skips` and its effect. With x264's pyramid of B-frames and two
# decoding threads, a packet goes to the decoder this long before its frame is due.
SKIP_LAG = 3


class Timestamps(NamedTuple):
    """What finds a range's frames in a file without listing all of it, in the stream's units.

    Attributes:
        origin: The timestamp of frame 0.
        seeks: Where to seek to for the first frame, in the order to try. None is the beginning.
        frames: The timestamp of each frame of the range.
        size: The width and height of frame 0, if it has been seen.
    """

    origin: int
    seeks: tuple[int | None, ...]
    frames: Ints
    size: tuple[int, int] | None


@dataclass(frozen=True)
class Segment:
    """Frames `start` to `stop` - 1 of a file, as another process needs them for a scan.

    Attributes:
        start: The first frame.
        stop: The frame to stop before, or None for the end of the file.
        timestamps: None where the scan has to find the frames by itself.
    """

    start: int
    stop: int | None
    timestamps: Timestamps | None = field(default=None, repr=False, compare=False)


class ScannedFrame(NamedTuple):
    """A frame's number, its seconds since frame 0, and its picture unless skipped or lost."""

    index: int  # type: ignore[assignment]  # Hides tuple.index, which nobody needs here.
    time: float
    picture: Pixels | None


class Skipping:
    """The reader's wishes, by frame number. A decoder that runs ahead finds some not yet known.

    Attributes:
        origin: The reader's number for frame 0 of the file that is being decoded.
    """

    def __init__(self, start: int) -> None:
        self._wishes: deque[bool] = deque(maxlen=SKIP_LAG + 1)
        self._index, self.origin = start - 1, 0

    def advance(self, skips: bool) -> None:
        """Go on to the next frame. The first wish also holds for the frames within the lag."""
        self._wishes.extend([skips] * (1 if self._wishes else SKIP_LAG + 1))
        self._index += 1

    def is_skipped(self, index: int) -> bool:
        """Whether the reader is known to do without a frame, if nothing refers to it."""
        ahead = self.origin + index - self._index
        return 0 <= ahead <= SKIP_LAG and self._wishes[ahead]


class Scan:
    """Iterates over every frame of a range as `(index, time, picture)`.

    Attributes:
        skips: While true, a frame that no other refers to is not decoded, and its picture is None.
            The value at the time that frame `n` is asked for decides frame `n + 3`. The
            first and the last frame always have a picture.
    """

    def __init__(
        self, start: int, frames: Callable[[Skipping], Generator[ScannedFrame, None, None]]
    ) -> None:
        self.skips = False
        self._skipping = Skipping(start)
        self._frames = frames(self._skipping)

    def __iter__(self) -> Scan:
        return self

    def __next__(self) -> ScannedFrame:
        self._skipping.advance(self.skips)
        return next(self._frames)

    def close(self) -> None:
        """Release the file. Reaching the end does so too."""
        self._frames.close()
