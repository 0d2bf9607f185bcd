"""The one reader of text files that hold boxes, however they were typed or exported."""

from __future__ import annotations

import codecs
import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import Bools, Floats, Ints
from fasttrack.core.geometry import cxcywh_to_xyxy, xywh_to_xyxy
from fasttrack.core.number_rows import parse_number_rows
from fasttrack.io.csv_cells import plain_text

_SYNONYMS = {
    "x": ("left", "bbleft", "x1", "xmin"),
    "y": ("top", "bbtop", "y1", "ymin"),
    "x2": ("right", "xmax"),
    "y2": ("bottom", "ymax"),
    "w": ("width", "bbwidth"),
    "h": ("height", "bbheight"),
    "cx": ("xcenter", "centerx", "xcentre", "centrex", "xc"),
    "cy": ("ycenter", "centery", "ycentre", "centrey", "yc"),
    "conf": ("confidence", "score"),
    "id": ("trackid", "trackerid", "objectid"),
    "frame": ("frameid", "frameidx", "frameindex", "frameno", "framenum", "framenumber"),
}
_COLUMN_NAMES = {word: name for name, words in _SYNONYMS.items() for word in words}
_NUMBER = re.compile(r"[+-]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]+)?|nan)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]|#{4,}")
_MOT_COLUMNS = ("frame", "id", "x", "y", "w", "h")


@dataclass(frozen=True)
class Table:
    """The cells of a text table. Every error names the file, the line and the value.

    Attributes:
        names: The header, lower-case and with synonyms merged; empty if there is none.
        rows: The cells of each data line.
        lines: Each row's line number, from 1.
        empty_lines: Lines between the rows that hold separators only.
    """

    path: Path
    names: list[str]
    rows: list[list[str]]
    lines: list[int]
    empty_lines: list[int]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.rows[0]) if self.rows else len(self.names)

    def has(self, *names: str) -> bool:
        """Whether the header has all these columns."""
        return set(names) <= set(self.names)

    def text(self, column: str | int) -> list[str]:
        """One column, by name or position, without the ``'`` that guards against formulas."""
        return list(map(plain_text, self._cells(column)))

    def _cells(self, column: str | int) -> list[str]:
        if isinstance(column, str):
            if self.names.count(column) != 1:
                raise ValueError(f"{self.path} needs one column named {column!r}, has {self.names}")
            column = self.names.index(column)
        if self.rows and column >= self.width:
            raise self.error(0, f"expected at least {column + 1} values, got {self.width}")
        return [row[column] for row in self.rows]

    def numbers(
        self, columns: Sequence[str | int] | None = None, words: Mapping[str, str] | None = None
    ) -> Floats:
        """(N, C) values of `columns`, or of all. `nan` is accepted and infinity is not.

        `words` gives the number for each lower-case cell that stands for one.
        """
        columns = range(self.width) if columns is None else columns
        values = np.empty((len(self), len(columns)))
        for position, column in enumerate(columns):
            cells = self._cells(column)
            cells = [words.get(cell.casefold(), cell) for cell in cells] if words else cells
            values[:, position] = [self._number(*cell) for cell in enumerate(cells)]
        self.require(~np.isinf(values).any(axis=1), "a value is too large")
        return values

    def integers(self, column: str | int) -> Ints:
        """One column of whole numbers."""
        values = self.numbers([column])[:, 0]
        whole = (values == np.rint(values)) & (np.abs(values) < 2**53)
        name = column if isinstance(column, str) else f"column {column + 1}"
        self.require(whole, f"{name} must be a whole number")
        return values.astype(np.int64)

    def xyxy(self) -> Floats:
        """(N, 4) boxes from the columns that the header names."""
        if self.has("x", "y", "x2", "y2"):
            return self.numbers(["x", "y", "x2", "y2"])
        if self.has("x", "y", "w", "h"):
            return xywh_to_xyxy(self.numbers(["x", "y", "w", "h"]))
        if self.has("cx", "cy", "w", "h"):
            return cxcywh_to_xyxy(self.numbers(["cx", "cy", "w", "h"]))
        raise ValueError(
            f"{self.path} needs a header with x,y,w,h or x1,y1,x2,y2 or cx,cy,w,h, has {self.names}"
        )

    def where(self, mask: Sequence[bool]) -> Table:
        """The rows where `mask` is true."""
        rows, lines = list(compress(self.rows, mask)), list(compress(self.lines, mask))
        return replace(self, rows=rows, lines=lines)

    def hidden(self) -> Bools:
        """The rows with 0 in a `visible` column, whose box is only the last one known."""
        cells = self.text("visible") if self.has("visible") else [""] * len(self)
        return np.array([cell.casefold() in ("0", "0.0", "false") for cell in cells], bool)

    def require(self, holds: ArrayLike, fault: str) -> None:
        """Raise for the first row where `holds` is false."""
        if not np.all(holds):
            row = int(np.argmin(holds))
            raise self.error(row, f"{fault}: {', '.join(self.rows[row])}")

    def error(self, row: int, fault: str) -> ValueError:
        """An error about one row."""
        return ValueError(f"{self.path}, line {self.lines[row]}: {fault}")

    def _number(self, row: int, cell: str) -> float:
        if not _NUMBER.fullmatch(cell):
            raise self.error(row, f"{cell!r} is not a number")
        if "," in cell and not self._decimal_comma:
            raise self.error(row, f"{cell!r} is ambiguous; write numbers as 1234.5")
        return float(cell.replace(",", "."))

    @cached_property
    def _decimal_comma(self) -> bool:
        """Whether commas can only be decimal marks: 1,234 alone might be a thousand."""
        cells = [cell for row in self.rows for cell in row if _NUMBER.fullmatch(cell)]
        return not any("." in cell for cell in cells) and any(
            "," in cell and not _MAYBE_THOUSANDS.fullmatch(cell) for cell in cells
        )


