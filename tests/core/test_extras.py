import shlex
import sys
from importlib import metadata
from types import SimpleNamespace

import pytest

from fasttrack.core import extras
from fasttrack.core.extras import require
from tests.systems import not_on_windows


@not_on_windows
def test_the_command_names_the_packages_of_the_extra(monkeypatch):
    listed = ["av>=17", 'torch>=2.4; extra == "train"', "pytest; extra == 'training'"]
    monkeypatch.setattr(metadata, "requires", lambda name: listed)
    with pytest.raises(ImportError, match="'a_missing_module'") as error:
        require("a_missing_module", "train")
    command = shlex.split(str(error.value).partition("by running ")[2])
    assert command == [sys.executable, "-m", "pip", "install", "torch>=2.4"]


def test_a_source_folder_that_is_not_installed(monkeypatch):
    def missing(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "requires", missing)
    with pytest.raises(ImportError, match=r"pip install '?\.\[plot\]'? in the fasttrack source"):
        require("a_missing_module", "plot")


def test_the_command_is_quoted_for_the_windows_prompt(monkeypatch):
    monkeypatch.setattr(metadata, "requires", lambda name: ['torch>=2.4; extra == "train"'])
    monkeypatch.setattr(extras, "sys", SimpleNamespace(platform="win32", executable=r"C:\py.exe"))
    with pytest.raises(ImportError) as error:
        require("a_missing_module", "train")
    assert str(error.value).endswith(r'running C:\py.exe -m pip install "torch>=2.4"')
