"""Expanding ``*.mp4``, which Windows' shells leave to the program."""

import glob
from collections.abc import Iterable


def expand_wildcards(words: Iterable[str]) -> list[str]:
    """`words`, with the files that it matches in place of each one that holds ``*`` or ``?``."""
    return [name for word in words for name in _matches(word) or [word]]


def _matches(word: str) -> list[str]:
    if not set(word) & set("*?") or "://" in word:
        return []
    return sorted(glob.glob(word.replace("[", "[[]")))  # noqa: PTH207 - a pattern may be absolute
