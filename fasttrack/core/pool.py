"""One function over many items: in this process, in several, or on a Dask cluster."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import islice
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any, Generic, NamedTuple, TypeVar

from fasttrack.core.errors import USER_ERRORS
from fasttrack.core.extras import require
from fasttrack.core.interrupts import HANG_UP, as_completed, result_of
from fasttrack.core.settings import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

# How long a worker that is stopped, or whose parent has died, gets to close its files.
SHUTDOWN_TIMEOUT_S = 3.0
CONNECT_TIMEOUT_S = 10.0
# Enough items to keep every worker busy while a slow one is waited for.
AHEAD_PER_WORKER = 3

_is_wanted: ContextVar[Callable[[], bool]] = ContextVar("is_wanted", default=lambda: True)


@dataclass(frozen=True)
class Outcome(Generic[Item, Result]):
    """An item with its result, or with one line on why it has none."""

    item: Item
    result: Result | None = None
    error: str | None = None


def run_batch(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    jobs: int = 1,
    cluster: str | None = None,
) -> Generator[Outcome[Item, Result], None, None]:
    """Yield the outcome of `function` on each item as it finishes.

    An item that raises, or that kills its worker, does not stop the rest. With `jobs` above 1
    the items run in that many processes, which share the threads between them; with `cluster`,
    on the Dask scheduler at that address. In both cases `function`, the items and the results
    must be picklable.
    """
    check_workers(jobs, cluster)
    items = list(items)
    if cluster is not None:
        return _as_they_finish(function, items, _cluster(cluster))
    if min(jobs, len(items)) > 1:
        return _as_they_finish(function, items, _processes(min(jobs, len(items))))
    return (Outcome(item, *_attempt(function, item)) for item in items)


def check_wanted() -> None:
    """Raise `InterruptedError` in a cluster's item whose caller has gone.

    Dask cannot stop a task that is running, so a long one calls this as it goes.
    """
    if not _is_wanted.get()():
        raise InterruptedError("the run was stopped")


def check_workers(jobs: int, cluster: str | None) -> None:
    """Raise `ValueError` unless these say where work is to be done."""
    if jobs < 1:
        raise ValueError(f"jobs must be at least 1, got {jobs}")
    if cluster is not None and jobs > 1:
        raise ValueError("give jobs or a cluster, not both: a cluster has its own workers")


def in_order(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    jobs: int,
    cluster: str | None = None,
) -> Generator[Result, None, None]:
    """Yield `function` of each item in their order, from workers as `run_batch` has them.

    Only a few results for each worker are under way or waiting at any time.

    Raises:
        RuntimeError: An item raised, or killed its worker.
    """
    jobs = min(jobs, len(items))
    with _cluster(cluster) if cluster else _processes(jobs) as workers:
        waiting = iter(items)
        pending: deque[Any] = deque()
        while True:
            room = max(AHEAD_PER_WORKER * workers.size() - len(pending), 0)
            pending += [workers.submit(function, item) for item in islice(waiting, room)]
            if not pending:
                return
            result, error = workers.result(pending.popleft())
            if error is not None:
                raise RuntimeError(error)
            yield result


class _Workers(NamedTuple):
    submit: Callable[[Any, Any], Any]
    result: Callable[[Any], tuple[Any, str | None]]
    as_completed: Callable[[list[Any]], Iterable[Any]]
    size: Callable[[], int]


def _as_they_finish(
    function: Callable[[Item], Result], items: list[Item], opened: AbstractContextManager[_Workers]
) -> Generator[Outcome[Item, Result], None, None]:
    with opened as workers:
        pending = {workers.submit(function, item): item for item in items}
        for future in workers.as_completed(list(pending)):
            yield Outcome(pending.pop(future), *workers.result(future))


def _attempt(function: Callable[[Item], Result], item: Item) -> tuple[Result | None, str | None]:
    try:
        return function(item), None
    except USER_ERRORS as error:
        return None, str(error)
    except Exception as error:
        return None, f"{type(error).__name__}: {error}"


class _Worker(SpawnProcess):
    """A process that ends itself when its lifeline, a pipe from its parent, is closed.

    That happens when the parent is killed. It also stands in for SIGTERM on Windows, where
    `terminate` leaves no time to close files.
    """

    def start(self) -> None:
        self.lifeline, parents_end = multiprocessing.Pipe(duplex=False)
        with self.lifeline:
            super().start()
        self._parents_end = parents_end  # Set only now, or the worker would get a copy.

    def run(self) -> None:
        threading.Thread(target=self._end_with_lifeline, daemon=True).start()
        super().run()

    def terminate(self) -> None:
        if sys.platform == "win32":
            self._parents_end.close()
            self.join(SHUTDOWN_TIMEOUT_S)
        super().terminate()

    def _end_with_lifeline(self) -> None:
        with suppress(OSError):  # Windows may report the closed pipe as an error.
            self.lifeline.poll(None)
        if sys.platform != "win32":
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(SHUTDOWN_TIMEOUT_S)
        elif signal.getsignal(signal.SIGTERM) is signal.default_int_handler:  # It has an item.
            signal.raise_signal(signal.SIGTERM)
            time.sleep(SHUTDOWN_TIMEOUT_S)
        os._exit(1)


class _WorkerContext(SpawnContext):
    """Spawns, because forking copies other threads' locks."""

    Process = _Worker


