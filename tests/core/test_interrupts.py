import _thread
import signal
import threading
import time
from concurrent.futures import Future

import pytest

from fasttrack.core.interrupts import as_completed, result_of
from fasttrack.core.pool import in_order, run_batch
from fasttrack.io.live.backlog import Backlog
from fasttrack.io.prefetch import call_interruptibly, read_ahead

STALL_S = 60


def stalled():
    yield time.sleep(STALL_S)


WAITS = {
    "pipe": lambda: next(read_ahead(stalled(), may_block=True)),
    "opening": lambda: call_interruptibly(lambda: time.sleep(STALL_S)),
    "camera": Backlog(1.0).take,
    "batch": lambda: list(run_batch(time.sleep, [STALL_S] * 2, jobs=2)),
    "segments": lambda: list(in_order(time.sleep, [STALL_S], jobs=1)),
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait_that_no_signal_wakes(wait):
    """`interrupt_main` only sets a flag for the main thread, as Ctrl-C does on Windows."""
    before, began = signal.signal(signal.SIGINT, signal.default_int_handler), time.monotonic()
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.3, _thread.interrupt_main).start()
            WAITS[wait]()
    finally:
        signal.signal(signal.SIGINT, before)
    assert time.monotonic() - began < STALL_S / 2


def test_futures_come_as_they_finish_and_keep_their_errors():
    late, failed = Future(), Future()
    failed.set_exception(TimeoutError("its own"))
    finished = as_completed([late, failed])
    assert next(finished) is failed
    late.set_result(1)
    assert list(map(result_of, finished)) == [1]
    with pytest.raises(TimeoutError, match="its own"):
        result_of(failed)
