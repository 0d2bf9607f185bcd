"""The clips that benchmarks run on: real ones from ../shared, or else generated stand-ins."""

from pathlib import Path

import numpy as np
from PIL import Image

from fasttrack.core.geometry import xyxy_to_xywh
from fasttrack.evaluation.datasets import load_dataset
from tests.scenes import Scene

SHARED = Path(__file__).resolve().parents[2] / "shared"
SHOT_FRAMES = 20


def load_suite(name, scratch, generated=False):
    """The test clips of "short", "long", "cuts" or "multi". Generated ones go into `scratch`."""
    if not generated:
        return load_dataset(SHARED / "data" / name / "test")
    folder = Path(scratch) / name
    if not folder.exists():
        for seed, (size, side) in enumerate([((320, 240), 32), ((640, 480), 80)]):
            _GENERATORS[name](folder / f"generated_{name}_{seed}", size, side, seed)
    return load_dataset(folder)


def _short(folder, size, side, seed):
    scene = Scene(3 * SHOT_FRAMES, 1, size, side, seed=seed)
    _write_frames(folder, scene)
    np.savetxt(folder / "groundtruth.txt", xyxy_to_xywh(scene.boxes[:, 0]), "%g", ",")


def _with_absence(folder, size, side, seed, cut):
    """The target goes, with or without a cut to other footage, and comes back further on."""
    scene = Scene(4 * SHOT_FRAMES, 1, size, side, seed=seed)
    meanwhile = Scene(1, 0, size, seed=seed + 10).background if cut else scene.background
    absent = np.arange(len(scene)) // SHOT_FRAMES == 1
    _write_frames(folder, (meanwhile if gone else scene[i] for i, gone in enumerate(absent)))
    xywh = np.where(absent[:, None], np.nan, xyxy_to_xywh(scene.boxes[:, 0]))
    np.savetxt(folder / "groundtruth.txt", xywh, "%g", ",")
    np.savetxt(folder / "shotcut.txt", np.diff(absent, prepend=False) & cut, "%d")


def _multi(folder, size, side, seed):
    scene = Scene(3 * SHOT_FRAMES, 6, size, side, seed=seed)
    _write_frames(folder, scene)
    rows = [
        [frame + 1, number + 1, *xyxy_to_xywh(scene.boxes[frame, number] + 1), 1, -1, -1, -1]
        for frame, number in np.ndindex(scene.boxes.shape[:2])
    ]
    np.savetxt(folder / "gt.txt", rows, "%g", ",")


def _write_frames(folder, frames):
    (folder / "img").mkdir(parents=True)
    for index, frame in enumerate(frames):
        Image.fromarray(frame[..., ::-1]).save(folder / "img" / f"{index}.jpg", quality=92)


_GENERATORS = {
    "short": _short,
    "long": lambda *arguments: _with_absence(*arguments, cut=False),
    "cuts": lambda *arguments: _with_absence(*arguments, cut=True),
    "multi": _multi,
}
