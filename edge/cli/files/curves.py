"""What a plot shows under its spectrogram. Naming it does not import Matplotlib."""

from __future__ import annotations

from dataclasses import dataclass

from edge.spans import Segment


@dataclass(frozen=True)
class Curves:
    edges: list[float]  # the times between which each score holds
    scores: dict[str, list[float]]
    thresholds: dict[str, float]
    rows: dict[str, list[Segment]]  # from the bottom up
