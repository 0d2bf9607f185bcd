"""Labelled clips of people and vehicles, run from their files as a user runs them."""

import time
from dataclasses import replace

import numpy as np

from benchmarks.suites import data_folder
from fasttrack import VideoDetector, load_detector
from fasttrack.evaluation.datasets import load_dataset
from fasttrack.evaluation.detection.tables import BoxTable
from fasttrack.evaluation.metrics import hota

FRAMES, STARTS = 300, (0, 1, 2, 3)
# The clips of the published figures. No weights were fitted to any of them.
SCORED = (
    "multi/test/PETS09-S2L1",
    "multi/test/TUD-Stadtmitte",
    "vehicles/test/junction",
    "vehicles/train/kitti-0001",
)
VEHICLE_CLASSES = ("car", "truck", "bus")  # Scored as one class.


class Street:
    """The first frames of one clip, and a detector of its classes."""

    def __init__(self, name, detector, first=0):
        folder = data_folder() / name
        self.name, self.clip, self.first = folder.name, load_dataset(folder)[0], first
        self.stop = min(first + FRAMES, len(self.clip))
        classes = VEHICLE_CLASSES if name.startswith("vehicles") else ["person"]
        self.detector = load_detector(detector, classes)
        ignored = folder / "ignore.txt"
        self.regions = np.loadtxt(ignored, delimiter=",", ndmin=2) if ignored.exists() else []

    def hota(self, found, start):
        """The score of a `Detections` for each frame from `start` on."""
        truth, found = self.clip.truth, BoxTable.from_frames(found)
        truth = replace(truth, frame=truth.frame - start)[
            (truth.frame >= start) & (truth.frame < self.stop)
        ]
        truth, found = self._scored(truth), self._scored(found)
        return hota(found, truth, truth.ignored)

    def run(self, starts=STARTS, **options):
        """For each start: HOTA, frames, keyframes and CPU seconds."""
        rows = []
        for start in np.add(starts, self.first).tolist():
            video, began = VideoDetector(self.detector, **options), time.process_time()
            found = [step.detections for step in video.process(self.clip.source, start, self.stop)]
            seconds = time.process_time() - began
            rows.append((self.hota(found, start), len(found), video.keyframe_count, seconds))
        return np.array(rows)

    def _scored(self, boxes):
        centres = (boxes.xyxy[:, :2] + boxes.xyxy[:, 2:]) / 2
        is_ignored = np.zeros(len(boxes), bool)
        for region in self.regions:
            is_ignored |= ((centres >= region[:2]) & (centres <= region[2:])).all(axis=1)
        return boxes[~is_ignored]


def run_all(streets, starts=STARTS, **options):
    """(clips, starts, 4) of `Street.run`."""
    return np.array([street.run(starts, **options) for street in streets])


def frames_a_call(runs):
    return runs[..., 1].sum() / runs[..., 2].sum()


def describe(streets, runs):
    """Each clip's HOTA and gap, then the mean with its deviation between starts."""
    clips = [
        f"{street.name} {each[:, 0].mean():.3f} (1 in {frames_a_call(each):.1f})"
        for street, each in zip(streets, runs, strict=True)
    ]
    scores = runs[..., 0].mean(axis=0)
    mean = f"mean {scores.mean():.3f} +- {scores.std():.3f}, 1 call in {frames_a_call(runs):.1f}"
    return ", ".join([*clips, mean])
