"""The source's sound, cut to the frames that are written and kept in step with them.

It is always encoded again, as AAC. Copied packets could be cut only to the nearest packet, and
MP4 or a browser would refuse many codecs.
"""

from __future__ import annotations

import logging
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from typing import Any

import av
import numpy as np
from av.audio.frame import AudioFrame
from av.audio.resampler import AudioResampler
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer
from numpy.typing import NDArray

from fasttrack.io.decoding.container import open_file
from fasttrack.io.writers.source import Timeline

BITS_PER_SECOND_AND_CHANNEL = 80_000
# Containers round timestamps, Matroska to a millisecond. Below this, a gap or an overlap is
# rounding, and mending it would click.
MAX_DRIFT_S = 0.02
# Decoders need some packets before the cut to give its first samples right, and one packet may
# last for seconds.
LEAD_IN_S = 5.0
# How far apart a container may store sound and picture of the same moment. Once the picture is
# this far ahead, a silent track is taken to be silent, so that the others need not pile up.
MAX_INTERLEAVE_S = 10.0
_AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_AAC_LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}


class Sound:
    """Adds the sound of a source's files to `output`, from `start` seconds after its frame 0.

    The tracks are those of the first of these files.
    """

    def __init__(
        self, timelines: Sequence[Timeline], output: OutputContainer, start: float
    ) -> None:
        timelines = timelines[max(bisect_right(timelines, start, key=lambda t: t.time) - 1, 0) :]
        self._tracks: dict[int, _Track] = {}
        with open_file(timelines[0].path) as first:
            for number, stream in enumerate(first.streams.audio):
                if (codec := stream.codec_context) and codec.sample_rate and codec.channels:
                    self._tracks[number] = _Track(stream, output)
                else:
                    logging.getLogger("fasttrack").warning(
                        "%s: stream %d is sound that FFmpeg cannot decode, so it is left out",
                        timelines[0].path,
                        stream.index,
                    )
        self._reached = -np.inf
        self._reading = self._read(timelines, start)

    def write_until(self, seconds: float) -> None:
        """Encode the sound up to this time of the output, with silence where there is none."""
        tracks = self._tracks.values()
        while self._reached < seconds + MAX_INTERLEAVE_S and any(t.lacks(seconds) for t in tracks):
            self._reached = next(self._reading, np.inf)
        for track in tracks:
            track.encode_until(seconds)

    def close(self) -> None:
        """Write what the encoders hold."""
        self._reading.close()
        for track in self._tracks.values():
            track.flush()

    def _read(self, timelines: Sequence[Timeline], start: float) -> Generator[float, None, None]:
        """Hand each packet to its track, and yield the output's time that has been reached."""
        for path, video_stream, first_frame_seconds, speed, time in timelines:
            with open_file(path) as container:
                sources = {
                    stream.index: (stream, self._tracks[number])
                    for number, stream in enumerate(container.streams.audio)
                    if number in self._tracks and stream.codec_context
                }
                for packet, seconds in _timed_packets(container, video_stream):
                    if seconds is not None:
                        seconds = (seconds - first_frame_seconds) / speed + time - start
                    reached = self._reached if seconds is None else seconds
                    if packet.stream_index in sources and reached >= -LEAD_IN_S:
                        stream, track = sources[packet.stream_index]
                        track.decode(stream, packet, seconds, speed)
                    yield reached
                for stream, track in sources.values():
                    track.decode(stream, None, None, speed)


