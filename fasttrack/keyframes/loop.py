"""The paper's frame loop, in the steps that the online, real-time and offline drivers share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np

from fasttrack.core.arrays import Array, Floats, Ints
from fasttrack.core.detections import Detections
from fasttrack.io.prefetch import every_core_taken
from fasttrack.keyframes.analysis import Frame, FrameAnalyzer
from fasttrack.keyframes.crops import CropDetector
from fasttrack.keyframes.crops.hints import Hints
from fasttrack.keyframes.schedulers import PacedScheduler, Scheduler
from fasttrack.keyframes.tracks.manager import Merge, TrackManager
from fasttrack.keyframes.tracks.observing import trackable
from fasttrack.keyframes.tracks.table import CLASS_ID, CONFIDENCE, DETECTED, SCORE, XYXY

STAGES = ("detect", "track", "aggregate", "schedule", "cuts")
# A shot has no boxes until its first keyframe, so that comes before any other that is due.
FIRST_KEYFRAME_URGENCY = 4.0


@dataclass
class Totals:
    """What adds up over all the videos of one `VideoDetector`."""

    stage_seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
    frame_count: int = 0
    keyframe_count: int = 0
    call_count: int = 0
    next_id: int = 1
    class_names: Sequence[str] | None = None

    def spend(self, stage: str, since: float) -> float:
        """Charge the time from `since` to a stage, and return the present time."""
        now = perf_counter()
        self.stage_seconds[stage] += now - since
        return now

    def new_ids(self, count: int) -> Ints:
        self.next_id += count
        return np.arange(self.next_id - count, self.next_id)

    def detections(self, rows: Floats, ids: Array) -> Detections:
        """Rows of an estimate as the user sees them."""
        return Detections(
            rows[:, XYXY],
            rows[:, CONFIDENCE],
            rows[:, CLASS_ID],
            ids,
            rows[:, SCORE],
            rows[:, DETECTED],
            class_names=self.class_names,
        )


class KeyframeLoop:
    """The state of one video. For each picture a driver calls `analyze` and `follow`, on a keyframe
    `detect` and `merge`, and then `estimate`.

    Attributes:
        urgency: At 1 or more, a keyframe is due.
        outside_seconds: Time that the caller spent on the last frame, for a paced schedule.
    """

    def __init__(
        self,
        detector: CropDetector,
        manager: TrackManager,
        scheduler: Scheduler,
        totals: Totals,
        region: Sequence[float] | None = None,
    ) -> None:
        self.detector, self.manager, self.scheduler, self.totals = (
            detector,
            manager,
            scheduler,
            totals,
        )
        self.analyzer = FrameAnalyzer(region)
        self.urgency, self.outside_seconds = 0.0, 0.0
        self.needs_keyframe = self.is_new_shot = True
        self._charged = dict(totals.stage_seconds)

    def analyze(self, image: Array, time: float | None) -> Frame:
        """Find what happened to the picture as a whole. A bad picture changes nothing."""
        self._charge_last_frame()
        started = perf_counter()
        frame = self.analyzer.analyze(image, time, self.manager.latest[:, XYXY])
        self.totals.frame_count += 1
        self.totals.spend("cuts", started)
        return frame

    def follow(self, frame: Frame) -> bool:
        """Move the tracks to the frame, and tell whether it should be a keyframe."""
        started = perf_counter()
        if frame.is_cut:
            self.manager.clear()
            self.detector.start_shot()
            self.needs_keyframe = self.is_new_shot = True
        self.manager.follow(frame)
        started = self.totals.spend("track", started)
        self.detector.observe(frame.motion, self.manager.latest[:, XYXY])
        self.urgency = self.scheduler.urgency(self.manager, frame)
        if self.needs_keyframe:
            self.urgency = max(self.urgency, FIRST_KEYFRAME_URGENCY if self.is_new_shot else 1.0)
        self.needs_keyframe = self.urgency >= 1
        self.totals.spend("schedule", started)
        return self.needs_keyframe

    def hints(self) -> Hints:
        """Where the detector should look closely on this frame."""
        return self.detector.take_hints(self.manager.plain_estimate()[:, XYXY])

    def detect(self, image: Array, hints: Hints | None = None) -> Detections:
        """Run the detector. Given `hints`, this may be done on another thread."""
        started = perf_counter()
        with every_core_taken():
            found, calls = self.detector.detect(image, hints or self.hints())
        self.totals.call_count += calls
        self.totals.spend("detect", started)
        return trackable(found, image.shape)

    def merge(self, frame: Frame, found: Detections, *, reschedule: bool = True) -> Merge:
        """Take in a detector's result. With `reschedule`, the next gap starts here."""
        started = perf_counter()
        merge = self.manager.merge(frame, found)
        self.totals.keyframe_count += 1
        started = self.totals.spend("track", started)
        if reschedule:
            self.reschedule(None if self.is_new_shot else merge.loss)
            self.totals.spend("schedule", started)
        return merge

    def reschedule(self, loss: float | None) -> None:
        self.scheduler.restart(self.manager, loss)
        self.needs_keyframe = self.is_new_shot = False
        self.urgency = 0.0

    def estimate(self) -> Floats:
        started = perf_counter()
        rows = self.manager.estimate()
        self.totals.spend("aggregate", started)
        return rows

    def state(self) -> dict[str, Any]:
        return {
            "analyzer": self.analyzer.state(),
            "manager": self.manager.state(),
            "scheduler": {name: v for name, v in vars(self.scheduler).items() if np.isscalar(v)},
            "crops": self.detector.state(),
            "needs_keyframe": self.needs_keyframe,
            "is_new_shot": self.is_new_shot,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.analyzer.restore(state["analyzer"])
        self.manager.restore(state["manager"])
        if state["crops"] is not None:
            self.detector.restore(state["crops"])
        vars(self.scheduler).update(state["scheduler"])
        self.needs_keyframe, self.is_new_shot = state["needs_keyframe"], state["is_new_shot"]

    def _charge_last_frame(self) -> None:
        if isinstance(self.scheduler, PacedScheduler) and not self.is_new_shot:
            now = dict(self.totals.stage_seconds)
            spent = {stage: now[stage] - self._charged[stage] for stage in STAGES}
            detect_seconds = spent.pop("detect")
            self.scheduler.charge(detect_seconds, sum(spent.values()) + self.outside_seconds)
            self._charged, self.outside_seconds = now, 0.0