@contextmanager
def _processes(jobs: int) -> Iterator[_Workers]:
    """On Pebble's pool, in which a crash fails one item. In the standard one it fails all."""
    from pebble import ProcessExpired, ProcessPool

    context: Any = _WorkerContext()
    threads = max(1, thread_count() // jobs)
    pool = ProcessPool(jobs, initializer=_start_worker, initargs=(threads,), context=context)

    def submit(function: Any, item: Any) -> Future[Any]:
        return pool.schedule(_attempt_in_worker, (function, item))

    def result(future: Future[Any]) -> tuple[Any, str | None]:
        try:
            return result_of(future)
        except ProcessExpired as death:
            return None, f"its worker process died with exit code {death.exitcode}"

    try:
        yield _Workers(submit, result, as_completed, lambda: jobs)
    finally:
        pool.stop()
        pool.join()


def _start_worker(threads: int) -> None:
    os.environ["FASTTRACK_THREADS"] = str(threads)
    # The parent gets this signal too, and stops its workers.
    signal.signal(HANG_UP, signal.SIG_IGN)


def _attempt_in_worker(
    function: Callable[[Item], Result], item: Item
) -> tuple[Result | None, str | None]:
    """When told to stop, close the item's files as after Ctrl-C, and take no further item."""
    idle_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _attempt(function, item)
    except KeyboardInterrupt:
        os._exit(128 + signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, idle_handler)


def _attempt_on_cluster(
    function: Callable[[Item], Result], item: Item
) -> tuple[Result | None, str | None]:
    worker = require("distributed", "dask").get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    token = _is_wanted.set(lambda: task.state != "cancelled")
    try:
        return _attempt(function, item)
    finally:
        _is_wanted.reset(token)


@contextmanager
def _cluster(address: str) -> Iterator[_Workers]:
    distributed = require("distributed", "dask")

    def result(future: Any) -> tuple[Any, str | None]:
        try:
            return future.result()
        except distributed.KilledWorker:  # Dask has already retried it on other workers.
            return None, "it killed every worker that tried it"
        except Exception as fault:  # The task could not be loaded there, or was cancelled.
            return None, f"{type(fault).__name__}: {fault}"
        finally:
            future.release()

    with distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False) as client:
        yield _Workers(
            partial(client.submit, _attempt_on_cluster, pure=False),
            result,
            partial(distributed.as_completed, loop=client.loop),
            lambda: max(sum(client.nthreads().values()), 1),
        )
