"""Adds outputs to a quantised head, and leaves every integer of its own outputs as it was.

Each new output is a linear detector on the embeddings. It runs through one new channel of each
hidden layer, scaled to fill that layer's range.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge.arrays import Array, Floats
from edge.errors import require
from edge.modelfile.layers import Convolution, Network, Tensor
from export.float_network import float_tensors
from export.quantise import weight_scales

LOGIT_REACH = 8.0  # each second's logit is held within this
SHARES = (0.3, 0.7)  # of the second before and the latest one, in the logit of an output


def _with_rows(
    layer: Convolution, source: Tensor, kept: Sequence[int] | slice, weights: Floats, bias: Floats
) -> Convolution:
    """The layer's kept outputs, which ignore any new inputs, and then these."""
    rows, input_scale = weights.reshape(len(bias), -1), source.quantisation.scale
    scales = weight_scales(rows, bias, input_scale)
    padding = [(0, 0)] * 3 + [(0, weights.shape[3] - layer.inputs)]

    def joined(old: Array, new: Array) -> bytes:
        wide = np.pad(old.reshape(layer.weight_shape), padding) if new.ndim > 1 else old
        return np.concatenate([wide[kept], new.astype(old.dtype)]).tobytes()

    float_weights, float_bias = float_tensors(layer)
    integers = np.rint(rows / scales[:, None]).reshape(weights.shape)
    return replace(
        layer,
        outputs=len(float_bias[kept]) + len(bias),
        inputs=weights.shape[3],
        float_weights=joined(float_weights, weights),
        float_bias=joined(float_bias, bias),
        weights=joined(np.frombuffer(layer.weights, np.int8), integers),
        weight_scales=joined(np.frombuffer(layer.weight_scales, np.float32), scales),
        bias=joined(np.frombuffer(layer.bias, np.int32), np.rint(bias / (scales * input_scale))),
    )


def widened(network: Network, kept: Sequence[int], weights: Floats, bias: Floats) -> Network:
    """With its `kept` outputs, and then one for each row of `weights`, as [output, embedding]."""
    layers = [layer for layer in network.head if isinstance(layer, Convolution)]
    spans = [at for at, layer in enumerate(layers) if layer.kernel[1] > 1]
    plain = all(layer.activation == "relu" and layer.sums.zero == -128 for layer in layers[:-1])
    fits = plain and len(layers) == len(network.head) > 1 and bool(spans)
    require(fits, "its head has no place for more tags; use --fine-tune")
    source, head = network.history, []
    # At each layer, the logits are `weights` · its input + `bias`.
    for at, layer in enumerate(layers):
        shares = np.zeros(layer.kernel[1], np.float32)
        latest = SHARES if at == spans[0] else (1,)
        shares[-len(latest) :] = latest
        is_last = at == len(layers) - 1
        gain = 1 if is_last else 255 * layer.sums.scale / (2 * LOGIT_REACH)
        rows = gain * shares[:, None] * weights[:, None, None, :]
        offsets = gain * (bias + LOGIT_REACH * (not is_last))
        head.append(_with_rows(layer, source, kept if is_last else slice(None), rows, offsets))
        source, count = head[-1].after(source), len(bias)
        weights = np.eye(count, layer.outputs + count, layer.outputs, np.float32) / gain
        bias = np.full(count, -LOGIT_REACH, np.float32)
    return replace(network, head=tuple(head))
