from types import SimpleNamespace

import pytest

from tests.io.clips import red_scene, write_red_detector, write_video


@pytest.fixture(scope="session")
def ball(tmp_path_factory):
    """A red ball that goes once round the picture's middle, and a model that detects it."""
    folder, scene = tmp_path_factory.mktemp("ball"), red_scene(62, speed=3.0)
    return SimpleNamespace(
        frames=list(scene),
        boxes=scene.boxes[:, 0],
        video=write_video(folder / "ball.mp4", scene),
        model=write_red_detector(folder / "ball.onnx"),
    )
