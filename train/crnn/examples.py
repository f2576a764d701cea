"""Tagged clips and their augmented variants → the CRNN's features, cached on disk."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge.arrays import Array
from edge.engines import clip_features as front_end
from edge.errors import require
from edge.media.decode import open_audio, reading
from edge.media.mono import resample
from train.augment.methods import Variant, mixed_tags
from train.data.cache import Cache
from train.data.clips import Clip, sound_fingerprint
from train.data.features import first_piece, read_pieces
from train.data.tagged_clips import TaggedClip
from train.evaluation.tag_scores import Truth, truth_of

_RATE_SAMPLE = 200  # clips


@dataclass(frozen=True)
class Examples:
    features: NDArray[np.float16]  # [piece of ten seconds, frame, band]
    owners: NDArray[np.int64]  # each piece's clip
    truth: Truth


def working_rate(clips: Sequence[Clip]) -> int:
    """The clips' usual rate. All are brought to it, so that bandwidth cannot give a tag away."""
    rates = []
    for clip in clips[:: len(clips) // _RATE_SAMPLE + 1]:
        with reading(clip.path), open_audio(clip.path) as audio:
            rates.append(audio.sample_rate)
    return min(statistics.median_low(rates), front_end.RATE)


@dataclass(frozen=True)
class ExampleMaker:
    tags: tuple[str, ...]
    rate: int
    cache: Path

    @property
    def highest_hz(self) -> float:
        """Resampling dulls the top tenth, and by how much depends on the source."""
        return self.rate * (0.5 if self.rate == front_end.RATE else 0.45)

    def _pieces(self, clip: Clip, variant: Variant | None, partner: Clip | None) -> Iterator[Array]:
        other = first_piece(partner, self.rate, front_end.SECONDS) if partner else None
        for index, samples in enumerate(read_pieces(clip, self.rate, front_end.SECONDS)):
            if index == 0 or 2 * len(samples) >= self.rate:
                varied = variant.apply(samples, self.rate, other) if variant else samples
                full_rate = resample(varied, self.rate, front_end.RATE)
                yield front_end.clip_features(full_rate, self.highest_hz).astype(np.float16)

    def _features(self, clip: Clip, variant: Variant | None, partner: Clip | None) -> Array:
        key = sound_fingerprint(clip, partner), self.rate, str(variant)
        cache = Cache.of(self.cache, __name__)
        pieces = cache.get(key, lambda: list(self._pieces(clip, variant, partner)))
        require(bool(pieces), f"{clip.path}: it holds no audio")
        return np.array(pieces)

    def examples(
        self, clips: Sequence[TaggedClip], variants: Sequence[Variant] = (), seed: int = 0
    ) -> Examples:
        """The clips, then each variant of them."""
        made, features = list(clips), [self._features(clip, None, None) for clip in clips]
        for variant in variants:
            for index, other in variant.plan([clip.tags for clip in clips], seed):
                clip, partner = clips[index], None if other is None else clips[other]
                features.append(self._features(clip, variant, partner))
                made.append(replace(clip, tags=mixed_tags(clip.tags, (partner or clip).tags)))
        owners = np.repeat(np.arange(len(made)), [len(pieces) for pieces in features])
        return Examples(np.concatenate(features), owners, truth_of(made, self.tags))
