"""Splice labelled clips into footage with cuts, look-alikes and occlusions.

python -m benchmarks.long_term.splice lookalikes DATA/multi/train OUT/lookalikes/train
python -m benchmarks.long_term.splice crowd DATA/multi/train OUT/crowd/train
python -m benchmarks.long_term.splice cuts DATA/short/train OUT/cuts/train

`covered` and `away` take single-object clips, as `cuts` does.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from fasttrack.core.geometry import box_around, centre_and_size, xyxy_to_xywh
from fasttrack.core.resample import crop
from fasttrack.evaluation.datasets import load_dataset

SHOT_FRAMES, SINGLE_FRAMES, CROWD_FRAMES = 20, 90, 120
SMALLEST_PERSON = 60
# A person is hidden when a nearer one's box covers this share of theirs, and clear below this.
HIDDEN_SHARE, CLEAR_SHARE = 0.8, 0.35


class Shot(NamedTuple):
    """Frames of a clip, the window that each shows, and the target's box in the source or NaN."""

    clip: object
    frames: np.ndarray
    windows: np.ndarray
    truth: np.ndarray
    cover: object = None  # An RGBA picture, and for each frame its box in the source.


def film(clip, frames, subject, truth, size, extent, rng):
    """A shot whose camera follows `subject` loosely, and shows it `extent` pixels large."""
    centres, sides = centre_and_size(subject)
    zoom = extent / np.sqrt(np.median(sides, axis=0).prod())
    times = np.linspace(-1, 1, len(frames))
    path = np.vander(times, 4) @ np.polyfit(times, centres, 3)
    view = np.divide(size, zoom)
    windows = box_around(path + view * rng.uniform(-0.12, 0.12, 2), view)
    return Shot(clip, frames, windows, truth)


def people(clip):
    """By id, a box for each frame or NaN, and the share of it that a nearer person covers."""
    truth = clip.truth[~clip.truth.ignored]
    ids, rows = np.unique(truth.tracker_id, return_inverse=True)
    boxes = np.full((len(ids), len(clip), 4), np.nan)
    boxes[rows, truth.frame] = truth.xyxy
    tracks = {}
    for number, own in zip(ids.tolist(), boxes, strict=True):
        cover = shares_inside(own, boxes) * (boxes[..., 3] > own[:, 3])
        tracks[number] = own, np.nan_to_num(cover).max(axis=0)
    return tracks


def shares_inside(xyxy, regions):
    """The share of each box that lies inside its region."""
    sides = np.minimum(xyxy[..., 2:], regions[..., 2:]) - np.maximum(
        xyxy[..., :2], regions[..., :2]
    )
    return sides.clip(0).prod(axis=-1) / (xyxy[..., 2:] - xyxy[..., :2]).prod(axis=-1)


def is_clear(boxes, cover):
    return (boxes[:, 3] - boxes[:, 1] >= SMALLEST_PERSON) & (cover < CLEAR_SHARE)


def spans(usable, length):
    """Runs of `length` usable frames that do not overlap."""
    found, run = [], 0
    for index, is_usable in enumerate(usable):
        run = (run + 1) * is_usable
        if run == length:
            found.append(np.arange(index + 1 - length, index + 1))
            run = 0
    return found


def lookalikes(clips, rng, size=(320, 360)):
    """Close-ups of one person alternate with close-ups of others from the same scene."""
    for clip in clips:
        tracks = people(clip)
        clear = {number: spans(is_clear(*track), SHOT_FRAMES) for number, track in tracks.items()}
        for number, own in clear.items():
            if len(own) < 3:
                continue
            boxes, strangers = tracks[number][0], []
            for other, frames in ((n, f) for n, each in clear.items() for f in each):
                subject, nowhere = tracks[other][0][frames], np.full((SHOT_FRAMES, 4), np.nan)
                shot = film(clip, frames, subject, nowhere, size, rng.uniform(100, 140), rng)
                if not (shares_inside(boxes[frames], shot.windows) > 0).any():
                    strangers.append(shot)
            if len(strangers) < 2:
                continue
            chosen = [own[i] for i in rng.choice(len(own), 3, replace=False)]
            a, b, c = (
                film(clip, f, boxes[f], boxes[f], size, rng.uniform(100, 140), rng) for f in chosen
            )
            first, second = (strangers[i] for i in rng.choice(len(strangers), 2, replace=False))
            yield f"{clip.name}_{number}", size, [a, first, b, second, c]


