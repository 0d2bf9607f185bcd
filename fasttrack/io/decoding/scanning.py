"""The frames of a file whose timestamps are known, less those that the reader does without."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from typing import Any

import av

from fasttrack.io.decoding.decoder import Decoder
from fasttrack.io.decoding.mending import Decoded
from fasttrack.io.scan import Segment, Skipping


class NotAsListedError(Exception):
    """There are no timestamps to go by, or the next frame does not have the one listed."""


def listed_frames(
    decoder: Decoder, segment: Segment, skipping: Skipping
) -> Generator[tuple[float, Decoded | None], None, None]:
    """Each frame's seconds and the frame, or None for a skipped one. A cut raises `EOFError`."""
    if segment.timestamps is None:
        raise NotAsListedError
    origin, _, listed, _ = segment.timestamps
    start, last = segment.start, segment.start + len(listed) - 1
    is_disposable = decoder.is_disposable
    disposable: set[int] = set()  # Frames that were met in the packets and are not yet due.
    left_out: set[int] = set()

    def is_needed(packet: av.Packet[Any]) -> bool:
        pts = packet.pts
        if pts is None or is_disposable is None or not is_disposable(memoryview(packet)):
            return True
        index = start + int(listed.searchsorted(pts))
        if not start < index < last or listed[index - start] != pts:
            return bool(pts >= listed[0])
        disposable.add(index)
        if skipping.is_skipped(index):
            left_out.add(index)
        return index not in left_out

    with closing(decoder.seek(segment.timestamps, is_needed)) as frames:
        waiting = None  # Decoded, and due after frames that turned out to be left out.
        for index, pts in enumerate(map(int, listed), start):
            if index not in left_out and waiting is None:
                waiting = next(frames, None)
            if index in left_out:
                frame = None
            elif waiting is not None and waiting.pts == pts:
                # How far the decoder runs ahead depends on its threads, and must not show.
                is_hidden = index in disposable and skipping.is_skipped(index)
                frame, waiting = None if is_hidden and not waiting.damaged else waiting, None
            else:
                raise NotAsListedError
            disposable.discard(index)
            left_out.discard(index)
            yield (pts - origin) * decoder.time_base, frame
        # At the end of the file, reading on shows whether it was cut short.
        if last + 1 != segment.stop and next(frames, None) is not None:
            raise NotAsListedError
