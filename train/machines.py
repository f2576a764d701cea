"""Synthetic effects with a clear pitch: sirens, beeps, horns, motors, bells and chirps.

Recorded effects are mostly noise, which would teach a model that any steady tone is music.
"""

from __future__ import annotations

import numpy as np
from scipy import signal

from train.front_end import RATE, Floats
from train.singing import Doubles

_TIME = np.arange(6 * RATE) / RATE
Random = np.random.Generator


def _between(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _wander(random: Random, turns_a_second: float) -> Doubles:
    knots = np.arange(0, _TIME[-1] + 2 / turns_a_second, 1 / turns_a_second)
    return np.interp(_TIME, knots, random.normal(size=len(knots)))


def _tone(random: Random, hz: Doubles, most_harmonics: int) -> Doubles:
    """A random timbre that follows a pitch, with no harmonic above Nyquist."""
    count = int(np.clip(RATE / 2 / hz.max(), 1, most_harmonics))
    harmonics = np.zeros(1025, complex)
    levels = random.lognormal(0, 0.9, count) / np.arange(1, count + 1) ** random.uniform(0.3, 2)
    harmonics[1 : count + 1] = levels * np.exp(2j * np.pi * random.random(count))
    cycle = np.fft.irfft(harmonics)
    return np.interp(np.cumsum(hz / RATE) % 1 * len(cycle), np.arange(len(cycle)), cycle)


def _gate(random: Random, low_hz: float, high_hz: float) -> Doubles:
    is_on = _TIME * _between(random, low_hz, high_hz) % 1 < random.uniform(0.3, 0.8)
    smoothed: Doubles = signal.lfilter([0.03], [1, -0.97], is_on.astype(float))
    return smoothed


def _siren(random: Random) -> Doubles:
    phase = 2 * np.pi * _TIME * _between(random, 0.15, 7)
    sweep = (
        signal.sawtooth(phase, random.random())
        if random.random() < 0.8
        else signal.square(phase / 5)
    )
    return _tone(random, _between(random, 500, 1_500) * 2 ** (random.uniform(0.15, 0.6) * sweep), 8)


def _beeps(random: Random) -> Doubles:
    tone = _tone(
        random, np.full(len(_TIME), _between(random, 400, 4_500)), int(random.integers(1, 8))
    )
    return tone * _gate(random, 0.8, 12) * (_gate(random, 0.4, 1.2) if random.random() < 0.5 else 1)


def _horn(random: Random) -> Doubles:
    hz = _between(random, 200, 550) * (1 + 0.003 * _wander(random, 8))
    pair = _tone(random, hz, 30) + _tone(random, hz * random.uniform(1.02, 1.4), 30)
    pair *= (20 * _wander(random, 2) + 8).clip(0, 1)
    return pair


def _motor(random: Random) -> Doubles:
    drift = _between(random, 0.003, 0.3) * _wander(random, _between(random, 0.3, 2))
    hz = _between(random, 25, 500) * 2 ** (
        drift + _between(random, 0.002, 0.03) * _wander(random, 60)
    )
    hum = _tone(random, hz, 150)
    hiss = signal.lfilter([1], [1, -random.uniform(0, 0.98)], random.normal(size=len(hum)))
    running: Doubles = hum + hiss * hum.std() / hiss.std() * _between(random, 0.1, 1.5)
    return running


def _bell(random: Random) -> Doubles:
    """One clapper on one bell, from a toll to a telephone's ring."""
    partials = _between(random, 400, 2_500) * np.append(1, random.uniform(1.2, 5, 5))
    since = _TIME % (1 / _between(random, 0.6, 25))
    ring = sum(
        random.random() * np.sin(2 * np.pi * hz * _TIME) * np.exp(-_between(random, 2, 25) * since)
        for hz in partials[partials < RATE / 2]
    )
    return np.asarray(ring)


def _chirps(random: Random) -> Doubles:
    hz = _between(random, 1_200, 4_000) * 2 ** (
        0.25 * _wander(random, _between(random, 4, 40)).clip(-3, 3)
    )
    song = _tone(random, hz, 2)
    song *= _wander(random, _between(random, 4, 20)).clip(0) ** 2
    return song


_KINDS = (_siren, _beeps, _horn, _motor, _motor, _bell, _chirps)


def machine_sound(random: Random) -> Floats:
    sound = _KINDS[random.integers(len(_KINDS))](random)
    return (0.1 * sound / (float(sound.std()) + 1e-9)).astype(np.float32)
