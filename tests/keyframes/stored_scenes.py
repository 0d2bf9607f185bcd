"""The footage that the stored version 2 pickles saw. Changing it makes them useless."""

import numpy as np

from fasttrack import Detections
from tests.scenes import Scene, paste

SCENE = Scene(frames=24, objects=2, size=(240, 160))
FRAMES, BOXES = list(SCENE), SCENE.boxes
STORED_FRAMES = 10
# The first object is gone from frame 4 on.
HIDDEN = FRAMES[:4] + [
    paste(SCENE.background.copy(), SCENE.sprites[1], box) for box in BOXES[4:STORED_FRAMES, 1]
]


def distant(index):
    """A frame with one small white object, and its box."""
    frame = np.full((360, 640, 3), 60, np.uint8)
    left = 200 + index
    frame[100:112, left : left + 10] = 255
    return frame, np.array([[left, 100, left + 10, 112]], float)


def find_white(picture):
    """Sees nothing that is less than 1/50 of the picture's width."""
    y, x = np.nonzero(picture[:, :, 0] > 160)
    is_seen = len(x) and 50 * np.ptp(x) > picture.shape[1]
    return Detections([[x.min(), y.min(), x.max() + 1, y.max() + 1]] if is_seen else [])
