"""Scores any model on labelled audio, through the same stream that users call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np
from rich.console import Console

from edge.errors import EdgeError
from edge.media.finding import is_media
from edge.media.running import classify_file
from edge.model import Model
from edge.native.abi import CLASSES, LABELS
from edge.results import Decision
from edge.system.messages import printable
from train.console import progress
from train.data.clips import CLASS_NAMES, read_clips
from train.data.tables import read_table
from train.evaluation.confusion import Confusion, f1_percent

_TRUTH_VALUES = dict.fromkeys(("1", "true", "yes"), "1") | dict.fromkeys(("0", "false", "no"), "0")
_TABLE_ENDINGS = (".tsv", ".csv")


@dataclass(frozen=True)
class Second:
    """One row of a programme's table."""

    index: int
    segment: str
    label: str
    music_present: bool | None
    scored: bool


@dataclass(frozen=True)
class Score:
    name: str
    confusion: Confusion
    figures: dict[str, float | None] = field(default_factory=dict)

    def as_dict(self) -> dict[str, object]:
        accuracy, counts = self.confusion.balanced_accuracy, self.confusion.counts.tolist()
        return {"balanced_accuracy": accuracy, **self.figures, "confusion": counts}

    def show(self) -> None:
        print(f"{printable(self.name)}: balanced accuracy {self.confusion.balanced_accuracy:.2f} %")
        for name, value in self.figures.items():
            if value is not None:
                print(f"  {name.replace('_', ' ').replace('f1', 'F1')}: {value:.2f}")
        Console().print(self.confusion.table())


def read_seconds(table: Path, encoding: str | None = None) -> list[Second]:
    seconds: dict[int, Second] = {}
    for row in read_table(table, ("second", "label"), encoding):
        index, label = row.number("second"), row.choice("label", CLASS_NAMES)
        if index != int(index) or index in seconds:
            raise row.error(f"second must be a whole number that appears once, not {row['second']}")
        music = (
            row.choice("music_present", _TRUTH_VALUES) == "1"
            if "music_present" in row.cells
            else None
        )
        scored = row.choice("scored", _TRUTH_VALUES, "1") == "1"
        seconds[int(index)] = Second(int(index), row["segment"] or label, label, music, scored)
    if not any(second.scored for second in seconds.values()):
        raise EdgeError(f"{table}: it has no scored second")
    return [seconds[index] for index in sorted(seconds)]


def switching(seconds: Sequence[Second], modes: Sequence[str]) -> tuple[float, float]:
    """Wrong switches an hour, and the median delay. A segment never caught counts at its length."""
    changes = zip(seconds[1:], modes[1:], modes, strict=False)
    wrong = sum(mode not in (before, second.label) for second, mode, before in changes)
    delays = []
    for _, run in groupby(zip(seconds, modes, strict=True), lambda pair: pair[0].segment):
        right = [second.label == mode for second, mode in run]
        delays.append(right.index(True) + 1 if any(right) else len(right))
    return 3600 * wrong / len(seconds), float(np.median(delays))


def score_programme(name: str, seconds: Sequence[Second], decisions: Sequence[Decision]) -> Score:
    """Second k is judged by the decision that covers k + 0.5 s."""
    if seconds[-1].index >= len(decisions):
        raise EdgeError(
            f"{name}: the table runs to second {seconds[-1].index}, past the audio's end"
        )
    scored = [(second, decisions[second.index]) for second in seconds if second.scored]
    truth = [CLASSES.index(second.label) for second, _ in scored]
    confusion = Confusion.of(truth, [LABELS.index(decision.label) for _, decision in scored])
    music = np.array(
        [
            (s.music_present, d.scores["music"] > 0.5)
            for s, d in scored
            if s.music_present is not None
        ],
        bool,
    ).reshape(-1, 2)
    wrong, delay = switching(seconds, [decisions[second.index].mode for second in seconds])
    figures = {
        "music_f1": f1_percent(music[:, 0], music[:, 1]),
        "wrong_switches_an_hour": wrong,
        "median_delay_seconds": delay,
    }
    return Score(name, confusion, figures)


def find_programmes(source: Path) -> list[tuple[Path, Path]]:
    """(audio, table) for each recording here that has a table of the same name."""
    folder = source if source.is_dir() else source.parent
    files = [
        path for path in sorted(folder.iterdir()) if source == folder or path.stem == source.stem
    ]
    tables = {path.stem: path for path in files if path.suffix.lower() in _TABLE_ENDINGS}
    pairs = [(path, tables[path.stem]) for path in files if is_media(path) and path.stem in tables]
    if source.is_file() and not is_media(source):
        return [(audio, source) for audio, _ in pairs]
    if source.is_file() and not pairs:
        raise EdgeError(
            f"{source}: no table of its seconds, such as {source.stem}.tsv, lies beside it"
        )
    return pairs


def score_clips(model: Model, source: Path, with_training: bool) -> Score:
    """Each second counts as its clip's class, but for silent ones: clips are often padded."""
    clips = [clip for clip in read_clips([source]) if with_training or clip.split != "train"]
    truth, given = list[int](), list[int]()
    for clip in progress(clips, "Clips"):
        heard = [d.label for d in classify_file(model, clip.path) if d.label != "silence"]
        truth += [CLASSES.index(clip.label)] * len(heard)
        given += map(LABELS.index, heard)
    if not truth:
        raise EdgeError(f"{source}: no sound to score; rows marked train need --with-training")
    return Score(source.name, Confusion.of(truth, given))


def evaluate(model: Model, source: Path, with_training: bool = False) -> Iterator[Score]:
    source.stat()  # raises if it is missing
    programmes = find_programmes(source)
    for audio, table in programmes:
        yield score_programme(audio.stem, read_seconds(table), classify_file(model, audio))
    if not programmes:
        yield score_clips(model, source, with_training)
