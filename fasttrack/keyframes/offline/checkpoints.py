"""Finished segments on disk, from which a run that was cut short goes on."""

from __future__ import annotations

import json
import re
import zipfile
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fasttrack.core.files import atomic_path
from fasttrack.io.damage import DamagedSpan
from fasttrack.keyframes.loop import Totals
from fasttrack.linking.table import ObservationTable

# Part of each file's recipe. A segment of another version is observed again.
VERSION = 1
# A segment's file, or what a killed run left of one.
_OURS = re.compile(r"\.?segment-(\d+)\..*")


class Observed(NamedTuple):
    """Some frames of a segment: their table, their detections' further columns, and their cost.

    With them comes the damage that their reader has found so far.
    """

    table: ObservationTable
    extras: dict[int, dict[str, Any]]
    totals: Totals
    damage: Sequence[DamagedSpan] = ()


class Checkpoints:
    """A folder with a file for each finished segment.

    Args:
        folder: It is made when it is first needed.
        recipe: A fingerprint of all that decides what is observed.
    """

    def __init__(self, folder: Path, recipe: str) -> None:
        self._folder, self._recipe = folder, f"{VERSION}-{recipe}"

    def finished(self) -> set[int]:
        """The first frames of the segments that are stored whole, and under this recipe."""
        starts = {int(_OURS.sub(r"\1", path.name)) for path in self._files()}
        return {start for start in starts if self._is_sound(self._path(start))}

    def load(self, start: int) -> Generator[Observed, None, None]:
        """A finished segment."""
        with np.load(self._path(start)) as stored:
            table = ObservationTable(*(stored[name] for name in ObservationTable._fields))
            facts = json.loads(stored["facts"].item())
        counts = len(table.frames), int(table.frames["is_keyframe"].sum())
        damage = list(map(DamagedSpan._make, facts.pop("damage", ())))
        totals = Totals(frame_count=counts[0], keyframe_count=counts[1], **facts)
        yield Observed(table, {}, totals, damage)

    def saving(
        self, start: int, parts: Generator[Observed, None, None]
    ) -> Generator[Observed, None, None]:
        """Pass a segment on, and store it once it is whole. One with masks or data is not."""
        tables, calls, names, has_extras = [], 0, None, False
        damage: Sequence[DamagedSpan] = ()
        with closing(parts):
            for part in parts:
                tables.append([each.copy() for each in part.table])
                calls, names = calls + part.totals.call_count, part.totals.class_names
                has_extras, damage = has_extras or bool(part.extras), part.damage
                yield part
        if has_extras:
            return
        columns = map(np.concatenate, zip(*tables, strict=True))
        arrays: dict[str, Any] = dict(zip(ObservationTable._fields, columns, strict=True))
        facts = json.dumps(
            {"call_count": calls, "class_names": names and list(names), "damage": damage}
        )
        self._folder.mkdir(parents=True, exist_ok=True)
        with atomic_path(self._path(start)) as partial, partial.open("wb") as file:
            np.savez(file, recipe=self._recipe, facts=facts, **arrays)

    def remove(self) -> None:
        """Delete every segment, and the folder unless it holds something else."""
        for path in self._files():
            path.unlink(missing_ok=True)
        with suppress(OSError):
            self._folder.rmdir()

    def _files(self) -> list[Path]:
        return [path for path in self._folder.glob("*segment-*") if _OURS.fullmatch(path.name)]

    def _path(self, start: int) -> Path:
        return self._folder / f"segment-{start}.npz"

    def _is_sound(self, path: Path) -> bool:
        try:
            with zipfile.ZipFile(path) as archive, np.load(path) as stored:
                is_whole = archive.testzip() is None and set(ObservationTable._fields) < set(stored)
                return is_whole and stored["recipe"].item() == self._recipe
        except Exception:  # Damage takes many forms, and each means that the work is done again.
            return False
