"""Boxes on every frame from boxes on a few: forwards, backwards and between two marks."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial

from fasttrack.io.rereader import Clip
from fasttrack.io.run import Run
from fasttrack.io.step import Step
from fasttrack.io.video import DamagedVideoError, VideoReader
from fasttrack.trackers.annotate.exemplars import Exemplars
from fasttrack.trackers.annotate.marks import Leg, Mark, group_marks
from fasttrack.trackers.annotate.results import PendingResults
from fasttrack.trackers.annotate.sweep import Running, Sweep


class Annotator:
    """Follows each marked object from its last mark on, and between its marks from both sides.

    The objects exclude each other. In a file, the default tracker also uses later frames: it
    tracks back from a find, and takes the best path through the boxes of both directions.

    Args:
        marks: What is known; marks with the same id are about one object.
        tracker: A tracker's name.
        back_to: Also track backwards from each object's first mark, as far as this frame.

    Attributes:
        start: The first frame of the results.

    Raises:
        ValueError: An object has no box, or two marks on one frame.

    Examples:
        >>> import tempfile
        >>> import numpy as np
        >>> from fasttrack.io.images import write_image
        >>> picture = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
        >>> picture = picture.repeat(8, axis=0).repeat(8, axis=1)
        >>> annotator = Annotator([Mark(0, 1, (16, 16, 56, 56)), Mark.absent(3, 1)], "kcf")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for index in range(5):
        ...         write_image(f"{folder}/{index}.png", np.roll(picture, 4 * index, axis=1))
        ...     seen = [s.detections.visible.any() for s in annotator.process(folder)]
        >>> np.flatnonzero(seen).tolist()
        [0, 1, 2]
    """

    def __init__(
        self, marks: Iterable[Mark], tracker: str = "cpd", *, back_to: int | None = None
    ) -> None:
        self._tracker, self._objects = tracker, group_marks(marks)
        objects = self._objects.values()
        self._last_marked = max(own.boxes[-1].frame for own in objects)
        first = min(own.boxes[0].frame for own in objects)
        if back_to is not None and not 0 <= back_to <= first:
            raise ValueError(f"cannot track back to frame {back_to} from frame {first}")
        self.start = first if back_to is None else back_to
        self._backward_legs = [leg for own in objects for leg in own.backward_legs(back_to)]

    @property
    def frames_to_prepare(self) -> int:
        """How many frames `process` reads backwards before its first result."""
        return len(_extent(self._backward_legs))

    def process(
        self,
        clip: VideoReader | str | os.PathLike[str],
        stop: int | None = None,
        on_prepare: Callable[[], None] = lambda: None,
    ) -> Run:
        """Track through a video. Memory grows only with the frames that lie before a mark.

        Args:
            clip: A reader, or the path of a video or a folder of pictures.
            stop: The frame to stop before; by default, the reader's own.
            on_prepare: Called for each of the `frames_to_prepare`.

        Returns:
            A `Step` for each frame from `start`.
            `detections.detected` is true for the marks themselves. An object has no row before
            its first box, and none after the frame from which it is marked absent.

        Raises:
            ValueError: While iterating, for a box that is past the end or outside its frame.
        """
        if isinstance(clip, str | os.PathLike):
            return Run(self._steps_of_file(clip, stop, on_prepare))
        stop = getattr(clip, "stop", None) if stop is None else stop
        return Run(self._steps(clip, stop, on_prepare))

    def _steps_of_file(
        self, path: str | os.PathLike[str], stop: int | None, on_prepare: Callable[[], None]
    ) -> Generator[Step, None, None]:
        with closing(VideoReader(path)) as reader:
            yield from self._steps(reader, stop, on_prepare)

    def _steps(
        self, clip: Clip, stop: int | None, on_prepare: Callable[[], None]
    ) -> Generator[Step, None, None]:
        if stop is not None and stop <= self._last_marked:
            raise ValueError(f"frame {self._last_marked} is marked, but the run stops at {stop}")
        exemplars = Exemplars(self._objects, clip) if getattr(clip, "can_reread", True) else None
        sweep_of = partial(
            Sweep, tracker=self._tracker, objects=self._objects, clip=clip, exemplars=exemplars
        )
        results = PendingResults(self._objects, clip)
        for leg, follower in self._backwards(sweep_of(self._backward_legs, -1), clip, on_prepare):
            results.add_backward(leg, follower.pending)
        sweep = sweep_of([leg for own in self._objects.values() for leg in own.forward_legs()], 1)
        index = -1
        with closing(clip.between(self.start, stop)) as frames:
            try:
                for index, time, frame in frames:
                    results.add_frame(index, time, frame, sweep.advance(index, frame))
                    yield from results.take(sweep.running.values())
            except DamagedVideoError:
                yield from results.take_all(sweep.running.values())  # The results so far are good.
                raise
        if index < self._last_marked:
            raise ValueError(f"frame {self._last_marked} is marked, but the last frame is {index}")
        yield from results.take_all(sweep.running.values())

    def _backwards(
        self, sweep: Sweep, clip: Clip, on_frame: Callable[[], None]
    ) -> Iterator[Running]:
        """The backward legs. They begin at the last mark, so one past the end fails at once."""
        if extent := _extent(self._backward_legs):
            with closing(clip.backwards(extent.start, extent.stop)) as frames:
                for position, (index, _, frame) in enumerate(frames):
                    if position == 0 and index != extent[-1]:
                        raise ValueError(
                            f"frame {extent[-1]} is marked, but the video ends before it"
                        )
                    yield from sweep.advance(index, frame)
                    on_frame()


def _extent(legs: Sequence[Leg]) -> range:
    ends = [frame for leg in legs for frame in (leg.mark.frame, leg.end) if frame is not None]
    return range(min(ends), max(ends) + 1) if ends else range(0)
