"""Confusion matrices and F1."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from rich.table import Table

from edge.native.abi import CLASSES, LABELS


@dataclass(frozen=True)
class Confusion:
    counts: NDArray[np.int64]  # [true class, label given], silence included

    @classmethod
    def of(cls, truth: ArrayLike, given: ArrayLike) -> Confusion:
        counts = np.zeros((len(CLASSES), len(LABELS)), np.int64)
        np.add.at(counts, (np.asarray(truth, int), np.asarray(given, int)), 1)
        return cls(counts)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur, in percent."""
        totals = self.counts.sum(axis=1)
        return float(100 * np.mean(self.counts.diagonal()[totals > 0] / totals[totals > 0]))

    def table(self) -> Table:
        table = Table("true class", box=None)
        for name in (*(f"{label} %" for label in LABELS), "seconds"):
            table.add_column(name, justify="right")
        for name, row in zip(CLASSES, self.counts, strict=True):
            shares = (f"{100 * count / row.sum():.1f}" if row.any() else "-" for count in row)
            table.add_row(name, *shares, str(row.sum()))
        return table


def f1_of_counts(hits: Any, given: Any, true: int) -> Any:
    """In percent, for numbers or for arrays."""
    return 200 * hits / (given + true)


def f1_percent(truth: NDArray[Any], given: NDArray[Any]) -> float | None:
    """None if neither has a positive."""
    if not (truth.any() or given.any()):
        return None
    return float(f1_of_counts((truth & given).sum(), given.sum(), int(truth.sum())))
