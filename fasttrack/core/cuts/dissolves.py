"""Dissolves, in which each frame is a blend of earlier and later ones, with weaker edges."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from fasttrack.core.cuts.similarity import colour_distance, edge_correlation, relit_colour_distance
from fasttrack.core.cuts.thumbnail import Thumbnail, find_blends, find_dips

LAGS = (4, 8, 12, 16, 24, 32, 48)  # Frames. One is near the length of any usual dissolve.
# From this many frames between pictures on, a dissolve has few of them, and larger steps.
SPARSE_GAP, SPARSE_LAGS, SPARSE_MAX_STEP = 1.5, (2, 3, 4, 6, 8, 12, 16, 24), 0.85
MIN_CHANGE = 10.0  # Mean gray levels between the ends of a span.
MIN_COLOURS = 0.05  # The ends of a span differ less in a pan than in nearly any dissolve.
MAX_RESIDUAL = 0.32  # A pan from sky to ground comes no closer to a blend.
MAX_COST = 1.25  # Energy ratio plus twice the residual; 0.5 for a dissolve between still scenes.
MIN_ENERGY_RATIO = 0.33  # No blend loses more of its edges; blur and a dip of exposure do.
POOR_RESIDUAL, COLOUR_PER_RESIDUAL = 0.26, 3.5  # A poorer blend needs other colours as well.
MAX_EDGE_CORRELATION = 0.2  # Above it the ends show one scene, in changing light.
# A blend as clean as this is a dissolve even if the two scenes share some edges.
CLEAN_RESIDUAL, CLEAN_ENERGY_RATIO, CLEAN_EDGE_CORRELATION = 0.12, 0.62, 0.32
ONSET_RESIDUAL, ONSET_ENERGY_RATIO = 0.2, 0.9  # Met about a third of the way through.

# Between two moving scenes no frame is a blend of others, but the edges still fade and come back.
DIP_LAGS = LAGS[1:-1]  # A shorter dip may be chance, and a longer one a pan to other ground.
DIP_ENERGY, DIP_VARIANCE = 0.65, 0.8  # Both are 0.5 in theory. Motion blur spares the variance.
MAX_MISFIT, COLOUR_PER_MISFIT = 0.16, 4.0  # A poorer fit needs more different colours.

MAX_STEP = 0.65  # With more of a span's change on one frame, it is a switch, as to infrared.
# The light changed, not the scene, if equal brightness leaves only this share of the other colours.
LIGHT_GAIN, RELIT_SHARE = 1.2, 0.25
FADE_GAIN, FADE_CORRELATION = 1.5, 0.5  # A fade dims brightness and contrast, and keeps the layout.
DEEP_FADE_GAIN = 2.2  # Only a fade dims both so much, whatever moves meanwhile.


class DissolveDetector:
    """Keeps the last thumbnails, and finds the frame on which a new scene has taken over."""

    def __init__(self) -> None:
        self.is_dissolving = False
        self._history: list[Thumbnail] = []
        self._shot_frames = 0
        self._lags: tuple[int, ...] = LAGS
        self._max_step = MAX_STEP

    def update(self, thumbnail: Thumbnail, gap: float) -> bool:
        """Take the thumbnail `gap` frames on. True once in a dissolve, after its middle."""
        self._lags, self._max_step = (
            (LAGS, MAX_STEP) if gap < SPARSE_GAP else (SPARSE_LAGS, SPARSE_MAX_STEP)
        )
        self._history.append(thumbnail)
        del self._history[: -LAGS[-1] - 1]
        self._shot_frames += 1
        self.is_dissolving = False
        lag = self._find_blend() or self._find_dip()
        if lag:
            # The rest of this dissolve must not count as another.
            self.is_dissolving, self._shot_frames = True, -lag // 2
        return lag > 0

    def restart(self) -> None:
        """Forget the frames so far, as after a cut."""
        self.is_dissolving, self._history, self._shot_frames = False, [], 0

    def state(self) -> dict[str, Any]:
        """All that it remembers, as plain data for `restore`."""
        return {
            "thumbnails": np.array([each.planes for each in self._history], np.uint8),
            "edge_energies": [each.edge_energy for each in self._history],
            "shot_frames": self._shot_frames,
            "is_dissolving": self.is_dissolving,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        self._history = list(map(Thumbnail, state["thumbnails"], state["edge_energies"]))
        self._shot_frames, self.is_dissolving = state["shot_frames"], state["is_dissolving"]

    def _find_blend(self) -> int:
        """The length of a span that blends two scenes, or 0. Sets `is_dissolving` at the onset."""
        blends = find_blends(self._history, self._lags, MIN_CHANGE, MAX_RESIDUAL)
        for lag, residual, ratio in blends:
            if ratio < MIN_ENERGY_RATIO:
                continue
            self.is_dissolving |= residual < ONSET_RESIDUAL and ratio < ONSET_ENERGY_RATIO
            is_clean = residual < CLEAN_RESIDUAL and ratio < CLEAN_ENERGY_RATIO
            if ratio + 2 * residual < MAX_COST and self._changes_scene(
                lag,
                COLOUR_PER_RESIDUAL * (residual - POOR_RESIDUAL),
                CLEAN_EDGE_CORRELATION if is_clean else MAX_EDGE_CORRELATION,
            ):
                return lag
        return 0

    def _find_dip(self) -> int:
        """The length of a span over which one scene's edges gave way to another's, or 0."""
        for lag, misfit in find_dips(self._history, DIP_LAGS, DIP_ENERGY, DIP_VARIANCE):
            colours = COLOUR_PER_MISFIT * misfit
            if misfit < MAX_MISFIT and self._changes_scene(lag, colours, MAX_EDGE_CORRELATION):
                return lag
        return 0

    def _changes_scene(self, lag: int, min_colours: float, max_edges: float) -> bool:
        """Whether the last `lag` frames lead gradually from one scene to another."""
        if lag >= self._shot_frames:
            return False
        span = self._history[-1 - lag :]
        first, last = span[0], span[-1]
        change, colours = last.change_from(first), colour_distance(first.planes, last.planes)
        return (
            change > MIN_CHANGE
            and colours >= max(min_colours, MIN_COLOURS)
            and edge_correlation(first.planes, last.planes) < max_edges
            and not _is_relit(first, last, colours)
            and max(new.change_from(old) for old, new in pairwise(span)) < self._max_step * change
        )


def _is_relit(first: Thumbnail, last: Thumbnail, colours: float) -> bool:
    """Under a moving camera, a fade or a new exposure has all the other marks of a dissolve."""
    dark, bright = sorted((first, last), key=lambda each: each.brightness)
    gain = bright.brightness / (dark.brightness + 1e-6)
    dimming = min(gain, bright.contrast / (dark.contrast + 1e-6))
    if dimming > DEEP_FADE_GAIN:
        return True
    if dimming > FADE_GAIN:
        grays = [each.planes.mean(axis=0).ravel() for each in (dark, bright)]
        if np.corrcoef(grays)[0, 1] > FADE_CORRELATION:
            return True
    return (
        gain > LIGHT_GAIN
        and relit_colour_distance(first.planes, last.planes) < RELIT_SHARE * colours
    )
