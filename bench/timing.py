"""Timing calls, and the audio to time them on."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from export.probe import RATE, demo_samples

Pcm = NDArray[Any]
Job = Callable[[Pcm], object]
_SOUND_SECONDS = range(1, 32, 4)  # of the demo clip: silence would skip the work
_TURN = 25


def seconds_of_audio(rate: int, channels: int, dtype: str = "int16") -> list[Pcm]:
    """A few separate seconds of speech, music and effects."""
    mono = soxr.resample(demo_samples(), RATE, rate)
    frames = mono[:, None] * np.linspace(1, 0.7, channels) * (32_767 if dtype == "int16" else 1)
    return [frames[second * rate :][:rate].astype(dtype) for second in _SOUND_SECONDS]


def summary(microseconds: Sequence[float]) -> dict[str, float]:
    p50, p99, worst = np.percentile(microseconds, [50, 99, 100]).tolist()
    return {"p50_us": p50, "p99_us": p99, "worst_us": worst}


def side_by_side(
    jobs: Mapping[str, Job], seconds: Sequence[Pcm], calls: int
) -> dict[str, list[float]]:
    """Microseconds for each call. Jobs take short turns, so a busy spell slows all alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    audio = itertools.cycle(seconds)
    for _ in range(-(-calls // _TURN)):
        for name, job in jobs.items():
            job(next(audio))  # each gets its caches back before it is timed
            for pcm in itertools.islice(audio, _TURN):
                start = time.perf_counter_ns()
                job(pcm)
                times[name].append((time.perf_counter_ns() - start) / 1000)
    return times
