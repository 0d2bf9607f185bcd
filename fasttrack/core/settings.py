"""Settings read from the environment."""

import os


def thread_count(requested: int | None = None) -> int:
    """Threads to use: ``requested``, else ``FASTTRACK_THREADS``, else the cores we may run on."""
    if requested is not None:
        if requested < 1:
            raise ValueError(f"threads must be at least 1, got {requested}")
        return requested
    if text := os.environ.get("FASTTRACK_THREADS", "").strip():
        if not text.isdecimal() or int(text) < 1:
            raise ValueError(f"FASTTRACK_THREADS must be a whole number above 0, got {text!r}")
        return int(text)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
