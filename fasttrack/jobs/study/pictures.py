"""The report's pictures, as addresses that hold their own data."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw

from fasttrack.core.arrays import Array, FrameLike, Image
from fasttrack.core.frames import to_bgr8
from fasttrack.core.protocols import Detector
from fasttrack.core.resample import crop
from fasttrack.detectors.looking import Look
from fasttrack.io.rereader import Rereader
from fasttrack.io.video import VideoReader
from fasttrack.jobs.counting.events import Event
from fasttrack.jobs.counting.observations import ANCHORS, MEMORY_SECONDS
from fasttrack.jobs.mosaic import PADDING, hide, padded
from fasttrack.jobs.study.files import MAX_THUMBNAILS, THUMBNAILS
from fasttrack.jobs.track_table import TrackTable

# A thumbnail shows a square this much larger than its box.
THUMBNAIL_SIDE, THUMBNAIL_ZOOM = 128, 1.3
SCENE_SIDE = 1280
# The median of so many frames shows a fixed camera's scene without what moves in it.
BACKGROUND_FRAMES = 7
# More paths, or more points in one, would add nothing to see.
MAX_PATHS, MAX_PATH_POINTS = 2000, 200
# The heat map has so many cells along, and is smoothed over one and a half.
HEAT_CELLS, HEAT_SIGMA = 160, 1.5
# RGBA from no time at all to the most, on a square-root scale.
HEAT_COLOURS = [(40, 20, 140, 0), (90, 20, 160, 150), (220, 60, 70, 200), (255, 235, 90, 235)]
BLANK = 235

Item = TypeVar("Item")


def data_address(picture: FrameLike) -> str:
    """A BGR array or a Pillow image as JPEG, for a page's `src`."""
    data = io.BytesIO()
    Pillow.fromarray(to_bgr8(picture)[:, :, ::-1]).save(data, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"


class Pictures:
    """Makes them from a table and its video. Without one, the scene is blank.

    If the table has only some classes, `whole` has all that `blur` hides.

    Attributes:
        size: The frame's, or if that is unknown, what holds every box.
        still: A frame to show if there is no video, with whatever must be hidden hidden.
    """

    def __init__(
        self,
        table: TrackTable,
        video: VideoReader | None,
        size: tuple[int, int] | None,
        thumbnails: int = THUMBNAILS,
        blur: bool | Detector = False,
        whole: TrackTable | None = None,
    ) -> None:
        if not 0 <= thumbnails <= MAX_THUMBNAILS:
            raise ValueError(f"a report has 0 to {MAX_THUMBNAILS} thumbnails, got {thumbnails}")
        self._table, self._video, self._blur = table, video, blur
        self._whole = whole or table
        self._frames = Rereader(video) if video else None
        self.max_thumbnails = thumbnails if video else 0
        width, height = size or table.sightings.found.xyxy[:, 2:].max(axis=0, initial=64)
        self.size, self.still = (int(width), int(height)), np.full((1, 1, 3), BLANK, np.uint8)
        self._zoom = SCENE_SIDE / max(self.size)

    def background(self, is_fixed: bool) -> Pillow.Image:
        """The scene, at the size of the report's pictures."""
        size = max(round(self.size[0] * self._zoom), 1), max(round(self.size[1] * self._zoom), 1)
        frames: list[Array] = []
        if video := self._video:
            known = self._table.frames if len(self._table.frames) else [video.start]
            chosen = np.linspace(known[0], known[-1], BACKGROUND_FRAMES if is_fixed else 1)
            frames = [_resized(self._hidden(n), size) for n in chosen.astype(int).tolist()]
        scene = np.median(frames or [_resized(self.still, size)], axis=0).astype(np.uint8)
        return Pillow.fromarray(scene[:, :, ::-1])

    def with_paths(self, background: Pillow.Image, colours: dict[str, str]) -> str:
        """The path of each object's centre, in its class's colour, with a dot at its end."""
        (rows, is_first), seen = self._table.by_object(MEMORY_SECONDS), self._table.sightings
        places = np.column_stack(seen.anchors(ANCHORS["center"])[:2]) * self._zoom
        spans = list(pairwise([*np.flatnonzero(is_first), len(rows)]))
        picture = background.copy()
        pen = ImageDraw.Draw(picture, "RGBA")
        opacity, width = ("e0", 3) if len(spans) < 100 else ("70", 1)
        for start, stop in _spread(spans, MAX_PATHS):
            own = rows[_spread(range(start, stop), MAX_PATH_POINTS)]
            colour, (x, y) = colours[seen.found[own[-1]].labels[0]] + opacity, places[own[-1]]
            pen.line(places[own].ravel().tolist(), colour, width)
            pen.circle((x, y), 2 * width, colour)
        return data_address(picture)

    def with_heat(self, background: Pillow.Image) -> str:
        """For how long objects stood on each place."""
        from scipy.ndimage import gaussian_filter

        (width, height), seen = self.size, self._table.sightings
        x, y, _ = seen.anchors(ANCHORS["bottom_center"])
        cells = [max(round(HEAT_CELLS * side / max(self.size)), 1) for side in (height, width)]
        heat = np.histogram2d(y.clip(0, height), x.clip(0, width), cells, [(0, height), (0, width)])
        level = np.sqrt(gaussian_filter(heat[0], HEAT_SIGMA))
        stops = np.linspace(0, level.max() or 1, len(HEAT_COLOURS))
        rgba = np.dstack([np.interp(level, stops, each) for each in np.transpose(HEAT_COLOURS)])
        layer = Pillow.fromarray(rgba.astype(np.uint8)).resize(background.size)
        return data_address(
            Pillow.alpha_composite(background.convert("L").convert("RGBA"), layer).convert("RGB")
        )

    def thumbnails(self, events: Sequence[Event]) -> list[tuple[Event, str]]:
        """Some of the events, spread evenly, each with its object's picture."""
        pictures = []
        for event in _spread(events, self.max_thumbnails):
            assert self._frames is not None
            found = self._table.boxes_on(event.frame)
            corners = found.xyxy[found.tracker_id == event.tracker_id][0].reshape(2, 2)
            reach = max(THUMBNAIL_ZOOM * np.ptp(corners, axis=0).max() / 2, 1)
            window = (corners.mean(axis=0) + np.array([[-reach], [reach]])).ravel()
            frame = self._frames.read(event.frame)
            planes = crop(frame, window, THUMBNAIL_SIDE, fill=BLANK, antialias=True)
            picture = np.ascontiguousarray(planes.transpose(1, 2, 0), np.uint8)
            whole = [(0, 0, THUMBNAIL_SIDE, THUMBNAIL_SIDE)] if self._blur else []
            pictures.append((event, data_address(hide(picture, whole))))
        return pictures

    def _hidden(self, index: int) -> Image:
        assert self._frames is not None
        frame = self._frames.read(index)
        if not self._blur:
            return frame
        boxes = self._whole.boxes_on(index).xyxy
        boxes = np.vstack([boxes, Look(self._blur)(frame).xyxy]) if callable(self._blur) else boxes
        whole = [(0, 0, *self.size)] if self._video and index in self._video.damage else []
        return hide(frame.copy(), whole or [padded(box, PADDING) for box in boxes.tolist()])


def _resized(frame: Image, size: tuple[int, int]) -> Image:
    return np.asarray(Pillow.fromarray(frame).resize(size))


def _spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most so many, evenly from the first to the last."""
    return [
        items[n] for n in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)
    ]
