"""Converts the stored state of `FrameFiller`."""

from typing import Any

import numpy as np


def from_version_1(class_name: str, state: dict[str, Any]) -> dict[str, Any]:
    """Version 1 held a `MultiTracker` whose ids were rows of the latest detections."""
    many = state["_many"]._stored()
    rows = np.array(many["ids"], np.int64)
    return {"group": many["group"], "rows": rows, "latest": state["_latest"]}
