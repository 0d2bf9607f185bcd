"""A camera or live stream, received on a thread of its own for as long as it is read."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

from fasttrack.io.damage import Damage
from fasttrack.io.decoding.container import SEGMENTED_FORMATS
from fasttrack.io.decoding.decoder import Decoder
from fasttrack.io.decoding.mending import Decoded
from fasttrack.io.decoding.pictures import Converter
from fasttrack.io.live.backlog import Backlog
from fasttrack.io.live.clock import MAX_LEAP_S, LiveClock
from fasttrack.io.live.retry import FIRST_PAUSE_S, keep_trying
from fasttrack.io.timed_frame import DEFAULT_FPS, DamagedVideoError, TimedFrame

_log = logging.getLogger("fasttrack")

_Frames = Generator[Decoded, None, None]


class _Received(NamedTuple):
    """A decoded frame. Only those that are not dropped are converted to BGR."""

    frame: Decoded
    convert: Converter
    seconds: float
    wall_clock: float


class LiveStream:
    """Receives from `decoder` at once, and connects to `source` again whenever it is lost.

    Args:
        patience_s: How long to try to connect again. With 0, a hang-up is the end.
        max_lag: See `Backlog`.
        fps: A rate that replaces the source's own times.
        damage: Gains the damaged frames that are delivered.
    """

    def __init__(
        self,
        decoder: Decoder,
        source: int | str,
        name: str,
        patience_s: float,
        max_lag: float,
        fps: float | None,
        damage: Damage,
    ) -> None:
        self.backlog: Backlog[_Received] = Backlog(max_lag)
        self.closed = threading.Event()
        self.reconnections = 0
        self.wall_clock_start: float | None = None
        self._decoder, self._source, self._name = decoder, source, name
        self._patience_s, self._fps, self._damage = patience_s, fps, damage
        self._clock = LiveClock(1 / (decoder.fps or DEFAULT_FPS))
        self._error: Exception | None = None
        # A daemon, because FFmpeg cannot be woken while it waits for a silent source.
        threading.Thread(target=self._run, name="fasttrack-receive", daemon=True).start()

    def forwards(self, start: int, stop: int | None) -> Generator[TimedFrame, None, None]:
        """Frames from now on, numbered as they are delivered. There is only one such pass."""
        index, first_seconds = 0, 0.0
        with closing(self):
            while index != stop and not self.closed.is_set() and (received := self.backlog.take()):
                first_seconds = first_seconds if index else received.seconds
                seconds = index / self._fps if self._fps else received.seconds - first_seconds
                self.wall_clock_start = received.wall_clock - seconds
                self._damage.note(index, received.frame.damaged)
                if index >= start:
                    yield TimedFrame(index, seconds, received.convert(received.frame.picture))
                index += 1
            if index == stop or self.closed.is_set() or self._error is None:
                return
        if isinstance(self._error, OSError | ValueError | EOFError):
            raise DamagedVideoError(f"{self._name} was lost at frame {index}: {self._error}")
        raise self._error

    def close(self) -> None:
        """Hang up, and end the pass, also if it waits for a frame on another thread."""
        self.closed.set()
        self.backlog.finish()

    def _run(self) -> None:
        try:
            frames: _Frames | None = self._decoder.frames(0)
            while frames is not None:
                try:
                    with closing(frames):
                        self._receive(frames)
                    why = "the stream ended"
                except EOFError as error:
                    if not self._patience_s:
                        raise
                    why = str(error)
                frames = self._reconnect(why) if self._patience_s else None
        except Exception as error:
            self._error = error
        finally:
            self.backlog.finish()

    def _receive(self, frames: _Frames) -> None:
        convert, size_bytes = self._decoder.converter(), 0
        is_segmented = self._decoder.format_name in SEGMENTED_FORMATS
        due, last_stamp = 0.0, None
        for frame in frames:
            if self.closed.is_set():
                return
            stamp, now = self._decoder.timestamp(frame), time.monotonic()
            # A segment's frames come at once, and are due one after another, as in a player.
            step = 0.0 if stamp is None or last_stamp is None else stamp - last_stamp
            due = max(now, due + step) if is_segmented and step < MAX_LEAP_S else now
            seconds, last_stamp = self._clock.tick(stamp, now), stamp
            wall_clock = time.time() + (self._clock.origin + seconds - now)
            size_bytes = size_bytes or sum(plane.buffer_size for plane in frame.picture.planes)
            received = _Received(frame, convert, seconds, wall_clock)
            self.backlog.put(received, seconds, due, size_bytes)

    def _reconnect(self, why: str) -> _Frames | None:
        """The frames of a new connection; None once closed, or if the broadcast is over."""
        if self.closed.is_set():
            return None
        lost_at = time.monotonic()
        _log.warning("%s: %s; reconnecting", self._name, why)
        self.closed.wait(FIRST_PAUSE_S)
        frames = keep_trying(self._connect, self._patience_s, self.closed)
        if frames is not None:
            self.reconnections += 1
            self._clock.restart()
            _log.warning("%s: reconnected after %.1f s", self._name, time.monotonic() - lost_at)
        return frames

    def _connect(self) -> _Frames | None:
        """A connection counts once it gives a frame, so one that hangs up at once is backed off."""
        self._decoder = Decoder(self._source, self._name, self._decoder.size)
        if not self._decoder.is_live:  # A finished broadcast has become a recording.
            self._decoder.close()
            return None
        frames = self._decoder.frames(0)
        try:
            return _starting_with(next(frames), frames)
        except (EOFError, StopIteration):
            raise OSError(f"{self._name} answers but sends no picture") from None


def _starting_with(first: Decoded, rest: _Frames) -> _Frames:
    with closing(rest):
        yield first
        yield from rest
