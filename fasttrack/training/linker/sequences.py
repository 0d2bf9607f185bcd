"""Labelled sequences of boxes, and the many other sequences that can be made of them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fasttrack.core.arrays import Array, Floats
from fasttrack.core.geometry import clip_xyxy, cxcywh_to_xyxy, xyxy_to_cxcywh
from fasttrack.evaluation.detection.sequences import BoxSequence
from fasttrack.evaluation.detection.tables import BoxTable
from fasttrack.linking.table import DETECTION, FRAME, PATH, STILL_CAMERA, ObservationTable
from fasttrack.training.linker.examples import match
from fasttrack.training.linker.simulation import simulate_detector
from fasttrack.training.linker.staging import restage

# The keyframes a second that an excerpt is thinned to; infinity leaves every frame one.
KEYFRAME_RATES = (np.inf, np.inf, np.inf, 10, 5, 5, 5, 2.5)
EXCERPT_FRAMES = 260
# This share of the excerpts is staged anew, and seen by a made-up detector.
SIMULATED_SHARE = 0.4
# In this share of the narrower views, boxes are not cut at the edge, as some datasets have them.
UNCUT_SHARE = 0.5
# The chance of each change to an excerpt.
CHANCES = {
    "speed": 0.4,
    "no camera": 0.15,
    "no size": 0.2,
    "crop": 0.35,
    "few objects": 0.2,
    "faults": 0.5,
    "false objects": 0.4,
    "classes": 0.4,
    "confidence": 0.6,
}


@dataclass(frozen=True)
class Excerpt:
    """Frames, true boxes and detections, whose `frame` counts from the excerpt's start."""

    frames: Array
    truth: BoxTable
    found: BoxTable

    def table(self) -> ObservationTable:
        found = self.found[self.frames["is_keyframe"].take(self.found.frame)]
        found = found[np.flatnonzero((found.xyxy[:, 2:] > found.xyxy[:, :2]).all(axis=1))]
        found = found[found.frame.argsort(kind="stable")]
        rows = np.empty(len(found), DETECTION)
        rows["position"], rows["xyxy"], rows["class_id"] = found.frame, found.xyxy, found.class_id
        rows["confidence"] = rows["fused"] = found.confidence
        unknown = np.empty((len(rows), 0), np.float32)
        return ObservationTable(self.frames, rows, unknown, np.empty(0, PATH))


def draw_excerpt(sequence: BoxSequence, random: np.random.Generator) -> Excerpt:
    """A part of a sequence, perhaps backwards, at another speed, or with another detector."""
    frames, rows = sequence.saved.frames, sequence.saved.detections
    start = random.integers(max(len(frames) - EXCERPT_FRAMES, 0) + 1)
    frames = frames[start : start + EXCERPT_FRAMES].copy()
    found = BoxTable.of(rows["position"], rows["xyxy"], rows["confidence"])
    truth, found = (
        replace(boxes, frame=boxes.frame - start)[
            (boxes.frame >= start) & (boxes.frame < start + len(frames))
        ]
        for boxes in (sequence.truth, found)
    )
    excerpt = Excerpt(frames, truth, found)
    if random.random() < 0.4:
        excerpt = _backwards(excerpt)
    if random.random() < SIMULATED_SHARE and len(truth):
        excerpt = _simulated(excerpt, random)
    return vary(excerpt, random)


def _simulated(excerpt: Excerpt, random: np.random.Generator) -> Excerpt:
    frames, truth = restage(excerpt.frames, excerpt.truth, EXCERPT_FRAMES, random)
    if not len(truth):
        return excerpt
    return Excerpt(frames, *simulate_detector(truth, frames["seconds"][-1], random))


def vary(excerpt: Excerpt, random: np.random.Generator) -> Excerpt:
    """The excerpt under some of the `CHANCES`. Its frames are changed in place."""
    frames = excerpt.frames
    chosen = {name for name, chance in CHANCES.items() if random.random() < chance}
    interval = max(round(1 / frames["seconds"][-1] / random.choice(KEYFRAME_RATES)), 1)
    frames["is_keyframe"] = np.arange(len(frames)) % interval == 0
    if "speed" in chosen:
        frames["seconds"] *= np.exp(random.normal(0, 0.6))
    changes = {
        "few objects": _with_few_objects,
        "crop": _cropped,
        "faults": _with_faults,
        "false objects": _with_false_objects,
        "classes": _with_classes,
        "confidence": _on_another_scale,
    }
    for name, change in changes.items():
        if name in chosen and len(excerpt.truth) and len(excerpt.found):
            excerpt = change(excerpt, random)
    if "no camera" in chosen:
        frames["camera"] = STILL_CAMERA
    if "no size" in chosen:
        frames["size"] = 0
    return excerpt


