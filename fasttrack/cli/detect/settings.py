"""The options that reach `VideoDetector`, and what else the videos of a run have in common."""

from __future__ import annotations

import inspect
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from typer import Option

from fasttrack.cli.jobs.options import DetectJobOptions
from fasttrack.cli.options import numbers
from fasttrack.core.protocols import Detector
from fasttrack.detectors import DETECTOR_NAMES
from fasttrack.detectors.looking import Look
from fasttrack.io.sources import local_path
from fasttrack.jobs import blurring
from fasttrack.keyframes.aggregators import AGGREGATOR_NAMES
from fasttrack.keyframes.schedulers import SCHEDULER_NAMES
from fasttrack.keyframes.video_detector import VideoDetector
from fasttrack.trackers.registry import GROUP_NAMES

DEFAULTS = {name: p.default for name, p in inspect.signature(VideoDetector).parameters.items()}


def _what(text: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="What to find", **settings)


def _how(text: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="Cost and method", **settings)


DetectorName = Annotated[
    str,
    _what(
        f"{', '.join(DETECTOR_NAMES)}, an ONNX or Darknet file, a model folder or a Hugging Face"
        " repository.",
        metavar="NAME|PATH",
    ),
]


@dataclass(frozen=True)
class DetectorOptions:
    """`VideoDetector`'s arguments as they are typed. None leaves one at its default."""

    detector: DetectorName = DEFAULTS["detector"]
    classes: Annotated[
        str | None, _what("Keep these classes only, as in person,car.", metavar="A,B")
    ] = None
    confidence: Annotated[
        float | None,
        _what(
            "Weaker objects are not reported.",
            show_default=f"{DEFAULTS['confidence']}, and --blur hides from {blurring.CONFIDENCE}",
        ),
    ] = None
    region: Annotated[
        str | None, _what("Watch only this part of the frame.", metavar="X1,Y1,X2,Y2")
    ] = None
    memory: Annotated[
        float | None, _what("For how long a hidden object keeps its id.", metavar="SECONDS")
    ] = None
    effort: Annotated[
        float | None, _how("More calls the detector more often; less is cheaper.", show_default="1")
    ] = None
    interval: Annotated[
        int | None, _how("The longest gap between keyframes.", show_default="follows the footage")
    ] = None
    size: Annotated[
        int | None, _how("The longer side of the detector's input, if the model leaves it free.")
    ] = None
    crops: Annotated[
        bool | None,
        _how(
            "Also show the detector sharp crops, to find small objects.",
            "--crops/--no-crops",
            show_default="where the frame is much larger than the input",
        ),
    ] = None
    offline: Annotated[
        bool | None,
        _how(
            "Use later frames too, to join tracks and fill holes.",
            "--offline/--online",
            show_default="offline for files, without --realtime or --fps",
        ),
    ] = None
    realtime: Annotated[
        bool, _how("Detect in the background; no frame waits for it.", "--realtime")
    ] = False
    fps: Annotated[float | None, _how("Detect as often as keeping up this rate allows.")] = None
    tracker: Annotated[str, _how(f"One of {', '.join(GROUP_NAMES)}.")] = DEFAULTS["tracker"]
    scheduler: Annotated[str, _how(f"{', '.join(SCHEDULER_NAMES)}, or a file you trained.")] = (
        DEFAULTS["scheduler"]
    )
    aggregator: Annotated[str, _how(f"{', '.join(AGGREGATOR_NAMES)}, or a file you trained.")] = (
        DEFAULTS["aggregator"]
    )
    linker: Annotated[str | None, _how("A track model that you trained.", metavar="PATH")] = None

    @property
    def models(self) -> dict[str, str]:
        """The options that may name a file."""
        names = ("detector", "scheduler", "aggregator", "linker")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


@dataclass(frozen=True)
class Settings:
    """Everything that decides a video's results, besides the video."""

    detecting: DetectorOptions
    jobs: DetectJobOptions
    start: int
    stop: int | None
    source_fps: float | None
    every: int
    start_time: float | None = None

    def detector_arguments(self) -> dict[str, Any]:
        """The arguments of `VideoDetector`, each of them hashable."""
        given = {name: value for name, value in asdict(self.detecting).items() if value is not None}
        if "classes" in given:
            given["classes"] = _class_list(given["classes"])
        if "region" in given:
            given["region"] = tuple(numbers(given["region"], "--region", "X1,Y1,X2,Y2", 4))
        return given

    def may_split(self, source: str) -> bool:
        """Whether a source is a file that several workers can share."""
        detecting, path = self.detecting, local_path(source)
        is_offline = detecting.offline is not False and not (detecting.realtime or detecting.fps)
        return is_offline and path is not None and path.is_file()

    def look(self, detector: Detector) -> Look:
        """What gives all that --blur hides on a frame."""
        given = self.detector_arguments()
        return Look(detector, given.get("region"), given.get("confidence", blurring.CONFIDENCE))


def _class_list(text: str) -> tuple[str | int, ...]:
    words = [word.strip() for word in text.split(",") if word.strip()]
    if not words:
        raise ValueError(f"--classes takes names or ids, as in person,car; got {text!r}")
    return tuple(int(word) if word.isdecimal() else word for word in words)
