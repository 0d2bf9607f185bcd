"""Photographs with labelled boxes: a folder or zip file with `images/` and `boxes.csv`."""

from __future__ import annotations

import contextlib
import os
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Floats, Image
from fasttrack.io.box_files import read_table
from fasttrack.io.images import read_image

BOX_FILE = "boxes.csv"
MOST_UNZIPPED_BYTES = 16 << 30


class Still(NamedTuple):
    """One photograph, with a label for each of its (N, 4) boxes."""

    name: str
    image: Image
    xyxy: Floats
    labels: list[str]


def is_stills(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is meant for `read_stills`, as opposed to a dataset of clips."""
    return Path(path).suffix.lower() == ".zip" or (Path(path) / BOX_FILE).is_file()


@dataclass(frozen=True)
class Photo:
    """A picture file and its labelled boxes."""

    name: str
    path: Path
    labels: list[str]
    xyxy: Floats

    @property
    def areas(self) -> Floats:
        """The area of each box."""
        return np.prod(self.xyxy[:, 2:] - self.xyxy[:, :2], axis=1)

    def read(self) -> Image:
        """The BGR pixels."""
        return read_image(self.path)

    def boxes_of(self, label: str) -> Floats:
        """The boxes with this label, largest first."""
        order = np.argsort(-self.areas, kind="stable")
        return self.xyxy[[index for index in order if self.labels[index] == label]]


@contextlib.contextmanager
def open_photos(path: str | os.PathLike[str]) -> Iterator[list[Photo]]:
    """The photos of a folder or zip with ``images/`` and ``boxes.csv`` (image,label,x,y,w,h).

    They come in order of file name, and can be read until the block ends.
    """
    if Path(path).is_dir():
        yield _read_photos(Path(path))
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MOST_UNZIPPED_BYTES:
                    raise ValueError(f"{path} holds over {MOST_UNZIPPED_BYTES >> 30} GB; unzip it")
                archive.extractall(folder)
        except (zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"{path} is not a whole zip file: {error}") from error
        # Zipping a folder, rather than its contents, adds one level.
        tables = [*Path(folder).glob(BOX_FILE), *Path(folder).glob(f"*/{BOX_FILE}")]
        if len(tables) != 1:
            raise ValueError(f"{path} must hold one {BOX_FILE} beside images/, found {len(tables)}")
        yield _read_photos(tables[0].parent)


def _read_photos(folder: Path) -> list[Photo]:
    table = read_table(folder / BOX_FILE)
    names, labels, xyxy = table.text("image"), table.text("label"), table.xyxy()
    table.require(np.isfinite(xyxy).all(axis=1), "the box is not finite")
    table.require([(folder / "images" / name).is_file() for name in names], "no such image")
    rows = defaultdict(list)
    for row, name in enumerate(names):
        rows[name].append(row)
    return [
        Photo(name, folder / "images" / name, [labels[row] for row in rows[name]], xyxy[rows[name]])
        for name in sorted(rows)
    ]


def read_stills(path: str | os.PathLike[str]) -> Iterator[Still]:
    """The photos of `open_photos`, each read as it is reached."""
    with open_photos(path) as photos:
        for photo in photos:
            yield Still(photo.name, photo.read(), photo.xyxy, photo.labels)