def thrown_objects(random: np.random.Generator) -> Excerpt:
    """Balls that bounce, or cars that follow each other, at speeds that labelled footage lacks."""
    size, count = np.array([640, 360]), EXCERPT_FRAMES
    frames = np.zeros(count, FRAME)
    frames["seconds"], frames["size"] = 1 / random.choice([5, 10, 30]), size
    frames["camera"], steps = STILL_CAMERA, np.arange(count)[:, None]
    sides = random.uniform(15, 70) * np.exp(random.normal(0, 0.25, 2))
    speed = np.sqrt(sides.prod()) * np.exp(random.uniform(np.log(0.1), np.log(3)))
    if random.random() < 0.4:
        room, turns = size - sides, random.uniform(0, 2 * np.pi, random.integers(1, 3))
        ways = [speed * np.array([np.cos(turn), np.sin(turn)]) * steps for turn in turns]
        corners = [np.abs((way + random.random(2) * room) % (2 * room) - room) for way in ways]
    else:
        spacing = random.uniform(0.5, 2.5) * size[0] / speed + 2
        lanes = random.uniform(0, size[1] - sides[1], 2)[: random.integers(1, 3)]
        corners = [
            np.array([speed, 0]) * (steps - start) + (0, lane)
            for lane in lanes
            for start in np.arange(-spacing * random.random(), count, spacing)
        ]
    xyxy = np.vstack([np.hstack([corner, corner + sides]) for corner in corners])
    ids, frame = np.divmod(np.arange(len(xyxy)), count)
    truth = _in_view(BoxTable.of(frame, xyxy, tracker_id=ids), size)
    confidence = random.uniform(0.6, 0.95, len(truth))
    found = replace(truth, xyxy=shaken(truth.xyxy, 0.02, random), confidence=confidence)
    excerpt = vary(Excerpt(frames, truth, found), random)
    if speed > 0.4 * np.sqrt(sides.prod()):
        frames["is_keyframe"] = True
        frames["is_keyframe"][1::2] = random.random() < 0.7
    return excerpt


def shaken(xyxy: Floats, noise: float, random: np.random.Generator) -> Floats:
    """Boxes moved and resized at random, with a deviation of ``noise`` times their size."""
    box = xyxy_to_cxcywh(xyxy)
    box[:, :2] += random.normal(0, noise, (len(box), 2)) * box[:, 2:]
    box[:, 2:] *= np.exp(random.normal(0, min(noise, 0.08), (len(box), 2)))
    return cxcywh_to_xyxy(box)


def _backwards(excerpt: Excerpt) -> Excerpt:
    frames, last = excerpt.frames.copy(), len(excerpt.frames) - 1
    cameras = np.tile(np.eye(3), (len(frames), 1, 1))
    cameras[1:, :2] = frames["camera"][:0:-1].reshape(-1, 2, 3)
    frames["camera"] = np.linalg.inv(cameras)[:, :2].reshape(-1, 6)
    truth, found = (replace(b, frame=last - b.frame) for b in (excerpt.truth, excerpt.found))
    return Excerpt(frames, truth, found)


def _owners(excerpt: Excerpt) -> Array:
    """The true id of each detection, or -1."""
    rows = match(excerpt.found, excerpt.truth)
    return np.append(excerpt.truth.tracker_id, -1)[rows]


def _with_few_objects(excerpt: Excerpt, random: np.random.Generator) -> Excerpt:
    kept = random.choice(np.unique(excerpt.truth.tracker_id), random.integers(1, 5))
    owners, truth = _owners(excerpt), excerpt.truth
    is_kept = np.isin(owners, kept) | ((owners < 0) & (random.random(len(owners)) < 0.2))
    return Excerpt(excerpt.frames, truth[np.isin(truth.tracker_id, kept)], excerpt.found[is_kept])


def _in_view(boxes: BoxTable, size: Array, is_cut: bool = True) -> BoxTable:
    xyxy = clip_xyxy(boxes.xyxy, size[::-1].tolist())
    areas = [(each[:, 2:] - each[:, :2]).prod(axis=1) for each in (xyxy, boxes.xyxy)]
    return (replace(boxes, xyxy=xyxy) if is_cut else boxes)[areas[0] > 0.3 * areas[1]]


