"""A trained network before quantisation, and its forward pass in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edge.arrays import Floats
from edge.errors import require
from edge.modelfile.layers import Convolution, MeanPool, Network


@dataclass(frozen=True)
class FloatConvolution:
    weights: Floats  # [output, band, time, input]
    bias: Floats
    stride: tuple[int, int]
    activation: str

    def patches(self, values: Floats) -> Floats:
        """[second, band, time, channel] → [second, band, time, all that one output sees]."""
        windows = sliding_window_view(values, self.weights.shape[1:3], axis=(1, 2))
        strided = windows[:, :: self.stride[0], :: self.stride[1]].transpose(0, 1, 2, 4, 5, 3)
        return strided.reshape(*strided.shape[:3], -1)

    def sums(self, values: Floats) -> Floats:
        patches = self.patches(values)
        flat = patches.reshape(-1, patches.shape[-1]) @ self.weights.reshape(len(self.bias), -1).T
        sums: Floats = flat.reshape(*patches.shape[:3], -1) + self.bias
        return sums

    def activate(self, sums: Floats) -> Floats:
        active: Floats = sums.clip(0) if self.activation == "relu" else (1 + np.tanh(sums / 2)) / 2
        return active


FloatLayer = FloatConvolution | MeanPool


@dataclass(frozen=True)
class FloatNetwork:
    encoder: tuple[FloatLayer, ...]
    head: tuple[FloatLayer, ...] = ()
    context: int = 1


def float_convolution(layer: Convolution) -> FloatConvolution:
    require(bool(layer.float_weights), "this copy of the model holds only int8 weights")
    weights = np.frombuffer(layer.float_weights, np.float32).reshape(layer.weight_shape)
    bias = np.frombuffer(layer.float_bias, np.float32)
    return FloatConvolution(weights, bias, layer.stride, layer.activation)


def float_network(network: Network) -> FloatNetwork:
    encoder, head = (
        tuple(
            float_convolution(layer) if isinstance(layer, Convolution) else layer for layer in part
        )
        for part in (network.encoder, network.head)
    )
    return FloatNetwork(encoder, head, network.context)


def forward(layers: Sequence[FloatLayer], values: Floats) -> Floats:
    for layer in layers:
        if isinstance(layer, FloatConvolution):
            values = layer.activate(layer.sums(values))
        else:
            values = values.mean(axis=(1, 2), keepdims=True)
    return values


def histories(embeddings: Floats, context: int) -> Floats:
    """[second, 1, 1, embedding] → what the head sees at each second, from a silent past."""
    padded = np.pad(embeddings[:, 0, 0], ((context - 1, 0), (0, 0)))
    return sliding_window_view(padded, context, axis=0).transpose(0, 2, 1)[:, None]
