"""What the TFLite and ONNX engines share. Each stands in for the native network."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from edge.arrays import Array
from edge.errors import EdgeError, require
from edge.modelfile.layers import SIGMOID_OUTPUT, Quantisation, Settings


@dataclass(frozen=True)
class Port:
    """An input or output of a graph."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    quantisation: Quantisation | None

    @property
    def _shift(self) -> int:
        return 128 if self.dtype == np.uint8 else 0

    def encode(self, values: Array) -> Array:
        if self.quantisation is None:
            return values.reshape(self.shape)
        scaled = np.rint(values * np.float32(1 / self.quantisation.scale))
        scaled += self.quantisation.zero + self._shift
        scaled.clip(self._shift - 128, self._shift + 127, out=scaled)
        return scaled.astype(self.dtype).reshape(self.shape)

    def decode(self, values: Array) -> Array:
        """Of scores."""
        if self.quantisation is None:
            return checked_scores(values.ravel())
        zero = np.float32(self.quantisation.zero + self._shift)
        return (values.ravel() - zero) * np.float32(self.quantisation.scale)


@dataclass(frozen=True)
class Ports:
    """Those of a graph that was checked, by name and in order."""

    inputs: dict[str, Port]
    outputs: dict[str, Port]


def refuse_waveform(inputs: Iterable[str]) -> None:
    require("waveform" not in inputs, "it takes samples; give a file exported without --waveform")


def run_graph(invoke: Callable[..., list[Array]], *arguments: Any) -> list[Array]:
    try:
        return invoke(*arguments)
    except Exception as error:  # each runtime has kinds of its own
        raise EdgeError("the model is damaged: its graph fails to run") from error


def checked_scores(scores: Array) -> Array:
    """No check of a float graph's weights can rule out an overflow on the way."""
    require(
        bool(0 <= scores.min() <= scores.max() <= 1.001), "the model gives scores outside 0 to 1"
    )
    return scores


class Engine(ABC):
    """One loaded graph. It keeps nothing between calls, so streams and threads may share it."""

    time_axis: int  # of the history tensor

    def __init__(self, settings: Settings, ports: Ports) -> None:
        self.settings, self.ports = settings, ports.inputs | ports.outputs
        names = [*ports.inputs, *ports.outputs]
        wired = names in (["features", "scores"], ["features", "history", "scores", "next_history"])
        require(wired, "its inputs and outputs are not those that edge-export writes")
        history = self.ports.get("history")
        carried = history == self.ports.get("next_history")
        require(carried and (not history or len(history.shape) == 4), "its history does not fit")
        fits = math.prod(self.ports["features"].shape) == math.prod(settings.front_end.shape)
        require(fits, "the network does not fit the features")
        ends_well = self.ports["scores"].quantisation in (None, SIGMOID_OUTPUT)
        require(ends_well, "the last layer must be a sigmoid")
        self.output_count = math.prod(self.ports["scores"].shape)
        settings.check_outputs(self.output_count)

    def try_once(self) -> None:
        """So that what only the runtime can find is found at load."""
        features = np.zeros(self.ports["features"].shape, np.float32)
        self.step(features, self.empty_history(), np.empty(self.output_count, np.float32))

    @abstractmethod
    def invoke(self, inputs: dict[str, Array]) -> list[Array]:
        """The scores, then the next history if the network has context."""

    def empty_history(self) -> Array | None:
        port = self.ports.get("history")
        return None if port is None else port.encode(np.zeros(port.shape, np.float32))

    def step(self, features: Array | None, history: Array | None, scores: Array) -> Array | None:
        """Run one second, or pass over a silent one, and return the next history."""
        if features is None:
            silence = self.empty_history()
            if history is None or silence is None:
                return None
            return np.concatenate([history, silence], self.time_axis).take(
                range(1, history.shape[self.time_axis] + 1), self.time_axis
            )
        inputs = {"features": self.ports["features"].encode(features)}
        if history is not None:
            inputs["history"] = history
        outputs = run_graph(self.invoke, inputs)
        scores[:] = self.ports["scores"].decode(outputs[0])
        return None if history is None else outputs[1]
