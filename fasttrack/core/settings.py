"""Settings read from the environment."""

import functools
import math
import os
from pathlib import Path


def thread_count(requested: int | None = None) -> int:
    """Threads to use: ``requested``, else ``FASTTRACK_THREADS``, else `available_cores`."""
    if requested is not None:
        if requested < 1:
            raise ValueError(f"threads must be at least 1, got {requested}")
        return requested
    if text := os.environ.get("FASTTRACK_THREADS", "").strip():
        if not text.isdecimal() or int(text) < 1:
            raise ValueError(f"FASTTRACK_THREADS must be a whole number above 0, got {text!r}")
        return int(text)
    return available_cores()


def available_cores() -> int:
    """The cores that this process may run on, or fewer if its container has a CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cpu_quota()))


@functools.cache
def cpu_quota(root: Path = Path("/")) -> float:
    """The cores' worth of time that Linux's control groups allow us, or infinity."""
    mount = root / "sys/fs/cgroup"
    folders = {mount, mount / "cpu"}
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        # Version 2 lists no controllers. A limit on any enclosing group binds us too.
        if not controllers or "cpu" in controllers.split(","):
            group = Path(name.lstrip("/"))
            folders |= {mount / controllers / part for part in (group, *group.parents)}
    return min(map(_group_quota, folders))


def _group_quota(folder: Path) -> float:
    version_1 = " ".join(_text(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period"))
    words = (_text(folder / "cpu.max") or version_1).split()
    if len(words) != 2 or not all(word.isdecimal() and int(word) for word in words):
        return math.inf  # no such files, or "max" or "-1" for no limit
    return int(words[0]) / int(words[1])


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""
