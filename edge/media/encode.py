"""Chunks of PCM → an audio file that keeps their timing and the place of each channel."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np

from edge.arrays import Array, Floats
from edge.errors import EdgeError, require, unknown_name
from edge.media.placing import place, without_lfe

_BITS_A_CHANNEL = 96_000  # for the lossy codecs
_AIFF_BYTES = 2**32 - 4_096


@dataclass(frozen=True)
class Kind:
    """What an ending stands for."""

    muxer: str
    codec: str
    wide_codec: str = ""  # for a source of more than 16 bits
    layouts: Sequence[str] | None = None  # that players read back as written; None for any
    takes_a_count: bool = False  # of channels that have no places
    delay: int = 0  # of the codec in samples, where the container cannot state it
    most_bytes: float = np.inf


_OPUS = ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1")
_AAC = ("mono", "stereo", "3.0", "4.0", "5.0", "5.1", "7.1")
_AC3 = "mono stereo 2.1 3.0 3.0(back) 3.1 4.0 quad(side) 4.1 5.0(side) 5.1(side)".split()
_KINDS = {
    ".wav": Kind("wav", "pcm_s16le", "pcm_s24le", takes_a_count=True),
    ".aiff": Kind("aiff", "pcm_s16be", "pcm_s24be", takes_a_count=True, most_bytes=_AIFF_BYTES),
    ".flac": Kind("flac", "flac"),
    **dict.fromkeys((".mka", ".mkv"), Kind("matroska", "flac")),
    **{f".{name}": Kind(name, "libopus", "", _OPUS, True) for name in ("opus", "ogg", "webm")},
    ".m4a": Kind("ipod", "aac", layouts=_AAC),
    ".aac": Kind("adts", "aac", layouts=_AAC, delay=1_024),
    ".mp4": Kind("mp4", "aac", layouts=_AAC),
    ".mp3": Kind("mp3", "libmp3lame", layouts=_OPUS[:2]),
    ".ac3": Kind("ac3", "ac3", layouts=_AC3, delay=256),
}


def kind_of(ending: str) -> Kind:
    if ending.lower() not in _KINDS:
        raise unknown_name("ending", ending, _KINDS)
    return _KINDS[ending.lower()]


class _Pending:
    """What a muxer wrote for a pipe. Python passes it on, since a signal can end its wait."""

    def __init__(self) -> None:
        self._blocks = list[bytes]()
        self.write = self._blocks.append

    def pass_to(self, pipe: BinaryIO) -> None:
        pipe.writelines(self._blocks)
        pipe.flush()
        self._blocks.clear()


class Encoder:
    def __init__(
        self,
        name: str,
        kind: Kind,
        rate: int,
        channels: int,
        names: Sequence[str] | None,
        is_short: bool,
    ) -> None:
        """`names` is None for channels with no stated places. Chunks are int16 if `is_short`."""
        self._name, self._kind, self._rate, self._is_short = name, kind, rate, is_short
        self._frame_bytes = channels * (2 if is_short else 3)
        self._channels = channels
        self._options = {"mapping_family": "1"} if kind.codec == "libopus" and channels > 2 else {}
        self._matrix: Floats | None = None
        if names is None and (channels <= 2 or not kind.takes_a_count):
            given, names = f"{channels} channels with no stated places", without_lfe(channels)
            given += "; give --layout, or"
        else:
            given = f"the channels {','.join(names or ())};"
        if names is not None and (placed := place(names, kind.layouts)):
            self._layout, matrix = placed
            if kind.muxer == "aiff" and av.AudioLayout(self._layout).name == "7.1":
                # Its tag for 7.1 has the sides first, and FFmpeg does not reorder for it.
                matrix = matrix[:, [0, 1, 2, 3, 6, 7, 4, 5]]
            self._matrix = None if np.array_equal(matrix, np.eye(channels)) else matrix
            return
        is_countable = kind.takes_a_count and (names is None or kind.layouts is None)
        require(is_countable, f"{name}: its codec cannot hold {given} try .wav")
        self._layout = f"{channels} channels"
        self._options = {"mapping_family": "255"} if self._options else {}

    def check_length(self, frames: float) -> None:
        fits = frames * self._frame_bytes <= self._kind.most_bytes
        require(fits, f"{self._name}: AIFF holds 4 GiB, which is too little; try .wav or .flac")

    def _frames(self, chunks: Iterable[Array], lead: int) -> Iterator[av.AudioFrame]:
        quiet = np.zeros((lead, self._channels), np.int16 if self._is_short else np.float32)
        written = 0
        for chunk in chain([quiet] if lead else [], chunks):
            self.check_length(written + len(chunk))
            if self._matrix is not None:
                chunk = (chunk @ self._matrix).astype(chunk.dtype)
            frame = av.AudioFrame.from_ndarray(
                chunk.reshape(1, -1), "s16" if self._is_short else "flt", self._layout
            )
            frame.sample_rate, frame.pts = self._rate, written
            written += len(chunk)
            yield frame

    def _add_track(self, container: av.container.OutputContainer) -> av.AudioStream:
        kind = self._kind
        codec = av.Codec(kind.codec if self._is_short else kind.wide_codec or kind.codec, "w")
        rates = codec.audio_rates or [self._rate]
        rate = min((rate for rate in rates if rate >= self._rate), default=max(rates))
        track = container.add_stream(codec.name, rate, self._options, layout=self._layout)
        assert isinstance(track, av.AudioStream)
        if codec.name == "flac" and not self._is_short:
            track.format = "s32"
        if not codec.lossless:
            track.bit_rate = _BITS_A_CHANNEL * track.layout.nb_channels
        return track

    def _mux(self, chunks: Iterable[Array], file: str | _Pending) -> Iterator[None]:
        """Pauses after each chunk."""
        with av.open(file, "w", self._kind.muxer, container_options={"rf64": "auto"}) as container:
            track = self._add_track(container)
            container.start_encoding()  # so that no audio still makes a file
            # Silence rounds the codec's delay up to a whole packet, which is then left out.
            is_early = bool(self._kind.delay)
            lead = (track.frame_size - self._kind.delay) * is_early * self._rate / track.rate
            for frame in chain(self._frames(chunks, round(lead)), [None]):
                for packet in track.encode(frame):
                    if not is_early:
                        container.mux(packet)
                    is_early = False
                yield

    def write(self, chunks: Iterable[Array], file: Path | BinaryIO) -> None:
        try:
            with ExitStack() as stack:
                if isinstance(file, Path) and file.is_fifo():
                    file = stack.enter_context(file.open("wb"))
                if isinstance(file, Path):
                    for _ in self._mux(chunks, f"file:{file}"):
                        pass
                    return
                pending = _Pending()
                for _ in chain(self._mux(chunks, pending), [None]):
                    pending.pass_to(file)
        except av.FFmpegError as error:
            refusal = "its codec refuses this audio's format; try .wav"
            cause = error.strerror if isinstance(error, OSError) else refusal
            raise EdgeError(f"{self._name}: {cause}") from error
