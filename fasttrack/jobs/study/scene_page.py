"""The page on which a person draws a scene."""

from __future__ import annotations

import html
import json
import os
from contextlib import closing
from pathlib import Path
from string import Template

from fasttrack.core.files import atomic_path
from fasttrack.io.outputs import claim_outputs
from fasttrack.io.video import VideoReader
from fasttrack.jobs.study.pictures import data_address
from fasttrack.jobs.study.scene import Scene, as_json


def write_scene_page(
    video: str | int | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    frame: int = 0,
    scene: Scene | None = None,
    overwrite: bool = False,
) -> None:
    """Write one page, which needs no server, for clicking lines, zones and ground points.

    Its button saves them as a file for `Scene.read`. The page holds the frame as it is.

    Args:
        video: A file, a folder of images, a camera number or a URL.
        path: The page, whose name ends in ``.html``.
        frame: The number of the frame to draw on.
        scene: One to begin with.
        overwrite: Whether an existing page may be replaced.

    Raises:
        FileExistsError: The page exists.
        ValueError: The video has no such frame, or `scene` does not fit it.

    Examples:
        >>> import tempfile
        >>> import numpy as np
        >>> from fasttrack import write_image
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     write_image(f"{folder}/view.png", np.zeros((48, 64), np.uint8))
        ...     write_scene_page(f"{folder}/view.png", f"{folder}/scene.html")
        ...     Path(folder, "scene.html").read_text()[:15]
        '<!doctype html>'
    """
    with claim_outputs([path], [str(video)], overwrite, suffixes=[".html"]):
        with closing(VideoReader(video, frame, frame + 1)) as reader:
            frames = list(reader)
        if not frames:
            raise ValueError(f"{reader.name} has no frame {frame}")
        height, width = frames[0].frame.shape[:2]
        (scene := scene or Scene()).check_fit(width, height)
        content = as_json(scene) | {"size": [width, height]}
        given = {"scene": content, "frame": frame, "file": f"{Path(path).stem}.json"}
        page, script = (
            Path(__file__).with_suffix(suffix).read_text(encoding="utf-8")
            for suffix in (".html", ".js")
        )
        text = Template(page).substitute(
            title=html.escape(Path(reader.name).name),
            given=html.escape(json.dumps(given)),
            picture=data_address(frames[0].frame),
            script=script,
        )
        with atomic_path(path) as temporary:
            temporary.write_bytes(text.encode(errors="backslashreplace"))
