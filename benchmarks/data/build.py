"""Each part of the data folder, made from the downloads or from the parts before it."""

import contextlib
import shutil
import tempfile
from functools import partial
from pathlib import Path

import av
import numpy as np

from benchmarks.data import catalogue, splicing, stills
from benchmarks.data.downloads import find, open_clip
from fasttrack.core.geometry import xyxy_to_xywh
from fasttrack.evaluation.datasets import load_dataset

FPS = 30
# Hard to tell from the original, at a tenth of the size of its images.
X264_OPTIONS = {"crf": "18", "preset": "veryfast"}


def build(downloads, data):
    """Make each part that `data` lacks. Returns why, by part, for those that cannot be made."""
    missing = {}
    for name, make in _parts(downloads, data):
        if not (data / name).exists():
            try:
                make(data / name)
                print(f"Made {name}", flush=True)
            except (FileNotFoundError, ImportError, ValueError) as error:
                missing[name] = str(error)
    return missing


def _parts(downloads, data):
    for suite, names in catalogue.CLIPS.items():
        yield from ((f"{suite}/{name}", partial(_single, downloads, name)) for name in names)
    for split, names in catalogue.CUTS.items():
        for name in names:
            yield f"cuts/{split}/cuts_{name}", partial(_cuts, data / "short" / split, name)
    for split, clips in catalogue.MULTI.items():
        for name, people in clips.items():
            yield f"multi/{split}/{name}", partial(_multi, downloads, name)
            for number in people:
                make = partial(_lookalikes, data / "multi" / split / name, number)
                yield f"lookalikes/{split}/{name}_{number}", make
    yield "templates/mnist", partial(_copy, downloads / "mnist", "*-ubyte.gz")
    yield "templates/bbs", partial(_copy, downloads / "bbs", "pair[0-9]*")
    yield "templates/flickr_logos_27.zip", partial(stills.pack_logos, downloads / "logos")
    for split in ("train", "val"):
        yield f"stills/coco_{split}128.zip", partial(stills.pack_coco, downloads / "coco", split)


def _single(downloads, name, folder):
    clip = open_clip(downloads, name).head(catalogue.EXCERPTS.get(name))
    _write_clip(folder, clip.frames(), clip.xyxy)


def _cuts(short, name, folder):
    (clip,) = load_dataset(short / name)
    others = [other for other in load_dataset(short) if other.name != name]
    if not others:
        raise ValueError(f"{short} has no other clip to cut to")
    _write_clip(folder, *splicing.render(splicing.cuts_shots(clip, others), splicing.CUTS_SIZE))


def _lookalikes(source, number, folder):
    shots = splicing.lookalike_shots(load_dataset(source)[0], number)
    _write_clip(folder, *splicing.render(shots, splicing.LOOKALIKES_SIZE))


def _multi(downloads, name, folder):
    labels = find(downloads / "mot", f"{name}/gt/gt.txt")
    with _whole_or_nothing(folder) as draft:
        write_video(draft / "video.mp4", load_dataset(labels.parents[1])[0].frames())
        shutil.copyfile(labels, draft / "gt.txt")


def _copy(download, pattern, folder):
    with _whole_or_nothing(folder) as draft:
        for path in find(download, pattern).parent.glob(pattern):
            shutil.copyfile(path, draft / path.name)


def _write_clip(folder, frames, xyxy, cuts=None):
    with _whole_or_nothing(folder) as draft:
        write_video(draft / "video.mp4", frames)
        np.savetxt(draft / "groundtruth.txt", xyxy_to_xywh(xyxy), "%.2f", ",")
        if cuts is not None:
            np.savetxt(draft / "shotcut.txt", cuts, "%d")


def write_video(path, frames):
    """H.264, with an odd last row or column repeated so that no label moves."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FPS, options=dict(X264_OPTIONS))
        for index, frame in enumerate(frames):
            height, width = frame.shape[:2]
            even = np.pad(frame, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = even.shape[:2]
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(even), "bgr24")
            container.mux(stream.encode(picture))
        container.mux(stream.encode())


@contextlib.contextmanager
def _whole_or_nothing(folder):
    """Yields a hidden folder that gets its name once it is complete."""
    base = next(parent for parent in folder.absolute().parents if parent.is_dir())
    with tempfile.TemporaryDirectory(prefix=".", dir=base) as scratch:
        (draft := Path(scratch, folder.name)).mkdir()
        yield draft
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(folder)
