"""A user's own tags beside a tagger's: a linear detector each, on the encoder as it is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy import signal, special
from sklearn.linear_model import LogisticRegression

from edge.arrays import Array, Floats
from edge.errors import require
from edge.modelfile.layers import Description
from edge.system.messages import printable
from export.widen import LOGIT_REACH, SHARES, widened
from train.data.mixing import UNKNOWN
from train.data.sounds import Sounds
from train.data.tagged_clips import TaggedClip
from train.data.training_set import TrainingSet
from train.evaluation.events import count_events
from train.tagging.mixer import TagMixer
from train.tagging.negatives import Negatives, embeddings_of, embeddings_of_piece
from train.tagging.tuning import ENOUGH_RECORDINGS, quiet_thresholds

_FOLDS = 5
_PENALTY = 3e-3
_DOUBTFUL_SHARE = 0.01  # of the packaged seconds, which may hold the very sound
_FALSE_EVENTS_AN_HOUR = 1.0
_STRETCH_SECONDS = 120  # of the background, which set thresholds and test them in turn
Detector = tuple[Floats, float]


@dataclass(frozen=True)
class Finding:
    """How a new tag did on recordings that its detector had not seen."""

    tag: str
    threshold: float
    recordings: int
    found: int
    false_events_an_hour: float | None  # None with no packaged background
    hours: float

    def __str__(self) -> str:
        parts = [f"{printable(self.tag)}: found in {self.found} of {self.recordings} recordings"]
        if self.recordings < ENOUGH_RECORDINGS:
            parts[0] += f" (too few to judge by; that takes {ENOUGH_RECORDINGS})"
        if self.false_events_an_hour is not None:
            parts.append(
                f"{self.false_events_an_hour:.1f} false events an hour "
                f"in {self.hours:.1f} hours of speech, music and ambience"
            )
        return "; ".join([*parts, f"threshold {self.threshold:.2f}"])


@dataclass(frozen=True)
class _Fold:
    clips: Sequence[TaggedClip]
    recorded: list[Floats]  # each piece's embeddings
    mixed: Floats
    labels: Array  # [mixed second, tag]
    known: Array


def _folds(base: Description, data: TrainingSet, tags: Sequence[str], seed: int) -> Iterator[_Fold]:
    """Each label's groups are dealt out in turn."""
    sounds, places, dealt = data.training_sounds(seed), dict[str, int](), dict[str, int]()
    for clip in sounds.clips:
        if clip.group not in places:
            places[clip.group] = dealt[clip.label] = dealt.get(clip.label, -1) + 1
    pool = data.pool(base.settings.front_end, taught=False)
    for fold in range(_FOLDS):
        pairs = zip(sounds.clips, sounds.pieces, strict=True)
        if pieces := [pair for pair in pairs if places[pair[0].group] % _FOLDS == fold]:
            own = Sounds(pieces)
            mixer = TagMixer(own, tags, augmented=True)
            examples = pool.examples(mixer, (1 + data.variants) * own.seconds, seed)
            yield _Fold(
                cast(Sequence[TaggedClip], own.clips),
                [embeddings_of_piece(base, piece) for piece in own.pieces],
                embeddings_of(base.network, examples.features(slice(None))),
                examples.labels,
                examples.trust > UNKNOWN,
            )


def _fit(folds: Sequence[_Fold], tag: int, packaged: Floats, iterations: int) -> Detector | None:
    """None if these folds do not hold the tag."""
    mixed = np.concatenate([fold.mixed[fold.known[:, tag]] for fold in folds])
    truth = np.concatenate([fold.labels[fold.known[:, tag], tag] for fold in folds])
    if not truth.any():
        return None
    silence = np.zeros((20, mixed.shape[1]), np.float32)
    inputs = np.concatenate([mixed, silence, packaged])
    truth = np.pad(truth, (0, len(inputs) - len(truth)))
    centres, spreads = inputs.mean(axis=0), inputs.std(axis=0)
    spreads += spreads.mean() / 2
    inputs = (inputs - centres) / spreads
    weights = np.where(truth, 1 / truth.sum(), 4 / (~truth).sum())
    model = LogisticRegression(C=0.5 / _PENALTY, max_iter=iterations, tol=1e-3, warm_start=True)
    logits = model.fit(inputs, truth, weights).decision_function(inputs)
    doubtful = np.argsort(-logits[len(inputs) - len(packaged) :])
    weights[len(inputs) - len(packaged) + doubtful[: int(_DOUBTFUL_SHARE * len(packaged))]] = 0
    slopes = model.fit(inputs, truth, weights).coef_[0] / spreads
    return slopes.astype(np.float32), float(model.intercept_[0] - slopes @ centres)


def _scores(detector: Detector, embeddings: Floats) -> Array:
    """As the widened head gives them, from a silent past."""
    past = np.concatenate([np.zeros_like(embeddings[:1]), embeddings])
    logits = (past @ detector[0] + detector[1]).clip(-LOGIT_REACH, LOGIT_REACH)
    scores: Array = special.expit(signal.correlate(logits, SHARES, "valid"))
    return scores


def _judged(name: str, detector: Detector, peaks: dict[str, float], background: Floats) -> Finding:
    tuning = np.arange(len(background)) // _STRETCH_SECONDS % 2 == 0
    threshold, hours, rate = 0.5, float((~tuning).sum() / 3_600), None
    if hours:
        scores = _scores(detector, background)[:, None]
        threshold = max(float(quiet_thresholds([scores[tuning]], _FALSE_EVENTS_AN_HOUR)[0]), 0.5)
        rate = float(count_events(scores[~tuning] > threshold)[0] / hours)
    found = sum(peak > threshold for peak in peaks.values())
    return Finding(name, threshold, len(peaks), found, rate, hours)


def add_tags(
    base: Description, data: TrainingSet, tags: Sequence[str], iterations: int, seed: int
) -> tuple[Description, list[Finding]]:
    """A tag that the base spells the very same way is replaced."""
    negatives = Negatives.shipped_for(base.network)
    nothing = np.zeros((0, base.network.embedding.shape[2]), np.float32)
    packaged, background = (negatives.mixed, negatives.background) if negatives else (nothing,) * 2
    folds, detectors, findings = list(_folds(base, data, tags, seed)), [], []
    for at, name in enumerate(tags):
        peaks: dict[str, float] = {}  # each group's best score, by a detector that never saw it
        for fold in folds:
            others = [other for other in folds if other is not fold]
            holds = any(name in clip.tags for clip in fold.clips)
            partial = _fit(others, at, packaged, iterations) if holds and others else None
            for clip, embeddings in zip(fold.clips, fold.recorded, strict=True):
                if name in clip.tags:
                    peak = _scores(partial, embeddings).max() if partial else 0
                    peaks[clip.group] = max(peaks.get(clip.group, 0), peak)
        detector = _fit(folds, at, packaged, iterations)
        require(detector is not None, f"the recordings of {name} have no sound")
        assert detector is not None
        detectors.append(detector)
        findings.append(_judged(name, detector, peaks, background))

    settings = base.settings
    kept = [at for at, name in enumerate(settings.labels) if name not in tags]
    weights, bias = (np.array(part, np.float32) for part in zip(*detectors, strict=True))
    settings = replace(
        settings,
        labels=(*(settings.labels[at] for at in kept), *tags),
        thresholds=(*(settings.thresholds[at] for at in kept), *(f.threshold for f in findings)),
    )
    network = widened(base.network, kept, weights, bias)
    return Description(settings, network, data.notice(base.notice)), findings
