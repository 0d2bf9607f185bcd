"""Reading the annotations that CVAT exports, as "CVAT for video 1.1" or "CVAT for images 1.1"."""

from __future__ import annotations

import math
import os
import zipfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from fasttrack.core.arrays import Floats

# Some five million boxes. The whole file is parsed in memory, and a ZIP can hide its size.
MAX_XML_BYTES = 1_000_000_000
_SIDES = ("width", "height")
# CVAT's own exports say much more of their task.
_OUR_META = ["name", "size", "mode", "labels", "original_size"]
# What to do about `is_sorted_otherwise`.
SORTING_ADVICE = (
    "CVAT puts 10.png before 2.png unless a task's Sorting method is Natural, and its tracks do"
    " not name their pictures; give the files numbers of one length, as in 002.png"
)


class CvatKeyframe(NamedTuple):
    """A box that CVAT stores.

    Attributes:
        frame: Its frame, from 0.
        xyxy: The box.
        outside: Whether the object is absent from here until the next keyframe.
        occluded: Whether it is marked as partly hidden.

    Examples:
        >>> CvatKeyframe(3, np.array([0.0, 0, 8, 8])).outside
        False
    """

    frame: int
    xyxy: Floats
    outside: bool = False
    occluded: bool = False


@dataclass(frozen=True)
class CvatTrack:
    """One object.

    Attributes:
        id: Its number in the file. CVAT numbers tracks again from 0 in each export.
        label: Its class.
        keyframes: In frame order.
        image: For a box of "CVAT for images", which is on one frame only, that frame's name.
        size: The width and height of the picture that the boxes were drawn on, if it is stated.
        is_exported: Whether CVAT wrote it, and not fasttrack.

    Examples:
        >>> box = np.array([0.0, 0, 8, 8])
        >>> track = CvatTrack(0, "car", [CvatKeyframe(0, box), CvatKeyframe(4, box + 4)])
        >>> track.box_at(1).tolist()
        [1.0, 1.0, 9.0, 9.0]
    """

    id: int
    label: str
    keyframes: list[CvatKeyframe]
    image: str | None = None
    size: tuple[int, int] | None = None
    is_exported: bool = True

    def box_at(self, frame: int) -> Floats | None:
        """The box that CVAT shows on a frame.

        It moves on a straight line to the next keyframe, also to one that is `outside`, and
        stays where it is after the last.

        Args:
            frame: A frame's number, from 0.

        Returns:
            Its xyxy, or None if the object is absent.
        """
        position = bisect_right(self.keyframes, frame, key=lambda keyframe: keyframe.frame)
        if position == 0 or (before := self.keyframes[position - 1]).outside:
            return None
        if position == len(self.keyframes):
            return before.xyxy if self.image is None or frame == before.frame else None
        after = self.keyframes[position]
        share = (frame - before.frame) / (after.frame - before.frame)
        return before.xyxy + share * (after.xyxy - before.xyxy)


def read_cvat(path: str | os.PathLike[str]) -> list[CvatTrack]:
    """Read the tracks of a task or a job. A rotated box becomes the upright one around it.

    Args:
        path: An XML file, or the ZIP file that CVAT exports.

    Returns:
        The tracks, in the file's order. Boxes that CVAT only interpolated are left out.

    Raises:
        ValueError: It is not such a file, holds several videos, or has shapes other than boxes.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = Path(folder, "a.xml").write_text('''<annotations><track id="0" label="car">
        ...         <box frame="0" xtl="0" ytl="0" xbr="9" ybr="9"/>
        ...         <box frame="4" xtl="8" ytl="0" xbr="17" ybr="9"/></track></annotations>''')
        ...     [car] = read_cvat(Path(folder, "a.xml"))
        >>> car.label, car.box_at(1).tolist()
        ('car', [2.0, 0.0, 11.0, 9.0])
    """
    try:
        root = ElementTree.fromstring(_read_xml(Path(path)))
        if root.tag != "annotations":
            raise ValueError(f"it starts with <{root.tag}>, where CVAT has <annotations>")
        if len(root.findall("meta/project/tasks/task")) > 1:
            raise ValueError("it holds a project of several tasks; export the one for this video")
        size = _size(*(root.findtext(f"meta//original_size/{side}") for side in _SIDES))
        is_exported = [child.tag for child in root.iterfind("meta/*/*")] != _OUR_META
        tracks = [
            replace(_track(element), size=size, is_exported=is_exported)
            for element in root.iterfind("track")
        ]
        first_free = max((track.id for track in tracks), default=-1) + 1
        return tracks + list(_single_boxes(root, first_free))
    except (
        ElementTree.ParseError,
        zipfile.BadZipFile,
        LookupError,
        ValueError,
        OverflowError,
    ) as error:
        raise ValueError(f"cannot read {path} as CVAT's XML: {error}") from None


