"""What a model takes before it works: time to start, memory, and bytes."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time

from bench.measure.models import Setup
from bench.measure.timing import CHANNELS, RATE, Row, seconds_of_audio
from edge.errors import require
from edge.model import Model
from edge.modelfile.archive import decode
from edge.modelfile.reading import engine_of, locate, read_description
from edge.native.program import pack_model

# getrusage would count the memory of the process that spawned it too.
_FIRST_DECISION = f"""
import sys, edge
model, *tagger = (edge.load(name, sys.argv[1]) for name in sys.argv[2:])
stream = model.stream({RATE}, {CHANNELS}, tagger=tagger[0] if tagger else None)
(decision,) = stream.push(sys.stdin.buffer.read())
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], flush=True)
"""


def _cold_start(setup: Setup) -> tuple[float, float]:
    """Milliseconds from the spawn of a new process to its first result, and its peak in MB."""
    names, pcm = [part.name for part in setup.parts], seconds_of_audio()[0].tobytes()
    command = [sys.executable, "-P", "-c", _FIRST_DECISION, setup.model.engine, *names]
    start, pipe = time.perf_counter(), subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child:
        assert child.stdin is not None
        assert child.stdout is not None
        with child.stdin:
            child.stdin.write(pcm)
        kibibytes = child.stdout.readline()
        elapsed = time.perf_counter() - start
    require(bool(kibibytes), f"{setup.name}: a new process could not run it")
    return 1000 * elapsed, int(kibibytes) * 1024 / 1e6


def _model_bytes(model: Model) -> int:
    """What a device stores: an .edge file also holds float weights and every engine's graph."""
    if engine_of(model.name) != "native":
        return locate(model.name).stat().st_size
    if model.engine == "native":
        return len(pack_model(read_description(model.name)))
    return len(decode(locate(model.name).read_bytes())[1][model.engine])


def footprint(setup: Setup, starts: int) -> Row:
    times, peaks = zip(*(_cold_start(setup) for _ in range(starts)), strict=True)
    return setup.row | {
        "cold_start_ms": statistics.median(times),
        "peak_memory_mb": max(peaks),
        "model_kb": sum(map(_model_bytes, setup.parts)) / 1000,
    }
