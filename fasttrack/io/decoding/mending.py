"""Keeping a decoder's frames in their places when some are lost, and telling which are damaged."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import av
from av.video.frame import PictureType, VideoFrame
from av.video.stream import VideoStream

from fasttrack.io.decoding.packets import REORDER_FRAMES, Before, Holes

# Each packet of these holds a frame, unless it is interlaced, and they may drop one in silence.
_FRAME_A_PACKET = ("h264", "hevc")
# A packet nearer to a frame than this share of the usual spacing is a field, or a hidden frame.
MIN_SPACING_SHARE = 0.75


@dataclass
class Decoded:
    """One frame.

    Attributes:
        picture: For a lost frame, that of the nearest one before it, as a player shows it.
        damaged: How many frames, ending with this one, are now known to be damaged. It is above 1
            where frames that were shown earlier were predicted from this one.
    """

    picture: VideoFrame
    pts: int | None
    damaged: int = 0
    is_lost: bool = False


class _Sent(NamedTuple):
    order: int
    is_skipped: bool = False
    is_disposable: bool = False
    follows_loss: bool = False


class Mender:
    """Decodes packets, and gives a frame for each one, whatever the decoder makes of it.

    Damage lasts until the next keyframe, as the frames up to there are predicted from it.

    Args:
        holes: None where timestamps do not say which frame a packet holds.
        fills: Whether lost frames are given at all.
    """

    def __init__(
        self,
        stream: VideoStream,
        holes: Holes | None,
        is_disposable: Callable[[memoryview], bool] | None,
        fills: bool,
    ) -> None:
        self._stream, self._holes, self._fills = stream, holes, fills
        self._is_disposable = is_disposable
        self._pending: dict[int, _Sent] = {}
        self._given_up: deque[int] = deque(maxlen=2 * REORDER_FRAMES)
        self._recent_orders: deque[int] = deque(maxlen=REORDER_FRAMES)
        self._picture: VideoFrame | None = None
        self._shown: int | None = None  # The timestamp up to which frames have been given.
        self._last: tuple[int, int] | None = None  # The last packet's pts and dts.
        self._order = self._spacing = 0
        self._is_spoilt = self._has_failed = self._has_reordered = self._has_b_frames = False

    def skip(self, packet: av.Packet[Any]) -> None:
        """Note a packet that the reader does without."""
        if self._holes is not None:
            self._holes.note(packet, Before.NOTHING)
        self._note(packet, Before.NOTHING, is_skipped=True)

    def decode(self, packet: av.Packet[Any], before: Before) -> Iterator[Decoded]:
        """The frames that are due after this packet. An empty one ends the stream."""
        if self._holes is not None:
            self._holes.note(packet, before)
        if packet.size:
            self._note(packet, before)
        for _ in range(1 if packet.size else REORDER_FRAMES):
            try:
                frames = self._stream.decode(packet)
            except av.EOFError:
                break
            except (av.InvalidDataError, av.ArgumentError, av.PatchWelcomeError, PermissionError):
                self._has_failed = True  # The last is how FFmpeg's bare -1 reads.
                if not self._is_placed and self._picture is not None:
                    yield from self._lose(self._picture, None, None)
            else:
                for frame in frames:
                    yield from self._give(frame)
                break
        if not packet.size and self._picture is not None and self._holes is not None:
            end = max(self._holes.end or 0, max(self._pending, default=self._shown or 0) + 1)
            yield from self._lost_before(end, self._picture)

    @property
    def _is_placed(self) -> bool:
        """Whether timestamps are in the order of display. Some muxers just count the packets."""
        return self._holes is not None and (self._has_reordered or not self._has_b_frames)

    def _note(self, packet: av.Packet[Any], before: Before, is_skipped: bool = False) -> None:
        pts, dts = packet.pts, packet.dts
        follows_loss = before is Before.LOSS and not packet.is_keyframe
        self._has_failed |= follows_loss
        self._order += 1
        if self._holes is None or pts is None:
            self._is_spoilt |= follows_loss
            return
        dts = pts if dts is None else dts
        if self._last is not None and pts < self._last[0]:
            if packet.is_keyframe and dts < self._last[1]:  # A joined recording restarts its clock.
                self._pending.clear()
                self._given_up.clear()
            else:
                self._has_reordered = True
        self._last = pts, dts
        if packet.is_discard:
            return
        # A recording may begin between keyframes, where nothing decodes yet.
        if self._shown is None and packet.is_keyframe:
            self._shown = pts - 1
        is_disposable = bool(self._is_disposable and self._is_disposable(memoryview(packet)))
        self._pending[pts] = _Sent(self._order, is_skipped, is_disposable, follows_loss)

    def _give(self, frame: VideoFrame) -> Iterator[Decoded]:
        pts, sent = frame.pts, None
        if frame.pict_type == PictureType.B and self._stream.codec_context.has_b_frames:
            self._has_b_frames = True
        if pts is not None and self._holes is not None:
            if pts in self._given_up:  # It comes too late, and another has taken its number.
                return
            sent = self._pending.pop(pts, None)
            yield from self._lost_before(pts, frame)
        is_damaged = frame.is_corrupt or (sent is not None and sent.follows_loss)
        self._is_spoilt &= not frame.key_frame
        self._picture = frame
        yield Decoded(frame, pts, self._count_damaged(sent, is_damaged))

    def _lost_before(self, pts: int, frame: VideoFrame) -> Iterator[Decoded]:
        """The frames that should have come since the last one, now that `frame` is due."""
        assert self._holes is not None
        passed = {at: self._pending.pop(at) for at in sorted(self._pending) if at < pts}
        shown, self._shown = self._shown, pts
        if shown is None or not self._is_placed:
            return
        is_plain = self._stream.codec_context.name in _FRAME_A_PACKET and not frame.interlaced_frame
        least = MIN_SPACING_SHARE * self._spacing
        picture, previous = self._picture or frame, shown
        for at in [at for at in passed if at > shown] + [pts]:
            for hole in self._holes.between(previous, at):
                yield from self._lose(picture, hole, None)
            sent = passed.get(at)
            if sent is None or sent.is_skipped:
                self._recent_orders.extend([sent.order] if sent else [])
            elif is_plain or (self._has_failed and at - previous >= least):
                yield from self._lose(picture, at, sent)
            else:
                continue
            previous = at
        if not self._is_spoilt and self._picture is not None and pts > shown:
            self._spacing = min(pts - shown, self._spacing or pts - shown)

    def _lose(self, picture: VideoFrame, pts: int | None, sent: _Sent | None) -> Iterator[Decoded]:
        if not self._fills:
            self._is_spoilt = True
            return
        self._given_up.extend([] if pts is None else [pts])
        yield Decoded(picture, pts, self._count_damaged(sent, True), is_lost=True)

    def _count_damaged(self, sent: _Sent | None, is_damaged: bool) -> int:
        count = int(is_damaged or self._is_spoilt)
        if is_damaged and (sent is None or sent.follows_loss or not sent.is_disposable):
            self._is_spoilt = True
            if sent is not None:  # A loss may also have taken the end of the packet before.
                since = sent.order - sent.follows_loss
                later = [n for n, order in enumerate(self._recent_orders) if order >= since]
                count += len(self._recent_orders) - later[0] if later else 0
        self._recent_orders.append(sent.order if sent else 0)
        return count
