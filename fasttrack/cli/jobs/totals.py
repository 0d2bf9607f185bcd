"""The lines that follow a run's closing line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fasttrack.core.detections import describe_classes
from fasttrack.jobs.counting.doubts import DoubtTally
from fasttrack.jobs.counting.lines import LineCounter
from fasttrack.jobs.counting.zones import ZoneCounter
from fasttrack.jobs.keeping import Keeper

if TYPE_CHECKING:
    from fasttrack.jobs.study.study import Study

MAX_SPANS_SHOWN = 20


def describe_counts(
    counters: Sequence[LineCounter | ZoneCounter], doubts: DoubtTally
) -> Iterator[str]:
    """The totals of each line and zone, and below each what makes them doubtful."""
    for counter in counters:
        yield f"{counter.name}: {_totals(counter)}"
        if reasons := doubts.describe(counter.name):
            yield f"  doubtful: {reasons}"
    if reasons := doubts.describe(""):
        yield f"doubtful: {reasons}"


def describe_speeds(study: Study) -> Iterator[str]:
    """Their median and 85th percentile, if the scene has ground points."""
    if len(study.scene.ground_points):
        if kmh := [row["kmh"] for row in study.tables["speeds"]]:
            median, high = np.percentile(kmh, [50, 85])
            yield f"speeds of {len(kmh)}: median {median:.1f} km/h, 85th percentile {high:.1f} km/h"
        else:
            yield "speeds: none" + ", because the camera moved" * bool(study.camera_moved)


def describe_kept(keeper: Keeper) -> Iterator[str]:
    """When each object of --keep was left visible."""
    for number, spans in keeper.spans.items():
        shown = [f"{first}-{last}" for first, last in spans[:MAX_SPANS_SHOWN]]
        frames = ", ".join(shown + ["..."] * (len(spans) > len(shown)))
        yield f"kept #{number}: " + (f"frames {frames}" if spans else "on no frame")
    for frame in keeper.unreached_frames:
        yield f"kept nothing for the box on frame {frame}, which the run did not reach"


def _totals(counter: LineCounter | ZoneCounter) -> str:
    if isinstance(counter, LineCounter):
        groups = {
            f"{way} ({kind})": counter.counts[kind] for kind, way in counter.directions.items()
        }
    else:
        groups = {"entered": counter.counts}
    parts = [
        f"{counts.total()} {what}{': ' if counts else ''}{describe_classes(counts)}"
        for what, counts in groups.items()
    ]
    if isinstance(counter, ZoneCounter) and counter.counts:
        parts.append(f"mean dwell {counter.mean_dwell:.2f} s")
    return "; ".join(parts)
