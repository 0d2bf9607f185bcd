"""Converts the stored state of `VideoDetector`."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from fasttrack.core.migration.modules import Record

_SHIPPED = Path(__file__).parents[2] / "models" / "weights"
_SCHEDULERS = {"Scheduler": "fixed", "PacedScheduler": "fixed", "HeuristicScheduler": "heuristic"}
_AGGREGATORS = {"Aggregator": "none", "RuleAggregator": "rule"}
_RENAMED_COLUMNS = {"surprise": "innovation", "likeness": "similarity"}
# Version 1 counted frames, and remembered a lost object for 60 of them.
_FPS, _MEMORY_SECONDS = 30.0, 2.0
_DESCRIPTOR = 128
# A Kalman filter's variance, covariance and speed's variance after a few detections.
_VARIANCES = (0.0016, 0.004, 0.05)


def from_version_1(class_name: str, state: dict[str, Any]) -> dict[str, Any]:
    """The version 2 state. Appearances, which were colour histograms, are learned afresh."""
    scene, scheduler, reporter = state["_scene"], state["_scheduler"], state["_reporter"]
    fps = getattr(scheduler, "fps", None)
    options = {
        "tracker": scene.tracker,
        "scheduler": _choice(scheduler, _SCHEDULERS, "rl"),
        "aggregator": _choice(scene.aggregator, _AGGREGATORS, "lstm"),
        "interval": None if fps else scheduler.base_interval,
        "confidence": scene.min_confidence,
        "offline": state["offline"],
        "realtime": state["realtime"],
        "fps": fps,
        "effort": 1.0,
        "memory": _MEMORY_SECONDS,
        "size": None,
        "region": None,
        "crops": False,
    }
    totals = {name: state[name] for name in ("stage_seconds", "frame_count", "keyframe_count")}
    costs = ("_detect_seconds", "_other_seconds", "_keyframes", "_frames") if fps else ()
    schedule = {name: getattr(scheduler, name) for name in ("age", *costs)}
    analyzer = {"cuts": state["_cuts"].state(), "shape": scene.frame_shape}
    return {
        "options": options,
        "detector": state["detector"],
        "classes": None,
        "totals": totals
        | {
            "call_count": state["keyframe_count"],
            "next_id": reporter._next_id,
            "class_names": reporter.class_names,
        },
        "loop": {
            "analyzer": analyzer | {"motion": None, "time": None, "period": None},
            "manager": _manager(scene, reporter._ids),
            "scheduler": schedule | {"interval": scheduler.base_interval},
            "crops": None,
            "needs_keyframe": state["_needs_keyframe"],
            "is_new_shot": not scene.frame_shape,
        },
        "is_keyframe": state["is_keyframe"],
    }


def _choice(part: Record, names: dict[str, str], shipped_name: str) -> str:
    if type(part).__name__ in names:
        return names[type(part).__name__]
    return shipped_name if part.network.path.parent == _SHIPPED else str(part.network.path)


def _manager(scene: Record, ids: dict[int, int]) -> dict[str, Any]:
    """Version 2 has one table: the followed tracks in their trackers' order, then the lost."""
    trackers = scene.trackers._stored()
    order = np.searchsorted(scene.objects.key, trackers["ids"])
    tracks = {
        _RENAMED_COLUMNS.get(name, name): np.concatenate([column[order], vars(scene.lost)[name]])
        for name, column in vars(scene.objects).items()
        if name not in ("look", "arguments")
    }
    tracks["unseen_frames"][len(order) :] += scene.age_frames
    tracks["unseen_seconds"] = tracks["unseen_frames"] / _FPS
    tracks["rest_box"] = tracks["box"]
    tracks["tracker_id"] = np.array([ids.get(key, 0) for key in tracks["key"].tolist()])
    return {
        "tracks": tracks,
        "group": trackers["group"],
        "next_key": scene.next_key,
        "frame_shape": scene.frame_shape,
        "age_frames": scene.age_frames,
        "still": np.zeros(len(order), np.bool_),
        "latest": np.column_stack(scene.latest.arguments[1:])[order],
        "_unchanged": np.zeros(len(order), np.bool_),
        "_is_settled": False,
    }


