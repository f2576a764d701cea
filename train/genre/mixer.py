"""Labelled programmes mixed on the fly from tapes of band powers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge.arrays import Floats
from edge.native.abi import CLASS_COUNT
from train.data.feature_cache import Tape
from train.data.features import Extractor
from train.data.mixing import Desk, draw_tempos, play

# What a segment can lead with: the classes, sung speech, and speech inside loud music, as in rap.
SPEECH, MUSIC, EFFECT, SONG, RAP = range(5)
_LABELS = np.array([SPEECH, MUSIC, EFFECT, MUSIC, MUSIC])
_PAUSE_POWER = 10 ** (-20 / 10)  # a second this far under its segment is a pause
_TRACE_DB = -25  # a bed quieter than this does not count as present


@dataclass(frozen=True)
class Bed:
    """A second sound that may lie under a foreground."""

    under: int
    sound: int
    chance: float
    min_gain_db: float
    max_gain_db: float


@dataclass(frozen=True)
class Mixing:
    min_seconds: float
    max_seconds: float
    beds: tuple[Bed, ...] = ()
    augmented: bool = False
    aligned_chance: float = 1.0  # of a segment ending on a whole second
    leads: tuple[float, ...] = (1, 1, 1, 0, 0)  # the odds of each


TRAINING_BEDS = (
    Bed(SPEECH, MUSIC, 0.45, -22, -2),
    Bed(SPEECH, EFFECT, 0.30, -25, -2),
    Bed(SPEECH, SPEECH, 0.05, -15, 0),
    Bed(MUSIC, MUSIC, 0.08, -15, 0),
    Bed(MUSIC, EFFECT, 0.12, -28, -8),
    Bed(EFFECT, EFFECT, 0.35, -20, 0),
    Bed(EFFECT, MUSIC, 0.04, -22, -12),
    Bed(SONG, MUSIC, 0.65, -16, 3),
    Bed(SONG, SONG, 0.1, -10, 0),
    Bed(RAP, MUSIC, 1.0, 2, 9),
)
VALIDATION_BEDS = (Bed(SPEECH, MUSIC, 0.5, -18, -7), Bed(SPEECH, EFFECT, 0.25, -18, -7))


@dataclass(frozen=True)
class Programme:
    features: Floats  # [second, band, time, channel]
    foreground: NDArray[np.int64]
    present: NDArray[np.bool_]  # [second, class]
    audible: NDArray[np.bool_]  # the foreground itself is not pausing
    scored: NDArray[np.bool_]  # the whole mixture is not pausing


class Mixer:
    def __init__(
        self, tapes: Sequence[Tape], extractor: Extractor, sung: Tape | None = None
    ) -> None:
        self._tapes = [*tapes, sung or tapes[MUSIC], tapes[SPEECH]]
        self._desk = Desk(extractor)

    def _add(
        self,
        random: np.random.Generator,
        mix: Floats,
        power: Floats,
        sound: int,
        spans: NDArray[np.int64],
        gains_db: Floats,
        augmented: bool,
    ) -> None:
        """Fill each span (first frame, frames) from a random place on the sound's tape."""
        tape = self._tapes[sound]
        excerpts = np.column_stack([spans, tape.draw_places(random, spans[:, 1])])
        tempos = draw_tempos(random, len(spans), 0.4 * augmented)
        curves = self._desk.draw_curves(random, gains_db, 5.0 * augmented)
        unshifted = self._desk.band_sources(np.zeros(len(spans)))
        steady = augmented and sound == MUSIC
        play(mix, power, tape.energies, excerpts, tempos, curves, unshifted, steady)

    def draw(self, random: np.random.Generator, seconds: int, mixing: Mixing) -> Programme:
        desk = self._desk
        ends = desk.segment_ends(
            random, seconds, mixing.min_seconds, mixing.max_seconds, mixing.aligned_chance
        )
        lengths = np.diff(ends, prepend=0)
        spans = np.column_stack([ends - lengths, lengths])
        leads = random.choice(len(_LABELS), len(ends), p=np.divide(mixing.leads, sum(mixing.leads)))
        labels = _LABELS[leads]
        mix = desk.silence(seconds)
        lead_power, bed_power = np.zeros((2, ends[-1]), np.float32)
        present = labels[:, None] == np.arange(CLASS_COUNT)
        for sound in np.unique(leads):
            chosen = spans[leads == sound]
            gains_db = np.zeros(len(chosen), np.float32)
            self._add(random, mix, lead_power, sound, chosen, gains_db, mixing.augmented)
        for bed in mixing.beds:
            at = np.flatnonzero((leads == bed.under) & (random.random(len(ends)) < bed.chance))
            gains_db = random.uniform(bed.min_gain_db, bed.max_gain_db, len(at)).astype(np.float32)
            label = _LABELS[bed.sound]
            power = lead_power if label == _LABELS[bed.under] else bed_power
            self._add(random, mix, power, bed.sound, spans[at], gains_db, mixing.augmented)
            present[at[gains_db > _TRACE_DB], label] = True
        if mixing.augmented:
            desk.degrade(random, mix, ends)

        # A second belongs to the segment that covers its middle.
        owners = ends.searchsorted((np.arange(seconds) + 0.5) * desk.frames, side="right")
        lead, beds = (power.reshape(seconds, -1).mean(axis=1) for power in (lead_power, bed_power))
        features = desk.features(mix)
        audible = lead > np.maximum(_PAUSE_POWER, 0.3 * beds)
        return Programme(
            features, labels[owners], present[owners], audible, lead + beds > _PAUSE_POWER
        )
