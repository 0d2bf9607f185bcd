"""Tiny datasets on disk in each native layout, all made from one scene."""

import numpy as np
from PIL import Image

from fasttrack.core.geometry import xyxy_to_xywh
from fasttrack.evaluation.datasets import Clip
from fasttrack.evaluation.runner import Trajectory
from tests.scenes import Scene

SIZE = (96, 72)
SCENE = Scene(8, 1, SIZE, side=24)
XYXY = SCENE.boxes[:, 0]
XYWH = xyxy_to_xywh(XYXY)
ONE_BASED = XYWH + np.array([1, 1, 0, 0])
GONE = np.arange(8) // 2 == 2  # Frames 4 and 5.


def save(path, rows, delimiter=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, "%.10g", delimiter)
    return path


def images(folder, frames=SCENE, pattern="{:08d}.jpg", first=1):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, first):
        Image.fromarray(frame[..., ::-1]).save(folder / pattern.format(number), quality=95)


def numbered_frames(count):
    """Flat frames whose grey level is their position, modulo 256."""
    return (np.full((8, 8, 3), index % 256, np.uint8) for index in range(count))


def plain(root, name="walk", scene=SCENE, absent=None):
    images(root / name / "img", scene)
    xywh = xyxy_to_xywh(scene.boxes[:, 0])
    if absent is not None:
        xywh[absent] = np.nan
    save(root / name / "groundtruth.txt", xywh)
    return root


def otb(root, name="Walk"):
    images(root / name / "img", pattern="{:04d}.jpg")
    save(root / name / "groundtruth_rect.txt", ONE_BASED, "\t")
    return root


def lasot(root, name="cat-1"):
    folder = root / name.partition("-")[0] / name
    images(folder / "img")
    save(folder / "groundtruth.txt", ONE_BASED)
    save(folder / "full_occlusion.txt", [np.arange(8) == 4])
    save(folder / "out_of_view.txt", [np.arange(8) == 5])
    return root


def got10k(root, split="val", number=1, xywh=XYWH, hidden=GONE):
    name = f"GOT-10k_{split.title()}_{number:06d}"
    folder = root / split / name
    images(folder, [SCENE[0]] * len(xywh) if len(xywh) != len(SCENE) else SCENE)
    with (root / split / "list.txt").open("a") as names:
        names.write(f"{name}\n")
    save(folder / "groundtruth.txt", xywh[:1] if split == "test" else xywh)
    if split != "test":
        save(folder / "cover.label", 8 * ~hidden)
        save(folder / "absence.label", hidden)
        save(folder / "cut_by_image.label", 0 * hidden)
        (folder / "meta_info.ini").write_text(f"[METAINFO]\nresolution: {SIZE}\n")
    return root


def videocube(root, name="001"):
    images(root / "data" / "val" / name / f"frame_{name}", pattern="{:06d}.jpg", first=0)
    attributes = {
        "groundtruth": XYWH * ~GONE[:, None],
        "absent": GONE,
        "shotcut": np.arange(8) == 6,
        "corrcoef": np.full(8, 0.9),
        "restart": [2, 3, 6, 7],
    }
    for kind, rows in attributes.items():
        save(root / "attribute" / kind / f"{name}.txt", rows)
    return root


def vot(root, name="ball", rows=None):
    images(root / name / "color")
    save(root / name / "groundtruth.txt", np.where(GONE[:, None], np.nan, XYWH))
    if rows is not None:
        save(root / name / "groundtruth.txt", rows)
    (root / name / "sequence").write_text("channels.color=color/%08d.jpg\nformat=default\n")
    with (root / "list.txt").open("a") as names:
        names.write(f"{name}\n")
    return root


def mot(root, name="MOT17-02", scene=None, rows=None, frame_count=None):
    if scene is not None:
        images(root / name / "img1", scene, "{:06d}.jpg")
        rows = [
            [frame + 1, number + 1, *xyxy_to_xywh(scene.boxes[frame, number] + 1), 1, 1, 1]
            for frame, number in np.ndindex(scene.boxes.shape[:2])
        ]
    save(root / name / "gt" / "gt.txt", rows)
    info = f"[Sequence]\nname={name}\nimDir=img1\nseqLength={frame_count or len(scene)}\n"
    (root / name / "seqinfo.ini").write_text(info)
    return root


def vid(root, name="ILSVRC2015_val_00000000", synset="n02121808"):
    images(root / "Data/VID/val" / name, pattern="{:06d}.JPEG", first=0)
    (folder := root / "Annotations/VID/val" / name).mkdir(parents=True)
    for frame, (x1, y1, x2, y2) in enumerate(XYXY.astype(int)):
        corners = f"<xmax>{x2 - 1}</xmax><xmin>{x1}</xmin><ymax>{y2 - 1}</ymax><ymin>{y1}</ymin>"
        one = (
            f"<object><trackid>0</trackid><name>{synset}</name><bndbox>{corners}</bndbox></object>"
        )
        (folder / f"{frame:06d}.xml").write_text(f"<annotation>{one}</annotation>")
    return root


def otb_labels(root, name):
    folder, _, target = name.partition("-")
    return root / folder / (f"groundtruth_rect.{target}.txt" if target else "groundtruth_rect.txt")


def otb100(reference, root):
    """The published OTB-100 labels and results of `reference`, as the files of a toolkit."""
    for key in reference.files:
        *kind, name = key.split("/")
        if kind == ["truth"]:
            save(otb_labels(root / "OTB", name), reference[key])
        elif kind[1] == "boxes":
            save(root / kind[0] / f"{name}.txt", reference[key])


def clip_of(xyxy, layout="plain", name="clip", **details):
    """A clip without footage."""
    xyxy = np.array(xyxy, float)
    flags = {"absent": np.isnan(xyxy[:, 0]), "shot_cuts": np.zeros(len(xyxy), bool)}
    details = flags | {"known_shape": (100, 100), "source": None} | details
    return Clip(name=name, layout=layout, frame_count=len(xyxy), xyxy=xyxy, **details)


def trajectory_of(xyxy, score=None, **details):
    score = np.ones(len(xyxy)) if score is None else np.array(score, float)
    return Trajectory(np.array(xyxy, float), score, score > 0, **details)
