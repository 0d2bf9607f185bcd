"""Opening a file, camera or URL with FFmpeg, and finding the film among its streams."""

from __future__ import annotations

import errno
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream
from numpy.typing import NDArray

from fasttrack.core.settings import thread_count
from fasttrack.io.decoding.cameras import open_camera
from fasttrack.io.decoding.pictures import deep_pixels
from fasttrack.io.sources import RefusedLoginError

# Every decoding thread holds frames of its own, and past three the conversion to BGR is the limit.
MAX_DECODE_THREADS = 3
# Smaller frames decode about as fast as they are tracked, so one core is left to the caller.
SMALL_PIXELS = 500_000
# A camera or stream that is silent for this long has gone away.
NETWORK_TIMEOUT_S = 15.0
MAX_RTSP_RECORDING_S = 7 * 24 * 3600
# Far enough into a file with several video streams to see which of them end early.
SURVEYED_PACKETS = 2000
# These fetch whole segments that a playlist names, so their frames come in bursts.
SEGMENTED_FORMATS = ("hls", "dash")
_PLAYLIST_SUFFIXES = (".m3u8", ".m3u", ".mpd")

_RTSP_OPTIONS = {
    # UDP does not pass most firewalls and container networks. It remains the fallback.
    "rtsp_flags": "prefer_tcp",
    "allowed_media_types": "video",
}
# FFmpeg would study a stream for up to 5 s, and those frames would all come late.
_BRIEF_PROBE = {"analyzeduration": "100000"}
# Tags are often not UTF-8. PyAV 19 always allows that; before it, opening fails unless asked to.
_LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
)
# An address cannot show which protocols it leads to, so it gets the options of all of them.
warnings.filterwarnings("ignore", "The demuxer did not use these options", module=__name__)
_STILL_CODECS = ("mjpeg", "png", "bmp", "webp")


def open_video(
    source: Path | int | str, name: str, stream_index: int | None = None
) -> tuple[InputContainer, VideoStream]:
    """The opened source and its main video stream, or the one chosen at an earlier opening."""
    try:
        container = _open_container(source)
    except (av.HTTPUnauthorizedError, av.HTTPForbiddenError) as error:
        raise RefusedLoginError(f"cannot open {name}: {reason(error)}") from None
    except av.FFmpegError as error:
        if isinstance(source, Path) and not isinstance(error, OSError):
            raise ValueError(f"{source} is not a readable video: {error.strerror}") from None
        raise OSError(f"cannot open {name}: {reason(error)}") from None
    try:
        streams = [s for s in container.streams.video if s.index == stream_index]
        stream = streams[0] if streams else _main_stream(container, source, name)
    except BaseException:
        container.close()
        raise
    codec = stream.codec_context
    codec.thread_type = "AUTO" if isinstance(source, Path) else "SLICE"  # AUTO adds delay.
    spared = codec.width * codec.height < SMALL_PIXELS
    codec.thread_count = decoding_threads(spared)
    return container, stream


def decoding_threads(spared: int = 0) -> int:
    """How many threads a decoder gets, if `spared` cores are left to its caller."""
    return max(min(thread_count() - spared, MAX_DECODE_THREADS), 1)


def open_file(path: Path) -> InputContainer:
    """A local file or pipe. The prefix keeps a colon in its name from being read as a protocol."""
    return av.open(f"file:{path}", "r", **_LENIENT_TAGS)


def reason(error: av.FFmpegError) -> str:
    """What went wrong, without the URL that the error's own text holds."""
    is_timeout = isinstance(error, av.ExitError)
    return f"no data for {NETWORK_TIMEOUT_S:g} s" if is_timeout else str(error.strerror)


def has_no_end(container: InputContainer, stream: VideoStream) -> bool:
    """Whether a camera or URL declares neither its duration nor its size."""
    kind = container.format.name
    if kind == "rtsp":  # For a range in any unit but seconds, FFmpeg's duration is stray memory.
        return not 0 < (container.duration or 0) < MAX_RTSP_RECORDING_S * av.time_base
    if (container.size or 0) > 0 and kind not in (*SEGMENTED_FORMATS, "mpjpeg"):
        return False
    # A fragmented MP4 states the duration of the fragments that have come so far.
    return not container.duration or (kind.startswith("mov") and not stream.frames)


