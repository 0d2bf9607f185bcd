"""The scheduler learned by reinforcement: detect now, halve the interval, or keep it."""

from __future__ import annotations

import math
import os

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.core.resample import crop
from fasttrack.keyframes.learned import load_network
from fasttrack.keyframes.scene import Scene
from fasttrack.keyframes.schedulers import SHORTEST_SHARE, Scheduler

DETECT, SHORTEN, KEEP = range(3)
SIGNS = 7
# Motion is looked for on this grid, where a grey level must change by this much to count.
MOTION_GRID, MOTION_LEVELS = (48, 36), 20.0
# A box also explains motion this many cells outside it, where its object just was.
MOTION_MARGIN = 0.7
# A few changed cells are noise, even if nothing else moves.
NOISE_CELLS = 3
# An object of less than about 0.3 confidence explains no motion.
MIN_EXPLAINING_WEIGHT = 0.1
# Stray motion is averaged over about two frames, as single cells flicker.
STRAY_RATE = 0.5


class Lookout:
    """Gathers signs that the objects have gone stale since the last keyframe."""

    def __init__(self) -> None:
        self._picture: Floats32 | None = None
        self._first_mass = self._least_stray = self._stray = self._excess_sum = 0.0

    def signs(self, scene: Scene, frame: Array, age: int) -> list[float]:
        """`SIGNS` numbers, on each frame in turn. Mass is the sum of squared confidences."""
        objects, weight = scene.objects, np.square(scene.latest.confidence)
        mass = float(weight.sum())
        moving, stray = self._motion(frame, objects.box, weight)
        if age == 1:
            self._first_mass, self._excess_sum = mass, 0.0
            self._least_stray = self._stray = stray
        self._stray += STRAY_RATE * (stray - self._stray)
        self._least_stray = min(self._least_stray, self._stray)
        # What was astray on the keyframe is nothing that the detector knows, so only more counts.
        excess = self._stray - self._least_stray
        self._excess_sum += excess
        unit = self._first_mass + 0.5
        resized = np.abs(objects.box[:, 2] / objects.anchor[:, 2] - 1)
        return [
            (self._first_mass - mass) / unit,
            float((1 - objects.score) @ weight) / unit,
            float(resized @ weight) / unit,
            math.sqrt(moving),
            self._least_stray,
            math.sqrt(excess),
            math.sqrt(self._excess_sum / age),
        ]

    def _motion(self, frame: Array, box: Floats, weight: Floats) -> tuple[float, float]:
        """The share of the picture that changes, and the share of that which no object explains."""
        height, width = frame.shape[:2]
        previous, self._picture = self._picture, crop(frame, (0, 0, width, height), MOTION_GRID)[1]
        if previous is None:
            return 0.0, 0.0
        changed = np.abs(self._picture - previous) > MOTION_LEVELS
        count = np.count_nonzero(changed)
        x_scale, y_scale = MOTION_GRID[0] / width, MOTION_GRID[1] / height
        for (x, y, w, h), explains in zip(box.tolist(), weight.tolist(), strict=True):
            if explains > MIN_EXPLAINING_WEIGHT:
                changed[_cells(y * y_scale, h * y_scale), _cells(x * x_scale, w * x_scale)] = False
        return count / changed.size, np.count_nonzero(changed) / (count + NOISE_CELLS)


def _cells(centre: float, size: float) -> slice:
    reach = size / 2 + MOTION_MARGIN
    return slice(max(round(centre - reach), 0), max(round(centre + reach), 0))


class PolicyScheduler(Scheduler):
    """Takes the most likely action of the policy in ``path``."""

    def __init__(self, base_interval: int, path: str | os.PathLike[str]) -> None:
        super().__init__(base_interval)
        self.network = load_network(path, "scheduler")
        self.lookout = Lookout()

    def is_due(self, scene: Scene, frame: Array) -> bool:
        # Also on a frame that is due anyway, so that the lookout misses no picture.
        self._signs = self.lookout.signs(scene, frame, self.age + 1)
        return super().is_due(scene, frame)

    def revise(self, scene: Scene, frame: Array) -> float:
        if self.age < SHORTEST_SHARE * self.base_interval:
            return self.interval
        state = np.array([[self.age, self.interval, self.base_interval, *self._signs]], np.float32)
        action = self.network(state)[0].argmax()
        return 0.0 if action == DETECT else self.interval / (2 if action == SHORTEN else 1)
