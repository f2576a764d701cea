"""The default model's recipe: its encoder on single seconds, then its head on programmes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from edge.native.abi import CLASS_COUNT, CLASSES
from train.data.feature_cache import BLOCK_SECONDS, Examples
from train.data.mixing import UNKNOWN
from train.evaluation.confusion import Confusion
from train.fitting import student
from train.fitting.networks import Classifier
from train.fitting.student import Imitation, Schedule, Targets
from train.fitting.teacher import Teacher, TeacherHead
from train.genre.mixer import TRAINING

_BOUNDS = (0.02, 0.98)  # a clip's class comes from its collection, and is sometimes wrong
_TEACHER_PENALTY, _SCORES_WEIGHT = 0.003, 0.3
_HEAD_NOISE, _MOST_HEAD_STEPS = 0.3, 4_000


@dataclass(frozen=True)
class Recipe:
    steps: int = 30_000
    learning_rate: float = 4e-3
    seed: int = 0


def fit_teacher_head(teacher: Teacher, examples: Examples) -> TeacherHead:
    known = examples.trust > UNKNOWN
    return TeacherHead.fit(
        teacher, examples.heard, examples.labels, known, CLASSES * 2, _TEACHER_PENALTY
    )


def fit(
    classifier: Classifier,
    examples: Examples,
    taught_by: tuple[Teacher, TeacherHead] | None,
    recipe: Recipe,
    checkpoints: tuple[Path, Path],
) -> None:
    taught, imitation = None, None
    if taught_by:
        teacher, head = taught_by
        taught = head.probabilities(teacher, examples.heard)
        imitation = Imitation(teacher, examples, _SCORES_WEIGHT, 0)
    schedule = Schedule(recipe.steps, recipe.learning_rate, recipe.seed)
    targets = Targets.of(examples, taught, _BOUNDS)
    student.fit_encoder(classifier, examples, targets, imitation, schedule, checkpoints[0])

    # The head learns from labels alone, which hold through the pauses that a teacher cannot bridge.
    scored = np.broadcast_to(examples.scored[:, None], examples.trust.shape).astype(np.float32)
    lasting = Targets(Targets.of(examples, None, _BOUNDS).values, scored)
    seconds = np.arange(len(examples))
    starts = seconds[seconds // BLOCK_SECONDS % len(TRAINING) == len(TRAINING) - 1]
    schedule = Schedule(min(recipe.steps, _MOST_HEAD_STEPS), recipe.learning_rate, recipe.seed)
    embeddings = student.embed(classifier, examples)
    student.fit_head(classifier, embeddings, lasting, starts, schedule, _HEAD_NOISE, checkpoints[1])


@torch.no_grad()
def validate(classifier: Classifier, examples: Examples) -> Confusion:
    logits = classifier.head_logits(student.embed(classifier, examples)[None])[0].numpy()
    truth, given = (values[examples.scored, :CLASS_COUNT] for values in (examples.labels, logits))
    return Confusion.of(truth.argmax(axis=1), given.argmax(axis=1))
