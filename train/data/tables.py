"""Reading delimited tables as spreadsheets and editors save them."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path

import charset_normalizer

from edge.errors import EdgeError, unknown_name

MAX_TABLE_BYTES = 256 << 20
_HEADER_SEARCH_LINES = 20
_SYNONYMS = {"filename": "file", "path": "file", "class": "label"}


@dataclass(frozen=True)
class Row:
    where: str  # the table and line, for messages
    cells: dict[str, str]
    delimiter: str

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def error(self, problem: object) -> EdgeError:
        return EdgeError(f"{self.where}: {problem}")

    def choice(self, column: str, names: dict[str, str], default: str | None = None) -> str:
        """The meaning of a cell that must hold one of `names`, in any letter case."""
        value = self[column].lower()
        if not value and default is not None:
            return default
        if value not in names:
            raise self.error(unknown_name(column, self[column], dict.fromkeys(names.values())))
        return names[value]

    def number(self, column: str, default: float | None = None) -> float:
        """A cell that must hold a number from 0."""
        if not self[column] and default is not None:
            return default
        text = unicodedata.normalize("NFKC", self[column])
        # Spreadsheets part cells with semicolons where the comma is the decimal mark.
        if self.delimiter != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise self.error(f"{column} {text!r} can be read in two ways; use a decimal point")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = -1.0
        if not 0 <= value < float("inf"):
            raise self.error(f"{column} must be a number like 0 or 1.5, not {self[column]!r}")
        return value


def _column_name(cell: str) -> str:
    name = "_".join(cell.lower().split())
    return _SYNONYMS.get(name, name)


def read_table(path: Path, required: Sequence[str | tuple[str, ...]]) -> list[Row]:
    """The rows below the first line that names all `required` columns, blank ones left out.

    Of a tuple of columns, any one will do.
    """
    choices = [(names,) if isinstance(names, str) else names for names in required]
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise EdgeError(f"{path}: a table may take {MAX_TABLE_BYTES >> 20} MiB at most")
    # Its own ranking can drop valid UTF-8, which is never a coincidence, for an old code page.
    readings = charset_normalizer.from_path(path, threshold=10)
    text = str(min(readings, key=lambda reading: reading.encoding != "utf_8", default=""))
    lines = io.StringIO(text.lstrip("\ufeff"), newline=None).readlines()
    for index, line in enumerate(lines[:_HEADER_SEARCH_LINES]):
        for delimiter in "\t,;":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            header = [_column_name(cell) for cell in cells]
            if all(set(names) & set(header) for names in choices):
                return _read_rows(path, header, lines, index + 1, delimiter)
    wanted = ", ".join(" or ".join(names) for names in choices)
    raise EdgeError(f"{path}: no header row with the columns {wanted}")


def _read_rows(
    path: Path, header: list[str], lines: list[str], first: int, delimiter: str
) -> list[Row]:
    for name in filter(None, header):
        if header.count(name) > 1:
            raise EdgeError(f"{path}: the column {name!r} appears twice")
    reader = csv.reader(lines[first:], delimiter=delimiter, skipinitialspace=True)
    rows, line = [], first + 1
    try:
        for cells in reader:
            stripped = [cell.strip() for cell in cells]
            named = dict(zip(header, chain(stripped, repeat("")), strict=False))
            row = Row(f"{path}, line {line}", named, delimiter)
            if any(stripped[len(header) :]):
                raise row.error(
                    "it has more cells than the header; quote cells that hold a separator"
                )
            if any(delimiter in cell and "\n" in cell for cell in stripped):
                raise row.error("a quotation mark is not closed, so it swallows the rows below")
            if any(stripped):
                rows.append(row)
            line = first + reader.line_num + 1
    except csv.Error as error:
        raise EdgeError(f"{path}, line {line}: {error}") from error
    return rows
