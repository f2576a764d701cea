"""Seconds with known tags, mixed on the fly from a tape of tagged clips."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray

from edge.arrays import Floats
from train.data.feature_cache import Tape
from train.data.features import Extractor
from train.data.mixing import Desk, draw_tempos, play
from train.data.tagged_clips import TaggedClip
from train.evaluation.tag_scores import truth_of

_LAYERS = ((1.0, 0, 0), (0.45, -16, 0), (0.12, -22, -4))  # each one's chance, and its levels in dB
_UNTAGGED_SHARE = 0.45  # of the excerpts, if there are clips with none of the tags
# A sound is surely heard above the first level, against its own clip and against the mix, and
# surely not below the second. A clip's tags do not say which seconds of it hold the sound.
_HEARD, _UNHEARD = 10 ** (-12 / 10), 10 ** (-28 / 10)
_SHIFT_SEMITONES = 1.2


@dataclass(frozen=True)
class Scene:
    features: Floats  # [second, band, time, channel]
    heard: NDArray[np.bool_]  # [second, tag]
    known: NDArray[np.bool_]  # [second, tag]: heard, or surely not
    shares: Floats  # [second, label]: each one's part of what is heard


class TagMixer:
    def __init__(self, tape: Tape, tags: Sequence[str], extractor: Extractor) -> None:
        self._tape, self._desk = tape, Desk(extractor)
        self._piece_tags = truth_of(cast(Sequence[TaggedClip], tape.clips), tags)
        labels, self._piece_labels = np.unique([c.label for c in tape.clips], return_inverse=True)
        self.label_count = len(labels)
        # A label counts by a root of its amount, so that thin ones are heard often enough.
        chances = np.diff(tape.cumulative_chances, prepend=0)
        amounts = np.bincount(self._piece_labels, chances)[self._piece_labels]
        tagged = self._piece_tags.any(axis=1)
        chances *= amounts ** np.where(tagged, -0.75, -0.35)
        for chosen, share in ((tagged, 1 - _UNTAGGED_SHARE), (~tagged, _UNTAGGED_SHARE)):
            chances[chosen] *= share / (chances[chosen].sum() or 1)
        self._cumulative_chances = np.cumsum(chances / chances.sum())[:-1]

    def _excerpts(
        self,
        random: np.random.Generator,
        spans: NDArray[np.int64],
        pieces: NDArray[np.int64],
        tempos: Floats,
    ) -> NDArray[np.int64]:
        """(first frame, frames, place on the tape). A short piece sounds once in its span."""
        available = ((self._tape.lengths[pieces] - 1) / tempos).astype(np.int64) + 1
        frames = np.minimum(spans[:, 1], available)
        firsts = spans[:, 0] + random.integers(spans[:, 1] - frames + 1)
        skipped = (random.integers(available - frames + 1) * tempos).astype(np.int64)
        return np.column_stack([firsts, frames, self._tape.starts[pieces] + skipped])

    def draw(
        self, random: np.random.Generator, seconds: int, longest: int, augmented: bool = True
    ) -> Scene:
        """Segments of up to `longest` seconds, each with up to three sounds at once."""
        desk = self._desk
        ends = desk.segment_ends(random, seconds, max(longest // 4, 1), longest, 1.0)
        lengths = np.diff(ends, prepend=0)
        owners = ends.searchsorted(np.arange(seconds) * desk.frames, side="right")
        mix, layers = desk.silence(seconds), []
        for chance, lowest_db, highest_db in _LAYERS:
            pieces = self._cumulative_chances.searchsorted(random.random(len(ends)))
            gains_db = random.uniform(lowest_db, highest_db, len(ends)).astype(np.float32)
            at = np.flatnonzero(random.random(len(ends)) < chance)
            tempos = draw_tempos(random, len(at), 0.5 * augmented)
            spans = np.column_stack([ends - lengths, lengths])[at]
            excerpts = self._excerpts(random, spans, pieces[at], tempos)
            curves = desk.draw_curves(random, gains_db[at], 3.5 * augmented)
            sources = desk.band_sources(random.normal(0, _SHIFT_SEMITONES * augmented, len(at)))
            power = np.zeros(len(mix), np.float32)
            play(mix, power, self._tape.energies, excerpts, tempos, curves, sources, False)
            levels = power.reshape(seconds, -1).mean(axis=1)
            layers.append((pieces[owners], levels, 10 ** (gains_db[owners] / 10)))
        if augmented:
            desk.degrade(random, mix, ends)

        total = sum(levels for _, levels, _ in layers)
        clearness = np.zeros((seconds, self._piece_tags.shape[1]))
        shares = np.zeros((seconds, self.label_count), np.float32)
        for pieces, levels, usual in layers:
            clear = levels / np.maximum(usual, total)
            clearness = np.maximum(clearness, self._piece_tags[pieces] * clear[:, None])
            shares[np.arange(seconds), self._piece_labels[pieces]] += np.sqrt(clear).clip(0, 0.7)
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 0.3)
        heard = clearness > _HEARD
        return Scene(desk.features(mix), heard, heard | (clearness < _UNHEARD), shares)
