"""From an ONNX file to its detector."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import Any

from fasttrack.detectors import yunet
from fasttrack.detectors.base import (
    EXPORTED_SIZE,
    INPUT_STEP,
    MASK_INPUT,
    MIN_FREE_SIDE,
    SIZES_INPUT,
    NetworkDetector,
    fixed_input_size,
    run_on_picture,
)
from fasttrack.detectors.classes import default_names
from fasttrack.detectors.layouts.freeing import FreedCopy
from fasttrack.detectors.layouts.heat_maps import CENTERFACE_CHANNELS, heat_map_layout
from fasttrack.detectors.layouts.layout import Layout, probe_picture, stored_value
from fasttrack.detectors.layouts.tables import table_layout
from fasttrack.detectors.layouts.transformers import transformer_layout
from fasttrack.detectors.sources import Description
from fasttrack.detectors.ultralytics import EndToEndDetector
from fasttrack.detectors.yolov3 import Yolov3Detector
from fasttrack.models.runtime import Network
from fasttrack.models.sessions import Shape

CHOICES = (
    "YOLOX and YOLOv6 (1, cells, 5+C); Ultralytics (1, 4+C, cells), (1, 3*cells, 5+C) or, with"
    " class names, (1, N, 6); DETR, RT-DETR, D-FINE and RF-DETR as their libraries export them;"
    " CenterNet, with a heat map (1, C, h, w) and a size and an offset (1, 2, h, w); YuNet."
    " For any other model, pass a function from a frame to Detections"
)


def open_detector(
    path: Path, known: Description, threads: int | None, **options: Any
) -> NetworkDetector:
    """Return the detector for an ONNX file, judged by its outputs on a picture of nothing.

    Args:
        path: The file.
        known: What the user stated, which overrules the file.
        threads: How many to compute on.
        options: Those of `NetworkDetector`.
    """
    freed = FreedCopy(path, threads)
    probe, layout, shapes = _probed(path, freed, known, threads)
    names = known.class_names
    if names is None:
        names = layout.class_names or default_names(layout.class_count)
    if len(names) != layout.class_count:
        raise ValueError(f"{path} has {layout.class_count} classes, but got {len(names)} names")
    if known.input_format is not None:
        options["input_format"] = known.input_format
    options = layout.options | options
    is_padded = (options.get("input_format") or layout.kind.INPUT).resize != "stretch"
    if is_padded and _is_worth_freeing(probe):
        is_dense = not issubclass(layout.kind, EndToEndDetector)
        probe = freed.make(probe, options.get("step", INPUT_STEP), is_dense) or probe
    network = Network(
        probe.path, threads, shapes, prefer_openvino=True, allow_bf16=layout.kind.ALLOW_BF16
    )
    return layout.kind(network, names, **options)


def _probed(
    path: Path, freed: FreedCopy, known: Description, threads: int | None
) -> tuple[Network, Layout, list[Shape] | None]:
    """Return the graph to run, its layout, and shapes to replace those of its inputs."""
    if probe := freed.open():
        with contextlib.suppress(ValueError):  # The error below names the user's own file.
            return probe, _recognise(probe, known), None
    probe = Network(path, threads)
    if shapes := _input_shapes(probe):
        probe = Network(path, threads, shapes)
    return probe, _recognise(probe, known), shapes


def _is_worth_freeing(network: Network) -> bool:
    size = fixed_input_size(network)
    is_plain = len(network.inputs) == 1 and EXPORTED_SIZE not in network.metadata
    return is_plain and size is not None and max(size) > MIN_FREE_SIDE


def _input_shapes(network: Network) -> list[Shape] | None:
    """Check that a network takes one picture; return shapes to replace its own, if any."""
    path, inputs = network.path, network.inputs
    shapes = [shape for name, shape in inputs.items() if name not in (SIZES_INPUT, MASK_INPUT)]
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][1] not in (3, None):
        raise ValueError(f"{path} takes {shapes}, not one picture (1, 3, H, W). Known: {CHOICES}")
    kind = next(network.input_types[name] for name in inputs if len(inputs[name]) == 4)
    if not kind.startswith("float"):
        raise ValueError(f"{path} takes a picture of {kind}; export it with a float input")
    if [shape[1:2] for shape in network.outputs.values()] == [(n,) for n in CENTERFACE_CHANNELS]:
        # CenterFace is convolutional, but its authors' file declares ten pictures of 32x32.
        return [(1, 3, None, None)]
    if shapes[0][0] not in (1, None):
        raise ValueError(f"{path} takes batches of {shapes[0][0]}; export it with batch size 1")
    return None


def _recognise(network: Network, known: Description) -> Layout:
    if "darknet" in network.metadata:
        classes = json.loads(network.metadata["darknet"])["heads"][0]["classes"]
        return Layout(Yolov3Detector, classes, {})
    if list(network.outputs) == yunet.OUTPUTS:
        return Layout(yunet.YunetDetector, 1, {}, ["face"])
    task = network.metadata.get("task", "detect")
    if task not in ("detect", "segment", "pose"):
        raise ValueError(f"{network.path} is a model for the task {task!r}. Known: {CHOICES}")
    if layout := transformer_layout(network, known):
        return layout
    picture = probe_picture(network)
    outputs = run_on_picture(network, picture)
    if outputs[0].ndim == 3 and outputs[0].size:
        layout = table_layout(network, picture, outputs, known)
    elif layout := heat_map_layout(outputs, list(network.outputs)):
        layout = layout._replace(class_names=stored_value(network, "names"))
    if layout is None:
        shapes = [output.shape for output in outputs]
        raise ValueError(
            f"{network.path} has outputs {shapes}, an unknown layout. Known: {CHOICES}"
        )
    return layout
