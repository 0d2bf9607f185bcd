"""A tracker for the experiments of the GOT-10k toolkit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from fasttrack.core.arrays import Floats, FrameLike
from fasttrack.core.extras import require
from fasttrack.core.geometry import xywh_to_xyxy, xyxy_to_xywh
from fasttrack.trackers.registry import create_tracker

if TYPE_CHECKING:
    from got10k.trackers import Tracker
else:
    Tracker = require("got10k.trackers", "got10k").Tracker


class GOT10kTracker(Tracker):
    """The tracker called `tracker`, on PIL images and x, y, width, height boxes."""

    def __init__(self, tracker: str = "kcf", *, name: str | None = None, **options: Any) -> None:
        # The toolkit reuses stored results by name, so other options need another name.
        settings = "".join(f"-{key}={value}" for key, value in sorted(options.items()))
        default_name = f"fasttrack-{tracker}{settings}".replace("/", "_")
        super().__init__(name or default_name, is_deterministic=True)
        self.tracker = create_tracker(tracker, **options)

    def init(self, image: FrameLike, box: ArrayLike) -> None:
        """Start on the box."""
        self.tracker.init(image, xywh_to_xyxy(box))

    def update(self, image: FrameLike) -> Floats:
        """The box on the next image."""
        return xyxy_to_xywh(self.tracker.update(image).xyxy)
