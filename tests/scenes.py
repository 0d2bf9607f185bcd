"""Generated footage with known boxes, for tests and benchmarks."""

import numpy as np
from PIL import Image


def resize(picture, width, height):
    return np.array(Image.fromarray(picture).resize((width, height), Image.Resampling.BILINEAR))


def texture(width, height, seed=0, grain=8, contrast=1.0, colour=(128, 128, 128)):
    """Random BGR blotches about `grain` pixels across, with coarser and finer ones mixed in."""
    rng = np.random.default_rng(seed)
    total = np.zeros((height, width, 3), np.float32)
    for size, weight in ((4 * grain, 0.5), (grain, 0.6), (grain / 2, 0.25)):
        shape = (int(height / size) + 2, int(width / size) + 2, 1)
        noise = 0.7 * rng.integers(0, 256, shape) + 0.3 * rng.integers(0, 256, (*shape[:2], 3))
        total += weight * (resize(noise.astype(np.uint8), width, height) - np.float32(128))
    return np.clip(contrast * total + np.float32(colour), 0, 255).astype(np.uint8)


def sprite(seed=0):
    """A 64x64 object with a colour and a pattern of its own."""
    colour = np.random.default_rng([seed, 1]).permutation([60, 120, 200])
    return texture(64, 64, seed + 1000, grain=10, contrast=1.4, colour=colour)


def paste(frame, picture, xyxy):
    """Draw the picture over the box, rounded to whole pixels, in place. Returns the frame."""
    x1, y1, x2, y2 = (round(float(value)) for value in xyxy)
    left, top = max(x1, 0), max(y1, 0)
    right, bottom = min(x2, frame.shape[1]), min(y2, frame.shape[0])
    if right > left and bottom > top:
        resized = resize(picture, x2 - x1, y2 - y1)
        frame[top:bottom, left:right] = resized[top - y1 : bottom - y1, left - x1 : right - x1]
    return frame


class Scene:
    """Objects that circle in cells of their own over a still background.

    `boxes` is (frames, objects, 4). `scene[i]` draws frame i, and iteration draws all of them.
    """

    def __init__(self, frames=30, objects=1, size=(320, 240), side=40, speed=2.0, seed=0):
        rng = np.random.default_rng(seed)
        self.background = texture(*size, seed, grain=12, contrast=0.6)
        self.sprites = [sprite(100 * seed + k) for k in range(objects)]
        columns = int(np.ceil(np.sqrt(objects * size[0] / size[1]))) if objects > 1 else 1
        cell = np.divide(size, (columns, max(-(-objects // columns), 1)))
        homes = (np.stack(np.divmod(np.arange(objects), columns)[::-1], axis=1) + 0.5) * cell
        radius = max((cell.min() - side) / 3, 1.0)
        angles = rng.uniform(0, 2 * np.pi, objects) + np.arange(frames)[:, None] * speed / radius
        centres = homes + radius * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        corners = np.round(centres - side / 2)
        self.boxes = np.concatenate([corners, corners + side], axis=-1)

    def __len__(self):
        return len(self.boxes)

    def __getitem__(self, index):
        boxes = self.boxes[index]
        frame = self.background.copy()
        for picture, box in zip(self.sprites, boxes, strict=True):
            paste(frame, picture, box)
        return frame
