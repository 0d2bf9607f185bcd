"""Recognising a dataset's layout and finding its clips."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from fasttrack.evaluation.datasets import mot, single, vid
from fasttrack.evaluation.datasets.clips import Clip, MultiClip
from fasttrack.io.images import natural_order
from fasttrack.io.text_files import read_lines
from fasttrack.io.video import VIDEO_SUFFIXES

AnyClip = Clip | MultiClip
Loader = Callable[[Path], Sequence[AnyClip]]

HELD_OUT = "held-out"
# The order in which `HELD_OUT` looks for labels; MOTChallenge publishes only train's.
SPLITS = ("val", "test", "train")
LASOT_LISTS = {"test": "testing_set.txt", "train": "training_set.txt"}
# The deepest layout is ILSVRC/Annotations/VID/train/<part>/<clip>.
MAX_DEPTH = 5


def load_dataset(path: str | os.PathLike[str], split: str | None = None) -> list[AnyClip]:
    """Read the labels of a dataset in any known layout. Frames are decoded later, on demand.

    Args:
        path: The dataset's root, one of its splits, one clip, or a text file that lists clips
            beside it.
        split: Where `path` holds several splits: "train", "val", "test", or "held-out" for the
            first of val, test and train that has labels.

    Returns:
        A `Clip` for each clip with one target, and a `MultiClip` for each with many objects.

    Raises:
        FileNotFoundError: `path` does not exist.
        ValueError: It holds no clips, a label file is malformed, or a split must be chosen.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = Path(folder, "groundtruth.txt").write_text("10,20,30,40")
        ...     (clip,) = load_dataset(folder)
        >>> clip.xyxy.tolist()
        [[10.0, 20.0, 40.0, 60.0]]
    """
    root = Path(os.path.abspath(path))  # noqa: PTH100 - resolving links would rename clips
    if not root.exists():
        raise FileNotFoundError(f"no such dataset: {os.fspath(path)}")
    if root.is_file() and (root.suffix.lower() in VIDEO_SUFFIXES or _loader(root, {root.name})):
        raise ValueError(f"{os.fspath(path)} is one file of a clip; give the clip's folder")
    if root.suffix.lower() == ".zip" and root.is_file():
        raise ValueError(f"{os.fspath(path)} is an archive; unpack it and give the folder")
    if split not in (None, HELD_OUT, *SPLITS):
        raise ValueError(f"unknown split {split!r}; choose from {', '.join(SPLITS)}, {HELD_OUT}")
    clips = list(_listed(root) if root.is_file() else _walk(root, split, MAX_DEPTH))
    if not clips:
        raise ValueError(
            f"found no clips in {root}; expected folders with a video and groundtruth.txt, or"
            " the layout of OTB, VOT, LaSOT, GOT-10k, VideoCube, MOTChallenge or ImageNet VID"
        )
    check_names(clips)
    ends = list(accumulate(map(len, clips)))
    return [
        replace(clip, frames_before=end - len(clip), frames_in_dataset=ends[-1])
        if isinstance(clip, MultiClip)
        else clip
        for clip, end in zip(clips, ends, strict=True)
    ]


def load_clips(path: str | os.PathLike[str], split: str | None = None) -> list[Clip]:
    """`load_dataset` for a dataset that must have one target a clip.

    Args:
        path: As for `load_dataset`.
        split: As for `load_dataset`.

    Returns:
        The clips.

    Raises:
        ValueError: As for `load_dataset`, or a clip labels many objects.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = Path(folder, "groundtruth.txt").write_text("10,20,30,40")
        ...     (clip,) = load_clips(folder)
        >>> len(clip)
        1
    """
    clips = load_dataset(path, split)
    if other := next((clip for clip in clips if not isinstance(clip, Clip)), None):
        raise ValueError(f"{other.name} in {path} labels many objects; one target is needed")
    return [clip for clip in clips if isinstance(clip, Clip)]


def load_multi_clips(path: str | os.PathLike[str], split: str | None = None) -> list[MultiClip]:
    """`load_dataset` for a dataset that must label every object.

    Args:
        path: As for `load_dataset`.
        split: As for `load_dataset`.

    Returns:
        The clips.

    Raises:
        ValueError: As for `load_dataset`, or a clip labels one target only.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = Path(folder, "gt.txt").write_text("1,7,11,21,30,40,1,1,1")
        ...     (clip,) = load_multi_clips(folder)
        >>> len(clip.truth)
        1
    """
    clips = load_dataset(path, split)
    if other := next((clip for clip in clips if not isinstance(clip, MultiClip)), None):
        raise ValueError(f"{other.name} in {path} labels one target; all objects are needed")
    return [clip for clip in clips if isinstance(clip, MultiClip)]


def check_names(clips: Sequence[AnyClip]) -> None:
    """Refuse clips that share a name, since results are stored under it."""
    for name, count in Counter(clip.name for clip in clips).items():
        if count > 1:
            places = " and ".join(str(clip.source) for clip in clips if clip.name == name)
            raise ValueError(f"{count} clips are named {name}: {places}")


def _walk(folder: Path, split: str | None, depth: int) -> Iterator[AnyClip]:
    names = {name for name in os.listdir(folder) if not name.startswith(".")}  # noqa: PTH208
    loader = _loader(folder, names)
    if loader is single.load_lasot_labels and split in SPLITS:
        yield from _lasot_toolkit_split(folder, split)
    elif loader:
        yield from loader(folder)
    elif "list.txt" in names:
        yield from _listed(folder / "list.txt")
    elif split == "train" and names & set(LASOT_LISTS.values()) == {LASOT_LISTS["test"]}:
        tested = set(read_lines(folder / LASOT_LISTS["test"]))
        for child in _children(folder, names):
            yield from (clip for clip in _walk(child, None, depth - 1) if clip.name not in tested)
    elif splits := _splits(folder, names):
        yield from _chosen(folder, splits, split, depth)
    elif depth > 0:
        for child in _children(folder, names):
            yield from _walk(child, split, depth - 1)


def _lasot_toolkit_split(annos: Path, split: str | None) -> list[Clip]:
    tested = single.lasot_test_names(annos)
    if tested is None:  # Nothing tells the splits apart, as in any folder of plain clips.
        return single.load_lasot_labels(annos)
    if split not in LASOT_LISTS:
        raise ValueError(f"{annos} has the splits test, train; not {split}")
    clips = single.load_lasot_labels(annos)
    return [clip for clip in clips if (clip.name in tested) == (split == "test")]


def _loader(folder: Path, names: set[str]) -> Loader | None:
    """The loader for a clip's folder, told by the files in it."""
    if any(map(single.OTB_LABELS.fullmatch, names)):
        return single.load_otb
    if names & {"gt.txt", "seqinfo.ini"} or ("gt" in names and (folder / "gt/gt.txt").is_file()):
        return mot.load_mot
    if f"frame_{folder.name}" in names:
        return single.load_videocube
    if "000000.xml" in names:
        return vid.load_vid
    if "groundtruth.txt" not in names:
        return single.load_lasot_labels if "absent" in names else None
    if names & {"full_occlusion.txt", "out_of_view.txt"}:
        return single.load_lasot
    if "cover.label" in names or folder.name.startswith("GOT-10k_"):
        return single.load_got10k
    if names & {"sequence", "color"} or any(name.endswith((".tag", ".label")) for name in names):
        return single.load_vot
    return single.load_plain


