"""What both tasks mix their examples with: waveforms at `RATE`, each near unit level.

Mixing waveforms, not band powers, lets a teacher hear the very second that the student does.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import soxr
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft

from edge.arrays import Floats
from train.augment import degrade
from train.augment.synthesis import log_uniform
from train.data.features import RATE

STEP = RATE // 10  # segments start and end on these, whose transforms are quick
_CURVE_HZ = 700 * (np.geomspace(1, 1 + RATE / 1_400, 96) - 1)  # even on the mel scale
_RIPPLES = np.cos(np.pi * np.outer(np.arange(1, 7), np.linspace(0, 1, 96))).T / np.arange(1, 7)
_LEVEL_SAMPLES = RATE // 50

# How much of a target comes from its label, where a teacher gives the rest.
UNKNOWN, USUAL, SURE = 0.0, 0.45, 0.85


@dataclass(frozen=True)
class Mixture:
    """Whole seconds of audio, with what is known of each."""

    samples: Floats
    labels: NDArray[np.bool_]  # [second, output]
    trust: Floats  # [second, output]: how well that second alone shows its label
    scored: NDArray[np.bool_]  # [second]: the label holds, given the seconds before


def segment_ends(
    random: Generator, seconds: int, lengths: tuple[float, float], aligned_chance: float
) -> NDArray[np.int64]:
    """In samples. `aligned_chance` is that of a segment ending on a whole second."""
    count = int(seconds / lengths[0]) + 1
    ends = np.cumsum(np.exp(random.uniform(np.log(lengths[0]), np.log(lengths[1]), count)))
    ends = np.where(random.random(count) < aligned_chance, ends.round(), ends)
    return np.unique((np.rint(ends * RATE / STEP) * STEP).astype(np.int64).clip(1, seconds * RATE))


def fitted(samples: Floats, count: int) -> Floats:
    return samples[:count] if len(samples) >= count else np.pad(samples, (0, count - len(samples)))


def at_speed(samples: Floats, speed: float) -> Floats:
    """Pitch follows. The speed is rounded, as simple ratios resample fastest."""
    twentyfifths = round(25 * speed)
    return samples if twentyfifths == 25 else soxr.resample(samples, twentyfifths, 25, "LQ")


def powers(samples: Floats) -> Floats:
    """Each second's mean square."""
    seconds = samples.reshape(-1, RATE)
    power: Floats = np.einsum("ij,ij->i", seconds, seconds) / RATE
    return power


def _filtered(samples: Floats, gains: NDArray[np.float64]) -> Floats:
    """With a gain at each of `_CURVE_HZ`, and the same level as before."""
    size = fft.next_fast_len(len(samples) + 256, real=True)
    spectrum = fft.rfft(samples, size)
    spectrum *= np.interp(fft.rfftfreq(size, 1 / RATE), _CURVE_HZ, gains).astype(np.float32)
    shaped: Floats = fft.irfft(spectrum, size)[: len(samples)]
    return shaped * np.float32(np.sqrt((samples @ samples) / (shaped @ shaped + 1e-12)))


def equalised(samples: Floats, random: Generator, depth_db: float) -> Floats:
    """Through a smooth random curve: a tilt and a few ripples."""
    return _filtered(samples, 10 ** (_RIPPLES @ random.normal(0, depth_db, 6) / 20))


def _band_limited(samples: Floats, random: Generator, low_hz: float, high_hz: float) -> Floats:
    low_pass = (_CURVE_HZ / high_hz) ** random.uniform(6, 40)
    high_pass = (low_hz / (_CURVE_HZ + 1)) ** random.uniform(2, 8)
    return _filtered(samples, ((1 + low_pass) * (1 + high_pass)) ** -0.5)


def _compressed(samples: Floats, random: Generator) -> Floats:
    """A broadcast compressor, which lifts the quiet parts."""
    levels = (samples.reshape(-1, _LEVEL_SAMPLES) ** 2).mean(axis=1)
    # The peak, released at a steady rate in decibels.
    fall = random.uniform(0.02, 0.5) * np.arange(len(levels))
    envelope = np.maximum.accumulate(np.log(levels + 1e-3) + fall) - fall
    gains = np.exp(-random.uniform(0.1, 0.4) * envelope)
    smooth = np.interp(np.arange(len(samples)) / _LEVEL_SAMPLES - 0.5, np.arange(len(gains)), gains)
    return np.asarray(samples * smooth, np.float32)


def transmitted(samples: Floats, random: Generator, telephone_chance: float) -> tuple[Floats, bool]:
    """After a room, a compressor, hiss, band limits or a codec; and whether it is a telephone's."""
    count, is_telephone = len(samples), random.random() < telephone_chance
    if random.random() < 0.25:
        samples = _compressed(samples, random)
    if random.random() < 0.35:
        hiss = equalised(random.standard_normal(count, np.float32), random, 7)
        samples = samples + hiss * 10 ** (random.uniform(-50, -20) / 20)
    if is_telephone:
        samples = _band_limited(samples, random, random.uniform(200, 400), 3_400)
    elif random.random() < 0.35:
        low_hz, high_hz = log_uniform(random, 20, 400), log_uniform(random, 3_000, 12_000)
        samples = _band_limited(samples, random, low_hz, high_hz)
    drawn = degrade.draw(random)
    samples = degrade.apply(degrade.by_telephone(drawn, random) if is_telephone else drawn, samples)
    return fitted(samples, count), is_telephone
