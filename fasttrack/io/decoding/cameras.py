"""Opening a camera of this computer by its number, through each system's own interface."""

import errno
import sys

import av
from av.container import InputContainer


def open_camera(number: int) -> InputContainer:
    """The camera of that number, counted from 0."""
    if sys.platform == "win32":
        return av.open(f"video={_directshow_name(number)}", format="dshow")
    if sys.platform == "darwin":
        return av.open(f"{number}:none", format="avfoundation", options={"framerate": "30"})
    return av.open(f"/dev/video{number}", format="v4l2")


def _directshow_name(number: int) -> str:
    """DirectShow knows a camera only by its name, and lists microphones among them."""
    from av.device import enumerate_input_devices

    names = [each.name for each in enumerate_input_devices("dshow") if "video" in each.media_types]
    if not 0 <= number < len(names):
        raise av.FFmpegError(errno.ENODEV, f"the number of cameras found is {len(names)}")
    return names[number]