class _Track:
    """One sound track. Positions count samples of the output, from its first frame."""

    def __init__(self, source: AudioStream, output: OutputContainer) -> None:
        self._output = output
        rate, channels = source.codec_context.sample_rate, source.codec_context.channels
        self._rate = rate if rate in _AAC_RATES else 48000
        self._layout = _AAC_LAYOUTS.get(channels, "stereo")
        # The default coder takes several times as long, for a gain only at low bit rates.
        stream = output.add_stream("aac", self._rate, {"aac_coder": "fast"}, layout=self._layout)
        assert isinstance(stream, AudioStream)
        codec = stream.codec_context
        codec.bit_rate = min(BITS_PER_SECOND_AND_CHANNEL, 4 * self._rate) * codec.channels
        stream.metadata.update({k: v for k, v in source.metadata.items() if k == "language"})
        # Among other things, this says which track is the default.
        stream.disposition = source.disposition
        self._stream = stream
        self._resamplers: dict[tuple[str, str, int], AudioResampler] = {}
        self._blocks: deque[tuple[int, NDArray[Any]]] = deque()
        self._decoded: int | None = None
        self._encoded = 0

    def lacks(self, seconds: float) -> bool:
        """Whether what has been decoded ends before this time."""
        return self._decoded is None or self._decoded < seconds * self._rate

    def decode(
        self,
        source: AudioStream,
        packet: av.Packet[Any] | None,
        seconds: float | None,
        speed: float,
    ) -> None:
        """Queue a packet's samples at this time, or after the last ones if it has none."""
        try:
            frames = source.decode(packet)
        except av.FFmpegError:  # A damaged packet becomes silence; the picture may be whole.
            return
        if frames and packet is not None and packet.pts is not None and seconds is not None:
            if frames[0].pts is not None:  # A decoder may drop a lead-in, or answer late.
                seconds += float((frames[0].pts - packet.pts) * packet.time_base) / speed
            position = round(seconds * self._rate)
            if self._decoded is None or abs(position - self._decoded) > MAX_DRIFT_S * self._rate:
                self._decoded = position
        if self._decoded is not None:
            for block in chain.from_iterable(self._resample(frame, speed) for frame in frames):
                self._blocks.append((self._decoded, block))
                self._decoded += block.shape[1]

    def encode_until(self, seconds: float) -> None:
        """Encode a second at a time, so that a long gap between frames takes little memory."""
        end = round(seconds * self._rate)
        while self._encoded < end:
            samples = self._take(self._encoded, min(end, self._encoded + self._rate))
            frame = AudioFrame.from_ndarray(samples, "fltp", self._layout)
            frame.sample_rate, frame.time_base = self._rate, Fraction(1, self._rate)
            frame.pts = self._encoded
            self._encoded += frame.samples
            self._output.mux(self._stream.encode(frame))

    def flush(self) -> None:
        """Write what the encoder holds."""
        if self._encoded:
            self._output.mux(self._stream.encode(None))

    def _take(self, start: int, stop: int) -> NDArray[np.float32]:
        samples = np.zeros((self._stream.codec_context.channels, stop - start), np.float32)
        while self._blocks and self._blocks[0][0] < stop:
            position, block = self._blocks[0]
            first, last = max(position, start), min(position + block.shape[1], stop)
            if first < last:
                part = block[:, first - position : last - position]
                samples[:, first - start : last - start] = part
            if position + block.shape[1] > stop:
                break
            self._blocks.popleft()
        return np.nan_to_num(samples, copy=False, posinf=1, neginf=-1)  # The encoder refuses them.

    def _resample(self, frame: AudioFrame, speed: float) -> list[NDArray[Any]]:
        """A broadcast may change its channels or rate in mid-stream."""
        frame.sample_rate, frame.pts = round(frame.sample_rate * speed), None
        kind = (frame.format.name, frame.layout.name, frame.sample_rate)
        if kind not in self._resamplers:
            self._resamplers[kind] = AudioResampler("fltp", self._layout, self._rate)
        return [block.to_ndarray() for block in self._resamplers[kind].resample(frame)]


def _timed_packets(
    container: InputContainer, video_stream: int
) -> Iterator[tuple[av.Packet[Any], float | None]]:
    """Packets with their times. Where joined recordings restart the clock, it runs on.

    Every stream takes the picture's shift at a join, so that no error adds up over many joins.
    """
    may_restart = container.format.name == "mpegts"
    shifts, video_end = [0.0], 0.0
    joins: Counter[int] = Counter()
    last_dts: dict[int, int] = {}
    waiting: deque[tuple[av.Packet[Any], float | None, int]] = deque()
    with suppress(av.FFmpegError):  # The reader of the frames reports a damaged file.
        for packet in container.demux(container.streams[video_stream], *container.streams.audio):
            if not packet.size:
                continue
            stream = packet.stream_index
            time = None if packet.pts is None else float(packet.pts * packet.time_base)
            if may_restart and packet.dts is not None:
                joins[stream] += packet.dts < last_dts.get(stream, packet.dts)
                last_dts[stream] = packet.dts
            if stream == video_stream and time is not None:
                if joins[stream] == len(shifts):
                    shifts.append(video_end - time)
                duration = float((packet.duration or 0) * packet.time_base)
                video_end = max(video_end, time + shifts[-1] + duration)
            waiting.append((packet, time, min(joins[stream], len(shifts))))
            # Sound may pass a join before the picture does, and then waits for its shift.
            if stream == video_stream or waiting[0][2] < len(shifts):
                while waiting:
                    packet, time, join = waiting.popleft()
                    yield (
                        packet,
                        None if time is None else time + shifts[min(join, len(shifts) - 1)],
                    )
