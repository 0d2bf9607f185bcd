from types import SimpleNamespace

import av
import av.device
import pytest

from fasttrack.io.decoding import cameras


@pytest.mark.parametrize(
    ("system", "name", "interface"),
    [
        ("linux", "/dev/video1", "v4l2"),
        ("darwin", "1:none", "avfoundation"),
        ("win32", "video=b", "dshow"),
    ],
)
def test_each_system_names_the_second_camera_in_its_own_way(monkeypatch, system, name, interface):
    kinds = {"a": ["video"], "microphone": ["audio"], "b": ["audio", "video"]}
    devices = [SimpleNamespace(name=name, media_types=types) for name, types in kinds.items()]
    monkeypatch.setattr(av.device, "enumerate_input_devices", lambda _: devices)
    monkeypatch.setattr(av, "open", lambda name, format, **_: (name, format))
    monkeypatch.setattr(cameras, "sys", SimpleNamespace(platform=system))
    assert cameras.open_camera(1) == (name, interface)
    if system == "win32":
        with pytest.raises(av.FFmpegError, match="cameras found is 2"):
            cameras.open_camera(2)
