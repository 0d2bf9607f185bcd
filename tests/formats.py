"""The same BGR uint8 picture in each form that users hold one."""

import numpy as np
from PIL import Image


def read_only(frame):
    frame = frame.copy()
    frame.flags.writeable = False
    return frame


FORMATS = {
    "bgr": lambda frame: frame,
    "bgra": lambda frame: np.dstack([frame, np.full(frame.shape[:2], 255, np.uint8)]),
    "uint16": lambda frame: frame.astype(np.uint16) * 257,
    "big-endian": lambda frame: (frame.astype(np.uint16) * 257).astype(">u2"),
    "float16": lambda frame: (frame / 255).astype(np.float16),
    "float32": lambda frame: frame / np.float32(255),
    "float64": lambda frame: frame / 255,
    "pil": lambda frame: Image.fromarray(frame[..., ::-1]),
    "read-only": read_only,
    "fortran": np.asfortranarray,
    "reversed channels": lambda frame: frame[..., ::-1].copy()[..., ::-1],
    "reversed rows": lambda frame: frame[::-1].copy()[::-1],
    "reversed columns": lambda frame: frame[:, ::-1].copy()[:, ::-1],
    "every other pixel": lambda frame: frame.repeat(2, 0).repeat(2, 1)[::2, ::2],
}
