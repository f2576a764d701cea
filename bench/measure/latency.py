"""How long a second of audio takes: by stage, by input, by size of chunk and by threads."""

from __future__ import annotations

import ctypes
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numba
import numpy as np

from bench.measure.models import Setup
from bench.measure.timing import (
    CHANNELS,
    RATE,
    Job,
    Pcm,
    Row,
    medians,
    seconds_of_audio,
    side_by_side,
    summary,
)
from edge.engines.stages import EngineStream, Stages
from edge.model import Tagger
from edge.native import abi
from edge.native.library import kernels

# name: rate, channels, sample type
INPUTS = {
    "48 kHz stereo int16": (48_000, 2, "int16"),
    "48 kHz stereo float": (48_000, 2, "float32"),
    "48 kHz 5.1 int16": (48_000, 6, "int16"),
    "48 kHz 5.1 float": (48_000, 6, "float32"),
    "44.1 kHz stereo int16": (44_100, 2, "int16"),
    "22.05 kHz mono int16": (22_050, 1, "int16"),
    "16 kHz mono int16": (16_000, 1, "int16"),
}
CHUNK_MILLISECONDS = (1, 10, 100, 1_000)
_S16 = abi.FORMAT_CODES["s16le"]


def _steps(setup: Setup) -> tuple[Stages, dict[str, Callable[[], object]]]:
    """The stream that takes the samples, and each later stage of a second."""
    model, tagger = setup.model, setup.parts[-1]
    if isinstance(model, Tagger):
        stages = Stages(model.front_end, RATE, CHANNELS)
    elif model.runner is None:
        stages = Stages(model.program, RATE, CHANNELS)
    else:
        stages = EngineStream(model.runner, model.program, RATE, CHANNELS)
    steps: dict[str, Callable[[], object]] = {"features": stages.compute_features}
    if model.task == "genre":
        steps["network"] = stages.run_network
    steps["decision"] = stages.decide
    if isinstance(tagger, Tagger):
        steps["tags"] = tagger.scorer(stages, alone=True).scores
    return stages, steps


def _stage_times(setup: Setup, calls: int) -> dict[str, list[float]]:
    (stages, steps), rows = _steps(setup), []
    for pcm in itertools.islice(itertools.cycle(seconds_of_audio()), calls + 1):
        marks = [time.perf_counter_ns()]
        for _ in stages.seconds(pcm):
            marks.append(time.perf_counter_ns())
            for step in steps.values():
                step()
                marks.append(time.perf_counter_ns())
        rows.append(marks)
    return dict(zip(("samples", *steps), (np.diff(rows[1:]).T / 1000).tolist(), strict=True))


def by_stage(setups: Sequence[Setup], calls: int) -> Iterator[Row]:
    """Each stage includes a call from Python; `push` is the whole second in one call."""
    audio = seconds_of_audio()
    pushes = side_by_side({setup: (setup.stream().push, audio) for setup in setups}, calls)
    for setup in setups:
        for stage, times in (_stage_times(setup, calls) | {"push": pushes[setup]}).items():
            factor = float(np.mean(times)) / 1e6
            yield setup.row | {"stage": stage, **summary(times), "real_time_factor": factor}


def by_input(setup: Setup, calls: int) -> Iterator[Row]:
    jobs = {
        name: (setup.stream(rate, channels).push, seconds_of_audio(rate, channels, dtype))
        for name, (rate, channels, dtype) in INPUTS.items()
    }
    figures = {name: summary(times) for name, times in side_by_side(jobs, calls).items()}
    usual = next(iter(figures.values()))["p50_us"]
    for name, found in figures.items():
        yield setup.row | {"input": name, **found, "against_the_first": found["p50_us"] / usual}


def _from_python(push: Job, chunks: list[Pcm]) -> None:
    for chunk in chunks:
        push(chunk)


@numba.njit  # type: ignore[untyped-decorator]
def _from_machine_code(push: Any, stream: int, pcm: int, frames: int, result: int) -> int:
    made = 0
    for first in range(0, RATE, frames):
        made += push(stream, pcm + 2 * CHANNELS * first, frames, _S16, result, 1)
    return made


def _c_caller(setup: Setup, frames: int) -> Job:
    """A compiled loop around the C entry point, as firmware has."""
    stream, result = setup.stream(), abi.Result()
    word, integer = ctypes.c_size_t, ctypes.c_int32
    signature = ctypes.CFUNCTYPE(integer, word, word, integer, integer, word, integer)
    push = ctypes.cast(kernels.edge_push, signature)  # type: ignore[arg-type]
    arguments = (numba.typeof(push), *[numba.intp] * 4)
    loop = _from_machine_code.compile(arguments)  # called directly, with no dispatch on types
    return lambda pcm: loop(push, stream.address, pcm.ctypes.data, frames, ctypes.addressof(result))


def by_chunk(setup: Setup, calls: int) -> Iterator[Row]:
    """The cost of a second of audio, however many calls it is cut into."""
    audio, jobs = seconds_of_audio(), dict[tuple[str, int], tuple[Job, Sequence[Any]]]()
    for size in CHUNK_MILLISECONDS:
        cut = [np.split(pcm, 1_000 // size) for pcm in audio]
        jobs["Python", size] = (partial(_from_python, setup.stream().push), cut)
        if setup.model.engine == "native" and setup.parts[-1].task == "genre":
            jobs["C", size] = (_c_caller(setup, RATE * size // 1_000), audio)
    found = medians(jobs, calls)
    for (caller, size), cost in sorted(found.items()):
        figures = {"second_us": cost, "against_one_call": cost / found[caller, 1_000]}
        yield setup.row | {"caller": caller, "chunk_ms": size, **figures}


def by_threads(setup: Setup, calls: int, most: int) -> Iterator[Row]:
    """Threads with a stream each, pushing a second at a time."""
    audio = list(itertools.islice(itertools.cycle(seconds_of_audio()), calls))
    counts = sorted({1, min(2, most), most})
    pushes = [setup.stream().push for _ in range(most)]
    with ThreadPoolExecutor(most) as pool:

        def run(threads: int) -> None:
            list(pool.map(partial(_from_python, chunks=audio), pushes[:threads]))

        rounds = [medians({count: (run, [count]) for count in counts}, 1) for _ in range(3)]
    speeds = {n: 1e6 * n * calls / min(times[n] for times in rounds) for n in counts}
    for count, speed in speeds.items():
        figures = {"times_real_time": speed, "against_one_thread": speed / speeds[1]}
        yield setup.row | {"threads": count, **figures}
