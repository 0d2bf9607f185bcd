"""The paper's frame loop, in the steps that the online, real-time and offline drivers share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.core.detections import Detections
from fasttrack.core.yuv import Pixels
from fasttrack.io.prefetch import every_core_taken
from fasttrack.keyframes import following
from fasttrack.keyframes.aggregators import Aggregator, Evidence, evidence
from fasttrack.keyframes.analysis import FIXED, Frame, FrameAnalyzer
from fasttrack.keyframes.crops import CropDetector
from fasttrack.keyframes.crops.hints import Hints
from fasttrack.keyframes.follower import Follower
from fasttrack.keyframes.schedulers import PacedScheduler, Scheduler, Situation
from fasttrack.keyframes.sections import without_sections
from fasttrack.linking.appearance import describe, in_frame
from fasttrack.linking.model import Ids
from fasttrack.linking.online import OnlineLinker
from fasttrack.linking.table import as_columns, as_matrix, from_columns
from fasttrack.linking.tracklets import note_rests

STAGES = ("detect", "track", "aggregate", "schedule", "cuts")
# A shot has no boxes until its first keyframe, so that comes before any other that is due.
FIRST_KEYFRAME_URGENCY = 4.0
# An object gets a tracker and a descriptor from this share of the confidence that is reported,
# for it may yet reach that. A missed one keeps its tracker while it has this quality.
FOLLOWED_SHARE, FOLLOWED_QUALITY = 0.6, 0.1


@dataclass
class Totals(Ids):
    """What adds up over all the videos of one `VideoDetector`."""

    stage_seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
    frame_count: int = 0
    keyframe_count: int = 0
    call_count: int = 0
    class_names: Sequence[str] | None = None

    def spend(self, stage: str, since: float) -> float:
        """Charge the time from `since` to a stage, and return the present time."""
        now = perf_counter()
        self.stage_seconds[stage] = self.stage_seconds.get(stage, 0.0) + now - since
        return now

    def take(self) -> Totals:
        """What was spent and counted since the last call."""
        taken = replace(self)
        self.stage_seconds = dict.fromkeys(STAGES, 0.0)
        self.frame_count = self.keyframe_count = self.call_count = 0
        return taken


class KeyframeLoop:
    """The state of one video. For each picture a driver calls `predict` and `track`, and on a
    keyframe then `detect` and `merge`.

    Attributes:
        beliefs: What the aggregator holds of each of the linker's tracks.
        urgency: At 1 or more, a keyframe is due.
        outside_seconds: Time that the caller spent on the last frame, for a paced schedule.
    """

    def __init__(
        self,
        detector: CropDetector,
        linker: OnlineLinker,
        tracker: str,
        scheduler: Scheduler,
        aggregator: Aggregator,
        min_confidence: float,
        totals: Totals,
        region: Sequence[float] | None = None,
    ) -> None:
        self.detector, self.linker, self.scheduler = detector, linker, scheduler
        self.aggregator, self.min_confidence, self.totals = aggregator, min_confidence, totals
        self.follower = Follower(tracker, aggregator.has_memory)
        self.analyzer = FrameAnalyzer(region)
        self.beliefs: Array = np.empty(0, evidence.BELIEF)
        self.urgency, self.outside_seconds = 0.0, 0.0
        self.needs_keyframe = self.is_new_shot = True
        self._frame_seconds, self._charged = 1.0, dict(totals.stage_seconds)

    def predict(self, picture: Pixels, time: float | None, frames: int = 1) -> Frame:
        """Go on by that many frames to this picture, and set `needs_keyframe`.

        A bad picture changes nothing.
        """
        self._charge_last_frame()
        started, totals = perf_counter(), self.totals
        frame = self.analyzer.analyze(picture, time, self.follower.xyxy)
        totals.frame_count += frames
        started = totals.spend("cuts", started)
        camera = None if frame.camera == FIXED else as_matrix(frame.camera)
        self.linker.advance(frame.time, frame.shot, frame.shape[::-1], camera)
        if frame.is_cut or self.linker.scene.is_after_outage:
            note_rests(self.linker.tracks, following.points(self.follower.paths))
            self.follower.clear()
            self.detector.start_shot()
            self.needs_keyframe = self.is_new_shot = True
        self.follower.predict(frame)
        self._frame_seconds = frame.seconds / frames
        started = totals.spend("track", started)
        self.detector.observe(frame.motion, self.follower.xyxy)
        self.urgency = self.scheduler.urgency(self._situation(frame, frames))
        if self.needs_keyframe:
            self.urgency = max(self.urgency, FIRST_KEYFRAME_URGENCY if self.is_new_shot else 1.0)
        self.needs_keyframe = self.urgency >= 1
        totals.spend("schedule", started)
        return frame

    def track(self, frame: Frame, is_thorough: bool) -> None:
        """Run the trackers: all of them if `is_thorough`, as detections are to be compared."""
        started = perf_counter()
        self.follower.track(frame, is_thorough)
        self.totals.spend("track", started)

    def hints(self) -> Hints:
        """Where the detector should look closely on this frame."""
        return self.detector.take_hints(self.follower.xyxy)

    def detect(self, image: Array, hints: Hints | None = None) -> Detections:
        """Run the detector. Given `hints`, this may be done on another thread."""
        started, hints = perf_counter(), hints or self.hints()
        with every_core_taken():
            found, calls = self.detector.detect(image, hints)
        self.totals.call_count += calls
        self.totals.class_names = found.class_names
        self.totals.spend("detect", started)
        return without_sections(in_frame(found, image.shape), hints.tracked_xyxy)

    def merge(self, frame: Frame, found: Detections) -> tuple[Floats, Floats32, float]:
        """Take in a detector's result.

        Returns:
            Each detection's confidence after aggregation; its descriptor; and the share of the
            objects that the trackers had wrong.
        """
        started, linker, paths = perf_counter(), self.linker, self.follower.paths
        least, points = FOLLOWED_SHARE * self.min_confidence, following.points(paths)
        is_wanted = (found.confidence >= least) & (not frame.is_disturbed)
        appearances = describe(frame.image, found.xyxy, is_wanted)
        old_count = len(linker.tracks)
        links = linker.link(found.xyxy, found.confidence, found.class_id, appearances, points)
        tracks, arrived = linker.tracks, following.arrivals(paths, links.sources, old_count)
        loss = following.tracking_loss(arrived, tracks, frame.time, self.min_confidence)
        self.beliefs = evidence.update_beliefs(
            self.beliefs, links.sources, tracks, arrived, frame.time
        )
        places, settled = linker.estimate(points)
        rows = places["track"].astype(np.int64)
        if len(rows):
            self._aggregate(rows, settled, arrived)
        self.totals.keyframe_count += 1
        started = self.totals.spend("aggregate", started)

        is_detected = places["is_detected"] > 0
        is_followed = (settled[:, 4] >= FOLLOWED_QUALITY) & self.aggregator.has_memory
        is_followed = np.where(is_detected, not frame.is_disturbed, is_followed)
        is_followed &= tracks["peak"][rows] >= least
        self.follower.restart(frame, arrived, tracks, rows[is_followed])
        self.totals.spend("track", started)
        return tracks["last"]["fused"][links.owners], appearances, loss

    def reschedule(self, frame: Frame, loss: float | None) -> None:
        """Begin the next gap, after a keyframe that revealed this loss."""
        started = perf_counter()
        self.scheduler.restart(self._situation(frame, 1), None if self.is_new_shot else loss)
        self.needs_keyframe = self.is_new_shot = False
        self.urgency = 0.0
        self.totals.spend("schedule", started)

    def state(self) -> dict[str, Any]:
        return {
            "analyzer": self.analyzer.state(),
            "linker": self.linker.state(),
            "follower": self.follower.state(),
            "beliefs": as_columns(self.beliefs),
            "scheduler": {
                name: value
                for name, value in vars(self.scheduler).items()
                if np.isscalar(value) and name != "planned_effort"  # That follows the mode.
            },
            "crops": self.detector.state(),
            "needs_keyframe": self.needs_keyframe,
            "is_new_shot": self.is_new_shot,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.analyzer.restore(state["analyzer"])
        self.linker.restore(state["linker"])
        self.follower.restore(state["follower"])
        self.beliefs = from_columns(state["beliefs"], evidence.BELIEF)
        if state["crops"] is not None:
            self.detector.restore(state["crops"])
        vars(self.scheduler).update(state["scheduler"])
        self.needs_keyframe, self.is_new_shot = state["needs_keyframe"], state["is_new_shot"]

    def _situation(self, frame: Frame, frames: int) -> Situation:
        follower = self.follower
        return Situation(frame, frames, follower.xyxy, follower.paths, self._frame_seconds)

    def _aggregate(self, rows: Array, settled: Floats, arrived: Array) -> None:
        beliefs, tracks, now = self.beliefs, self.linker.tracks, self.linker.scene.moment
        values = evidence.gather(beliefs, tracks, arrived, rows, settled, now, self._frame_seconds)
        last = tracks["last"]
        view = Evidence(
            values, beliefs["classes"][rows], last["class_id"][rows], beliefs["memory"][rows]
        )
        fused = self.aggregator.fuse(view)
        beliefs["memory"][rows], beliefs["class_id"][rows] = view.memory, fused[:, 5]
        beliefs["shift"][rows], last["fused"][rows] = fused[:, :4] - view["box"], fused[:, 4]

    def _charge_last_frame(self) -> None:
        if isinstance(self.scheduler, PacedScheduler) and not self.is_new_shot:
            now = dict(self.totals.stage_seconds)
            spent = {stage: now[stage] - self._charged[stage] for stage in STAGES}
            detect_seconds = spent.pop("detect")
            self.scheduler.charge(detect_seconds, sum(spent.values()) + self.outside_seconds)
            self._charged, self.outside_seconds = now, 0.0
