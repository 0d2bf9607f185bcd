"""Replacing a file so that a half-written one never passes for complete."""

import contextlib
import os
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from pathlib import Path

# Windows renames no file that is open, and virus scanners open each new one for a moment.
RENAME_PATIENCE_S = 2.0 if sys.platform == "win32" else 0.0
RENAME_PAUSE_S = 0.05


@contextlib.contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to ``path`` on success.

    A symbolic link is written through, and a file that is replaced hands on its permissions.
    """
    target = link_target(Path(path))
    temporary = target.with_name(f".{target.stem}.{secrets.token_hex(4)}{Path(path).suffix}")
    try:
        if target.exists():
            create_draft(temporary, target)
        yield temporary
        publish(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def link_target(path: Path) -> Path:
    """The file that writing to `path` reaches, which need not exist."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def check_writable(folder: Path) -> None:
    """Raise `OSError` unless a file can be made in `folder`.

    On Windows, `os.access` ignores a folder's permissions, and so `tempfile` tries without end.
    """
    probe = folder / f".{secrets.token_hex(8)}"
    probe.touch(0o600, exist_ok=False)
    probe.unlink()


def create_draft(draft: Path, target: Path, *, is_folder: bool = False) -> None:
    """Create `draft`, which must not exist, no more open to others than `target` is."""
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o777
    if is_folder:
        draft.mkdir(mode | 0o700)
    else:
        draft.touch(mode & 0o666 | 0o600, exist_ok=False)


def publish(draft: Path, target: Path) -> None:
    """Give `draft` the name of `target`, and its mode, group and owner if it exists."""
    if target.exists():
        old = target.stat()
        # Only root may give a file away, and some file systems have no owners or modes.
        if sys.platform != "win32":
            for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
                with contextlib.suppress(OSError):
                    os.chown(draft, owner, group)
        with contextlib.suppress(OSError):
            draft.chmod(stat.S_IMODE(old.st_mode))
    if draft.is_dir() and target.is_dir():  # A rename cannot replace a folder that holds files.
        aside = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
        _rename(target, aside)
        try:
            _rename(draft, target)
        except OSError:
            _rename(aside, target)
            raise
        shutil.rmtree(aside)
    else:
        _rename(draft, target)


def _rename(old: Path, new: Path) -> None:
    deadline = time.monotonic() + RENAME_PATIENCE_S
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            old.replace(new)
            return
        time.sleep(RENAME_PAUSE_S)
    old.replace(new)
