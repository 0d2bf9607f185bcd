"""Array types for annotations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Image = NDArray[np.uint8]

FrameLike = Any
"""An array or a PIL image: gray, BGR or BGRA; uint8, uint16 or float in 0..1."""
