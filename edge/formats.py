"""Decisions → lines of text, by the second or as merged segments."""

from __future__ import annotations

import csv
import io
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import attrgetter

from edge.abi import CLASSES
from edge.command import printable
from edge.decision import Decision

Segment = tuple[float, float, str]  # start, end, label


@dataclass(frozen=True)
class Source:
    name: str
    one_of_many: bool = False
    merge: str = "label"  # or "mode"


def segments(decisions: Iterable[Decision], merge: str) -> Iterator[Segment]:
    for label, run in itertools.groupby(decisions, attrgetter(merge)):
        spans = ((decision.start, decision.end) for decision in run)
        yield *reduce(lambda first, last: (first[0], last[1]), spans), label


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _table(source: Source, decisions: Iterable[Decision]) -> Iterator[str]:
    if source.one_of_many:
        yield printable(source.name)
    yield f"{'time':<10}{'label':<8}{''.join(f'{name:>8}' for name in CLASSES)}  mode"
    for decision in decisions:
        scores = "".join(f"{score:8.2f}" for score in decision.scores.values())
        yield f"{_clock(decision.start)[:-4]:<10}{decision.label:<8}{scores}  {decision.mode}"
    if source.one_of_many:
        yield ""


def _jsonl(source: Source, decisions: Iterable[Decision]) -> Iterator[str]:
    named = {"file": source.name} if source.one_of_many else {}
    for decision in decisions:
        scores = {name: round(score, 3) for name, score in decision.scores.items()}
        rounded = {"end": round(decision.end, 3), "scores": scores}
        yield json.dumps({**named, **decision.as_dict(), **rounded})


def _audacity(source: Source, decisions: Iterable[Decision]) -> Iterator[str]:
    for start, end, label in segments(decisions, source.merge):
        yield f"{start:.6f}\t{end:.6f}\t{label}"


def _rows(delimiter: str) -> Callable[[Source, Iterable[Decision]], Iterator[str]]:
    def lines(source: Source, decisions: Iterable[Decision]) -> Iterator[str]:
        # A spreadsheet would run such a name as a formula; with ./ it is the same file, and text.
        formula = source.name.lstrip().startswith(("=", "+", "-", "@"))
        for start, end, label in segments(decisions, source.merge):
            row = io.StringIO()
            cells = ("./" * formula + source.name, f"{start:.3f}", f"{end:.3f}", label)
            csv.writer(row, delimiter=delimiter).writerow(cells)
            yield row.getvalue().removesuffix("\r\n")

    return lines


def _vtt(source: Source, decisions: Iterable[Decision]) -> Iterator[str]:
    yield "WEBVTT"
    for start, end, label in segments(decisions, source.merge):
        yield f"\n{_clock(start)} --> {_clock(end)}\n{label}"


def _textgrid(source: Source, decisions: Iterable[Decision]) -> Iterator[str]:
    intervals = list(segments(decisions, source.merge)) or [(0.0, 0.5, "")]  # Praat needs one
    length = f"{intervals[-1][1]:.3f}"
    yield f'File type = "ooTextFile"\nObject class = "TextGrid"\n\nxmin = 0\nxmax = {length}'
    yield 'tiers? <exists>\nsize = 1\nitem []:\n    item [1]:\n        class = "IntervalTier"'
    yield f'        name = "{source.merge}"\n        xmin = 0\n        xmax = {length}'
    yield f"        intervals: size = {len(intervals)}"
    for number, (start, end, label) in enumerate(intervals, 1):
        yield f"        intervals [{number}]:"
        for field in (f"xmin = {start:.3f}", f"xmax = {end:.3f}", f'text = "{label}"'):
            yield f"            {field}"


@dataclass(frozen=True)
class Format:
    lines: Callable[[Source, Iterable[Decision]], Iterator[str]]
    header: str = ""
    ending: str = ""  # set where a document describes one recording, so that each needs a file


FORMATS = {
    "table": Format(_table),
    "jsonl": Format(_jsonl),
    "audacity": Format(_audacity, ending=".txt"),
    "dcase": Format(_rows("\t"), header="filename\tonset\toffset\tevent_label\n"),
    "csv": Format(_rows(","), header="file,start,end,label\n"),
    "vtt": Format(_vtt, ending=".vtt"),
    "textgrid": Format(_textgrid, ending=".TextGrid"),
}
