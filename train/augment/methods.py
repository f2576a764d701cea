"""The four augmentations of Kim, Moon, Park and Park (2018), on waveforms.

A combination, written as in the paper, is the union of the original clips and each variant of them:
`PS(-3.5)+DRC(1,3)+BM1` is five times the data. Only block mixing draws anything: its partners.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import librosa
import numba
import numpy as np

from edge.arrays import Floats
from edge.errors import EdgeError

# Where the boost reaches its most, where it ends and where the cut starts, in dBFS.
DRC_CURVES = {1: (-65, -41, -21), 2: (-80, -60, -40), 3: (-20, -10, 0)}
_DRC_RATIO, _ATTACK_SECONDS, _RELEASE_SECONDS = 2, 0.1, 0.3
_LEVEL_SECONDS = 0.02  # a level is the RMS of this much
_LIMITS = {"TS": (0.25, 4), "PS": (-12, 12)}


def _fft_size(rate: int) -> int:
    """The power of two nearest to 46 ms, which is librosa's own window at 44.1 kHz."""
    return int(2 ** round(np.log2(0.046 * rate)))


def _at_least_a_window(samples: Floats, rate: int) -> Floats:
    return np.pad(samples, (0, max(_fft_size(rate) - len(samples), 0)))


def time_stretch(samples: Floats, rate: int, speed: float) -> Floats:
    """`speed` times as fast, at the same pitch."""
    padded = _at_least_a_window(samples, rate)
    stretched = librosa.effects.time_stretch(padded, rate=speed, n_fft=_fft_size(rate))
    return stretched[: round(len(samples) / speed)]


def pitch_shift(samples: Floats, rate: int, semitones: float) -> Floats:
    padded = _at_least_a_window(samples, rate)
    shifted = librosa.effects.pitch_shift(padded, sr=rate, n_steps=semitones, n_fft=_fft_size(rate))
    return shifted[: len(samples)]


@numba.njit  # type: ignore[untyped-decorator]
def _follow(wanted_db: Floats, attack: float, release: float) -> Floats:
    gains_db, gain_db = np.empty_like(wanted_db), wanted_db[0]
    for index, wanted in enumerate(wanted_db):
        gain_db += (wanted - gain_db) * (attack if wanted < gain_db else release)
        gains_db[index] = gain_db
    return gains_db


def compress(samples: Floats, rate: int, curve: int) -> Floats:
    """Dynamic range compression: a 2:1 boost, a range left as it is, and a 2:1 cut."""
    if not len(samples):
        return samples
    boost, null, cut = DRC_CURVES[curve]
    starts = np.arange(0, len(samples), round(_LEVEL_SECONDS * rate))
    lengths = np.diff(starts, append=len(samples))
    levels_db = 10 * np.log10(np.add.reduceat(samples**2, starts) / lengths + 1e-20)
    distances_db = (null - levels_db).clip(0, null - boost) - (levels_db - cut).clip(0)
    attack, release = 1 - np.exp(-_LEVEL_SECONDS / np.array([_ATTACK_SECONDS, _RELEASE_SECONDS]))
    gains_db = _follow(distances_db * (1 - 1 / _DRC_RATIO), attack, release)
    gains = np.interp(np.arange(len(samples)), starts + lengths, 10 ** (gains_db / 20))
    return np.asarray(samples * gains, np.float32)


def block_mix(first: Floats, second: Floats, alpha: float, normalised: bool) -> Floats:
    """α · first + (1 − α) · second, as long as the longer, and divided by its peak if asked."""
    mix = np.zeros(max(len(first), len(second)), np.float32)
    mix[: len(first)] += alpha * first
    mix[: len(second)] += (1 - alpha) * second
    return mix / np.abs(mix).max() if normalised and mix.any() else mix


@dataclass(frozen=True)
class Mix:
    condition: int  # 1: two clips with the same single tag; 2: two two-tag clips that share one
    alpha: float
    normalised: bool


MIXES = {
    1: Mix(1, 0.5, True),
    2: Mix(2, 0.5, True),
    3: Mix(1, 0.5, False),
    4: Mix(1, 0.6, False),
    5: Mix(1, 0.7, False),
}


@dataclass(frozen=True)
class Variant:
    """One augmentation at one setting."""

    method: str  # TS, PS, DRC or BM
    setting: float

    def __str__(self) -> str:
        return f"BM{self.setting:g}" if self.method == "BM" else f"{self.method}({self.setting:g})"

    def apply(self, samples: Floats, rate: int, partner: Floats | None = None) -> Floats:
        if self.method == "TS":
            return time_stretch(samples, rate, self.setting)
        if self.method == "PS":
            return pitch_shift(samples, rate, self.setting)
        if self.method == "DRC":
            return compress(samples, rate, int(self.setting))
        assert partner is not None
        mix = MIXES[int(self.setting)]
        return block_mix(samples, partner, mix.alpha, mix.normalised)

    def plan(self, tags: Sequence[Sequence[str]], seed: int) -> list[tuple[int, int | None]]:
        """Each clip that gets this variant, by its index, with its partner in a mix."""
        if self.method != "BM":
            return [(index, None) for index in range(len(tags))]
        eligible = [
            at for at, own in enumerate(tags) if len(own) == MIXES[int(self.setting)].condition
        ]
        holders = defaultdict[str, list[int]](list)
        for index in eligible:
            for tag in tags[index]:
                holders[tag].append(index)
        random = np.random.default_rng([seed, int(self.setting)])
        pairs: list[tuple[int, int | None]] = []
        for index in eligible:
            if shared := [holders[tag] for tag in tags[index] if len(holders[tag]) > 1]:
                others = shared[random.integers(len(shared))]
                drawn = others[random.integers(len(others) - 1)]
                pairs.append((index, others[-1] if drawn == index else drawn))
        return pairs


def mixed_tags(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted({*first, *second}))


def _variant(method: str, text: str) -> Variant:
    try:
        setting = float(text)
    except ValueError:
        raise EdgeError(f"{method} takes numbers, not {text!r}") from None
    if method in _LIMITS:
        low, high = _LIMITS[method]
        if not low <= setting <= high:
            raise EdgeError(f"{method} takes {low} to {high}, not {text}")
    elif setting not in (numbers := DRC_CURVES if method == "DRC" else MIXES):
        raise EdgeError(f"{method} takes {', '.join(map(str, numbers))}, not {text}")
    return Variant(method, setting)


def parse_combination(text: str) -> tuple[Variant, ...]:
    compact = "".join(text.upper().replace("−", "-").split())
    if compact in ("", "NONE"):
        return ()
    variants = []
    for term in re.split(r"\+(?=[A-Z])", compact):
        found = re.fullmatch(r"(TS|PS|DRC|BM)(?:\((.+)\)|([^(),]+))", term)
        if found is None:
            raise EdgeError(
                f"unknown augmentation {term!r}; join TS(0.8), PS(-3.5), DRC(1,3) or BM1 with +"
            )
        variants += [_variant(found[1], value) for value in (found[2] or found[3]).split(",")]
    return tuple(dict.fromkeys(variants))
