"""Ranges of a video that has an end, forwards and backwards, without decoding more than needed."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice

import numpy as np
from av.video.frame import VideoFrame

from fasttrack.io.decoding.decoder import Decoder
from fasttrack.io.decoding.mending import Decoded
from fasttrack.io.decoding.pictures import Converter
from fasttrack.io.decoding.scanning import NotAsListedError, listed_frames
from fasttrack.io.scan import ScannedFrame, Segment, Skipping
from fasttrack.io.timed_frame import DamagedVideoError, TimedFrame

# Decoded frames held while reading backwards: 10 at 1080p. Less means more repeated decoding.
BACKWARD_BUFFER_BYTES = 32_000_000
# This many buffers past a keyframe, decoding again for each costs more than a temporary file.
SPILL_AFTER_BUFFERS = 6
# That file holds 640 frames at 1080p, and takes at most a quarter of the free space.
MAX_SPILL_BYTES = 4_000_000_000
# Opening the file again and seeking costs about as much as decoding this many frames.
SEEK_COST_FRAMES = 8
# A segment may be this much shorter than asked, as timestamps are rounded.
LENGTH_TOLERANCE = 0.01

_Frames = Generator[Decoded, None, None]


class RecordedVideo:
    """The numbered and timed frames of `decoder`. With `is_retimed`, `fps` sets the times.

    Each pass tells `note_damage` of the damaged frames that it meets, as `Damage.note` takes them.
    """

    def __init__(
        self,
        decoder: Decoder,
        name: str,
        fps: float,
        is_retimed: bool,
        note_damage: Callable[[int, int], None],
    ) -> None:
        self._decoder, self._name, self._note_damage = decoder, name, note_damage
        self._fps, self._is_retimed = fps, is_retimed
        # Where the last range ended. A list, because `pop` hands it to one thread only.
        self._paused: list[tuple[int, _Frames]] = []
        self._idle_converters: list[Converter] = []  # Each keeps the memory of its pictures.

    def forwards(self, start: int, stop: int | None) -> Generator[TimedFrame, None, None]:
        """Frames `start` to `stop` - 1."""
        try:
            convert = self._idle_converters.pop()
        except IndexError:
            convert = self._decoder.converter()
        with closing(self._decoded(start, stop)) as frames:
            for index, frame in frames:
                yield self._timed(index, frame, convert)
        self._idle_converters[:] = [convert]

    def backwards(self, start: int, stop: int) -> Generator[TimedFrame, None, None]:
        """Frames `stop` - 1 down to `start`, a block at a time."""
        convert = self._decoder.converter()
        in_memory, on_disk = 1, 0  # Until the first frame shows how many fit.
        while stop > start:
            keyframe = max(start, self._decoder.keyframe_before(stop - 1))
            if min(stop - keyframe, on_disk) > SPILL_AFTER_BUFFERS * in_memory:
                first = max(keyframe, stop - on_disk)
                yield from _reversed_on_disk(self.forwards(first, stop))
            else:
                first = max(start, stop - in_memory)
                block = list(self._decoded(first, stop))
                in_memory, on_disk = _capacities(block[0][1].picture)
                while block:
                    yield self._timed(*block.pop(), convert)
            stop = first

    def scan(self, segment: Segment, skipping: Skipping) -> Generator[ScannedFrame, None, None]:
        """The frames of a segment. Where its timestamps fail, the rest are all decoded."""
        index, stop, convert = segment.start, segment.stop, self._decoder.converter()
        if segment.timestamps is None:
            segment = Segment(index, stop, self._decoder.timestamps(index, stop))
        last = index + len(segment.timestamps.frames) - 1 if segment.timestamps else None
        try:
            with closing(listed_frames(self._decoder, segment, skipping)) as listed:
                for seconds, frame in listed:
                    picture = None
                    if frame is not None:
                        self._note_damage(index, frame.damaged)
                        if not frame.is_lost or index in (segment.start, last):
                            picture = convert.lazily(frame.picture)
                    yield ScannedFrame(index, self._time(index, seconds), picture)
                    index += 1
            return
        except EOFError as error:
            raise self._broken_off(index, segment.start, error) from None
        except NotAsListedError:
            pass
        with closing(self._decoded(index, stop)) as frames:
            for index, counted in frames:
                seconds = self._time(index, self._decoder.seconds(counted))
                yield ScannedFrame(index, seconds, convert.lazily(counted.picture))

    def segments(self, start: int, stop: int | None, seconds: float) -> list[Segment]:
        """The range in pieces of at least `seconds`, each ending on the next one's keyframe."""
        stated = self._decoder.stated_count
        if stated and len(range(stated)[start:stop]) < 2 * seconds * self._fps:
            return [Segment(start, stop)]
        keyframes, times = self._decoder.seek_points()
        times = (np.arange(len(times)) / self._fps if self._is_retimed else times)[:stop]
        starts = [start]
        for index in keyframes:
            if start < index < len(times) - 1:
                before, after = times[index] - times[starts[-1]], times[-1] - times[index]
                if min(before, after + 1 / self._fps) >= seconds * (1 - LENGTH_TOLERANCE):
                    starts.append(index)
        stops = [*(index + 1 for index in starts[1:]), stop]
        return [
            Segment(*each, self._decoder.timestamps(*each) if len(times) else None)
            for each in zip(starts, stops, strict=True)
        ]

    def close(self) -> None:
        """Release the file. A later pass opens it again."""
        self._paused.clear()
        self._idle_converters.clear()
        self._decoder.close()

    def _decoded(self, start: int, stop: int | None) -> Generator[tuple[int, Decoded], None, None]:
        index, frames = self._resume(start)
        try:
            for frame in islice(frames, None if stop is None else stop - index):
                self._note_damage(index, frame.damaged)
                if index >= start:
                    yield index, frame
                index += 1
        except EOFError as error:
            if index == 0 and (cause := self._decoder.pipe_fault):
                raise ValueError(f"{self._name} {cause}") from None
            raise self._broken_off(index, start, error) from None
        finally:
            if index == stop and self._decoder.is_seekable:
                self._paused[:] = [(index, frames)]
            else:
                frames.close()
        if index <= start and start != stop:
            raise ValueError(f"{self._name} has no frame {start}")

    def _resume(self, start: int) -> tuple[int, _Frames]:
        """The decoder that the last range left, if going on with it beats seeking, or a new one."""
        with suppress(IndexError):
            index, frames = self._paused.pop()
            is_near = start - index <= SEEK_COST_FRAMES
            if index <= start and (is_near or self._decoder.keyframe_before(start) <= index):
                return index, frames
            frames.close()
        return start, self._decoder.frames(start)

    def _timed(self, index: int, frame: Decoded, convert: Converter) -> TimedFrame:
        seconds = self._time(index, self._decoder.seconds(frame))
        return TimedFrame(index, seconds, convert(frame.picture))

    def _time(self, index: int, seconds: float | None) -> float:
        return index / self._fps if seconds is None or self._is_retimed else seconds

    def _broken_off(self, index: int, start: int, error: EOFError) -> DamagedVideoError:
        place = f"at frame {index}" if index > start else f"at or before frame {start}"
        return DamagedVideoError(f"{self._name} is damaged {place}: {error}")


def _capacities(frame: VideoFrame) -> tuple[int, int]:
    """How many such frames a block may hold in memory, and as BGR in a temporary file."""
    in_memory = BACKWARD_BUFFER_BYTES // sum(plane.buffer_size for plane in frame.planes)
    disk_bytes = 0
    with suppress(OSError):  # A read-only container may have no temporary folder.
        disk_bytes = min(MAX_SPILL_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 4)
    return max(in_memory, 1), disk_bytes // (3 * frame.width * frame.height)


def _reversed_on_disk(frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
    with tempfile.TemporaryFile() as file:
        places = []
        for index, seconds, pixels in frames:
            places.append((index, seconds, pixels.shape, file.tell()))
            file.write(np.ascontiguousarray(pixels).data)
        for index, seconds, shape, offset in reversed(places):
            pixels = np.empty(shape, np.uint8)
            file.seek(offset)
            file.readinto(pixels.data)
            yield TimedFrame(index, seconds, pixels)
