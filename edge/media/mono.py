"""A file's audio as mono pieces, mixed down by the device's own kernels."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import soxr

from edge.arrays import Floats
from edge.media.decode import AudioFile
from edge.media.stepping import each_second
from edge.modelfile.layers import FrontEnd

# The downmix does not depend on the rate, and a stream at this one halves nothing.
_BLOCK_FRAMES = 16_000
_UNUSED_FRONT_END = FrontEnd("hann", 0.04, 0.02, 16, 1, 40, 7_000, floor=1)


def resample(samples: Floats, source_rate: float, rate: float) -> Floats:
    resampled: Floats = (
        samples if source_rate == rate else soxr.resample(samples, source_rate, rate)
    )
    return resampled


def mono_pieces(audio: AudioFile, rate: int, seconds: int) -> Iterator[Floats]:
    """Pieces of `seconds` at `rate`. The last may be shorter."""
    size, waiting, frames = seconds * audio.sample_rate, list[Floats](), 0
    for stages, count in each_second(audio, _UNUSED_FRONT_END, _BLOCK_FRAMES):
        waiting.append(stages.samples[:count].copy())
        frames += count
        while frames >= size:
            joined = np.concatenate(waiting)
            yield resample(joined[:size], audio.sample_rate, rate)
            waiting, frames = [joined[size:]], frames - size
    if frames:
        yield resample(np.concatenate(waiting), audio.sample_rate, rate)
