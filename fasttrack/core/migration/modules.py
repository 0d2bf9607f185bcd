"""Lets `pickle` find the internal classes that version 1 state names, although they are gone.

Each becomes a `Record` of what was stored, for the converters beside this file to read.
"""

import sys
from types import ModuleType
from typing import Any

_REMOVED = {
    "keyframes": "lstm objects policy reporting scene",
    "matching": "pattern siamese",
    "trackers": (
        "cpd_classifier cpd_eyes cpd_follower cpd_judge cpd_pursuit cpd_search cpd_shape"
        " nano siamfc siamfc_pyramid"
    ),
}
_MODULES = {f"fasttrack.{key}.{name}" for key, text in _REMOVED.items() for name in text.split()}
_PUBLIC_CLASSES = ("NanoTracker", "SiamFCTracker")


class Record:
    """An object of a removed class, under that class's name, with the attributes that it had.

    Attributes:
        arguments: Those of its constructor, such as the fields of a named tuple.
    """

    arguments: tuple[Any, ...]

    def __new__(cls, *arguments: Any) -> "Record":
        record = super().__new__(cls)
        record.arguments = arguments
        return record

    def __getattr__(self, name: str) -> Any:
        """Only tells type checkers that a record may have any attribute."""
        raise AttributeError(f"the stored {type(self).__name__} has no attribute {name!r}")


def removed_class(name: str) -> type:
    """What stands for a class that version 1 state names; a module's ``__getattr__``."""
    if name in _PUBLIC_CLASSES:
        return getattr(sys.modules["fasttrack"], name)
    if not name.lstrip("_")[:1].isupper():
        raise AttributeError(name)
    return type(name, (Record,), {})


def register() -> None:
    """Enter an empty module under each removed name, where `pickle` then looks for the classes."""
    for name in _MODULES:
        vars(sys.modules.setdefault(name, ModuleType(name))).setdefault(
            "__getattr__", removed_class
        )
