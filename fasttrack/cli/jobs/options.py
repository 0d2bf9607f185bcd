"""The jobs' options. A command takes them as one group, through `options.with_groups`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Option

from fasttrack.cli.options import numbers
from fasttrack.core.protocols import Detector
from fasttrack.io.outputs import DATASET_OUTPUTS, VIDEO_OUTPUTS
from fasttrack.io.periods import is_periodic
from fasttrack.jobs import blurring
from fasttrack.jobs.counting.events import Point
from fasttrack.jobs.cropping import SMOOTH_FRAMES, Follow
from fasttrack.jobs.keeping import Keep
from fasttrack.jobs.lookahead import MAX_FRAMES_AHEAD, Lookahead
from fasttrack.jobs.mosaic import PADDING
from fasttrack.jobs.study.bins import check_bin
from fasttrack.jobs.study.files import MAX_THUMBNAILS, THUMBNAILS, report_paths
from fasttrack.jobs.study.scene import Scene, check_names

# The rate for which the jobs' reaches are stated. Faster video gets as many more frames.
USUAL_FPS = 30
_TABLES = ("objects", "events", "review")
_LINE_FORM, _ZONE_FORM = "[NAME=]X1,Y1,X2,Y2", "[NAME=]X1,Y1,X2,Y2,X3,Y3,..."
_KEEP_FORM = "ID or X1,Y1,X2,Y2[@FRAME]"
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}

_Self = TypeVar("_Self", bound="CountOptions")


def _counting(metavar: str, text: str, **settings: Any) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Counting", **settings)


def _picture(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="The picture", **settings)


@dataclass(frozen=True)
class CountOptions:
    """What to make of the boxes, with or without the video."""

    scene: Annotated[
        Path | None, _counting("FILE.json", "Lines, zones and ground points from fasttrack scene.")
    ] = None
    line: Annotated[
        list[str] | None, _counting(_LINE_FORM, "Count what crosses this line. May be repeated.")
    ] = None
    zone: Annotated[
        list[str] | None,
        _counting("[NAME=]X,Y,...", "Count and time visits to this polygon. May be repeated."),
    ] = None
    anchor: Annotated[
        str | None,
        _counting(
            "POINT", "The point of a box that counts: center for lines, bottom_center for zones."
        ),
    ] = None
    min_dwell: Annotated[
        float, _counting("SECONDS", "Shorter visits to a zone do not count.", min=0)
    ] = 0.0
    events: Annotated[
        Path | None, _counting("FILE.csv", "Write each crossing, entry and exit.")
    ] = None
    objects: Annotated[Path | None, _counting("FILE.csv", "Write one row an object.")] = None
    review: Annotated[
        Path | None, _counting("FILE.csv", "Write the spans that a person should check.")
    ] = None
    report: Annotated[
        Path | None, _counting("FILE.html", "Write a study as one page, and its tables as CSV.")
    ] = None
    bin: Annotated[
        str | None, _counting("TIME", "The report's time bins, as in 30s, 15m or 1h.")
    ] = None
    thumbnails: Annotated[
        int, _counting("N", "The most events with a picture there.", min=0, max=MAX_THUMBNAILS)
    ] = THUMBNAILS
    blur: Annotated[bool, _picture("--blur", help="Hide the objects and draw nothing.")] = False

    @property
    def outputs(self) -> dict[str, Path]:
        """The files that the jobs write: the tables by option, and the report's by part."""
        tables = {name: path for name in _TABLES if (path := getattr(self, name)) is not None}
        return tables | (report_paths(self.report) if self.report else {})

    @property
    def bin_seconds(self) -> float | None:
        """The value of --bin."""
        if self.bin is None:
            return None
        time = re.fullmatch(r"([0-9]*\.?[0-9]+) *([a-z]*)", self.bin.strip().lower())
        if not time or time[2] not in _SECONDS:
            raise ValueError(f"--bin takes a time, as in 30s, 15m or 1h; got {self.bin!r}")
        return float(time[1]) * _SECONDS[time[2]]

    @property
    def study_arguments(self) -> dict[str, Any]:
        """Those of `Study` that these options give."""
        return {"bin_seconds": self.bin_seconds, "min_dwell": self.min_dwell, "anchor": self.anchor}

    def without_outputs(self: _Self) -> _Self:
        """A copy that names no file to write."""
        unnamed: dict[str, Any] = dict.fromkeys([*_TABLES, "report"])
        return replace(self, **unnamed)

    def whole_scene(self) -> Scene:
        """That of --scene, with each --line and --zone."""
        saved = Scene.read(self.scene) if self.scene else Scene()
        lines = [(name, _ends(text)) for name, text in _named(self.line, "line")]
        zones = [(name, _corners(text)) for name, text in _named(self.zone, "zone")]
        check_names([*saved.lines, *saved.zones, *(name for name, _ in lines + zones)])
        return replace(
            saved, lines={**saved.lines, **dict(lines)}, zones={**saved.zones, **dict(zones)}
        )

    def check(self, outputs: Sequence[Path | str] = (), show: bool = False) -> None:
        """Raise for a mistake, before any work. `outputs` are those of -o."""
        for name, path in self.outputs.items():
            if name in _TABLES and path.suffix.lower() != ".csv":
                raise ValueError(f"cannot write {path}: its name must end in .csv")
        scene = self.whole_scene()
        has_counters = bool(scene.counters(self.anchor, min_dwell=self.min_dwell))
        for option, is_given, needed, is_there in [
            ("--events", self.events, "a --line or a --zone", has_counters),
            ("--anchor", self.anchor, "a --line or a --zone", has_counters or self.report),
            ("--min-dwell", self.min_dwell, "a --zone", scene.zones),
            ("--bin", self.bin, "--report", self.report),
            ("--thumbnails", self.thumbnails != THUMBNAILS, "--report", self.report),
            (
                "--blur",
                self.blur,
                self._WHAT_BLUR_NEEDS,
                self.report or has_pictures(outputs, show),
            ),
        ]:
            if is_given and not is_there:
                raise ValueError(f"{option} needs {needed}")
        check_bin(self.bin_seconds)
        if self.report and is_periodic(self.report):
            raise ValueError("a report is of a whole run; run count on the CSV of each hour or day")
        if self.scene and any(Path(p).exists() and self.scene.samefile(p) for p in outputs):
            raise ValueError(f"the output {self.scene} is also an input")

    _WHAT_BLUR_NEEDS = "--report"


