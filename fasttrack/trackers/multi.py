"""Following many targets at once."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import FrameLike
from fasttrack.core.detections import Detections
from fasttrack.core.frames import as_frame
from fasttrack.core.geometry import as_box
from fasttrack.core.state import Versioned
from fasttrack.trackers.group import TrackerGroup


class MultiTracker(Versioned):
    """Follows many targets, each known by an integer id, and moves them all in one call.

    Args:
        tracker: "kcf", "kcf-fast", "siamfc" or "nano".
        exclusive: Never report one object for two targets: the one with the weaker claim is not
            visible until it finds an object of its own. Targets that are added together on
            overlapping boxes may go on overlapping.
        **options: For that kind of tracker, such as ``threads``.

    Raises:
        ValueError: The tracker is unknown.

    Examples:
        >>> import numpy as np
        >>> frame = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
        >>> many = MultiTracker()
        >>> many.add(frame, (10, 40, 50, 80)), many.add(frame, (90, 40, 130, 80))
        (1, 2)
        >>> found = many.update(np.roll(frame, 5, axis=1))
        >>> np.allclose(found.xyxy[:, 0], (15, 95), atol=2)
        True
    """

    STATE_VERSION = 2

    def __init__(self, tracker: str = "kcf", *, exclusive: bool = True, **options: Any) -> None:
        super().__init__()
        self._group = TrackerGroup(tracker, exclusive=exclusive, **options)
        self._ids: list[int] = []
        self._next_id = 1

    @property
    def ids(self) -> list[int]:
        """The targets' ids in the order of adding, which is the order of ``update``'s rows."""
        return list(self._ids)

    def __len__(self) -> int:
        return len(self._ids)

    def __contains__(self, tracker_id: object) -> bool:
        return tracker_id in self._ids

    def add(self, frame: FrameLike, xyxy: ArrayLike, tracker_id: int | None = None) -> int:
        """Start on one more target.

        Args:
            frame: A picture in BGR order.
            xyxy: The target's box on it.
            tracker_id: Its id. By default the next from 1 up.

        Returns:
            The target's id.

        Raises:
            ValueError: The box is not usable, the id is in use, or there are too many targets.
        """
        image = as_frame(frame)
        with self._lock:
            new_id = self._next_id if tracker_id is None else operator.index(tracker_id)
            if new_id in self._ids:
                raise ValueError(f"id {new_id} is in use; call correct() to move that target")
            self._group.add(image, as_box(xyxy, image.shape))
            self._ids.append(new_id)
            self._next_id = max(self._next_id, new_id + 1)
            return new_id

    def correct(
        self, frame: FrameLike, xyxy: ArrayLike, tracker_id: int, rate: float | None = None
    ) -> None:
        """Move a target to a box known to be right, as a single tracker's `correct` does.

        Args:
            frame: The picture that the box is on.
            xyxy: The box.
            tracker_id: The target.
            rate: From 0 (its model is kept) to 1 (it starts afresh). By default the model is kept
                if it recognises the target in the box, and otherwise starts afresh.

        Raises:
            KeyError: No target has that id.
            ValueError: The box is not usable, or `rate` is outside 0..1.
        """
        image = as_frame(frame)
        with self._lock:
            self._group.correct(image, as_box(xyxy, image.shape), self._row(tracker_id), rate)

    def remove(self, tracker_id: int) -> None:
        """Stop following a target.

        Args:
            tracker_id: The target.

        Raises:
            KeyError: No target has that id.
        """
        with self._lock:
            row = self._row(tracker_id)
            self._group.keep(np.arange(len(self._ids)) != row)
            del self._ids[row]

    def update(self, frame: FrameLike) -> Detections:
        """Find every target on the next frame.

        Args:
            frame: A picture in BGR order.

        Returns:
            One row for each target. One that is not ``visible`` keeps its last box.
        """
        with self._lock:
            table = self._group.update(frame)
            return Detections(
                table[:, :4],
                confidence=table[:, 4].copy(),
                tracker_id=self._ids,
                tracking_score=table[:, 4],
                visible=table[:, 5],
            )

    def _stored(self) -> dict[str, Any]:
        return {"ids": self.ids, "next_id": self._next_id, "group": self._group.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        self._group = TrackerGroup.from_state(state["group"])
        self._ids, self._next_id = list(state["ids"]), state["next_id"]

    def _row(self, tracker_id: int) -> int:
        try:
            return self._ids.index(tracker_id)
        except ValueError:
            raise KeyError(f"no target has id {tracker_id!r}") from None
