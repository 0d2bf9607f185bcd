"""Import the libraries that report usage to their makers by default, with that turned off."""

from __future__ import annotations

import importlib
import os
import sys
import threading
from types import ModuleType

from fasttrack.core.extras import require

_OPENVINO_CONVERTER = "openvino.tools.ovc"
_openvino_import_lock = threading.Lock()


def import_onnxruntime() -> ModuleType:
    """Return `onnxruntime`, which reads its opt-out from the environment as it loads."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnxruntime = importlib.import_module("onnxruntime")
    onnxruntime.disable_telemetry_events()  # the program may have imported it before us
    return onnxruntime


def import_openvino() -> ModuleType:
    """Return `openvino` without its model converter.

    The converter sends an event as it is imported, and `openvino` imports it unless that fails.
    The runtime reads ONNX by itself, so we make that one import fail. A program that wants the
    converter still gets it, at the moment it asks for `openvino.convert_model`.
    """
    with _openvino_import_lock:
        if _OPENVINO_CONVERTER in sys.modules:
            return require("openvino", "openvino")
        sys.modules[_OPENVINO_CONVERTER] = None  # type: ignore[assignment]
        try:
            openvino = require("openvino", "openvino")
        finally:
            del sys.modules[_OPENVINO_CONVERTER]
        vars(openvino).setdefault("__getattr__", _converter_on_demand)
        return openvino


def _converter_on_demand(name: str) -> object:
    if name != "convert_model":
        raise AttributeError(f"module 'openvino' has no attribute {name!r}")
    return importlib.import_module(_OPENVINO_CONVERTER).convert_model


def import_hub() -> ModuleType:
    """Return `huggingface_hub`, set to say nothing about this machine in its requests."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # The variable is read once, at import, and the program may have imported the hub before us.
    vars(importlib.import_module("huggingface_hub.constants"))["HF_HUB_DISABLE_TELEMETRY"] = True
    return importlib.import_module("huggingface_hub")
