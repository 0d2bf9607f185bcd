"""The packets of a recording, and the places where its container shows that data was lost."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from fasttrack.io.decoding.truncation import check_duration, check_size, matroska_index_start

# More than the headers between two blocks of a Matroska file.
MAX_HEADER_BYTES = 64
# FFmpeg flags a break in a transport stream this many packets before the first that follows it.
FLAG_LEAD = 2
# A demuxer that fails this often in a row will not find its way back.
MAX_FAILURES = 100
# Frames that a break took lie this near it, which is H.264's deepest reordering.
REORDER_FRAMES = 16
# A longer hole is a gap in the recording, and holds no frames. Matroska loses a whole cluster at
# a time, whereas transport streams also break wherever two recordings were joined.
MAX_HOLE_S, MAX_TRANSPORT_HOLE_S = 30.0, 2.0


class Before(Enum):
    """What came before a packet."""

    NOTHING = auto()
    SKIPPED_BYTES = auto()  # Lost frames or mere padding, which only the timestamps can tell.
    LOSS = auto()


def recorded_packets(
    container: InputContainer, stream: VideoStream, path: Path | None
) -> Iterator[tuple[av.Packet[Any], Before]]:
    """The whole packets of `stream`, and an empty one at the end.

    Raises:
        EOFError: The recording is cut short. `path` is its file, if it has one.
    """
    is_transport = container.format.name == "mpegts"
    # Transparency is stored beside each block, and would count as skipped.
    has_alpha = "alpha_mode" in map(str.lower, stream.metadata)
    is_dense = container.format.name.startswith("matroska") and not has_alpha
    is_indexed = container.format.name.startswith("mov") and len(entries := stream.index_entries)
    first_key_byte = entries[0].pos if is_indexed and entries[0].is_keyframe else -1
    reached_s, reached_byte, flags, before = 0.0, None, 0, Before.NOTHING
    for packet in _demuxed(container):
        if packet.pts is not None or packet.dts is not None:
            end = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
            reached_s = max(reached_s, end * float(packet.time_base))
        if is_dense and packet.pos is not None:
            if packet.pos > (reached_byte or packet.pos) + MAX_HEADER_BYTES:
                before = Before.SKIPPED_BYTES
            reached_byte = max(reached_byte or 0, packet.pos) + packet.size
        if packet.stream is not stream:
            continue
        if not packet.size and packet.dts is None:
            # Before the flush: frames that wait for lost ones would take their numbers.
            if before is Before.LOSS:
                raise EOFError("a packet is incomplete")
            index_start = matroska_index_start(path) if path and is_dense else None
            if index_start is None:
                check_duration(container, stream, reached_s)
                if path is not None:
                    check_size(path, container, stream)
            elif index_start > (reached_byte or 0) + MAX_HEADER_BYTES:
                before = Before.SKIPPED_BYTES
        elif is_transport:
            before = Before.LOSS if flags & 1 else Before.NOTHING
            flags = flags >> 1 | packet.is_corrupt << (FLAG_LEAD - 1)
        elif packet.is_corrupt:
            before = Before.LOSS
            continue
        elif packet.pos == first_key_byte:  # FFmpeg takes the flag off a keyframe that is damaged.
            packet.is_keyframe = True
        yield packet, before
        before = Before.NOTHING


def _demuxed(container: InputContainer) -> Iterator[av.Packet[Any]]:
    failures = 0
    while True:
        try:
            for packet in container.demux():
                failures = 0
                yield packet
            return
        except av.InvalidDataError:
            if (failures := failures + 1) == MAX_FAILURES:
                raise


class Holes:
    """The timestamps of frames that were lost whole, with their packets.

    Video of a variable rate has holes too, so one counts only beside a break in the container.

    Attributes:
        breaks: The timestamps of the packets on both sides of each break.
        end: Where the stream should have ended, if its last packets were lost.
    """

    def __init__(self, stream: VideoStream, fps: float | None) -> None:
        unit = float(stream.time_base or 0)
        is_transport = stream.container.format.name == "mpegts"
        self._step = 1 / (fps * unit) if fps and unit else 0.0
        self._longest = (MAX_TRANSPORT_HOLE_S if is_transport else MAX_HOLE_S) / (unit or 1)
        self._stream, self._last_pts = stream, list[int]()
        self.breaks: list[int] = []
        self.end: int | None = None

    def note(self, packet: av.Packet[Any], before: Before) -> None:
        """Take in the next packet."""
        pts = [] if packet.pts is None else [packet.pts]
        if before is not Before.NOTHING and self._step:
            self.breaks += self._last_pts + pts
            self.end = None if packet.size else _matroska_end(self._stream)
        self._last_pts = pts

    def between(self, first: int, second: int) -> list[int]:
        """The lost frames between two that follow each other among the packets."""
        if not (self.breaks and 1.5 * self._step <= second - first <= self._longest):
            return []
        reach = REORDER_FRAMES * self._step
        if not any(first - reach <= pts <= second + reach for pts in reversed(self.breaks)):
            return []
        steps = round((second - first) / self._step)
        return [first + round((second - first) * step / steps) for step in range(1, steps)]


def _matroska_end(stream: VideoStream) -> int:
    """The track's own end if a tag states it, as sound may go on for longer."""
    assert isinstance(stream.container, InputContainer)
    seconds = (stream.container.duration or 0) / av.time_base
    if stated := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        seconds = 3600 * int(stated[1]) + 60 * int(stated[2]) + float(stated[3])
    return round(seconds / float(stream.time_base or 1))
