"""Importing what only an extra installs."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import ``module``, or raise an ImportError with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs the package {error.name or module!r}; install it by running"
            f" pip install '.[{extra}]' in the fasttrack source folder"
        ) from error
