"""The accuracy gate's scores. ``python -m benchmarks.accuracy`` rewrites the stored ones.

tests/test_accuracy.py fails when one falls. Each is a mean over several clips and first boxes,
since one run can turn on rounding, which differs between instruction sets.
"""

import itertools
import json
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

import fasttrack as ft
from benchmarks import boxes as box_suite
from benchmarks.jitter import JitteredStart
from benchmarks.suites import data_folder, models_folder
from fasttrack.core.fingerprint import fingerprint
from fasttrack.evaluation import metrics
from fasttrack.evaluation.datasets import Clip, load_dataset
from fasttrack.evaluation.detection.pipelines import RememberingDetector
from fasttrack.evaluation.detection.tables import BoxTable
from fasttrack.evaluation.matching.pairs import Pair, clip_pairs, cut
from fasttrack.evaluation.matching.scoring import run_matcher
from fasttrack.evaluation.protocols import score_trajectories
from fasttrack.evaluation.results.scores import mean_by_name
from fasttrack.evaluation.runner import Trajectory, run_tracker
from fasttrack.io.images import write_image
from fasttrack.models.store import file_sha256
from tests.scenes import paste, sprite, texture

STORED = Path(__file__).with_suffix(".json")
# How far a score may fall. AVX2 and the baseline differ by 0.001, but rounding may yet lose the
# target in one run of one clip, which costs up to about this much.
TOLERANCE = 0.03
RUNS = 3
MATCHERS = ("zncc", "bbs", "ddis", "deep")

SIZE, FRAMES = (320, 240), 60
# The frames of a generated film that show other footage.
ELSEWHERE = slice(20, 32)

# From `train`, so that passing the gate tunes nothing to `test`.
PUBLIC_SHORT = [
    f"short/train/{name}"
    for name in ("davis_blackswan", "otb_Crossing", "otb_Dog", "otb_Jumping", "vot2014_bicycle")
]
PUBLIC_CUTS = ["cuts/train/cuts_otb_Car4", "cuts/train/cuts_tlp_Bike"]
PUBLIC_MULTI = "multi/train/KITTI-17"
PUBLIC_VEHICLES = "vehicles/train/kitti-0001"
VEHICLE_CLASSES = ("car", "truck", "bus")  # Scored as one class.
PUBLIC_FRAMES = 130
PUBLIC_DETECTOR, PUBLIC_WEIGHTS = "yolo-fastest", "yolo-fastest-1.1-xl.weights"


@cache
def _scene(seed, objects=1, side=40):
    """Objects that swerve, grow and shrink before a panning, noisy backdrop, and their boxes."""
    rng = np.random.default_rng(seed)
    backdrop = texture(SIZE[0] + FRAMES, SIZE[1], seed, grain=12, contrast=0.6)
    sprites = [sprite(100 * seed + number) for number in range(objects)]
    time = np.arange(FRAMES)[:, None, None]

    def wave(slowest, fastest):
        rates, phases = rng.uniform((slowest, 0), (fastest, 2 * np.pi), (objects, 2, 2)).T
        return np.sin(rates.T * time + phases.T)

    centres = np.multiply(SIZE, 0.5 + 0.35 * wave(0.02, 0.06))
    halves = side / 2 * 1.35 ** wave(0.04, 0.1)
    boxes = np.concatenate([centres - halves, centres + halves], axis=2).round()
    frames = []
    for index, frame_boxes in enumerate(boxes):
        frame = backdrop[:, index : index + SIZE[0]].copy()
        for picture, box in zip(sprites, frame_boxes, strict=True):
            paste(frame, picture, box)
        noise = rng.integers(-10, 11, (*frame.shape[:2], 1), np.int16)
        frames.append(np.clip(frame + noise, 0, 255).astype(np.uint8))
    return frames, boxes


