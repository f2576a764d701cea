"""What the TFLite and ONNX engines share. Each stands in for the native network."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from edge.arrays import Array
from edge.errors import require
from edge.modelfile.archive import settings_from_json
from edge.modelfile.layers import Quantisation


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
        if self.quantisation is None:
            return values.ravel()
        zero = np.float32(self.quantisation.zero + self._shift)
        return (values.ravel() - zero) * np.float32(self.quantisation.scale)


class Engine(ABC):
    """One loaded graph. It keeps nothing between calls, so streams and threads may share it."""

    time_axis: int  # of the history tensor

    def __init__(self, metadata: str | bytes | None, ports: dict[str, Port]) -> None:
        require(metadata is not None, "it has no edge-audio settings; write it with edge-export")
        self.settings = settings_from_json(metadata or "")
        self.ports = ports
        fits = np.prod(ports["features"].shape) == np.prod(self.settings.front_end.shape)
        require(bool(fits), "the network does not fit the features")
        self.output_count = int(np.prod(ports["scores"].shape))
        self.settings.check_outputs(self.output_count)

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
        outputs = self.invoke(inputs)
        scores[:] = self.ports["scores"].decode(outputs[0])
        return None if history is None else outputs[1]
