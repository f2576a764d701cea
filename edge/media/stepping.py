"""A file's seconds one by one, for their samples and features."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from edge.arrays import Array
from edge.engines.stages import Stages
from edge.errors import require
from edge.modelfile.layers import FrontEnd
from edge.native.abi import MAX_CHANNELS
from edge.pcm import checked_format

_CHUNK_FRAMES = 1 << 17


class Audio(Protocol):
    """What an `AudioFile` has, as far as its samples go."""

    sample_rate: int
    channels: int

    @property
    def layout(self) -> str | Sequence[str]: ...

    def chunks(self) -> Iterator[Array]: ...


class AudioArray:
    """Samples in memory, which stand in for a file."""

    def __init__(self, samples: Array, sample_rate: int, layout: str | Sequence[str]) -> None:
        self._samples = samples = np.asarray(samples)
        require(samples.ndim in (1, 2), "the array must be [frames, channels], or flat for mono")
        channels = samples.shape[1] if samples.ndim == 2 else 1
        require(
            channels <= max(len(samples), MAX_CHANNELS),
            "the array has channels first, so transpose it",
        )
        require(samples.dtype != np.uint8, "an array must hold int16, int32 or floats, not uint8")
        self.sample_rate, self.channels = checked_format(sample_rate, channels)
        self.layout = layout

    def chunks(self) -> Iterator[Array]:
        for start in range(0, len(self._samples), _CHUNK_FRAMES):
            yield self._samples[start : start + _CHUNK_FRAMES]


def each_second(
    audio: Audio, front_end: FrontEnd, frames: int | None = None
) -> Iterator[tuple[Stages, int]]:
    """The stages at the end of each second, with its count of frames. Silence completes the last.

    With `frames`, that many count as a second, whatever the file's rate.
    """
    stages = Stages.of(front_end, frames or audio.sample_rate, audio.channels, audio.layout)
    for chunk in audio.chunks():
        for _ in stages.seconds(chunk):
            yield stages, stages.sample_rate
            stages.decide()
    if waiting := stages.state.position:
        for _ in stages.seconds(stages.rest_of_second()):
            yield stages, waiting
