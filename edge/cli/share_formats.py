"""The seconds of each kind of sound in a file → a row of percentages."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from edge.cli.formats import Format, Source, file_row
from edge.native.abi import LABELS
from edge.spans import SHARES
from edge.system.messages import printable

_COLUMNS = ("seconds", *SHARES)
_WIDTHS = [max(len(name), 9) for name in _COLUMNS]


def _figures(seconds: dict[str, float]) -> list[float]:
    total = sum(seconds[label] for label in LABELS)
    return [round(total, 3), *(round(100 * seconds[name] / total, 1) for name in SHARES)]


def _aligned(cells: Iterable[str], name: str) -> str:
    return " ".join(map(str.rjust, cells, _WIDTHS)) + f"  {printable(name)}"


def _table(source: Source, results: Iterable[dict[str, float]]) -> Iterator[str]:
    for total, *shares in map(_figures, results):
        yield _aligned([f"{total:.1f}", *(f"{share:.1f} %" for share in shares)], source.name)


def _jsonl(source: Source, results: Iterable[dict[str, float]]) -> Iterator[str]:
    for figures in map(_figures, results):
        yield json.dumps({"file": source.name} | dict(zip(_COLUMNS, figures, strict=True)))


def _csv(source: Source, results: Iterable[dict[str, float]]) -> Iterator[str]:
    for figures in map(_figures, results):
        yield file_row(source.name, figures, ",")


SHARE_FORMATS = {
    "table": Format(_table, header=_aligned(_COLUMNS, "file") + "\n"),
    "jsonl": Format(_jsonl),
    "csv": Format(_csv, header=f"file,{','.join(_COLUMNS)}\n"),
}
