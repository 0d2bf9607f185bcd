"""What every network detector shares: fitting the frame to the input, and the last steps."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

import fasttrack
from fasttrack.core.arrays import Array, Floats, FrameLike, Ints
from fasttrack.core.boxes import nms
from fasttrack.core.detections import Detections
from fasttrack.core.frames import as_frame
from fasttrack.core.geometry import clip_xyxy, cxcywh_to_xyxy
from fasttrack.detectors.classes import ClassChoice, class_ids
from fasttrack.detectors.inputs import InputFormat
from fasttrack.detectors.results import merge_classes
from fasttrack.detectors.riders import choose_classes
from fasttrack.detectors.stored import spec_from_version_1
from fasttrack.models.runtime import Network

# Low, because aggregation over frames can confirm a box that is weak on each of them.
DEFAULT_CONFIDENCE = 0.1
# The coarsest stride of most backbones; input sides are multiples of it.
INPUT_STEP = 32
# Four times the largest side that any supported detector is trained at.
MAX_INPUT_SIDE = 4096
# The second input of the RT-DETR and D-FINE repositories' exports, and that of Transformers'.
SIZES_INPUT, MASK_INPUT = "orig_target_sizes", "pixel_mask"
# The metadata in which a graph whose size was freed keeps the export's, which is its largest.
EXPORTED_SIZE = "fasttrack.exported_size"
# Such a graph is checked down to this side, which has the 300 cells that end-to-end heads pick.
MIN_FREE_SIDE = 128


class Candidates(NamedTuple):
    """Boxes in the pixels of a network's input, before suppression."""

    xyxy: Array
    confidence: Array
    class_id: Ints


