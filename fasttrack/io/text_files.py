"""Small text files beside a dataset: lists and settings."""

from __future__ import annotations

from pathlib import Path


def read_lines(path: Path) -> list[str]:
    """The lines of a text file, stripped, blank ones included."""
    try:
        return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text: {error}") from None


def read_settings(path: Path, separator: str = "=") -> dict[str, str]:
    """The ``key=value`` lines of a file, keys in lower case; empty without the file."""
    lines = read_lines(path) if path.is_file() else []
    pairs = (line.partition(separator) for line in lines)
    return {key.strip().lower(): value.strip() for key, found, value in pairs if found}


def whole_number(text: str, path: Path) -> int:
    """A count or size that the file at `path` states."""
    if not text.strip().isdecimal():
        raise ValueError(f"{path}: expected a whole number, got {text!r}")
    return int(text)
