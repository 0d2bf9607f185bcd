"""The Python examples in the docs and the docstrings run, and the links lead somewhere."""

import doctest
import importlib
import re
from pathlib import Path

import av
import pytest
from PIL import Image

from tests.scenes import Scene

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run: .*? -->\s*)?^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
WITH_DOCTESTS = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "fasttrack").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def write_samples(folder):
    scene = Scene(frames=24, objects=2, size=(320, 240), side=48)
    with av.open(folder / "video.mp4", "w") as container:
        stream = container.add_stream("libx264", 30, width=320, height=240)
        for frame in scene:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
        container.mux(stream.encode())
    image = Image.fromarray(scene[0][..., ::-1])
    image.save(folder / "image.png")
    image.crop(tuple(scene.boxes[0, 0])).save(folder / "template.png")


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, shared, tmp_path, monkeypatch):
    write_samples(tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for skipped, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        compiled = compile(code, page.name, "exec")
        if not skipped:
            exec(compiled, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", WITH_DOCTESTS)
def test_docstring_examples(name):
    if name.startswith("fasttrack.training"):
        pytest.importorskip("torch")
    assert doctest.testmod(importlib.import_module(name)).failed == 0
