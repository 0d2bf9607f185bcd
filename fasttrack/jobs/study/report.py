"""A study as one page that a client can read, and its tables as CSV."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fasttrack import __version__
from fasttrack.jobs.counting.lines import LineCounter
from fasttrack.jobs.study.bins import Bins
from fasttrack.jobs.study.files import PAGE
from fasttrack.jobs.study.markup import COLOURS, Markup, bar_chart, joined, legend, table, tag
from fasttrack.jobs.study.pictures import Pictures
from fasttrack.jobs.study.sums import COLUMNS, Rows
from fasttrack.jobs.tables import csv_line

if TYPE_CHECKING:
    from fasttrack.jobs.study.study import Study

HISTOGRAM_BARS = 20
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def report_files(study: Study, bins: Bins, pictures: Pictures) -> dict[str, str]:
    """The text of each part."""
    files = {PAGE: _Page(study, bins, pictures).text()}
    for name, rows in study.tables.items():
        columns = COLUMNS[name].split()
        columns += ["wall_clock"] * ("start" in columns and study.table.clock is not None)
        lines = (csv_line(columns, [row[column] for column in columns]) for row in rows)
        files[name] = ",".join(columns) + "\n" + "".join(lines)
    return files


class _Page:
    """Each method gives one section's content, or nothing if the study has none for it."""

    def __init__(self, study: Study, bins: Bins, pictures: Pictures) -> None:
        self._study, self._bins, self._pictures = study, bins, pictures
        self._times = [bins.label(start) for start in bins.edges[:-1]]
        self._background = pictures.background(is_fixed=not study.camera_moved)

    def text(self) -> str:
        study, bins = self._study, self._bins
        title = f"Study of {Path(study.video.name).name}" if study.video else "Study"
        start, end = bins.edges[0], bins.edges[-1]
        period = f"From {bins.label(start, with_day=True)} to {bins.label(end)}"
        period += " of the recording" if study.table.clock is None else ", local time"
        sections = {
            "Totals": self._totals,
            "Doubtful counts": self._doubts,
            "The scene": self._scene,
            "Counts over time": self._counts,
            "Movements": self._movements,
            "Dwell and occupancy": self._zones,
            "Speeds": self._speeds,
            "Heat map": self._heat,
            "Events": self._events,
        }
        body = [tag("h1", title), _note(f"{period}, in bins of {_duration(bins.seconds)}.")]
        for heading, section in sections.items():
            if content := joined(section()):
                body.append(tag("section", tag("h2", heading), content, id=section.__name__[1:]))
        body.append(_note(f"Counted automatically, by fasttrack {__version__}."))
        style = Markup(Path(__file__).with_name("report.css").read_text(encoding="utf-8"))
        return (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            f"{tag('title', title)}{tag('style', style)}</head>{tag('body', *body)}</html>\n"
        )

    def _series(self) -> Iterator[tuple[str, str, str, Counter[str]]]:
        """The name, the kind of event, its word and the totals of each direction and zone."""
        for counter in self._study.counters:
            if isinstance(counter, LineCounter):
                for kind, way in counter.directions.items():
                    yield counter.name, kind, way, counter.counts[kind]
            else:
                yield counter.name, "enter", "entered", counter.counts

    def _totals(self) -> Iterator[Markup]:
        if series := list(self._series()):
            labels = [label for label, _ in sum((s[3] for s in series), Counter()).most_common()]
            rows = [[name, way, n.total(), *(n[k] for k in labels)] for name, _, way, n in series]
            yield table(["Line or zone", "Direction", "Total", *labels], rows)
            yield _note("Directions are those in the picture. A rider counts as the cycle alone.")

    def _doubts(self) -> Iterator[Markup]:
        study = self._study
        if study.doubts:
            yield tag(
                "p",
                "Check these times: a crossing may have been missed, or counted twice.",
            )
            rows = []
            for first, last, time, _, name, number, label, reason in study.doubts:
                seen = f"{label} #{number} {reason}" if number >= 0 else reason
                rows.append([self._bins.label(time), first, last, name or "anywhere", seen])
            yield table(["Time", "From frame", "To frame", "Line", "What was seen"], rows)
        elif study.scene.lines:
            yield tag("p", "None was found.")
        if study.scene.lines and not study.has_seen_video:
            yield _note("Without the video, motion that no object explains was not looked for.")
        if study.camera_moved and study.counters:
            yield tag(
                "p", "The camera moved, and lines and zones kept their places in the picture."
            )

    def _scene(self) -> Iterator[Markup]:
        seen = self._study.table.sightings
        _, examples, boxes = np.unique(seen.found.class_id, True, False, True)
        labels = seen.found[examples[np.argsort(-boxes)]].labels
        colours = {label: COLOURS[min(n, len(COLOURS) - 1)] for n, label in enumerate(labels)}
        yield self._over(self._pictures.with_paths(self._background, colours), "The objects' paths")
        yield legend(colours)
        objects = len(np.unique(seen.ids))
        yield _note(f"Objects tracked: {objects}. A dot marks where a path ends.")

    def _heat(self) -> Iterator[Markup]:
        if len(self._study.table.sightings.found):
            yield self._over(self._pictures.with_heat(self._background), "A heat map")
            yield _note("Where objects spent their time: purple for little, yellow for the most.")

    def _over(self, address: str, title: str) -> Markup:
        """A picture of the scene, under its lines, zones and ground points."""
        (width, height), scene = self._pictures.size, self._study.scene
        side = max(width, height) / 55
        parts = [tag("image", href=address, width=width, height=height)]
        shapes = [*scene.lines.items(), *scene.zones.items(), ("", scene.ground_points)]
        for name, points in (shape for shape in shapes if len(shape[1])):
            corners = " ".join(f"{x:g},{y:g}" for x, y in points)
            for kind in ("halo", "shape") if name else ("ground",):
                parts.append(tag("polygon", points=corners, class_=kind))
            x, y = np.clip(min(points, key=sum), 1.5 * side, (width - 3 * side, height))
            parts.append(
                tag("text", name, x=f"{x:g}", y=f"{y - side / 2:g}", font_size=f"{side:g}")
            )
        view = f"0 0 {width} {height}"
        return tag("svg", *parts, viewBox=view, role="img", aria_label=title, class_="scene")

    def _counts(self) -> Iterator[Markup]:
        counts: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for row in self._study.tables["counts"]:
            counts[row["name"], row["event"]][row["label"]].append(row["count"])
        for name in (counter.name for counter in self._study.counters):
            ways = {way: counts[name, kind] for own, kind, way, _ in self._series() if own == name}
            nothing = [[0] * len(self._bins)]
            totals = {way: np.sum([*each.values(), *nothing], axis=0) for way, each in ways.items()}
            columns = {}
            for way, classes in ways.items():
                columns[f"All {way}"] = totals[way].tolist()
                columns |= {f"{label}, {way}": values for label, values in classes.items()}
            yield bar_chart(f"{name}, in each {_duration(self._bins.seconds)}", self._times, totals)
            rows = list(zip(self._times, *columns.values(), strict=True))
            yield tag(
                "details", tag("summary", "By class"), table(["From", *columns], rows), open=""
            )

    def _movements(self) -> Iterator[Markup]:
        names, rows = (
            [counter.name for counter in self._study.counters],
            self._study.tables["movements"],
        )
        if len(names) > 1:
            totals: Counter[tuple[str, str]] = Counter()
            for row in rows:
                totals[row["from"], row["to"]] += row["count"]
            matrix = [[a, *("" if a == b else totals[a, b] for b in names)] for a in names]
            yield table(["From", *(f"to {name}" for name in names)], matrix)
            yield _note("The objects that came to one line or zone, and later to the other.")
        if rows:
            header = ["From", "To", "Class", "Objects", "Median time (s)"]
            yield table(header, [list(row.values()) for row in rows])

    def _zones(self) -> Iterator[Markup]:
        tables, least = self._study.tables, self._study.min_dwell
        for name in self._study.scene.zones:
            yield tag("h3", name)
            if visits := [row for row in tables["dwell"] if row["name"] == name]:
                yield _statistics(visits, "dwell", "Visits", "s")
            bins = [row for row in tables["occupancy"] if row["name"] == name]
            series = {"mean": [row["mean"] for row in bins], "most": [row["max"] for row in bins]}
            yield bar_chart("Objects inside at once", self._times, series)
        if self._study.scene.zones and least:
            yield _note(f"Visits of less than {least:g} s are left out of the whole report.")

    def _speeds(self) -> Iterator[Markup]:
        study, rows = self._study, self._study.tables["speeds"]
        if not len(study.scene.ground_points):
            return
        if not rows:
            why = (
                "the camera moved" if study.camera_moved else "nothing moved near the ground points"
            )
            yield tag("p", f"There are no speeds, because {why}.")
            return
        yield _statistics(rows, "kmh", "Objects", "km/h")
        kmh = np.array([row["kmh"] for row in rows])
        step = next((n for n in (1, 2, 5) if kmh.max() < n * HISTOGRAM_BARS), 10)
        bars = np.bincount(np.minimum(kmh // step, 2 * HISTOGRAM_BARS).astype(int))
        labels = [f"{n * step} km/h" for n in range(len(bars))]
        yield bar_chart(f"Objects by speed, in steps of {step} km/h", labels, {"objects": bars})
        yield _note(
            "Each is an object's mean speed in and around the dashed figure, with any stops there."
            " Parked objects are left out."
            + " The camera is taken to be fixed."
            * (study.camera_moved is None)
        )

    def _events(self) -> Iterator[Markup]:
        events = [event for event in self._study.events if event.event != "exit"]
        if shown := self._pictures.thumbnails(events):
            most = self._pictures.max_thumbnails
            yield _note(f"{len(shown)} of {len(events)} events; at most {most} are shown.")
            cards = []
            for event, address in shown:
                who, way = f"{event.label} #{event.tracker_id}", event.direction or "entered"
                lines = (
                    tag("b", who),
                    tag("span", f"{event.name}, {way}"),
                    self._bins.label(event.time),
                )
                cards.append(
                    tag("figure", tag("img", src=address, alt=who), tag("figcaption", *lines))
                )
            yield tag("div", *cards, class_="cards")


def _statistics(rows: Rows, column: str, noun: str, unit: str) -> Markup:
    """Of one column, for all rows and for each class."""
    by_class: dict[str, list[float]] = defaultdict(list)
    for row in rows:
        by_class[row["label"]].append(row[column])
    groups: Sequence[tuple[str, list[float]]] = sorted(by_class.items(), key=lambda g: -len(g[1]))
    groups = [("All", [row[column] for row in rows]), *groups] if len(groups) > 1 else groups
    names = (f"{name} ({unit})" for name in ("Mean", "Median", "85th percentile", "Most"))
    return table(
        ["Class", noun, *names],
        [
            [label, len(values), float(np.mean(values)), *np.percentile(values, [50, 85, 100])]
            for label, values in groups
        ],
    )


def _note(text: str) -> Markup:
    return tag("p", text, class_="note")


def _duration(seconds: float) -> str:
    size, unit = next((u for u in ((3600, "h"), (60, "min")) if seconds % u[0] == 0), (1, "s"))
    return f"{seconds / size:g} {unit}"
