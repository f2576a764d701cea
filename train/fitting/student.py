"""The two stages that both tasks learn in: the encoder on single seconds, then the head on runs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from edge.arrays import Array, Floats
from train.data.feature_cache import Examples
from train.data.mixing import UNKNOWN
from train.fitting import checkpoints
from train.fitting.loop import run_steps
from train.fitting.networks import Classifier, Unit, as_input
from train.fitting.optimisers import Muon, adam
from train.fitting.teacher import Teacher

_TEMPERATURE = 1.5  # softens the teacher's scores, whose small ones say the most
_RUNS, _RUN_SECONDS = 32, 24  # that the head learns from at a step
_SAMPLE_SECONDS = 20_000  # for means and spreads
_FORGOTTEN_CHANCE = 0.03
_MUON_RATE = 5  # against Adam's, which fits the first layer, the norms, the probes and the head


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float  # of Adam
    seed: int = 0
    weight_decay: float = 0.03
    batch_seconds: int = 128


@dataclass(frozen=True)
class Targets:
    values: Floats  # [second, output]
    weights: Floats

    @classmethod
    def of(cls, examples: Examples, taught: Floats | None, bounds: tuple[float, float]) -> Targets:
        """Labels, held within `bounds`, blended with a teacher's probabilities if there are any."""
        labels = np.where(examples.labels, np.float32(bounds[1]), np.float32(bounds[0]))
        trust = examples.trust
        if taught is None:
            return cls(labels, (trust > UNKNOWN).astype(np.float32))
        return cls(trust * labels + (1 - trust) * taught, np.ones_like(trust))

    def loss(self, logits: Tensor, seconds: Array, counted: Tensor | float = 1) -> Tensor:
        values, weights = (
            torch.from_numpy(part[seconds][..., : logits.shape[-1]])
            for part in (self.values, self.weights)
        )
        losses = functional.binary_cross_entropy_with_logits(
            logits.float(), values, weights * counted, reduction="none"
        )
        return losses.sum(dim=-1).mean()

    @property
    def usual_logits(self) -> Tensor:
        shares = (self.values * self.weights).sum(axis=0) / (self.weights.sum(axis=0) + 1)
        return torch.from_numpy(shares).logit(eps=1e-3)


class Imitation:
    """Asks the encoder for a teacher's own scores too, and for its standardised embedding."""

    def __init__(
        self, teacher: Teacher, examples: Examples, scores_weight: float, embedding_weight: float
    ) -> None:
        self._teacher, self._weights = teacher, (scores_weight, embedding_weight)
        self._embeddings, self._logits = examples.heard
        sample = self._embeddings[:_SAMPLE_SECONDS]
        self._centres = torch.from_numpy(sample.mean(axis=0)).float()
        self._gains = torch.from_numpy(1 / (sample.std(axis=0) + 1)).float()
        usual = self._scores(slice(_SAMPLE_SECONDS)).mean(dim=0).logit(eps=1e-5)
        self.bias = torch.cat([usual, torch.zeros(sample.shape[1] * bool(embedding_weight))])

    def _scores(self, seconds: Array | slice) -> Tensor:
        logits = torch.from_numpy(self._teacher.logits(self._logits[seconds]))
        return (logits / _TEMPERATURE).sigmoid()

    def loss(self, imitated: Tensor, seconds: Array) -> Tensor:
        scores = self._scores(seconds)
        logits, embeddings = imitated.tensor_split([scores.shape[1]], dim=1)
        loss = functional.binary_cross_entropy_with_logits(logits, scores, reduction="sum")
        loss = loss * (self._weights[0] / len(seconds))
        if self._weights[1]:
            wanted = (torch.from_numpy(self._embeddings[seconds]) - self._centres) * self._gains
            loss = loss + self._weights[1] * functional.mse_loss(embeddings, wanted)
        return loss


@contextmanager
def resuming(
    cache: Path, module: str, classifier: Classifier, recipe: object, examples: Examples
) -> Iterator[tuple[Path, Path]]:
    """The checkpoints of both stages, which are removed unless the block raises."""
    run = recipe, classifier.architecture, examples.key
    encoder, head = (checkpoints.path_for(cache, module, classifier, run, at) for at in (0, 1))
    yield encoder, head
    for path in (encoder, head):
        path.unlink(missing_ok=True)


def _probe(inputs: int, bias: Tensor) -> nn.Linear:
    """It starts at zero, so that it cannot pull a trained encoder in a random direction."""
    probe = nn.Linear(inputs, len(bias))
    nn.init.zeros_(probe.weight)
    probe.bias.data = bias.float().clone()
    return probe