def _generated_clip(seed, has_cuts):
    """The target is the object in front, and two others pass behind it."""
    frames, boxes = _scene(seed, 3)
    frames, xyxy = list(frames), boxes[:, -1].copy()
    if has_cuts:
        frames[ELSEWHERE], xyxy[ELSEWHERE] = _scene((seed + 1) % 6, 3)[0][ELSEWHERE], np.nan
    absent = np.isnan(xyxy[:, 0])
    labels = {"xyxy": xyxy, "absent": absent, "shot_cuts": np.diff(absent, prepend=False)}
    return Clip(name=str(seed), layout="plain", source=Path(), frame_count=FRAMES, **labels), frames


def _colourful_blobs(frame):
    """A detector for generated scenes. Objects that touch merge, as a real one's boxes may."""
    pixels = np.asarray(frame)[::2, ::2]
    colourful = ndimage.uniform_filter(np.ptp(pixels, axis=2), 3) > 75
    blobs = ndimage.find_objects(ndimage.label(ndimage.binary_opening(colourful, None, 2))[0])
    xyxy = 2.0 * np.reshape([(x.start, y.start, x.stop, y.stop) for y, x in blobs], (-1, 4))
    return ft.Detections(xyxy, np.full(len(xyxy), 0.9), class_names=["thing"])


def _track(make, clips, score):
    runs = [
        (clip, run_tracker(JitteredStart(make(), run), clip, frames))
        for clip, frames in clips
        for run in range(RUNS)
    ]
    return score_trajectories(runs, "plain")[score]


def _trackers(short, cuts):
    return {
        "KCFTracker SUC": _track(ft.KCFTracker, short, "success"),
        "CPDTracker SUC": _track(ft.CPDTracker, short, "success"),
        "CPDTracker F with cuts": _track(ft.CPDTracker, cuts, "f"),
    }


def _annotator(sources):
    """Each (clip, file) has a mark on its first frame and on the last that shows the target."""
    runs = []
    for clip, source in sources:
        marked = np.flatnonzero(clip.visible)[[0, -1]].tolist()
        annotator = ft.Annotator([ft.Mark(index, 1, clip.xyxy[index]) for index in marked])
        xyxy, score = np.full((len(clip), 4), np.nan), np.zeros(len(clip))
        for step in annotator.process(source, len(clip)):
            if len(found := step.detections[step.detections.visible]):
                xyxy[step.index], score[step.index] = found.xyxy[0], found.tracking_score[0]
        runs.append((clip, Trajectory(xyxy, score, ~np.isnan(xyxy[:, 0]))))
    return {"Annotator F with cuts": score_trajectories(runs, "plain")["f"]}


def _saved(frames, folder):
    folder.mkdir()
    for index, frame in enumerate(frames):
        write_image(folder / f"{index}.bmp", frame)
    return folder


def _video_detector(detector, clips, suffix="", fps=30):
    """Means over start frames. The share of frames skipped shows accuracy bought with time."""
    scores = {}
    for name, offline in ((f"VideoDetector{suffix}", False), (f"Offline{suffix}", True)):
        rows = []
        for (frames, truth), start in itertools.product(clips, range(RUNS)):
            video = ft.VideoDetector(detector, confidence=0.1, offline=offline)
            timed = ((index, index / fps, frame) for index, frame in enumerate(frames[start:]))
            found = [step.detections for step in video.process(timed)]
            rows.append(
                {
                    f"{name} AP50": metrics.ap50(found, truth[start:]),
                    f"{name} HOTA": metrics.hota(found, truth[start:]),
                    f"{name} frames skipped": 1 - video.keyframe_count / len(found),
                }
            )
        scores |= mean_by_name(rows)
    return scores


def _vehicle_detector(class_names):
    """The public detector, with every kind of vehicle given a dataset's only class."""
    detect = ft.load_detector(PUBLIC_DETECTOR, VEHICLE_CLASSES)

    def vehicles(frame):
        found = detect(frame)
        return ft.Detections(found.xyxy, found.confidence, class_names=class_names)

    vehicles.input_size = detect.input_size
    return RememberingDetector(vehicles, class_names)


