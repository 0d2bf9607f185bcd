"""Results as CVAT's XML, version 1.1: tracks for a video, or boxes by image for photographs."""

from __future__ import annotations

import logging
import math
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

from fasttrack.core.detections import visible_only
from fasttrack.io.cvat import SORTING_ADVICE, is_sorted_otherwise
from fasttrack.io.step import Step
from fasttrack.io.writers.records import RecordFile
from fasttrack.io.writers.source import SourceInfo

# CVAT keeps only keyframes and draws straight lines between them. With one on every frame, a
# person would have to correct every frame, so a box is a keyframe only where the line would
# miss one of its sides by more than this share of the box, and by more than a pixel.
INTERPOLATION_TOLERANCE = 0.02
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_END = "</annotations>\n"


class _Box(NamedTuple):
    frame: int
    track: int | None
    label: str
    is_detected: bool
    is_outside: bool
    x1: float
    y1: float
    x2: float
    y2: float


class CvatWriter:
    """The format lists boxes track by track, so they wait in a database on disk until `close`."""

    def __init__(self, path: Path, source: SourceInfo) -> None:
        self._file, self._source = RecordFile(path), source
        self._file.append(['<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n'], _END)
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute(f"CREATE TABLE boxes ({', '.join(_Box._fields)})")
        self._database.execute("CREATE TABLE frames (frame, width, height)")
        self._labels: dict[str, None] = {}
        self._in_view: dict[int | None, _Box] = {}
        self._has_tracks = not source.is_stills
        if self._has_tracks and is_sorted_otherwise(source.file_names):
            self._has_tracks = False
            logging.getLogger("fasttrack").warning(
                "CVAT's file lists the boxes by picture, with the ids as groups: %s, to get tracks",
                SORTING_ADVICE,
            )
        self._size, self._next_frame = (0, 0), 0

    def write(self, step: Step) -> None:
        """Add one frame's boxes, and an `outside` one for each track that has just gone."""
        found = visible_only(step.detections)
        ids = [None] * len(found) if found.tracker_id is None else found.tracker_id.tolist()
        detected = [False] * len(found) if found.detected is None else found.detected.tolist()
        labels = list(map(_xml_text, found.labels))
        # CVAT shows the stored pixels, also where they are not square.
        x, y = storage.stretch if (storage := self._source.storage) else (1, 1)
        rows = zip(ids, labels, detected, (found.xyxy / (x, y, x, y)).tolist(), strict=True)
        boxes = [_Box._make([int(step.index), *row, False, *xyxy]) for *row, xyxy in rows]
        self._has_tracks &= None not in ids
        self._labels |= dict.fromkeys(labels)
        width, height = self._source.size(step)
        self._size = round(width / x), round(height / y)
        self._next_frame = max(self._next_frame, int(step.index) + 1)
        with _as_os_error():
            self._store(int(step.index), [box for box in boxes if math.isfinite(sum(box[-4:]))])
            self._database.execute(
                "INSERT INTO frames VALUES (?, ?, ?)", (int(step.index), *self._size)
            )

    def close(self) -> None:
        """Write the file."""
        with closing(self._file), closing(self._database), _as_os_error():
            # CVAT holds a track's last box to the video's end, and refuses a frame past that.
            if self._has_tracks and self._in_view and self._source.has_frame(self._next_frame):
                self._store(self._next_frame, [])
                self._next_frame += 1
            body = self._tracks() if self._has_tracks else self._images()
            self._file.append(chain([self._meta()], body), _END)

    def _store(self, frame: int, boxes: list[_Box]) -> None:
        before, self._in_view = self._in_view, {box.track: box for box in boxes}
        gone = [box for track, box in before.items() if track not in self._in_view]
        boxes = boxes + [box._replace(frame=frame, is_outside=True) for box in gone]
        self._database.executemany("INSERT INTO boxes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", boxes)

    def _meta(self) -> str:
        labels = "".join(
            f"        <label><name>{escape(name)}</name><attributes/></label>\n"
            for name in self._labels
        )
        width, height = self._size
        return (
            "  <version>1.1</version>\n  <meta>\n    <task>\n"
            f"      <name>{escape(_xml_text(self._source.name))}</name>\n"
            f"      <size>{self._next_frame}</size>\n"
            f"      <mode>{'interpolation' if self._has_tracks else 'annotation'}</mode>\n"
            f"      <labels>\n{labels}      </labels>\n"
            f"      <original_size><width>{width}</width><height>{height}</height>"
            "</original_size>\n    </task>\n  </meta>\n"
        )

    def _boxes(self, clause: str, *values: int) -> Iterator[_Box]:
        return map(_Box._make, self._database.execute(f"SELECT * FROM boxes {clause}", values))

    def _tracks(self) -> Iterator[str]:
        for track, group in groupby(self._boxes("ORDER BY track, frame"), lambda box: box.track):
            boxes = list(group)
            [(label, _)] = Counter(box.label for box in boxes if not box.is_outside).most_common(1)
            keyframes = _keyframes(boxes)
            lines = "".join(
                f'    <box frame="{box.frame}" keyframe="{position in keyframes:d}"'
                f' outside="{box.is_outside:d}" {_geometry(box)}/>\n'
                for position, box in enumerate(boxes)
            )
            opening = f'  <track id="{track}" label={quoteattr(label)} source="auto">\n'
            yield f"{opening}{lines}  </track>\n"

    def _images(self) -> Iterator[str]:
        self._database.execute("CREATE INDEX by_frame ON boxes (frame)")
        names = self._source.file_names
        for frame, width, height in self._database.execute("SELECT * FROM frames"):
            name = quoteattr(_xml_text(names[frame]) if names else f"frame_{frame:06d}")
            lines = "".join(
                f'    <box label={quoteattr(box.label)} source="auto" {_geometry(box)}'
                f"{_group(box)}/>\n"
                for box in self._boxes("WHERE frame = ? AND NOT is_outside", frame)
            )
            opening = f'  <image id="{frame}" name={name} width="{width}" height="{height}">\n'
            yield f"{opening}{lines}  </image>\n"