@dataclass(frozen=True)
class JobOptions(CountOptions):
    """`CountOptions`, and what changes the pictures of a video."""

    blur_padding: Annotated[
        float, _picture(min=0, help="Also hide this share of a box's mean side all round it.")
    ] = PADDING

    _WHAT_BLUR_NEEDS = "a video to write, as in -o blurred.mp4"

    def check(self, outputs: Sequence[Path | str] = (), show: bool = False) -> None:
        """Raise for a mistake, before any work. `outputs` are those of -o."""
        super().check(outputs, show)
        if self.blur_padding != PADDING and not self.blur:
            raise ValueError("--blur-padding needs --blur")
        self.lookaheads(USUAL_FPS, is_stills=False)

    def lookaheads(
        self, fps: float, is_stills: bool, look: Detector | None = None
    ) -> list[Lookahead]:
        """The jobs that change the picture, in their order, for a video of this rate.

        `look` gives all that is to be hidden on a frame.
        """
        reach = 0 if is_stills else _frames(blurring.EXTEND_FRAMES, fps)
        return (
            [blurring.Blur(self.blur_padding, reach, look or False, 0.0, self._kept())]
            if self.blur
            else []
        )

    def _kept(self) -> list[Keep]:
        return []


@dataclass(frozen=True)
class DetectJobOptions(JobOptions):
    """`JobOptions`, and what only makes sense for the objects that a detector found."""

    keep: Annotated[
        list[str] | None,
        _picture(
            metavar="ID|BOX",
            help="Leave this object visible: its id, or X1,Y1,X2,Y2@FRAME from that frame on."
            " May be repeated.",
        ),
    ] = None

    def check(self, outputs: Sequence[Path | str] = (), show: bool = False) -> None:
        """Raise for a mistake, before any work. `outputs` are those of -o."""
        super().check(outputs, show)
        if self.keep and not (self.blur and has_pictures(outputs, show)):
            raise ValueError(f"--keep needs --blur and {self._WHAT_BLUR_NEEDS}")

    def _kept(self) -> list[Keep]:
        kept: list[Keep] = []
        for text in self.keep or ():
            box, has_frame, frame = text.strip().lstrip("#").partition("@")
            if has_frame and not frame.strip().isdecimal():
                raise ValueError(f"--keep takes {_KEEP_FORM}, got {text!r}")
            is_id = box.isdecimal() and not has_frame
            kept.append(
                int(box) if is_id else (int(frame or 0), numbers(box, "--keep", _KEEP_FORM, 4))
            )
        return kept


