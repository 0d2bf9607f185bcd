"""The outputs of one run: checked before any work, and given their names only when complete."""

from __future__ import annotations

import errno
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import TracebackType

from fasttrack.core.claims import Claim, Recipe, check_replaceable, leftover_partial
from fasttrack.core.claims import partial_path as partial_path
from fasttrack.core.files import check_writable, link_target
from fasttrack.io.periods import PeriodicOutput, fixed_folder, is_periodic
from fasttrack.io.sources import local_path
from fasttrack.io.step import Step
from fasttrack.io.video import VideoReader
from fasttrack.io.writers.coco import CocoWriter
from fasttrack.io.writers.datasets import CocoDataset, MotDataset, YoloDataset
from fasttrack.io.writers.mot import GROUND_TRUTH_NAME, LABELS_NAME, LabelsWriter, MotWriter
from fasttrack.io.writers.records import Writer
from fasttrack.io.writers.source import SourceInfo
from fasttrack.io.writers.table import CsvWriter

PathLike = str | os.PathLike[str]

VIDEO_OUTPUTS = (".mp4", ".mov", ".mkv")
DATASET_OUTPUTS = {".yolo": YoloDataset, ".mot": MotDataset, ".coco": CocoDataset}
RESULT_SUFFIXES = (*VIDEO_OUTPUTS, ".csv", ".txt", ".json", ".xml", *DATASET_OUTPUTS)


