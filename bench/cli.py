"""The `edge-bench` command."""

from __future__ import annotations

import argparse
import json
import platform
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from edge import __version__, load
from edge.command import at_least, new_parser, run
from edge.files import replacing
from edge.targets import FIRMWARE_TARGETS, find_target

Rows = list[dict[str, Any]]
_TITLES = {
    "latency": "A second of 48 kHz stereo int16, by stage and engine",
    "inputs": "A second through stream.push, by input",
    "parity": "Each engine against the native one",
    "peers": "Medians against peers, side by side on one thread",
    "firmware": "edge_push on 48 kHz stereo int16, under qemu",
}


def _parity(model: str, engines: Sequence[str]) -> Iterator[dict[str, Any]]:
    from edge.loading import read_description
    from export.parity import Parity, float_reference
    from export.probe import RATE, probe_samples

    samples = probe_samples()
    expected = load(model).stream(RATE).push(samples)
    others = {engine: load(model, engine) for engine in engines if engine != "native"}
    for name, other in (others | {"float": float_reference(read_description(model))}).items():
        parity = Parity.between(other.stream(RATE).push(samples), expected)
        yield {"model": model, "engine": name, **asdict(parity)}


def _on_host(options: argparse.Namespace) -> dict[str, Rows]:
    from bench import latency, peers
    from edge.loading import ENGINE_NAMES, shipped_models

    models, calls = options.model or shipped_models(), options.calls
    yamnet = {"YAMNet with resampling": peers.yamnet(options.yamnet)} if options.yamnet else {}
    report: dict[str, Rows] = {"latency": [], "inputs": [], "parity": [], "peers": []}
    for model in models:
        report["parity"] += _parity(model, ENGINE_NAMES)
        for engine in ENGINE_NAMES:
            report["latency"] += latency.by_stage(model, engine, calls)
        report["inputs"] += latency.by_input(model, calls)
        if model == "paper":
            report["peers"] += peers.race(model, peers.paper_peers(), peers.PAPER_RATE, 1, calls)
        elif yamnet:
            report["peers"] += peers.race(model, yamnet, latency.RATE, latency.CHANNELS, calls)
    return report


def _on_target(options: argparse.Namespace) -> dict[str, Rows]:
    from bench.modelled import cost_on

    models = options.model or ["default"]
    return {"firmware": [row for model in models for row in cost_on(options.target, model)]}


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}" if value >= 1 else f"{value:.2g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _bench(options: argparse.Namespace) -> None:
    from rich.console import Console
    from rich.table import Table

    sections = _on_target(options) if options.target else _on_host(options)
    host = find_target("host")
    machine = {"cpu": host.cpu, "vector_bits": 32 * host.lanes, "platform": platform.platform()}
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(f"edge-audio {__version__} on {host.cpu} with {32 * host.lanes}-bit vectors")
    for name, rows in filter(lambda section: section[1], sections.items()):
        table = Table(title=_TITLES[name], title_justify="left", box=None)
        for key, value in rows[0].items():
            heading = key.replace("_us", " µs").replace("_", " ")
            table.add_column(heading, justify="left" if isinstance(value, str) else "right")
        for row in rows:
            table.add_row(*map(_cell, row.values()))
        console.print()
        console.print(table)
    if options.json:
        with replacing(options.json) as partial:
            report = {"version": __version__, "machine": machine, **sections}
            partial.write_text(json.dumps(report, indent=1) + "\n")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = new_parser("edge-bench", "Measures latency, parity and speed against peers.")
    add = parser.add_argument
    add(
        "--model", action="append", metavar="NAME|PATH", help="may be repeated (all shipped models)"
    )
    add("--json", type=Path, metavar="FILE", help="write the figures here too")
    add(
        "--calls", type=at_least(1), default=1_000, help="timed calls for each figure (%(default)s)"
    )
    add("--yamnet", type=Path, metavar="FILE.tflite", help="race this copy of YAMNet too")
    add("--target", choices=FIRMWARE_TARGETS, help="count instructions and model cycles instead")
    parser.set_defaults(action=_bench)
    return run(parser, arguments, extra="bench")