def _children(folder: Path, names: set[str]) -> list[Path]:
    if {"data", "attribute"} <= names:
        return [folder / "data"]
    if (folder / "annos" / "absent").is_dir():  # LaSOT's toolkit.
        return [folder / "annos"]
    for part in ("Annotations/VID", "VID"):
        if (folder / part).is_dir():
            return [folder / part]
    return sorted(filter(Path.is_dir, (folder / name for name in names)), key=natural_order)


def _splits(folder: Path, names: set[str]) -> dict[str, Path]:
    """The folder or list file of each split. LaSOT has a class named train, so lists go first."""
    lists = {split: folder / name for split, name in LASOT_LISTS.items() if name in names}
    if lists or (folder / "train" / "train-1").is_dir():
        return lists
    return {split: folder / split for split in SPLITS if (folder / split).is_dir()}


def _chosen(folder: Path, splits: dict[str, Path], split: str | None, depth: int) -> list[AnyClip]:
    if split not in (*splits, HELD_OUT) and (split is not None or len(splits) > 1):
        wanted = "choose one" if split is None else f"not {split}"
        raise ValueError(f"{folder} has the splits {', '.join(splits)}; {wanted}")
    clips: list[AnyClip] = []
    for path in [splits[split]] if split in splits else splits.values():
        clips = list(_listed(path) if path.is_file() else _walk(path, split, depth - 1))
        if clips and clips[0].is_labelled:
            break
    return clips


def _listed(path: Path) -> Iterator[AnyClip]:
    """The clips that a text file names, beside it or, as in LaSOT, in their class's folder."""
    for name in filter(None, read_lines(path)):
        places = (path.parent / name, path.parent / name.rpartition("-")[0] / name)
        folder = next(filter(Path.is_dir, places), None)
        clips = list(_walk(folder, None, 0)) if folder and folder != path.parent else []
        if not clips:
            raise ValueError(f"{path} lists the clip {name[:80]!r}, which is not in {path.parent}")
        yield from clips
