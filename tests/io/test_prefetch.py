import itertools
import threading

from fasttrack.io import prefetch


def counted(made):
    for number in itertools.count():
        made.release()
        yield number


def made_so_far(made, expected):
    """Whether exactly this many more items are computed."""
    return all(made.acquire(timeout=10) for _ in range(expected)) and not made.acquire(timeout=0.05)


def test_the_depth_grows_by_one_with_each_item_taken():
    made = threading.Semaphore(0)
    items = prefetch.read_ahead(counted(made), 2, depth_for=lambda first: first + 5)
    assert next(items) == 0
    assert made_so_far(made, 1 + 3)
    assert list(itertools.islice(items, 6)) == [1, 2, 3, 4, 5, 6]
    assert made_so_far(made, 6 + 2)
    items.close()


def test_only_the_usual_depth_is_read_while_every_core_is_taken(monkeypatch):
    monkeypatch.setattr(prefetch, "BUSY_WAIT_SECONDS", 60)
    made = threading.Semaphore(0)
    items = prefetch.read_ahead(counted(made), 2, depth_for=lambda _: 5)
    assert next(items) == 0
    assert made_so_far(made, 1 + 3)
    with prefetch.every_core_taken():
        assert next(items) == 1
        assert made_so_far(made, 0)
    assert made_so_far(made, 2)
    items.close()
