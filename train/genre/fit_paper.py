"""The network of Yun et al. (2016): RBM initialisation, then SGD with L2 and dropout."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from rich.progress import track
from torch import Tensor
from torch.nn import functional

from edge.arrays import Floats
from edge.modelfile.layers import FrontEnd
from edge.native.abi import CLASS_COUNT
from train.augment import degrade
from train.augment.synthesis import log_uniform
from train.console import console
from train.data.features import RATE, Extractor
from train.data.mixing import at_speed
from train.data.sounds import Sounds
from train.fitting.architectures import PAPER
from train.fitting.networks import Classifier, Unit, as_input
from train.genre.mixer import by_class

MAX_SECONDS_A_CLASS = 40_000
_EXCERPT_SECONDS = 8
_PAUSE_LEVEL = 0.15  # of an excerpt's mean sum of magnitudes


@dataclass(frozen=True)
class Recipe:
    epochs: int = 30
    batch_size: int = 64  # the paper's is 1; with momentum, this gets there in under a minute
    learning_rate: float = 0.07
    l2: float = 0.01
    rbm_epochs: int = 5
    seed: int = 0


@dataclass(frozen=True)
class Examples:
    features: Floats
    labels: np.ndarray


def _excerpt_energies(
    sounds: Sounds, variants: int, extractor: Extractor, random: np.random.Generator
) -> Floats:
    """[second, frame, band] without its pauses. All but one in `variants + 1` are degraded."""
    front_end, samples = extractor.front_end, sounds.excerpt(random, _EXCERPT_SECONDS * RATE)
    if random.integers(variants + 1):
        played = at_speed(samples, log_uniform(random, 0.8, 1.25))
        samples = degrade.apply(degrade.draw(random), played)
    frames = extractor.band_energies(samples)
    seconds = frames[: len(frames) // front_end.frames * front_end.frames]
    energies = seconds.reshape(-1, front_end.frames, front_end.bands)
    energies = energies / (energies.sum(axis=2).mean() + np.float32(1e-9))
    heard: Floats = energies[energies.sum(axis=2).mean(axis=1) > _PAUSE_LEVEL]
    return heard


def draw_examples(
    sounds: Sounds, variants: int, front_end: FrontEnd, random: np.random.Generator
) -> Examples:
    """As many seconds of each class, all at random gains and some with less bandwidth."""
    classes = by_class(sounds)
    seconds = min(MAX_SECONDS_A_CLASS, (1 + variants) * max(each.seconds for each in classes))
    excerpts = range(int(seconds / _EXCERPT_SECONDS) + 1)
    extractor, centres_hz = Extractor(front_end), np.array(front_end.band_edges_hz[1:-1])
    features, labels = [], []
    for label, each in enumerate(classes):
        energies = np.concatenate(
            [_excerpt_energies(each, variants, extractor, random) for _ in excerpts]
        )
        gains = 10 ** (random.uniform(-45, 0, (len(energies), 1, 1)) / 20)
        cutoffs_hz = np.exp(random.uniform(np.log(3_400), np.log(30_000), gains.shape))
        energies *= gains / (1 + (centres_hz / cutoffs_hz) ** 12)
        features.append(extractor.features(energies))
        labels.append(np.full(len(energies), label))
    return Examples(np.concatenate(features), np.concatenate(labels))


def standardised(examples: Examples) -> tuple[FrontEnd, Examples]:
    """The front end that gives these features zero mean and unit variance, and its features."""
    centres = examples.features.mean(axis=0, dtype=float).ravel()
    gains = 1 / (examples.features.std(axis=0, dtype=float).ravel() + 1e-6)
    front_end = replace(
        PAPER.front_end, centres=tuple(centres.tolist()), gains=tuple(gains.tolist())
    )
    features = ((examples.features - centres) * gains).astype(np.float32)
    return front_end, Examples(features, examples.labels)


@torch.no_grad()
def pretrain(unit: Unit, visible: Tensor, gaussian: bool, recipe: Recipe) -> Tensor:
    """Fit one layer as an RBM by one step of contrastive divergence; return its hidden units."""
    assert unit.convolution.bias is not None
    weights, hidden_bias = unit.convolution.weight[:, :, 0, 0], unit.convolution.bias
    weights.normal_(0, 0.05)
    hidden_bias.zero_()
    visible_bias = torch.zeros(visible.shape[1])
    rate = 0.005 if gaussian else 0.1  # Gaussian units are unbounded, and diverge sooner

    def hidden_given(values: Tensor) -> Tensor:
        return functional.linear(values, weights, hidden_bias).sigmoid()

    for _ in range(recipe.rbm_epochs):
        for data in visible[torch.randperm(len(visible))].split(recipe.batch_size):
            hidden = hidden_given(data)
            dreamt = hidden.bernoulli() @ weights + visible_bias
            dreamt = dreamt if gaussian else dreamt.sigmoid()
            dreamt_hidden = hidden_given(dreamt)
            weights += rate * (hidden.T @ data - dreamt_hidden.T @ dreamt) / len(data)
            hidden_bias += rate * (hidden - dreamt_hidden).mean(dim=0)
            visible_bias += rate * (data - dreamt).mean(dim=0)
    return hidden_given(visible)


def pretrain_hidden(units: list[Unit], visible: Tensor, recipe: Recipe) -> None:
    """Each layer but the last in turn, on the outputs of the one before."""
    for depth, unit in enumerate(units[:-1]):
        visible = pretrain(unit, visible, depth == 0, recipe)


def fit(front_end: FrontEnd, examples: Examples, recipe: Recipe) -> Classifier:
    torch.manual_seed(recipe.seed)
    classifier = Classifier(replace(PAPER, front_end=front_end))
    units = [unit for unit in classifier.encoder if isinstance(unit, Unit)]
    inputs = as_input(examples.features)
    pretrain_hidden(units, inputs.flatten(1), recipe)

    targets = functional.one_hot(torch.from_numpy(examples.labels), CLASS_COUNT).float()
    groups: list[dict[str, Any]] = [  # w ← (1 - rate · λ / N) · w - rate · ∂C/∂w
        {"params": [u.convolution.weight for u in units], "weight_decay": recipe.l2 / len(inputs)},
        {"params": [u.convolution.bias for u in units]},
    ]
    optimiser = torch.optim.SGD(groups, recipe.learning_rate, momentum=0.9, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.epochs)
    for _ in track(range(recipe.epochs), "Training", console=console):
        for batch in torch.randperm(len(inputs)).split(recipe.batch_size):
            logits = classifier(inputs[batch])
            loss = functional.binary_cross_entropy_with_logits(logits, targets[batch]) * CLASS_COUNT
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        schedule.step()
    return classifier.eval()
