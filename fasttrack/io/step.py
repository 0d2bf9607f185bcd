"""One frame with what was found on it: the record that every run yields and every writer takes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fasttrack.core.arrays import FrameLike, Image
from fasttrack.core.detections import Detections, describe_classes, table_columns
from fasttrack.core.extras import require
from fasttrack.core.frames import to_bgr8
from fasttrack.io.drawing import Picture, draw_in_place

if TYPE_CHECKING:
    from pandas import DataFrame

    from fasttrack.io.video import VideoReader

# It may draw on the canvas, which is a copy of the step's frame, and returns the picture to show.
Painter = Callable[[Image, "Step"], Image]

Camera = tuple[float, float, float, float]

_FIELDS = ("index", "time", "frame", "detections", "is_keyframe")


def paint_boxes(canvas: Image, step: Step) -> Image:
    """The default painter: labelled boxes, and an outline on keyframes."""
    draw_in_place(canvas, step.detections, is_keyframe=step.is_keyframe)
    return canvas


class Step:
    """One frame and its objects. It unpacks as ``index, time, frame, detections, is_keyframe``.

    Args:
        index: The frame's number.
        time: Seconds since frame 0.
        frame: The picture, or a function that gives it. That is called when `frame` is first
            read, so a run that only needs boxes never pays for a picture that was let go.
        detections: The objects on the frame.
        is_keyframe: Whether a result of the detector was taken in on this frame.
        painter: Makes the picture that videos, windows and notebooks show, from a copy of the
            frame and this step. By default it draws the boxes.
        source: The reader that the frame came from, if known. Writers take its sound, file names
            and clock. It is not pickled.
        camera: The camera's motion from the frame before, if known, as (x scale, y scale, dx, dy):
            new = scale * old + shift. Lines and zones use it to count no jolt as a crossing.
        detector: Gives the boxes that the run's detector sees on a frame. `blur` calls it on every
            one. It is not pickled.

    Examples:
        >>> step = Step(0, 0.0, np.zeros((48, 64, 3), np.uint8), Detections([[8, 8, 24, 24]]))
        >>> step.frame.shape, len(step.detections)
        ((48, 64, 3), 1)
        >>> step.plot()[23, 8].tolist()  # A corner of the box.
        [97, 202, 255]
    """

    def __init__(
        self,
        index: int,
        time: float,
        frame: FrameLike | Callable[[], FrameLike],
        detections: Detections,
        is_keyframe: bool = False,
        *,
        painter: Painter = paint_boxes,
        source: VideoReader | None = None,
        camera: Camera | None = None,
        detector: Callable[[FrameLike], Detections] | None = None,
    ) -> None:
        self.index, self.time, self._frame = index, time, frame
        self.detections, self.is_keyframe = detections, is_keyframe
        self.painter, self.source, self.camera = painter, source, camera
        self.detector = detector

    @property
    def frame(self) -> FrameLike:
        """The picture."""
        if callable(self._frame):
            self._frame = self._frame()
        return self._frame

    @property
    def is_loaded(self) -> bool:
        """Whether `frame` is in memory, so that reading it costs nothing."""
        return not callable(self._frame)

    @property
    def is_damaged(self) -> bool:
        """Whether the source is known to have lost this frame, or part of its picture."""
        return self.source is not None and self.index in self.source.damage

    def plot(self) -> Picture:
        """Draw the result as a video would show it.

        Returns:
            A new (H, W, 3) BGR array, which a notebook shows as a picture.
        """
        return self.paint(to_bgr8(self.frame).copy()).view(Picture)

    def paint(self, canvas: Image) -> Image:
        """`plot` without its copy of the frame.

        Args:
            canvas: The caller's own contiguous BGR uint8 copy of the frame, which may be changed.

        Returns:
            The picture: `canvas` itself, or another array, perhaps of another size.
        """
        return self.painter(canvas, self)

    def to_pandas(self) -> DataFrame:
        """The objects as a table.

        Returns:
            One row a box: `frame` and `time`, then the columns of `Detections.to_pandas`. A
            recording adds `wall_clock` if it has a clock, and `file` and `file_frame` if joined.

        Raises:
            ImportError: The `pandas` extra is not installed.
        """
        return steps_to_pandas([self])

    def _replace(self, **changes: Any) -> Step:
        """A copy with some fields changed, as a named tuple gives."""
        fields = vars(self).copy()
        return Step(**{"frame": fields.pop("_frame")} | fields | changes)

    def _repr_jpeg_(self) -> bytes | None:
        return self.plot()._repr_jpeg_()

    def __repr__(self) -> str:
        objects = describe_classes(Counter(self.detections.labels)) or "no objects"
        kind = ", keyframe" if self.is_keyframe else ""
        return f"<Step {self.index} at {self.time:.2f} s{kind}: {objects}>"

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, name) for name in _FIELDS)

    def __len__(self) -> int:
        return len(_FIELDS)

    def __getitem__(self, position: int | slice) -> Any:
        names = _FIELDS[position]
        if isinstance(names, str):
            return getattr(self, names)
        return tuple(getattr(self, name) for name in names)

    def __reduce__(self) -> tuple[Any, ...]:
        state: dict[str, Any] = {} if self.painter is paint_boxes else {"painter": self.painter}
        return Step, tuple(self), state | {"camera": self.camera}


def steps_to_pandas(steps: Iterable[Step]) -> DataFrame:
    """One table of the boxes of all `steps`. No frame is read or kept."""
    pandas = require("pandas", "pandas")  # First, so that no run is wasted.
    blocks = []
    for step in steps:
        count = len(step.detections)
        when = {"frame": np.full(count, step.index), "time": np.full(count, step.time, np.float64)}
        origin = {name: np.full(count, value) for name, value in _origin(step).items()}
        blocks.append(when | table_columns(step.detections) | origin)
    if not blocks:
        return Step(0, 0.0, None, Detections.empty()).to_pandas()
    blocks = [block for block in blocks if len(block["frame"])] or blocks[:1]
    if any(block.keys() != blocks[0].keys() for block in blocks):
        table = pandas.concat(map(pandas.DataFrame, blocks), ignore_index=True)
    else:  # A DataFrame for each frame would cost more than tracking it.
        table = pandas.DataFrame({n: np.concatenate([b[n] for b in blocks]) for n in blocks[0]})
    if "wall_clock" in table and table["wall_clock"].dtype == np.float64:
        table["wall_clock"] = pandas.to_datetime(table["wall_clock"], unit="s", utc=True).dt.round(
            "ms"
        )
    return table


def _origin(step: Step) -> dict[str, Any]:
    reader, origin = step.source, dict[str, Any]()
    if reader is not None and not reader.is_live and reader.wall_clock_start is not None:
        origin["wall_clock"] = reader.wall_clock(step.time)
    if reader is not None and reader.is_joined:
        origin["file"], origin["file_frame"] = reader.file_of(step.index)
    return origin