class ResultWriter:
    """Writes each frame's result to every path, in the format that its suffix names.

    Use it in a `with` block. ``out.csv`` is written as ``out.partial.csv`` and renamed at the
    end, so after an error or an interrupt the partial files remain, readable.

    Args:
        paths: `.mp4`, `.mov` and `.mkv` are annotated H.264, `.csv` a table, `.txt`
            MOTChallenge, `.json` COCO and `.xml` CVAT. `.yolo`, `.mot` and `.coco` are folders
            that hold the frames too. With `{hour}` or `{day}` in it, a path stands for a file
            for each, if the source has a clock.
        source: The file or the reader that the steps come from; by default the first step's
            own. It gives videos their sound, pictures' results their file names and live
            results the wall clock, and it is never written over.
        fps: The frame rate; by default that of `source`, or 30.
        overwrite: Whether existing outputs may be replaced.
        every: Datasets take one step in this many.
        custom: Further outputs, each with a function that takes the path to write to and returns
            an object with `write(step)` and `close()`.
        recipe: Fingerprints of what the results are made from, stored beside each output.

    Attributes:
        frames_written: How many steps have been written.

    Raises:
        FileExistsError: An output exists, or another run is writing it.
        OSError: An output cannot be written.
        ValueError: A suffix is unknown, or an output is the source.

    Examples:
        >>> import tempfile
        >>> import numpy as np
        >>> from fasttrack import Detections
        >>> step = Step(0, 0.0, np.zeros((48, 64, 3), np.uint8), Detections([[8, 8, 24, 24]]))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     with ResultWriter(f"{folder}/boxes.txt") as writer:
        ...         writer.write(step)
        ...     print(Path(folder, "boxes.txt").read_text(), end="")
        1,-1,9.00,9.00,16.00,16.00,1.0000,1,1,-1
    """

    def __init__(
        self,
        paths: PathLike | Sequence[PathLike],
        *,
        source: PathLike | VideoReader | None = None,
        fps: float | None = None,
        overwrite: bool = False,
        every: int = 1,
        custom: Mapping[Path, Callable[[Path], Writer]] | None = None,
        recipe: Recipe | None = None,
    ) -> None:
        if every < 1:
            raise ValueError(f"every must be at least 1, got {every}")
        given = [Path(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        self._custom = {Path(path): make for path, make in (custom or {}).items()}
        _check_suffixes([path for path in given if path not in self._custom], RESULT_SUFFIXES)
        for path in given:
            if path.name == GROUND_TRUTH_NAME and not is_periodic(path):
                # Importers take its classes' names from there.
                self._custom[path.with_name(LABELS_NAME)] = LabelsWriter
        self.paths = given + [path for path in self._custom if path not in given]
        self._fps, self._every, self._overwrite = fps, every, overwrite
        self._use_source(_as_reader(source))
        check_outputs(self.paths, overwrite=overwrite, recipe=recipe)
        self.frames_written = 0
        self._claims = [
            Claim(path, overwrite, recipe=recipe, is_folder=_is_dataset(path))
            for path in self.paths
            if not is_periodic(path)
        ]
        self._periodic = [
            PeriodicOutput(path, functools.partial(self._for_period, path))
            for path in filter(is_periodic, self.paths)
        ]
        self._is_period = False
        self._held = ExitStack()
        self._writers: dict[Claim, Writer] = {}

    @property
    def partial_paths(self) -> list[Path]:
        """The files that hold the results of a run that has not finished."""
        own = [claim.partial for claim in self._claims if claim.partial and claim.partial.exists()]
        writers = [output.writer for output in self._periodic if output.writer]
        return own + [path for writer in writers for path in writer.partial_paths]

    def __enter__(self) -> ResultWriter:
        with ExitStack() as stack:
            for claim in self._claims:
                with _naming(claim.path):
                    stack.enter_context(claim)
            for output in self._periodic:
                stack.push(output.finish)
            self._held = stack.pop_all()
        return self

    def write(self, result: Step) -> None:
        """Add one frame to every output.

        Args:
            result: A `Step`, such as `VideoDetector.process` yields. Its arrays may then be reused.

        Raises:
            OSError: An output cannot be written.
        """
        if not (self._reader or self._writers or self.frames_written):
            self._use_source(result.source)
        for claim in self._claims:
            with _naming(claim.path):
                self._writer(claim).write(result)
                claim.touch()
        for output in self._periodic:
            output.write(result, self._source)
        self.frames_written += 1

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind is not None:
            try:
                self._close_writers(list(self._writers))
            except OSError:
                pass  # The error that ended the run is the one to report.
            finally:
                self._held.__exit__(kind, error, traceback)
        else:
            with self._held:
                self._close_writers(self._claims)

    def _use_source(self, reader: VideoReader | None) -> None:
        if reader is not None and reader.path is not None:
            check_outputs(self.paths, [*reader.paths, *reader.faults], overwrite=True)
        self._source, self._reader = SourceInfo(reader, self._fps), reader

    def _for_period(self, pattern: Path, path: Path) -> ResultWriter:
        custom = {path: self._custom[pattern]} if pattern in self._custom else None
        writer = ResultWriter(
            path,
            source=self._reader,
            fps=self._fps,
            overwrite=self._overwrite,
            every=self._every,
            custom=custom,
        )
        writer._is_period = True
        return writer

    def _close_writers(self, claims: Sequence[Claim]) -> None:
        def close(claim: Claim) -> None:
            with _naming(claim.path):
                self._writer(claim).close()

        with ExitStack() as stack:  # Each is closed even if another fails.
            for claim in claims:
                stack.callback(close, claim)

    def _writer(self, claim: Claim) -> Writer:
        # Opened late, so that a run that never starts spares an earlier partial file.
        if claim not in self._writers:
            partial = claim.start(is_repeatable=self._source.is_repeatable)
            self._writers[claim] = self._open(claim.path, partial)
        return self._writers[claim]

    def _open(self, path: Path, partial: Path) -> Writer:
        suffix = path.suffix.lower()
        if path in self._custom:
            return self._custom[path](partial)
        if suffix in DATASET_OUTPUTS:
            return DATASET_OUTPUTS[suffix](partial, self._source, self._every)
        if suffix == ".txt":
            return MotWriter(partial, is_ground_truth=path.name == GROUND_TRUTH_NAME)
        if suffix == ".xml":  # These two are imported late, to keep start-up short.
            from fasttrack.io.writers.cvat import CvatWriter

            return CvatWriter(partial, self._source)
        if suffix in VIDEO_OUTPUTS:
            from fasttrack.io.writers.video import VideoWriter

            is_endless = self._source.is_live and not self._is_period
            return VideoWriter(partial, self._source, is_endless)
        return (CsvWriter if suffix == ".csv" else CocoWriter)(partial, self._source)


@contextmanager
def claim_outputs(
    outputs: Iterable[PathLike],
    inputs: Iterable[PathLike] = (),
    overwrite: bool = False,
    *,
    suffixes: Sequence[str] | None = None,
) -> Iterator[None]:
    """`check_outputs`, then keep other runs from them until the block ends.

    It is for files that are written in one piece, through `fasttrack.core.files.atomic_path`.
    """
    outputs = list(outputs)
    check_outputs(outputs, inputs, overwrite, suffixes=suffixes)
    with ExitStack() as stack:
        for path in outputs:
            stack.enter_context(Claim(path, overwrite))
        yield


def check_outputs(
    outputs: Iterable[PathLike],
    inputs: Iterable[PathLike] = (),
    overwrite: bool = False,
    *,
    suffixes: Sequence[str] | None = None,
    recipe: Recipe | None = None,
) -> None:
    """Raise unless every output can be written without destroying an input or earlier work."""
    paths = list(map(Path, outputs))
    files = [file for file in map(local_path, inputs) if file is not None]
    sources = set(map(_identity, files))
    holders = {_identity(parent) for file in files for parent in _real(file).parents}
    seen = set()
    for path in paths:
        if path.is_dir() and not _is_dataset(path):
            raise IsADirectoryError(f"the output {path} is a folder")
        _check_suffixes([path], suffixes)
        for name in (path, leftover_partial(path) or path, partial_path(path)):
            if _identity(name) in sources:
                raise ValueError(f"the output {name} is also an input")
            if _identity(name) in holders:
                raise ValueError(f"the output {name} holds an input")
        for name in (path, partial_path(path)):
            if _identity(name) in seen:
                raise ValueError(f"the output {name} would be written twice")
            seen.add(_identity(name))
        check_replaceable(path, overwrite, recipe)
        with _naming(path):
            is_right_kind = path.is_dir() if _is_dataset(path) else path.is_file()
            if path.exists() and not (is_right_kind and os.access(path, os.W_OK)):
                kind = "a folder" if _is_dataset(path) else "a regular file"
                raise PermissionError(errno.EACCES, f"it is read-only or not {kind}")
            if sys.platform == "win32" and path.is_file():
                _check_not_held(path)
            check_writable(fixed_folder(link_target(path)))


def make_folders(outputs: Iterable[Path]) -> None:
    """Create the folders that the outputs go in."""
    for folder in set(map(fixed_folder, outputs)):
        folder.mkdir(parents=True, exist_ok=True)


def _check_suffixes(paths: Iterable[Path], suffixes: Sequence[str] | None) -> None:
    for path in paths:
        if suffixes is not None and path.suffix.lower() not in suffixes:
            raise ValueError(f"cannot write {path}: its name must end in {', '.join(suffixes)}")


def _check_not_held(path: Path) -> None:
    """Windows replaces no file that a spreadsheet or a player holds, so say that before the run."""
    try:
        path.open("r+b").close()
    except PermissionError:
        raise PermissionError(errno.EACCES, "it is open in another program, or not yours") from None


def _is_dataset(path: Path) -> bool:
    return path.suffix.lower() in DATASET_OUTPUTS


def _as_reader(source: PathLike | VideoReader | None) -> VideoReader | None:
    if source is None or isinstance(source, VideoReader):
        return source
    path = local_path(source)
    if path is None or (path.exists() and not (path.is_file() or path.is_dir())):
        return None  # Opening a stream or a pipe a second time would take its frames.
    with closing(VideoReader(path)) as reader:
        return reader


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _identity(path: Path) -> object:
    """The same for every name of one file: links, relative paths, other letter case."""
    try:
        status = path.stat()
    except OSError:
        return _real(path)
    return status.st_dev, status.st_ino


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put the output's own name, and not a partial file's, in the system's errors."""
    try:
        yield
    except FileExistsError:
        raise
    except OSError as error:
        folder = fixed_folder(link_target(path))
        reason = error.strerror if folder.exists() else f"there is no folder {folder}"
        raise OSError(f"cannot write {path}: {reason or error}") from error
