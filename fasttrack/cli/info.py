"""`fasttrack info`: what is installed, or what a video holds."""

from __future__ import annotations

import os
import platform
from contextlib import closing
from importlib import metadata
from typing import Annotated

from typer import Argument

import fasttrack
from fasttrack.core import simd
from fasttrack.core.settings import thread_count
from fasttrack.detectors import DETECTOR_NAMES
from fasttrack.io.video import VideoReader
from fasttrack.models.cache import cache_folder
from fasttrack.models.runtime import choose_runtime
from fasttrack.models.store import shipped_models
from fasttrack.trackers.registry import TRACKER_NAMES

_LIBRARIES = ("numpy", "av", "onnxruntime", "numba", "openvino", "torch", "distributed")


def info(
    video: Annotated[
        str | None, Argument(help="A video, an image folder, a camera number or a URL.")
    ] = None,
) -> None:
    """Show the version, CPU and models, or describe a video."""
    facts = _installation() if video is None else _video(video)
    width = max(map(len, facts))
    for name, value in facts.items():
        print(f"{name:<{width}}  {value}")


def _installation() -> dict[str, object]:
    versions = {name: _version(name) for name in _LIBRARIES}
    return {
        "fasttrack": fasttrack.__version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "instruction set": f"{simd.current()} (of {', '.join(simd.available())})",
        "threads": thread_count(),
        "libraries": ", ".join(f"{name} {number}" for name, number in versions.items() if number),
        "detector runtime": choose_runtime(),
        "trackers": ", ".join(TRACKER_NAMES),
        "detectors": ", ".join(DETECTOR_NAMES),
        "shipped weights": ", ".join(path.stem for path in shipped_models()),
        "your models": os.environ.get("FASTTRACK_MODELS") or "none (FASTTRACK_MODELS is not set)",
        "model cache": cache_folder(),
    }


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _video(source: str) -> dict[str, object]:
    reader = VideoReader(source)
    with closing(iter(reader)) as timed:
        height, width = next(timed).frame.shape[:2]
    facts = {"source": reader.name, "size": f"{width}x{height}", "fps": f"{reader.fps:.5g}"}
    if reader.frame_count is None:
        return {**facts, "frames": "live" if reader.is_live else "not stated"}
    seconds = reader.frame_count / reader.fps
    frames = reader.frame_count if reader.is_count_exact else f"about {reader.frame_count}"
    return {**facts, "frames": frames, "length": f"{seconds:.2f} s"}
