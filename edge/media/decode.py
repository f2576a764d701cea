"""Media files → chunks of PCM, in constant memory."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.audio.stream import AudioStream
from numpy.typing import NDArray

from edge.errors import EdgeError, naming
from edge.layouts import ROLES
from edge.native.abi import FORMAT_CODES
from edge.native.library import kernels
from edge.pcm import checked_format
from edge.system.messages import warn
from edge.system.stopping import raise_if_stopped

_CHUNK_SAMPLES = 1 << 17
_FLOATS = FORMAT_CODES["f32le"]
_GAP_SECONDS = 0.05  # less than this is a container rounding its timestamps
_SPLICE_SECONDS = 600.0  # more than this is a clock that jumped, not lost audio


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn any failure to read this file into one line that names it."""
    with naming(path):
        try:
            yield
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            raise EdgeError(f"it cannot be read as audio ({error.strerror})") from error


def _choose_track(container: Any, track: int | None) -> AudioStream:
    tracks: list[AudioStream] = list(container.streams.audio)
    if not tracks:
        raise EdgeError("it has no audio")
    if track is None:  # as a player does: the one flagged as default, or else the first
        default = av.stream.Disposition.default
        return next((found for found in tracks if found.disposition & default), tracks[0])
    if not 1 <= track <= len(tracks):
        raise EdgeError(f"it has no audio track {track}; its tracks are 1 to {len(tracks)}")
    return tracks[track - 1]


class AudioFile:
    """One audio track, in the rate and layout that it starts with.

    Later formats are converted to that one, and lost audio becomes silence, so times stay true.
    """

    def __init__(self, container: Any, track: int | None) -> None:
        self._container, self._track = container, _choose_track(container, track)
        if self._track.codec_context is None:
            raise EdgeError("its audio codec is not supported")
        self.damage_at: float | None = None  # seconds
        self._time = 0.0
        self._frames = self._decoded()
        self._first = next(self._frames, None)
        if self._first is None and self.damage_at is not None:
            raise EdgeError("none of its audio can be decoded")
        source: Any = self._first or self._track.codec_context
        self._layout = source.layout
        self.sample_rate, self.channels = checked_format(
            source.sample_rate, source.layout.nb_channels
        )
        names = [channel.name for channel in source.layout.channels]
        self.layout = ",".join(names) if all(name in ROLES for name in names) else "wav"
        self._format = "s16" if source.format and source.format.name.startswith("s16") else "flt"
        self.dtype = np.int16 if self._format == "s16" else np.float32

    @property
    def named_layout(self) -> str:
        """The layout for an encoder: FFmpeg's usual one where the file gives only a count."""
        return (
            f"{self.channels}c"
            if self.layout == "wav" and self.channels <= 8
            else self._layout.name
        )

    def report_damage(self, name: str) -> None:
        if self.damage_at is not None:
            warn(f"{name}: damaged audio, first near {self.damage_at:.1f} s; gaps count as silence")

    def _note_damage(self) -> None:
        if self.damage_at is None:
            self.damage_at = self._time

    def _decoded(self) -> Iterator[av.AudioFrame]:
        try:
            for packet in self._container.demux(self._track):
                if packet.is_corrupt:
                    self._note_damage()
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    self._note_damage()
        except (av.InvalidDataError, av.EOFError):
            self._note_damage()

    def _batches(self) -> Iterator[av.AudioFrame | float]:
        """Frames joined into long ones of a single format, and the seconds of each gap."""
        clock, fifo = float(self._track.time_base or 0), av.AudioFifo()
        origin = None  # the timestamp of time 0
        for frame in chain([self._first] if self._first else [], self._frames):
            if (pts := frame.pts) is not None:
                gap = math.inf if origin is None else pts * clock - origin - self._time
                if not -1.0 < gap < _SPLICE_SECONDS:
                    origin = pts * clock - self._time
                elif gap > _GAP_SECONDS:
                    yield from fifo.read_many(_CHUNK_SAMPLES, partial=True)
                    self._note_damage()
                    self._time += gap
                    yield gap
                frame.pts = None
            self._time += frame.samples / frame.sample_rate
            try:
                fifo.write(frame)
            except ValueError:  # another format; asking each frame for its own is far slower
                yield from fifo.read_many(_CHUNK_SAMPLES, partial=True)
                fifo = av.AudioFifo()
                fifo.write(frame)
            if fifo.samples >= _CHUNK_SAMPLES:
                yield from fifo.read_many(_CHUNK_SAMPLES)
        yield from fifo.read_many(_CHUNK_SAMPLES, partial=True)

    def _array(self, frame: av.AudioFrame) -> NDArray[Any]:
        flat = np.frombuffer(memoryview(frame.planes[0]), self.dtype, frame.samples * self.channels)
        samples: NDArray[Any] = flat.reshape(-1, self.channels)
        compressed = self._format == "flt" and not self._track.codec_context.name.startswith("pcm")
        if compressed and kernels.edge_check(samples.ctypes.data, samples.size, 1, _FLOATS) < 0:
            self._note_damage()  # a damaged packet can decode to anything
            samples = np.nan_to_num(samples).clip(-1, 1)
        return samples

    def chunks(self) -> Iterator[NDArray[Any]]:
        """int16 or float32 arrays shaped [frames, channels]."""
        converter, current = av.AudioResampler(), None
        for batch in self._batches():
            raise_if_stopped()
            if isinstance(batch, float):
                frames = round(batch * self.sample_rate)
                for start in range(0, frames, _CHUNK_SAMPLES):
                    yield np.zeros((min(_CHUNK_SAMPLES, frames - start), self.channels), self.dtype)
                continue
            kind = (batch.sample_rate, batch.layout.name, batch.format.name)
            if kind != current:
                yield from map(self._array, converter.resample(None))
                converter = av.AudioResampler(self._format, self._layout, self.sample_rate)
                current = kind
            batch.pts = None
            yield from map(self._array, converter.resample(batch))
        yield from map(self._array, converter.resample(None))


@contextmanager
def open_audio(path: str | os.PathLike[str], track: int | None = None) -> Iterator[AudioFile]:
    """`track` counts audio tracks from 1. Use it inside `reading` for one-line errors."""
    # A name is always a local file, and no playlist may lead anywhere else.
    local = {"protocol_whitelist": "file"}
    name = f"file:{Path(path)}"
    with av.open(name, container_options=local, metadata_errors="replace") as container:
        yield AudioFile(container, track)
