import subprocess
import sys

import pytest

import fasttrack
from fasttrack.cli.app import COMMANDS


def test_help_lists_every_command_and_imports_none():
    code = (
        "import sys; from fasttrack.cli.app import main; main(['--help']); main(['train', '-h']);"
        "print(sorted({'av', 'torch', 'onnxruntime', 'fasttrack.cli.detect'} & set(sys.modules)))"
    )
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert all(name in out.stdout for name in [*COMMANDS, "siamfc"])
    assert out.stdout.endswith("[]\n")


@pytest.mark.parametrize("command", ["demo", "detect", "info", "track"])
def test_each_command_has_help(run, command):
    assert f"fasttrack {command}" in run(command, "--help").out


def test_version_and_usage_errors(run):
    assert run("--version").out == f"fasttrack {fasttrack.__version__}\n"
    assert "No such command" in run("trak", status=2).err


def test_an_error_is_one_line(run, monkeypatch):
    assert run("info", "gone.mp4", status=1).err == (
        "error: no such video, image or folder: 'gone.mp4'\n"
    )
    monkeypatch.setenv("FASTTRACK_DEBUG", "1")
    with pytest.raises(FileNotFoundError):
        run("info", "gone.mp4")


def test_info(run, red):
    assert "instruction set" in run("info").out
    facts = dict(line.split(None, 1) for line in run("info", red.video).out.splitlines())
    assert (facts["size"], facts["fps"], facts["frames"]) == ("160x120", "30", "60")
