"""Converts tracker state that an earlier release stored. Each step maps data to data."""

import importlib
from typing import Any

from fasttrack.core.migration import modules

# The module whose ``from_version_1(class_name, state)`` converts each public class's state.
_CONVERTERS = {
    "FrameFiller": "frame_filler",
    "KCFTracker": "short_term",
    "MultiTracker": "short_term",
    "NanoTracker": "short_term",
    "SiamFCTracker": "short_term",
    "CPDNetTracker": "long_term",
    "CPDTracker": "long_term",
    "TemplateMatcher": "matching",
    "VideoDetector": "video_detector",
}


def upgrade(kind: type, version: int, current: int, state: dict[str, Any]) -> dict[str, Any]:
    """The state of an object of class ``kind``, brought from ``version`` to ``current``."""
    name = next((base.__name__ for base in kind.__mro__ if base.__name__ in _CONVERTERS), None)
    if name is None or not 1 <= version < current:
        raise ValueError(
            f"this {kind.__name__} was saved in format version {version}, and this fasttrack"
            f" reads up to version {current}; upgrade fasttrack"
        )
    converters = importlib.import_module(f"{__name__}.{_CONVERTERS[name]}")
    for step in range(version, current):
        state = getattr(converters, f"from_version_{step}")(name, state)
    return state


# A pickle names a class that has state before any removed one, and that class imports this.
modules.register()