def _keyframes(boxes: Sequence[_Box]) -> set[int]:
    """The positions between which straight lines stay within tolerance of every box.

    This is the swinging door algorithm: each box since the last keyframe narrows the range of
    slopes that a line from that keyframe may have.
    """
    keyframes = {0, len(boxes) - 1}
    anchor, low, high = boxes[0], [-math.inf] * 4, [math.inf] * 4
    for position, box in enumerate(boxes[1:], 1):
        previous = boxes[position - 1]
        fits = all(a <= s <= b for a, s, b in zip(low, _slopes(anchor, box), high, strict=True))
        if not fits or previous.is_detected or previous.is_outside or box.is_outside:
            keyframes.add(position - 1)
            anchor, low, high = previous, [-math.inf] * 4, [math.inf] * 4
        if previous.is_outside:  # No line runs from an outside box to the one that follows it.
            keyframes.add(position)
            anchor = box
            continue
        frames = max(box.frame - anchor.frame, 1)
        sides = (box.x2 - box.x1, box.y2 - box.y1) * 2
        for side, slope in enumerate(_slopes(anchor, box)):
            slack = max(1.0, INTERPOLATION_TOLERANCE * sides[side]) / frames
            low[side], high[side] = max(low[side], slope - slack), min(high[side], slope + slack)
    return keyframes


def _slopes(first: _Box, second: _Box) -> list[float]:
    frames = max(second.frame - first.frame, 1)
    return [(b - a) / frames for a, b in zip(first[-4:], second[-4:], strict=True)]


def _geometry(box: _Box) -> str:
    corners = f'xtl="{box.x1:.2f}" ytl="{box.y1:.2f}" xbr="{box.x2:.2f}" ybr="{box.y2:.2f}"'
    return f'occluded="0" {corners} z_order="0"'


def _group(box: _Box) -> str:
    return f' group_id="{box.track}"' if (box.track or 0) > 0 else ""


def _xml_text(text: str) -> str:
    return _NOT_XML.sub("\ufffd", text)


@contextmanager
def _as_os_error() -> Iterator[None]:
    """SQLite has its own exception for a full disk."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(f"in the folder for temporary files, {error}") from error
