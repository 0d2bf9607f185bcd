"""What the long-term tracker knows about its target's looks, and about what resembles it."""

from __future__ import annotations

import numpy as np

from fasttrack.core.arrays import Floats, Floats32
from fasttrack.matching.siamese import KERNEL_CELLS

# The first template is the only one known to be right, so it keeps this share of the kernel.
FIRST_SHARE = 0.3
# The running mean forgets a look within about five templates.
RECENT_RATE = 0.4
# Enough for the sides of one object, and they bound the memory.
MAX_LOOKS = 8
MAX_LOOK_ALIKES = 8
# A look that has at least this cosine with a stored one adds nothing.
SAME_LOOK = 0.85


class RunningKernel:
    """A network's features of the first template, of the recent ones, and a blend of the two."""

    def __init__(self, kernel: Floats32) -> None:
        self.first = self.recent = self.blend = kernel

    def learn(self, kernel: Floats32) -> None:
        """Take in a template that surely shows the target."""
        self.recent = self.recent + RECENT_RATE * (kernel - self.recent)
        self.blend = self.recent + FIRST_SHARE * (self.first - self.recent)


class Memory:
    """A fixed number of templates, each a Siamese kernel with a colour signature.

    Attributes:
        kernel: A blend of the first template and the recent ones, to search with.
    """

    def __init__(self, kernel: Floats32, colours: Floats) -> None:
        self.kernel, self._running = kernel, RunningKernel(kernel)
        self.first_and_recent = kernel.repeat(2, axis=0)
        self._recent_colours = colours
        self._looks, self._colours = [kernel], [colours]
        self._look_alikes: list[Floats32] = []

    def kernels_for(self, look: Floats32) -> Floats32:
        """A target that returns may look as it did last, or as in the nearest stored template."""
        nearest = max(self._looks, key=lambda stored: _cosine(look, stored))
        return np.concatenate([self.first_and_recent[1:], nearest])

    def learn(self, kernel: Floats32, colours: Floats) -> None:
        """Take in a template that surely shows the target."""
        self._running.learn(kernel)
        self.kernel, self._recent_colours = _unit_cells(self._running.blend), colours
        recent = _unit_cells(self._running.recent)
        self.first_and_recent = np.concatenate([self._running.first, recent])
        cosines = [_cosine(kernel, look) for look in self._looks]
        if max(cosines) >= SAME_LOOK:
            return
        if len(self._looks) == MAX_LOOKS:
            # Replacing the nearest keeps the stored looks varied. The first always stays.
            nearest = 1 + int(np.argmax(cosines[1:]))
            del self._looks[nearest], self._colours[nearest]
        self._looks.append(kernel)
        self._colours.append(colours)

    def learn_look_alike(self, kernel: Floats32) -> None:
        """Remember something that was seen beside the target, and so is not the target."""
        others = [other for other in self._look_alikes if _cosine(kernel, other) < SAME_LOOK]
        self._look_alikes = [*others, kernel][-MAX_LOOK_ALIKES:]

    def colour_match(self, colours: Floats) -> float:
        """How well a signature agrees with the nearest remembered one, in 0..1."""
        return max(float(colours @ known) for known in (self._recent_colours, *self._colours))

    def resemblance(self, kernel: Floats32) -> tuple[float, float]:
        """The cosine with the nearest look of the target, and with the nearest look-alike."""
        target = max(_cosine(kernel, look) for look in (self.kernel, *self._looks))
        return target, max((_cosine(kernel, other) for other in self._look_alikes), default=0.0)


def _unit_cells(kernel: Floats32) -> Floats32:
    return kernel / (np.linalg.norm(kernel, axis=1, keepdims=True) + 1e-6)  # type: ignore[no-any-return]


def _cosine(a: Floats32, b: Floats32) -> float:
    return float(np.vdot(a, b)) / KERNEL_CELLS**2
