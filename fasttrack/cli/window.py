"""Windows, through OpenCV: watching a run and choosing boxes with the mouse."""

from __future__ import annotations

import os
import re
import sys
from types import ModuleType

import numpy as np

from fasttrack.core.arrays import Array, Floats
from fasttrack.core.extras import require
from fasttrack.core.geometry import xywh_to_xyxy

TITLE = "fasttrack"
_QUIT_KEYS = (ord("q"), 27)


class Window:
    """One resizable window. Creating it raises if this machine cannot show one."""

    def __init__(self) -> None:
        self._cv2 = _opencv_with_windows()
        self._cv2.namedWindow(TITLE, self._cv2.WINDOW_NORMAL | self._cv2.WINDOW_KEEPRATIO)

    def show(self, picture: Array) -> bool:
        """Show a picture; false once the user asks to stop."""
        self._cv2.imshow(TITLE, picture)
        return self._cv2.waitKey(1) & 0xFF not in _QUIT_KEYS

    def select(self, frame: Array) -> Floats:
        """(N, 4) boxes that the user drags, each confirmed with Enter, until Esc."""
        xywh = self._cv2.selectROIs(TITLE, np.ascontiguousarray(frame))
        return xywh_to_xyxy(np.reshape(xywh, (-1, 4)))

    def close(self) -> None:
        """Close the window."""
        self._cv2.destroyAllWindows()


def _opencv_with_windows() -> ModuleType:
    cv2 = require("cv2", "opencv")
    if re.search(r"GUI:\s+NONE", cv2.getBuildInformation()):
        raise RuntimeError(
            "this OpenCV is a headless build with no windows; replace it with opencv-python"
        )
    # Without a display, OpenCV's Qt aborts the whole process.
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        raise RuntimeError("there is no display to open a window on (DISPLAY is not set)")
    return cv2
