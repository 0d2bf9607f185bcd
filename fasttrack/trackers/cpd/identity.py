"""Tells the target from others of its kind, by galleries of descriptors."""

from __future__ import annotations

import math

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.models.descriptor import DIMENSIONS, TEXTURE_DIMENSIONS, Descriptor
from fasttrack.trackers.cpd.stored import Stored

# These bound the memory. More descriptors of either kind gain nothing.
MAX_POSITIVES, MAX_NEGATIVES = 16, 32
# The tracker joins both of the descriptor's vectors, and colour has this share of a similarity.
COLOUR_SHARE = 0.42
# Unrelated things are about this similar.
UNRELATED = 0.3
# A new view of a target is typically this like the stored ones.
TYPICAL_LIKENESS = 0.85
# What is less similar than this to an object that the user refused is not that object.
REFUSED_SIMILARITY = 0.6


class Gallery(Stored):
    """A bounded set of descriptors. When it is full, a new one replaces its nearest neighbour.

    Attributes:
        vectors: Unit rows.
        pinned: How many of them a user gave. They come first, and only give way to each other.
    """

    STORED = ("vectors", "pinned")

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.vectors: Floats32 = np.empty((0, DIMENSIONS + TEXTURE_DIMENSIONS), np.float32)
        self.pinned = 0

    def __len__(self) -> int:
        return len(self.vectors)

    def add(self, vector: Floats32, pin: bool = False) -> None:
        """Store a descriptor. Pinned and other ones each have room for `capacity`."""
        start, stop = (0, self.pinned) if pin else (self.pinned, len(self))
        if stop - start < self._capacity:
            self.vectors = np.insert(self.vectors, stop, vector, axis=0)
            self.pinned += pin
        else:
            self.vectors[start + (self.vectors[start:stop] @ vector).argmax()] = vector

    def forget_nearer(self, vector: Floats32) -> bool:
        """Drop what is nearer to `vector` than to any pinned descriptor. True if anything was."""
        pinned = self.vectors[: self.pinned]
        kept = self.vectors @ vector <= (self.vectors @ pinned.T).max(axis=1, initial=-1)
        kept[: self.pinned] = True
        self.vectors = self.vectors[kept]
        return not kept.all()

    def nearest(self, vector: Floats32, only_pinned: bool = False) -> float:
        """The highest similarity to a stored descriptor, or -1 if there is none."""
        vectors = self.vectors[: self.pinned] if only_pinned else self.vectors
        return float((vectors @ vector).max()) if len(vectors) else -1.0


class Identity(Stored):
    """Descriptors of the target and of other objects."""

    STORED = ("positives", "negatives")

    def __init__(self, descriptor: Descriptor) -> None:
        self._descriptor = descriptor
        self.positives, self.negatives = Gallery(MAX_POSITIVES), Gallery(MAX_NEGATIVES)

    def describe(self, frame: Array, xyxy: Floats) -> Floats32:
        """The descriptor of one box, or of each of several."""
        colour, texture = self._descriptor.with_texture(frame, xyxy.reshape(-1, 4))
        vectors = np.hstack([COLOUR_SHARE**0.5 * colour, (1 - COLOUR_SHARE) ** 0.5 * texture])
        return vectors[0] if xyxy.ndim == 1 else vectors

    def compare(self, vector: Floats32) -> tuple[float, float, float]:
        """Likeness to the colours of the user's nearest view, to all views, and to others."""
        other = max(self.negatives.nearest(vector), UNRELATED)
        if not len(views := self.positives.vectors):
            return TYPICAL_LIKENESS, TYPICAL_LIKENESS, other
        cosines, mean = views @ vector, views.sum(axis=0)
        first = cosines[: self.positives.pinned or 1].argmax()
        colour = float(views[first, :DIMENSIONS] @ vector[:DIMENSIONS]) / COLOUR_SHARE
        # The mean view is the steadier, and the nearest one knows more poses.
        likeness = (float(mean @ vector) / math.sqrt(mean @ mean) + float(cosines.max())) / 2
        return colour, likeness, other

    def is_ruled_out(self, vector: Floats32) -> bool:
        """Whether it is nearer to an object that the user refused than to the target."""
        refused = self.negatives.nearest(vector, only_pinned=True)
        return refused > REFUSED_SIMILARITY and refused > self.positives.nearest(vector)
