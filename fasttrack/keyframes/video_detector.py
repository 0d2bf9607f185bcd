"""A box, class and lasting id for every object on every frame, from a few detector calls."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from time import perf_counter
from typing import Any

from fasttrack.core.arrays import Array, FrameLike
from fasttrack.core.detections import Detections
from fasttrack.core.frames import as_frame
from fasttrack.core.protocols import Detector
from fasttrack.core.state import Versioned
from fasttrack.detectors import DEFAULT_DETECTOR, checked_detections, load_detector, merge_classes
from fasttrack.detectors.loading import ClassFilter
from fasttrack.io.run import Run
from fasttrack.io.step import Step
from fasttrack.keyframes import sources
from fasttrack.keyframes.aggregators import AGGREGATOR_NAMES, Aggregator, create_aggregator
from fasttrack.keyframes.crops import CropDetector
from fasttrack.keyframes.loop import KeyframeLoop, Totals
from fasttrack.keyframes.offline.driver import OfflineDriver
from fasttrack.keyframes.offline.frame_store import FrameStore
from fasttrack.keyframes.online import OnlineDriver
from fasttrack.keyframes.options import Options
from fasttrack.keyframes.realtime import RealtimeDriver
from fasttrack.keyframes.schedulers import (
    SCHEDULER_NAMES,
    PacedScheduler,
    Scheduler,
    create_scheduler,
)
from fasttrack.keyframes.tracks.manager import TrackManager
from fasttrack.keyframes.tracks.observing import checked_boxes

_Steps = Generator[Step, None, None]


class VideoDetector(Versioned):
    """Runs a detector on keyframes and tracks its objects in between.

    Args:
        detector: A name, a model file, or any callable from a frame to `Detections`.
        tracker: The name of the tracker that follows each object.
        scheduler: "fixed", "heuristic", "rl", a file from ``fasttrack train scheduler``, or a
            `Scheduler`.
        aggregator: "none", "rule", "lstm", a file from ``fasttrack train aggregator``, or an
            `Aggregator`.
        interval: The longest gap between keyframes. By default the gap follows the footage.
        confidence: Weaker objects are not reported.
        classes: The names or ids of the classes to keep; all by default.
        offline: `process` also uses the frames after each one. By default it does for files.
        realtime: The detector runs in the background and no frame waits for it.
        fps: Detect as often as this frame rate allows, in place of `scheduler` and `interval`.
        effort: The dial between cost and accuracy; detector calls are about proportional to it.
        memory: The seconds for which a hidden object keeps its id. A parked one keeps it longer.
        size: The longer side of the detector's input. For a function, it turns `crops` on.
        region: Watch only this xyxy part of the frame.
        crops: Also show the detector sharp crops of a frame much larger than its input. By
            default it does if the input's size is known.

    Raises:
        ValueError: An option is out of range, or a name is unknown.
        FileNotFoundError: The detector is neither a name nor a file.

    Examples:
        >>> import numpy as np
        >>> frames = np.zeros((3, 120, 160, 3), np.uint8)
        >>> frames[:, 30:80, 40:90] = 200
        >>> video = VideoDetector(lambda frame: Detections([[40, 30, 90, 80]], [0.9]))
        >>> [step.detections.tracker_id.tolist() for step in video.process(frames)]
        [[1], [1], [1]]
        >>> video.keyframe_count
        1
    """

    STATE_VERSION = 2

    def __init__(
        self,
        detector: str | os.PathLike[str] | Detector = DEFAULT_DETECTOR,
        tracker: str = "kcf",
        scheduler: str | os.PathLike[str] | Scheduler = "rl",
        aggregator: str | os.PathLike[str] | Aggregator = "lstm",
        interval: int | None = None,
        confidence: float = 0.4,
        *,
        classes: Sequence[str | int] | None = None,
        offline: bool | None = None,
        realtime: bool = False,
        fps: float | None = None,
        effort: float = 1.0,
        memory: float = 3.0,
        size: int | None = None,
        region: Sequence[float] | None = None,
        crops: bool | None = None,
    ) -> None:
        super().__init__()
        self._options = Options(
            tracker=tracker,
            scheduler=_located(scheduler, SCHEDULER_NAMES),
            aggregator=_located(aggregator, AGGREGATOR_NAMES),
            interval=interval,
            confidence=confidence,
            offline=offline,
            realtime=realtime,
            fps=fps,
            effort=effort,
            memory=memory,
            size=size,
            region=None if region is None else tuple(region),
            crops=crops,
        )
        self._new_parts(self._options.aggregator)
        # Last, so that a mistake above is reported before any download.
        self.detector = load_detector(detector, classes=classes, size=size)
        self.reset()

    @property
    def offline(self) -> bool | None:
        """The argument of that name; it may be changed between videos."""
        return self._options.offline

    @offline.setter
    def offline(self, value: bool | None) -> None:
        self._options.offline = value

    @property
    def realtime(self) -> bool:
        """The argument of that name."""
        return self._options.realtime

    @property
    def stage_seconds(self) -> dict[str, float]:
        """Time spent so far, by stage."""
        return self._totals.stage_seconds

    @property
    def frame_count(self) -> int:
        """Frames taken in so far."""
        return self._totals.frame_count

    @property
    def keyframe_count(self) -> int:
        """Results of the detector taken in so far."""
        return self._totals.keyframe_count

    @property
    def call_count(self) -> int:
        """Calls of the detector so far; with crops, a keyframe may take several."""
        return self._totals.call_count

    @property
    def is_keyframe(self) -> bool:
        """Whether the last frame was one. If not, no result only says that nothing is tracked."""
        return self._driver.is_keyframe

    @property
    def urgency(self) -> float:
        """At 1 or more, a keyframe is due; it grows while ``detect=False`` puts that off."""
        return self._driver.loop.urgency

    def reset(self) -> None:
        """Forget every object, and start ids, counts and times again."""
        with self._lock:
            self._totals = Totals()
            self._driver = self._new_driver()

    def update(
        self, frame: FrameLike, time: float | None = None, *, detect: bool | None = None
    ) -> Detections:
        """Find the objects on the next frame, from it and the frames before it.

        Args:
            frame: The picture.
            time: Its time in seconds, on any clock. Without it, frames are 1/30 s apart.
            detect: True or False decides whether this is a keyframe, in the scheduler's place.

        Returns:
            The objects, in order of id.

        Raises:
            ValueError: The frame, or what the detector returned, is not valid.
        """
        image = as_frame(frame)
        with self._lock:
            return self._driver.update(image, time, detect)

    def process(self, source: sources.Source, start: int = 0, stop: int | None = None) -> Run:
        """Find the objects on every frame of a video. No id goes on from an earlier one.

        Args:
            source: A video, an image folder, a camera number, a URL, or an iterable of frames or
                of ``(index, time, frame)``.
            start: The first frame to take.
            stop: The frame to stop before.

        Returns:
            A generator with a `Step` for each frame, in order. If reading fails part way, it
            yields the frames before the fault and then raises it.

        Raises:
            FileNotFoundError: There is no such file.
            TypeError: The source is one frame, or no iterable.
        """
        items = sources.open_source(source, start, stop)
        options, is_live = self._options, getattr(items, "is_live", False)
        frames = sources.timed_frames(items, start, stop, options.realtime and not is_live)
        if getattr(items, "is_stills", False):
            return Run(_from(self._photographs(frames), items))
        suits_offline = hasattr(items, "is_live") and not (
            is_live or options.realtime or options.fps
        )
        if suits_offline if options.offline is None else options.offline:
            return Run(_from(self._offline(frames, items), items))
        return Run(_from(self._online(frames, is_live), items))

    def _online(self, frames: sources.TimedFrames, is_live: bool) -> _Steps:
        driver = self._start_video()
        with closing(self._timed(frames, driver.loop, is_live)) as timed:
            for index, time, frame in timed:
                with self._lock:
                    found = driver.update(as_frame(frame), time)
                yield Step(index, time, frame, found, driver.is_keyframe)

    def _offline(self, frames: sources.TimedFrames, items: Iterable[Any]) -> _Steps:
        loop = self._start_video().loop
        driver = OfflineDriver(loop, FrameStore(items), self._options.confidence)
        try:
            with closing(self._timed(frames, loop, getattr(items, "is_live", False))) as timed:
                for item in timed:
                    with self._lock:
                        steps = driver.push(*item)
                    yield from steps
            with self._lock:
                driver.end()
        except KeyboardInterrupt:
            # It may have come at any point, so what was waiting may be past saving.
            with suppress(IndexError, ValueError):
                yield from driver.flush()
            raise
        except Exception:
            yield from driver.flush()
            raise
        yield from driver.flush()

    def _photographs(self, frames: sources.TimedFrames) -> _Steps:
        """Unrelated pictures are each a shot of one frame."""
        with closing(frames):
            for index, time, frame in frames:
                with self._lock:
                    loop = self._new_loop("none", bool(self._options.crops))
                    found = OnlineDriver(loop, self._options.confidence).update(
                        as_frame(frame), time
                    )
                yield Step(index, time, frame, found, True)

    def _timed(
        self, frames: sources.TimedFrames, loop: KeyframeLoop, is_live: bool
    ) -> sources.TimedFrames:
        """The frames, while a paced loop is told how long reading and the caller take."""
        with closing(frames):
            if self._options.fps is None:
                yield from frames
                return
            since = perf_counter() - sum(self.stage_seconds.values())
            for item in frames:
                if is_live:  # Waiting for a camera is spare time, but decoding a file is not.
                    since = perf_counter() - sum(self.stage_seconds.values())
                yield item
                before, since = since, perf_counter() - sum(self.stage_seconds.values())
                loop.outside_seconds = since - before

    def _start_video(self) -> OnlineDriver:
        """Each video has a loop of its own, and `update` goes on with the latest."""
        with self._lock:
            self._driver = self._new_driver()
            return self._driver

    def _new_driver(self) -> OnlineDriver:
        kind = RealtimeDriver if self._options.realtime else OnlineDriver
        loop = self._new_loop(self._options.aggregator, self._options.crops)
        return kind(loop, self._options.confidence)

    def _new_loop(self, aggregator: Any, crops: bool | None) -> KeyframeLoop:
        options = self._options
        size = getattr(self.detector, "input_size", None) or options.size
        detector = CropDetector(self._detect, size, options.region, crops)
        return KeyframeLoop(detector, *self._new_parts(aggregator), self._totals, options.region)

    def _new_parts(self, aggregator: Any) -> tuple[TrackManager, Scheduler]:
        options = self._options
        scheduler = create_scheduler(options.scheduler, options.interval, options.effort)
        manager = TrackManager(
            options.tracker, create_aggregator(aggregator), options.confidence, options.memory
        )
        return manager, scheduler if options.fps is None else PacedScheduler(options.fps)

    def _detect(self, image: Array) -> Detections:
        found = checked_detections(self.detector(image), self._totals.class_names)
        self._totals.class_names = found.class_names
        return merge_classes(checked_boxes(found))

    def _stored(self) -> dict[str, Any]:
        loop = self._driver.loop.state()
        # A running thread cannot be stored, so the copy asks for that detection again.
        loop["needs_keyframe"] |= self._driver.is_waiting
        detector, classes = getattr(self.detector, "spec", None) or self.detector, None
        if isinstance(detector, ClassFilter):
            classes, detector = detector.classes, detector.detector
        return {
            "options": vars(self._options),
            "detector": detector,
            "classes": classes,
            "totals": vars(self._totals),
            "loop": loop,
            "is_keyframe": self.is_keyframe,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._options, self._totals = Options(**state["options"]), Totals(**state["totals"])
        if isinstance(detector := state["detector"], dict):
            self.detector = load_detector(**detector)
        else:
            self.detector = load_detector(detector, state["classes"])
        self._driver = self._new_driver()
        self._driver.loop.restore(state["loop"])
        self._driver.is_keyframe = state["is_keyframe"]


def _from(steps: _Steps, items: Any) -> _Steps:
    """Tell each step its reader, if there is one, from which writers take sound and file names."""
    source = items if hasattr(items, "can_reread") else None
    with closing(steps):
        for step in steps:
            step.source = source
            yield step


def _located(choice: Any, names: Sequence[str]) -> Any:
    """A trained file's path as it holds in any working folder; anything else as it is."""
    if isinstance(choice, str | os.PathLike) and choice not in names and Path(choice).is_file():
        return str(Path(choice).absolute())
    return choice
