"""`fasttrack scene`: the page for drawing lines, zones and ground points."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fasttrack.cli import options
from fasttrack.io.sources import source_stem
from fasttrack.jobs.study.scene import Scene
from fasttrack.jobs.study.scene_page import write_scene_page


def scene(
    video: Annotated[str, Argument(help="A video, an image folder, a camera number or a URL.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The page.", show_default="NAME-scene.html")
    ] = None,
    frame: Annotated[int, Option(min=0, help="The frame to draw on.")] = 0,
    saved: Annotated[
        Path | None, Option("--scene", metavar="FILE.json", help="A scene to begin with.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a page on which you click lines, zones and ground points, and save them for --scene."""
    page = output or Path(f"{source_stem(video)}-scene.html")
    start = Scene.read(saved) if saved else None
    write_scene_page(video, page, frame=frame, scene=start, overwrite=overwrite)
    print(f"open {page.absolute().as_uri()} in a browser, draw, and save {page.stem}.json")
