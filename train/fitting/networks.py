"""Torch networks, and their conversion to and from a model's description."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import assert_never

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from edge.errors import require
from edge.model import Model
from edge.modelfile.layers import Convolution, Description, Layer, MeanPool
from edge.modelfile.reading import read_description
from export.float_network import FloatNetwork, float_tensors, with_floats
from export.parity import Part, float_model
from train.fitting.architectures import Architecture


class Convolution2d(nn.Conv2d):
    """With one input channel, a product with the patches trains several times faster."""

    def forward(self, values: Tensor) -> Tensor:
        if self.in_channels > 1 or not self.training:
            return super().forward(values)
        rows, columns = map(int, self.padding)
        patches = nn.functional.pad(values[:, 0], (columns, columns, rows, rows))
        for axis in (0, 1):
            patches = patches.unfold(axis + 1, self.kernel_size[axis], self.stride[axis])
        sums = nn.functional.linear(patches.flatten(3), self.weight.flatten(1), self.bias)
        return sums.permute(0, 3, 1, 2)


class Unit(nn.Module):
    """A convolution, its batch norm if any, and its activation.

    A layer that was trained before starts from its weights, which have their norm folded in.
    """

    def __init__(self, layer: Convolution, inputs: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.layer, self.dropout = layer, dropout
        self.convolution: nn.Conv2d = Convolution2d(
            inputs, layer.outputs, layer.kernel, layer.stride
        )
        self.norm: nn.BatchNorm2d | None = None
        if layer.inputs:
            weights, bias = map(torch.tensor, float_tensors(layer))
            self.convolution.load_state_dict({"weight": weights.permute(0, 3, 1, 2), "bias": bias})
        elif layer.activation == "relu":
            self.norm, self.convolution.bias = nn.BatchNorm2d(layer.outputs, momentum=0.05), None

    def sums(self, values: Tensor) -> Tensor:
        sums: Tensor = self.convolution(values)
        return sums if self.norm is None else self.norm(sums)

    def forward(self, values: Tensor) -> Tensor:
        sums = self.sums(values)
        active = sums.relu_() if self.layer.activation == "relu" else sums.sigmoid()
        return nn.functional.dropout(active, self.dropout, self.training)

    def folded(self) -> Convolution:
        merged = self.convolution
        if self.norm is not None:
            merged = nn.utils.fuse_conv_bn_eval(merged, self.norm)
        assert merged.bias is not None
        weights = merged.weight.detach().permute(0, 2, 3, 1).numpy()
        return with_floats(self.layer, weights, merged.bias.detach().numpy())


def _stack(
    layers: Sequence[Layer], inputs: int, dropouts: Sequence[float] = ()
) -> tuple[nn.Sequential, int]:
    """The modules, and the channels of their output."""
    stack = nn.Sequential()
    for at, layer in enumerate(layers):
        match layer:
            case Convolution():
                stack.append(Unit(layer, inputs, dropouts[at] if at < len(dropouts) else 0.0))
                inputs = layer.outputs
            case MeanPool():
                stack.append(nn.AdaptiveAvgPool2d(1))
            case _:
                assert_never(layer)
    return stack, inputs


def _trained(layer: Layer, module: nn.Module) -> Layer:
    match layer:
        case Convolution():
            assert isinstance(module, Unit)
            return module.folded()
        case MeanPool():
            return layer
        case _:
            assert_never(layer)


def logits_of(stack: nn.Sequential, values: Tensor) -> Tensor:
    """The stack's output before its last sigmoid."""
    *hidden, last = stack
    for module in hidden:
        values = module(values)
    assert isinstance(last, Unit)
    return last.sums(values)


def as_input(features: NDArray[np.float32]) -> Tensor:
    """[second, band, time, channel] in torch's order of axes."""
    return torch.from_numpy(features).permute(0, 3, 1, 2)


class Classifier(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        channels = architecture.front_end.shape[2]
        self.encoder, self.embedding_size = _stack(
            architecture.encoder, channels, architecture.dropouts
        )
        self.head, _ = _stack(architecture.head, self.embedding_size)

    def head_logits(self, embeddings: Tensor) -> Tensor:
        """[programme, second, embedding] → [programme, second, output], from a silent past."""
        timeline = embeddings.transpose(1, 2).unsqueeze(2)
        padded = nn.functional.pad(timeline, (self.architecture.context - 1, 0))
        return logits_of(self.head, padded).squeeze(2).transpose(1, 2)

    def forward(self, features: Tensor) -> Tensor:
        """The logits of each second of one programme."""
        if not self.architecture.head:
            return logits_of(self.encoder, features).flatten(1)
        return self.head_logits(self.encoder(features).flatten(1)[None])[0]

    def folded(self) -> FloatNetwork:
        self.eval()
        encoder = tuple(map(_trained, self.architecture.encoder, self.encoder))
        head = tuple(map(_trained, self.architecture.head, self.head))
        return FloatNetwork(encoder, head, self.architecture.context)


def architecture_of(description: Description) -> Architecture:
    """A trained model's layers, with their weights."""
    network = description.network
    head = tuple(layer for layer in network.head if isinstance(layer, Convolution))
    slides = head == network.head and all(layer.stride[1] == 1 for layer in head)
    require(slides, "training takes only a head of convolutions with a stride of 1")
    return Architecture(description.settings.front_end, network.encoder, head)


def from_description(description: Description) -> Classifier:
    """The float network of a trained model."""
    return Classifier(architecture_of(description)).eval()


def load_float(model: str | Path) -> Model:
    """A model that runs its float network in torch: what int8 is measured against."""
    description = read_description(model)
    classifier = from_description(description).requires_grad_(False)

    def part(stack: nn.Sequential) -> Part:
        return lambda values: stack(as_input(values)).permute(0, 2, 3, 1).numpy()

    return float_model(description, "torch", part(classifier.encoder), part(classifier.head))
