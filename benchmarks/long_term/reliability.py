"""Whether a tracker's score says how often its box is on the target."""

import numpy as np

# A box with less overlap is on something else.
ASTRAY_IOU = 0.2
SURE_SCORE = 0.8
# How far the later runs move each edge of the first box.
JITTER_PIXELS = 0.5
BIN_EDGES = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98)


def sure_and_wrong(scores, ious):
    """The share of frames with a high score for a box that is on something else."""
    return float(((scores > SURE_SCORE) & (ious < ASTRAY_IOU)).mean())


def reliability(scores, ious):
    """A line for each range of scores: its boxes, their mean score, and how many are right."""
    bins, edges = np.digitize(scores, BIN_EDGES), (0, *BIN_EDGES, 1)
    is_right = ious >= ASTRAY_IOU
    return "\n".join(
        f"  {edges[n]:.2f}-{edges[n + 1]:.2f}: {(bins == n).sum():6} boxes, mean score"
        f" {scores[bins == n].mean():.3f}, on the target {is_right[bins == n].mean():.3f}"
        for n in np.unique(bins)
    )