@dataclass(frozen=True)
class TrackJobOptions(JobOptions):
    """`JobOptions`, and what only makes sense for an object that the user chose."""

    crop: Annotated[
        str | None,
        _picture(
            metavar="WxH|W:H",
            help="Write a window that follows the first object: of this size, or the largest of"
            " this shape.",
        ),
    ] = None
    crop_size: Annotated[
        str | None, _picture(metavar="WxH", help="Scale that window to this size.")
    ] = None

    def check(self, outputs: Sequence[Path | str] = (), show: bool = False) -> None:
        """Raise for a mistake, before any work. `outputs` are those of -o."""
        super().check(outputs, show)
        if self.crop_size is not None and self.crop is None:
            raise ValueError("--crop-size needs --crop")
        if self.crop is not None and not (show or _has_suffix(outputs, VIDEO_OUTPUTS)):
            raise ValueError("--crop needs a video to write, as in -o cropped.mp4")

    def lookaheads(
        self, fps: float, is_stills: bool, look: Detector | None = None
    ) -> list[Lookahead]:
        """The jobs that change the picture, in their order, for a video of this rate."""
        jobs = super().lookaheads(fps, is_stills, look)
        if self.crop is not None:
            shape = re.fullmatch(r"([0-9]*\.?[0-9]+):([0-9]*\.?[0-9]+)", self.crop.strip())
            aspect = (float(shape[1]), float(shape[2])) if shape else None
            size = None if shape else _size(self.crop, "--crop", "640x360, or a shape such as 9:16")
            scaled = _size(self.crop_size, "--crop-size", "1080x1920") if self.crop_size else None
            jobs.append(Follow(size, None, _frames(SMOOTH_FRAMES, fps), aspect, scaled))
        return jobs


def has_pictures(outputs: Sequence[Path | str], show: bool) -> bool:
    """Whether the frames go anywhere."""
    return show or _has_suffix(outputs, [*VIDEO_OUTPUTS, *DATASET_OUTPUTS])


def _size(text: str, option: str, example: str) -> tuple[int, int]:
    if not (size := re.fullmatch(r"([0-9]+)[xX]([0-9]+)", text.strip())):
        raise ValueError(f"{option} takes WxH in pixels, as in {example}; got {text!r}")
    return int(size[1]), int(size[2])


def _named(values: Sequence[str] | None, kind: str) -> list[tuple[str, str]]:
    """Each value's name and the rest of it. Several without names are numbered."""
    parts = [value.rpartition("=") for value in values or []]
    return [
        (name.strip() or (f"{kind} {number}" if len(parts) > 1 else kind), text)
        for number, (name, _, text) in enumerate(parts, 1)
    ]


def _ends(text: str) -> list[Point]:
    x1, y1, x2, y2 = numbers(text, "--line", _LINE_FORM, 4)
    return [(x1, y1), (x2, y2)]


def _corners(text: str) -> list[Point]:
    """A polygon, or a rectangle from two opposite corners."""
    values = numbers(text, "--zone", _ZONE_FORM)
    if len(values) % 2:
        raise ValueError(f"--zone takes {_ZONE_FORM}, got {text!r}")
    if len(values) == 4:
        x1, y1, x2, y2 = values
        return [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
    return list(zip(values[::2], values[1::2], strict=True))


def _has_suffix(outputs: Sequence[Path | str], suffixes: Sequence[str]) -> bool:
    return any(Path(path).suffix.lower() in suffixes for path in outputs)


def _frames(usual: int, fps: float) -> int:
    return min(max(round(usual * fps / USUAL_FPS), usual), MAX_FRAMES_AHEAD // 2)
