"""Decisions or tags → lines of text, by the second or as merged segments."""

from __future__ import annotations

import csv
import html
import io
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import reduce
from operator import attrgetter
from typing import Any

from edge.native.abi import CLASSES
from edge.results import Tags
from edge.spans import OVERLAPPING, Segment
from edge.system.files import STANDARD
from edge.system.messages import printable


@dataclass(frozen=True)
class Source:
    name: str
    one_of_many: bool = False
    # Or "mode". Where the results are not decisions: "tags", "segments" or overlapping "spans".
    merge: str = "label"
    with_tags: bool = False  # beside each decision
    with_wall_clock: bool = False  # where each result comes as its second ends


def _events(results: Iterable[Tags]) -> list[Segment]:
    """Each unbroken run of a tag, in the order of their starts."""
    events, latest = list[Segment](), dict[str, int]()
    for result in results:
        for tag in result.tags:
            if tag in latest and events[latest[tag]].end == result.start:
                events[latest[tag]].end = result.end
            else:
                latest[tag] = len(events)
                events.append(Segment(result.start, result.end, tag))
    return events


def segments(decisions: Iterable[Any], merge: str) -> Iterator[Segment]:
    if merge not in ("label", "mode"):
        yield from _events(decisions) if merge == "tags" else decisions
        return
    for label, run in itertools.groupby(decisions, attrgetter(merge)):
        spans = ((decision.start, decision.end) for decision in run)
        yield Segment(*reduce(lambda first, last: (first[0], last[1]), spans), label)


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would run a cell that holds this."""
    return text.lstrip().startswith(("=", "+", "-", "@"))


def file_row(name: str, cells: Iterable[object], delimiter: str) -> str:
    # A spreadsheet would run such a name as a formula; with ./ it is the same file, and text.
    is_risky = is_formula(name) and name != STANDARD
    row = io.StringIO()
    csv.writer(row, delimiter=delimiter).writerow(("./" * is_risky + name, *cells))
    return row.getvalue().removesuffix("\r\n")


def share_list(seconds: Mapping[str, float], names: Iterable[str], total: float) -> str:
    return ", ".join(f"{name} {100 * seconds[name] / total:.1f} %" for name in names)


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _wall_clock(result: Any, precision: str) -> str:
    """When a result that has only just ended began, as in ISO 8601."""
    start = datetime.now().astimezone() - timedelta(seconds=result.end - result.start)
    return start.isoformat(timespec=precision)


def _tag_list(tags: list[str], scores: dict[str, float]) -> str:
    return ", ".join(f"{tag} {scores[tag]:.2f}" for tag in tags) or "-"


def _segment_rows(found: Iterable[Segment]) -> Iterator[str]:
    yield f"{'start':<14}{'end':<12}{'seconds':>10}  label"
    for start, end, label in found:
        yield f"{_clock(start)}  {_clock(end)}{end - start:10.2f}  {label}"


def _second_rows(source: Source, results: Iterable[Any]) -> Iterator[str]:
    genre = f"{'label':<8}{''.join(f'{name:>8}' for name in CLASSES)}  mode"
    width = 27 if source.with_wall_clock else 10
    yield "time".ljust(width) + (
        "tags" if source.merge == "tags" else genre + "    tags" * source.with_tags
    )
    for result in results:
        if isinstance(result, Tags):
            cells = _tag_list(result.tags, result.scores)
        else:
            scores = "".join(f"{score:8.2f}" for score in result.scores.values())
            cells = f"{result.label:<8}{scores}  {result.mode:<8}"
            cells += _tag_list(result.tags, result.tag_scores) if source.with_tags else ""
        live = source.with_wall_clock
        time = _wall_clock(result, "seconds") if live else _clock(result.start)[:-4]
        yield f"{time:<{width}}{cells}".rstrip()


def _table(source: Source, results: Iterable[Any]) -> Iterator[str]:
    if source.one_of_many:
        yield printable(source.name)
    are_segments = source.merge in ("segments", "spans")
    yield from _segment_rows(results) if are_segments else _second_rows(source, results)
    if source.one_of_many:
        yield ""


def _jsonl(source: Source, results: Iterable[Any]) -> Iterator[str]:
    named = {"file": source.name} if source.one_of_many else {}
    for result in results:
        fields = named | result.as_dict() | {"end": round(result.end, 3)}
        if source.with_wall_clock:
            fields["time"] = _wall_clock(result, "milliseconds")
        for key in fields.keys() & ("scores", "tag_scores"):
            fields[key] = {name: round(score, 3) for name, score in fields[key].items()}
        yield json.dumps(fields)


def _audacity(source: Source, decisions: Iterable[Any]) -> Iterator[str]:
    for start, end, label in segments(decisions, source.merge):
        yield f"{start:.6f}\t{end:.6f}\t{label}"


def _rows(delimiter: str) -> Callable[[Source, Iterable[Any]], Iterator[str]]:
    def lines(source: Source, decisions: Iterable[Any]) -> Iterator[str]:
        for start, end, label in segments(decisions, source.merge):
            cells = (f"{start:.3f}", f"{end:.3f}", "'" * is_formula(label) + label)
            yield file_row(source.name, cells, delimiter)

    return lines


def _vtt(source: Source, decisions: Iterable[Any]) -> Iterator[str]:
    yield "WEBVTT"
    for start, end, label in segments(decisions, source.merge):
        yield f"\n{_clock(start)} --> {_clock(end)}\n{html.escape(label, quote=False)}"


def _tier(name: str, found: list[Segment], length: float) -> Iterator[str]:
    """Praat's intervals run end to end, so those between spans have no text."""
    times = sorted({0.0, length, *(span.start for span in found), *(span.end for span in found)})
    labels = {span.start: span.label for span in found}
    yield from ('class = "IntervalTier"', f'name = "{name}"', "xmin = 0", f"xmax = {length:.3f}")
    yield f"intervals: size = {len(times) - 1}"
    for number, (start, end) in enumerate(itertools.pairwise(times), 1):
        yield f"intervals [{number}]:"
        text = labels.get(start, "")
        for field in (f"xmin = {start:.3f}", f"xmax = {end:.3f}", f'text = "{text}"'):
            yield f"    {field}"


def _textgrid(source: Source, decisions: Iterable[Any]) -> Iterator[str]:
    found = list(segments(decisions, source.merge))
    length = max((span.end for span in found), default=0.5)  # Praat needs an interval
    tiers = {"mode" if source.merge == "mode" else "label": found}
    if source.merge == "spans":
        tiers = {name: [span for span in found if span.label == name] for name in OVERLAPPING}
    yield f'File type = "ooTextFile"\nObject class = "TextGrid"\n\nxmin = 0\nxmax = {length:.3f}'
    yield f"tiers? <exists>\nsize = {len(tiers)}\nitem []:"
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        yield f"    item [{number}]:"
        yield from (f"        {line}" for line in _tier(name, intervals, length))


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
