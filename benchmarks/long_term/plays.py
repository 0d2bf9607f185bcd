"""More footage from few clips: excerpts that run either way, faster, or while the light changes."""

from dataclasses import replace

import numpy as np
from PIL import Image

EXCERPT_FRAMES = 400


def excerpt(clip, rng, step=1):
    """The labels and frames of a random excerpt, forwards or backwards. It begins on the target."""
    start = rng.choice(np.flatnonzero(clip.visible[: max(len(clip) - EXCERPT_FRAMES, 8)]))
    frames = list(clip.frames(start, min(start + EXCERPT_FRAMES, len(clip))))
    order = start + np.arange(len(frames))[:: step * rng.choice([-1, 1])]
    order = order[clip.visible[order].argmax() :]
    labels = replace(
        clip,
        layout="plain",
        frame_count=len(order),
        xyxy=clip.xyxy[order],
        absent=clip.absent[order],
        shot_cuts=np.diff(np.cumsum(clip.shot_cuts)[order], prepend=np.nan) ** 2 > 0,
    )
    return labels, [frames[index - start] for index in order]


def hurried(clip, rng):
    """An excerpt at two or three times the speed."""
    return excerpt(clip, rng, step=rng.integers(2, 4))


def drifted(clip, rng):
    """An excerpt whose colours, brightness and focus change slowly.

    The training clips are short, and hardly do. A tracker that is fitted on them alone takes any
    target that has changed for a stranger.
    """
    labels, frames = excerpt(clip, rng)
    saturation = rng.uniform(0.2, 1.2)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3 + rng.normal(0, 0.08, (3, 3))
    gain, offset = np.exp(rng.uniform(-1.6, 0.2)), rng.uniform(0, 25) + rng.normal(0, 4, 3)
    changed, unchanged = np.column_stack([gain * mixing, offset]), np.eye(3, 4)
    # Out of focus, the target is still at least 16 pixels across.
    side = np.sqrt(np.prod(labels.xyxy[0, 2:] - labels.xyxy[0, :2]))
    blur = rng.choice([0, rng.uniform(0, max(side / 16 - 1, 0))])
    length = rng.uniform(0.3, 0.8)
    begin = rng.uniform(0, 1 - length)
    ends = rng.permutation([0, 1])
    shares = np.interp(np.linspace(0, 1, len(frames)), (begin, begin + length), ends)
    return labels, [
        _altered(frame, unchanged + share * (changed - unchanged), 1 + share * blur)
        for frame, share in zip(frames, shares, strict=True)
    ]


def _altered(frame, colour_matrix, shrinking):
    picture = Image.fromarray(frame)
    small = picture.resize([round(side / shrinking) for side in picture.size], Image.BILINEAR)
    small = small.convert("RGB", tuple(colour_matrix.ravel()))
    return np.asarray(small.resize(picture.size, Image.BILINEAR))
