"""What a study writes: means with their spread, Markdown tables, plots and `results.json`."""

from __future__ import annotations

import json
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from train.studies.runs import Lab

OURS, PAPERS = "#0072b2", "#e69f00"
REPORT, RESULTS = "report.md", "results.json"


@dataclass(frozen=True)
class Spread:
    mean: float
    deviation: float | None  # the sample's standard deviation; None for one value
    values: tuple[float, ...]

    @classmethod
    def of(cls, values: Iterable[float]) -> Spread:
        kept = tuple(values)
        return cls(statistics.fmean(kept), statistics.stdev(kept) if len(kept) > 1 else None, kept)

    def __sub__(self, other: Spread) -> Spread:
        """Seed by seed."""
        return Spread.of(a - b for a, b in zip(self.values, other.values, strict=True))

    def __str__(self) -> str:
        return f"{self.mean:.1f}" + ("" if self.deviation is None else f" ± {self.deviation:.1f}")


def verdict(lead: Spread, claimed: float = 0) -> str:
    """Whether a lead passes `claimed`, by a one-sided t-test at 5 % over the seeds."""
    if lead.deviation is None:
        return "not settled by one seed"
    count = len(lead.values)
    margin = stats.t.ppf(0.95, count - 1) * lead.deviation / count**0.5
    if lead.mean - margin > claimed:
        return "holds"
    return "fails" if lead.mean + margin <= claimed else "not settled"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Iterable[object]) -> str:
        texts = ("" if cell is None else str(cell) for cell in cells)
        escaped = (re.sub(r"[\\|<&*`\[]|\b_|_\b", r"\\\g<0>", text) for text in texts)
        return f"| {' | '.join(escaped)} |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def draw_spreads(
    axes: Axes, places: Sequence[Any], spreads: Sequence[Spread], **style: Any
) -> None:
    means, deviations = [s.mean for s in spreads], [s.deviation or 0 for s in spreads]
    axes.errorbar(places, means, deviations, capsize=3, marker="o", color=OURS, **style)
    axes.grid(alpha=0.3)


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def write_study(
    lab: Lab, results: Mapping[str, Any], sections: Sequence[str], figures: Mapping[str, Figure]
) -> str:
    """Return the report's text."""
    plots = {lab.out / f"{name}.png": figure for name, figure in figures.items()}
    lab.outputs.claim(*plots)
    for path, figure in plots.items():
        with lab.outputs.writing(path) as partial:
            figure.savefig(partial, dpi=100)
    report = "\n\n".join([*sections, *(f"![{name}]({name}.png)" for name in figures)]) + "\n"
    data = json.dumps(results, indent=1, default=asdict) + "\n"
    for name, text in ((REPORT, report), (RESULTS, data)):
        with lab.outputs.text(lab.out / name) as file:
            file.write(text)
    return report
