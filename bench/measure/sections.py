"""Runs the measurements, and gathers them as the report that `--json` writes."""

from __future__ import annotations

import argparse
import ctypes
import os
import platform
from typing import Any

from bench.measure import accuracy, latency, peers
from bench.measure.comparison import compare
from bench.measure.footprint import footprint
from bench.measure.models import find_setups, installed_engines, leading
from edge import __version__
from edge.compiler.targets import find_target
from edge.system.messages import warn
from train.console import progress

_MOST_THREADS = 8


def machine() -> dict[str, Any]:
    host = find_target("host")
    return {
        "cpu": host.cpu,
        "architecture": platform.machine(),
        "word_bits": 8 * ctypes.sizeof(ctypes.c_void_p),
        "vector_bits": 32 * host.lanes,
        "cores": len(os.sched_getaffinity(0)),
        "platform": platform.platform(),
        "python": platform.python_version(),
    }


def _find_peers(options: argparse.Namespace) -> list[peers.Peer]:
    silero = peers.silero()
    if silero is None:
        warn("Silero VAD is left out: install edge-audio[bench]", "edge-bench")
    named = [peers.yamnet(options.yamnet)] if options.yamnet else []
    return [*peers.paper_peers(), *filter(None, [silero]), *named, *map(peers.crnn, options.crnn)]


def _on_host(options: argparse.Namespace) -> dict[str, Any]:
    setups = find_setups(options.model, options.engine or installed_engines())
    rivals, calls, few = _find_peers(options), options.calls, max(options.calls // 10, 1)
    report: dict[str, Any] = {}
    # First, so that a mistake in the data shows before the timing.
    if options.data:
        report["accuracy"] = list(accuracy.genre_accuracy(options.data, setups, rivals))
    if options.tag_data:
        report["tags"] = list(accuracy.tag_accuracy(options.tag_data, setups, rivals))
    report["latency"] = list(latency.by_stage(setups, calls))
    report["peers"], report["second_us"] = compare(leading(setups), rivals, max(calls // 4, 1))
    report["inputs"] = [row for first in leading(setups) for row in latency.by_input(first, calls)]
    report |= {name: [] for name in ("chunks", "threads", "footprint", "parity")}
    threads = min(max(machine()["cores"], 2), _MOST_THREADS)
    for setup in progress(setups, "Measuring", refresh=False):
        report["chunks"] += latency.by_chunk(setup, few)
        report["threads"] += latency.by_threads(setup, max(calls // 2, 1), threads)
        report["footprint"].append(footprint(setup, min(few, 3)))
        report["parity"] += accuracy.parity(setup)
    return report


def _on_target(options: argparse.Namespace) -> dict[str, Any]:
    from bench.measure.modelled import cost_on

    models = options.model or ["default", "tagger"]
    return {"firmware": [row for model in models for row in cost_on(options.target, model)]}


def measure(options: argparse.Namespace) -> dict[str, Any]:
    sections = _on_target(options) if options.target else _on_host(options)
    return {"version": __version__, "machine": machine(), **sections}
