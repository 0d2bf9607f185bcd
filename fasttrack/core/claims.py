"""One run's hold on an output, from before any work until the output has its name.

Beside ``out.csv`` lies a hidden record, ``.out.csv.run``. A run locks it, which the system undoes
however the run ends. It names the partial file that a run left, and what a finished output was
made from. When it has neither to tell, it is removed.
"""

from __future__ import annotations

import errno
import json
import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from io import FileIO
from itertools import count
from pathlib import Path
from types import TracebackType
from typing import Any

from fasttrack.core.files import create_draft, link_target, publish
from fasttrack.core.fingerprint import files_below, size_and_time

RECORD_VERSION = 1
# In a folder that we write, the list of our files, so that replacing it deletes no others.
FOLDER_LISTING = ".fasttrack-files"
# How long after its last sign of life a killed run may still have been writing.
KILLED_RUN_MARGIN_NS = 1_000_000_000

# What an output was made from: a fingerprint under each name, such as "source" or "options".
Recipe = Mapping[str, str]

# The claims of this process. Where locks are mandatory, as on Windows and on an SMB share, a
# locked record cannot be opened and read again.
_held: dict[Path, Claim] = {}


class Claim:
    """The sole right to write `path`, for the length of a `with` block.

    Write to `start()`. If the block ends without an error, that file is renamed to `path`;
    otherwise it stays, and an older `path` is untouched. A symbolic link is written through, and
    a replaced file hands on its permissions. A block that never calls `start` only holds the lock.

    Args:
        path: The output.
        overwrite: Whether an existing output may be replaced.
        recipe: What the output is made from, to be stored for `why_stale`.
        is_folder: The output is a folder, whose writer lists its files in `FOLDER_LISTING`.

    Raises:
        FileExistsError: Another run holds the output, or it exists and may not be replaced.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     with Claim(Path(folder, "out.csv")) as claim:
        ...         _ = claim.start().write_text("frame")
        ...     os.listdir(folder)
        ['out.csv']
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        overwrite: bool = False,
        *,
        recipe: Recipe | None = None,
        is_folder: bool = False,
    ) -> None:
        self.path = Path(path)
        self.partial: Path | None = None
        self._target = link_target(self.path)
        self._overwrite, self._recipe = overwrite, recipe
        self._is_folder = is_folder

    def __enter__(self) -> Claim:
        self._key = _record_path(self.path).resolve()
        self._file = _lock(self.path)
        self._record = _parse_record(self._file.readall())
        _held[self._key] = self
        try:
            check_replaceable(self.path, self._overwrite, self._recipe)
        except BaseException:
            self._release()
            raise
        return self

    def start(self, *, is_repeatable: bool = True) -> Path:
        """Create the empty partial file: ``out.partial.csv``, or ``out.partial-2.csv`` if taken.

        Unless `is_repeatable`, which a camera's results are not, no later run replaces it.
        """
        if self.partial is not None:
            return self.partial
        if leftover := leftover_partial(self.path):
            with suppress(PermissionError):  # Windows keeps a file that a program has open.
                (shutil.rmtree if leftover.is_dir() else os.unlink)(leftover)
        for number in count(1):
            partial = partial_path(self.path, number)
            with suppress(FileExistsError):
                create_draft(partial, self._target, is_folder=self._is_folder)
                break
        self.partial = partial
        self._record.pop("partial", None)
        if is_repeatable:
            self._record["partial"] = {"name": partial.name, "inode": partial.stat().st_ino}
        self._save()
        return partial

    def touch(self) -> None:
        """Note that the run is alive. After a kill, later changes to its file are a person's."""
        with suppress(PermissionError):  # The record may be another user's.
            os.utime(self._file.fileno() if os.utime in os.supports_fd else self._key)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if kind is None:
                self._finish()
        finally:
            if self.partial is not None and "partial" in self._record:
                self._record["partial"]["left_as"] = size_and_time(self.partial)
                with suppress(OSError):  # On a full disk, the first error is the one to report.
                    self._save()
            self._release()

    def _finish(self) -> None:
        if self.partial is None:
            return
        is_written = self.partial.exists()  # A video of no frames has no file.
        if is_written:
            check_replaceable(self.path, self._overwrite)  # It may have appeared during the run.
            publish(self.partial, self._target)
        self.partial, self._record = None, {}
        if is_written and self._recipe is not None:
            self._record = {"recipe": dict(self._recipe), "left_as": size_and_time(self._target)}
            self._save()

    def _save(self) -> None:
        data = json.dumps(self._record | {"version": RECORD_VERSION}).encode()
        self._file.seek(0)
        self._file.truncate(self._file.write(data))

    def _release(self) -> None:
        _held.pop(self._key, None)
        with self._file:
            if self._record:
                return
            if sys.platform != "win32":  # Under the lock, or it could be the next run's by now.
                self._key.unlink(missing_ok=True)
                return
            self._file.truncate(0)
        # Windows removes no open file, so this spares a record that the next run has taken.
        with suppress(OSError):
            self._key.unlink()


