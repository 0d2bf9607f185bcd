"""A box, class and lasting id for every object on every frame, from a few detector calls."""

from __future__ import annotations

import math
import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from fasttrack.core.arrays import FrameLike
from fasttrack.core.detections import Detections
from fasttrack.core.fingerprint import fingerprint
from fasttrack.core.frames import as_frame
from fasttrack.core.pool import check_workers
from fasttrack.core.protocols import Detector
from fasttrack.core.state import Versioned
from fasttrack.detectors import DEFAULT_DETECTOR, load_detector
from fasttrack.detectors.loading import ClassFilter
from fasttrack.detectors.looking import Look
from fasttrack.io.rereader import Rereader
from fasttrack.io.run import Run
from fasttrack.io.step import Step
from fasttrack.keyframes import sources
from fasttrack.keyframes.aggregators import AGGREGATOR_NAMES, Aggregator
from fasttrack.keyframes.factory import LoopFactory
from fasttrack.keyframes.loop import KeyframeLoop, Totals
from fasttrack.keyframes.offline.checkpoints import Checkpoints
from fasttrack.keyframes.offline.driver import OfflineDriver, streamed_steps
from fasttrack.keyframes.offline.frame_store import FrameStore
from fasttrack.keyframes.offline.segments import SEGMENT_SECONDS, Seams, SegmentedRun
from fasttrack.keyframes.online import OnlineDriver
from fasttrack.keyframes.options import Options
from fasttrack.keyframes.realtime import RealtimeDriver
from fasttrack.keyframes.schedulers import SCHEDULER_NAMES, Scheduler
from fasttrack.linking.model import MEMORY_SECONDS

