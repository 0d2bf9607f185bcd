"""VOT's region files, in which a row is a status code, a rectangle or a polygon."""

from __future__ import annotations

import struct
from pathlib import Path

import numpy as np

from fasttrack.core.arrays import Floats
from fasttrack.core.geometry import xywh_to_xyxy
from fasttrack.io.box_files import read_rows

_MASKS = "holds segmentation masks; only rectangles and polygons are supported"


def read_regions(path: Path) -> tuple[Floats, Floats | None]:
    """Each row's bounding box, NaN for a code, and the (N, corners, 2) polygons if any.

    Among polygons, a row that is not one is NaN, and a short one repeats its last corner.
    """
    if path.suffix == ".bin":
        rows = _read_binary(path)
    elif path.read_bytes().lstrip()[:2].rstrip(b"0123456789") == b"m":
        raise ValueError(f"{path} {_MASKS}")
    else:
        rows = read_rows(path, ragged=True)
    if len(rows) == 0:
        raise ValueError(f"{path} holds no regions")
    counts = np.isfinite(rows).sum(axis=1)
    is_polygon = (counts >= 6) & (counts % 2 == 0)
    if len(odd := np.flatnonzero((counts > 1) & (counts != 4) & ~is_polygon)):
        raise ValueError(
            f"{path}: frame {odd[0]} has {counts[odd[0]]} numbers; expected a code,"
            " x, y, w, h, or the corners of a polygon"
        )
    xyxy = np.full((len(rows), 4), np.nan)
    if (counts == 4).any():
        xyxy[counts == 4] = xywh_to_xyxy(rows[counts == 4, :4])
    if not is_polygon.any():
        return xyxy, None
    corners = rows[:, : rows.shape[1] // 2 * 2].reshape(len(rows), -1, 2)
    last = np.minimum(np.arange(corners.shape[1]), counts[:, None] // 2 - 1)
    polygons = np.take_along_axis(corners, last[..., None], axis=1)
    polygons[~is_polygon] = np.nan
    xyxy[is_polygon] = np.hstack([polygons.min(axis=1), polygons.max(axis=1)])[is_polygon]
    return xyxy, polygons


def _read_binary(path: Path) -> Floats:
    """The trajectories that the toolkit stores by default: a tagged record for each frame."""
    data, rows = path.read_bytes(), []
    try:
        version, count = struct.unpack_from("<hI", data)
        if version != 1:
            raise ValueError(f"{path} is not a VOT trajectory of version 1")
        offset = struct.calcsize("<hI")
        for _ in range(count):
            (kind,) = struct.unpack_from("<B", data, offset)
            if kind > 2:
                raise ValueError(f"{path} {_MASKS}")
            if kind == 2:
                (corners,) = struct.unpack_from("<H", data, offset + 1)
                record = f"<3x{2 * corners}f"
            else:
                record = "<x4f" if kind == 1 else "<xI"
            rows.append(struct.unpack_from(record, data, offset))
            offset += struct.calcsize(record)
    except struct.error:
        raise ValueError(f"{path} is cut short after {len(rows)} frames") from None
    table = np.full((len(rows), max(map(len, rows), default=0)), np.nan)
    for padded, row in zip(table, rows, strict=True):
        padded[: len(row)] = row
    return table
