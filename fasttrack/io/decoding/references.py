"""Which packets hold a picture that no other refers to, read from their NAL units' headers.

FFmpeg's `skip_frame` leaves out the same pictures, but does not say which they were.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

_START_CODE = b"\0\0\1"
# Supplemental information, delimiters and filler, which no later picture needs.
_H264_ASIDES, _HEVC_ASIDES = (6, 9, 12), (35, 38, 39, 40)
_H264_SLICE = 1  # With the bits of nal_ref_idc at 0.
_HEVC_SLICES, _HEVC_SPS = range(0, 10, 2), 33  # TRAIL_N to RASL_N.
# The slice's header comes within this many bytes, or the packet is decoded.
_HEAD_BYTES = 512


def disposable_test(codec: str, extradata: bytes | None) -> Callable[[memoryview], bool] | None:
    """A test of whether a packet may be left out; None for a stream in which we cannot tell."""
    extradata = extradata or b""
    has_lengths = extradata[:1] == b"\1"  # As in MP4 and Matroska. Others have start codes.
    if codec == "h264" and len(extradata) > 4:
        length_bytes = has_lengths * ((extradata[4] & 3) + 1)
        return lambda packet: _is_h264_disposable(packet, length_bytes)
    if codec == "hevc" and len(extradata) > 21:
        length_bytes = has_lengths * ((extradata[21] & 3) + 1)
        layers = extradata[21] >> 3 & 7 if has_lengths else _hevc_layers(extradata)
        return lambda packet: _is_hevc_disposable(packet, length_bytes, layers)
    return None


def _is_h264_disposable(packet: memoryview, length_bytes: int) -> bool:
    for header in _headers(bytes(packet[:_HEAD_BYTES]), length_bytes):
        if header[0] & 31 not in _H264_ASIDES:
            return header[0] == _H264_SLICE
    return False


def _is_hevc_disposable(packet: memoryview, length_bytes: int, layers: int) -> bool:
    """Higher temporal layers may refer to a "non-reference" picture, so it must be in the last."""
    for header in _headers(bytes(packet[:_HEAD_BYTES]), length_bytes):
        if (kind := header[0] >> 1) not in _HEVC_ASIDES:
            return kind in _HEVC_SLICES and header[1] == layers
    return False


def _hevc_layers(extradata: bytes) -> int:
    """The number of temporal layers that the sequence parameter set states, or 0."""
    sets = (header for header in _headers(extradata, 0) if header[0] >> 1 == _HEVC_SPS)
    return next(((header[2] >> 1 & 7) + 1 for header in sets), 0)


def _headers(data: bytes, length_bytes: int) -> Iterator[bytes]:
    """The first three bytes of each NAL unit. With no `length_bytes`, start codes part them."""
    if not length_bytes:
        yield from (unit[:3] for unit in data.split(_START_CODE)[1:] if len(unit) >= 3)
        return
    start = length_bytes
    while start + 3 <= len(data):
        yield data[start : start + 3]
        start += int.from_bytes(data[start - length_bytes : start], "big") + length_bytes
