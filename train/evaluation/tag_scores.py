"""Precision, recall, F1 and average precision of tags on whole clips."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from rich.console import Console
from rich.table import Table
from rich.text import Text
from sklearn import metrics

from edge.system.messages import printable
from train.data.tagged_clips import TaggedClip
from train.evaluation.confusion import f1_percent

Truth = NDArray[np.bool_]  # [clip, tag]
MEASURES = {"precision": "precision", "recall": "recall", "f1": "F1", "average_precision": "AP"}


def truth_of(clips: Sequence[TaggedClip], tags: Sequence[str]) -> Truth:
    return np.array([[tag in clip.tags for tag in tags] for clip in clips], bool)


def _measures(truth: Truth, given: Truth, scores: NDArray[Any]) -> dict[str, float]:
    hits = (truth & given).sum()
    precision, recall = (100 * hits / max(side.sum(), 1) for side in (given, truth))
    ranked = 100 * metrics.average_precision_score(truth, scores) if truth.any() else 0
    values = precision, recall, f1_percent(truth, given) or 0, ranked
    return dict(zip(MEASURES, map(float, values), strict=True))


@dataclass(frozen=True)
class TagScore:
    """In percent. Tags that no clip has count only against the micro average."""

    macro: dict[str, float]
    micro: dict[str, float]
    tags: dict[str, dict[str, float]]
    clips: dict[str, int]
    false_events_an_hour: dict[str, float] = field(default_factory=dict)  # in clips without it

    @classmethod
    def of(
        cls, tags: Sequence[str], truth: Truth, scores: NDArray[Any], thresholds: ArrayLike = 0.5
    ) -> TagScore:
        given = scores > np.asarray(thresholds)
        present = {tag: at for at, tag in enumerate(tags) if truth[:, at].any()}
        each = {
            tag: _measures(truth[:, at], given[:, at], scores[:, at]) for tag, at in present.items()
        }
        macro = {name: float(np.mean([row[name] for row in each.values()])) for name in MEASURES}
        micro = _measures(truth.ravel(), given.ravel(), scores.ravel())
        return cls(
            macro, micro, each, {tag: int(truth[:, at].sum()) for tag, at in present.items()}
        )

    def show(self, name: str) -> None:
        print(f"{printable(name)}: macro F1 {self.macro['f1']:.2f} %")
        Console().print(self.table())

    def table(self) -> Table:
        table = Table("tag", box=None)
        for heading in (
            *(f"{name} %" for name in MEASURES.values()),
            "clips",
            "false events an hour",
        ):
            table.add_column(heading, justify="right")
        rows = [(tag, row, self.clips[tag]) for tag, row in self.tags.items()]
        for name, row, count in (*rows, ("macro", self.macro, ""), ("micro", self.micro, "")):
            cells = (f"{value:.1f}" for value in row.values())
            rate = self.false_events_an_hour.get(name) if count else None
            events = "" if rate is None else f"{rate:.1f}"
            table.add_row(Text(printable(name)), *cells, str(count), events)
        return table
