"""Telling a video that was cut short from one that ended, where FFmpeg reports no error."""

from __future__ import annotations

import math
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

# Containers round their declared length, and audio codecs pad it by a few packets.
LENGTH_TOLERANCE_S = 0.25

_MATROSKA_SEGMENT = bytes.fromhex("18538067")
_MATROSKA_CUES = bytes.fromhex("1c53bb6b")
# The index of a day's recording.
MAX_CUES_BYTES = 4_000_000
_TS_SYNC_BYTE = 0x47
# How far before the end the last two packets' sync bytes lie: plain packets of 188 bytes, those
# after a 4-byte timestamp (AVCHD), and those before 16 bytes of error correction (DVB).
_TS_LAST_SYNCS = ((188, 376), (188, 380), (204, 408))


def check_duration(container: InputContainer, stream: VideoStream, reached_s: float) -> None:
    """Raise `EOFError` if the packets ended well before the length that the header promises."""
    declared_s = _declared_seconds(container, stream)
    if reached_s < declared_s - max(LENGTH_TOLERANCE_S, 2 / (stream.average_rate or math.inf)):
        raise EOFError(f"the data ends at {reached_s:.2f} s of {declared_s:.2f} s")


def check_size(path: Path, container: InputContainer, stream: VideoStream) -> None:
    """Raise `EOFError` if the file stops inside one of its container's own structures."""
    kind, size = _kind(container), path.stat().st_size
    if kind == "mpegts" and not _ends_on_a_packet(path, size):
        raise EOFError("the last packet is incomplete")
    declared = _segment_end(path) if kind == "matroska" else 0
    if kind == "mov" and len(stream.index_entries):
        declared = stream.index_entries[-1].pos + stream.index_entries[-1].size
    if size < declared:
        raise EOFError(f"the file ends at byte {size} of {declared}")


def _kind(container: InputContainer) -> str:
    return container.format.name.split(",")[0]


def _declared_seconds(container: InputContainer, stream: VideoStream) -> float:
    """The length that the header promises, or 0 in formats where FFmpeg only estimates it."""
    kind = _kind(container)
    if kind == "avi":
        return float(stream.frames * (stream.time_base or 0))
    if kind == "mov":  # The whole file's length may be that of a chapter track.
        return float((stream.duration or 0) * (stream.time_base or 0))
    if kind in ("matroska", "flv"):
        return (container.duration or 0) / av.time_base
    return 0.0


def _ends_on_a_packet(path: Path, size: int) -> bool:
    """A recording may begin anywhere, so look at its end rather than at its size."""
    with path.open("rb") as file:
        file.seek(max(size - 408, 0))
        tail = file.read().rjust(408)
    return any(tail[-last] == tail[-before] == _TS_SYNC_BYTE for last, before in _TS_LAST_SYNCS)


def matroska_index_start(path: Path) -> int | None:
    """Where the index begins that a Matroska file ends on. With one, it was not cut short."""
    with path.open("rb") as file:
        start = file.seek(max(path.stat().st_size - MAX_CUES_BYTES, 0))
        before, found, after = file.read().rpartition(_MATROSKA_CUES)
    return start + len(before) if found and sum(_ebml_size(after)) == len(after) else None


def _ebml_size(data: bytes) -> tuple[int, int]:
    """How many bytes a size takes, and its value; 0 for an unknown one, which is all ones."""
    length = 9 - data[0].bit_length() if data else 0  # As many as it has bits up to its first 1.
    unknown = (1 << 7 * length) - 1
    size = int.from_bytes(data[:length], "big") & unknown
    return length, 0 if size == unknown else size


def _segment_end(path: Path) -> int:
    """Where a Matroska file should end; 0 if it was written as a stream, with no size."""
    with path.open("rb") as file:
        before, found, after = file.read(256).partition(_MATROSKA_SEGMENT)
    length, size = _ebml_size(after)
    return size and len(before) + len(found) + length + size