def _cropped(excerpt: Excerpt, random: np.random.Generator) -> Excerpt:
    """A narrower view, in which more objects come and go. One that returns is a new object."""
    frames, whole = excerpt.frames, excerpt.frames["size"][0].copy()
    if not whole.all():
        return excerpt
    size = (whole * random.uniform((0.35, 0.55), (0.8, 1.0))).astype(int)
    corner = (whole - size) * random.random(2)
    cameras = frames["camera"].reshape(-1, 2, 3).copy()
    cameras[:, :, 2] += cameras[:, :, :2] @ corner - corner
    frames["size"], frames["camera"] = size, cameras.reshape(-1, 6)
    is_cut = random.random() >= UNCUT_SHARE
    truth, found = (
        _in_view(replace(boxes, xyxy=boxes.xyxy - np.tile(corner, 2)), size, is_cut)
        for boxes in (excerpt.truth, excerpt.found)
    )
    truth = truth[np.lexsort([truth.frame, truth.tracker_id])]
    is_new = np.diff(truth.tracker_id, prepend=-2) != 0
    is_new |= np.diff(truth.frame, prepend=0) * frames["seconds"][-1] > 0.5
    return Excerpt(frames, replace(truth, tracker_id=is_new.cumsum()), found)


def _with_faults(excerpt: Excerpt, random: np.random.Generator) -> Excerpt:
    """A detector that jitters, drops single boxes, and loses or doubts objects for a while."""
    found, (jitter, drop, lapse) = excerpt.found, random.random(3) ** 2 * (0.05, 0.2, 0.2)
    spell = found.frame // random.integers(4, 30) + 64 * (_owners(excerpt) + 1)
    is_kept = (random.random(spell.max() + 1)[spell] >= lapse) & (random.random(len(found)) >= drop)
    is_weak = random.random(spell.max() + 1)[spell] < 0.3 * random.random() ** 2
    confidence = found.confidence * np.where(is_weak, random.uniform(0.15, 0.4), 1)
    found = replace(found, xyxy=shaken(found.xyxy, jitter, random), confidence=confidence)
    return replace(excerpt, found=found[is_kept])


def _with_false_objects(excerpt: Excerpt, random: np.random.Generator) -> Excerpt:
    """Weak boxes on parts of objects, on the background, and on single frames."""
    found, owners, parts = excerpt.found, _owners(excerpt), [excerpt.found]
    for owner in random.choice(owners, random.integers(0, 4)):
        part = found[(owners == owner) & (random.random(len(found)) < random.random())]
        corners = np.tile(part.xyxy[:, 2:] - part.xyxy[:, :2], 2) * random.random(4) * 0.35
        weaker = part.confidence * random.uniform(0.15, 0.7) * random.uniform(0.7, 1.2, len(part))
        parts.append(replace(part, xyxy=part.xyxy + corners * (1, 1, -1, -1), confidence=weaker))
    for row in random.integers(len(found), size=random.integers(0, 3)):
        frame = np.flatnonzero(random.random(len(excerpt.frames)) < random.random() * 0.6)
        xyxy = np.tile(shaken(found.xyxy[row : row + 1], 3.0, random), (len(frame), 1))
        weak = random.uniform(0.1, 0.3) * random.uniform(0.7, 1.5, len(frame))
        parts.append(BoxTable.of(frame, shaken(xyxy, 0.03, random), weak))
    strength = random.random()  # A detector's false boxes are few, or else they are weak.
    ghosts = found[random.random(len(found)) < 0.02 + 0.3 * (1 - strength) ** 3]
    weaker = ghosts.confidence * (0.15 + 0.85 * strength * np.sqrt(random.random(len(ghosts))))
    parts.append(replace(ghosts, xyxy=shaken(ghosts.xyxy, 2.0, random), confidence=weaker))
    return replace(excerpt, found=BoxTable.concatenate(parts, [0] * len(parts)))


def _with_classes(excerpt: Excerpt, random: np.random.Generator) -> Excerpt:
    owners = _owners(excerpt) + 1
    class_id = random.choice(3, owners.max() + 1, p=(0.6, 0.3, 0.1))[owners]
    class_id += random.random(len(owners)) < 0.4 * random.random(owners.max() + 1)[owners] ** 3
    return replace(excerpt, found=replace(excerpt.found, class_id=class_id))


def _on_another_scale(excerpt: Excerpt, random: np.random.Generator) -> Excerpt:
    """A bolder or shyer detector, one with a higher threshold, or one that gives no confidence."""
    found, kind = excerpt.found, random.random()
    if kind < 0.3:
        found = found[found.confidence >= random.uniform(0.2, 0.5)]
    confidence = np.abs(found.confidence) ** np.exp(random.normal(0, 0.45))
    confidence *= min(random.uniform(0.25, 1.8), 1)
    return replace(excerpt, found=replace(found, confidence=confidence ** (kind >= 0.08)))
