"""One track from two that run between the same marks in opposite directions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fasttrack.core.arrays import Floats
from fasttrack.core.boxes import paired_iou
from fasttrack.linking.filling import fill_holes
from fasttrack.trackers.annotate.rows import Row, Support

# Two boxes that overlap less than this follow different things, so their mean follows neither.
SAME_TARGET_IOU = 0.3
# Even a frame with a perfect score adds a little drift.
MIN_DOUBT = 0.05


def as_table(rows: Sequence[Row]) -> Floats:
    """(N, 6): xyxy, score, and 1 if visible, else 0."""
    return np.array([[*row.xyxy.tolist(), row.score, row.visible] for row in rows])


def fuse_rows(forward: Sequence[Row], backward: Floats) -> None:
    """`fuse`, written into the rows of the forward track. Its first and last stay as they are."""
    table = as_table(forward)
    agree = paired_iou(table[:, :4], backward[:, :4]) > SAME_TARGET_IOU
    agree &= table[:, 5] * backward[:, 5] > 0
    fused = fuse(table, backward)
    for row, values, both in zip(forward[1:-1], fused[1:-1], agree[1:-1], strict=True):
        row.xyxy, row.score = values[:4], float(values[4])
        row.support = Support.BOTH_WAYS if both else Support.SURE if values[5] else Support.NONE


def fuse(forward: Floats, backward: Floats) -> Floats:
    """One track from two that run between the same marks in opposite directions.

    Both are (N, 6) rows of xyxy, score and visible in frame order: `forward` begins on the
    first mark and `backward` ends on the second.
    """
    # Each track's doubt grows with every frame since its mark, the faster the lower its score.
    doubt_forward = np.cumsum(1 + MIN_DOUBT - forward[:, 4])
    doubt_backward = np.cumsum(1 + MIN_DOUBT - backward[::-1, 4])[::-1]
    share = doubt_forward / (doubt_forward + doubt_backward)  # The weight of `backward`.

    # A track that arrives on the other mark was right all along; one that misses it was not.
    overlap = paired_iou(forward[:, :4], backward[:, :4])
    agree = overlap > SAME_TARGET_IOU
    pick = np.rint(share) if agree[0] == agree[-1] else np.full(len(share), float(agree[0]))
    seen_forward, seen_backward = forward[:, 5] > 0, backward[:, 5] > 0
    if agree[0] == agree[-1]:
        pick = np.where(seen_forward == seen_backward, pick, seen_backward)
    weight = np.where(agree, share, pick)
    weight[0], weight[-1] = 0, 1
    fused = forward + weight[:, None] * (backward - forward)
    fused[:, 5] = np.where(agree, seen_forward | seen_backward, fused[:, 5])

    # Where neither sees the target, the smoother's box is a better guess than a stale one.
    seen, unseen = np.flatnonzero(fused[:, 5] > 0), np.flatnonzero(fused[:, 5] == 0)
    unseen = unseen[(unseen > seen.min(initial=len(fused))) & (unseen < seen.max(initial=0))]
    fused[unseen, :4] = fill_holes(seen, fused[seen, :4], unseen)
    return fused
