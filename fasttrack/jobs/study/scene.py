"""The lines, zones and ground points of one camera's view, and their file."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fasttrack.jobs.counting.events import Point
from fasttrack.jobs.counting.lines import LineCounter
from fasttrack.jobs.counting.observations import MEMORY_SECONDS
from fasttrack.jobs.counting.zones import ZoneCounter
from fasttrack.jobs.study.ground import Ground

VERSION = 1
MAX_FILE_BYTES = 1_000_000


@dataclass(frozen=True)
class Scene:
    """What to count and measure in one camera's view. Places are x, y in pixels.

    Attributes:
        lines: Each line's two ends, by name.
        zones: Each zone's corners, by name.
        ground_points: For speeds, four points on flat ground, A to D in order round a figure.
        ground_distances: In metres, AB and BC if that is a rectangle; else AB, BC, CD, DA and AC.
        size: The frame's width and height, if known. A video of another size is then refused.

    Raises:
        ValueError: A line, a zone or the ground is impossible, or a name is used twice.

    Examples:
        >>> Scene(lines={"gate": [(0, 50), (100, 50)]}).counters()
        [<LineCounter 'gate': 0 in, 0 out>]
    """

    lines: Mapping[str, Sequence[Point]] = field(default_factory=dict)
    zones: Mapping[str, Sequence[Point]] = field(default_factory=dict)
    ground_points: Sequence[Point] = ()
    ground_distances: Sequence[float] = ()
    size: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        check_names([*self.lines, *self.zones])
        for name, ends in self.lines.items():
            if len(ends) != 2:
                raise ValueError(f"the line {name} needs two ends, got {ends}")
        self.counters()
        ground_of(self)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Scene:
        """Read what the page of `write_scene_page` saved.

        Args:
            path: A JSON file.

        Returns:
            The scene.

        Raises:
            ValueError: It is no scene, or one of a later version.
        """
        with Path(path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        try:
            if len(content) > MAX_FILE_BYTES:
                raise ValueError(f"it has over {MAX_FILE_BYTES} bytes")
            return _from_json(json.loads(content))
        except (ValueError, TypeError, RecursionError) as error:
            raise ValueError(f"{path} is no scene as `fasttrack scene` saves it: {error}") from None

    def counters(
        self, anchor: str | None = None, memory: float = MEMORY_SECONDS, min_dwell: float = 0.0
    ) -> list[LineCounter | ZoneCounter]:
        """Make a counter for each line and zone.

        Args:
            anchor: The point of a box that counts, in place of each counter's default.
            memory: The seconds after which an object that is gone is forgotten.
            min_dwell: Shorter visits to a zone do not count.

        Returns:
            New counters, the lines first.
        """
        shared: dict[str, Any] = {"memory": memory} | ({"anchor": anchor} if anchor else {})
        return [
            *(LineCounter(ends[0], ends[1], name, **shared) for name, ends in self.lines.items()),
            *(
                ZoneCounter(corners, name, min_dwell=min_dwell, **shared)
                for name, corners in self.zones.items()
            ),
        ]

    def check_fit(self, width: int, height: int) -> None:
        """Check the scene against a video's frames.

        Args:
            width: Theirs, in pixels.
            height: The same.

        Raises:
            ValueError: The scene was drawn on another size, or a line or zone lies outside.
        """
        if self.size is not None and tuple(self.size) != (width, height):
            drawn = "{}x{}".format(*self.size)
            raise ValueError(f"the scene was drawn on {drawn}, and the video is {width}x{height}")
        for name, points in (*self.lines.items(), *self.zones.items()):
            if (np.max(points, axis=0) < 0).any() or (
                np.min(points, axis=0) > (width, height)
            ).any():
                raise ValueError(f"{name} lies outside the {width}x{height} frame")


def ground_of(scene: Scene) -> Ground | None:
    """The scene's, if it has ground points."""
    has_ground = len(scene.ground_points) or len(scene.ground_distances)
    return Ground(scene.ground_points, scene.ground_distances) if has_ground else None


def check_names(names: Sequence[str]) -> None:
    """Raise unless each line and zone has a name of its own."""
    for name, uses in Counter(names).items():
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"a line's or a zone's name is text, got {name!r}")
        if uses > 1:
            raise ValueError(f"two lines or zones are named {name!r}")


def as_json(scene: Scene) -> dict[str, Any]:
    """The content of a scene's file."""
    lines, zones = (
        [{"name": name, "points": np.array(points).tolist()} for name, points in shapes.items()]
        for shapes in (scene.lines, scene.zones)
    )
    points, distances = np.array(scene.ground_points).tolist(), list(scene.ground_distances)
    ground = {"points": points, "distances": distances} if points else None
    return {
        "version": VERSION,
        "size": scene.size,
        "lines": lines,
        "zones": zones,
        "ground": ground,
    }


def _from_json(content: Any) -> Scene:
    if isinstance(content, dict) and content.get("version", VERSION) != VERSION:
        raise ValueError(f"its version is {content['version']!r}, and this release reads {VERSION}")
    _, size, *shapes, ground = _fields(content, "version", "size", "lines", "zones", "ground")
    lines, zones = ([_fields(each, "name", "points") for each in kind or ()] for kind in shapes)
    check_names([name for name, _ in lines + zones])
    points, distances = _fields(ground or {}, "points", "distances")
    if size is not None and (
        len(size) != 2 or not all(isinstance(n, int | float) and n % 1 == 0 < n for n in size)
    ):
        raise ValueError(f"its size is a width and a height in pixels, got {size}")
    lines_by_name, zones_by_name = (
        {name: at or () for name, at in kind} for kind in (lines, zones)
    )
    return Scene(lines_by_name, zones_by_name, points or (), distances or (), size and tuple(size))


def _fields(content: Any, *names: str) -> list[Any]:
    if not isinstance(content, dict) or not content.keys() <= set(names):
        got = list(content) if isinstance(content, dict) else content
        raise ValueError(f"expected the keys {', '.join(names)}, got {str(got)[:80]}")
    return [content.get(name) for name in names]
