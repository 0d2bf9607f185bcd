"""The scheduler learned by reinforcement: detect now, halve the interval, or keep it."""

from __future__ import annotations

import os

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.core.resample import crop
from fasttrack.keyframes.learned import load_network
from fasttrack.keyframes.scene import Scene
from fasttrack.keyframes.schedulers import Scheduler

DETECT, SHORTEN, KEEP = range(3)
SIGNS = 13
# The usual amount of confidence in view is averaged over about this many frames.
USUAL_MASS_FRAMES = 200
# Motion is looked for on this grid, where a grey level must change by this much to count.
MOTION_GRID, MOTION_LEVELS = (64, 48), 20.0

_COLUMNS = (np.arange(MOTION_GRID[0]) + 0.5) / MOTION_GRID[0]
_ROWS = (np.arange(MOTION_GRID[1]) + 0.5) / MOTION_GRID[1]


class Lookout:
    """Gathers signs that the objects have gone stale since the last keyframe."""

    def __init__(self) -> None:
        self._usual_mass = 0.0
        self._frames = 0
        self._picture: Floats32 | None = None
        self._first_mass = self._loss_sum = self._first_stray = self._stray_sum = 0.0

    def signs(self, scene: Scene, frame: Array, age: int) -> list[float]:
        """`SIGNS` numbers, on each frame in turn. Mass is the sum of squared confidences."""
        objects, weight = scene.objects, np.square(scene.latest.confidence)
        mass = float(weight.sum())
        self._frames += 1
        self._usual_mass += (mass - self._usual_mass) / min(self._frames, USUAL_MASS_FRAMES)
        moving, stray = self._motion(frame, scene.latest.xyxy[weight > 0.1])
        if age == 1:
            self._first_mass, self._first_stray = mass, stray
            self._loss_sum = self._stray_sum = 0.0
        unit = self._usual_mass + 0.5
        loss = (self._first_mass - mass) / unit
        self._loss_sum += loss
        self._stray_sum += stray
        speed = np.abs(objects.velocity / objects.box[:, 2:]).sum(axis=1)
        resized = np.abs(objects.box[:, 2] / objects.anchor[:, 2] - 1)
        facts = (1 - objects.score, 1 - objects.trust, speed, resized, objects.hits == 1)
        return [
            loss,
            loss - self._loss_sum / age,
            mass / unit,
            *(np.array(facts) @ weight / unit).tolist(),
            float(scene.latest.confidence.sum() - mass) / unit,
            moving,
            stray,
            stray - self._first_stray,
            stray - self._stray_sum / age,
        ]

    def _motion(self, frame: Array, xyxy: Floats) -> tuple[float, float]:
        """The share of the picture that changes, and the share of that which no object explains."""
        height, width = frame.shape[:2]
        previous, self._picture = self._picture, crop(frame, (0, 0, width, height), MOTION_GRID)[1]
        if previous is None:
            return 0.0, 0.0
        changed = np.abs(self._picture - previous) > MOTION_LEVELS
        x1, y1, x2, y2 = (xyxy / (width, height, width, height)).T[:, :, None]
        across = (x1 - 0.01 < _COLUMNS) & (x2 + 0.01 > _COLUMNS)
        down = (y1 - 0.01 < _ROWS) & (y2 + 0.01 > _ROWS)
        covered = down.T.astype(np.float32) @ across.astype(np.float32) > 0
        count = np.count_nonzero(changed)
        return count / changed.size, np.count_nonzero(changed > covered) / (count + 5)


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
        state = np.array([[self.age, self.interval, self.base_interval, *self._signs]], np.float32)
        action = self.network(state)[0].argmax()
        return 0.0 if action == DETECT else self.interval / (2 if action == SHORTEN else 1)