def _box_sequences():
    chosen = box_suite.sequences("train")[::3]
    modes = (box_suite.offline, box_suite.sparse, box_suite.online) if chosen else ()
    return {
        f"link HOTA, {mode.__name__}": np.mean(list(box_suite.hota_by_kind(chosen, mode).values()))
        for mode in modes
    }


def _matchers(pairs):
    return {f"{name} AUC": run_matcher(pairs, name).scores()["auc"] for name in MATCHERS}


def generated_scores():
    """The scores on scenes that are drawn here."""
    short, cuts = ([_generated_clip(seed, cut) for seed in range(6)] for cut in (False, True))
    crowds, pairs = [], []
    for seed in range(6):
        frames, boxes = _scene(seed, 3)
        truth = BoxTable.of(
            np.arange(FRAMES).repeat(3), boxes.reshape(-1, 4), 1, 0, [1, 2, 3] * FRAMES
        )
        crowds.append((frames, truth.to_frames(FRAMES)))
        pairs += [
            Pair(str(seed), cut(frames[at], boxes[at, -1]), frames[at + 6], boxes[at + 6, -1:])
            for at in (0, 20, 40)
        ]
    with tempfile.TemporaryDirectory() as folder:
        annotated = _annotator((c, _saved(frames, Path(folder, c.name))) for c, frames in cuts)
    detected = _video_detector(_colourful_blobs, crowds)
    return _trackers(short, cuts) | annotated | detected | _matchers(pairs)


def _vehicle_clips():
    """``python -m benchmarks.data`` does not build this suite, so a data folder may lack it."""
    return [PUBLIC_VEHICLES] if (data_folder() / PUBLIC_VEHICLES).is_dir() else []


def public_data():
    """A digest of the public clips, as scores hold only for the same bytes; None without them."""
    names = (*PUBLIC_SHORT, *PUBLIC_CUTS, PUBLIC_MULTI, *_vehicle_clips())
    videos = [data_folder() / name / "video.mp4" for name in names]
    if not all(path.is_file() for path in (*videos, models_folder() / PUBLIC_WEIGHTS)):
        return None
    return fingerprint([file_sha256(path) for path in videos])


def public_scores():
    """The scores on the first frames of a few public clips."""

    def decoded(name):
        clip = load_dataset(data_folder() / name)[0].head(PUBLIC_FRAMES)
        return clip, list(clip.frames())

    short, cuts = list(map(decoded, PUBLIC_SHORT)), list(map(decoded, PUBLIC_CUTS))
    street, frames = decoded(PUBLIC_MULTI)
    detector = RememberingDetector(ft.load_detector(PUBLIC_DETECTOR), street.class_names)
    on_vehicles = {}
    for road, pictures in map(decoded, _vehicle_clips()):
        drive = [(pictures, road.truth.to_frames(len(road)))]
        on_vehicles = _video_detector(
            _vehicle_detector(road.class_names), drive, " on vehicles", 10
        )
    return (
        _trackers(short, cuts)
        | _annotator((clip, clip.source) for clip, _ in cuts)
        | _video_detector(detector, [(frames, street.truth.to_frames(len(street)))])
        | on_vehicles
        | _box_sequences()
        | _matchers(list(clip_pairs([clip for clip, _ in short], per_clip=3)))
    )


def rewrite():
    """Store today's scores. Without the public clips, theirs stay as they are."""
    stored = json.loads(STORED.read_text()) if STORED.exists() else {}
    measured = {"generated": generated_scores()}
    if digest := public_data():
        stored["public_data"], measured["public"] = digest, public_scores()
    for group, scores in measured.items():
        for name, score in scores.items():
            print(f"{group}: {name} {stored.get(group, {}).get(name, np.nan):.3f} -> {score:.3f}")
        stored[group] = {name: round(score, 3) for name, score in scores.items()}
    STORED.write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    rewrite()
