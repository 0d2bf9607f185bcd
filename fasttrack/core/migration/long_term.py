"""Converts the stored state of `CPDTracker` and `CPDNetTracker`."""

from pathlib import Path
from typing import Any

import numpy as np

from fasttrack.core.migration.modules import Record

_SHIPPED = Path(__file__).parents[2] / "models" / "weights"
# Version 1 was sure of a box from this evidence.
_SURE_EVIDENCE = 1.2
_DESCRIPTOR_DIMENSIONS = 320
# The log odds that are typical of a box that the tracker is sure of.
_SURE_ODDS = 3.0
# The parameters of version 2 that users can still set.
_KEPT_PARAMETERS = ("identity_bias", "rotation", "max_rivals", "usual_pixels", "most_pixels")


def from_version_1(class_name: str, state: dict[str, Any]) -> dict[str, Any]:
    """The version 2 state of an object of this public class, as far as version 3 reads it."""
    rest = dict(state)  # What a subclass added stays.
    if class_name == "CPDNetTracker":
        del rest["_geometry"]
        model, threads = _model_and_threads(rest.pop("_network"))
        return {"_lost_frames": 0} | rest | {"_model": model, "_threads": threads}
    cpdnet, pursuit = rest.pop("_paper_tracker"), rest.pop("_pursuit", None)
    if cpdnet is None:
        local = "siamfc" if rest.pop("_nano") is None else "nano"
        model, threads = _model_and_threads(rest.pop("_network").embedding)
    else:
        local, model, threads = "cpdnet", cpdnet._model, None
    return rest | {
        "_options": {"local": local, "model": model, "threads": threads, "descriptor": None},
        "_parameters": {},
        "_machine": pursuit and _state_machine(pursuit),
        "_cpdnet": cpdnet and cpdnet.__getstate__(),
    }


def from_version_2(class_name: str, state: dict[str, Any]) -> dict[str, Any]:
    """The version 3 state of a `CPDTracker`. Thresholds that no longer exist are dropped."""
    old, is_nano = state["_parameters"], state["_options"]["local"] == "nano"
    kept = {name: old[name] for name in _KEPT_PARAMETERS if name in old}
    if intervals := old.get("nano_intervals" if is_nano else "intervals"):
        kept["intervals"] = tuple(max(interval, 1) for interval in intervals)
    machine = state["_machine"] and _with_candidate(state["_machine"])
    return state | {"_parameters": kept, "_machine": machine}


def _with_candidate(old: dict[str, Any]) -> dict[str, Any]:
    """The followed box becomes a track with no history, which the next frame verifies."""
    recogniser, origin = old["recogniser"], "followed"
    if old["current"] == "unconfirmed":
        origin = "after_cut" if old["is_new_shot"] else "found"
    likeness = recogniser["usual_similarity"]
    candidate = {
        "xyxy": old["xyxy"],
        "origin": origin,
        "log_odds": _SURE_ODDS if old["current"] == "following" else 0.0,
        "checks": 1,
        "means": (old["mean_evidence"], likeness),
    }
    judge = {
        "identity": recogniser["identity"],
        "rivals": _certain_rivals(recogniser["rivals"]),
        "size": old["size"],
    }
    return old | {
        "judge": judge,
        "candidate": None if old["current"] == "lost" else candidate,
        "first_in_view": 2 * old["least_in_view"],
        "last_seen": old["xyxy"],
        "next_verification": 0,
        "next_look": 0,
        "next_descriptor": old["next_description"],
    }


def _certain_rivals(old: dict[str, Any]) -> dict[str, Any]:
    """Version 2 also followed refused finds, which might be the target."""
    pairs = zip(old["filters"]["targets"], old["rivals"], strict=True)
    kept = [(target, rival) for target, rival in pairs if rival["identity"] is None]
    return {
        "filters": old["filters"] | {"targets": [target for target, _ in kept]},
        "rivals": [{"xyxy": rival["xyxy"], "vector": rival["vector"]} for _, rival in kept],
    }


def _model_and_threads(network: Any) -> tuple[str | None, int | None]:
    is_default = network.path in (_SHIPPED / "siamfc.onnx", _SHIPPED / "cpdtrack.onnx")
    return None if is_default else str(network.path), network._options[0]


def _fields(record: Record, names: str) -> dict[str, Any]:
    """The attributes that kept their names, but for the leading underscore."""
    return {name: getattr(record, f"_{name}") for name in names.split()}


def _state_machine(old: Record) -> dict[str, Any]:
    confirmed = "following" if old._evidence >= _SURE_EVIDENCE or old._is_lost else "unsure"
    unless_lost = confirmed if old._is_confirmed else "unconfirmed"
    kept = "is_new_shot age lost_frames xyxy shown least_in_view mean_evidence"
    return _fields(old, f"{kept} next_survey") | {
        "verifier": _verifier(old._judge),
        "recogniser": _empty_recogniser(),
        "filter": _local_filter(old._follower),
        # A search that was running starts its sweeps again.
        "search": {"sweeps": [], "tiles_read": [], "saved_pixels": 0.0, "burst_pixels": 0.0},
        "cuts": old._cuts.state(),
        "size": {"first": old._size.first, "usual": old._size._usual},
        "current": "lost" if old._is_lost else unless_lost,
        "is_cut": False,
        "next_template": 0,
        "next_description": 0,
    }


def _verifier(judge: Record) -> dict[str, Any]:
    nano = judge._nano and _appearance(judge._nano) | {"trust": judge._nano_trust}
    return {"siamese": _appearance(judge._own), "nano": nano}


def _appearance(eye: Record) -> dict[str, Any]:
    return _fields(eye, "first recent kernel") | {
        "classifier": _fields(eye._classifier, "examples cosines"),
        "margins": _fields(eye._margins, "shares"),
    }


def _local_filter(follower: Record) -> dict[str, Any]:
    return _fields(follower, "is_visible offset network_share score frames") | {
        "filter": follower._filter._backend.state(),
        "xyxy": follower._filtered,
        "mean_score": follower._usual_score,
        "verified_score": follower._checked_score,
    }


def _empty_recogniser() -> dict[str, Any]:
    """Version 1 kept no pixels to describe, so the galleries fill from the next sure frame."""
    galleries = {
        name: {"vectors": np.empty((0, _DESCRIPTOR_DIMENSIONS), np.float32), "pinned": 0}
        for name in ("positives", "negatives")
    }
    rivals = {"filters": {"targets": [], "learning": True}, "rivals": []}
    return {"identity": galleries, "rivals": rivals, "usual_similarity": 0.85}