def crowd(clips, rng, size=(400, 300)):
    """One shot of each person who is in clear view and then hidden by another."""
    for clip in clips:
        for number, (boxes, cover) in people(clip).items():
            clear = spans(is_clear(boxes, cover), 8)
            hidden = np.flatnonzero(cover >= HIDDEN_SHARE)
            starts = [run[0] for run in clear if ((hidden > run[0]) & (hidden < run[0] + 50)).any()]
            if not starts:
                continue
            frames = np.arange(starts[0], min(starts[0] + CROWD_FRAMES, len(clip)))
            frames = frames[np.logical_and.accumulate(~np.isnan(boxes[frames, 0]))]
            truth = np.where(cover[frames, None] >= HIDDEN_SHARE, np.nan, boxes[frames])
            shot = film(clip, frames, boxes[frames], truth, size, 60, rng)
            yield f"{clip.name}_{number}", size, [shot]


def cuts(clips, rng, size=(480, 270)):
    """Three reframed shots of a clip's target, and between them two shots of other clips."""

    def shot(clip, frames, is_target):
        boxes = clip.xyxy[frames]
        truth = boxes if is_target else np.full_like(boxes, np.nan)
        return film(clip, frames, boxes, truth, size, rng.uniform(45, 90), rng)

    usable = {clip: spans(clip.visible, SHOT_FRAMES) for clip in clips}
    for clip, own in usable.items():
        if len(own) >= 3:
            chosen = np.sort(rng.choice(len(own), 3, replace=False))
            a, b, c = (shot(clip, own[index], True) for index in chosen)
            # Clips whose names differ only at the end may show the same object.
            others = [other for other in clips if other.name[:-2] != clip.name[:-2]]
            first, second = (shot(o, usable[o][0], False) for o in rng.choice(others, 2))
            yield f"cuts_{clip.name}", size, [a, first, b, second, c]


def single_shots(clips, rng, size):
    """One shot of each clip that shows its target for long enough."""
    for clip in clips:
        if own := spans(clip.visible, SINGLE_FRAMES):
            frames = own[rng.integers(len(own))]
            boxes = clip.xyxy[frames]
            yield film(clip, frames, boxes, boxes, size, rng.uniform(35, 70), rng)


def covered(clips, rng, size=(400, 300)):
    """A ragged piece of another clip slides over the target, stays for a while and moves on."""
    for shot in single_shots(clips, rng, size):
        centres, sides = centre_and_size(shot.truth)
        times = np.cumsum([rng.integers(8, 16), *rng.integers([6, 8, 6], [22, 24, 22])])
        offsets = np.interp(np.arange(len(sides)), times, (1.5, 0, 0, -1.5)) * rng.choice([-1, 1])
        boxes = box_around(centres + sides * offsets[:, None] * (1, 0), 1.5 * sides)
        truth = np.where(shares_inside(shot.truth, boxes)[:, None] >= 0.9, np.nan, shot.truth)
        other = rng.choice([clip for clip in clips if clip.name[:-2] != shot.clip.name[:-2]])
        cover = ragged_piece(other, rng), boxes
        yield f"covered_{shot.clip.name}", size, [shot._replace(truth=truth, cover=cover)]


