"""`edge equalize`: a file through the equaliser, sample for sample in time with its source."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from edge.equalizer import Equalizer
from edge.errors import EdgeError, naming, unknown_name
from edge.loading import load
from edge.media.decode import AudioFile, open_audio, reading
from edge.system.files import replacing, same_file

# ending: the codec for 16-bit sources, and for all others
_CODECS = {
    ".wav": ("pcm_s16le", "pcm_s24le"),
    ".aiff": ("pcm_s16be", "pcm_s24be"),
    **dict.fromkeys((".flac", ".mka", ".mkv"), ("flac", "flac")),
    **dict.fromkeys((".opus", ".ogg", ".webm"), ("libopus", "libopus")),
    **dict.fromkeys((".m4a", ".aac", ".mp4"), ("aac", "aac")),
    ".mp3": ("libmp3lame", "libmp3lame"),
    ".ac3": ("ac3", "ac3"),
}
_BITS_A_CHANNEL = 96_000  # for the lossy ones


def _equalized(audio: AudioFile, name: str, equalizer: Equalizer) -> Iterator[NDArray[Any]]:
    early = equalizer.latency_frames
    with reading(name):
        for chunk in chain(audio.chunks(), [np.zeros((early, audio.channels), audio.dtype)]):
            shaped = equalizer.process(chunk)[early:]
            early = max(early - len(chunk), 0)
            if len(shaped):
                yield shaped


def _encode(chunks: Iterator[NDArray[Any]], audio: AudioFile, path: Path) -> None:
    is_short = audio.dtype == np.int16
    codec = av.Codec(_CODECS[path.suffix.lower()][not is_short], "w")
    rates = codec.audio_rates or [audio.sample_rate]
    rate = min((rate for rate in rates if rate >= audio.sample_rate), default=max(rates))
    layout = audio.named_layout
    with av.open(f"file:{path}", "w", container_options={"rf64": "auto"}) as container:
        track = container.add_stream(codec.name, rate, layout=layout)
        assert isinstance(track, av.AudioStream)
        if codec.name == "flac" and not is_short:
            track.format = "s32"
        if not codec.lossless:
            track.bit_rate = _BITS_A_CHANNEL * audio.channels
        container.start_encoding()  # so that no audio still makes a file
        written = 0
        for chunk in chunks:
            frame = av.AudioFrame.from_ndarray(
                chunk.reshape(1, -1), "s16" if is_short else "flt", layout
            )
            frame.sample_rate, frame.pts = audio.sample_rate, written
            written += len(chunk)
            container.mux(track.encode(frame))
        container.mux(track.encode(None))


def equalize_file(options: argparse.Namespace) -> None:
    name, destination = options.source, Path(options.destination)
    with naming(destination):
        if same_file(destination, name):
            raise EdgeError("it is the input; choose another name")
        if destination.suffix.lower() not in _CODECS:
            raise unknown_name("ending", destination.suffix, _CODECS)
        if destination.exists() and destination.stat().st_size and not options.force:
            raise EdgeError("it exists; give --force to replace it")
    model = load(options.model, options.engine)
    with ExitStack() as stack:
        with reading(name):
            audio = stack.enter_context(open_audio(name, options.track))
        equalizer = Equalizer(
            audio.sample_rate,
            audio.channels,
            model=model,
            presets=options.presets,
            layout=audio.layout,
            hold_seconds=options.hold,
        )
        try:
            with replacing(destination) as partial:
                _encode(_equalized(audio, name, equalizer), audio, partial)
        except av.FFmpegError as error:
            cause = (
                error.strerror
                if isinstance(error, OSError)
                else "its codec refuses this audio's format; try .wav"
            )
            raise EdgeError(f"{destination}: {cause}") from error
    audio.report_damage(name)
