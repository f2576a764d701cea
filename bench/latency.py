"""How long a second of audio takes, by stage, engine and input format."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from typing import Any

from bench.timing import Job, Pcm, seconds_of_audio, side_by_side, summary
from edge import load
from edge.loading import open_model
from edge.model import place
from edge.stages import EngineStream, Stages

RATE, CHANNELS = 48_000, 2
STAGES = ("samples", "features", "network", "decision")
# name: rate, channels, sample type
INPUTS = {
    "48 kHz stereo int16": (48_000, 2, "int16"),
    "48 kHz stereo float": (48_000, 2, "float32"),
    "48 kHz 5.1 int16": (48_000, 6, "int16"),
    "44.1 kHz stereo int16": (44_100, 2, "int16"),
    "22.05 kHz mono int16": (22_050, 1, "int16"),
    "16 kHz mono int16": (16_000, 1, "int16"),
}


def _stage_times(stages: Stages, pcm: Pcm) -> list[float]:
    marks = [time.perf_counter_ns()]
    for _ in stages.seconds(pcm):
        marks.append(time.perf_counter_ns())
        for step in (stages.compute_features, stages.run_network, stages.decide):
            step()
            marks.append(time.perf_counter_ns())
    return [(end - start) / 1000 for start, end in itertools.pairwise(marks)]


def by_stage(model: str, engine: str, calls: int) -> Iterator[dict[str, Any]]:
    """Each stage includes a call from Python; `push` is the whole second in one call."""
    seconds = seconds_of_audio(RATE, CHANNELS)
    program, _, runner = open_model(model, engine)
    settings = (place(program), RATE, CHANNELS)
    stages = Stages(*settings) if runner is None else EngineStream(runner, *settings)
    rows = [
        _stage_times(stages, pcm) for pcm in itertools.islice(itertools.cycle(seconds), calls + 1)
    ]
    times = dict(zip(STAGES, map(list, zip(*rows[1:], strict=True)), strict=True))
    times |= side_by_side({"push": load(model, engine).stream(RATE, CHANNELS).push}, seconds, calls)
    for stage, microseconds in times.items():
        figures = summary(microseconds)
        factor = sum(microseconds) / len(microseconds) / 1e6
        yield {
            "model": model,
            "engine": engine,
            "stage": stage,
            **figures,
            "real_time_factor": factor,
        }


def _in_chunks(push: Job, chunks: int) -> Job:
    return lambda pcm: [push(chunk) for chunk in pcm.reshape(chunks, -1, pcm.shape[1])]


def by_input(model: str, calls: int) -> Iterator[dict[str, Any]]:
    loaded = load(model)
    for name, (rate, channels, dtype) in INPUTS.items():
        jobs: dict[str, Job] = {name: loaded.stream(rate, channels).push}
        if name == next(iter(INPUTS)):
            jobs[f"{name}, in 10 ms chunks"] = _in_chunks(loaded.stream(rate, channels).push, 100)
        for job, times in side_by_side(
            jobs, seconds_of_audio(rate, channels, dtype), calls
        ).items():
            yield {"model": model, "input": job, **summary(times)}
