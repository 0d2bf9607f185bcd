"""Linking with hindsight, in a window that slides, so that memory does not grow with the video."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.core.geometry import cxcywh_to_xyxy, xyxy_to_cxcywh
from fasttrack.linking import reporting, smoother, tracklets
from fasttrack.linking.model import Ids, TrackModel, thresholds
from fasttrack.linking.rounds import link_in_rounds, summed_up
from fasttrack.linking.scene import Scene
from fasttrack.linking.table import FRAME, PATH, PATH_COLUMNS, STILL_CAMERA, ObservationTable

# Frames leave in blocks of this length, once `memory` and this much more is known beyond them.
BLOCK_SECONDS, EXTRA_SECONDS = 6.0, 2.0
# Whatever the frame rate, both lengths stay within these numbers of frames.
MIN_FRAMES, MAX_FRAMES = 20, 1800
# Paths are kept for this many frames after they leave, to interpolate from.
PATH_FRAMES = 8


class Block(NamedTuple):
    """Consecutive frames from position `start`, and their `RESULT` rows by frame and then by id."""

    start: int
    frames: Array
    rows: Array

    def by_frame(self) -> Iterator[slice]:
        """The rows of each frame."""
        edges = self.rows["position"].searchsorted(self.start + np.arange(len(self.frames) + 1))
        return itertools.starmap(slice, itertools.pairwise(edges.tolist()))


class OfflineLinker:
    """Takes the observations of one video in order, and gives its tracks some seconds later.

    The result does not depend on the pieces in which the observations come.

    Args:
        model: The track model.
        memory: The seconds for which a track that is not detected may come back.
        min_confidence: A track is reported only if its peak confidence reaches this.
        ids: The counter that new objects draw on.

    Attributes:
        start: The position of the first frame that is still waiting.
        tracks: The tracklets up to there that may go on, in their shots' last pictures' pixels.
    """

    def __init__(
        self, model: TrackModel, memory: float, min_confidence: float | None, ids: Ids
    ) -> None:
        self._model, self._memory = model, memory
        self._min_confidence, self._ids = min_confidence, ids
        self._scene, self._time = Scene(memory), 0.0
        self.start = 0
        self.tracks: Array = np.empty(0, tracklets.TRACKLET)
        self._totals: Floats32 = np.empty((0, 0), np.float32)
        self._frames, self._moments = np.empty(0, FRAME), np.empty(0, tracklets.MOMENT)
        self._seen, self._paths = np.empty(0, tracklets.OBSERVATION), np.empty(0, PATH)
        self._appearances: Floats32 = np.empty((0, 0), np.float32)
        self._path_times = np.empty(0)

    @property
    def serial(self) -> int:
        """How many detections have been taken."""
        return self._scene.serial

    @property
    def waiting_serial(self) -> int:
        """The serial of the first detection whose frame is still waiting."""
        return self.serial - len(self._seen)

    def add(self, table: ObservationTable) -> list[Block]:
        """Take the next frames, and return the blocks whose wait is over."""
        found, moments = table.detections, np.empty(len(table.frames), tracklets.MOMENT)
        seen = np.empty(len(found), tracklets.OBSERVATION)
        xyxy, confidence, class_id = (found[n].copy() for n in ("xyxy", "confidence", "class_id"))
        for number, frame in enumerate(table.by_frame(self.start + len(self._frames))):
            seconds, shot, size, camera, rows = frame
            self._time += seconds
            self._scene.advance(self._time, shot, size, camera)
            if rows is not None:
                seen[rows] = self._scene.observe(xyxy[rows], confidence[rows], class_id[rows])
            self._scene.write_moment(moments, number)
        seen["fused"], seen["has_appearance"] = found["fused"], table.appearances.any(axis=1)
        width = table.appearances.shape[1]
        self._appearances = np.vstack(
            [self._appearances.reshape(len(self._seen), width), table.appearances]
        )
        self._frames = np.concatenate([self._frames, table.frames])
        self._moments = np.concatenate([self._moments, moments])
        self._seen = np.concatenate([self._seen, seen])
        self._paths = np.concatenate([self._paths, table.paths])
        blocks = []
        while (cut := self._next_cut()) is not None:
            blocks.append(self._release(*cut))
        return blocks

    def flush(self, share: float = 1.0) -> list[Block]:
        """Return that share of the frames that wait, with as much of their future as is known."""
        window = len(self._frames)
        return [self._release(math.ceil(share * window), window)] if window else []

    def _next_cut(self) -> tuple[int, int] | None:
        """How many frames can leave, and how many are looked at for that."""
        times, ends = self._moments["time"], [0]
        for seconds in (BLOCK_SECONDS, self._memory + EXTRA_SECONDS):
            if ends[-1] >= len(times):
                return None
            length = times.searchsorted(times[ends[-1]] + seconds) - ends[-1]
            ends.append(ends[-1] + min(max(length, MIN_FRAMES), MAX_FRAMES))
        _, count, window = ends
        if window >= len(times):
            return None
        # An object shows before its first detection only in the block that holds that detection.
        keyframes = np.flatnonzero(self._frames["is_keyframe"][:count])
        return (keyframes[-1] + 1 if (keyframes > count // 2).any() else count), window

    def _release(self, count: int, window: int) -> Block:
        to_picture, to_scene = _poses(self._frames[:window])
        moments, seen, paths = self._in_scene(window, to_scene)
        tracklets.note_rests(self.tracks, paths)
        tracklets.note_rests(seen, paths)
        known, appearances = (self.tracks, self._totals), self._appearances[: len(seen)]
        owners, total = link_in_rounds(self._model, known, seen, appearances, paths, self._memory)

        beginnings, _ = summed_up(known, total, seen[:0], appearances[:0], owners[:0])
        wholes, _ = summed_up(known, total, seen, appearances, owners)
        order = owners.argsort(kind="stable")
        edges = owners[order].searchsorted(np.arange(total + 1))
        views = self._moments["view"][:count]
        places = smoother.smoothed_places(
            beginnings, wholes, seen, order, edges, moments, views, to_picture, paths, self._memory
        )

        taken = int(seen["moment"]["position"].searchsorted(self.start + count))
        tracks, totals = summed_up(known, total, seen[:taken], appearances[:taken], owners[:taken])
        settled, least = self._model.settle(places), thresholds(self._min_confidence)
        rows = reporting.report(places, settled, tracks, wholes, self._ids, *least)
        block = Block(self.start, self._frames[:count], rows)

        is_open = np.zeros(total, np.bool_)
        is_open[tracklets.surviving(tracks, moments[count - 1 : count], self._memory)] = True
        is_open &= tracks["hits"] > 0
        self.tracks, self._totals = tracks[is_open], totals[is_open]
        self._forget(count, taken, to_picture)
        return block

    def _in_scene(self, window: int, to_scene: Floats) -> tuple[Array, Array, Array]:
        """The window's moments, observations and paths, without the camera's motion."""
        moments = self._moments[:window].copy()
        views = xyxy_to_cxcywh(moments["view"])
        tracklets.move_boxes(views, to_scene)
        moments["view"] = cxcywh_to_xyxy(views)
        frame = self._seen["moment"]["position"].astype(np.int64) - self.start
        seen = self._seen[: frame.searchsorted(window)].copy()
        tracklets.move_observations(seen, to_scene[frame[: len(seen)]])
        known = self._paths[: self._paths["position"].searchsorted(self.start + window)]
        known = known[known["origin"].argsort(kind="stable")]
        paths, frame = np.empty(len(known), tracklets.PATH_POINT), known["position"] - self.start
        for name in PATH_COLUMNS:
            paths[name] = known[name]
        paths["time"] = np.concatenate([moments["time"], self._path_times])[frame]
        boxes = paths["box"].copy()
        tracklets.move_boxes(
            boxes, np.where(frame[:, None] < 0, STILL_CAMERA, to_scene[frame % window])
        )
        paths["box"] = boxes
        return moments, seen, paths

    def _forget(self, count: int, taken: int, to_picture: Floats) -> None:
        shots = self._frames["shot"][:count]
        for shot in np.unique(shots):
            tracklets.move_tracklets(
                self.tracks, to_picture[np.flatnonzero(shots == shot)[-1]], shot
            )
        self._path_times = np.concatenate([self._path_times, self._moments["time"][:count]])[
            -PATH_FRAMES:
        ]
        self.start += count
        self._frames, self._moments = self._frames[count:], self._moments[count:]
        self._seen, self._appearances = self._seen[taken:], self._appearances[taken:]
        self._paths = self._paths[self._paths["position"].searchsorted(self.start - PATH_FRAMES) :]


def _poses(frames: Array) -> tuple[Floats, Floats]:
    """(N, 6) maps to each picture from its shot's last picture before these frames, and back."""
    poses = np.tile(np.eye(3), (len(frames), 1, 1))
    poses[:, :2] = frames["camera"].reshape(-1, 2, 3)
    if (frames["camera"] != STILL_CAMERA).any():
        latest: dict[int, Floats] = {}
        for pose, shot in zip(poses, frames["shot"].tolist(), strict=True):
            if shot in latest:
                pose[:] = pose @ latest[shot]
            latest[shot] = pose
    forwards, backwards = (each[:, :2].reshape(-1, 6) for each in (poses, np.linalg.inv(poses)))
    return np.ascontiguousarray(forwards), np.ascontiguousarray(backwards)