class NetworkDetector:
    """What `load_detector` returns for a name or a file. Subclasses decode each layout.

    Call it with a frame. Several threads may do so at once. It pickles as its `spec`.

    Args:
        network: Takes one picture of shape (1, 3, H, W).
        class_names: Indexed by class id.
        classes: Report only these, by name or id.
        confidence: Drop weaker boxes.
        size: The longer side of the input, if the network leaves it free.
        input_format: The picture's form, if it is not the usual one for the layout.
        trained_size: The (width, height) that the network was trained at.
        step: What the input's sides must be multiples of.

    Attributes:
        is_free: Whether a call may choose the input's size.
        spec: The arguments of `load_detector` that give this detector again, as plain data.

    Raises:
        ValueError: An option is out of range, or does not fit the network.

    Examples:
        >>> detect = fasttrack.load_detector("centernet", "car", size=256)
        >>> detect.input_size(1920, 1080), detect.spec["detector"]
        ((256, 160), 'centernet')
    """

    INPUT: ClassVar[InputFormat]
    DEFAULT_SIZE: ClassVar[int] = 640
    NMS_IOU: ClassVar[float] = 0.45
    # Only for layouts whose accuracy in bf16 has been measured. Its eight bits are too few for
    # a graph that computes pixel coordinates.
    ALLOW_BF16: ClassVar[bool] = False

    # Whether it can be shown a part of a frame in a smaller input. A transformer's queries are
    # learned for one size, so each needs to be measured first.
    TAKES_PARTS: ClassVar[bool] = True

    spec: dict[str, Any]

    def __init__(
        self,
        network: Network,
        class_names: Sequence[str],
        classes: ClassChoice | None = None,
        confidence: float = DEFAULT_CONFIDENCE,
        size: int | None = None,
        input_format: InputFormat | None = None,
        trained_size: tuple[int, int] | None = None,
        step: int = INPUT_STEP,
    ) -> None:
        if not 0 < confidence <= 1:
            raise ValueError(f"confidence must be above 0 and at most 1, got {confidence}")
        self.network = network
        self.class_names = tuple(class_names)
        self.confidence = confidence
        self.input_format = input_format or self.INPUT
        self.step = step
        self._trained_size = trained_size or (self.DEFAULT_SIZE, self.DEFAULT_SIZE)
        self._fixed_size = fixed_input_size(network)
        is_freed = EXPORTED_SIZE in network.metadata and self.input_format.resize != "stretch"
        self.is_free = self.TAKES_PARTS and (is_freed or not self._fixed_size)
        self.size = max(self._fixed_size or self._trained_size)
        if size is not None and size != self.size:
            self.size = checked_size(size)
            if self._fixed_size:
                width, height = self._fixed_size
                raise ValueError(
                    f"{network.path.name} takes only {width}x{height}, not size {size}"
                )
        self._wanted = np.full(len(self.class_names), classes is None)
        if classes is not None:
            self._wanted[class_ids(classes, self.class_names)] = True

    def __call__(self, frame: FrameLike, /, size: tuple[int, int] | None = None) -> Detections:
        """Find the objects on a frame.

        Args:
            frame: A picture of any size.
            size: The input's (width, height), from `fit`, in place of the usual one for the frame.

        Returns:
            One box and class for each object, most confident first.

        Raises:
            ValueError: The network failed, or gave a class that has no name.
        """
        frame = as_frame(frame)
        size = size or self.input_size(frame.shape[1], frame.shape[0])
        picture, window = self.input_format.tensor(frame, size)
        found = self._candidates(picture)
        zoom = (window[2:] - window[:2]) / size
        corners = found.xyxy.reshape(-1, 2, 2) * zoom + window[:2]
        xyxy = clip_xyxy(corners.reshape(-1, 4), frame.shape)
        if found.class_id.max(initial=0) >= len(self.class_names):
            raise ValueError(
                f"{self.network.path} reports class {found.class_id.max()}, but has only"
                f" {len(self.class_names)} class names"
            )
        usable = (xyxy[:, 2:] > xyxy[:, :2]).all(axis=1)
        xyxy, confidence, class_id = xyxy[usable], found.confidence[usable], found.class_id[usable]
        kept = nms(xyxy, confidence, self.NMS_IOU, class_id)
        boxes = Detections(
            xyxy[kept], confidence[kept], class_id[kept], class_names=self.class_names
        )
        if not self._wanted.all():
            boxes = choose_classes(boxes, np.flatnonzero(self._wanted))
        return merge_classes(boxes)

    def input_size(self, frame_width: int, frame_height: int) -> tuple[int, int]:
        """Return the (width, height) at which the network sees a frame of that size.

        Args:
            frame_width: In pixels.
            frame_height: In pixels.

        Returns:
            The input's size. Finer detail is lost; a frame of this size is seen pixel for pixel.
        """
        if self._fixed_size:
            zoom = min(self._fixed_size[0] / frame_width, self._fixed_size[1] / frame_height)
            return self.fit(frame_width * zoom, frame_height * zoom)
        is_stretched = self.input_format.resize == "stretch"
        sides = self._trained_size if is_stretched else (frame_width, frame_height)
        if is_stretched and self.size == max(sides):
            return self._trained_size
        width, height = (self._whole_steps(side * self.size / max(sides)) for side in sides)
        return width, height

    def zoom_out(self, frame_width: int, frame_height: int) -> Floats:
        """Return how much a frame of that size is shrunk for the network.

        Args:
            frame_width: In pixels.
            frame_height: In pixels.

        Returns:
            The frame's pixels for each of the input's, across and down.
        """
        ratios = np.divide((frame_width, frame_height), self.input_size(frame_width, frame_height))
        return ratios if self.input_format.resize == "stretch" else np.full(2, ratios.max())

    def fit(self, width: float, height: float) -> tuple[int, int]:
        """Return the smallest input that holds a picture pixel for pixel, as far as there is one.

        Args:
            width: The picture's, in pixels.
            height: The same.

        Returns:
            A (width, height) that the network takes. An export's own size is never exceeded.
        """
        if self._fixed_size and not self.is_free:
            return self._fixed_size
        limits = self._fixed_size or (MAX_INPUT_SIDE, MAX_INPUT_SIDE)
        width, height = (
            min(self._whole_steps(max(side, MIN_FREE_SIDE)), most)
            for side, most in zip((width, height), limits, strict=True)
        )
        return width, height

    def _whole_steps(self, side: float) -> int:
        return math.ceil(side / self.step - 1e-6) * self.step

    def narrowed(self, classes: ClassChoice) -> NetworkDetector:
        """Return a detector on the same network that reports only some of this one's classes.

        Args:
            classes: Their names or ids.

        Returns:
            The new detector; this one is unchanged.

        Raises:
            ValueError: This detector reports none of them.
        """
        twin = copy.deepcopy(self)
        chosen = [number for number in class_ids(classes, self.class_names) if self._wanted[number]]
        if not chosen:
            raise ValueError(f"the detector was loaded without the classes {classes!r}")
        twin._wanted = np.isin(np.arange(len(self.class_names)), chosen)
        twin.spec = self.spec | {"classes": [self.class_names[number] for number in chosen]}
        return twin

    def prepare(self, frame: FrameLike) -> tuple[Array, Floats]:
        """Make the network's input.

        Args:
            frame: A picture of any size.

        Returns:
            The (1, 3, H, W) input, and the region of the frame that it shows, as a box.
        """
        frame = as_frame(frame)
        return self.input_format.tensor(frame, self.input_size(frame.shape[1], frame.shape[0]))

    def _candidates(self, picture: Array) -> Candidates:
        """Run the network on a (1, 3, H, W) picture; return boxes of at least `confidence`."""
        raise NotImplementedError

    def __deepcopy__(self, memo: object) -> NetworkDetector:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))  # nothing in it changes, so all is shared
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        spec: dict[str, Any] = self.spec | {"confidence": self.confidence}
        return functools.partial(fasttrack.load_detector, **spec), ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Become the detector whose attributes the first release pickled."""
        loaded = fasttrack.load_detector(**spec_from_version_1(state))
        vars(self).update(vars(loaded))


def checked_size(size: int) -> int:
    """Return `size` if it can be the side of a network's input."""
    if size % INPUT_STEP or not INPUT_STEP <= size <= MAX_INPUT_SIDE:
        raise ValueError(
            f"size must be a multiple of {INPUT_STEP} up to {MAX_INPUT_SIDE}, got {size}"
        )
    return size


