"""A tagger's thresholds: the best F1, raised until false events are rare enough for a home."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from scipy import special

from edge.arrays import Array, Floats
from edge.modelfile.layers import Description
from edge.native.program import pack_model
from edge.opening import model_of
from train.data.features import RATE
from train.data.sounds import Sounds
from train.data.tagged_clips import TaggedClip
from train.evaluation.events import count_events
from train.evaluation.tag_scores import truth_of
from train.evaluation.thresholds import best_threshold

CANDIDATES = special.expit(np.linspace(-1, 3, 41)).round(2)  # 0.27 to 0.95
FALSE_EVENTS_AN_HOUR = 0.7
EVERYDAY = frozenset(("Speech", "Singing"))  # the tags of what a TV plays all day
ENOUGH_RECORDINGS = 20  # fewer say too little to tune or judge a tag by
_AMBIENCE_SECONDS = 10
_LEVEL = 0.05


def as_heard(piece: Array) -> Floats:
    """[second, sample] of one of `Sounds.pieces`, at a usual level."""
    return np.pad(piece.astype(np.float32) * _LEVEL, (0, -len(piece) % RATE)).reshape(-1, RATE)


def is_background(clip: TaggedClip) -> bool:
    return clip.tags_known and EVERYDAY.issuperset(clip.tags)


def quiet_thresholds(background: Sequence[Array], events_an_hour: float) -> Array:
    """For each tag, the lowest candidate that these [second, tag] scores pass rarely enough."""
    allowed = events_an_hour * sum(map(len, background)) / 3_600
    scores = np.concatenate(background)
    counts = np.array([count_events(scores > threshold) for threshold in CANDIDATES])
    too_many = np.maximum.accumulate((counts > allowed)[::-1], axis=0)
    lowest: Array = CANDIDATES[too_many.sum(axis=0).clip(max=len(CANDIDATES) - 1)]
    return lowest


def tuned(description: Description, held_out: Sounds) -> Description:
    settings, clips = description.settings, cast(Sequence[TaggedClip], held_out.clips)
    model = model_of("tagger", settings, "native", pack_model(description))
    scores = [
        np.array(
            [list(heard.scores.values()) for heard in model.stream(RATE).push(seconds.ravel())]
        )
        for seconds in map(as_heard, held_out.pieces)
    ]
    known = np.array([clip.tags_known for clip in clips])
    truth = truth_of(clips, settings.labels)[known]
    peaks = np.array([each.max(axis=0) for each in scores])[known]
    # Smoothed, since a few recordings make a ragged curve.
    best = [
        best_threshold(has, peak, CANDIDATES, 4) if has.sum() >= ENOUGH_RECORDINGS else 0.5
        for has, peak in zip(truth.T, peaks.T, strict=True)
    ]
    rare = set(settings.labels) - EVERYDAY
    background = [
        each
        for each, clip in zip(scores, clips, strict=True)
        if is_background(clip)
        or (clip.tags_known and rare.isdisjoint(clip.tags) and len(each) >= _AMBIENCE_SECONDS)
    ]
    if background:
        best = np.maximum(best, quiet_thresholds(background, FALSE_EVENTS_AN_HOUR)).tolist()
    # These last, so a long clip's peak says little of what each second needs.
    best = [value if tag in rare else 0.5 for tag, value in zip(settings.labels, best, strict=True)]
    return replace(description, settings=replace(settings, thresholds=tuple(best)))
