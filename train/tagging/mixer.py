"""Scenes with known tags, mixed from tagged clips and from synthesised sound."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edge.arrays import Floats
from train.augment import synthesis
from train.data import mixing
from train.data.features import RATE
from train.data.mixing import SURE, UNKNOWN, USUAL, Mixture
from train.data.sounds import Sounds
from train.data.tagged_clips import TaggedClip
from train.fitting.teacher import GROUPS

_LAYERS = ((1.0, 0, 0), (0.4, -18, 0), (0.1, -22, -4))  # each one's chance, and its levels in dB
LENGTHS = ((1, 2), (1, 3), (2, 10))  # of segments, by block: short for variety, long for the head
_UNTAGGED_SHARE = 0.5  # of the excerpts, if there are clips with none of the tags
# A sound is surely heard above the first level, against its own clip and against the mix, and
# surely not below the second. A clip's tags do not say which seconds of it hold the sound.
_HEARD, _UNHEARD = 10 ** (-12 / 10), 10 ** (-28 / 10)
_MACHINE_CHANCE, _CROWD_CHANCE, _WHISPER_CHANCE, _WARPED_CHANCE = 0.08, 0.008, 0.008, 0.08
Flags = NDArray[np.bool_]


class TagMixer:
    """Its outputs are the tags, then the data's other labels, which teach the encoder too."""

    def __init__(
        self, sounds: Sounds, tags: Sequence[str], augmented: bool, has_teacher: bool = False
    ) -> None:
        self.sounds, self._augmented, self._has_teacher = sounds, augmented, has_teacher
        clips = cast(Sequence[TaggedClip], sounds.clips)
        others = sorted({tag for clip in clips for tag in clip.tags} - set(tags))
        self.outputs = (*tags, *([] if has_teacher else others))
        # Only of the shipped tags is it known what a synthesised sound is, and is not.
        self._synthesises = augmented and set(tags) <= GROUPS.keys()
        self._speech = sounds.of("Speech")
        classes = [set(GROUPS.get(name, ())) for name in self.outputs]
        self._overlaps = np.array([[bool(a & b) for b in classes] for a in classes])
        self.key: object = (sounds.key, self.outputs, augmented, has_teacher)

        # A label counts by a root of its amount, so that thin ones are heard often enough.
        labels = np.unique([clip.label for clip in clips], return_inverse=True)[1]
        tagged = np.array([not set(tags).isdisjoint(clip.tags) for clip in clips])
        amounts = np.bincount(labels, sounds.amounts)[labels]
        chances = sounds.amounts * amounts ** np.where(tagged, -0.7, -0.35)
        for chosen, share in ((tagged, 1 - _UNTAGGED_SHARE), (~tagged, _UNTAGGED_SHARE)):
            chances[chosen] *= share / (chances[chosen].sum() or 1)
        self._cumulative_chances = np.cumsum(chances / chances.sum())[:-1]

    def _recorded(self, random: Generator, count: int) -> tuple[Floats, Sequence[str] | None]:
        """A short piece sounds once. The tags are None where they are not known."""
        index = int(self._cumulative_chances.searchsorted(random.random()))
        clip, piece = cast(TaggedClip, self.sounds.clips[index]), self.sounds.pieces[index]
        warped = self._has_teacher and random.random() < _WARPED_CHANCE
        spread = 0.1 * (self._augmented and random.random() < 0.7)
        speed = (
            synthesis.log_uniform(random, 0.5, 2) if warped else np.exp(random.normal(0, spread))
        )
        wanted = round(count * (speed + 0.03))
        excerpt = piece[random.integers(max(len(piece) - wanted, 0) + 1) :][:wanted]
        played = mixing.at_speed(excerpt.astype(np.float32), speed)[:count]
        samples = np.zeros(count, np.float32)
        samples[random.integers(count - len(played) + 1) :][: len(played)] = played
        return samples, clip.tags if clip.tags_known and not warped else None

    def _sound(self, random: Generator, count: int) -> tuple[Floats, Sequence[str] | None, float]:
        """With its tags, and how far to trust them."""
        if self._synthesises and random.random() < _MACHINE_CHANCE:
            name = random.choice(list(synthesis.MACHINES))
            tags = synthesis.MACHINES[name][1]
            return synthesis.machine(name, count, random), tags, SURE if tags == () else USUAL
        if self._synthesises and self._speech and random.random() < _WHISPER_CHANCE:
            return synthesis.whisper(self._speech.excerpt(random, count), random), ["Speech"], SURE
        if self._synthesises and self._speech and random.random() < _CROWD_CHANCE:
            voices = [self._speech.excerpt(random, count) for _ in range(6)]
            return synthesis.crowd(voices, random), ["Crowd"], USUAL
        return *self._recorded(random, count), USUAL

    def _segment(self, random: Generator, seconds: int) -> tuple[Floats, Flags, Floats]:
        mix, layers = np.zeros(seconds * RATE, np.float32), []
        for chance, lowest_db, highest_db in _LAYERS:
            if random.random() < chance:
                sound, tags, trust = self._sound(random, len(mix))
                if self._augmented and random.random() < 0.7:
                    sound = mixing.equalised(sound, random, 4)
                usual = 10 ** (random.uniform(lowest_db, highest_db) / 10)
                mix += sound * usual**0.5
                layers.append((mixing.powers(sound) * usual, usual, tags, trust))
        total = sum(levels for levels, *_ in layers)
        heard, doubtful = np.zeros((2, seconds, len(self.outputs)), bool)
        for levels, usual, tags, _ in layers:
            clearness = (levels / np.maximum(usual, total))[:, None]
            has = np.isin(self.outputs, tags or ())
            heard |= has & (clearness > _HEARD)
            # A doorbell may or may not have been filed as an alarm too.
            may_have = has | self._overlaps[has].any(axis=0) | (tags is None)
            doubtful |= may_have & (clearness > _UNHEARD)
        trusted = min(trust for *_, trust in layers)
        if self._augmented:
            mix = mixing.transmitted(mix, random, 0.02)[0]
        return mix, heard, np.where(doubtful & ~heard, UNKNOWN, trusted).astype(np.float32)

    def draw(self, random: Generator, number: int, seconds: int) -> Mixture:
        ends = mixing.segment_ends(random, seconds, LENGTHS[number % len(LENGTHS)], 1) // RATE
        segments = [self._segment(random, end - start) for start, end in pairwise([0, *ends])]
        samples, heard, trust = map(np.concatenate, zip(*segments, strict=True))
        return Mixture(samples, heard, trust, np.ones(seconds, bool))
