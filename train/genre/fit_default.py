"""The default model's recipe: an encoder on single seconds, then all of it on programmes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge.native.abi import CLASS_COUNT
from train.evaluation.confusion import Confusion, f1_percent
from train.fitting.loop import run_steps
from train.fitting.networks import Classifier, as_input
from train.fitting.optimisers import adam
from train.genre.mixer import MUSIC, TRAINING_BEDS, VALIDATION_BEDS, Mixer, Mixing, Programme

_LEADS = (0.33, 0.25, 0.31, 0.09, 0.02)
SINGLE_SECONDS = Mixing(1, 1, TRAINING_BEDS, augmented=True, leads=_LEADS)
PROGRAMMES = Mixing(1.5, 14, TRAINING_BEDS, augmented=True, aligned_chance=0.6, leads=_LEADS)
# Laid out like quickly cut material, and like a show with beds.
VALIDATION = (Mixing(3, 15), Mixing(20, 60, VALIDATION_BEDS))
_VALIDATION_SECONDS = 9_000
_SMOOTHING = 0.02  # a clip's class comes from its collection, and is sometimes wrong


@dataclass(frozen=True)
class Recipe:
    steps: int = 30_000
    batch_seconds: int = 128
    learning_rate: float = 4e-3
    weight_decay: float = 0.05
    single_share: float = 0.7  # of the steps, spent on single seconds
    seed: int = 0


def draw_validation(mixer: Mixer, recipe: Recipe) -> list[Programme]:
    seconds = min(_VALIDATION_SECONDS, max(recipe.steps * 10, 600))
    return [mixer.draw(np.random.default_rng(0), seconds, mixing) for mixing in VALIDATION]


@torch.inference_mode()
def validate(classifier: Classifier, programmes: list[Programme]) -> tuple[list[Confusion], float]:
    """A confusion matrix for each programme, and the last one's music F1."""
    classifier.eval()
    confusions = []
    for programme in programmes:
        parts = as_input(programme.features).split(256)
        embeddings = torch.cat([classifier.encoder(part).flatten(1) for part in parts])
        logits = classifier.head_logits(embeddings[None])[0].numpy()[programme.scored]
        truth = programme.foreground[programme.scored]
        confusions.append(Confusion.of(truth, logits[:, :CLASS_COUNT].argmax(axis=1)))
    music = programme.present[programme.scored, MUSIC]
    return confusions, f1_percent(music, logits[:, CLASS_COUNT + MUSIC] > 0) or 0.0


def _loss(logits: Tensor, programme: Programme, counted: np.ndarray) -> Tensor:
    logits = logits.float()
    foreground, present = (
        torch.from_numpy(programme.foreground),
        torch.from_numpy(programme.present),
    )
    targets = torch.cat([functional.one_hot(foreground, CLASS_COUNT), present], dim=1).float()
    targets = targets * (1 - 2 * _SMOOTHING) + _SMOOTHING
    losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return (losses.sum(dim=1) * torch.from_numpy(counted)).mean()


class _Learner(nn.Module):
    """The classifier, and a probe that asks the encoder to decide each second alone."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier
        self.probe = nn.Linear(classifier.embedding_size, 2 * CLASS_COUNT)

    def forward(self, programme: Programme, with_context: bool) -> Tensor:
        embeddings = self.classifier.encoder(as_input(programme.features)).flatten(1)
        loss = _loss(self.probe(embeddings), programme, programme.audible)
        if with_context:
            logits, remembered = self.classifier.forgetful_logits(embeddings)
            loss = loss + _loss(logits, programme, programme.scored & remembered.numpy())
        return loss


def fit(classifier: Classifier, mixer: Mixer, recipe: Recipe, checkpoint: Path) -> Classifier:
    learner = _Learner(classifier).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def loss_at(step: int, random: np.random.Generator) -> Tensor:
        with_context = step >= recipe.single_share * recipe.steps
        programme = mixer.draw(
            random,
            recipe.batch_seconds * (2 if with_context else 1),
            PROGRAMMES if with_context else SINGLE_SECONDS,
        )
        loss: Tensor = learner(programme, with_context)
        return loss

    optimiser = adam(learner.parameters(), recipe.learning_rate, recipe.weight_decay)
    return run_steps(learner, [optimiser], loss_at, recipe.steps, recipe.seed, checkpoint)