def from_version_2(class_name: str, state: dict[str, Any]) -> dict[str, Any]:
    """The version 3 state, whose tracks are tracklets, with speeds by the second."""
    loop = dict(state["loop"])
    manager, analyzer = loop.pop("manager"), loop["analyzer"]
    old = defaultdict(lambda: np.zeros(len(manager["tracks"]["key"])), manager["tracks"])
    fps, now = 1 / (analyzer["period"] or 1 / _FPS), analyzer.get("clock") or 0.0
    loop["analyzer"] = analyzer | {"clock": now}
    height, width = manager["frame_shape"] or (0, 0)
    count, followed, look = (
        len(old["key"]),
        len(manager["still"]),
        state["totals"]["keyframe_count"],
    )
    moment = {"time": now, "look": look, "view": [0, 0, width, height], "period": 0.25}
    appearances = np.asarray(old["appearance"], np.float32).reshape(count, -1 if count else 0)
    appearances = appearances if appearances.shape[1] == _DESCRIPTOR else appearances[:, :0]
    loop["linker"] = {
        "scene": {
            "moment": {name: np.array([value]) for name, value in moment.items()},
            "serial": count,
            "times": (1 / fps, now - manager["age_frames"] / fps, 0, bool(width)),
            "scale": (
                0.0,
                old["last_confidence"].max(initial=0.5),
                old["last_confidence"].tolist(),
            ),
            "agitation": (0, np.empty((0, 4))),
        },
        "tracks": _tracklets(old, moment, fps, np.linalg.norm(appearances, axis=1)),
        "appearances": appearances,
    }
    rows, box = np.arange(followed), old["box"][:followed]
    paths = {
        **dict.fromkeys(("point.origin", "track", "member"), rows),
        **dict.fromkeys(("point.score", "point.trust"), old["score"][:followed]),
        **{name: old[name][:followed] for name in ("anchor", "confidence", "hits")},
        "point.box": box,
        "velocity": old["velocity"][:followed] * fps,
        "class_id": old["classes"][:followed, 0],
        "age": old["unseen_seconds"][:followed],
    }
    xyxy = np.hstack([box[:, :2] - box[:, 2:] / 2, box[:, :2] + box[:, 2:] / 2])
    shape = manager["frame_shape"]
    loop["follower"] = {"paths": paths, "group": manager["group"], "xyxy": xyxy, "shape": shape}
    kept = ("confidence", "mean_confidence", "classes", "votes", "innovation", "memory")
    loop["beliefs"] = {name: old[name] for name in kept} | {"class_id": old["classes"][:, 0]}
    return state | {"options": state["options"] | {"linker": None}, "loop": loop, "extras": {}}


def _tracklets(old: Any, moment: dict[str, Any], fps: float, norms: Any) -> dict[str, Any]:
    """Each track as if it had gone at one speed up to its last detection."""
    box, count = old["anchor"], len(old["key"])
    level = old["mean_confidence"] / old["last_confidence"].max(initial=0.5)
    rates = [old["anchor_velocity"] * fps, np.zeros((count, 2))]
    one_filter = np.hstack(
        [box[:, :2], np.log(box[:, 2:]), *rates, np.tile(_VARIANCES, (count, 1))]
    )
    return {
        "last.serial": np.arange(count),
        "last.moment.time": moment["time"] - old["unseen_seconds"],
        "last.moment.look": moment["look"] - old["misses"],
        "last.moment.view": moment["view"],
        "last.box": box,
        "last.class_id": old["classes"][:, 0],
        "last.confidence": old["last_confidence"],
        "last.fused": old["confidence"],
        "last.spacing": 2.0,
        **dict.fromkeys(
            ("last.level", "last.rank", "level", "rank", "recent_level", "peak_level"),
            level.clip(0, 1),
        ),
        **{name: old[name] for name in ("hits", "classes", "votes", "similarity", "tracker_id")},
        **{name: old[name] for name in ("rest_box", "rest_seconds")},
        "filters": one_filter[:, None],
        "looks": old["hits"],
        "peak": np.maximum(old["mean_confidence"], old["confidence"]) + (old["tracker_id"] > 0),
        "appearance_norm": norms,
    }
