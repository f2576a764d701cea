"""Scores any model on labelled audio, through the same stream that users call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import Path

import numpy as np
from rich.console import Console

from edge.arrays import Array
from edge.errors import EdgeError, require
from edge.media.finding import is_media
from edge.media.running import classify_file
from edge.model import Model
from edge.native.abi import CLASSES, LABELS
from edge.results import Decision
from edge.system.messages import printable
from train.console import progress
from train.data.clips import CLASS_NAMES, Clip, read_clips
from train.data.tables import read_table
from train.evaluation.confusion import Confusion, f1_percent
from train.evaluation.selection import Selection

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


@dataclass(frozen=True)
class Truth:
    """What is right at each of a run of results, one a second. -1 is not scored, or not known."""

    labels: Array
    music: Array  # 1 where it is present at all

    @classmethod
    def join(cls, parts: Sequence[Truth]) -> Truth:
        return cls(*map(np.concatenate, zip(*((p.labels, p.music) for p in parts), strict=True)))

    def confusion(self, labels: Array) -> Confusion:
        return Confusion.of(self.labels[self.labels >= 0], labels[self.labels >= 0])

    def music_f1(self, present: Array) -> float | None:
        return f1_percent(self.music[self.music >= 0] == 1, present[self.music >= 0])


def label_codes(decisions: Sequence[Decision]) -> Array:
    return np.array([LABELS.index(decision.label) for decision in decisions], int)


def music_heard(decisions: Sequence[Decision], threshold: float) -> Array:
    return np.array([decision.scores["music"] > threshold for decision in decisions], bool)


def _programme_truth(name: str, seconds: Sequence[Second], count: int) -> Truth:
    """Second k is judged by the decision that covers k + 0.5 s."""
    last = seconds[-1].index
    require(last < count, f"{name}: the table runs to second {last}, past the audio's end")
    truth = Truth(np.full(count, -1), np.full(count, -1))
    for second in (second for second in seconds if second.scored):
        truth.labels[second.index] = CLASSES.index(second.label)
        truth.music[second.index] = -1 if second.music_present is None else second.music_present
    return truth


def score_programme(
    name: str,
    seconds: Sequence[Second],
    decisions: Sequence[Decision],
    music_threshold: float = 0.5,
) -> Score:
    truth = _programme_truth(name, seconds, len(decisions))
    wrong, delay = switching(seconds, [decisions[second.index].mode for second in seconds])
    figures = {
        "music_f1": truth.music_f1(music_heard(decisions, music_threshold)),
        "wrong_switches_an_hour": wrong,
        "median_delay_seconds": delay,
    }
    return Score(name, truth.confusion(label_codes(decisions)), figures)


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


@dataclass(frozen=True)
class LabelledAudio:
    """One programme with a row for each second, or clips with a label each."""

    name: str
    clips: list[Clip]
    seconds: list[Second]
    files: list[Path]  # all that it names

    def decisions(self, model: Model) -> list[list[Decision]]:
        """For each clip."""
        return [classify_file(model, clip.path) for clip in progress(self.clips, self.name)]

    def truth(self, decisions: Sequence[Sequence[Decision]]) -> Truth:
        """A clip's seconds count as its class, but for silent ones: clips are often padded."""
        if self.seconds:
            return _programme_truth(self.name, self.seconds, len(decisions[0]))
        labels = np.array(
            [
                -1 if decision.label == "silence" else CLASSES.index(clip.label)
                for clip, found in zip(self.clips, decisions, strict=True)
                for decision in found
            ],
            int,
        )
        require(bool((labels >= 0).any()), f"{self.name}: no sound to score")
        return Truth(labels, np.full(len(labels), -1))

    def score(self, model: Model) -> Score:
        decisions = self.decisions(model)
        if self.seconds:
            return score_programme(self.name, self.seconds, decisions[0], model.thresholds["music"])
        return Score(self.name, self.truth(decisions).confusion(label_codes([*chain(*decisions)])))


def labelled_audio(source: Path, selection: Selection) -> list[LabelledAudio]:
    """Each programme that is here, or else the clips."""
    source.stat()  # raises if it is missing
    if programmes := find_programmes(source):
        return [
            LabelledAudio(
                audio.stem,
                [Clip(audio, "", "")],
                read_seconds(table, selection.encoding),
                [audio, table],
            )
            for audio, table in programmes
        ]
    listed = read_clips([source], encoding=selection.encoding)
    clips = list(filter(selection.takes, listed))
    require(bool(clips), f"{source}: {selection.no_rows}")
    return [LabelledAudio(source.name, clips, [], [source, *(clip.path for clip in listed)])]
