"""Makes the bundled clip from nothing: `python -m train.augment.demo_clip edge/demo.opus`.

Its parts are speech, music, a storm, speech over music and silence. The voice is espeak-ng.
"""

from __future__ import annotations

import io
import subprocess
import sys
import wave

import av
import numpy as np
import soxr
from numpy.typing import NDArray
from scipy import signal

Samples = NDArray[np.float64]
RATE = 48_000
PART_SECONDS = 8
_LINES = (
    "Good evening. Tonight a storm is moving in from the coast, and the harbour has been closed "
    "until the wind drops again. First, though, here is a little music for you.",
    "The rain has passed, and the boats are going out again this morning. "
    "We will be back after the break with the weather for the rest of the week.",
)
_CHORDS = ((48, 55, 60, 64), (45, 52, 57, 60), (41, 48, 57, 60), (43, 50, 55, 59))  # MIDI notes
_MELODY = (76, 74, 72, 67, 72, 76, 69, 72, 77, 76, 72, 69, 74, 71, 67, 71)


def _part(samples: Samples) -> Samples:
    """Cut or padded to length, at -24 dBFS."""
    fitted = np.pad(samples, (0, PART_SECONDS * RATE))[: PART_SECONDS * RATE]
    levelled: Samples = fitted * 10 ** (-24 / 20) / fitted.std()
    return levelled


def _speech(line: str) -> Samples:
    spoken = subprocess.run(
        ["espeak-ng", "--stdout", "-s", "165", line], capture_output=True, check=True
    )
    with wave.open(io.BytesIO(spoken.stdout)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16).astype(float)
        return _part(soxr.resample(samples, file.getframerate(), RATE))


def _music(random: np.random.Generator) -> Samples:
    """Plucked arpeggios, a melody and a hi-hat, at 120 beats a minute."""
    out, time = np.zeros((PART_SECONDS + 2) * RATE), np.arange(2 * RATE) / RATE

    def pluck(note: int) -> Samples:
        hz, partials = 440 * 2 ** ((note - 69) / 12), np.arange(1, 11)[:, None]
        decay = np.exp(-(1.5 + partials) * time) * np.minimum(time / 0.004, 1)
        tone: Samples = (np.sin(2 * np.pi * hz * partials * time) * decay / partials).sum(axis=0)
        return tone

    for eighth in range(4 * PART_SECONDS):
        sound = pluck(_CHORDS[eighth // 8][eighth % 4])
        sound += 0.1 * np.diff(random.standard_normal(len(time) + 1)) * np.exp(-60 * time)
        if eighth % 2 == 0:
            sound += 0.8 * pluck(_MELODY[eighth // 2])
        out[eighth * RATE // 4 :][: len(sound)] += sound
    return _part(out)


def _storm(random: np.random.Generator) -> Samples:
    """Rain, drops and two rolls of thunder."""
    time = np.arange(PART_SECONDS * RATE) / RATE

    def filtered(samples: Samples, low_hz: float, high_hz: float) -> Samples:
        band: Samples = signal.sosfilt(
            signal.butter(1, (low_hz, high_hz), "band", fs=RATE, output="sos"), samples
        )
        return band / float(band.std())

    rain, thunder, drops = random.standard_normal((3, len(time)))
    rolls = sum(
        np.maximum(time - start, 0) * np.exp(-1.8 * np.abs(time - start)) for start in (1, 4.5)
    )
    drops *= random.random(len(time)) < 0.001
    return _part(
        filtered(rain, 400, 6_000)
        + filtered(drops, 900, 4_000)
        + 15 * rolls * filtered(thunder, 30, 150)
    )


def write_clip(path: str) -> None:
    random = np.random.default_rng(0)
    music = _music(random)
    parts = [
        _speech(_LINES[0]),
        music,
        _storm(random),
        _speech(_LINES[1]) + 0.3 * music,
        np.zeros(2 * RATE),
    ]
    frame = av.AudioFrame.from_ndarray(np.concatenate(parts, dtype=np.float32)[None], "flt", "mono")
    frame.sample_rate = RATE
    with av.open(path, "w") as container:
        track = container.add_stream("libopus", RATE, layout="mono")
        track.bit_rate = 32_000
        container.mux(track.encode(frame) + track.encode(None))


if __name__ == "__main__":
    write_clip(sys.argv[1])
