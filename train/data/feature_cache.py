"""Recordings → one long tape of band energies for each class, cached on disk.

Energies are kept as the top 16 bits of their float32 (bfloat16): 0.4 % precision at half the size.
"""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import joblib
import numpy as np
from numpy.typing import NDArray
from rich.progress import track

from edge.arrays import Floats
from edge.errors import EdgeError
from edge.modelfile.layers import FrontEnd
from edge.native.abi import CLASSES
from edge.system.files import replacing
from edge.system.messages import warn
from train.augment import degrade
from train.augment.methods import Variant
from train.augment.singing import sing
from train.console import console
from train.data.clips import Clip, sound_fingerprint
from train.data.features import RATE, Extractor, first_piece, read_pieces

Packed = NDArray[np.uint16]
CACHE_VERSION = 2  # raise it with any change to what is cached
PIECE_SECONDS = 30  # each piece gets its own degradation and level
_CLEAN, _SUNG = "clean", "sung"
_SUNG_SOURCE_SECONDS = 4
_MAX_SUNG_CLIPS = 3_000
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
    clips: tuple[Clip, ...]  # that each piece came from

    def draw_places(
        self, random: np.random.Generator, lengths: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        """Where to start excerpts of these lengths. Each may run on into the next piece."""
        pieces = self.cumulative_chances[:-1].searchsorted(random.random(len(lengths)))
        slack = np.maximum(self.lengths[pieces] - lengths, 0)
        places: NDArray[np.int64] = self.starts[pieces] + random.integers(slack + 1)
        return places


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
    scaled: Floats = energies[kept] / level[sounding].mean()
    return ((scaled.view(np.uint32) + 0x8000) >> 16).astype(np.uint16)


@dataclass(frozen=True)
class Take:
    """A clip as it is, one of its degraded copies, its speech turned to song, or a variant."""

    clip: Clip
    kind: str | int | Variant  # an int numbers a degraded copy
    partner: Clip | None = None  # in a block mix

    def perform(self, samples: Floats, random: np.random.Generator) -> Floats:
        if isinstance(self.kind, Variant):
            other = first_piece(self.partner, RATE, PIECE_SECONDS) if self.partner else None
            return self.kind.apply(samples, RATE, other)
        if self.kind == _CLEAN:
            return samples
        if self.kind == _SUNG:
            start = random.integers(max(len(samples) - _SUNG_SOURCE_SECONDS * RATE, 0) + 1)
            samples = sing(samples[start:][: _SUNG_SOURCE_SECONDS * RATE], random)
        return degrade.apply(degrade.draw(random), samples) if len(samples) else samples


def _join(pieces: list[tuple[Clip, Packed]]) -> Tape:
    lengths = np.array([len(energies) for _, energies in pieces])
    group_lengths: Counter[str] = Counter()
    for clip, energies in pieces:
        group_lengths[clip.group] += len(energies)
    # A group counts by the root of its length, so that one long-winded source cannot rule.
    chances = lengths * [clip.weight / group_lengths[clip.group] ** 0.5 for clip, _ in pieces]
    energies = np.concatenate([energies for _, energies in pieces])
    starts, clips = np.cumsum(lengths) - lengths, tuple(clip for clip, _ in pieces)
    return Tape(energies, starts, lengths, np.cumsum(chances / chances.sum()), clips)


@dataclass(frozen=True)
class Studio:
    """Makes each take of a clip once, and joins takes into tapes."""

    front_end: FrontEnd
    seed: int
    cache: Path
    jobs: int

    def _path(self, take: Take) -> Path:
        spectrum = replace(
            self.front_end, statistics=False, frames=16, floor=1, centres=(), gains=()
        )
        key = f"{CACHE_VERSION} {sound_fingerprint(take.clip, take.partner)} {spectrum}"
        digest = hashlib.sha256(key.encode()).hexdigest()[:24]
        name = _CLEAN if take.kind == _CLEAN else f"{self.seed}-{take.kind}"
        return self.cache / digest[:2] / f"{digest}-{name}.npz"

    def _record(self, clip: Clip, paths: dict[Take, Path]) -> str | None:
        """Cache these takes, or return why the clip cannot be read."""
        extractor, made = Extractor(self.front_end), {take: list[Packed]() for take in paths}
        try:
            for samples in read_pieces(clip, RATE, PIECE_SECONDS):
                if len(samples) < RATE // 4 or samples.var() < _MIN_POWER:
                    continue
                # Seeded by the sound itself, so a file's place and the order of work do not matter.
                sound = hashlib.sha256(np.round(samples[::97] * 64).astype("i1").tobytes()).digest()
                for take, pieces in made.items():
                    number = take.kind if isinstance(take.kind, int) else 0
                    random = np.random.default_rng([self.seed, number, int.from_bytes(sound[:8])])
                    if len(energies := extractor.band_energies(take.perform(samples, random))):
                        pieces.append(_levelled(energies, self.front_end))
        except EdgeError as error:
            return str(error)
        for take, path in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as partial:
                np.savez(partial, *filter(len, made[take]))
        return None

    def _record_missing(self, paths: dict[Take, Path]) -> None:
        missing = defaultdict[Clip, dict[Take, Path]](dict)
        for take, path in paths.items():
            if not path.exists():
                missing[take.clip][take] = path
        if missing:
            Extractor(self.front_end)  # compiles the kernels once, not in every worker
            results = joblib.Parallel(
                min(self.jobs, len(missing) // 50 + 1), return_as="generator"
            )(joblib.delayed(self._record)(*work) for work in missing.items())
            failures = list(filter(None, track(results, "Features", len(missing), console=console)))
            for failure in failures[:-1]:
                warn(failure, "edge-train")
            if failures:
                raise EdgeError(failures[-1])

    def _tape(self, takes: Iterable[Take]) -> Tape | None:
        """None if there is under a second of sound."""
        paths, pieces = {take: self._path(take) for take in takes}, list[tuple[Clip, Packed]]()
        self._record_missing(paths)
        for take, path in paths.items():
            with np.load(path) as stored:
                pieces += [(take.clip, energies) for energies in stored.values()]
                if take.kind == _CLEAN and not stored and take.clip.span is None:
                    warn(
                        f"{take.clip.path}: left out, as it is silent or under 0.25 s", "edge-train"
                    )
        enough = sum(len(energies) for _, energies in pieces) >= self.front_end.frames
        return _join(pieces) if enough else None

    def tape(self, clips: Iterable[Clip], copies: int, augment: Sequence[Variant] = ()) -> Tape:
        """The clean clips, then degraded copies of them, then each variant of them."""
        ordered = sorted(clips, key=lambda clip: clip.group)
        takes = [
            Take(clip, kind) for kind, clip in product([_CLEAN, *range(1, copies + 1)], ordered)
        ]
        for variant in augment:  # a mix of clips with the same label keeps that label
            for index, other in variant.plan([[clip.label] for clip in ordered], self.seed):
                takes.append(
                    Take(ordered[index], variant, None if other is None else ordered[other])
                )
        tape = self._tape(takes)
        if tape is None:
            labels = ", ".join(sorted({clip.label for clip in ordered}))
            raise EdgeError(f"the {labels} on one side of the split is under a second of sound")
        return tape

    def tapes(
        self, clips: Sequence[Clip], copies: int, augment: Sequence[Variant] = ()
    ) -> list[Tape]:
        """A tape for each class."""
        return [
            self.tape((clip for clip in clips if clip.label == label), copies, augment)
            for label in CLASSES
        ]

    def sung_tape(self, clips: Sequence[Clip]) -> Tape | None:
        speech = [clip for clip in clips if clip.label == "speech"]
        chosen = sorted(speech[:: len(speech) // _MAX_SUNG_CLIPS + 1], key=lambda clip: clip.group)
        return self._tape(Take(clip, _SUNG) for clip in chosen)
