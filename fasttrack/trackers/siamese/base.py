"""What the Siamese trackers share: a template and a box for each target, and a watch for cuts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fasttrack.core.arrays import Array, Bools, Floats, Ints
from fasttrack.core.boxes import box_iou
from fasttrack.core.cuts import CutDetector
from fasttrack.core.geometry import box_around, centre_and_size
from fasttrack.trackers.exclusion import COINCIDING_IOU

# A box stops shrinking here: below it the network sees only interpolation.
SMALLEST_SIDE = 8.0
# Windows in one call of a network. More are no faster each, and their maps outgrow the cache.
BATCH = 8


class Target(NamedTuple):
    """One target's state. A method replaces it and never changes it.

    Attributes:
        is_cut_off: It has not been seen since a cut.
        inset: If a box was too small to follow by itself, `xyxy` is a larger one around it,
            and this is the share of each side to trim from either end.
    """

    xyxy: Floats
    template: tuple[Array, ...]
    score: float = 1.0
    visible: bool = True
    is_cut_off: bool = False
    inset: Floats | None = None

    def seen(self, xyxy: Floats, score: float) -> Target:
        """The same target, found in this box."""
        return self._replace(xyxy=xyxy, score=score, visible=True, is_cut_off=False)

    def placed(self, xyxy: Floats) -> Target:
        """The same target, to be looked for in this box."""
        box, inset = _followable(xyxy)
        return self._replace(xyxy=box, inset=inset)

    def row(self) -> tuple[float, ...]:
        """The reported box, the score, and whether it is visible."""
        x1, y1, x2, y2 = self.xyxy.tolist()
        dx, dy = (0.0, 0.0) if self.inset is None else self.inset * (x2 - x1, y2 - y1)
        return x1 + dx, y1 + dy, x2 - dx, y2 - dy, self.score, self.visible

    def lost(self, score: float) -> Target:
        """The same target, not seen on this frame."""
        return self._replace(score=score, visible=False)


class Method(Protocol):
    """A way to follow targets by their templates.

    Attributes:
        score_after_cut: After a cut, whatever lies under the box is a stranger unless it scores
            this much.
    """

    score_after_cut: float

    def start(self, frame: Array, xyxy: Floats) -> Target:
        """Take the template in a checked box."""

    def follow(self, frame: Array, targets: Sequence[Target]) -> list[Target]:
        """The targets on the next frame."""


def moved(xyxy: Floats, found: Floats, size_rate: float, frame_shape: Sequence[int]) -> Floats:
    """The box at the centre of `found`, with its size moved by `size_rate` towards that box's.

    The centre stays inside the frame, and the size neither vanishes nor outgrows the frame.
    """
    old, new = xyxy.tolist(), found.tolist()
    corners = [0.0] * 4
    for axis, limit in ((0, frame_shape[1]), (1, frame_shape[0])):
        side = old[axis + 2] - old[axis]
        wanted = side + size_rate * (new[axis + 2] - new[axis] - side)
        side = min(max(wanted, min(side, SMALLEST_SIDE)), max(side, limit))
        centre = min(max((new[axis] + new[axis + 2]) / 2, 0.0), limit)
        corners[axis], corners[axis + 2] = centre - side / 2, centre + side / 2
    return np.array(corners)


def square_window(xyxy: Floats, enlargement: float = 1.0) -> Floats:
    """SiamFC's square around each box: side sqrt((w + q)(h + q)) with q = (w + h) / 2."""
    centre, size = centre_and_size(xyxy)
    return box_around(centre, enlargement * padded_side(size[..., :1], size[..., 1:]))


def padded_side(width: Array, height: Array) -> Array:
    """The side of `square_window`."""
    context = (width + height) / 2
    return np.sqrt((width + context) * (height + context))  # type: ignore[no-any-return]


