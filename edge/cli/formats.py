"""Decisions or tags → lines of text, by the second or as merged segments."""

from __future__ import annotations

import csv
import html
import io
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import attrgetter
from typing import Any

from edge.native.abi import CLASSES
from edge.results import Tags
from edge.system.messages import printable

Segment = tuple[float, float, str]  # start, end, label


@dataclass(frozen=True)
class Source:
    name: str
    one_of_many: bool = False
    merge: str = "label"  # or "mode"; "tags" where the results are a tagger's own
    with_tags: bool = False  # beside each decision


def _events(results: Iterable[Tags]) -> list[Segment]:
    """Each unbroken run of a tag, in the order of their starts."""
    events, latest = list[Segment](), dict[str, int]()
    for result in results:
        for tag in result.tags:
            if tag in latest and events[latest[tag]][1] == result.start:
                events[latest[tag]] = (events[latest[tag]][0], result.end, tag)
            else:
                latest[tag] = len(events)
                events.append((result.start, result.end, tag))
    return events


def segments(decisions: Iterable[Any], merge: str) -> Iterator[Segment]:
    if merge == "tags":
        yield from _events(decisions)
        return
    for label, run in itertools.groupby(decisions, attrgetter(merge)):
        spans = ((decision.start, decision.end) for decision in run)
        yield *reduce(lambda first, last: (first[0], last[1]), spans), label


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would run a cell that holds this."""
    return text.lstrip().startswith(("=", "+", "-", "@"))


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _tag_list(tags: list[str], scores: dict[str, float]) -> str:
    return ", ".join(f"{tag} {scores[tag]:.2f}" for tag in tags) or "-"


def _table(source: Source, results: Iterable[Any]) -> Iterator[str]:
    if source.one_of_many:
        yield printable(source.name)
    genre = f"{'label':<8}{''.join(f'{name:>8}' for name in CLASSES)}  mode"
    yield f"{'time':<10}" + (
        "tags" if source.merge == "tags" else genre + "    tags" * source.with_tags
    )
    for result in results:
        if isinstance(result, Tags):
            cells = _tag_list(result.tags, result.scores)
        else:
            scores = "".join(f"{score:8.2f}" for score in result.scores.values())
            cells = f"{result.label:<8}{scores}  {result.mode:<8}"
            cells += _tag_list(result.tags, result.tag_scores) if source.with_tags else ""
        yield f"{_clock(result.start)[:-4]:<10}{cells}".rstrip()
    if source.one_of_many:
        yield ""


def _jsonl(source: Source, results: Iterable[Any]) -> Iterator[str]:
    named = {"file": source.name} if source.one_of_many else {}
    for result in results:
        fields = named | result.as_dict() | {"end": round(result.end, 3)}
        for key in fields.keys() & ("scores", "tag_scores"):
            fields[key] = {name: round(score, 3) for name, score in fields[key].items()}
        yield json.dumps(fields)


def _audacity(source: Source, decisions: Iterable[Any]) -> Iterator[str]:
    for start, end, label in segments(decisions, source.merge):
        yield f"{start:.6f}\t{end:.6f}\t{label}"


def _rows(delimiter: str) -> Callable[[Source, Iterable[Any]], Iterator[str]]:
    def lines(source: Source, decisions: Iterable[Any]) -> Iterator[str]:
        # A spreadsheet would run such a name as a formula; with ./ it is the same file, and text.
        formula = is_formula(source.name)
        for start, end, label in segments(decisions, source.merge):
            row = io.StringIO()
            cells = ("./" * formula + source.name, f"{start:.3f}", f"{end:.3f}")
            csv.writer(row, delimiter=delimiter).writerow((*cells, "'" * is_formula(label) + label))
            yield row.getvalue().removesuffix("\r\n")

    return lines


def _vtt(source: Source, decisions: Iterable[Any]) -> Iterator[str]:
    yield "WEBVTT"
    for start, end, label in segments(decisions, source.merge):
        yield f"\n{_clock(start)} --> {_clock(end)}\n{html.escape(label, quote=False)}"


def _textgrid(source: Source, decisions: Iterable[Any]) -> Iterator[str]:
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
    lines: Callable[[Source, Iterable[Any]], Iterator[str]]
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