def live_packets(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet[Any]]:
    """The packets of `stream` until a hang-up, with `EOFError` if only the sound goes on."""
    last_seen = time.monotonic()
    try:
        for packet in container.demux():
            if packet.stream is stream:
                yield packet
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > NETWORK_TIMEOUT_S:
                raise EOFError(f"no picture for {NETWORK_TIMEOUT_S:g} s")
    except av.FFmpegError as error:
        if error.errno != errno.EIO:  # FFmpeg's word for an HTTP hang-up.
            raise


def is_film(path: Path) -> bool:
    """Whether FFmpeg decodes more than one frame from a file."""
    with suppress(OSError, ValueError, av.FFmpegError):
        container, stream = open_video(path, path.name)
        with container:
            # A playlist only repeats the files beside it.
            is_list = container.format.name in (*SEGMENTED_FORMATS, "concat")
            return not is_list and len(list(islice(container.decode(stream), 2))) == 2
    return False


def decode_picture(path: Path) -> NDArray[Any]:
    """A 16-bit colour image as (H, W, 3) BGR uint16."""
    try:
        with path.open("rb") as file, av.open(file, "r") as container:
            return deep_pixels(next(container.decode(video=0)))
    except (av.FFmpegError, StopIteration):
        raise ValueError("its 16-bit data does not decode") from None


def _open_container(source: Path | int | str) -> InputContainer:
    if isinstance(source, Path):
        return open_file(source)
    if isinstance(source, str):
        options = _RTSP_OPTIONS if source.lower().startswith("rtsp") else {}
        container = _open_url(source, options | _BRIEF_PROBE)
        if container.streams.video:
            return container
        container.close()  # In FLV and MPEG-PS, a stream is only known from its first packet.
        return _open_url(source, options)
    return open_camera(source)


def _open_url(url: str, options: dict[str, str]) -> InputContainer:
    from fasttrack.io.decoding.tls import certificate_fault, tls_options  # Files need no `ssl`.

    options = options | tls_options(url, NETWORK_TIMEOUT_S)
    named: dict[str, Any] = {"timeout": NETWORK_TIMEOUT_S, **_LENIENT_TAGS}
    parts = urlsplit(url)
    try:
        if parts.scheme == "https" and parts.path.lower().endswith(_PLAYLIST_SUFFIXES):
            from fasttrack.io.decoding.playlists import PartFetcher

            named["io_open"] = fetcher = PartFetcher(url, options, NETWORK_TIMEOUT_S)
            url, options = fetcher.url, options | {"http_persistent": "0"}
        return av.open(url, "r", container_options=options, **named)
    except av.FFmpegError as error:
        if error.errno == errno.EIO and (
            fault := certificate_fault(url, options, NETWORK_TIMEOUT_S)
        ):
            raise av.FFmpegError(errno.EIO, fault) from None
        raise


def _main_stream(container: InputContainer, source: Path | int | str, name: str) -> VideoStream:
    """The largest picture that lasts: covers, previews and tiles are video streams too."""
    if container.format.name == "tty":  # FFmpeg would play it as a scrolling terminal.
        raise ValueError(f"{name} is not a readable video: it is a text file")
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context and not stream.disposition & Disposition.attached_pic
    ]
    if not streams:
        raise ValueError(f"{name} has no video stream that can be decoded")
    if container.format.name == "gif" and streams[0].frames > 1 and not streams[0].duration:
        # FFmpeg would decode the first frame only.
        raise ValueError(f"{name} is an animation without frame times; save it with a duration")
    if len(streams) > 1:
        is_file = isinstance(source, Path) and source.is_file()
        lasting = _lasting_streams(source) if is_file else set()
        moving = [s for s in streams if s.frames != 1 and s.codec_context.name not in _STILL_CODECS]
        streams = [s for s in streams if s.index in lasting] or moving or streams
    if all(s.frames <= 1 for s in streams) and any(map(_is_tile, streams)):
        raise ValueError(f"{name} is a picture in tiles, which is not read; convert it to JPEG")
    return max(streams, key=lambda s: s.codec_context.width * s.codec_context.height)


def _is_tile(stream: VideoStream) -> bool:
    return bool(stream.disposition & Disposition.dependent)


def _lasting_streams(source: Path | int | str) -> set[int]:
    """The video streams that run at least half as long as the longest, in the surveyed part."""
    times = defaultdict(list)
    with suppress(av.FFmpegError), _open_container(source) as container:
        for packet in islice(container.demux(container.streams.video), SURVEYED_PACKETS):
            if packet.pts is not None:
                times[packet.stream_index].append(float(packet.pts * packet.time_base))
    spans = {index: max(seconds) - min(seconds) for index, seconds in times.items()}
    return {index for index, span in spans.items() if span > max(spans.values()) / 2}