class SiameseBackend:
    """Follows targets by a `Method`, in batches. It is a `TrackerBackend`."""

    def __init__(self, method: Method) -> None:
        self._method = method
        self._targets: list[Target] = []
        self._cuts: CutDetector | None = None

    def __len__(self) -> int:
        return len(self._targets)

    def start(self, frame: Array, xyxy: Floats, rows: Ints) -> None:
        started = [self._start(frame, box) for box in xyxy]
        if np.count_nonzero(rows < len(self)) == len(self):  # No target remembers earlier frames.
            cuts = CutDetector()
            cuts.update(frame)
            self._cuts = cuts
        for row, target in zip(rows.tolist(), started, strict=True):
            self._targets[row : row + 1] = [target]

    def correct(self, frame: Array, xyxy: Floats, rows: Ints, rate: float) -> None:
        targets = list(self._targets)
        for row, box in zip(rows.tolist(), xyxy, strict=True):
            target = targets[row].placed(box)
            if rate:
                pairs = zip(target.template, self._start(frame, box).template, strict=True)
                target = target._replace(template=tuple(a + rate * (b - a) for a, b in pairs))
            targets[row] = target.seen(target.xyxy, target.score)
        self._targets = targets

    def recognises(self, frame: Array, xyxy: Floats, row: int) -> bool:
        target = self._targets[row].placed(xyxy)
        (found,) = self._method.follow(frame, [target])
        is_there = box_iou(found.xyxy, target.xyxy).item() > COINCIDING_IOU
        return is_there and found.score >= self._method.score_after_cut

    def move(self, xyxy: Floats, rows: Ints) -> None:
        for row, box in zip(rows.tolist(), xyxy, strict=True):
            self._targets[row] = self._targets[row].placed(box)

    def rescale(self, x_factor: float, y_factor: float) -> None:
        factors = (x_factor, y_factor) * 2
        self._targets = [target._replace(xyxy=target.xyxy * factors) for target in self._targets]

    def keep(self, mask: Bools) -> None:
        self._targets = [target for target, kept in zip(self._targets, mask, strict=True) if kept]

    def update(self, frame: Array, skip: Bools | None, rivals: Bools | None = None) -> Floats:
        if skip is not None and len(skip) != len(self):
            raise ValueError("a mask has one entry a target")
        rows = range(len(self)) if skip is None else np.flatnonzero(~skip).tolist()
        targets = [self._targets[row] for row in rows]
        batches = (targets[i : i + BATCH] for i in range(0, len(targets), BATCH))
        found = [target for batch in batches for target in self._method.follow(frame, batch)]
        is_cut = self._cuts is not None and self._cuts.update(frame)
        for row, old, new in zip(rows, targets, found, strict=True):
            is_stranger = (is_cut or old.is_cut_off) and new.score < self._method.score_after_cut
            self._targets[row] = (
                old.lost(new.score / 2)._replace(is_cut_off=True) if is_stranger else new
            )
        return self.table()

    def lose(self, xyxy: Floats, rows: Ints) -> None:
        for row, box in zip(rows.tolist(), xyxy, strict=True):
            self._targets[row] = self._targets[row].placed(box).lost(self._targets[row].score / 2)

    def table(self) -> Floats:
        return np.array([target.row() for target in self._targets]).reshape(-1, 6)

    def state(self) -> dict[str, Any]:
        cuts = None if self._cuts is None else self._cuts.state()
        return {"targets": [target._asdict() for target in self._targets], "cuts": cuts}

    def restore(self, state: dict[str, Any]) -> None:
        self._targets = [Target(**fields) for fields in state["targets"]]
        self._cuts = None if state["cuts"] is None else CutDetector.from_state(state["cuts"])

    def _start(self, frame: Array, xyxy: Floats) -> Target:
        box, inset = _followable(xyxy)
        return self._method.start(frame, box)._replace(inset=inset)


def _followable(xyxy: Floats) -> tuple[Floats, Floats | None]:
    """A box of at least `SMALLEST_SIDE` around this one, and the `Target.inset` that undoes it."""
    margin = np.maximum(SMALLEST_SIDE - (xyxy[2:] - xyxy[:2]), 0) / 2
    return xyxy + np.concatenate(
        [-margin, margin]
    ), margin / SMALLEST_SIDE if margin.any() else None
