"""Finding the files of a recording, and counting their frames."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from fasttrack.io.clock import tagged_time
from fasttrack.io.decoding.decoder import Decoder
from fasttrack.io.decoding.pictures import Size
from fasttrack.io.folders import find_inputs
from fasttrack.io.images import natural_order
from fasttrack.io.joining.timeline import Part, Surveyed, lay_out
from fasttrack.io.sources import Source, local_path, locate, source_name
from fasttrack.io.timed_frame import DEFAULT_FPS, Storage

_log = logging.getLogger("fasttrack")


class Recording(NamedTuple):
    """All that a reader needs to know of its files. It is small, and can be pickled.

    Attributes:
        fps, size, storage: Those of the first file.
        faults: The files that cannot be read, or not to their end, each with a message.
    """

    name: str
    folder: Path
    parts: list[Part]
    fps: float
    size: Size
    storage: Storage | None
    faults: dict[Path, str]


def survey(
    sources: Sequence[Source], fps: float | None, clock: float | None
) -> tuple[Recording, dict[Path, Decoder]]:
    """The recording that `sources` make, and each file's decoder, which has listed its frames."""
    paths, skipped = files_to_join(sources)
    for path, why in skipped:
        _log.warning("skipped %s: %s", path, why)
    files, decoders, faults, size = [], {}, {}, None
    for path in paths:
        try:
            locate(path)
            with closing(Decoder(path.absolute(), str(path), size)) as decoder:
                files.append(_measure(path, decoder, fps))
        except (OSError, ValueError) as error:
            faults[path] = f"{error}; it is left out"
        else:
            decoders[path.absolute()], size = decoder, decoder.size
            if decoder.cut_short:
                faults[path] = f"{path} is cut short: {decoder.cut_short}"
        if path in faults:
            _log.warning("%s", faults[path])
    if size is None:
        raise ValueError(f"none of the {len(paths)} files to join can be read")
    folder = common_folder(paths)
    parts = lay_out(files, [os.path.relpath(file.path, folder) for file in files], clock)
    name = str(sources[0]) + (f" and {len(sources) - 1} more" if sources[1:] else "")
    first = decoders[files[0].path]
    rate = fps or first.fps or DEFAULT_FPS
    return Recording(name, folder, parts, rate, size, first.storage(), faults), decoders


def files_to_join(sources: Sequence[Source]) -> tuple[list[Path], list[tuple[Path, str]]]:
    """The videos that `sources` name or hold, in natural order, and what is left out and why."""
    paths, skipped = dict[str, Path](), list[tuple[Path, str]]()
    if not sources:
        raise ValueError("there are no files to join")
    for source in sources:
        path = local_path(source)
        if path is None or not (path.is_file() or path.is_dir()):
            locate(source)  # Raises for a path that leads nowhere.
            raise ValueError(f"only files can be joined, and {source_name(source)} is not one")
        found, left_out = find_inputs(path) if path.is_dir() else ([path], [])
        skipped += left_out + [(each, "pictures are not joined") for each in found if each.is_dir()]
        paths |= {os.path.realpath(each): each for each in found if not each.is_dir()}
    if not paths:
        raise ValueError(f"{source_name(sources[0])} holds no videos to join")
    return sorted(paths.values(), key=lambda path: natural_order(path.absolute())), skipped


def common_folder(paths: Sequence[Path]) -> Path:
    """The nearest folder above all of these files."""
    return Path(os.path.commonpath([os.path.abspath(path.parent) for path in paths]))  # noqa: PTH100


def _measure(path: Path, decoder: Decoder, fps: float | None) -> Surveyed:
    frames, last = decoder.measure()
    if not frames:
        raise ValueError(f"{path} holds no frame that can be decoded")
    own_fps = decoder.fps or DEFAULT_FPS
    seconds = frames / (fps or own_fps) if fps or last is None else last + 1 / own_fps
    own = decoder.stream_index, decoder.start_time, (fps or own_fps) / own_fps
    return Surveyed(path.absolute(), frames, seconds, *own, tagged_time(decoder.tags))
