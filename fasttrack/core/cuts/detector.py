"""The decision for each frame: the same shot, a disturbance of it, or a new one."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fasttrack.core.arrays import FrameLike, Image
from fasttrack.core.cuts.dissolves import DissolveDetector
from fasttrack.core.cuts.similarity import (
    colour_distance,
    edge_correlation,
    relit_colour_distance,
    shifted_agreement,
)
from fasttrack.core.cuts.thumbnail import SAMPLES, Thumbnail, sample
from fasttrack.core.frames import as_frame
from fasttrack.core.resample import crop

MIN_PIXEL_CHANGE = 12.0  # Mean gray levels; noise and small movers stay below.
CHANGE_RATIO = 2.0  # A cut stands out this much from the changes just before, unlike a fast pan.
PIXEL_MARGIN, COLOUR_MARGIN = 8.0, 0.04  # Needed on top, so that a still scene may start to move.
OTHER_COLOURS = 0.2  # Motion does not change the colours so much, however fast it is.
RECENT_FRAMES = 3
FAST_PAN = (15.0, 0.02)  # The pixel and colour changes assumed before there are any to go by.

SAME_EDGES = 0.22  # Unrelated pictures correlate less.
# Unrelated pictures agree less at their best shift. With the same colours, less is enough.
SAME_SHIFTED, SAME_SHIFTED_AND_COLOURED, SAME_COLOURS = 11.0, 8.0, 0.06

FLASH_BRIGHTNESS = 20.0  # Gray levels of sudden change in the mean.
FLASH_CLIPPED = 0.3  # If this much more of the picture is white, too little is left to judge by.
MAX_FLASH_FRAMES = 5  # Light that lasts longer is the scene's new light.
BLANK_CONTRAST = 2.0  # A picture with less shows nothing.
PLAIN_CONTRAST = 6.0  # A picture with less shows too little to be recognised.
MAX_BLANK_FRAMES = 12  # A blank that lasts longer may be a clear sky with something small in it.


class Picture(NamedTuple):
    """What is kept of a frame."""

    thumbnail: Thumbnail
    gray: Image

    @classmethod
    def of(cls, image: Image) -> Picture:
        """That of an (H, W, C) uint8 array."""
        return cls._make(sample(image))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Picture:
        """The picture that gave `state`."""
        return cls(Thumbnail(state["planes"], state["edge_energy"]), state["gray"])

    def state(self) -> dict[str, Any]:
        """Plain data for `from_state`."""
        planes, edge_energy = self.thumbnail.planes, self.thumbnail.edge_energy
        return {"planes": planes, "edge_energy": edge_energy, "gray": self.gray}


class CutDetector:
    """Tells whether a frame begins a new shot. Its cost hardly depends on the frame's size.

    A flash, a few blank frames and a switch to infrared are no cut, if the same scene follows.
    A dissolve is one cut, reported in its second half, or at its end if both scenes move fast.

    Attributes:
        is_disturbed: The last frame was blank or flashed, so nothing should be learned from it,
            and no object counted as missing. It lasts for at most 12 frames.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> one, other = rng.integers(0, 256, (2, 9, 16, 3), np.uint8).repeat(8, 1).repeat(8, 2)
        >>> detector = CutDetector()
        >>> [detector.update(frame) for frame in (one, one, 0 * one, one, other)]
        [False, False, False, False, True]
    """

    def __init__(self) -> None:
        self.is_disturbed = False
        self._reference: Picture | None = None  # The last frame that was not disturbed.
        self._last_clear: Picture | None = None  # The last that could be recognised.
        self._flashed: Picture | None = None  # The last of this flash that showed the same scene.
        self._recent_changes: list[tuple[float, float]] = []
        self._flash_frames = self._blank_frames = 0
        self._dissolves = DissolveDetector()

    @property
    def is_dissolving(self) -> bool:
        """The last frames look like a dissolve or a fade, before or after the cut it may bring."""
        return self._dissolves.is_dissolving

    def update(self, frame: FrameLike) -> bool:
        """Take the next frame.

        Returns:
            Whether it begins a new shot. The first frame does not.
        """
        image = as_frame(frame)
        if image.dtype != np.uint8:
            planes = crop(image, (0, 0, image.shape[1], image.shape[0]), SAMPLES, offset=0.5)
            image = planes.astype(np.uint8).transpose(1, 2, 0)
        return self.take(Picture.of(image))

    def take(self, picture: Picture, gap: float = 1.0) -> bool:
        """As `update`, for a picture that comes `gap` frames of a usual video after the last."""
        contrast = picture.thumbnail.contrast
        self.is_disturbed = is_cut = False
        if self._last_clear and (contrast < BLANK_CONTRAST or self._blank_frames):
            if contrast < PLAIN_CONTRAST:
                self._blank_frames += 1
                self.is_disturbed = self._blank_frames <= MAX_BLANK_FRAMES
                self._dissolves.restart()
                return False
            is_cut = self._is_new_after_blank(self._last_clear, picture)
        elif self._reference:
            is_cut = self._is_abrupt(self._reference, picture, gap**0.5)
        if self.is_disturbed:
            self._flash_frames += 1
            return False
        if is_cut or self._flash_frames == MAX_FLASH_FRAMES:
            self._dissolves.restart()
        self._reference, self._flashed = picture, None
        self._flash_frames = self._blank_frames = 0
        if contrast >= PLAIN_CONTRAST:
            self._last_clear = picture
        return self._dissolves.update(picture.thumbnail, gap) or is_cut

    def state(self) -> dict[str, Any]:
        """All that it remembers, as plain data for `from_state`."""
        pictures = (self._reference, self._last_clear, self._flashed)
        return {
            "pictures": [each and each.state() for each in pictures],
            "recent_changes": list(self._recent_changes),
            "flash_frames": self._flash_frames,
            "blank_frames": self._blank_frames,
            "is_disturbed": self.is_disturbed,
            "dissolves": self._dissolves.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> CutDetector:
        """A detector that goes on where the one that gave `state` was."""
        detector = cls.__new__(cls)
        detector.__setstate__(state)
        return detector

    def __getstate__(self) -> dict[str, Any]:
        return self.state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        CutDetector.__init__(self)
        if "_previous" in state:  # Version 1 kept one thumbnail, as float planes.
            if state["_previous"] is not None:
                self.update(np.rint(state["_previous"]).astype(np.uint8).transpose(1, 2, 0))
            self._recent_changes = list(state["_recent_changes"])
            return
        self._reference, self._last_clear, self._flashed = (
            each and Picture.from_state(each) for each in state["pictures"]
        )
        self._recent_changes = list(state["recent_changes"])
        self._flash_frames, self._blank_frames = state["flash_frames"], state["blank_frames"]
        self.is_disturbed = state["is_disturbed"]
        self._dissolves.restore(state["dissolves"])

    def _is_abrupt(self, before: Picture, after: Picture, growth: float) -> bool:
        """Whether there is a hard cut between two pictures. Sets `is_disturbed` on a flash.

        Motion changes them `growth` times as much as it does neighbouring frames.
        """
        old, new = before.thumbnail, after.thumbnail
        pixels = new.change_from(old)
        # Most frames change too little to be worth the other measures.
        colours = colour_distance(old.planes, new.planes) if pixels > MIN_PIXEL_CHANGE else 0.0
        is_same = True
        if pixels > MIN_PIXEL_CHANGE and self._stands_out(pixels, colours, growth):
            is_same = is_same_scene(before, after, colours) or bool(
                self._flashed and is_same_scene(self._flashed, after, colours)
            )
            is_flash = new.clipped - old.clipped > FLASH_CLIPPED or (
                is_same and abs(new.brightness - old.brightness) > FLASH_BRIGHTNESS
            )
            self.is_disturbed = is_flash and self._flash_frames < MAX_FLASH_FRAMES
            if is_flash:
                self._flashed = after if is_same else self._flashed
                return not (is_same or self.is_disturbed)
        change = (pixels / growth, colours / growth)
        self._recent_changes = [*self._recent_changes[1 - RECENT_FRAMES :], change]
        return not is_same

    def _stands_out(self, pixels: float, colours: float, growth: float) -> bool:
        recent = self._recent_changes or [FAST_PAN]
        # Motion went on during a flash, and its change grows as the root of the time.
        ratio = CHANGE_RATIO * growth * (1 + self._flash_frames) ** 0.5 / len(recent)
        usual_pixels, usual_colours = (ratio * sum(each) for each in zip(*recent, strict=True))
        return pixels > usual_pixels + PIXEL_MARGIN or colours > min(
            usual_colours + COLOUR_MARGIN, OTHER_COLOURS
        )

    def _is_new_after_blank(self, before: Picture, after: Picture) -> bool:
        """A scene that fades in changes little on any frame, so the change says nothing here."""
        colours = relit_colour_distance(before.thumbnail.planes, after.thumbnail.planes)
        if after.thumbnail.clipped - before.thumbnail.clipped > FLASH_CLIPPED:
            self.is_disturbed = self._flash_frames < MAX_FLASH_FRAMES
        if self._blank_frames <= MAX_BLANK_FRAMES and colours < SAME_COLOURS:
            return False  # A moving camera leaves little else to go by.
        return not is_same_scene(before, after, colours)


def is_same_scene(before: Picture, after: Picture, colours: float) -> bool:
    """Whether two pictures, whose colour distance is `colours`, show one scene."""
    if edge_correlation(before.thumbnail.planes, after.thumbnail.planes) > SAME_EDGES:
        return True
    needed = SAME_SHIFTED_AND_COLOURED if colours < SAME_COLOURS else SAME_SHIFTED
    return shifted_agreement(before.gray, after.gray) > needed
