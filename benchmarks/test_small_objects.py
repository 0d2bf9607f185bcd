"""Small objects in large frames: our crops against overlapping tiles on every frame.

The `multi` clips are shrunk until their people are about 80 pixels tall, and placed on a still
1080p or 4K picture: once, in a corner, or all over it.
"""

import itertools
import time
import zlib
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image
from scipy.optimize import linear_sum_assignment

from fasttrack import Detections, VideoDetector, box_iou, load_detector
from fasttrack.evaluation.metrics import hota
from fasttrack.evaluation.metrics.detection import ap50
from fasttrack.keyframes.crops.merging import coverage
from fasttrack.keyframes.crops.packing import tile

SIZES = {"1080p": (1920, 1080), "4K": (3840, 2160)}
PERSON_HEIGHT = 80
SMALLEST_CELL = (640, 540)
FRAMES, ORDINARY_FRAMES, QUICK_FRAMES = 100, 300, 8
# Each copy of the clip starts this much later than the last, within the spare frames.
COPY_OFFSET, SPARE_FRAMES = 17, 50
CONFIDENCE = 0.4
# Tiles are costly, so they are scored on so many frames. On a still background they repeat.
SAMPLED_FRAMES = {"corner": 33, "everywhere": 4}
MODES = {"offline": True, "online": False}  # Offline is what `process` does with a file.
# The tiles are given whichever way of merging scores best: (unite, measure, threshold).
MERGINGS = list(itertools.product((False, True), ("IoU", "share of the smaller"), (0.3, 0.5, 0.8)))


