import os
import time
from pathlib import Path

import pytest

from fasttrack.core.pool import check_wanted, run_batch
from tests.io.live.mocks import wait_until
from tests.systems import IS_WINDOWS

KILL = 9  # SIGKILL. On Windows it is the exit code.


def work(item):
    if item == "bad":
        raise ValueError("a bad item")
    if item == "bug":
        raise KeyError(item)
    if item == "crash":
        os.kill(os.getpid(), KILL)
    return item.upper()


def die_once(flag):
    if flag.name == "dies" and not flag.exists():
        flag.touch()
        os.kill(os.getpid(), KILL)
    return flag.name


def meet(paths):
    """Returns only if another process is inside this function at the same time."""
    mine, theirs = paths
    mine.touch()
    deadline = time.monotonic() + 60
    while not theirs.exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    return theirs.exists(), os.environ["FASTTRACK_THREADS"]


def go_on(flag):
    """The first item ends once the second runs, which runs until nobody wants it."""
    deadline, other = time.monotonic() + 60, flag.with_name("long")
    try:
        while time.monotonic() < deadline and (flag == other or not other.exists()):
            flag.touch()
            check_wanted()
            time.sleep(0.01)
    except InterruptedError:
        flag.with_name("stopped").touch()


def write_until_stopped(flag):
    """The first item ends once the second runs, which says whether it could close its files."""
    deadline, other = time.monotonic() + 60, flag.with_name("long")
    try:
        while time.monotonic() < deadline and (flag == other or not other.exists()):
            flag.touch()
            time.sleep(0.01)
    except KeyboardInterrupt:
        flag.with_name("closed").touch()
        raise


def by_item(outcomes):
    return {outcome.item: outcome.error or outcome.result for outcome in outcomes}


def test_a_failure_does_not_stop_the_rest():
    results = by_item(run_batch(work, ["a", "bad", "bug", "b"]))
    assert results == {"a": "A", "bad": "a bad item", "bug": "KeyError: 'bug'", "b": "B"}


def test_a_crash_fails_only_its_own_item():
    results = by_item(run_batch(work, ["a", "crash", "bad", "b", "c"], jobs=2))
    assert f"died with exit code {KILL if IS_WINDOWS else -KILL}" in results.pop("crash")
    assert results == {"a": "A", "bad": "a bad item", "b": "B", "c": "C"}


def test_jobs_run_at_once_and_share_the_threads(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTTRACK_THREADS", "6")
    pair = (tmp_path / "a", tmp_path / "b")
    assert [o.result for o in run_batch(meet, [pair, pair[::-1]], jobs=2)] == [(True, "3")] * 2


def test_a_worker_that_is_stopped_closes_its_files(tmp_path):
    outcomes = run_batch(write_until_stopped, [tmp_path / "short", tmp_path / "long"], jobs=2)
    assert next(outcomes).item.name == "short"
    outcomes.close()
    assert (tmp_path / "closed").exists()


def test_bad_arguments():
    with pytest.raises(ValueError, match="at least 1, got 0"):
        run_batch(work, [], jobs=0)
    with pytest.raises(ValueError, match="not both"):
        run_batch(work, [], jobs=2, cluster="tcp://127.0.0.1:1")


@pytest.mark.slow
def test_a_cluster_survives_a_killed_worker(tmp_path, cluster):
    items = [tmp_path / name for name in ("a", "dies", "b", "c")]
    assert by_item(run_batch(die_once, items, cluster=cluster)) == {p: p.name for p in items}
    assert Path(tmp_path / "dies").exists()
    assert by_item(run_batch(work, ["bad", "a"], cluster=cluster)) == {
        "bad": "a bad item",
        "a": "A",
    }


@pytest.mark.slow
def test_a_clusters_workers_stop_when_their_caller_does(tmp_path, cluster):
    outcomes = run_batch(go_on, [tmp_path / "short", tmp_path / "long"], cluster=cluster)
    assert next(outcomes).item.name == "short"
    outcomes.close()
    wait_until((tmp_path / "stopped").exists)
