"""H.264 that browsers play, encoded on a second thread, readable even if the process dies."""

from __future__ import annotations

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter
from av.video.stream import VideoStream

from fasttrack.core.arrays import Image
from fasttrack.core.frames import to_bgr8
from fasttrack.core.settings import thread_count
from fasttrack.io.prefetch import WriteBehind
from fasttrack.io.step import Step
from fasttrack.io.writers.colours import Colours, colours_for
from fasttrack.io.writers.sound import Sound
from fasttrack.io.writers.source import SourceInfo

# The usual frame rates are whole numbers of ticks. A frame of an MP4 lasts under 2**31 of them,
# which is 19 hours, so in a longer gap it is repeated.
TICKS_PER_SECOND, MAX_FRAME_TICKS = 30_000, 2_100_000_000
# Encoding is the slowest stage of a keyframe run, so speed comes before file size. Without
# look-ahead or B-frames the encoder holds no frames, which also keeps its memory small.
X264_OPTIONS = {"preset": "superfast", "tune": "zerolatency", "crf": "23"}
MAX_ENCODE_THREADS = 4
# Fragments of a second while it is written, so that a killed run loses no more than that;
# closing turns it into an ordinary file. The edit list hides the sound encoder's lead-in.
_MP4_OPTIONS = {
    "movflags": "hybrid_fragmented+delay_moov",
    "use_editlist": "1",
    "frag_duration": "1000000",
    "flush_packets": "1",
}
# An ordinary file's index is held in memory until the end, so a run without one keeps to fragments.
_ENDLESS_MP4_OPTIONS = _MP4_OPTIONS | {"movflags": "delay_moov+default_base_moof"}
_MKV_OPTIONS = {"cluster_time_limit": "1000", "flush_packets": "1"}


class VideoWriter:
    """Paints each step and encodes the picture. Pictures take the size of the first."""

    def __init__(self, path: Path, source: SourceInfo, is_endless: bool = False) -> None:
        self._path, self._source = path, source
        options = _ENDLESS_MP4_OPTIONS if is_endless else _MP4_OPTIONS
        options = _MKV_OPTIONS if path.suffix.lower() == ".mkv" else options
        self._container = av.open(f"file:{path}", "w", container_options=dict(options))
        self._rate = Fraction(source.fps).limit_denominator(1001)
        self._frame_ticks = round(TICKS_PER_SECOND / self._rate)
        self._stream: VideoStream | None = None
        self._sound: Sound | None = None
        self._reformatter = VideoReformatter()
        self._first_time = 0.0
        self._last_pts = -1
        self._last_picture: av.VideoFrame | None = None
        self._colours = Colours()
        self._queue = WriteBehind(self._encode)

    def write(self, step: Step) -> None:
        """Queue a copy of the step, so that the caller may reuse its arrays at once."""
        found = step.detections[np.arange(len(step.detections))]
        self._queue.put(step._replace(frame=to_bgr8(step.frame).copy(), detections=found))

    def close(self) -> None:
        """Encode what is queued and finish the file."""
        with self._container:
            try:
                self._queue.finish()
                if self._stream is not None:
                    self._mux(self._stream.encode(None))
            finally:
                if self._sound is not None:
                    self._sound.close()
        if self._stream is None:  # No container can hold a video of no frames.
            self._path.unlink(missing_ok=True)

    def _encode(self, step: Step) -> None:
        painted = _even_sized(to_bgr8(step.paint(step.frame)))
        picture = av.VideoFrame.from_numpy_buffer(painted, "bgr24")
        if self._stream is None:
            self._colours = colours_for(self._source.storage)
            self._stream = self._add_stream(picture.width, picture.height)
            self._first_time = step.time
            if timelines := self._source.timelines:
                self._sound = Sound(timelines, self._container, step.time)
        picture = self._reformatter.reformat(
            picture,
            self._stream.codec_context.width,
            self._stream.codec_context.height,
            "yuv420p",
            dst_colorspace=self._colours.converted_by,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        pts = round((step.time - self._first_time) * TICKS_PER_SECOND)
        if pts <= self._last_pts:  # The source's clock stood still or restarted.
            pts = self._last_pts + self._frame_ticks
        while self._last_picture is not None and pts - self._last_pts > MAX_FRAME_TICKS:
            self._show(self._last_picture, self._last_pts + MAX_FRAME_TICKS)
        self._show(picture, pts)

    def _show(self, picture: av.VideoFrame, pts: int) -> None:
        assert self._stream is not None
        picture.pts, picture.time_base = pts, Fraction(1, TICKS_PER_SECOND)
        self._last_pts, self._last_picture = pts, picture
        self._mux(self._stream.encode(picture))
        if self._sound is not None:
            self._sound.write_until((pts + self._frame_ticks) / TICKS_PER_SECOND)

    def _mux(self, packets: list[av.Packet[VideoStream]]) -> None:
        for packet in packets:
            packet.duration = self._frame_ticks  # Or the last has none.
            self._container.mux_one(packet)

    def _add_stream(self, width: int, height: int) -> VideoStream:
        stream = self._container.add_stream("libx264", self._rate, options=dict(X264_OPTIONS))
        assert isinstance(stream, VideoStream)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        stream.time_base = codec.time_base = Fraction(1, TICKS_PER_SECOND)
        # Untagged, players guess the colour matrix from the frame size.
        _, codec.colorspace, codec.color_primaries, codec.color_trc = self._colours
        codec.color_range = ColorRange.MPEG
        codec.thread_count = min(thread_count(), MAX_ENCODE_THREADS)
        return stream


def _even_sized(picture: Image) -> Image:
    """The picture, with its last row or column repeated if 4:2:0 needs an even size."""
    height, width = picture.shape[:2]
    if height % 2 == width % 2 == 0:
        return picture
    return np.pad(picture, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