class Placed:
    """Copies of a clip on a large picture of its enlarged, empty scene."""

    def __init__(self, clip, size, busy, frame_count):
        clip = clip.head(frame_count + SPARE_FRAMES)
        truth = clip.truth.to_frames(len(clip))
        heights = np.diff(clip.truth.xyxy[~clip.truth.ignored, 1::2])
        height, width = clip.frame_shape()
        scale = min(PERSON_HEIGHT / np.median(heights), SMALLEST_CELL[1] / height)
        self.small = np.array([round(width * scale), round(height * scale)])
        self.frames = [resized(frame, self.small) for frame in clip.frames()]
        self.truth = [np.column_stack([each.xyxy * scale, each.data["ignored"]]) for each in truth]
        self.background = resized(np.median(self.frames[::8], axis=0).astype(np.uint8), (24, 14))
        self.background = resized(self.background, size)
        cell = np.maximum(self.small, SMALLEST_CELL)
        self.corners = [cell * place for place in np.ndindex(*(size // cell))]
        if busy == "corner":
            self.corners = [size - self.small]
        self.frame_count = min(frame_count, len(clip))
        self.drawing_seconds = 0.0

    def __getitem__(self, index):
        if index >= self.frame_count:
            raise IndexError(index)
        started, frame = time.process_time(), self.background.copy()
        for source, (x, y) in self._copies(index):
            frame[y : y + self.small[1], x : x + self.small[0]] = self.frames[source]
        self.drawing_seconds += time.process_time() - started
        return frame

    def truth_of(self, index):
        """A frame's true boxes, with 1 in a fifth column for those to ignore."""
        return np.vstack([self.truth[k] + (x, y, x, y, 0) for k, (x, y) in self._copies(index)])

    def _copies(self, index):
        """The clip's frame that each copy shows, and the copy's corner."""
        starts = len(self.frames) - self.frame_count + 1
        return [(index + k * COPY_OFFSET % starts, xy) for k, xy in enumerate(self.corners)]


def resized(frame, size):
    return np.asarray(Image.fromarray(frame).resize(tuple(size), Image.Resampling.BILINEAR))


class Tiles:
    """SAHI's method: the whole frame and tiles that overlap by 0.2. Gives boxes, best first.

    A tile that was seen before is charged its time again but not detected again.
    """

    def __init__(self, detector):
        self.detector, self.seen = detector, {}
        self.calls, self.seconds = 0, 0.0

    def __call__(self, frame):
        whole = np.array([0.0, 0, *frame.shape[1::-1]])
        size = (self.detector.size,) * 2
        rows = np.vstack([self._detect(frame, each.xyxy) for each in tile(whole, 1.0, size)])
        rows = np.vstack([rows, self._detect(frame, whole)])
        return rows[np.argsort(-rows[:, 4]), :4]

    def _detect(self, frame, xyxy):
        x1, y1, x2, y2 = xyxy.round().astype(int)
        picture = np.ascontiguousarray(frame[y1:y2, x1:x2])
        if (key := zlib.crc32(picture)) not in self.seen:
            started = time.process_time()
            self.seen[key] = self.detector(picture), time.process_time() - started
        found, seconds = self.seen[key]
        self.calls, self.seconds = self.calls + 1, self.seconds + seconds
        found = found[found.confidence >= CONFIDENCE]
        return np.column_stack([found.xyxy + (x1, y1) * 2, found.confidence])


def merged(xyxy, unite, measure, threshold):
    """SAHI's greedy steps: keep the best of each group of boxes, or unite the group."""
    inside = coverage(xyxy, xyxy)
    overlap = box_iou(xyxy, xyxy) if measure == "IoU" else np.maximum(inside, inside.T)
    is_free, kept = np.ones(len(xyxy), bool), []
    for index, is_near in enumerate(overlap > threshold):
        if is_free[index]:
            group = xyxy[is_near & is_free] if unite else xyxy[[index]]
            kept.append([*group[:, :2].min(axis=0), *group[:, 2:].max(axis=0)])
            is_free &= ~is_near
    return Detections(kept)


@dataclass
class Score:
    found: int = 0
    true: int = 0
    false: int = 0
    frames: int = 0

    def add(self, found, truth):
        is_match, counts = box_iou(found.xyxy, truth[:, :4]) >= 0.5, truth[:, 4] == 0
        rows, columns = linear_sum_assignment(is_match * (1 + counts), maximize=True)
        matched = columns[is_match[rows, columns]]
        self.found, self.true = self.found + counts[matched].sum(), self.true + counts.sum()
        self.false, self.frames = self.false + len(found) - len(matched), self.frames + 1

    @property
    def recall(self):
        return self.found / self.true

    @property
    def false_rate(self):
        return self.false / self.frames

    @property
    def f1(self):
        return 2 * self.found / (self.true + self.found + self.false)


@pytest.mark.parametrize("busy", SAMPLED_FRAMES)
@pytest.mark.parametrize("size", SIZES)
def test_crops_against_tiles(compare, suite, data, models, quick, size, busy):
    detector = load_detector(models / "yolox_nano_reexport.onnx", classes=["person"])
    frame_count = QUICK_FRAMES if quick else FRAMES
    samples = 1 if quick else SAMPLED_FRAMES[busy]
    sampled = {int((k + 0.5) * frame_count / samples) for k in range(samples)}
    videos = [Placed(clip, SIZES[size], busy, frame_count) for clip in suite("multi")]
    tiles, by_merging = Tiles(detector), {merging: Score() for merging in MERGINGS}
    for video, index in itertools.product(videos, sampled):
        if index < video.frame_count:
            xyxy = tiles(video[index])
            for merging, score in by_merging.items():
                score.add(merged(xyxy, *merging), video.truth_of(index))
    theirs = max(by_merging.values(), key=lambda score: score.f1)
    tile_calls = tiles.calls / theirs.frames
    for mode, offline in MODES.items():
        ours, all_frames, calls, seconds = run_crops(detector, videos, offline, sampled)
        compare.record(
            f"80-pixel people in {size}, busy {busy}, {mode}",
            seconds,
            {"Tiles on every frame": tiles.seconds / theirs.frames},
            f"recall {ours.recall:.3f} / {theirs.recall:.3f}, false boxes a frame"
            f" {ours.false_rate:.2f} / {theirs.false_rate:.2f} (on all frames"
            f" {all_frames.recall:.3f} and {all_frames.false_rate:.2f}),"
            f" calls a frame {calls:.2f} / {tile_calls:.0f} (1/{tile_calls / calls:.1f})",
        )


def run_crops(detector, videos, offline, sampled):
    """The scores on the sampled frames and on all, and the calls and seconds a frame."""
    ours, all_frames, calls, seconds = Score(), Score(), 0, 0.0
    for video in videos:
        runner = VideoDetector(detector, confidence=CONFIDENCE, offline=offline)
        started = time.process_time() - video.drawing_seconds
        results = [step.detections for step in runner.process(iter(video))]
        seconds += time.process_time() - video.drawing_seconds - started
        calls += runner.call_count
        for index, found in enumerate(results):
            all_frames.add(found, video.truth_of(index))
            if index in sampled:
                ours.add(found, video.truth_of(index))
    return ours, all_frames, calls / all_frames.frames, seconds / all_frames.frames


def test_crops_on_ordinary_1080p(compare, suite, data, models, quick):
    """The only `multi` clip that is large enough to get crops by default."""
    detector = load_detector(models / "yolox_nano_reexport.onnx", classes=["person"])
    clips = [clip for clip in suite("multi", "train") if clip.frame_shape()[0] >= 1080]
    for clip in (each.head(QUICK_FRAMES if quick else ORDINARY_FRAMES) for each in clips):
        videos = [VideoDetector(detector, confidence=0.1, crops=crops) for crops in (None, False)]
        results, seconds = ([], []), [0.0, 0.0]
        for frame in clip.frames():
            for number, video in enumerate(videos):
                started = time.process_time()
                results[number].append(video.update(frame))
                seconds[number] += (time.process_time() - started) / len(clip)
        scores = " / ".join(f"{ap50(each, clip.truth):.3f}" for each in results)
        sure = [[found[found.confidence >= CONFIDENCE] for found in each] for each in results]
        scores += ", HOTA " + " / ".join(f"{hota(each, clip.truth):.3f}" for each in sure)
        calls = " / ".join(f"{video.call_count / len(clip):.2f}" for video in videos)
        accuracy = f"AP50 {scores}, calls a frame {calls}"
        compare.record(f"Crops on {clip.name}", seconds[0], {"No crops": seconds[1]}, accuracy)
