"""Labelled programmes mixed on the fly from tapes of band powers.

Powers of unrelated sounds add, so mixing here is close to mixing waveforms, at a tenth of the cost.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import NDArray

from edge.abi import CLASS_COUNT
from train.front_end import Extractor, Floats
from train.singing import Doubles
from train.tapes import Packed, Tape

# What a segment can lead with: the classes, sung speech, and speech inside loud music, as in rap.
SPEECH, MUSIC, EFFECT, SONG, RAP = range(5)
_LABELS = np.array([SPEECH, MUSIC, EFFECT, MUSIC, MUSIC])
_PAUSE_POWER = 10 ** (-20 / 10)  # a second this far under its segment is a pause
_TRACE_DB = -25  # a bed quieter than this does not count as present


@dataclass(frozen=True)
class Bed:
    """A second sound that may lie under a foreground."""

    under: int
    sound: int
    chance: float
    min_gain_db: float
    max_gain_db: float


@dataclass(frozen=True)
class Mixing:
    min_seconds: float
    max_seconds: float
    beds: tuple[Bed, ...] = ()
    augmented: bool = False
    aligned_chance: float = 1.0  # of a segment ending on a whole second
    leads: tuple[float, ...] = (1, 1, 1, 0, 0)  # the odds of each


TRAINING_BEDS = (
    Bed(SPEECH, MUSIC, 0.45, -22, -2),
    Bed(SPEECH, EFFECT, 0.30, -25, -2),
    Bed(SPEECH, SPEECH, 0.05, -15, 0),
    Bed(MUSIC, MUSIC, 0.08, -15, 0),
    Bed(MUSIC, EFFECT, 0.12, -28, -8),
    Bed(EFFECT, EFFECT, 0.35, -20, 0),
    Bed(EFFECT, MUSIC, 0.04, -22, -12),
    Bed(SONG, MUSIC, 0.65, -16, 3),
    Bed(SONG, SONG, 0.1, -10, 0),
    Bed(RAP, MUSIC, 1.0, 2, 9),
)
VALIDATION_BEDS = (Bed(SPEECH, MUSIC, 0.5, -18, -7), Bed(SPEECH, EFFECT, 0.25, -18, -7))


@dataclass(frozen=True)
class Programme:
    features: Floats  # [second, band, time, channel]
    foreground: NDArray[np.int64]
    present: NDArray[np.bool_]  # [second, class]
    audible: NDArray[np.bool_]  # the foreground itself is not pausing
    scored: NDArray[np.bool_]  # the whole mixture is not pausing


@numba.njit(fastmath=True)  # type: ignore[untyped-decorator]
def _play(
    out: Floats,
    power: Floats,
    tape: Packed,
    spans: NDArray[np.int64],
    tempos: Floats,
    curves: Floats,
    steady: bool,
) -> None:
    """Add each span (first frame, frames, place on the tape) to `out`, and its level to `power`.

    A curve is a gain for each band, and its mean is the level that the span gets: exactly if
    `steady`, or else against the level of its whole piece, so that pauses stay quiet.
    """
    bands = out.shape[1]
    bits = np.empty(bands, np.uint32)
    frame = bits.view(np.float32)
    for index, (first, length, place) in enumerate(spans):
        curve = curves[index]
        shaped = np.empty((length, bands), np.float32)
        plain_sum = shaped_sum = np.float32(1e-12)
        for step in range(length):
            source = tape[(place + int(step * tempos[index])) % len(tape)]
            for band in range(bands):
                bits[band] = np.uint32(source[band]) << np.uint32(16)
            for band in range(bands):
                shaped[step, band] = frame[band] * curve[band]
                plain_sum += frame[band]
                shaped_sum += shaped[step, band]
        gain = (
            (min(np.float32(length), 30 * plain_sum) if steady else plain_sum)
            / shaped_sum
            * curve.mean()
        )
        for step in range(length):
            level = np.float32(0)
            for band in range(bands):
                out[first + step, band] += gain * shaped[step, band]
                level += gain * shaped[step, band]
            power[first + step] += level


@numba.njit(fastmath=True)  # type: ignore[untyped-decorator]
def _transmit(
    mix: Floats,
    ends: NDArray[np.int64],
    channels: Floats,
    curves: Floats,
    hiss: Floats,
    grain: Floats,
) -> None:
    """Pass each segment through an echo, a compressor, a noise floor and a filter."""
    bands, first = mix.shape[1], 0
    for index, end in enumerate(ends):
        echo, decay, squeeze, release, place = channels[index]
        tail, envelope = np.zeros(bands, np.float32), np.float32(1)
        for step in range(first, end):
            row, noise = mix[step], grain[(int(place) + step) % len(grain)]
            envelope = max(row.sum(), release * envelope, np.float32(1e-3))
            gain = envelope**-squeeze
            for band in range(bands):
                heard = row[band] + (echo * tail[band] + hiss[index, band]) * noise[band]
                tail[band] = decay * tail[band] + (1 - decay) * row[band]
                row[band] = heard * gain * curves[index, band]
        first = end


class Mixer:
    def __init__(
        self, tapes: Sequence[Tape], extractor: Extractor, sung: Tape | None = None
    ) -> None:
        self._tapes = [*tapes, sung or tapes[MUSIC], tapes[SPEECH]]
        self._extractor = extractor
        front_end = extractor.front_end
        self._frames = front_end.frames
        self._centres_hz = np.array(front_end.band_edges_hz[1:-1])
        self._axis = np.linspace(0, 1, front_end.bands)
        # The power of noise in a band that spans k independent bins is gamma distributed.
        spans = np.maximum(np.gradient(self._centres_hz) * front_end.window_seconds, 1.2)
        grain = np.random.default_rng(0).gamma(spans, 1 / spans, (9973, front_end.bands))
        self._grain = grain.astype(np.float32)

    def _segment_ends(
        self, random: np.random.Generator, seconds: int, mixing: Mixing
    ) -> NDArray[np.int64]:
        count = int(seconds / mixing.min_seconds) + 1
        lengths = np.exp(
            random.uniform(np.log(mixing.min_seconds), np.log(mixing.max_seconds), count)
        )
        ends = np.cumsum(lengths)
        ends = np.where(random.random(count) < mixing.aligned_chance, ends.round(), ends)
        frames = np.rint(ends * self._frames).astype(np.int64)
        return np.unique(frames.clip(1, seconds * self._frames))

    def _equaliser_db(self, random: np.random.Generator, count: int, depth_db: float) -> Doubles:
        """Smooth random curves: a tilt and a few ripples."""
        orders = np.arange(1, 7)
        amplitudes = random.normal(0, depth_db, (count, len(orders))) / orders
        curves: Doubles = amplitudes @ np.cos(np.pi * np.outer(orders, self._axis))
        return curves

    def _band_limits(self, random: np.random.Generator, count: int) -> Floats:
        def cutoffs(chance: float, low: float, high: float, otherwise: float) -> Floats:
            drawn = np.exp(random.uniform(np.log(low), np.log(high), count))
            return np.where(random.random(count) < chance, drawn, otherwise)[:, None]

        low_pass = (self._centres_hz / cutoffs(0.25, 3_000, 7_500, 1e5)) ** random.uniform(
            6, 40, (count, 1)
        )
        high_pass = (cutoffs(0.3, 60, 400, 1) / self._centres_hz) ** random.uniform(
            2, 8, (count, 1)
        )
        limits: Floats = 1 / (1 + low_pass) / (1 + high_pass)
        return limits

    def _add(
        self,
        random: np.random.Generator,
        mix: Floats,
        power: Floats,
        sound: int,
        spans: NDArray[np.int64],
        gains_db: Floats,
        augmented: bool,
    ) -> None:
        """Fill each span (first frame, frames) from a random place on the sound's tape."""
        tape, count = self._tapes[sound], len(spans)
        places = tape.draw_places(random, spans[:, 1])
        varied = augmented & (random.random(count) < 0.4)
        tempos = np.where(varied, np.exp(random.uniform(-0.2, 0.2, count)), 1).astype(np.float32)
        curves = 10 ** (self._equaliser_db(random, count, 5.0 * augmented) / 10)
        curves *= 10 ** (gains_db[:, None] / 10) / curves.mean(axis=1, keepdims=True)
        _play(
            mix,
            power,
            tape.energies,
            np.column_stack([spans, places]),
            tempos,
            curves.astype(np.float32),
            augmented and sound == MUSIC,
        )

    def _degrade(self, random: np.random.Generator, mix: Floats, ends: NDArray[np.int64]) -> None:
        count = len(ends)

        def sometimes(chance: float, low: float, high: float) -> Doubles:
            return random.uniform(low, high, count) * (random.random(count) < chance)

        echo, decay = sometimes(0.15, 0.02, 0.6), random.uniform(0.4, 0.88, count)
        squeeze, release = sometimes(0.3, 0.2, 0.8), random.uniform(0.6, 0.98, count)
        channels = np.column_stack(
            [echo, decay, squeeze, release, random.integers(9973, size=count)]
        )
        hiss = 10 ** (self._equaliser_db(random, count, 7.0) / 10)
        hiss_db = np.where(random.random(count) < 0.4, random.uniform(-50, -20, count), -100)
        hiss *= 10 ** (hiss_db[:, None] / 10) / hiss.sum(axis=1, keepdims=True)
        # Narrow bands catch a little more or less at each sample rate, and training has only one.
        ripple_db = random.normal(0, 0.6, (count, len(self._axis))) * (1 - self._axis) ** 2
        gains_db = random.uniform(-8, 8, (count, 1)) + ripple_db
        curves = self._band_limits(random, count) * 10 ** (gains_db / 10)
        _transmit(
            mix, ends, *(np.float32(values) for values in (channels, curves, hiss)), self._grain
        )

    def draw(self, random: np.random.Generator, seconds: int, mixing: Mixing) -> Programme:
        ends = self._segment_ends(random, seconds, mixing)
        lengths = np.diff(ends, prepend=0)
        spans = np.column_stack([ends - lengths, lengths])
        leads = random.choice(len(_LABELS), len(ends), p=np.divide(mixing.leads, sum(mixing.leads)))
        labels = _LABELS[leads]
        mix = np.zeros((ends[-1], len(self._axis)), np.float32)
        lead_power, bed_power = np.zeros((2, ends[-1]), np.float32)
        present = labels[:, None] == np.arange(CLASS_COUNT)
        for sound in np.unique(leads):
            chosen = spans[leads == sound]
            gains_db = np.zeros(len(chosen), np.float32)
            self._add(random, mix, lead_power, sound, chosen, gains_db, mixing.augmented)
        for bed in mixing.beds:
            at = np.flatnonzero((leads == bed.under) & (random.random(len(ends)) < bed.chance))
            gains_db = random.uniform(bed.min_gain_db, bed.max_gain_db, len(at)).astype(np.float32)
            label = _LABELS[bed.sound]
            power = lead_power if label == _LABELS[bed.under] else bed_power
            self._add(random, mix, power, bed.sound, spans[at], gains_db, mixing.augmented)
            present[at[gains_db > _TRACE_DB], label] = True
        if mixing.augmented:
            self._degrade(random, mix, ends)

        # A second belongs to the segment that covers its middle.
        owners = ends.searchsorted((np.arange(seconds) + 0.5) * self._frames, side="right")
        lead, beds = (power.reshape(seconds, -1).mean(axis=1) for power in (lead_power, bed_power))
        features = self._extractor.features(mix.reshape(seconds, self._frames, -1))
        audible = lead > np.maximum(_PAUSE_POWER, 0.3 * beds)
        return Programme(
            features, labels[owners], present[owners], audible, lead + beds > _PAUSE_POWER
        )
