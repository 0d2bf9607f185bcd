"""Pickling and copying of objects that carry state from frame to frame."""

import copy
import threading
from typing import Any, ClassVar


class Versioned:
    """Stores an object's attributes with a format version, and gives it a lock.

    Subclasses call ``super().__init__()`` and hold ``_lock`` while they change state. One that
    changes what it stores raises ``STATE_VERSION`` and converts older state in ``_migrate``.
    """

    STATE_VERSION: ClassVar[int] = 1

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            # Copied under the lock: pickle reads the values later, while an update may run.
            state = copy.deepcopy(self._stored())
        return {"version": self.STATE_VERSION, "state": state}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        version, state = stored["version"], stored["state"]
        if version != self.STATE_VERSION:
            state = self._migrate(version, state)
        self._lock = threading.RLock()
        self._restore(state)

    def _stored(self) -> dict[str, Any]:
        """The attributes to store."""
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def _restore(self, state: dict[str, Any]) -> None:
        """Take back what ``_stored`` gave."""
        vars(self).update(state)

    def _migrate(self, version: int, state: dict[str, Any]) -> dict[str, Any]:
        """Convert state of another format version to the current one."""
        raise ValueError(
            f"this {type(self).__name__} was saved in format version {version}, and this fasttrack"
            f" reads version {self.STATE_VERSION}; upgrade fasttrack"
        )