def partial_path(path: Path, number: int = 1) -> Path:
    """Where `path` is written until it is complete, if no other file has that name."""
    target, tag = link_target(path), "partial" if number == 1 else f"partial-{number}"
    return target.with_name(f"{target.stem}.{tag}{path.suffix}")


def check_replaceable(path: Path, overwrite: bool, recipe: Recipe | None = None) -> None:
    """Raise `FileExistsError` unless writing `path` would destroy only what may be destroyed."""
    if path.is_dir() and (foreign := _foreign_files(path)):
        raise FileExistsError(f"{path} holds {foreign[0]}, which fasttrack did not write")
    if path.exists() and not overwrite:
        reason = None if recipe is None else why_stale(path, recipe)
        state = f"exists, but {reason}" if reason else "exists"
        raise FileExistsError(f"{path} {state}; pass --overwrite to replace it")


def why_stale(path: Path, recipe: Recipe) -> str | None:
    """Why the output at `path` is not what `recipe` makes, or None if it is."""
    stored = _read_record(path).get("recipe")
    if stored is None:
        return "there is no record of what it was made from"
    changed = [name for name in {**stored, **recipe} if stored.get(name) != recipe.get(name)]
    return f"its {' and '.join(changed)} changed since it was made" if changed else None


def is_recorded_output(path: Path) -> bool:
    """Whether a run with a recipe wrote `path`, and nobody has changed it since."""
    return path.exists() and _read_record(path).get("left_as") == size_and_time(path)


def leftover_partial(path: Path) -> Path | None:
    """The partial file that the last run left for `path`, if nobody has changed it since."""
    entry = _read_record(path).get("partial")
    if entry is None:
        return None
    partial = link_target(path).with_name(entry["name"])
    if not partial.exists() or partial.lstat().st_ino != entry["inode"]:
        return None
    changed_ns = partial.stat().st_mtime_ns
    if partial.is_dir():
        if _foreign_files(partial):
            return None
        changed_ns = max((file.stat().st_mtime_ns for file in files_below(partial)), default=0)
    if "left_as" in entry and entry["left_as"] != size_and_time(partial):
        return None
    last_alive_ns = _record_path(path).stat().st_mtime_ns
    return partial if changed_ns <= last_alive_ns + KILLED_RUN_MARGIN_NS else None


def _foreign_files(folder: Path) -> list[str]:
    listing = folder / FOLDER_LISTING
    ours = set(os.fsdecode(listing.read_bytes()).split("\n")) if listing.exists() else set()
    names = (p.relative_to(folder).as_posix() for p in folder.rglob("*") if not p.is_dir())
    # Ultralytics leaves an index beside the labels that it trains on, and file managers their own.
    harmless = (FOLDER_LISTING, ".cache", ".DS_Store", "Thumbs.db", "desktop.ini")
    return sorted(name for name in names if name not in ours and not name.endswith(harmless))


def _record_path(path: Path) -> Path:
    target = link_target(path)
    return target.with_name(f".{target.name}.run")


def _read_record(path: Path) -> dict[str, Any]:
    file = _record_path(path)
    try:
        claim = _held.get(file.resolve())
        return _parse_record(file.read_bytes()) if claim is None else claim._record
    except OSError:
        return {}


def _parse_record(data: bytes) -> dict[str, Any]:
    try:
        record = json.loads(data)
    except ValueError:
        return {}
    return record if isinstance(record, dict) and record.pop("version", 0) == RECORD_VERSION else {}


def _lock(path: Path) -> FileIO:
    """Open and lock the record of `path`.

    The lock is on the record itself, whose contents a `FileLock` would not keep.
    """
    from filelock import lock_descriptor

    record = _record_path(path)
    while True:
        file = FileIO(record, "r+", opener=_open_unless_link)
        try:
            is_ours = lock_descriptor(file.fileno(), blocking=False)
        except OSError:  # A network file system without locks must still take outputs.
            return file
        if not is_ours:
            file.close()
            raise FileExistsError(f"another run is writing {path}")
        # The run before may have removed the record between our opening and our locking it.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(file.fileno()), record.stat()):
                return file
        file.close()


def _open_unless_link(name: str, flags: int) -> int:
    """Open or create a record. Through a link, it would overwrite some other file."""
    if Path(name).is_symlink():  # Windows has no O_NOFOLLOW.
        raise OSError(errno.ELOOP, f"{name} is a symbolic link")
    return os.open(name, flags | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)
