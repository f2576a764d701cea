"""A mixing desk for band powers, as [frame, band]: excerpts of tapes in, features out.

Powers of unrelated sounds add, so mixing here is close to mixing waveforms, at a tenth of the cost.
"""

from __future__ import annotations

import numba
import numpy as np
from numpy.typing import NDArray

from edge.arrays import Floats
from train.augment.singing import Doubles
from train.data.feature_cache import Packed
from train.data.features import Extractor


@numba.njit(fastmath=True)  # type: ignore[untyped-decorator]
def play(
    out: Floats,
    power: Floats,
    tape: Packed,
    spans: NDArray[np.int64],
    tempos: Floats,
    curves: Floats,
    band_sources: NDArray[np.int64],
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
                bits[band] = np.uint32(source[band_sources[index, band]]) << np.uint32(16)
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


def draw_tempos(random: np.random.Generator, count: int, chance: float) -> Floats:
    varied = random.random(count) < chance
    return np.where(varied, np.exp(random.uniform(-0.2, 0.2, count)), 1).astype(np.float32)


class Desk:
    def __init__(self, extractor: Extractor) -> None:
        self._extractor = extractor
        front_end = extractor.front_end
        self.frames = front_end.frames
        self._centres_hz = np.array(front_end.band_edges_hz[1:-1])
        self._axis = np.linspace(0, 1, front_end.bands)
        # The power of noise in a band that spans k independent bins is gamma distributed.
        spans = np.maximum(np.gradient(self._centres_hz) * front_end.window_seconds, 1.2)
        grain = np.random.default_rng(0).gamma(spans, 1 / spans, (9973, front_end.bands))
        self._grain = grain.astype(np.float32)

    def segment_ends(
        self,
        random: np.random.Generator,
        seconds: int,
        min_seconds: float,
        max_seconds: float,
        aligned_chance: float,
    ) -> NDArray[np.int64]:
        """In frames. `aligned_chance` is that of a segment ending on a whole second."""
        count = int(seconds / min_seconds) + 1
        lengths = np.exp(random.uniform(np.log(min_seconds), np.log(max_seconds), count))
        ends = np.cumsum(lengths)
        ends = np.where(random.random(count) < aligned_chance, ends.round(), ends)
        frames = np.rint(ends * self.frames).astype(np.int64)
        return np.unique(frames.clip(1, seconds * self.frames))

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

    def silence(self, seconds: int) -> Floats:
        return np.zeros((seconds * self.frames, len(self._axis)), np.float32)

    def features(self, mix: Floats) -> Floats:
        return self._extractor.features(mix.reshape(-1, self.frames, len(self._axis)))

    def draw_curves(self, random: np.random.Generator, gains_db: Floats, depth_db: float) -> Floats:
        """A random equaliser for each of these levels."""
        curves = 10 ** (self._equaliser_db(random, len(gains_db), depth_db) / 10)
        curves *= 10 ** (gains_db[:, None] / 10) / curves.mean(axis=1, keepdims=True)
        return curves.astype(np.float32)

    def band_sources(self, semitones: Doubles) -> NDArray[np.int64]:
        """For each shift of pitch, the band that each band takes its power from."""
        wanted_hz = self._centres_hz / 2 ** (semitones[:, None] / 12)
        bands = np.interp(wanted_hz, self._centres_hz, np.arange(len(self._axis)))
        return np.asarray(bands.round(), np.int64)

    def degrade(self, random: np.random.Generator, mix: Floats, ends: NDArray[np.int64]) -> None:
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
