"""Results as COCO's JSON, which is well-formed after every frame."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from fasttrack.core.detections import Detections, visible_only
from fasttrack.io.step import Step
from fasttrack.io.writers.records import RecordFile
from fasttrack.io.writers.source import SourceInfo

FORMAT_VERSION = "2"


class CocoWriter:
    """An image a frame and an annotation a visible box; `file_name` names a frame's image.

    Annotations go out at once. The images wait in a temporary file until `close`.
    """

    def __init__(
        self, path: Path, source: SourceInfo, file_name: Callable[[int], str] | None = None
    ) -> None:
        self._file, self._source = RecordFile(path), source
        names = source.file_names
        self._file_name = file_name or (lambda index: names[index] if names else f"{index:06d}.jpg")
        self._images = tempfile.TemporaryFile("w+", dir=path.parent)  # noqa: SIM115
        self._categories: dict[int, str] = {}
        self._tail = self._closing("[]}\n")
        self._image_count = self._annotation_count = 0
        info = json.dumps({"description": "fasttrack results", "version": FORMAT_VERSION})
        self._file.append([f'{{"info": {info},\n"licenses": [],\n"annotations": ['], self._tail)

    def write(self, step: Step) -> None:
        """Add one frame's annotations."""
        found = visible_only(step.detections)
        categories = dict(zip((found.class_id + 1).tolist(), found.labels, strict=True))
        if not categories.keys() <= self._categories.keys():
            self._categories |= categories
            self._tail = self._closing("[]}\n")
        entries = enumerate(_annotations(step.index, found), self._annotation_count)
        text = "".join(_json_item(count, {"id": count + 1} | entry) for count, entry in entries)
        self._file.append([text], self._tail)
        self._annotation_count += len(found)
        width, height = self._source.size(step)
        image = {
            "id": step.index,
            "file_name": self._file_name(step.index),
            "width": width,
            "height": height,
            "time": round(step.time, 6),
        }
        if moment := self._source.wall_clock(step.time):
            image["date_captured"] = moment
        if origin := self._source.joined_file(step.index):
            image["file"], image["file_frame"] = origin
        self._images.write(_json_item(self._image_count, image))
        self._image_count += 1

    def close(self) -> None:
        """Add the images and close the file."""
        try:
            with self._images as images:
                images.seek(0)
                blocks = iter(lambda: images.read(1 << 20), "")
                self._file.append(chain([self._closing("[")], blocks), "\n]}\n")
        finally:
            self._file.close()

    def _closing(self, images: str) -> str:
        categories = [{"id": key, "name": name} for key, name in sorted(self._categories.items())]
        return f'\n],\n"categories": {json.dumps(categories)},\n"images": {images}'


def _json_item(position: int, item: dict[str, Any]) -> str:
    return (",\n" if position else "\n") + json.dumps(item)


def _annotations(index: int, found: Detections) -> Iterator[dict[str, Any]]:
    extras = {
        "category_id": found.class_id + 1,  # COCO's tools keep 0 for the background.
        "score": found.confidence.round(4),
        "track_id": found.tracker_id,
        "tracking_score": None if found.tracking_score is None else found.tracking_score.round(4),
        "detected": found.detected,
    }
    columns = {name: values.tolist() for name, values in extras.items() if values is not None}
    for row, (x1, y1, x2, y2) in enumerate(found.xyxy.tolist()):
        annotation = {
            "image_id": index,
            "bbox": [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)],
            "area": round((x2 - x1) * (y2 - y1), 2),
            "iscrowd": 0,
            "segmentation": [],
        } | {name: values[row] for name, values in columns.items()}
        if "track_id" in annotation:  # CVAT and Datumaro look for it here.
            annotation["attributes"] = {"track_id": annotation["track_id"]}
        yield annotation
