"""A network's float weights, and its forward pass in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import assert_never

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edge.arrays import Floats
from edge.errors import require
from edge.modelfile.layers import Convolution, Layer, MeanPool


@dataclass(frozen=True)
class FloatNetwork:
    """Trained layers that are yet to be quantised."""

    encoder: tuple[Layer, ...]
    head: tuple[Layer, ...] = ()
    context: int = 1


def with_floats(layer: Convolution, weights: Floats, bias: Floats) -> Convolution:
    """The layer with these weights, as [output, band, time, input], and with no integers."""
    stated = layer.outputs, layer.kernel, layer.stride, layer.activation
    float_weights, float_bias = (values.astype(np.float32).tobytes() for values in (weights, bias))
    return Convolution(*stated, weights.shape[3], float_weights, float_bias)


def float_tensors(layer: Convolution) -> tuple[Floats, Floats]:
    """Its weights and its bias, read-only."""
    require(bool(layer.float_weights), "this copy of the model holds only int8 weights")
    weights = np.frombuffer(layer.float_weights, np.float32).reshape(layer.weight_shape)
    bias = np.frombuffer(layer.float_bias, np.float32)
    finite = bool(np.isfinite(weights).all() and np.isfinite(bias).all())
    require(finite, "a float weight is NaN or infinite; training diverged, or the model is damaged")
    return weights, bias


def patches(layer: Convolution, values: Floats) -> Floats:
    """[second, band, time, channel] → [second, band, time, all that one output sees]."""
    windows = sliding_window_view(values, layer.kernel, axis=(1, 2))
    strided = windows[:, :: layer.stride[0], :: layer.stride[1]].transpose(0, 1, 2, 4, 5, 3)
    return strided.reshape(*strided.shape[:3], -1)


def _convolve(layer: Convolution, values: Floats) -> Floats:
    (weights, bias), seen = float_tensors(layer), patches(layer, values)
    flat = seen.reshape(-1, seen.shape[-1]) @ weights.reshape(layer.outputs, -1).T
    sums = flat.reshape(*seen.shape[:3], -1) + bias
    active: Floats = sums.clip(0) if layer.activation == "relu" else (1 + np.tanh(sums / 2)) / 2
    return active


def forward(layers: Sequence[Layer], values: Floats) -> Floats:
    for layer in layers:
        match layer:
            case Convolution():
                values = _convolve(layer, values)
            case MeanPool():
                values = values.mean(axis=(1, 2), keepdims=True)
            case _:
                assert_never(layer)
    return values


def histories(embeddings: Floats, context: int) -> Floats:
    """[second, 1, 1, embedding] → what the head sees at each second, from a silent past."""
    padded = np.pad(embeddings[:, 0, 0], ((context - 1, 0), (0, 0)))
    return sliding_window_view(padded, context, axis=0).transpose(0, 2, 1)[:, None]