def is_sorted_otherwise(file_names: Sequence[str] | None) -> bool:
    """Whether CVAT's default order of a folder's pictures differs from ours."""
    return file_names is not None and list(file_names) != sorted(file_names)


def _size(width: str | None, height: str | None) -> tuple[int, int] | None:
    size = int(float(width or 0)), int(float(height or 0))
    return size if min(size) > 0 else None


def _read_xml(path: Path) -> bytes:
    if path.suffix.lower() != ".zip":
        _check_size(path.stat().st_size)
        return path.read_bytes()
    with zipfile.ZipFile(path if path.is_file() else BytesIO(path.read_bytes())) as archive:
        files = [
            file for file in archive.infolist() if not Path(file.filename).name.startswith(".")
        ]
        files = [file for file in files if file.filename.lower().endswith(".xml")]
        if len(files) != 1:
            raise ValueError(f"it holds {len(files)} XML files, where CVAT's export has one")
        _check_size(files[0].file_size)
        return archive.read(files[0])


def _check_size(size: int) -> None:
    if size > MAX_XML_BYTES:
        raise ValueError(f"its {size} bytes are past the limit of {MAX_XML_BYTES}")


def _track(element: Element) -> CvatTrack:
    place = f"track {element.get('id')}"
    shapes = sorted(
        ((_whole(box, "frame", place), box) for box in _boxes(element, place)), key=lambda s: s[0]
    )
    keyframes: dict[int, CvatKeyframe] = {}
    for frame, box in shapes:
        # A job's export may begin between two keyframes of a track.
        if box.get("keyframe") != "0" or not keyframes:
            if frame in keyframes:
                raise ValueError(f"{place} has two boxes on frame {frame}")
            keyframes[frame] = _keyframe(box, frame, place)
    return CvatTrack(_whole(element, "id", place), element.get("label", ""), [*keyframes.values()])


def _single_boxes(root: Element, number: int) -> Iterator[CvatTrack]:
    for image in root.iterfind("image"):
        name = image.get("name", "")
        place, size = f"image {name}", _size(*map(image.get, _SIDES))
        for box in _boxes(image, place):
            keyframe = _keyframe(box, _whole(image, "id", place), place)
            yield CvatTrack(number, box.get("label", ""), [keyframe], name, size)
            number += 1


def _boxes(parent: Element, place: str) -> list[Element]:
    for child in parent:
        if child.tag not in ("box", "tag", "attribute"):
            raise ValueError(f"{place} has a {child.tag}, and only boxes can be read")
    return parent.findall("box")


def _keyframe(box: Element, frame: int, place: str) -> CvatKeyframe:
    place = f"{place}, frame {frame}"
    xyxy = np.array([_number(box, name, place) for name in ("xtl", "ytl", "xbr", "ybr")])
    if "rotation" in box.attrib and (angle := math.radians(_number(box, "rotation", place))):
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        centre, half = (xyxy[:2] + xyxy[2:]) / 2, (xyxy[2:] - xyxy[:2]) / 2
        half = cos * half + sin * half[::-1]
        xyxy = np.concatenate([centre - half, centre + half])
    return CvatKeyframe(frame, xyxy, box.get("outside") == "1", box.get("occluded") == "1")


def _number(element: Element, name: str, place: str) -> float:
    try:
        value = float(element.get(name, ""))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{place}: {name} must be a number, got {element.get(name)!r}")
    return value


def _whole(element: Element, name: str, place: str) -> int:
    value = _number(element, name, place)
    if value < 0 or not value.is_integer():
        raise ValueError(f"{place}: {name} must be a whole number from 0, got {value:g}")
    return int(value)
