"""The shipped Siamese network: templates as kernels, and where a kernel fits in a window.

Each axis of a picture is scaled so that the expected box is `TARGET_SIDE` pixels square. The
work for one window therefore depends on neither the size nor the shape of the target.
"""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.core.geometry import box_around, centre_and_size
from fasttrack.core.probability import sigmoid
from fasttrack.core.resample import crop
from fasttrack.models.formats import check_format
from fasttrack.models.runtime import Network
from fasttrack.models.store import find_model

MODEL_KIND = "siamese"
TRAIN_COMMAND = "fasttrack train siamfc"
TARGET_SIDE = 48
TEMPLATE_SIDE = 80
STRIDE = 8
KERNEL_CELLS = 8
KERNEL_SLICE = slice(1, 1 + KERNEL_CELLS)
# The gray that stands for the unknown surroundings of a bare template.
BLANK_LEVEL = 128.0
# Training never shows a target more than about this much larger or smaller than expected.
MAX_LOG_SIZE = 1.0
# The network makes little of a darker window, so that is amplified, but not into pure noise.
DARK_LEVEL, MAX_GAIN = 60.0, 10.0

_IN_BOX = np.pad(np.ones((TARGET_SIDE, TARGET_SIDE), bool), (TEMPLATE_SIDE - TARGET_SIDE) // 2)


class Candidate(NamedTuple):
    """A place that may hold the target.

    Attributes:
        logit: The log odds that it is the target, against the target being absent.
        quality: The IoU that the network expects the box to have.
    """

    xyxy: Floats
    logit: float
    quality: float


def head_path(embedding_path: Path) -> Path:
    """Where the head that belongs to an embedding is kept."""
    return embedding_path.with_name(f"{embedding_path.stem}-head.onnx")


def load_embedding(model: str | os.PathLike[str] | None, threads: int | None) -> Network:
    """The embedding in a file, or the shipped one."""
    return Network(find_model("siamfc") if model is None else model, threads)


def centre_prior(width: int, height: int, penalty: float) -> Floats32:
    """Log odds for each cell of a window that fall by `penalty` one box from its centre."""
    x, y = ((np.arange(0, side, STRIDE) - side / 2) / TARGET_SIDE for side in (width, height))
    return (-penalty * np.hypot(x, y[:, None]) ** 1.5).astype(np.float32)


def window_around(xyxy: Floats, width: float, height: float) -> Floats:
    """The region, centred on each box, that fills a network input of this size."""
    centre, size = centre_and_size(xyxy)
    return box_around(centre, size * (width / TARGET_SIDE, height / TARGET_SIDE))


class SiameseNetwork:
    """An embedding and its head, as `fasttrack train siamfc` writes them.

    With `brightens`, dark windows are amplified first. That suits a target whose light changes.
    """

    brightens = False

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        threads: int | None = None,
        brightens: bool = False,
    ) -> None:
        self.brightens = brightens
        self.embedding = load_embedding(model, threads)
        self.head = Network(head_path(self.embedding.path), threads)
        for network in (self.embedding, self.head):
            check_format(network, MODEL_KIND, TRAIN_COMMAND)

    def kernel(self, frame: Array, xyxy: Floats, *, bare: bool = False) -> Floats32:
        """The template in a box, as (1, C, 8, 8). `bare` blanks out its surroundings."""
        window = window_around(xyxy[None], TEMPLATE_SIDE, TEMPLATE_SIDE)
        pixels = self._lit(crop(frame, window, TEMPLATE_SIDE, antialias=True))
        if bare:
            pixels = np.where(_IN_BOX, pixels, np.float32(BLANK_LEVEL))
        (embedded,) = self.embedding(pixels)
        return np.ascontiguousarray(embedded[:, :, KERNEL_SLICE, KERNEL_SLICE])

    def embed(
        self, frame: Array, windows: Floats, size: tuple[int, int], antialias: bool = False
    ) -> Floats32:
        """Embed (N, 4) windows at a (width, height) in multiples of 16: (N, C, rows, columns)."""
        return self.embedding(self._lit(crop(frame, windows, size, antialias=antialias)))[0]

    def respond(self, kernels: Floats32, embedded: Floats32, windows: Floats) -> list[Response]:
        """Run the head on N kernels and their N windows."""
        (maps,) = self.head(kernels, embedded)
        return [Response(*pair) for pair in zip(maps, windows, strict=True)]

    def _lit(self, pixels: Floats32) -> Floats32:
        """Brighten those of (N, 3, H, W) windows that are dark, in place."""
        for window in pixels if self.brightens else ():
            sample = window[1, ::4, ::4]
            level = float(sample.sum()) / sample.size + 1
            if level < DARK_LEVEL:
                window *= min(DARK_LEVEL / level, MAX_GAIN)
        return pixels


class Response:
    """The head's answer for one window, in the frame's coordinates.

    Attributes:
        logits: (rows, columns); cell (r, c) lies at pixel (8c, 8r) of the network's input.
    """

    def __init__(self, maps: Floats32, window: Floats) -> None:
        self._maps, self.logits = maps, maps[0]
        self._left, self._top, right, bottom = window.tolist()
        rows, columns = self.logits.shape
        self._cell_width = (right - self._left) / columns
        self._cell_height = (bottom - self._top) / rows

    def best(self, prior: Array | None = None) -> Candidate:
        """The strongest candidate; `prior` adds to the logits for the choice alone."""
        chosen = (self.logits if prior is None else self.logits + prior).argmax()
        return self._candidate(*divmod(int(chosen), self.logits.shape[1]))

    def peaks(self, count: int, floor: float = -math.inf) -> list[Candidate]:
        """Up to `count` candidates at least half a box apart whose cell's logit tops `floor`."""
        left, found = self.logits.copy(), list[Candidate]()
        reach = TARGET_SIDE // (2 * STRIDE)
        while len(found) < count:
            row, column = divmod(int(left.argmax()), left.shape[1])
            if not left[row, column] > floor:
                break
            found.append(self._candidate(row, column))
            top, first = max(row - reach, 0), max(column - reach, 0)
            left[top : row + reach + 1, first : column + reach + 1] = -np.inf
        return found

    def _candidate(self, row: int, column: int) -> Candidate:
        """Let the 3x3 cells around a peak vote, each by its probability."""
        top, first = max(row - 1, 0), max(column - 1, 0)
        cells = self._maps[:, top : row + 2, first : column + 2].astype(np.float64)
        cells_per_box = TARGET_SIDE / STRIDE
        cells[2] += np.arange(first, first + cells.shape[2]) / cells_per_box
        cells[3] += np.arange(top, top + cells.shape[1])[:, None] / cells_per_box
        votes = cells.reshape(len(cells), -1)
        peak = votes[0].max()
        weights = np.exp(votes[0] - peak)
        total = weights.sum()
        _, quality, x, y, *log_size = (votes @ weights / total).tolist()
        width, height = (math.exp(min(max(s, -MAX_LOG_SIZE), MAX_LOG_SIZE)) for s in log_size)
        x_unit, y_unit = self._cell_width * cells_per_box, self._cell_height * cells_per_box
        xyxy = [
            self._left + (x - width / 2) * x_unit,
            self._top + (y - height / 2) * y_unit,
            self._left + (x + width / 2) * x_unit,
            self._top + (y + height / 2) * y_unit,
        ]
        return Candidate(np.array(xyxy), float(peak + math.log(total)), sigmoid(quality))
