"""HTML and SVG in which text stays text: whatever is not `Markup` is escaped."""

from __future__ import annotations

import html
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

# Okabe and Ito's, which people who are colour-blind can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#777777")
CHART_WIDTH, CHART_HEIGHT, AXIS_ROOM, MAX_TICKS = 900, 170, 44, 8
# The CSV files have them all.
MAX_ROWS = 300


class Markup(str):
    """Text that is HTML already."""

    __slots__ = ()


def tag(name: str, *content: object, **attributes: object) -> Markup:
    """An element. In an attribute's name, an underscore is a hyphen, or last is dropped."""
    named = {key.rstrip("_").replace("_", "-"): value for key, value in attributes.items()}
    pairs = "".join(f' {key}="{html.escape(str(value))}"' for key, value in named.items())
    return Markup(f"<{name}{pairs}>" + ("" if name == "img" else f"{joined(content)}</{name}>"))


def joined(parts: Iterable[object]) -> Markup:
    """One after the other."""
    return Markup("".join(p if isinstance(p, Markup) else html.escape(str(p)) for p in parts))


def table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> Markup:
    """Numbers are set right, and fractions have one digit."""

    def line(kind: str, cells: Sequence[object]) -> Markup:
        texts = (f"{cell:.1f}" if isinstance(cell, float) else cell for cell in cells)
        return tag("tr", *(tag(kind, t, class_=k) for t, k in zip(texts, kinds, strict=True)))

    columns = zip(header, *rows[:MAX_ROWS], strict=True)
    kinds = [
        "number" if any(isinstance(c, int | float) for c in each) else "text" for each in columns
    ]
    body = tag("table", line("th", header), *(line("td", row) for row in rows[:MAX_ROWS]))
    more = f"The first {MAX_ROWS} of {len(rows)} rows. The CSV file has them all."
    return tag(
        "div", body, tag("p", more, class_="note") if len(rows) > MAX_ROWS else "", class_="table"
    )


def legend(colours: Mapping[str, str]) -> Markup:
    """A swatch for each name."""
    keys = (tag("span", tag("i", style=f"background:{c}"), name) for name, c in colours.items())
    return tag("p", *keys, class_="legend")


def bar_chart(title: str, labels: Sequence[str], series: Mapping[str, ArrayLike]) -> Markup:
    """Bars side by side for each of `labels`, with a colour for each series."""
    values = np.array(list(series.values()), float)
    step = _round_step(values.max(initial=0) / 4)
    top, pitch = max(math.ceil(values.max(initial=0) / step), 1) * step, CHART_WIDTH / len(labels)
    parts = []
    for level in np.arange(0, top + step / 2, step):
        y = round(CHART_HEIGHT * (1 - level / top), 1)
        parts.append(tag("line", x1=0, x2=CHART_WIDTH, y1=y, y2=y))
        parts.append(tag("text", f"{level:g}", x=-8, y=y + 4, text_anchor="end"))
    for place in range(
        0, len(labels), math.ceil(len(labels) / MAX_TICKS * len(labels[0]) / 12) or 1
    ):
        parts.append(tag("text", labels[place], x=round(place * pitch, 1), y=CHART_HEIGHT + 18))
    width, colours = 0.85 * pitch / len(values), dict(zip(series, COLOURS, strict=False))
    for row, colour in enumerate(colours.values()):
        bars = (
            f"M{place * pitch + row * width:.2f} {CHART_HEIGHT}h{width:.3f}"
            f"v{-CHART_HEIGHT * values[row, place] / top:.1f}h{-width:.3f}z"
            for place in np.flatnonzero(values[row])
        )
        parts.append(tag("path", d="".join(bars), fill=colour))
    view = f"{-AXIS_ROOM} -10 {CHART_WIDTH + 2 * AXIS_ROOM} {CHART_HEIGHT + 34}"
    chart = tag("svg", *parts, viewBox=view, role="img", aria_label=title, class_="chart")
    return tag(
        "figure", tag("figcaption", title), legend(colours) if len(series) > 1 else "", chart
    )


def _round_step(least: float) -> float:
    """1, 2 or 5 times a power of ten, and no less than 1."""
    power = 10 ** math.floor(math.log10(max(least, 1)))
    return next(power * digit for digit in (1, 2, 5, 10) if power * digit >= least)
