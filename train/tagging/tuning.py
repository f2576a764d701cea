"""A tagger's thresholds: the best F1, raised until false events are rare enough for a home."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from scipy import special

from edge.arrays import Array, Floats
from edge.model import Model
from edge.modelfile.layers import Description
from edge.native.program import pack_model
from edge.opening import model_of
from train.data.feature_cache import BLOCK_SECONDS
from train.data.features import RATE
from train.data.mixing import UNKNOWN
from train.data.sounds import Sounds
from train.data.tagged_clips import TaggedClip
from train.evaluation.events import count_events
from train.evaluation.tag_scores import truth_of
from train.evaluation.thresholds import best_threshold
from train.tagging.mixer import TagMixer

CANDIDATES = special.expit(np.linspace(-1, 3, 41)).round(2)  # 0.27 to 0.95
FALSE_EVENTS_AN_HOUR = 0.7
EVERYDAY = frozenset(("Speech", "Singing"))  # the tags of what a TV plays all day
ENOUGH_RECORDINGS = 20  # fewer say too little to tune or judge a tag by
_MOST_RAISED = 0.9  # targets end at 0.98, so a higher threshold would lose most true sounds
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


def _scores(model: Model, samples: Floats) -> Array:
    return np.array([list(heard.scores.values()) for heard in model.stream(RATE).push(samples)])


def _varied_background(model: Model, background: Sounds) -> list[Array]:
    """Scores on it degraded and mixed, as a few recordings hold less variety than a home does."""
    mixer, tags = TagMixer(background, model.labels, augmented=True), len(model.labels)
    blocks = range(int(2 * background.seconds / BLOCK_SECONDS))
    scenes = (mixer.draw(np.random.default_rng(at), -1, BLOCK_SECONDS) for at in blocks)
    return [
        _scores(model, (scene.samples * _LEVEL).clip(-1, 1))
        * (~scene.labels & (scene.trust > UNKNOWN))[:, :tags]
        for scene in scenes
    ]


def tuned(description: Description, held_out: Sounds) -> Description:
    settings, clips = description.settings, cast(Sequence[TaggedClip], held_out.clips)
    model = model_of("tagger", settings, "native", pack_model(description))
    known = [pair for pair in zip(clips, held_out.pieces, strict=True) if pair[0].tags_known]
    if not known:
        return description
    scores = [_scores(model, as_heard(piece).ravel()) for _, piece in known]
    truth = truth_of([clip for clip, _ in known], settings.labels)
    peaks = np.array([each.max(axis=0) for each in scores])
    # Smoothed, since a few recordings make a ragged curve.
    best = [
        best_threshold(has, peak, CANDIDATES, 4) if has.sum() >= ENOUGH_RECORDINGS else 0.5
        for has, peak in zip(truth.T, peaks.T, strict=True)
    ]
    rare = set(settings.labels) - EVERYDAY
    quiet = [
        at
        for at, (clip, piece) in enumerate(known)
        if is_background(clip)
        or (rare.isdisjoint(clip.tags) and len(piece) >= _AMBIENCE_SECONDS * RATE)
    ]
    if quiet:
        varied = _varied_background(model, Sounds([known[at] for at in quiet]))
        lowest = quiet_thresholds([*(scores[at] for at in quiet), *varied], FALSE_EVENTS_AN_HOUR)
        best = np.maximum(best, lowest.clip(max=_MOST_RAISED)).tolist()
    # These last, so a long clip's peak says little of what each second needs.
    best = [value if tag in rare else 0.5 for tag, value in zip(settings.labels, best, strict=True)]
    return replace(description, settings=replace(settings, thresholds=tuple(best)))
