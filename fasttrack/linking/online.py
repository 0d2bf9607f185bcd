"""Linking as the frames come: one assignment on each keyframe."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32, Ints
from fasttrack.linking import reporting, smoother, tracklets
from fasttrack.linking.model import Ids, Pairs, TrackModel, thresholds
from fasttrack.linking.pairs import find_pairs
from fasttrack.linking.scene import Scene
from fasttrack.linking.table import NO_PATHS, as_columns, from_columns


class Links(NamedTuple):
    """What a keyframe did to the table of tracks.

    Attributes:
        sources: The old row of each track, or -1 for a new one.
        owners: The row of the track that each detection now belongs to.
    """

    sources: Ints
    owners: Ints


class OnlineLinker:
    """The tracks of one video. Call `advance` on each frame, and then `link` on a keyframe.

    Args:
        model: The track model.
        memory: The seconds for which a track that is not detected may come back.
        min_confidence: A track is reported only if its peak confidence reaches this.

    Attributes:
        tracks: A table of tracklets, in the latest picture's pixels.
    """

    def __init__(
        self, model: TrackModel, memory: float, min_confidence: float | None = None
    ) -> None:
        self.model, self.memory = model, memory
        self._thresholds = thresholds(min_confidence)
        self.scene = Scene(memory)
        self.tracks: Array = np.empty(0, tracklets.TRACKLET)
        self._appearances: Floats32 = np.empty((0, 0), np.float32)

    def advance(
        self,
        time: float,
        shot: int = 0,
        size: Sequence[float] | None = None,
        camera: Floats | None = None,
    ) -> None:
        """Go to a later frame of that (width, height), to which the 2x3 `camera` maps the last."""
        self.scene.advance(time, shot, size, camera)
        if camera is not None:
            tracklets.move_tracklets(self.tracks, camera, shot)

    def link(
        self,
        xyxy: Floats,
        confidence: Floats,
        class_id: Ints,
        appearances: Floats32 | None = None,
        paths: Array = NO_PATHS,
    ) -> Links:
        """Give each of this frame's detections to a track.

        Args:
            xyxy: (N, 4) boxes, none of them empty.
            confidence: (N,) on any scale.
            class_id: (N,) classes.
            appearances: (N, D) unit descriptors, or zeros for boxes that have none.
            paths: Where trackers have carried the tracks' last detections.
        """
        seen = self.scene.observe(xyxy, confidence, class_id)
        if len(paths):
            tracklets.note_rests(self.tracks, paths)
        if appearances is None:
            appearances = np.empty((len(seen), 0), np.float32)
        else:
            seen["has_appearance"] = appearances.any(axis=1)
            if not self._appearances.shape[1]:
                self._appearances = np.zeros((len(self.tracks), appearances.shape[1]), np.float32)
        fresh, looks = tracklets.started(seen, appearances)
        rows, columns, features = find_pairs(
            self.tracks, self._appearances, fresh, looks, paths, np.inf, self.memory, 0
        )
        chosen = self.model.choose(Pairs(self.tracks, fresh, rows, columns, features))
        self.tracks, self._appearances, sources, owners = tracklets.regroup(
            self.tracks,
            self._appearances,
            len(seen),
            rows,
            columns,
            chosen,
            self.scene.moment,
            self.memory,
        )
        tracklets.absorb(self.tracks, self._appearances, seen, appearances, owners, None)
        return Links(sources, owners)

    def estimate(self, paths: Array = NO_PATHS) -> tuple[Array, Floats]:
        """The places of the tracks that may be on this frame, and their cxcywh and quality."""
        places = smoother.present_places(self.tracks, self.scene.moment, paths)
        return places, self.model.settle(places)

    def report(self, places: Array, settled: Floats, ids: Ids) -> Array:
        """A `RESULT` row for each of those that is likely enough, in order of id."""
        return reporting.report(places, settled, self.tracks, self.tracks, ids, *self._thresholds)

    def state(self) -> dict[str, Any]:
        """All that it remembers, as plain data for `restore`."""
        return {
            "scene": self.scene.state(),
            "tracks": as_columns(self.tracks),
            "appearances": self._appearances.copy(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.scene.restore(state["scene"])
        self.tracks = from_columns(state["tracks"], tracklets.TRACKLET)
        self._appearances = np.array(state["appearances"], np.float32)
