"""What a tagger's encoder makes of everything else, for new tags to be told apart from.

They are embeddings, not audio, and they fit that one encoder alone.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from edge.arrays import Array, Floats
from edge.modelfile.layers import Description, Network
from export.float_network import forward
from train.data.cache import digest
from train.data.feature_cache import Examples
from train.data.features import Extractor
from train.data.sounds import Sounds
from train.data.tagged_clips import TaggedClip
from train.tagging.tuning import as_heard, is_background

SHIPPED = Path(__file__).with_name("negatives.npz")
_MIXED_SECONDS, _BACKGROUND_SECONDS = 12_000, 9_000
_STEPS = 4  # of the int8 embedding that are stored as one, which halves the file


def embeddings_of(network: Network, features: Floats) -> Floats:
    """[second, embedding]"""
    parts = [forward(network.encoder, features[at:][:100]) for at in range(0, len(features), 100)]
    return np.concatenate(parts)[:, 0, 0]


def embeddings_of_piece(description: Description, piece: Array) -> Floats:
    features = Extractor(description.settings.front_end).of_seconds(as_heard(piece))
    return embeddings_of(description.network, features)


def _key(network: Network) -> str:
    return digest([vars(layer).get("weights") for layer in network.encoder])


@dataclass(frozen=True)
class Negatives:
    mixed: Floats  # unrelated seconds of all that the encoder learnt from
    background: Floats  # speech, music and ambience that it never heard, recording by recording

    @classmethod
    def of(cls, description: Description, examples: Examples, held_out: Sounds) -> Negatives:
        spread = slice(None, None, len(examples) // _MIXED_SECONDS + 1)
        pieces = [
            piece
            for clip, piece in zip(held_out.clips, held_out.pieces, strict=True)
            if is_background(cast(TaggedClip, clip))
        ]
        background = [embeddings_of_piece(description, piece) for piece in pieces]
        kept = background[:: sum(map(len, background)) // _BACKGROUND_SECONDS + 1]
        mixed = embeddings_of(description.network, examples.features(spread))
        return cls(mixed, np.concatenate([mixed[:0], *kept]))

    def save(self, network: Network, path: Path) -> None:
        step = _STEPS * network.embedding.quantisation.scale
        mixed, background = (
            np.rint(part.T / step).clip(0, 255 // _STEPS).astype(np.uint8, order="C")
            for part in (self.mixed, self.background)
        )
        with path.open("wb") as file:
            np.savez_compressed(file, key=_key(network), mixed=mixed, background=background)

    @classmethod
    def shipped_for(cls, network: Network) -> Negatives | None:
        """None unless this has the shipped tagger's encoder."""
        step = np.float32(_STEPS * network.embedding.quantisation.scale)
        with np.load(SHIPPED) as stored:
            if stored["key"] != _key(network):
                return None
            return cls(stored["mixed"].T * step, stored["background"].T * step)
