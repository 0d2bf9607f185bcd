"""Importing what only an extra installs."""

import importlib
import re
import shlex
import sys
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import ``module``, or raise an ImportError with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs the package {error.name or module!r}, from the extra [{extra}];"
            f" install it by running {_install_command(extra)}"
        ) from error


def _install_command(extra: str) -> str:
    """The command names the extra's own packages, so it works however fasttrack was installed."""
    from importlib import metadata

    try:
        requirements = metadata.requires("fasttrack") or []
    except metadata.PackageNotFoundError:
        requirements = []
    marker = re.compile(rf"""extra\s*==\s*["']{re.escape(extra)}["']""")
    packages = [line.partition(";")[0].strip() for line in requirements if marker.search(line)]
    pip = [sys.executable, "-m", "pip", "install"]
    if packages:
        return _command_line(pip + packages)
    return f"{_command_line([*pip, f'.[{extra}]'])} in the fasttrack source folder"


def _command_line(words: list[str]) -> str:
    if sys.platform == "win32":  # Its command prompt knows only double quotes.
        return " ".join(f'"{word}"' if re.search(r"[ <>,&]", word) else word for word in words)
    return shlex.join(words)
