"""The colour tags that make a written video look as its source does in a player."""

from __future__ import annotations

from typing import NamedTuple

from av.video.reformatter import Colorspace

from fasttrack.io.timed_frame import Storage

# FFmpeg's numbers, which are those of H.273.
_BT_709, _UNSPECIFIED, _SMPTE_170M = 1, 2, 6
_UNKNOWN = (0, _UNSPECIFIED, 3)
# Players take an untagged picture for BT.709 from either of these sizes on.
HD_WIDTH, HD_HEIGHT = 1280, 577


class Colours(NamedTuple):
    """The matrix by which BGR is converted, and the tags that the file gets."""

    converted_by: Colorspace = Colorspace.ITU601
    matrix: int = _SMPTE_170M
    primaries: int = _BT_709
    transfer: int = _BT_709


def colours_for(source: Storage | None) -> Colours:
    """Frames keep their source's primaries and transfer, such as HLG, so its tags still hold."""
    if source is None:
        return Colours()
    primaries = _BT_709 if source.primaries in _UNKNOWN else source.primaries
    transfer = _BT_709 if source.transfer in _UNKNOWN else source.transfer
    if source.matrix == _BT_709:
        return Colours(Colorspace.ITU709, _BT_709, primaries, transfer)
    # FFmpeg reads untagged video as BT.601 at any size. Undoing that gives the source's values.
    is_hd = source.width >= HD_WIDTH or source.height >= HD_HEIGHT
    matrix = _BT_709 if source.matrix == _UNSPECIFIED and is_hd else _SMPTE_170M
    return Colours(Colorspace.ITU601, matrix, primaries, transfer)
