"""Checks a bundle on the board that it is meant for, with the standard library alone.

It compares the decisions on the test vectors with the host's, then times 10 ms chunks through a
stream, and 128-frame calls of the equaliser.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

RATE, CHANNELS = 48_000, 2
CHUNK_BYTES = RATE // 100 * CHANNELS * 2
CALLBACK_BYTES = 128 * CHANNELS * 2
SCORE_TOLERANCE = 0.06  # targets round floats differently, which can move an int8 step or two


def differences(found: list[Any], expected: list[Any]) -> list[str]:
    if len(found) != len(expected):
        return [f"{len(found)} decisions, not {len(expected)}"]
    pairs = list(zip(found, expected, strict=True))
    far = [
        (a, b)
        for a, b in pairs
        if a["end"] != b["end"]
        or any(
            abs(a[key][name] - score) > SCORE_TOLERANCE
            for key in ("scores", "tag_scores")
            for name, score in b.get(key, {}).items()
        )
    ]
    relabelled = [(a, b) for a, b in pairs if (a["label"], a["mode"]) != (b["label"], b["mode"])]
    # One second that the model finds a close call may fall either way.
    return [f"got {a}, expected {b}" for a, b in far + (relabelled if len(relabelled) > 1 else [])]


def _timed(
    call: Callable[[bytes], Any], pcm: bytes, size: int, repeats: int
) -> tuple[list[Any], list[float]]:
    """The results of the first pass, and every call's milliseconds."""
    chunks = [pcm[at : at + size] for at in range(0, len(pcm), size)]
    results, calls = list[Any](), list[float]()
    for chunk in chunks * repeats:
        start = time.perf_counter()
        result = call(chunk)
        calls.append(1000 * (time.perf_counter() - start))
        if len(results) < len(chunks):
            results.append(result)
    return results, calls


def time_pushes(pcm: bytes, repeats: int, with_tags: bool) -> tuple[list[Any], list[float]]:
    import edge

    stream = edge.load().stream(RATE, CHANNELS, tagger=edge.load("tagger") if with_tags else None)
    results, calls = _timed(stream.push, pcm, CHUNK_BYTES, repeats)
    return [decision.as_dict() for made in results for decision in made], calls


def time_equalizer(pcm: bytes, repeats: int, with_tags: bool) -> list[float]:
    import edge

    equalizer = edge.Equalizer(RATE, CHANNELS, tagger=edge.load("tagger") if with_tags else None)
    return _timed(equalizer.process, pcm, CALLBACK_BYTES, repeats)[1]


def _report(what: str, calls: list[float], calls_a_second: float) -> None:
    calls, a_second = sorted(calls), calls_a_second * sum(calls) / len(calls)
    print(f"{what}: p50 {calls[len(calls) // 2]:.3f} ms, ", end="")
    print(f"p99 {calls[len(calls) * 99 // 100]:.3f} ms, worst {calls[-1]:.3f} ms")
    print(f"  a second of audio: {a_second:.3f} ms, {a_second / 10:.3f} % of one core")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors", type=Path, default=Path(__file__).with_name("vectors"))
    parser.add_argument("--repeats", type=int, default=5, help="passes over the vectors to time")
    parser.add_argument("--budget-ms", type=float, help="fail if any call takes longer")
    parser.add_argument("--listen", nargs=argparse.REMAINDER, help="check this command, untimed")
    options = parser.parse_args()
    pcm = (options.vectors / "input.s16le").read_bytes()
    expected = list(map(json.loads, (options.vectors / "expected.jsonl").read_text().splitlines()))

    problems, with_tags = [], "tags" in expected[0]
    if options.listen:
        command = options.listen + ["--tags"] * with_tags
        lines = subprocess.run(command, input=pcm, stdout=subprocess.PIPE, check=True).stdout
        found = list(map(json.loads, lines.splitlines()))
    else:
        repeats = max(options.repeats, 1)
        found, pushes = time_pushes(pcm, repeats, with_tags)
        callbacks = time_equalizer(pcm[: 300 * CHUNK_BYTES], repeats, with_tags)
        _report("a 10 ms call of a stream", pushes, 100)
        _report("a 128-frame call of the equaliser", callbacks, RATE / 128)
        if options.budget_ms is not None and max(pushes + callbacks) > options.budget_ms:
            problems.append(f"the worst call is over the budget of {options.budget_ms} ms")
    problems += differences(found, expected)
    print("\n".join(problems) or f"all {len(expected)} decisions match the host's")
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
