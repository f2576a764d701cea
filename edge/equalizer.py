"""An equaliser that follows what is playing."""

from __future__ import annotations

import ctypes
import os
from _thread import allocate_lock

from edge.errors import EdgeError, unknown_name
from edge.loading import load
from edge.model import Model
from edge.native import abi
from edge.native.library import aligned_memory, kernels, untyped
from edge.pcm import FrameReader, checked_address, checked_format, kernel_error, window_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from edge.pcm import Pcm


class Equalizer:
    """Classifies one source of audio, and cross-fades to the preset of each mode.

    `presets` is a TOML file like the one that `edge presets` prints. The other options are those
    of `Model.stream`. Until the first second with sound has been classified, nothing is filtered.
    """

    latency_frames = abi.EQUALIZER_LATENCY_FRAMES  # by which the output trails the input

    def __init__(
        self,
        sample_rate: int,
        channels: int = 1,
        *,
        model: Model | None = None,
        presets: str | os.PathLike[str] | None = None,
        sample_format: str = "s16le",
        layout: str | Sequence[str] = "wav",
        hold_seconds: float = abi.DEFAULT_HOLD_SECONDS,
    ) -> None:
        from edge.presets import read_presets

        self._sample_rate, self._channels = sample_rate, channels = checked_format(
            sample_rate, channels
        )
        filters, fade_seconds = read_presets(presets)
        self._reader = FrameReader(channels, sample_format)
        model = model or load()
        if model.task != "genre":
            raise EdgeError(f"{model.name}: it is a tagger, and an equaliser follows the genre")
        self._stream = model.stream(sample_rate, channels, layout=layout, hold_seconds=hold_seconds)
        size = kernels.edge_equalizer_size(channels)
        self._memory = aligned_memory(size)
        table = (abi.Filter * len(filters))(*filters)
        status = kernels.edge_equalizer_init(
            self._memory, size, sample_rate, channels, table, len(filters), fade_seconds
        )
        if status < 0:
            raise kernel_error(status)
        self._equalize = untyped(kernels.edge_equalize)
        self._heard, self._position = abi.SILENCE, 0
        self._lock = allocate_lock()

    @property
    def mode(self) -> str | None:
        """The classifier's mode, or None before any sound."""
        return None if self._heard == abi.SILENCE else abi.CLASSES[self._heard]

    def process(self, pcm: Pcm, mode: str | None = None) -> Any:
        """Take what `Stream.push` takes, and return as many frames in the same form.

        A `mode` given here overrides the classifier for this chunk.
        """
        if mode is not None and mode not in abi.CLASSES:
            raise unknown_name("mode", mode, abi.CLASSES)
        with self._lock:
            data, frames, sample_format, remainder = self._reader.read(pcm)
            frame_bytes = self._channels * abi.SAMPLE_BYTES[sample_format]
            out = bytearray(frames * frame_bytes)
            if self._position + frames <= self._sample_rate:
                self._step(data, window_on(out), frames, sample_format, mode)
            else:  # a second at a time, so that the result is the same for any chunks
                source = checked_address(data, frames, self._channels, sample_format)
                starts, done = (source, ctypes.addressof(window_on(out))), 0
                while count := min(frames - done, self._sample_rate - self._position):
                    read, write = (ctypes.c_void_p(at + done * frame_bytes) for at in starts)
                    self._step(read, write, count, sample_format, mode)
                    done += count
            self._reader.remainder = remainder
        return _in_the_form_of(pcm, out)

    def _step(self, data: Any, out: Any, frames: int, sample_format: int, mode: str | None) -> None:
        """Within one second. The stream goes first, since it refuses what is not audio."""
        decisions = self._stream.push_memory(data, frames, sample_format)
        chosen = self._heard if mode is None else abi.CLASSES.index(mode)
        self._equalize(self._memory, data, out, frames, sample_format, chosen)
        if decisions and decisions[0].label != "silence":
            self._heard = abi.CLASSES.index(decisions[0].mode)
        self._position = (self._position + frames) % self._sample_rate


def _in_the_form_of(pcm: Pcm, out: bytearray) -> Any:
    view = memoryview(pcm)
    if hasattr(pcm, "dtype") and view.format != "B":
        import numpy as np

        stored = np.float32 if pcm.dtype.kind == "f" else pcm.dtype
        return np.frombuffer(out, stored).reshape(pcm.shape).astype(pcm.dtype, copy=False)
    return type(pcm)(pcm.typecode, out) if hasattr(pcm, "typecode") else bytes(out)
