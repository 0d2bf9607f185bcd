"""Converts the stored state of `CPDTracker` and `CPDNetTracker`."""

from pathlib import Path
from typing import Any

import numpy as np

from fasttrack.core.migration.modules import Record

_SHIPPED = Path(__file__).parents[2] / "models" / "weights"
# Version 1 was sure of a box from this evidence.
_SURE_EVIDENCE = 1.2
# Version 1 had no identity check, so the object that it follows is taken for the target.
_IDENTITY = 3.0
_DESCRIPTOR_DIMENSIONS = 320


def from_version_1(class_name: str, state: dict[str, Any]) -> dict[str, Any]:
    """The version 2 state of an object of this public class."""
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


def _model_and_threads(network: Any) -> tuple[str | None, int | None]:
    is_default = network.path in (_SHIPPED / "siamfc.onnx", _SHIPPED / "cpdtrack.onnx")
    return None if is_default else str(network.path), network._options[0]


def _fields(record: Record, names: str) -> dict[str, Any]:
    """The attributes that kept their names, but for the leading underscore."""
    return {name: getattr(record, f"_{name}") for name in names.split()}


def _state_machine(old: Record) -> dict[str, Any]:
    confirmed = "following" if old._evidence >= _SURE_EVIDENCE or old._is_lost else "unsure"
    unless_lost = confirmed if old._is_confirmed else "unconfirmed"
    kept = "is_new_shot age lost_frames xyxy shown least_in_view evidence mean_evidence"
    return _fields(old, f"{kept} next_template next_survey") | {
        "verifier": _verifier(old._judge),
        "recogniser": _empty_recogniser(),
        "filter": _local_filter(old._follower),
        # A search that was running starts its sweeps again.
        "search": {"sweeps": [], "tiles_read": [], "saved_pixels": 0.0, "burst_pixels": 0.0},
        "cuts": old._cuts.state(),
        "size": {"first": old._size.first, "usual": old._size._usual},
        "current": "lost" if old._is_lost else unless_lost,
        "before_loss": unless_lost,
        "is_cut": False,
        "identity": _IDENTITY,
        "identity_checks": 1,
        "long_shot_from": 0,
        "next_verification": old._next_check,
        "next_description": 0,
    }


def _verifier(judge: Record) -> dict[str, Any]:
    nano = judge._nano and _appearance(judge._nano) | {"trust": judge._nano_trust}
    return {"siamese": _appearance(judge._own), "nano": nano, "surveys": judge._surveys}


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
    return {"identity": galleries, "rivals": rivals, "refusals": 0, "usual_similarity": 0.85}