class _ProbedEncoder(nn.Module):
    """The encoder, with a linear probe for the targets and another for what a teacher heard."""

    def __init__(self, classifier: Classifier, bias: Tensor, teacher_bias: Tensor) -> None:
        super().__init__()
        self.encoder = classifier.encoder
        # The teacher is learnt from the wider of the last two layers.
        widths = [unit.layer.outputs for unit in self.encoder if isinstance(unit, Unit)][-2:]
        narrows = widths[0] > widths[-1] and isinstance(self.encoder[-1], Unit)
        self._shared_layers = len(self.encoder) - narrows
        self.probe = _probe(classifier.embedding_size, bias)
        self.teacher_probe = _probe(widths[0 if narrows else -1], teacher_bias)

    def forward(self, features: Floats) -> tuple[Tensor, Tensor]:
        hidden = self.encoder[: self._shared_layers](as_input(features))
        embeddings = self.encoder[self._shared_layers :](hidden)
        return self.probe(embeddings.flatten(1)), self.teacher_probe(hidden.flatten(1)).float()


def _rippled(features: Floats, random: Generator) -> Floats:
    """Narrow bands catch a little more or less at each sample rate, and training has only one."""
    narrowness = np.linspace(1, 0, features.shape[1], dtype=np.float32)[:, None, None] ** 2
    features += 0.14 * narrowness * random.standard_normal((*features.shape[:2], 1, 1), np.float32)
    return features


def fit_encoder(
    classifier: Classifier,
    examples: Examples,
    targets: Targets,
    imitation: Imitation | None,
    schedule: Schedule,
    checkpoint: Path,
) -> None:
    learner = _ProbedEncoder(
        classifier, targets.usual_logits, imitation.bias if imitation else torch.zeros(1)
    )
    learner.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    hidden = [weight for weight in classifier.encoder.parameters() if weight.ndim > 1][1:]
    rest = [weight for weight in learner.parameters() if all(weight is not h for h in hidden)]
    optimisers = [
        Muon(hidden, _MUON_RATE * schedule.learning_rate, schedule.weight_decay),
        adam(rest, schedule.learning_rate, schedule.weight_decay),
    ]
    useful = np.flatnonzero(targets.weights.any(axis=1))

    def loss_at(_step: int, random: Generator) -> Tensor:
        seconds = random.choice(useful, schedule.batch_seconds)
        logits, imitated = learner(_rippled(examples.features(seconds), random))
        loss = targets.loss(logits, seconds)
        return loss + imitation.loss(imitated, seconds) if imitation else loss

    run_steps(learner, optimisers, loss_at, schedule.steps, schedule.seed, checkpoint, "Encoder")


@torch.no_grad()
def embed(classifier: Classifier, examples: Examples) -> Tensor:
    """[second, embedding]"""
    classifier.eval()
    parts = (examples.features(slice(at, at + 100)) for at in range(0, len(examples), 100))
    return torch.cat([classifier.encoder(as_input(part)).flatten(1) for part in parts])


def fit_head(
    classifier: Classifier,
    embeddings: Tensor,
    targets: Targets,
    starts: Array,
    schedule: Schedule,
    noise: float,
    checkpoint: Path,
) -> None:
    """On runs of seconds from these starts, with the encoder left as it is.

    The encoder is surer of the audio that it learnt from than it will be of any other. `noise`,
    against the embeddings' own spread, makes up for that, so that the head leans on the past.
    """
    spreads = embeddings[:_SAMPLE_SECONDS].std(dim=0)
    offsets = np.arange(_RUN_SECONDS)

    def loss_at(_step: int, random: Generator) -> Tensor:
        seconds = (random.choice(starts, _RUNS)[:, None] + offsets) % len(embeddings)
        heard = embeddings[seconds]
        if noise:
            heard = (heard + noise * spreads * torch.randn_like(heard)).relu()
        # Some seconds are forgotten, as silent ones are. Each run starts from a silent past.
        remembered = torch.rand(*seconds.shape, 1) > _FORGOTTEN_CHANCE
        return targets.loss(classifier.head_logits(heard * remembered), seconds, remembered)

    optimiser = adam(classifier.head.parameters(), schedule.learning_rate, schedule.weight_decay)
    run_steps(
        classifier.head, [optimiser], loss_at, schedule.steps, schedule.seed, checkpoint, "Head"
    )