def read_table(path: str | os.PathLike[str], *, ragged: bool = False) -> Table:
    """Read UTF-8 rows split by commas, semicolons, tabs or spaces.

    Blank lines and `#` comments are skipped. Of the lines before the first row of numbers,
    the last is the header and the others are titles. `ragged` pads short rows with `nan`.
    """
    return _parse_table(path, _read_bytes(path), ragged)


def _parse_table(path: str | os.PathLike[str], content: bytes, ragged: bool = False) -> Table:
    header: list[str] = []
    header_delimiter = " "
    rows: list[list[str]] = []
    lines: list[int] = []
    empty_lines: list[int] = []
    for number, line in enumerate(_decode(path, content).split("\n"), 1):
        if not line.strip():
            continue
        delimiter = _delimiter(line, header_delimiter)
        cells = _split(line, delimiter, f"{path}, line {number}")
        if not cells:
            empty_lines.append(number)
        elif _is_comment(cells, header):
            continue
        elif rows or _is_data(cells, line):
            rows.append(cells)
            lines.append(number)
        else:
            header, header_delimiter = cells, delimiter
    if header and not rows and not set(map(column_name, header)) & set(_SYNONYMS):
        raise ValueError(
            f"{path} has no rows of numbers; its last line is {' '.join(header)[:80]!r}"
        )
    if ragged:
        width = max(map(len, rows), default=0)
        rows = [row + ["nan"] * (width - len(row)) for row in rows]
    inside = [line for line in empty_lines if lines and lines[0] < line < lines[-1]]
    table = Table(Path(path), [column_name(cell) for cell in header], rows, lines, inside)
    _square(table)
    return table


def read_rows(path: str | os.PathLike[str], *, ragged: bool = False) -> Floats:
    """(rows, columns) numbers of a file in which a row's position is its frame."""
    values = parse_number_rows(content := _read_bytes(path))
    return _by_position(_parse_table(path, content, ragged)).numbers() if values is None else values


def read_boxes(path: str | os.PathLike[str]) -> Floats:
    """(N, 4) xyxy from a file with one box a line, in the file's own pixel origin.

    Without a header, a line is `x,y,w,h` or the eight corner coordinates of a VOT polygon.

    Args:
        path: A text file or a pipe.

    Returns:
        The boxes. A line of `nan` gives a row of NaN.

    Raises:
        ValueError: A line is faulty or ambiguous. The message has its number.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = Path(folder, "truth.txt").write_text("10,20,30,40")
        ...     read_boxes(Path(folder, "truth.txt")).tolist()
        [[10.0, 20.0, 40.0, 60.0]]
    """
    values = parse_number_rows(content := _read_bytes(path))
    if values is None or values.shape[1] not in (4, 8):
        table = _by_position(_parse_table(path, content))
        if not table.rows:
            return np.empty((0, 4))
        if table.has("frame"):
            frames = table.integers("frame")
            in_order = frames == frames[0] + np.arange(len(frames))
            table.require(in_order, "expected one row for each frame, in order")
        if table.names and not table.has("x4", "y4"):
            return np.where(table.hidden()[:, None], np.nan, table.xyxy())
        if table.width not in (4, 8):
            raise table.error(0, f"expected x,y,w,h or a polygon's 8 values, got {table.width}")
        values = table.numbers()
    if values.shape[1] == 4:
        return xywh_to_xyxy(values)
    corners = values.reshape(-1, 4, 2)
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])


