"""Runs the same audio through two models, and says how far they agree."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from edge.arrays import Floats
from edge.model import Model
from edge.modelfile.layers import Description, Network
from edge.opening import engine_model
from edge.results import Decision
from export.float_network import forward

Part = Callable[[Floats], Floats]
MIN_AGREEMENT_PERCENT = 99.0
MAX_MEAN_SCORE_ERROR = 0.01


@dataclass(frozen=True)
class Parity:
    agreement_percent: float  # of the labels, or of each tag, over the seconds with sound
    mean_score_error: float
    worst_score_error: float
    seconds: int

    @classmethod
    def between(cls, found: Sequence[Any], expected: Sequence[Any]) -> Parity:
        """Of two lists of decisions, or of tags."""
        pairs = [
            (a, b)
            for a, b in zip(found, expected, strict=True)
            if any(a.scores.values()) or any(b.scores.values())
        ]
        errors = np.array(
            [abs(a.scores[name] - b.scores[name]) for a, b in pairs for name in b.scores]
        )
        same = [
            a.label == b.label
            if isinstance(a, Decision)
            else 1 - len({*a.tags} ^ {*b.tags}) / len(a.scores)
            for a, b in pairs
        ]
        agreement = 100 * sum(same) / len(pairs)
        return cls(agreement, float(errors.mean()), float(errors.max()), len(pairs))

    @property
    def holds(self) -> bool:
        return (
            self.agreement_percent >= MIN_AGREEMENT_PERCENT
            and self.mean_score_error <= MAX_MEAN_SCORE_ERROR
        )

    def __str__(self) -> str:
        return self.describe("seconds")

    def describe(self, unit: str) -> str:
        return (
            f"the same result on {self.agreement_percent:.1f} % of {self.seconds} {unit}, "
            f"scores within {self.worst_score_error:.3f}"
        )


class FloatRunner:
    """A float encoder and head as a stream's engine. Both map [1, band, time, channel] arrays."""

    def __init__(self, network: Network, encoder: Part, head: Part) -> None:
        self._encoder, self._head = encoder, head
        self._input_shape, self._history_shape = network.input.shape, network.history.shape

    def empty_history(self) -> Floats:
        return np.zeros((1, *self._history_shape), np.float32)

    def step(self, features: Floats | None, history: Any, scores: Floats) -> Any:
        history = np.roll(history, -1, axis=2)
        history[:, :, -1] = 0
        if features is not None:
            history[:, :, -1] = self._encoder(features.reshape(1, *self._input_shape))[:, :, 0]
            scores[:] = self._head(history).ravel()
        return history


def float_model(description: Description, engine: str, encoder: Part, head: Part) -> Model:
    network = description.network
    runner = FloatRunner(network, encoder, head)
    return engine_model("float", description.settings, engine, runner, network.output.shape[2])


def float_reference(description: Description) -> Model:
    """The float network in NumPy."""
    network = description.network
    encoder, head = (partial(forward, layers) for layers in (network.encoder, network.head))
    return float_model(description, "NumPy", encoder, head)