def fixed_input_size(network: Network) -> tuple[int, int] | None:
    """Return the (width, height) that a network's picture must have, or None if it is free.

    For an export that was freed it is the size that it had.
    """
    if exported := network.metadata.get(EXPORTED_SIZE):
        columns, _, rows = exported.partition("x")
        return int(columns), int(rows)
    height, width = next(shape for shape in network.inputs.values() if len(shape) == 4)[2:]
    return (width, height) if width and height else None


def run_on_picture(network: Network, picture: Array) -> list[Array]:
    """Run a network whose other inputs, if any, only restate the picture's size."""
    height, width = picture.shape[2:]
    inputs = []
    for name, shape in network.inputs.items():
        if name == SIZES_INPUT:
            values = np.array([[width, height]])
        elif name == MASK_INPUT:
            values = np.ones((1, shape[1] or height, shape[2] or width), bool)
        else:
            values = picture
        inputs.append(values.astype(network.input_types[name], copy=False))
    outputs = network(*inputs)
    return [o.astype(np.float32) if o.dtype == np.float16 else o for o in outputs]


def in_pixels(cxcywh: Array, picture: Array) -> Array:
    """Return the corners of boxes given by centre and size as shares of the picture."""
    return cxcywh_to_xyxy(cxcywh) * np.tile(picture.shape[:1:-1], 2)


def best_classes(
    class_scores: Array, objectness: Array | None, threshold: float
) -> tuple[Ints, Array, Ints]:
    """Return the rows of (N, C) scores that reach `threshold`, their confidence and class.

    Confidence is the best class's score, times the objectness if there is one.
    """
    bound = class_scores.max(axis=1) if objectness is None else objectness
    rows = np.flatnonzero(bound >= threshold)  # few rows pass, so the rest is cheap
    class_id = class_scores[rows].argmax(axis=1)
    confidence = class_scores[rows, class_id] * (1 if objectness is None else objectness[rows])
    strong = confidence >= threshold
    return rows[strong], confidence[strong], class_id[strong]
