"""The wiring that every exported graph shares.

Inputs are `features` and, with context, `history`: the embeddings of the seconds before. Outputs
are `scores` and `next_history`, so the graph itself holds no state.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, TypeVar, assert_never

from edge.modelfile.layers import Convolution, Description, Layer, MeanPool, Tensor, walk

Value = TypeVar("Value")  # how a format refers to a tensor


class GraphWriter(ABC, Generic[Value]):
    def __init__(self, description: Description, int8: bool) -> None:
        self.description, self.int8 = description, int8

    @abstractmethod
    def input(self, name: str, tensor: Tensor) -> Value: ...

    @abstractmethod
    def output(self, name: str, value: Value, tensor: Tensor) -> None: ...

    @abstractmethod
    def convolution(
        self, value: Value, layer: Convolution, source: Tensor, result: Tensor
    ) -> Value: ...

    @abstractmethod
    def mean_pool(self, value: Value, source: Tensor, result: Tensor) -> Value: ...

    @abstractmethod
    def append_second(self, history: Value, embedding: Value, result: Tensor) -> Value: ...

    @abstractmethod
    def drop_oldest_second(self, history: Value, result: Tensor) -> Value: ...

    @abstractmethod
    def serialise(self) -> bytes: ...

    def layers(self, value: Value, first: Tensor, layers: Sequence[Layer]) -> Value:
        for layer, source, result in walk(first, layers):
            match layer:
                case Convolution():
                    value = self.convolution(value, layer, source, result)
                case MeanPool():
                    value = self.mean_pool(value, source, result)
                case _:
                    assert_never(layer)
        return value

    def write(self) -> bytes:
        network = self.description.network
        value = self.layers(self.input("features", network.input), network.input, network.encoder)
        if not network.head:
            self.output("scores", value, network.output)
            return self.serialise()
        past = replace(network.history, shape=(1, network.context - 1, network.history.shape[2]))
        history = self.append_second(self.input("history", past), value, network.history)
        self.output("scores", self.layers(history, network.history, network.head), network.output)
        self.output("next_history", self.drop_oldest_second(history, past), past)
        return self.serialise()
