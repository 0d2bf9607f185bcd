"""Bounded hand-offs to a second thread, so that decoding and encoding overlap the compute."""

from __future__ import annotations

import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from queue import SimpleQueue
from typing import Generic, TypeVar

from fasttrack.core.interrupts import result_of, take

T = TypeVar("T")

# Enough to ride out a slow frame; each one in flight is 6 MB at 1080p.
FRAMES_IN_FLIGHT = 3
# Reading further ahead than that is put off while every core is taken, for at most this long.
BUSY_WAIT_SECONDS = 0.05

_cores_are_free: threading.Event


def _free_the_cores() -> None:
    """Also run in a forked child, which lacks the thread that may have taken them."""
    global _cores_are_free
    _cores_are_free = threading.Event()
    _cores_are_free.set()


_free_the_cores()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_the_cores)


@contextmanager
def every_core_taken() -> Iterator[None]:
    """Around work such as a network's, whose threads all wait if one of them loses its core."""
    _cores_are_free.clear()
    try:
        yield
    finally:
        _cores_are_free.set()


def read_ahead(
    items: Generator[T, None, None],
    depth: int = FRAMES_IN_FLIGHT,
    *,
    may_block: bool = False,
    depth_for: Callable[[T], int] | None = None,
) -> Generator[T, None, None]:
    """Yield `items` in order while a thread computes up to `depth` of the next ones.

    An error in `items` is raised here, after every item that came before it. With `may_block`,
    as for a pipe, leaving early does not wait for the item under way, which may never come.
    `depth_for` may raise the depth by what it makes of the first item. That happens by one with
    each item taken, so a caller who wants only a few wastes little.
    """
    ready: SimpleQueue[T | BaseException] = SimpleQueue()
    room: SimpleQueue[None] = SimpleQueue()
    leaving = threading.Event()

    def work() -> None:
        with closing(items):
            try:
                for count in itertools.count():
                    if count >= depth:
                        room.get()
                    if ready.qsize() >= depth:
                        _cores_are_free.wait(BUSY_WAIT_SECONDS)
                    if leaving.is_set():
                        return
                    ready.put(next(items))
            except BaseException as error:  # StopIteration too.
                ready.put(error)

    worker = threading.Thread(target=work, name="fasttrack-read", daemon=True)
    worker.start()
    extra_room: int | None = None
    try:
        while not isinstance(item := take(ready), BaseException):
            if extra_room is None:
                extra_room = depth_for(item) - depth if depth_for else 0
            if extra_room > 0:
                extra_room -= 1
                room.put(None)
            room.put(None)
            yield item
        if not isinstance(item, StopIteration):
            raise item
    finally:
        leaving.set()
        room.put(None)
        # The garbage collector may close this generator on the worker itself, or at exit.
        if not (may_block or sys.is_finalizing() or worker is threading.current_thread()):
            worker.join()


def call_interruptibly(function: Callable[[], T]) -> T:
    """Call `function` on another thread, so that Ctrl-C works while it waits in native code."""
    result: Future[T] = Future()

    def work() -> None:
        try:
            result.set_result(function())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=work, name="fasttrack-open", daemon=True).start()
    return result_of(result)


class WriteBehind(Generic[T]):
    """Calls `consume` on each item in a thread, at most `depth` items behind the caller.

    An error in `consume` is raised by a later `put` or by `finish`.
    """

    def __init__(self, consume: Callable[[T], None], depth: int = FRAMES_IN_FLIGHT) -> None:
        self._consume = consume
        self._depth = depth
        self._pool = ThreadPoolExecutor(1, "fasttrack-write")
        self._pending: deque[Future[None]] = deque()

    def put(self, item: T) -> None:
        """Queue one item; waits while the queue is full."""
        if len(self._pending) >= self._depth:
            self._pending.popleft().result()
        self._pending.append(self._pool.submit(self._consume, item))

    def finish(self) -> None:
        """Wait for everything queued."""
        self._pool.shutdown()
        while self._pending:
            self._pending.popleft().result()
