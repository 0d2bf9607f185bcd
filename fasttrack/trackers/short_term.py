"""Trackers that search near the last box, and that can also run as a group."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import Array, Floats, FrameLike, Ints
from fasttrack.core.geometry import as_box
from fasttrack.core.protocols import TrackerBackend
from fasttrack.core.track import Track
from fasttrack.trackers.base import BaseTracker, check_rate

_ONLY_ROW = np.zeros(1, np.int64)


def correct_targets(
    backend: TrackerBackend, frame: Array, xyxy: Floats, rows: Ints, rate: float | None
) -> None:
    """Do what `ShortTermTracker.correct` describes, for checked boxes of shape (N, 4)."""
    check_rate(rate)
    if rate is None:
        pairs = zip(xyxy, rows.tolist(), strict=True)
        is_known = np.array([backend.recognises(frame, box, row) for box, row in pairs], bool)
        backend.start(frame, xyxy[~is_known], rows[~is_known])
        backend.correct(frame, xyxy[is_known], rows[is_known], 0.0)
    elif rate == 1:
        backend.start(frame, xyxy, rows)
    else:
        backend.correct(frame, xyxy, rows, rate)


class ShortTermTracker(BaseTracker):
    """One target of a `TrackerBackend`. The options are plain data, and are stored."""

    STATE_VERSION = 2

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._options = options
        self._backend = self.create_backend(**options)

    @staticmethod
    @abstractmethod
    def create_backend(*args: Any, **options: Any) -> TrackerBackend:
        """The backend for the constructor's options, with no targets."""

    def correct(self, frame: FrameLike, xyxy: ArrayLike, rate: float | None = None) -> None:
        """Move to a box known to be right.

        Args:
            frame: The picture that the box is on.
            xyxy: The box.
            rate: How far the model moves towards the appearance in that box, from 0 (it is kept)
                to 1 (it starts afresh). By default it is kept if it recognises the target there,
                and otherwise starts afresh.

        Raises:
            ValueError: The box is not usable, or `rate` is outside 0..1.
            RuntimeError: `init` has not been called.
        """
        with self._lock:
            self._require_init()
            image = self._next_frame(frame)
            correct_targets(self._backend, image, as_box(xyxy, image.shape)[None], _ONLY_ROW, rate)

    def _init(self, frame: Array, xyxy: Floats) -> None:
        self._backend.start(frame, xyxy[None], _ONLY_ROW)

    def _update(self, frame: Array) -> Track:
        table = self._backend.update(frame, None)
        return Track(table[0, :4], table.item(4), table.item(5) > 0)

    def _rescale(self, x_factor: float, y_factor: float) -> None:
        self._backend.rescale(x_factor, y_factor)

    def _stored(self) -> dict[str, Any]:
        return super()._stored() | {"_backend": self._backend.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._backend = self.create_backend(**self._options)
        self._backend.restore(state["_backend"])
