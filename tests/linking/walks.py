"""Boxes of objects that walk, and a detector's view of them."""

import numpy as np

from fasttrack import Detections

SIZE = (640, 480)


def walkers(frames=90, count=4, seed=0):
    """(frames, count, 4) xyxy of people who cross one another's paths at steady speeds."""
    random = np.random.default_rng(seed)
    middle = np.column_stack([np.linspace(220, 380, count), random.uniform(120, 280, count)])
    speed = random.uniform(0.7, 1.8, (count, 2)) * (1, 0.3) * (-1) ** np.arange(count)[:, None]
    corner = middle + speed * (np.arange(frames) - frames / 2)[:, None, None]
    size = np.linspace(1, 1.4, count)[:, None] * (30, 80)
    return np.concatenate([corner, corner + size], axis=2)


def detected(boxes, misses=(), noise=1.0, seed=0):
    """A `Detections` a frame, with each box's object in ``data["object"]``."""
    random, found = np.random.default_rng(seed), []
    for index, each in enumerate(boxes):
        rows = [k for k in random.permutation(len(each)) if (index, k) not in misses]
        xyxy = each[rows] + random.normal(0, noise, (len(rows), 4))
        found.append(Detections(xyxy, random.uniform(0.7, 0.95, len(rows)), data={"object": rows}))
    return found


def mot_text(found, every=1):
    return "".join(
        f"{index + 1},-1,{x1 + 1:.2f},{y1 + 1:.2f},{x2 - x1:.2f},{y2 - y1:.2f},{c:.3f},-1,-1,-1\n"
        for index, each in enumerate(found)
        if index % every == 0
        for (x1, y1, x2, y2), c in zip(each.xyxy, each.confidence, strict=True)
    )


def write_sequence(folder, found, every=1, truth=None, fps=30):
    """A MOT sequence folder."""
    (folder / "det").mkdir(parents=True)
    (folder / "det" / "det.txt").write_text(mot_text(found, every))
    settings = f"frameRate={fps}\nseqLength={len(found)}\nimWidth={SIZE[0]}\nimHeight={SIZE[1]}\n"
    (folder / "seqinfo.ini").write_text(f"[Sequence]\n{settings}")
    if truth is not None:
        (folder / "gt").mkdir()
        rows = [
            [
                index + 1,
                k + 1,
                *(truth[index, k, :2] + 1),
                *np.diff(truth[index, k].reshape(2, 2).T).flat,
                1,
                1,
                1,
            ]
            for index, k in np.ndindex(truth.shape[:2])
        ]
        np.savetxt(folder / "gt" / "gt.txt", rows, "%g", ",")
    return folder
