"""The folder that keeps downloads and converted graphs, also where little may be written."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fasttrack.core.files import check_writable


def cache_folder() -> Path:
    """Return the folder of downloaded and converted models; FASTTRACK_CACHE overrides it."""
    import platformdirs

    if chosen := os.environ.get("FASTTRACK_CACHE"):
        return Path(chosen).expanduser()
    try:
        folder = Path(platformdirs.user_cache_dir("fasttrack"))
    except RuntimeError:
        return private_folder()
    return folder if folder.is_absolute() else private_folder()  # "~" stays if there is no home


def private_folder() -> Path:
    """Return this user's own folder among the temporary files, for when the cache is read-only."""
    user = os.getuid() if hasattr(os, "getuid") else 0
    folder = Path(tempfile.gettempdir()) / f"fasttrack-{user}"
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != user:
        raise PermissionError(
            f"{folder} is another user's; set FASTTRACK_CACHE to a folder of yours"
        )
    return folder


def is_writable(folder: Path) -> bool:
    """Return whether files can be made in `folder`, which is created if need be."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        check_writable(folder)
    except OSError:
        return False
    return True


def writable_folder() -> Path:
    """Return where a new file of the cache goes."""
    return cache_folder() if is_writable(cache_folder()) else private_folder()


def cached_copies(filename: str) -> Iterator[Path]:
    """Yield the readable files of that name in the cache. They may be damaged."""
    if os.access(first := cache_folder() / filename, os.R_OK):
        yield first
    if (second := writable_folder() / filename) != first and os.access(second, os.R_OK):
        yield second
