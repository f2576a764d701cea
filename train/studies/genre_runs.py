"""One run of the genre study: the paper's DNN or its GMM baseline, on one split."""

from __future__ import annotations

import time
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler

from edge.modelfile.layers import Convolution
from edge.native.abi import CLASS_COUNT
from export.float_network import float_tensors
from train.evaluation.confusion import Confusion
from train.fitting.networks import Unit
from train.genre import fit_paper
from train.studies.genre_seconds import Seconds
from train.studies.runs import Result
from train.studies.sgd import SigmoidNetwork

BY_SECOND, BY_RECORDING, PROGRAMMES = "by second", "by recording", "programmes"
_TEST_SHARE = 0.1
_RBM_EPOCHS = 30
_COMPONENTS = 20


@dataclass(frozen=True)
class Trial:
    seed: int
    split: str = BY_SECOND


@dataclass(frozen=True)
class Dnn(Trial):
    """The paper's recipe, unless told otherwise."""

    epochs: tuple[int, ...] = (1_000,)  # it is tested after each of these
    first_layer: int = 120
    rate: float = 0.07
    l2: float = 0.01
    dropout: float = 0.1
    dropout_layer: int = 3
    rbm: bool = True


def held_out(seconds: Seconds, trial: Trial) -> NDArray[np.bool_]:
    """A tenth of each class: random seconds, or whole groups until there are that many."""
    random, chosen = np.random.default_rng(trial.seed), np.zeros(len(seconds.labels), bool)
    for label in range(CLASS_COUNT):
        own = seconds.labels == label
        wanted = round(_TEST_SHARE * own.sum())
        if trial.split == BY_SECOND:
            chosen[random.permutation(np.flatnonzero(own))[:wanted]] = True
            continue
        for group in random.permutation(np.unique(seconds.groups[own]))[:-1]:
            if chosen[own].sum() < wanted:
                chosen |= seconds.groups == group
    return chosen


def _parts(
    seconds: Seconds, programmes: Seconds | None, trial: Trial
) -> tuple[Seconds, dict[str, Seconds]]:
    chosen = held_out(seconds, trial)
    tests = {trial.split: seconds[chosen]}
    if programmes is not None and trial.split == BY_SECOND:
        tests[PROGRAMMES] = programmes
    return seconds[~chosen], tests


def run_gmm(seconds: Seconds, programmes: Seconds | None, trial: Trial) -> Result:
    """Each test's confusion counts."""
    training, tests = _parts(seconds, programmes, trial)
    scaler = StandardScaler().fit(training.conventional.astype(float))
    mixtures = []
    for label in range(CLASS_COUNT):
        own = scaler.transform(training.conventional[training.labels == label].astype(float))
        mixture = GaussianMixture(
            min(_COMPONENTS, len(own) // 4 + 1),
            covariance_type="diag",
            max_iter=200,
            tol=1e-3,
            random_state=trial.seed,
        )
        mixtures.append(mixture.fit(own))

    def counts(test: Seconds) -> object:
        scaled = scaler.transform(test.conventional.astype(float))
        likeliest = np.argmax([mixture.score_samples(scaled) for mixture in mixtures], axis=0)
        return Confusion.of(test.labels, likeliest).counts.tolist()

    return {name: counts(test) for name, test in tests.items()}


def _initial_network(features: NDArray[np.float32], trial: Dnn) -> SigmoidNetwork:
    torch.manual_seed(trial.seed)
    sizes = (features.shape[1], trial.first_layer, 45, 30, CLASS_COUNT)
    units = [
        Unit(Convolution(outputs, activation="sigmoid"), inputs)
        for inputs, outputs in pairwise(sizes)
    ]
    if trial.rbm:
        fit_paper.pretrain_hidden(
            units, torch.from_numpy(features), fit_paper.Recipe(rbm_epochs=_RBM_EPOCHS)
        )
    layers = (float_tensors(unit.folded()) for unit in units)
    return SigmoidNetwork([(weights[:, 0, 0], bias) for weights, bias in layers])


def run_dnn(seconds: Seconds, programmes: Seconds | None, trial: Dnn) -> Result:
    """Each test's confusion counts, and the seconds taken so far, after each of the epochs."""
    started = time.perf_counter()
    training, tests = _parts(seconds, programmes, trial)
    scaler = StandardScaler().fit(training.statistics)
    features = scaler.transform(training.statistics)
    network, random = _initial_network(features, trial), np.random.default_rng(trial.seed)

    def counts(test: Seconds) -> object:
        given = network.predict(scaler.transform(test.statistics))
        return Confusion.of(test.labels, given).counts.tolist()

    masked = trial.dropout_layer - 1
    shape, result = (len(features), len(network.layers()[masked][1])), {}
    for epoch in range(1, max(trial.epochs) + 1):
        order = random.permutation(len(features))
        kept = random.random(shape, np.float32) >= trial.dropout
        masks = np.divide(kept, 1 - trial.dropout, dtype=np.float32)
        network.learn(features[order], training.labels[order], trial.rate, trial.l2, masks, masked)
        if epoch in trial.epochs:
            tested = {name: counts(test) for name, test in tests.items()}
            result[str(epoch)] = tested | {"seconds": time.perf_counter() - started}
    return result
