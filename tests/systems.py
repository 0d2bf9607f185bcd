"""Marks for tests that only some systems can run."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

IS_WINDOWS = sys.platform == "win32"


def _makes_links():
    """Windows needs a privilege for them, and Wine reports success without making one."""
    with tempfile.TemporaryDirectory() as folder, suppress(OSError):
        (link := Path(folder, "link")).symlink_to("target")
        return link.is_symlink()
    return False


needs_links = pytest.mark.skipif(not _makes_links(), reason="needs symbolic links")
not_on_windows = pytest.mark.skipif(IS_WINDOWS, reason="needs a POSIX system")
only_on_windows = pytest.mark.skipif(not IS_WINDOWS, reason="needs Windows")
