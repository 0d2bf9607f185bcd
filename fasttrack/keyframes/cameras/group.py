"""Watching several cameras with one detector, shared by need."""

from __future__ import annotations

import math
import os
from collections.abc import Generator, Iterable
from copy import deepcopy
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from time import monotonic
from typing import Any

import numpy as np

from fasttrack.core.detections import Detections
from fasttrack.core.interrupts import take
from fasttrack.core.protocols import Detector
from fasttrack.detectors.base import NetworkDetector
from fasttrack.detectors.loading import DEFAULT_DETECTOR
from fasttrack.detectors.looking import Look
from fasttrack.io.sources import Source, locate, source_name
from fasttrack.io.step import Step
from fasttrack.io.video import VideoReader, check_reading, patience_seconds
from fasttrack.keyframes.cameras.feed import Delivery, Feed, Feeder
from fasttrack.keyframes.cameras.sharing import DetectorBudget
from fasttrack.keyframes.video_detector import VideoDetector

# A group decides by itself when the detector runs, and never waits for a later frame.
_UNSUITED_OPTIONS = ("offline", "realtime", "fps")


class CameraGroup:
    """Finds and follows objects on several feeds at once, and yields ``(feed, step)``.

    Each feed has its own tracks and ids, and its steps come in order. When the detector cannot
    serve every feed, the one whose keyframe is most overdue goes first and the rest go on
    tracking. A feed that is down is tried again in the background and delays no other.

    Args:
        sources: URLs or camera numbers. A file among them is read whole, in the time left over.
        detector: As for `VideoDetector`. It is loaded once, and called on the caller's thread.
        start: Each feed's first frame.
        stop: The frame before which each feed ends.
        source_fps: Replaces the sources' own rates and timestamps.
        reconnect: Whether to keep trying a feed that is down, or for how many seconds.
        max_lag: A live frame that has waited this many seconds is dropped.
        **options: `VideoDetector`'s other arguments, except `offline`, `realtime` and `fps`.

    Attributes:
        feeds: A `Feed` for each source, in order.

    Raises:
        FileNotFoundError: A source names a file that does not exist.
        ValueError: There is no source, or an option is wrong.

    Examples:
        >>> import tempfile
        >>> import numpy as np
        >>> from fasttrack import Detections
        >>> from fasttrack.io.images import write_image
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for number in range(2):
        ...         write_image(f"{folder}/{number}.png", np.zeros((48, 64), np.uint8))
        ...     cameras = CameraGroup([folder, folder], lambda frame: Detections([[8, 8, 24, 24]]))
        ...     sorted((feed.position, step.index) for feed, step in cameras)
        [(0, 0), (0, 1), (1, 0), (1, 1)]
    """

    def __init__(
        self,
        sources: Iterable[Source],
        detector: str | os.PathLike[str] | Detector = DEFAULT_DETECTOR,
        *,
        start: int = 0,
        stop: int | None = None,
        source_fps: float | None = None,
        reconnect: bool | float = True,
        max_lag: float = 0.3,
        **options: Any,
    ) -> None:
        if isinstance(sources, str | int | os.PathLike):
            raise TypeError("sources is a list of URLs or camera numbers; put one in a list too")
        self._sources = [locate(source) for source in sources]
        if not self._sources:
            raise ValueError("a camera group needs at least one source")
        if unsuited := [name for name in _UNSUITED_OPTIONS if options.get(name)]:
            raise ValueError(
                f"{unsuited[0]} has no use with several cameras, which share a detector"
            )
        check_reading(start, stop, source_fps, reconnect, max_lag)
        self._patience_s = patience_seconds(reconnect)
        self._open = partial(
            VideoReader,
            start=start,
            stop=stop,
            fps=source_fps,
            reconnect=reconnect,
            max_lag=max_lag,
        )
        videos = _video_detectors(len(self._sources), detector, options)
        self.feeds = [
            Feed(position, source_name(source), video)
            for position, (source, video) in enumerate(zip(self._sources, videos, strict=True))
        ]
        self._region = options.get("region")
        self._feeders: list[Feeder] | None = None
        self._inbox: SimpleQueue[Delivery | Feeder] = SimpleQueue()
        self._is_closed = False

    def __iter__(self) -> Generator[tuple[Feed, Step], None, None]:
        """Connect, and yield until every feed has ended, the loop is left or `close` is called."""
        if self._feeders is not None:
            raise RuntimeError("a camera group is iterated once; make a new one to watch again")
        self._feeders = [self._start(feed) for feed in self.feeds]
        budget = DetectorBudget()
        try:
            while not (self._is_closed or all(feed.has_ended for feed in self.feeds)):
                news = [take(self._inbox)]
                news += [self._inbox.get() for _ in range(self._inbox.qsize())]
                if self._is_closed:
                    return
                for item in news:
                    if isinstance(item, Feeder):
                        item.feed.has_ended = True
                yield from self._round(
                    [item for item in news if isinstance(item, Delivery)], budget
                )
        finally:
            self.close()

    def close(self) -> None:
        """Hang up on every feed and end the iteration. Any thread may call it."""
        self._is_closed = True
        for feeder in self._feeders or ():
            feeder.close()
            self._inbox.put(feeder)

    def _start(self, feed: Feed) -> Feeder:
        source = self._sources[feed.position]
        patience_s = 0.0 if isinstance(source, Path) else self._patience_s
        return Feeder(feed, partial(self._open, source), patience_s, self._inbox)

    def _round(
        self, deliveries: list[Delivery], budget: DetectorBudget
    ) -> Generator[tuple[Feed, Step], None, None]:
        """One frame of each feed that has one."""
        arrivals = [item.arrival for item in deliveries if item.arrival is not None]
        budget.start_round(monotonic(), min(arrivals, default=math.inf))
        for delivery in sorted(deliveries, key=_need, reverse=True):
            feeder, (index, seconds, frame), arrival, wall_clock = delivery
            feed, started = feeder.feed, monotonic()
            if arrival is None and budget.is_behind(started):
                self._inbox.put(delivery)  # A file can wait.
                continue
            feeder.ask_for_next()
            may_detect = budget.allows_call(started)
            found = feed.video.update(frame, time=seconds, detect=None if may_detect else False)
            if feed.video.is_keyframe:
                budget.charge(started, monotonic())
            feed.wall_clock = wall_clock
            step = Step(index, seconds, frame, found, feed.video.is_keyframe, source=feed.reader)
            step.detector = Look(feed.video.detector, self._region)
            yield feed, step


def _video_detectors(
    count: int, detector: str | os.PathLike[str] | Detector, options: dict[str, Any]
) -> list[VideoDetector]:
    """One for each feed, around one loaded detector. A scheduler that was given is copied."""
    first = VideoDetector(detector, **deepcopy(options))
    options = options | {"classes": None}  # The loaded detector keeps to them already.
    _warm_up(first.detector, options)
    return [first, *(VideoDetector(first.detector, **deepcopy(options)) for _ in range(count - 1))]


def _warm_up(detector: Detector, options: dict[str, Any]) -> None:
    """Pay for what is loaded on first use now, before frames are waiting."""
    frame = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    if isinstance(detector, NetworkDetector):  # A user's function sees only real frames.
        detector(frame)
    whole_frame: dict[str, Any] = deepcopy(options) | {"region": None, "crops": False}
    video = VideoDetector(lambda _: Detections([[16, 16, 64, 64]]), **whole_frame)
    for detect in (True, False, True):
        video.update(frame, detect=detect)


def _need(delivery: Delivery) -> float:
    video = delivery.feeder.feed.video
    return video.urgency if video.keyframe_count else math.inf
