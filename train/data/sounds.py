"""Recordings → mono waveforms at one rate and level, cached on disk and held in memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from rich.progress import track

from edge.arrays import Array, Floats
from edge.errors import EdgeError
from edge.system.messages import warn
from train.augment.methods import Variant
from train.console import console
from train.data.cache import Cache, digest
from train.data.clips import Clip, sound_fingerprint
from train.data.features import RATE, first_piece, read_pieces

_PIECE_SECONDS = 30  # each piece gets its own level
_FRAME = RATE // 50
_MIN_POWER = 10 ** (-70 / 10)
_PAUSE_POWER = 10 ** (-35 / 10)  # against the loudest frames
_KEPT_PAUSE_FRAMES = 15  # on each side of a sound


class Sounds:
    """Pieces at unit level, with those of one group together."""

    def __init__(self, pieces: Sequence[tuple[Clip, Array]]) -> None:
        self.clips = [clip for clip, _ in pieces]
        self.pieces = [samples for _, samples in pieces]
        lengths, totals = np.array([len(samples) for samples in self.pieces]), Counter[str]()
        for clip, samples in pieces:
            totals[clip.group] += len(samples)
        self.seconds = float(lengths.sum() / RATE)
        # A group counts by the root of its length, so that one long-winded source cannot rule.
        self.amounts: NDArray[np.float64] = lengths * [
            clip.weight / totals[clip.group] ** 0.5 for clip in self.clips
        ]
        self._cumulative = np.cumsum(self.amounts / self.amounts.sum())[:-1]

    @property
    def key(self) -> str:
        """Changes with any sound, label or weight, but not with where the files lie."""
        sounds = [(len(samples), samples[::997].tobytes()) for samples in self.pieces]
        return digest((sounds, [clip.label for clip in self.clips], self.amounts.tobytes()))

    def of(self, label: str) -> Sounds | None:
        pairs = zip(self.clips, self.pieces, strict=True)
        pieces = [(clip, samples) for clip, samples in pairs if clip.label == label]
        return Sounds(pieces) if pieces else None

    def excerpt(self, random: Generator, count: int) -> Floats:
        """From a random place. It runs on into the next pieces where its own is too short."""
        index = int(self._cumulative.searchsorted(random.random()))
        start = random.integers(max(len(self.pieces[index]) - count, 0) + 1)
        parts = [self.pieces[index][start:][:count]]
        while (count := count - len(parts[-1])) > 0:
            index = (index + 1) % len(self.pieces)
            parts.append(self.pieces[index][:count])
        return np.concatenate(parts, dtype=np.float32)


def _levelled(samples: Floats) -> Array:
    """With the sounding frames at a mean square of 1, and with pauses and padding shortened."""
    frames = np.pad(samples - samples.mean(), (0, -len(samples) % _FRAME)).reshape(-1, _FRAME)
    powers = np.einsum("ij,ij->i", frames, frames) / _FRAME
    sounding = powers >= max(np.quantile(powers, 0.98), powers.max() / 1e3) * _PAUSE_POWER
    reach = _KEPT_PAUSE_FRAMES
    kept = np.convolve(sounding, np.ones(2 * reach + 1))[reach:-reach] > 0
    scaled: Array = frames[kept].ravel() / np.sqrt(powers[sounding].mean())
    return scaled.astype(np.float16)


@dataclass(frozen=True)
class _Version:
    """A clip as it is, or one variant of it."""

    clip: Clip
    variant: Variant | None = None
    partner: Clip | None = None  # in a block mix

    def _make(self) -> list[Array]:
        other = first_piece(self.partner, RATE, _PIECE_SECONDS) if self.partner else None
        return [
            _levelled(self.variant.apply(samples, RATE, other) if self.variant else samples)
            for samples in read_pieces(self.clip, RATE, _PIECE_SECONDS)
            if len(samples) >= RATE // 4 and samples.var() >= _MIN_POWER
        ]

    def pieces(self, cache: Cache) -> list[Array] | EdgeError:
        try:
            return cache.get((sound_fingerprint(self.clip, self.partner), self.variant), self._make)
        except EdgeError as error:  # returned, so that one run names every bad file
            return error


def load_sounds(
    clips: Iterable[Clip], cache: Path, jobs: int, augment: Sequence[Variant] = (), seed: int = 0
) -> Sounds:
    """The clips, then each variant of them. A mix of clips with one label keeps that label."""
    ordered = sorted(clips, key=lambda clip: clip.group)
    versions = [_Version(clip) for clip in ordered] + [
        _Version(ordered[index], variant, None if other is None else ordered[other])
        for variant in augment
        for index, other in variant.plan([[clip.label] for clip in ordered], seed)
    ]
    stored = Cache.of(cache, __name__)
    results = joblib.Parallel(jobs, prefer="threads", return_as="generator")(
        joblib.delayed(version.pieces)(stored) for version in versions
    )
    pieces, failures = list[tuple[Clip, Array]](), list[EdgeError]()
    bar = track(results, "Reading", len(versions), console=console)
    for found, version in zip(bar, versions, strict=True):
        if isinstance(found, EdgeError):
            failures.append(found)
            continue
        pieces += [(version.clip, samples) for samples in found]
        if not (found or version.variant or version.clip.span):
            warn(f"{version.clip.path}: left out, as it is silent or under 0.25 s", "edge-train")
    for failure in failures[:-1]:
        warn(failure, "edge-train")
    if failures:
        raise failures[-1]
    if not pieces:
        raise EdgeError("one side of the split has no sound")
    return Sounds(pieces)