def ragged_piece(clip, rng, side=96):
    """The clip's target or a part of its scenery, with an uneven outline."""
    frame, box = next(clip.frames()), clip.xyxy[0]
    if rng.random() < 0.6:
        box = box_around(rng.uniform(0.2, 0.8, 2) * frame.shape[1::-1], np.full(2, float(side)))
    picture = as_picture(frame, box, (side, side))
    x, y = np.meshgrid(*[np.linspace(-1, 1, side)] * 2)
    noise = Image.fromarray(rng.random((10, 10), np.float32)).resize((side, side))
    is_inside = (x**4 + y**4) ** 0.25 < 0.72 + 0.28 * np.asarray(noise)
    picture.putalpha(Image.fromarray(is_inside).convert("L"))
    return picture


def away(clips, rng, size=(400, 300)):
    """The camera pans until the target is out of view, and then comes back."""
    for shot in single_shots(clips, rng, size):
        times = np.cumsum([rng.integers(8, 14), *rng.integers([14, 4, 14], [22, 20, 22])])
        pan = np.interp(np.arange(len(shot.frames)), times, (0, 0.8, 0.8, 0))
        view, width = shot.windows[0, 2] - shot.windows[0, 0], next(shot.clip.frames()).shape[1]
        inwards = 1 if shot.truth[:, ::2].mean() < width / 2 else -1
        windows = shot.windows + np.outer(pan * view * inwards, (1, 0, 1, 0))
        truth = np.where(shares_inside(shot.truth, windows)[:, None] < 0.5, np.nan, shot.truth)
        if not np.isnan(truth[0, 0]):
            yield f"away_{shot.clip.name}", size, [shot._replace(windows=windows, truth=truth)]


def as_picture(frame, window, size):
    planes = crop(frame, window, size, fill=0, antialias=True, rgb=True, offset=0.5)
    return Image.fromarray(planes.astype(np.uint8).transpose(1, 2, 0))


def render(frame, shot, position, size):
    """One picture of a shot, from its frame of the source."""
    window = shot.windows[position]
    picture = as_picture(frame, window, size)
    if shot.cover:
        piece, boxes = shot.cover
        box = (boxes[position] - np.tile(window[:2], 2)) * size[0] / (window[2] - window[0])
        x1, y1, x2, y2 = box.round().astype(int).tolist()
        piece = piece.resize((x2 - x1, y2 - y1))
        picture.paste(piece, (x1, y1), piece)
    return picture


def write(plans, folder):
    """Write each planned clip as pictures and labels, decoding every source once."""
    wanted = defaultdict(lambda: defaultdict(list))
    for name, size, shots in plans:
        (folder / name / "img").mkdir(parents=True)
        windows = np.concatenate([shot.windows for shot in shots])
        truth = np.concatenate([shot.truth for shot in shots])
        corner, zoom = np.tile(windows[:, :2], 2), size[0] / (windows[:, 2:3] - windows[:, :1])
        xywh = xyxy_to_xywh((truth - corner) * zoom)
        np.savetxt(folder / name / "groundtruth.txt", xywh, "%.2f", ",")
        is_cut = np.concatenate([np.arange(len(s.frames)) == 0 for s in shots])
        np.savetxt(folder / name / "shotcut.txt", [0, *is_cut[1:]], "%d")
        sources = [(shot, position) for shot in shots for position in range(len(shot.frames))]
        for index, (shot, position) in enumerate(sources):
            path = folder / name / "img" / f"{index}.jpg"
            wanted[shot.clip][shot.frames[position]].append((path, shot, position, size))
    for clip, jobs in wanted.items():
        for index, frame in enumerate(clip.frames(0, max(jobs) + 1)):
            for path, *arguments in jobs.get(index, []):
                render(frame, *arguments).save(path, quality=88)


def main():
    kinds = {kind.__name__: kind for kind in (lookalikes, crowd, cuts, covered, away)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("source", type=Path, help="Clips: of many objects for people, else of one.")
    parser.add_argument("output", type=Path, help="A new folder.")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    plans = list(kinds[arguments.kind](list(load_dataset(arguments.source)), rng))
    write(plans, arguments.output)
    print(f"wrote {len(plans)} clips to {arguments.output}")


if __name__ == "__main__":
    main()
