"""Reading delimited tables as spreadsheets and editors save them."""

from __future__ import annotations

import codecs
import csv
import io
import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edge.errors import EdgeError, require, unknown_name

MAX_TABLE_BYTES = 256 << 20
MAX_LINES, MAX_CELLS = 5_000_000, 50_000_000
_HEADER_SEARCH_LINES = 20
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx or .ods, and .xls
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


def _read_text(path: Path, encoding: str | None) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_TABLE_BYTES + 1)
    small = len(data) <= MAX_TABLE_BYTES
    require(small, f"{path}: a table may take {MAX_TABLE_BYTES >> 20} MiB at most")
    require(not data.startswith(_WORKBOOK_STARTS), f"{path}: it is a workbook; save it as CSV")
    if encoding is None or data.startswith(_BYTE_ORDER_MARKS):
        encoding = json.detect_encoding(data)  # only ever a form of Unicode
    try:
        return data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        line = io.StringIO(before, newline=None).read().count("\n") + 1
        raise EdgeError(
            f"{path}, line {line}: it is not {encoding.upper().removesuffix('-SIG')} text; save "
            "the table as UTF-8, or name its encoding with --encoding, such as cp1252"
        ) from error


def read_table(
    path: Path, required: Sequence[str | tuple[str, ...]], encoding: str | None = None
) -> list[Row]:
    """The rows below the first line that names all `required` columns, blank ones left out.

    Of a tuple of columns, any one will do. A byte order mark overrules `encoding`.
    """
    choices = [(names,) if isinstance(names, str) else names for names in required]
    text = _read_text(path, encoding)
    few = max(text.count("\n"), text.count("\r")) <= MAX_LINES
    require(few, f"{path}: a table may have {MAX_LINES:,} lines at most")
    lines = io.StringIO(text, newline=None).readlines()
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
    few = len(lines) * len(set(header)) <= MAX_CELLS
    require(few, f"{path}: a table may have {MAX_CELLS:,} cells at most")
    for name in filter(None, header):
        if header.count(name) > 1:
            raise EdgeError(f"{path}: the column {name!r} appears twice")
    reader = csv.reader(lines[first:], delimiter=delimiter, skipinitialspace=True)
    rows, line, blanks = [], first + 1, dict.fromkeys(header, "")
    try:
        for cells in reader:
            stripped = [cell.rstrip("\0").strip() for cell in cells]
            named = blanks | dict(zip(header, stripped, strict=False))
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
