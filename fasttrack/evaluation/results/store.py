"""The output folder of an evaluation, which knows what is finished so that a rerun resumes."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from fasttrack.core.claims import Claim
from fasttrack.core.fingerprint import fingerprint, size_and_time
from fasttrack.evaluation.datasets import Clip, MultiClip
from fasttrack.evaluation.results import version_1
from fasttrack.evaluation.results.plots import plot_paths
from fasttrack.evaluation.results.trajectory_files import method_folders, write_lines

if TYPE_CHECKING:
    from fasttrack.evaluation.provenance import Provenance

FORMAT_VERSION = 2

AnyClip = TypeVar("AnyClip", Clip, MultiClip)


class RunStore:
    """Result files in ``<folder>/<method>/``, and a receipt for each finished clip in ``.runs/``.

    Files that another program wrote, or that came from other footage, labels, code, models or
    options, are replaced only with `overwrite`, which also runs everything again.

    Attributes:
        notes: What the user should be told about files that were moved.
    """

    def __init__(self, folder: Path, *, overwrite: bool = False) -> None:
        self.folder, self._overwrite = folder, overwrite
        self.notes: list[str] = []
        self._receipts = folder / ".runs"
        # Taken before a run, so that a file which changes during it shows as changed next time.
        self._method_stamps: dict[str, dict[str, str]] = {}
        self._clip_stamps: dict[Clip | MultiClip, dict[str, str]] = {}
        if not self._receipts.is_dir():
            reports = [folder / "report.json", folder / "report.md", *plot_paths(folder)]
            for path in filter(Path.exists, reports):
                self._protect(path, "was not written by fasttrack evaluate")
        self._receipts.mkdir(parents=True, exist_ok=True)

    def lock(self) -> Claim:
        """A context in which a second run into this folder is refused."""
        return Claim(self.folder / "report.json", overwrite=True)

    def unfinished(
        self, method: str, clips: Sequence[AnyClip], provenance: Provenance
    ) -> list[AnyClip]:
        """The clips on which `method` has still to run. Their receipts are removed.

        Raises:
            FileExistsError: The folder holds results that are stale or not ours.
        """
        self._method_stamps[method] = provenance.stamp()
        self._clip_stamps |= {c: _clip_stamp(c) for c in clips if c not in self._clip_stamps}
        if not (self._receipts / method).is_dir():
            for results in method_folders(self.folder / method, clips):
                if any(results.glob("*")):
                    self._protect(results, "was not written by fasttrack evaluate")
        if not self._overwrite:
            self._migrate(method, clips, provenance)
        (self._receipts / method).mkdir(exist_ok=True)
        waiting = [clip for clip in clips if self._overwrite or not self._is_finished(method, clip)]
        for clip in waiting:
            self._receipt(method, clip).unlink(missing_ok=True)
        return waiting

    def finish(
        self,
        method: str,
        clip: Clip | MultiClip,
        result_file: Path,
        measured: Mapping[str, float] | None = None,
    ) -> None:
        """Note that the result files are complete, with any figures that they do not hold."""
        record = {
            "version": FORMAT_VERSION,
            "stamp": self._method_stamps[method] | self._clip_stamps[clip],
            "file": result_file.relative_to(self.folder).as_posix(),
            "measured": measured,
        }
        write_lines(self._receipt(method, clip), [json.dumps(record)])

    def measured(self, method: str, clip: Clip | MultiClip) -> dict[str, float]:
        """The figures given to `finish`."""
        return self._record(method, clip).get("measured") or {}

    def _is_finished(self, method: str, clip: Clip | MultiClip) -> bool:
        record = self._record(method, clip)
        if not record or not (self.folder / record["file"]).exists():
            return False  # Deleting a result file asks for a new run.
        stamp = self._method_stamps[method] | self._clip_stamps[clip]
        if changed := [
            part for part, digest in stamp.items() if record["stamp"].get(part) != digest
        ]:
            reason = f"holds a run on {clip.name} from before the {' and '.join(changed)} changed"
            self._protect(self.folder / method, reason)
        return True

    def _migrate(self, method: str, clips: Sequence[AnyClip], provenance: Provenance) -> None:
        """Give version 1 runs new receipts if they are surely current, or else move them aside."""
        records = {clip: self._record(method, clip) for clip in clips}
        old = {clip: record for clip, record in records.items() if record.get("version") == 1}
        if all(
            version_1.is_current(record["stamp"], self._receipt(method, clip), clip, provenance)
            for clip, record in old.items()
        ):
            for clip, record in old.items():
                self.finish(method, clip, self.folder / record["file"], record["measured"])
        elif kept := version_1.set_aside(self.folder / method, self._receipts / method):
            self.notes.append(
                f"{method} ran again, as its results came from an earlier release. Those are"
                f" kept in {kept}, which --results scores."
            )

    def _receipt(self, method: str, clip: Clip | MultiClip) -> Path:
        return self._receipts / method / f"{clip.name}.json"

    def _record(self, method: str, clip: Clip | MultiClip) -> dict[str, Any]:
        """What the receipt says; nothing if there is none."""
        receipt = self._receipt(method, clip)
        if not receipt.exists():
            return {}
        try:
            record = json.loads(receipt.read_bytes())
        except ValueError:
            record = None
        if not isinstance(record, dict) or record.get("version") not in (1, FORMAT_VERSION):
            raise ValueError(f"{receipt} is not a receipt of version 1 or 2; delete it")
        return record

    def _protect(self, path: Path, reason: str) -> None:
        if not self._overwrite:
            raise FileExistsError(f"{path} {reason}; choose another output, or pass --overwrite")


def _clip_stamp(clip: Clip | MultiClip) -> dict[str, str]:
    """Without its footage a finished run can still be scored, so then only the labels count."""
    if isinstance(clip, Clip):
        truth: tuple[object, ...] = (clip.xyxy, clip.restart_frames)
    else:
        truth = (clip.truth, clip.class_names, clip.origin, clip.fps)
    stamp = {"labels": fingerprint(clip.layout, len(clip), truth)}
    if files := clip.footage_files():
        # Reading every image would take a good part of the time that resuming saves.
        parts = files if clip.source.is_file() else [(f.name, size_and_time(f)) for f in files]
        stamp["footage"] = fingerprint(parts)
    return stamp