if TYPE_CHECKING:
    from fasttrack.io.video import VideoReader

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
        linker: A track model from ``fasttrack train linker``.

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

    STATE_VERSION = 3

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
        memory: float = MEMORY_SECONDS,
        size: int | None = None,
        region: Sequence[float] | None = None,
        crops: bool | None = None,
        linker: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        options = Options(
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
            linker=_located(linker, ()),
        )
        # A mistake in the options is reported before any download.
        LoopFactory(replace(options, crops=False), lambda frame: Detections.empty())(Totals())
        self._factory = LoopFactory(options, load_detector(detector, classes=classes, size=size))
        self.reset()

    @property
    def detector(self) -> Detector:
        """The detector; it may be replaced."""
        return self._factory.detector

    @detector.setter
    def detector(self, value: Detector) -> None:
        self._factory.detector = value

    @property
    def offline(self) -> bool | None:
        """The argument of that name; it may be changed between videos."""
        return self._factory.options.offline

    @offline.setter
    def offline(self, value: bool | None) -> None:
        self._factory.options.offline = value

    @property
    def realtime(self) -> bool:
        """The argument of that name."""
        return self._factory.options.realtime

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
            self._start_video()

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

    def process(
        self,
        source: sources.Source,
        start: int = 0,
        stop: int | None = None,
        *,
        jobs: int = 1,
        cluster: str | None = None,
        checkpoints: str | os.PathLike[str] | None = None,
    ) -> Run:
        """Find the objects on every frame of a video. No id goes on from an earlier one.

        Args:
            source: A video, an image folder, a camera number, a URL, or an iterable of frames or
                of ``(index, time, frame)``.
            start: The first frame to take.
            stop: The frame to stop before.
            jobs: Offline, that many processes share the segments of a long file. The result is
                the same. They import the main script, so guard it with ``__name__``.
            cluster: The address of a Dask scheduler, whose workers share them instead.
            checkpoints: A folder for a long file's finished segments. A run that was cut short
                goes on from them, and one that ends removes them.

        Returns:
            A generator with a `Step` for each frame, in order. If reading fails part way, it
            yields the frames before the fault and then raises it.

        Raises:
            FileNotFoundError: There is no such file.
            TypeError: The source is one frame, or no iterable.
        """
        check_workers(jobs, cluster)
        items: Any = sources.open_source(source, start, stop)
        options, is_live = self._factory.options, getattr(items, "is_live", False)
        frames = sources.timed_frames(items, start, stop, options.realtime and not is_live)
        if getattr(items, "is_stills", False):
            return Run(self._from(self._photographs(frames), items))
        suits_offline = hasattr(items, "is_live") and not (
            is_live or options.realtime or options.fps
        )
        if not (suits_offline if options.offline is None else options.offline):
            return Run(self._from(self._online(frames, is_live), items))
        if getattr(items, "can_reread", False) and options.fps is None:
            return Run(
                self._from(self._file(items, start, stop, jobs, cluster, checkpoints), items)
            )
        return Run(self._from(self._stream(frames, items), items))

    def _from(self, steps: _Steps, items: Any) -> _Steps:
        """Tell each step its reader, for sound and file names, and its detector, for `blur`."""
        source = items if hasattr(items, "can_reread") else None
        look = Look(self.detector, self._factory.options.region)
        with closing(steps):
            for step in steps:
                step.source, step.detector = source, look
                yield step

    def _online(self, frames: sources.TimedFrames, is_live: bool) -> _Steps:
        driver = self._start_video()
        with closing(self._timed(frames, driver.loop, is_live)) as timed:
            for index, time, frame in timed:
                with self._lock:
                    found = driver.update(as_frame(frame), time)
                yield Step(index, time, frame, found, driver.is_keyframe, camera=driver.camera)

    def _stream(self, frames: sources.TimedFrames, items: Iterable[Any]) -> _Steps:
        loop = self._start_video().loop
        timed = self._timed(frames, loop, getattr(items, "is_live", False))
        yield from self._in_turn(streamed_steps(loop, timed, FrameStore(items)))

    def _file(
        self,
        reader: VideoReader,
        start: int,
        stop: int | None,
        jobs: int,
        cluster: str | None,
        folder: str | os.PathLike[str] | None,
    ) -> _Steps:
        online, factory, checkpoints = self._start_video(), self._factory.for_files(), None
        seconds = SEGMENT_SECONDS if factory.may_be_split else math.inf
        with closing(reader):
            segments = reader.segments(seconds, *sources.range_within(reader, start, stop))
            if folder is not None and len(segments) > 1:
                parts = [(segment.start, segment.stop) for segment in segments]
                made_from = fingerprint(factory.fingerprint(), reader.fingerprint(), parts)
                checkpoints = Checkpoints(Path(folder), made_from)
            run = SegmentedRun(factory, reader, segments, jobs, cluster, checkpoints)
            seams, pictures = Seams(self._totals), Rereader(reader)
            driver = OfflineDriver(online.loop, seams.extras)
            steps = driver.steps(run.tables(seams), lambda index: partial(pictures.read, index))
            yield from self._in_turn(steps)
        if checkpoints:
            checkpoints.remove()
        if run.last_loop:
            driver.hand_back(run.last_loop)
            online.loop.restore(run.last_loop.state())

    def _in_turn(self, steps: _Steps) -> _Steps:
        """The steps, each made while no other thread uses this object."""
        with closing(steps):
            while True:
                with self._lock:
                    step = next(steps, None)
                if step is None:
                    return
                yield step

    def _photographs(self, frames: sources.TimedFrames) -> _Steps:
        """Unrelated pictures are each a shot of one frame."""
        factory = self._factory.for_photographs()
        with closing(frames):
            for index, time, frame in frames:
                with self._lock:
                    found = OnlineDriver(factory(self._totals)).update(as_frame(frame), time)
                yield Step(index, time, frame, found, True)

    def _timed(
        self, frames: sources.TimedFrames, loop: KeyframeLoop, is_live: bool
    ) -> sources.TimedFrames:
        """The frames, while a paced loop is told how long reading and the caller take."""
        with closing(frames):
            if self._factory.options.fps is None:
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
        kind = RealtimeDriver if self._factory.options.realtime else OnlineDriver
        with self._lock:
            self._driver = kind(self._factory(self._totals))
            return self._driver

    def _stored(self) -> dict[str, Any]:
        loop = self._driver.loop.state()
        # A running thread cannot be stored, so the copy asks for that detection again.
        loop["needs_keyframe"] |= self._driver.is_waiting
        detector, classes = getattr(self.detector, "spec", None) or self.detector, None
        if isinstance(detector, ClassFilter):
            classes, detector = detector.classes, detector.detector
        return {
            "options": vars(self._factory.options),
            "detector": detector,
            "classes": classes,
            "totals": vars(self._totals),
            "loop": loop,
            "is_keyframe": self.is_keyframe,
            "extras": self._driver.extras.rows,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        if isinstance(detector := state["detector"], dict):
            detector = load_detector(**detector)
        else:
            detector = load_detector(detector, state["classes"])
        self._factory = LoopFactory(Options(**state["options"]), detector)
        self._totals = Totals(**state["totals"])
        driver = self._start_video()
        driver.loop.restore(state["loop"])
        driver.is_keyframe, driver.extras.rows = state["is_keyframe"], state["extras"]


def _located(choice: Any, names: Sequence[str]) -> Any:
    """A trained file's path as it holds in any working folder; anything else as it is."""
    if isinstance(choice, str | os.PathLike) and choice not in names and Path(choice).is_file():
        return str(Path(choice).absolute())
    return choice
