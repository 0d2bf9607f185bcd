"""What a report consists of. Commands need this before any work, so it imports little."""

from __future__ import annotations

from pathlib import Path

from fasttrack.jobs.study.sums import COLUMNS

PAGE = "report"
THUMBNAILS, MAX_THUMBNAILS = 100, 5000


def report_paths(page: Path) -> dict[str, Path]:
    """The files of a report, by part."""
    if page.suffix.lower() != ".html":
        raise ValueError(f"cannot write {page}: a report's name must end in .html")
    return {PAGE: page} | {name: page.with_name(f"{page.stem}-{name}.csv") for name in COLUMNS}
