"""Frees the input size of a fixed-size export, so that no time goes on padding.

The rewritten graph is checked once and cached. So is the finding that a graph cannot be freed.
"""

from __future__ import annotations

import contextlib
import math
from pathlib import Path

import numpy as np

from fasttrack.core.files import atomic_path
from fasttrack.detectors.base import MIN_FREE_SIDE, fixed_input_size, run_on_picture
from fasttrack.detectors.layouts.layout import probe_picture
from fasttrack.models.cache import cached_copies, writable_folder
from fasttrack.models.runtime import Network
from fasttrack.models.store import file_sha256

# Raise it whenever `free_graph` comes to write something else, or the check changes.
GRAPH_VERSION = 1
# A share of the largest output. The runtime fuses other layers when sizes are free.
TOLERANCE = 1e-3


class FreedCopy:
    """The cache's entry for one ONNX file."""

    def __init__(self, path: Path, threads: int | None) -> None:
        self._name = f"free-{file_sha256(path):.16}-v{GRAPH_VERSION}"
        self._filename, self._threads = f"{self._name}/{path.stem}.onnx", threads

    def open(self) -> Network | None:
        """Return the freed graph, if the cache has a sound one."""
        for path in cached_copies(self._filename):
            with contextlib.suppress(ValueError):
                return Network(path, self._threads)
        return None

    def make(self, fixed: Network, step: int, is_dense: bool) -> Network | None:
        """Return the freed graph of `fixed`, or None if it would compute something else.

        Args:
            fixed: The export.
            step: What the input's sides must be multiples of.
            is_dense: Whether its first output has values for each cell, and not a list of boxes.
        """
        if any(cached_copies(refusal := f"{self._name}/stays-fixed")):
            return None
        with contextlib.suppress(OSError):  # Without a cache, the export runs as it is.
            from fasttrack.detectors.layouts.free_graph import free_graph

            path = writable_folder() / self._filename
            path.parent.mkdir(exist_ok=True)
            try:
                with atomic_path(path) as temporary:
                    temporary.write_bytes(free_graph(fixed.path))
                    _check(Network(temporary, self._threads), fixed, step, is_dense)
            except ValueError:
                (writable_folder() / refusal).touch()
        return self.open()


def _check(freed: Network, fixed: Network, step: int, is_dense: bool) -> None:
    """Raise ValueError unless the outputs are the same at the export's size, and fit others."""
    picture = probe_picture(fixed)
    expected = run_on_picture(fixed, picture)
    for ours, theirs in zip(run_on_picture(freed, picture), expected, strict=True):
        margin = TOLERANCE * np.abs(theirs).max(initial=0)
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=0, atol=margin):
            raise ValueError("the outputs differ")
    width, height = fixed_input_size(fixed) or (0, 0)
    least = math.ceil(MIN_FREE_SIDE / step) * step
    for columns, rows in ((least, least), (least + step, least), (least, least + step)):
        part = np.ascontiguousarray(picture[..., : min(rows, height), : min(columns, width)])
        output = run_on_picture(freed, part)[0]
        if is_dense and output.size * picture.size != expected[0].size * part.size:
            raise ValueError("the output does not follow the input's size")
