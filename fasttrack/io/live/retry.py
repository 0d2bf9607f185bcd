"""Connecting again and again, with growing pauses, until a source answers."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from time import monotonic
from typing import TypeVar

from fasttrack.io.sources import RefusedLoginError

T = TypeVar("T")

FIRST_PAUSE_S = 0.1
# A camera that is back is seen within this time, and one that is down is asked no more often.
MAX_PAUSE_S = 5.0

_log = logging.getLogger("fasttrack")


def keep_trying(connect: Callable[[], T], patience_s: float, closed: threading.Event) -> T | None:
    """What `connect` returns once it works, or None once `closed` is set.

    Each new reason for failing is logged. The last error is raised after `patience_s` seconds.
    A refused login is raised at once, as recorders lock an address out after a few.
    """
    deadline, pause, said = monotonic() + patience_s, FIRST_PAUSE_S, ""
    while not closed.is_set():
        try:
            return connect()
        except RefusedLoginError:
            raise
        except (OSError, ValueError) as error:
            if (left := deadline - monotonic()) <= 0:
                raise
            if str(error) != said and not closed.is_set():
                _log.warning("%s; trying again", said := str(error))
        closed.wait(min(pause, left))
        pause = min(2 * pause, MAX_PAUSE_S)
    return None