def read_mot(path: str | os.PathLike[str]) -> Floats:
    """(N, 6 or more) MOTChallenge rows as stored: frame (from 1), id, x, y, w, h, and the rest."""
    values = parse_number_rows(content := _read_bytes(path))
    if values is not None and values.shape[1] >= 6 and _is_mot_row(values).all():
        return values
    table = _parse_table(path, content)
    if not table.rows:
        return np.empty((0, len(_MOT_COLUMNS)))
    named = table.has(*_MOT_COLUMNS)
    if not named and (table.has("x2") or table.has("cx")):
        raise ValueError(f"{path} needs MOT's columns frame,id,x,y,w,h, has {table.names}")
    leading = [*_MOT_COLUMNS, "conf"] if table.has("conf") else _MOT_COLUMNS
    first = [table.names.index(name) for name in leading] if named else list(range(6))
    columns = first + [column for column in range(table.width) if column not in first]
    if named and len(columns) > 6 and re.search("class|categ|label", table.names[columns[6]]):
        raise ValueError(f"{path} needs a confidence or a flag after its boxes, has {table.names}")
    values = table.numbers(columns)
    table.require(_is_mot_row(values), "expected a frame number from 1, a whole id and x,y,w,h")
    return values


def _is_mot_row(values: Floats) -> Bools:
    whole = (values[:, :2] == np.rint(values[:, :2])).all(axis=1)
    return whole & (values[:, 0] >= 1) & np.isfinite(values[:, :6]).all(axis=1)


def _decode(path: str | os.PathLike[str], content: bytes) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8").read()
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8") from None


def _read_bytes(path: str | os.PathLike[str]) -> bytes:
    """The one read of a file, because a pipe gives its content only once."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - pathlib would double the time
        return file.read().removeprefix(codecs.BOM_UTF8)


def _by_position(table: Table) -> Table:
    if table.empty_lines:
        raise ValueError(
            f"{table.path}, line {table.empty_lines[0]}: an empty row would shift every later"
            " frame; delete it, or write nan in each column for an absent target"
        )
    return table


def _delimiter(line: str, of_header: str) -> str:
    """The header's if the line has it, since text in a row may hold any of the others."""
    bare = re.sub(r'"[^"]*"', "x", line).strip()
    if of_header != " " and bare.count(of_header) > 2:
        return of_header
    if ";" in bare:
        return ";"
    if "\t" in bare and ",\t" not in bare:
        return "\t"
    return "," if "," in bare else " "


def _split(line: str, delimiter: str, place: str) -> list[str]:
    """The cells of a line, without the empty ones that spreadsheets add at its end."""
    line = line.strip() if delimiter == " " else line
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"{place}: {error}") from None
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_comment(cells: list[str], header: list[str]) -> bool:
    """A `#` line, unless it is the header (NumPy writes it so) or a row whose text starts so."""
    if not cells[0].startswith("#") or (len(cells) > 1 and _SPREADSHEET_ERROR.fullmatch(cells[0])):
        return False
    values = [cells[0][1:], *cells[1:]]
    if values[0][:1].strip() and sum(bool(_NUMBER.fullmatch(cell)) for cell in values) >= 4:
        return False  # It holds a box, so it is read or refused, but never dropped.
    if header:
        return len(cells) != len(header) or not any(map(_NUMBER.fullmatch, cells))
    return not {column_name(cell) for cell in cells} & {"w", "x2"}


def _is_data(cells: list[str], line: str) -> bool:
    """Whether a line is a row, even a faulty one: skipping that would shift every later frame."""
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    if cells == line.split() and 2 * numbers < len(cells):
        numbers = 0  # A sentence with a number in it.
    return numbers > 0 or (len(cells) > 1 and len(set(cells)) == 1)


def column_name(cell: str) -> str:
    """The name under which a `Table` has the column with this heading."""
    word = re.sub(r"\(.*\)|[\W_]", "", cell.casefold())
    return _COLUMN_NAMES.get(word, word)


def _square(table: Table) -> None:
    """Give every row the same width, or name the line that cannot have it."""
    if table.names[:1] == [""] and table.rows and len(table.names) > len(table.rows[0]):
        del table.names[0]  # The lone "#" of a commented header.
    if not set(table.names) & set(_SYNONYMS) and len(table.names) != table.width:
        table.names.clear()  # A title, not a header.
    width = len(table.names) or table.width
    for position, row in enumerate(table.rows):
        if len(row) > width or (len(row) < width and not table.names):
            raise table.error(position, f"expected {width} values, got {len(row)}")
        row.extend([""] * (width - len(row)))
