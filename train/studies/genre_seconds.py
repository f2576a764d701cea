"""Recordings → the two descriptions of a second that Yun et al. (2016) compare."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, signal

from edge.arrays import Floats
from edge.errors import require
from edge.native.abi import CLASSES
from train.data.clips import Clip
from train.data.features import RATE, Extractor, first_piece, read_pieces
from train.evaluation.genre import Second
from train.fitting.architectures import PAPER

_FRONT_END = PAPER.front_end
_FRAME_SAMPLES = RATE // _FRONT_END.frames  # the paper's 23 ms
_CLIP_SECONDS = 60  # at most, so that one long recording cannot be a whole class
_LEAST_SECONDS = 10
_PAUSE_DB, _SILENCE_DB = 20, -65
_ROLL_OFF = 0.85
# Collections store each class at a rate of its own, so all get one steep limit below any of them.
_BAND_LIMIT = signal.ellip(10, 0.1, 80, _FRONT_END.highest_hz, fs=RATE, output="sos")


@dataclass(frozen=True)
class Seconds:
    statistics: Floats  # [second, 46], for the DNN
    conventional: Floats  # [second, 19], for the GMM
    labels: NDArray[np.int64]
    groups: NDArray[np.str_]

    def __getitem__(self, chosen: Any) -> Seconds:
        return Seconds(*(values[chosen] for values in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence[Seconds]) -> Seconds:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))


def conventional_values(seconds: Floats, energies: Floats) -> Floats:
    """[second, sample] and [second, frame, band] → the baseline's 19 values.

    They are the means, then the variances, of MFCC 1 to 5, the centroid, the roll-off, the flux and
    the zero crossings; then the share of frames with less than the mean RMS (Tzanetakis and Cook).
    """
    frames = seconds[:, : _FRONT_END.frames * _FRAME_SAMPLES].reshape(
        len(seconds), _FRONT_END.frames, _FRAME_SAMPLES
    )
    cepstra = fft.dct(np.log(energies + _FRONT_END.floor))[:, :, 1:6] / 2
    window = signal.get_window("hamming", _FRAME_SAMPLES).astype(np.float32)
    magnitudes = np.abs(fft.rfft(frames * window)) + 1e-12
    shares = magnitudes / magnitudes.sum(axis=2, keepdims=True)
    hz = fft.rfftfreq(_FRAME_SAMPLES, 1 / RATE)
    tracks = [
        *cepstra.transpose(2, 0, 1),
        shares @ hz,
        hz[(shares.cumsum(axis=2) >= _ROLL_OFF).argmax(axis=2)],
        (np.diff(shares, axis=1) ** 2).sum(axis=2),
        np.diff(frames < 0).sum(axis=2),
    ]
    levels = np.sqrt((frames**2).mean(axis=2))
    low_energy = (levels < levels.mean(axis=1, keepdims=True)).mean(axis=1)
    moments = [moment(track, axis=1) for moment in (np.mean, np.var) for track in tracks]
    return np.column_stack([*moments, low_energy]).astype(np.float32)


def describe(seconds: Floats, labels: Sequence[int], group: str) -> Seconds:
    extractor = Extractor(_FRONT_END)
    limited = signal.sosfilt(_BAND_LIMIT, seconds).astype(np.float32)
    energies = np.array([extractor.band_energies(second) for second in limited])
    statistics = extractor.features(energies).reshape(len(seconds), -1)
    groups = np.full(len(seconds), group)
    return Seconds(statistics, conventional_values(limited, energies), np.array(labels), groups)


def _whole_seconds(samples: Floats) -> Floats:
    return samples[: len(samples) // RATE * RATE].reshape(-1, RATE)


def draw_seconds(clips: Sequence[Clip], wanted: int, seed: int) -> Seconds:
    """As many seconds of each class, `wanted` at most, from whole recordings in a random order.

    So a second has its neighbours beside it, as in the paper's recordings. Pauses are left out.
    """
    classes = []
    for label, name in enumerate(CLASSES):
        own, parts, count = [clip for clip in clips if clip.label == name], [], 0
        for index in np.random.default_rng([seed, label]).permutation(len(own)):
            seconds = _whole_seconds(first_piece(own[index], RATE, _CLIP_SECONDS))
            levels_db = 10 * np.log10(seconds.var(axis=1) + 1e-20)
            floor_db = max(levels_db.max(initial=_SILENCE_DB) - _PAUSE_DB, _SILENCE_DB)
            if len(sounding := seconds[levels_db > floor_db]):
                parts.append(describe(sounding, [label] * len(sounding), own[index].group))
            if (count := count + len(sounding)) >= wanted:
                break
        require(
            count >= _LEAST_SECONDS,
            f"each class needs {_LEAST_SECONDS} whole seconds with sound, and {name} has {count}",
        )
        classes.append(Seconds.join(parts))
    count = min(wanted, *(len(seconds.labels) for seconds in classes))
    return Seconds.join([seconds[:count] for seconds in classes])


def programme_seconds(audio: Path, table: Sequence[Second]) -> Seconds:
    """The scored seconds among these rows of a programme's table."""
    labels = {second.index: CLASSES.index(second.label) for second in table if second.scored}
    pieces = read_pieces(Clip(audio, "", ""), RATE, _CLIP_SECONDS)
    parts = []
    for minute, piece in enumerate(islice(pieces, max(labels) // _CLIP_SECONDS + 1)):
        seconds = _whole_seconds(np.pad(piece, (0, -len(piece) % RATE)))
        own = {at: labels.get(minute * _CLIP_SECONDS + at) for at in range(len(seconds))}
        if scored := {at: label for at, label in own.items() if label is not None}:
            parts.append(describe(seconds[list(scored)], list(scored.values()), audio.name))
    return Seconds.join(parts)
