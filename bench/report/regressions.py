"""What makes `edge-bench` fail a build: a budget, or a step back from an earlier report."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from edge.errors import EdgeError

Report = Mapping[str, Any]
ACCURACY_POINTS = 0.5
_ACCURACIES = {"accuracy": "balanced_accuracy", "tags": "macro_f1"}


def _ours(report: Report, section: str, figure: str) -> dict[str, float]:
    return {
        f"{row['model']} on {row['engine']}": float(row[figure])
        for row in report.get(section, ())
        if row.get("stage", "push") == "push" and row["engine"] != "peer"
    }


def read_report(path: Path) -> Report:
    try:
        report: Report = json.loads(path.read_bytes())
        for section, figure in _ACCURACIES.items():
            _ours(report, section, figure)
        if min(_ours(report, "latency", "p50_us").values()) > 0:
            return report
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    raise EdgeError(f"{path}: it is not a report of latencies from edge-bench --json")


def over_budget(report: Report, budget_ms: float) -> Iterator[str]:
    """By the p99, as the worst call on a PC shows its other work more than the model."""
    for name, microseconds in _ours(report, "latency", "p99_us").items():
        if microseconds > 1000 * budget_ms:
            yield f"{name}: its p99 is {microseconds / 1000:.3g} ms, over {budget_ms:g} ms"


def against_earlier(report: Report, earlier: Report, tolerance_percent: float) -> Iterator[str]:
    now, before = (_ours(found, "latency", "p50_us") for found in (report, earlier))
    if not now.keys() & before.keys():
        yield "the earlier report has none of these models and engines, so nothing was compared"
    for name in (name for name in now if name in before):
        if now[name] > before[name] * (1 + tolerance_percent / 100):
            yield f"{name}: its p50 rose from {before[name]:.1f} to {now[name]:.1f} µs"
    for section, figure in _ACCURACIES.items():
        now, before = (_ours(found, section, figure) for found in (report, earlier))
        for name in (name for name in now if name in before):
            if now[name] < before[name] - ACCURACY_POINTS:
                what = figure.replace("_", " ")
                yield f"{name}: its {what} fell from {before[name]:.1f} to {now[name]:.1f}"
