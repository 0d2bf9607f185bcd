"""The order in which the long-term tracker looks for a lost target, a few tiles a frame."""

from __future__ import annotations

import math

import numpy as np

from fasttrack.core.arrays import Array, Floats
from fasttrack.core.geometry import clip_xyxy
from fasttrack.matching.search import SAME_PEAK_IOU, Tile, Tiling
from fasttrack.trackers.cpd.appearance import best_peaks
from fasttrack.trackers.cpd.parameters import CPDParameters
from fasttrack.trackers.cpd.shape import overlap, searched_size
from fasttrack.trackers.cpd.stored import Stored
from fasttrack.trackers.cpd.verifier import Verification, Verifier
from fasttrack.trackers.views import central_region

# Sizes to search for, with the rough odds of each. The network bridges about 1.4x either way, so
# they cover 0.45x to 4.5x.
SCALE_ODDS = ((1, 1), (1.75, 0.25), (3, 0.06), (0.6, 0.2))
CENTRAL_ODDS = 0.6
# After a cut the allowance starts at the most, and falls by a factor with each frame. It falls
# faster once every tile has been read, since reading one again seldom finds more.
BURST_DECAY, SWEPT_BURST_DECAY = 0.92, 0.5
# A verification costs as much as 18,000 pixels, so only the best few of a frame get one.
SEARCH_CANDIDATES = 2


class Search(Stored):
    """Sweeps the central view and the whole frame, at several scales, over and over."""

    STORED = ("_sweeps", "_tiles_read", "_saved_pixels", "_burst_pixels")
    # Each sweep is a region, the target's (width, height), and the odds of finding it so.
    _sweeps: list[tuple[Floats, Floats, float]]

    def __init__(self, parameters: CPDParameters) -> None:
        self._parameters = parameters
        self.stop()

    @property
    def is_running(self) -> bool:
        """Whether it has been started since it was last stopped."""
        return bool(self._sweeps)

    def start(self, frame: Array, xyxy: Floats, first_size: Floats, after_cut: bool) -> None:
        """Plan the sweeps.

        Args:
            frame: The present one.
            xyxy: Where the target was last seen, at its usual size.
            first_size: Its width and height on the first frame.
            after_cut: The target may be anywhere, and already in view: spend more at first.
        """
        p, (height, width) = self._parameters, frame.shape[:2]
        size = xyxy[2:] - xyxy[:2]
        # Only the first box is known to be right, so lean on its aspect ratio.
        size = searched_size(np.sqrt(size * first_size * np.sqrt(size.prod() / first_size.prod())))
        whole = np.array([0.0, 0.0, width, height])
        self._sweeps = [(whole, scale * size, odds) for scale, odds in SCALE_ODDS]
        if Tiling(whole, size).tile_count > 1:
            central = clip_xyxy(central_region(xyxy, (width, height)), frame.shape)
            self._sweeps.append((central, size, CENTRAL_ODDS))
        self._tiles_read = [0] * len(self._sweeps)
        self._saved_pixels, self._burst_pixels = 0.0, float(p.most_pixels * after_cut)

    def stop(self) -> None:
        """Forget the plan."""
        self._sweeps = []
        self._tiles_read = []
        self._saved_pixels = self._burst_pixels = 0.0

    def advance(self, frame: Array, verifier: Verifier, known: Floats | None) -> list[Verification]:
        """Read the tiles that this frame affords, and verify their best candidates.

        A candidate on the box `known` is passed over: it is being verified already.
        """
        found = [place for tile in self._next_tiles() for place in verifier.scan(frame, tile)]
        if known is not None:
            found = [c for c in found if overlap(c.xyxy, known) < SAME_PEAK_IOU]
        best = best_peaks(found, SEARCH_CANDIDATES)
        return [verifier.verify_candidate(frame, candidate.xyxy) for candidate in best]

    def _next_tiles(self) -> list[Tile]:
        p, read = self._parameters, self._tiles_read
        earned = p.usual_pixels + self._burst_pixels
        self._saved_pixels = min(self._saved_pixels + earned, p.most_pixels)
        tilings = [Tiling(region, size) for region, size, _ in self._sweeps]
        is_swept = all(n >= tiling.tile_count for n, tiling in zip(read, tilings, strict=True))
        self._burst_pixels *= SWEPT_BURST_DECAY if is_swept else BURST_DECAY

        def due(index: int) -> float:
            # The quickest search repeats each sweep at a period of sqrt(cost / odds).
            tiling, odds = tilings[index], self._sweeps[index][2]
            cost = tiling.tile_count * tiling.tile_pixels
            return (read[index] / tiling.tile_count + 0.5) * math.sqrt(cost / odds)

        tiles = []
        # No tile is read twice on one frame.
        ends = [count + tiling.tile_count for count, tiling in zip(read, tilings, strict=True)]
        while waiting := [index for index, end in enumerate(ends) if read[index] < end]:
            index = min(waiting, key=due)
            tiling = tilings[index]
            if tiling.tile_pixels > self._saved_pixels:
                break
            self._saved_pixels -= tiling.tile_pixels
            tiles.append(tiling[read[index] % tiling.tile_count])
            read[index] += 1
        return tiles
