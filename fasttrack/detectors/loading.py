"""From a name, a model file or a function to a detector."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fasttrack.core.arrays import FrameLike
from fasttrack.core.detections import Detections
from fasttrack.core.protocols import Detector
from fasttrack.detectors import sources
from fasttrack.detectors.base import DEFAULT_CONFIDENCE, NetworkDetector
from fasttrack.detectors.classes import COCO_NAMES, ClassChoice, class_ids, split_choice
from fasttrack.detectors.detr.detector import DetrDetector, detr_network
from fasttrack.detectors.inputs import InputChoice, as_input_format
from fasttrack.detectors.layouts.opening import open_detector
from fasttrack.detectors.results import checked_detections
from fasttrack.detectors.riders import choose_classes
from fasttrack.detectors.yolov3 import darknet_network
from fasttrack.models.store import find_model

_NAMED_FILES = {
    "yolox-nano": ["yolox_nano.onnx"],
    "yolox-tiny": ["yolox_tiny.onnx"],
    "yolox-s": ["yolox_s.onnx"],
    "yolo-fastest": ["yolo-fastest-1.1-xl.cfg", "yolo-fastest-1.1-xl.weights"],
    "centernet": ["centernet.onnx"],
    "faces": ["yunet_n_dynamic.onnx"],
}
_DETR_NAMES = ("detr", "detr-int8")
_DETR_ADDRESS = f"{sources.HUB_PREFIX}facebook/detr-resnet-50"
DETECTOR_NAMES = (*_DETR_NAMES, *_NAMED_FILES)
DEFAULT_DETECTOR = "detr-int8"


def load_detector(
    detector: str | os.PathLike[str] | Detector = DEFAULT_DETECTOR,
    classes: ClassChoice | None = None,
    *,
    confidence: float = DEFAULT_CONFIDENCE,
    size: int | None = None,
    class_names: Sequence[str] | None = None,
    input_format: InputChoice | None = None,
    threads: int | None = None,
) -> Detector:
    """Return a function from a frame to `Detections`.

    Args:
        detector: One of `DETECTOR_NAMES`; an ONNX file; a Darknet `.cfg` or `.weights` with the
            other beside it; a folder or a Hugging Face repository that holds an ONNX file; or a
            function of your own, to which only `classes` applies.
        classes: Report only these, as "person,car" or a list of names or ids.
        confidence: Drop weaker boxes.
        size: The longer side of the network's input, a multiple of 32, if the model leaves it free.
        class_names: Names for a model file's classes. By default those in a file beside it, or
            those stored in it, or COCO's if it has 80.
        input_format: The form of a model file's input, where its layout leaves that open: a
            family such as "yolov6" or "bytetrack", an `InputFormat`, or a dict of its fields.
        threads: How many one call computes on; FASTTRACK_THREADS or all cores by default.

    Returns:
        A `NetworkDetector`, unless a function was given.

    Raises:
        FileNotFoundError: No such name or file.
        OSError: A download failed.
        ValueError: The model's layout or input is unknown, or an option does not fit it.

    Examples:
        >>> import numpy as np
        >>> detect = load_detector("centernet", classes="person", confidence=0.4)
        >>> len(detect(np.zeros((240, 320, 3), np.uint8)))
        0
    """
    if isinstance(detector, NetworkDetector) and classes is not None:
        return detector.narrowed(classes)
    if callable(detector):
        return detector if classes is None else ClassFilter(detector, classes)
    if not isinstance(detector, str | os.PathLike):
        raise TypeError(f"a detector is a name, a path or a function, got {detector!r}")
    source = _source(detector)
    stated: dict[str, Any] = {}
    if class_names is not None:
        stated["class_names"] = list(class_names)
    if input_format is not None:
        stated["input_format"] = as_input_format(input_format)
    chosen = None if classes is None else split_choice(classes)
    options = {"classes": chosen, "confidence": confidence, "size": size}
    loaded = _load(source, stated, threads, **options)
    if input_format is not None:
        stated["input_format"] = dataclasses.asdict(stated["input_format"])
    spec = {"detector": source, **options, **stated, "threads": threads}
    loaded.spec = {name: value for name, value in spec.items() if value is not None}
    return loaded


def hub_model(detector: str) -> Path | None:
    """Return the model that a hub address stands for now, fetched if need be; else None."""
    address = sources.hub_address(detector)
    return None if address in (None, _DETR_ADDRESS) else sources.download_model(str(address))


def _source(detector: str | os.PathLike[str]) -> str:
    """Return a name, a hub address or an absolute path: each means the same in any folder."""
    if isinstance(detector, str):
        if detector in DETECTOR_NAMES:
            return detector
        if address := sources.hub_address(detector):
            return "detr" if address == _DETR_ADDRESS else address
    if not (os.fspath(detector) and Path(detector).exists()):
        raise FileNotFoundError(
            f"detector {os.fspath(detector)!r} is neither a file nor one of"
            f" {', '.join(DETECTOR_NAMES)}"
        )
    return str(Path(detector).absolute())


def _load(
    source: str, stated: dict[str, Any], threads: int | None, **options: Any
) -> NetworkDetector:
    if source in DETECTOR_NAMES and source not in ("centernet", "faces") and options["classes"]:
        # Report a slip before a long download.
        class_ids(options["classes"], stated.get("class_names") or COCO_NAMES)
    if source in _DETR_NAMES:
        if stated:
            raise ValueError(f"{min(stated)} is for model files, not for {source}")
        return DetrDetector(detr_network(source == "detr-int8", threads), COCO_NAMES, **options)
    if source in _NAMED_FILES:
        files = [find_model(name) for name in _NAMED_FILES[source]]
    else:
        is_remote = source.startswith(sources.HUB_PREFIX)
        files = sources.model_files(sources.download_model(source) if is_remote else Path(source))
        stated = sources.own_settings(files[0]) | stated
    known = sources.Description(**stated)
    if len(files) == 1:
        return open_detector(files[0], known, threads, **options)
    network = darknet_network(files[0], files[1], threads)  # held, so that it is loaded only once
    return open_detector(network.path, known, threads, **options)


class ClassFilter:
    """A detector that reports only the chosen classes of another."""

    def __init__(self, detector: Detector, classes: ClassChoice) -> None:
        self.detector = detector
        self.classes = split_choice(classes)

    @property
    def input_size(self) -> Any:
        """That of the other detector; an AttributeError if it has none."""
        return self.detector.input_size  # type: ignore[attr-defined]

    def __call__(self, frame: FrameLike, /) -> Detections:
        found = checked_detections(self.detector(frame))
        if not len(found):
            return found
        return choose_classes(found, class_ids(self.classes, found.class_names))
