"""Ctrl-C and its kin, the same on every system.

On Windows a signal does not wake a thread that waits for a lock, so these wait in short turns.
"""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")

# The longest that Ctrl-C goes unnoticed.
TURN_S = 0.2
# What a closed terminal sends. On Windows, so does Ctrl-Break.
if sys.platform == "win32":
    HANG_UP = signal.SIGBREAK
else:
    HANG_UP = signal.SIGHUP


def take(queue: SimpleQueue[T]) -> T:
    """The next item of `queue`, once there is one."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=TURN_S)


def as_completed(futures: Iterable[Future[T]]) -> Iterator[Future[T]]:
    """Each of `futures` as it finishes."""
    finished: SimpleQueue[Future[T]] = SimpleQueue()
    count = 0
    for future in futures:
        future.add_done_callback(finished.put)
        count += 1
    return (take(finished) for _ in range(count))


def result_of(future: Future[T]) -> T:
    """What `future` returns or raises, once it has finished."""
    return next(as_completed([future])).result()
