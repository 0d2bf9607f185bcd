import configparser
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fasttrack.core.boxes import paired_iou
from fasttrack.core.geometry import xywh_to_xyxy
from fasttrack.io.images import write_image

ROOT = Path(__file__).parents[2]


def test_the_example_registry_entry_answers_a_real_trax_client(ball, tmp_path):
    trax = pytest.importorskip("trax")
    from trax.client import Client

    registry = configparser.ConfigParser()
    registry.read(ROOT / "examples" / "trackers.ini")
    command = [sys.executable, *shlex.split(registry["fasttrack-kcf"]["command"])[1:]]

    def image(frame):
        write_image(tmp_path / "frame.png", frame)
        return {"color": trax.FileImage.create(str(tmp_path / "frame.png"))}

    x1, y1, x2, y2 = ball.boxes[0].tolist()
    polygon = trax.Polygon.create([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, **pipes) as server:
        client = Client((server.stdin.fileno(), server.stdout.fileno()), log=lambda _: None)
        assert client.tracker_name == "fasttrack-kcf"
        for region in (trax.Rectangle.create(x1, y1, x2 - x1, y2 - y1), polygon):
            client.initialize(image(ball.frames[0]), [(region, {})], {})
            for frame in ball.frames[1:5]:
                [(box, properties)], _ = client.frame(image(frame), {}, [])
            assert paired_iou(xywh_to_xyxy([box.bounds()]), ball.boxes[4:5]) > 0.8
            assert float(properties["confidence"]) > 0.3
        [(_, properties)], _ = client.frame(image(np.zeros_like(frame)), {}, [])
        assert float(properties["confidence"]) == 0
        client.quit()
    assert server.returncode == 0
