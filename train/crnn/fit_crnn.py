"""The CRNN's recipe: weak tags, Adam, and early stopping on the validation loss."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from train.augment.methods import Variant
from train.crnn.examples import ExampleMaker, Examples, working_rate
from train.crnn.network import Crnn
from train.data.clips import fingerprint
from train.data.tagged_clips import Split
from train.evaluation.tag_scores import TagScore
from train.fitting import checkpoints


@dataclass(frozen=True)
class Recipe:
    augment: tuple[Variant, ...] = ()
    epochs: int = 100
    # An epoch draws only as many clips as there are originals, so augmentation adds no updates.
    equal_updates: bool = False
    pooled_frames: int = 1
    seed: int = 0
    batch_size: int = 16
    learning_rate: float = 1e-3
    patience: int = 15


@dataclass(frozen=True)
class Fitted:
    network: Crnn
    maker: ExampleMaker
    validation_losses: list[float]  # for each epoch

    def score(self, examples: Examples) -> TagScore:
        scores = clip_scores(self.network, examples).numpy()
        return TagScore.of(self.maker.tags, examples.truth, scores)


@torch.inference_mode()
def clip_scores(network: Crnn, examples: Examples) -> Tensor:
    """[clip, tag]: the highest of each clip's pieces."""
    network.eval()
    pieces = torch.cat(
        [network(part.float()) for part in torch.from_numpy(examples.features).split(16)]
    )
    scores = np.zeros(examples.truth.shape, np.float32)
    np.maximum.at(scores, examples.owners, pieces.numpy())
    return torch.from_numpy(scores)


def _new_network(training: Examples, recipe: Recipe) -> Crnn:
    network = Crnn(training.truth.shape[1], recipe.pooled_frames)
    sample = training.features[:, ::10].astype(np.float32)
    network.centres[:] = torch.from_numpy(sample.mean(axis=(0, 1), dtype=float))
    network.gains[:] = torch.from_numpy(1 / (sample.std(axis=(0, 1), dtype=float) + 0.1))
    # Each tag starts at its share of the clips, which would otherwise take the first epochs.
    shares = torch.from_numpy(training.truth.mean(axis=0)).float()
    network.dense.bias.data = shares.logit(eps=0.01)
    return network


def _epoch_order(count: int, size: int, epoch: int, seed: int) -> Tensor:
    """The next `size` of an endless run of shuffles of `count` examples."""
    turn, start = divmod(epoch * size, count)
    shuffles = [np.random.default_rng([seed, at]).permutation(count) for at in (turn, turn + 1)]
    return torch.from_numpy(np.concatenate(shuffles)[start : start + size])


def fit(
    split: Split, recipe: Recipe, cache: Path, report: Callable[[str], object] = lambda _line: None
) -> Fitted:
    """The network of the best epoch. Only the training part is augmented."""
    maker = ExampleMaker(split.tags, working_rate(split.training), cache)
    training = maker.examples(split.training, recipe.augment, recipe.seed)
    validation = maker.examples(split.validation)
    torch.manual_seed(recipe.seed)
    network = _new_network(training, recipe)
    best = copy.deepcopy(network)
    optimiser = torch.optim.Adam(network.parameters(), recipe.learning_rate, fused=True)
    parts = {"network": network, "best": best, "optimiser": optimiser}
    # Named without the epochs, so that a longer run goes on from a shorter one.
    settings = {name: value for name, value in vars(recipe).items() if name != "epochs"}
    data = fingerprint(split.training + split.validation)
    checkpoint = checkpoints.path_for(cache, __name__, network, settings, split.tags, data)
    losses: list[float] = checkpoints.restore(checkpoint, parts) or []
    if len(losses) > recipe.epochs:  # but a shorter one cannot go back from a longer one
        checkpoint.unlink()
        return fit(split, recipe, cache, report)

    features = torch.from_numpy(training.features)
    targets = torch.from_numpy(training.truth[training.owners]).float()
    originals = int((training.owners < len(split.training)).sum())
    size = originals if recipe.equal_updates else len(features)
    for epoch in range(len(losses), recipe.epochs):
        if losses and epoch - 1 - np.argmin(losses) >= recipe.patience:
            break
        torch.manual_seed(np.random.default_rng([recipe.seed, epoch]).integers(2**32))
        network.train()
        for batch in _epoch_order(len(features), size, epoch, recipe.seed).split(recipe.batch_size):
            optimiser.zero_grad()
            functional.binary_cross_entropy(
                network(features[batch].float()), targets[batch]
            ).backward()
            optimiser.step()
        truth = torch.from_numpy(validation.truth).float()
        losses.append(
            float(functional.binary_cross_entropy(clip_scores(network, validation), truth))
        )
        if losses[-1] == min(losses):
            best.load_state_dict(network.state_dict())
        checkpoints.save(checkpoint, parts, losses)
        report(f"Epoch {epoch + 1}: validation loss {losses[-1]:.4f}")
    return Fitted(best.eval(), maker, losses)
