"""The device's own kernels, called on arrays, so that training cannot drift from it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soxr
from numpy.typing import NDArray

from edge import abi
from edge.decode import open_audio, reading
from edge.description import FrontEnd
from edge.library import kernels
from edge.model import place
from edge.program import pack, round_up
from edge.stages import Stages

Floats = NDArray[np.float32]
RATE = 16_000  # all training audio is brought to this, so bandwidth cannot give the class away


class Extractor:
    """Not for two threads at once."""

    def __init__(self, front_end: FrontEnd) -> None:
        self.front_end = front_end
        self._program = place(pack(front_end))
        self._stages = Stages(self._program, RATE, 1)
        self._padded_frames = round_up(front_end.frames, abi.BLOCK_LANES)

    def band_energies(self, samples: Floats) -> Floats:
        """[frame, band] for mono audio at `RATE`."""
        front_end = self.front_end
        frames, hop = front_end.frames, front_end.hop_seconds * RATE
        count = max(int((len(samples) - front_end.window_seconds * RATE) / hop) + 1, 0)
        # The kernel reads whole seconds. Filling with the mean keeps its DC estimate right.
        filling = np.full(2 * RATE, samples.mean() if count else 0)
        padded = np.concatenate([samples, filling], dtype=np.float32)
        out = np.empty((-(-count // frames), front_end.bands, self._padded_frames), np.float32)
        for index, block in enumerate(out):
            second = padded[round(index * frames * hop) :]
            kernels.edge_band_energies(self._stages.address, second.ctypes.data, block.ctypes.data)
        return out[:, :, :frames].transpose(0, 2, 1).reshape(-1, front_end.bands)[:count]

    def features(self, energies: Floats) -> Floats:
        """[second, frame, band] energies → features as [second, band, time, channel]."""
        seconds, frames, bands = energies.shape
        source = np.ones((seconds, bands, self._padded_frames), np.float32)
        source[:, :, :frames] = energies.transpose(0, 2, 1)
        out = np.empty((seconds, *self.front_end.shape), np.float32)
        kernels.edge_finish_features(self._program, source.ctypes.data, out.ctypes.data, seconds)
        return out

    def read(self, path: Path, piece_seconds: int) -> Iterator[Floats]:
        """A file as mono pieces at `RATE`, mixed down as the device does."""
        with reading(path), open_audio(path) as audio:
            stages = Stages(self._program, audio.sample_rate, audio.channels, layout=audio.layout)
            seconds: list[Floats] = []

            def piece() -> Floats:
                resampled: Floats = soxr.resample(
                    np.concatenate(seconds), stages.working_rate, RATE
                )
                seconds.clear()
                return resampled

            for chunk in audio.chunks():
                for _ in stages.seconds(chunk):
                    seconds.append(stages.samples.copy())
                    stages.decide()
                    if len(seconds) == piece_seconds:
                        yield piece()
            if waiting := stages.state.position:
                silence = np.zeros((audio.sample_rate - waiting, audio.channels), np.int16)
                for _ in stages.seconds(silence):
                    seconds.append(stages.samples[: waiting >> stages.state.halvings])
            if seconds:
                yield piece()
