"""Photographs with labelled boxes: a folder or zip file with `images/` and `boxes.csv`."""

from __future__ import annotations

import os
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Floats, Image
from fasttrack.io.box_files import read_table
from fasttrack.io.images import read_image

BOX_FILE = "boxes.csv"


class Still(NamedTuple):
    """One photograph, with a label for each of its (N, 4) boxes."""

    name: str
    image: Image
    xyxy: Floats
    labels: list[str]


def is_stills(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is meant for `read_stills`, as opposed to a dataset of clips."""
    return Path(path).suffix.lower() == ".zip" or (Path(path) / BOX_FILE).is_file()


def read_stills(path: str | os.PathLike[str]) -> Iterator[Still]:
    """The photographs that `boxes.csv` (image,label,x,y,w,h) lists, in order of name."""
    root = Path(path)
    if root.is_dir():
        yield from _read_folder(root)
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(root) as archive:
                archive.extractall(folder)
        except zipfile.BadZipFile as error:
            raise ValueError(f"{root} is not a whole zip file: {error}") from None
        # Zipping a folder, as file managers do, puts everything one level down.
        found = [*Path(folder).glob(BOX_FILE), *Path(folder).glob(f"*/{BOX_FILE}")]
        if len(found) != 1:
            raise ValueError(f"{root} must hold one {BOX_FILE} beside images/, found {len(found)}")
        yield from _read_folder(found[0].parent)


def _read_folder(folder: Path) -> Iterator[Still]:
    table = read_table(folder / BOX_FILE)
    names, labels, xyxy = table.text("image"), table.text("label"), table.xyxy()
    table.require(np.isfinite(xyxy).all(axis=1), "the box is not finite")
    table.require([(folder / "images" / name).is_file() for name in names], "no such image")
    rows = defaultdict(list)
    for row, name in enumerate(names):
        rows[name].append(row)
    for name, own in sorted(rows.items()):
        yield Still(name, read_image(folder / "images" / name), xyxy[own], [labels[r] for r in own])
