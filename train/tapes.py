"""Recordings → one long tape of band energies for each class, cached on disk.

Energies are kept as the top 16 bits of their float32 (bfloat16): 0.4 % precision at half the size.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import numpy as np
from numpy.typing import NDArray
from rich.progress import track

from edge.abi import CLASSES
from edge.description import FrontEnd
from edge.errors import EdgeError
from edge.files import replacing
from train import degrade
from train.datasets import Clip
from train.front_end import RATE, Extractor, Floats
from train.report import console

Packed = NDArray[np.uint16]
CACHE_VERSION = 1  # raise it with any change to what is cached
PIECE_SECONDS = 30  # each piece gets its own degradation and level
_MIN_POWER = 10 ** (-70 / 10)
_PAUSE_DB = 35
_MAX_PAUSE_SECONDS = 0.6


@dataclass(frozen=True)
class Tape:
    """Pieces end to end, each at unit level, with those of one group together."""

    energies: Packed  # [frame, band]
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]
    cumulative_chances: NDArray[np.float64]  # of drawing from each piece

    def draw_places(
        self, random: np.random.Generator, lengths: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        """Where to start excerpts of these lengths. One that outlasts its piece runs into the next."""
        pieces = self.cumulative_chances[:-1].searchsorted(random.random(len(lengths)))
        slack = np.maximum(self.lengths[pieces] - lengths, 0)
        return self.starts[pieces] + random.integers(slack + 1)


def unpack(packed: Packed) -> Floats:
    return (packed.astype(np.uint32) << 16).view(np.float32)


def _levelled(energies: Floats, front_end: FrontEnd) -> Packed:
    """Scale the sounding frames to a mean sum of 1, and shorten pauses and padding."""
    level = energies.sum(axis=1)
    decade_db = 20 if front_end.magnitudes else 10
    sounding = level > np.quantile(level, 0.98) * 10 ** (-_PAUSE_DB / decade_db)
    if not sounding.any():
        return np.empty((0, front_end.bands), np.uint16)
    reach = round(_MAX_PAUSE_SECONDS / front_end.hop_seconds / 2)
    kept = np.convolve(sounding, np.ones(2 * reach + 1))[reach:-reach] > 0
    scaled = energies[kept] / level[sounding].mean()
    return ((scaled.view(np.uint32) + 0x8000) >> 16).astype(np.uint16)


def _cache_paths(
    clip: Clip, front_end: FrontEnd, variants: int, seed: int, cache: Path
) -> list[Path]:
    """One file for the clean clip, and one for each degraded copy."""
    status = clip.path.stat()
    spectrum = replace(front_end, statistics=False, frames=16, floor=1, centres=(), gains=())
    key = f"{CACHE_VERSION} {clip.path} {status.st_size} {status.st_mtime_ns} {spectrum}"
    digest = hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()[:24]
    names = ["clean", *(f"{seed}-{variant}" for variant in range(1, variants + 1))]
    return [cache / digest[:2] / f"{digest}-{name}.npz" for name in names]


def _extract(clip: Clip, front_end: FrontEnd, seed: int, paths: list[Path]) -> None:
    extractor = Extractor(front_end)
    made: dict[int, list[Packed]] = {at: [] for at, path in enumerate(paths) if not path.exists()}
    for samples in extractor.read(clip.path, PIECE_SECONDS):
        if len(samples) < RATE // 4 or samples.var() < _MIN_POWER:
            continue
        # Seeded by the sound itself, so neither a file's place nor the order of work matters.
        fingerprint = int.from_bytes(
            hashlib.sha256(np.round(samples[::97] * 64).astype("i1")).digest()[:8]
        )
        for variant, pieces in made.items():
            random = np.random.default_rng([seed, variant, fingerprint])
            heard = degrade.apply(degrade.draw(random), samples) if variant else samples
            energies = extractor.band_energies(heard)
            if len(energies):
                pieces.append(_levelled(energies, front_end))
    for variant, pieces in made.items():
        paths[variant].parent.mkdir(parents=True, exist_ok=True)
        with replacing(paths[variant]) as partial:
            np.savez(partial, *(piece for piece in pieces if len(piece)))


def _join(pieces: list[tuple[Clip, Packed]]) -> Tape:
    lengths = np.array([len(energies) for _, energies in pieces])
    group_lengths: Counter[str] = Counter()
    for clip, energies in pieces:
        group_lengths[clip.group] += len(energies)
    # A group counts by the root of its length, so that one long-winded source cannot rule.
    chances = lengths * [clip.weight / group_lengths[clip.group] ** 0.5 for clip, _ in pieces]
    energies = np.concatenate([energies for _, energies in pieces])
    return Tape(energies, np.cumsum(lengths) - lengths, lengths, np.cumsum(chances / chances.sum()))


def _attempt(*arguments: object) -> str | None:
    try:
        _extract(*arguments)  # type: ignore[arg-type]
    except EdgeError as error:
        return str(error)
    return None


def load_tapes(
    clips: Sequence[Clip], front_end: FrontEnd, variants: int, seed: int, cache: Path, jobs: int
) -> list[Tape]:
    """A tape for each class: the clean clips, then `variants` degraded copies of them."""
    paths = {clip: _cache_paths(clip, front_end, variants, seed, cache) for clip in clips}
    wanted = [clip for clip in clips if not all(path.exists() for path in paths[clip])]
    if wanted:
        Extractor(front_end)  # compiles the kernels once, not in every worker
        work = (joblib.delayed(_attempt)(clip, front_end, seed, paths[clip]) for clip in wanted)
        results = joblib.Parallel(min(jobs, len(wanted) // 50 + 1), return_as="generator")(work)
        failures = list(filter(None, track(results, "Features", len(wanted), console=console)))
        if failures:
            for failure in failures[1:]:
                console.print(failure)
            raise EdgeError(failures[0])

    tapes = []
    for label in CLASSES:
        members = sorted((clip for clip in clips if clip.label == label), key=lambda c: c.group)
        pieces: list[tuple[Clip, Packed]] = []
        for variant in range(variants + 1):
            for clip in members:
                with np.load(paths[clip][variant]) as stored:
                    pieces += [(clip, energies) for energies in stored.values()]
                    if not stored and not variant:
                        console.print(f"{clip.path}: left out, as it is silent or under 0.25 s")
        if sum(len(energies) for _, energies in pieces) < front_end.frames:
            raise EdgeError(
                f"the {label} clips of one side of the split hold under a second of sound"
            )
        tapes.append(_join(pieces))
    return tapes
