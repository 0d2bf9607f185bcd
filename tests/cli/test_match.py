import json

import numpy as np
import pytest
from PIL import Image

from fasttrack.cli.app import main
from fasttrack.cli.match import parse_numbers
from fasttrack.io.images import read_image, write_image
from tests.scenes import texture

IMAGE = texture(160, 120)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image("image.png", IMAGE)
    write_image("template.png", IMAGE[30:60, 50:90])


def match(capsys, *words, template="template.png", status=0):
    assert main(["match", "image.png", template, *words]) == status
    printed = capsys.readouterr()
    return printed.err if status else printed.out


def test_prints_the_match_and_writes_each_output(capsys, tmp_path):
    printed = match(capsys, "-o", "out.png", "-o", "out.csv", "-o", "out.json")
    assert printed.startswith("x1,y1,x2,y2,score\n50,30,90,60,")
    assert (tmp_path / "out.csv").read_text() == printed
    assert json.loads((tmp_path / "out.json").read_text())["matches"][0]["x2"] == 90
    assert (read_image("out.png")[45, 50] != IMAGE[45, 50]).any()
    assert "exists" in match(capsys, "-o", "out.csv", status=1)
    assert "also an input" in match(capsys, "-o", "image.png", "--overwrite", status=1)


def test_a_threshold_gives_every_match_above_it(capsys):
    write_image("image.png", np.hstack([IMAGE, IMAGE]))
    assert len(match(capsys, "--min-score", "0.9").splitlines()) == 3
    assert match(capsys, "--min-score", "1.5") == "x1,y1,x2,y2,score\n"


def test_scales_and_angles_are_reported(capsys):
    write_image("template.png", np.rot90(IMAGE[30:60, 50:90]))
    printed = match(capsys, "--scales", "0.8:1.2:0.2", "--angles", "-90,0,90", "--json")
    (found,) = json.loads(printed)["matches"]
    assert (found["x1"], found["scale"], found["angle"]) == (50, 1, -90)


def test_transparency_and_masks_hide_part_of_the_template(capsys):
    shown = np.tri(30, 40, dtype=np.uint8) * 255
    spoilt = IMAGE[30:60, 50:90] & shown[:, :, None]
    Image.fromarray(np.dstack([spoilt[:, :, ::-1], shown])).save("clear.png")
    write_image("template.png", spoilt)
    Image.fromarray(shown).save("mask.png")
    Image.fromarray(np.dstack([spoilt * 0, shown])).save("stencil.png")
    expected = match(capsys, template="clear.png")
    assert float(expected.split(",")[-1]) == pytest.approx(1)
    assert match(capsys, "--mask", "mask.png") == match(capsys, "--mask", "stencil.png") == expected


def test_sixteen_bit_files_keep_their_depth(capsys):
    deep = 30000 + IMAGE[:, :, 0].astype(np.uint16) // 25
    Image.fromarray(deep).save("image.png")
    Image.fromarray(deep[30:60, 50:90]).save("template.png")
    assert "50,30,90,60" in match(capsys)


def test_the_agent_draws_its_path(capsys):
    assert match(capsys, "--method", "agent", "--search-path", "path.png").endswith(",6\n")
    assert read_image("path.png").shape == (484, 968, 3)
    assert "only method 'agent'" in match(capsys, "--search-path", "other.png", status=1)


@pytest.mark.parametrize("text", ["", "a", "1:2", "1:2:0", "2:1:1", "0:1:1e-9", "0:nan:1"])
def test_bad_lists_are_named(text):
    with pytest.raises(ValueError, match="--scales"):
        parse_numbers(text, "--scales")
