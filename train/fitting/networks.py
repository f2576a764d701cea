"""Torch networks, and their conversion to and from a model's description."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from edge.model import Model
from edge.modelfile.layers import Convolution, Description, Layer, MeanPool
from edge.modelfile.reading import read_description
from export.float_network import FloatConvolution, FloatLayer, FloatNetwork, float_network
from export.parity import Part, float_model
from train.fitting.architectures import Architecture, Block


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
    """A convolution, its batch norm if any, and its activation."""

    def __init__(self, block: Block, inputs: int, normalised: bool) -> None:
        super().__init__()
        self.block = block
        self.convolution: nn.Conv2d = Convolution2d(
            inputs, block.outputs, block.kernel, block.stride
        )
        has_norm = normalised and block.activation == "relu"
        self.norm = nn.BatchNorm2d(block.outputs, momentum=0.05) if has_norm else None
        if has_norm:
            self.convolution.bias = None

    def sums(self, values: Tensor) -> Tensor:
        sums: Tensor = self.convolution(values)
        return sums if self.norm is None else self.norm(sums)

    def forward(self, values: Tensor) -> Tensor:
        sums = self.sums(values)
        active = sums.relu_() if self.block.activation == "relu" else sums.sigmoid()
        return nn.functional.dropout(active, self.block.dropout, self.training)

    def folded(self) -> FloatConvolution:
        merged = self.convolution
        if self.norm is not None:
            merged = nn.utils.fuse_conv_bn_eval(merged, self.norm)
        assert merged.bias is not None
        weights = merged.weight.detach().permute(0, 2, 3, 1).contiguous().numpy()
        bias = merged.bias.detach().numpy()
        return FloatConvolution(weights, bias, self.block.stride, self.block.activation)


def _stack(
    blocks: Sequence[Block | MeanPool], inputs: int, normalised: bool
) -> tuple[nn.Sequential, int]:
    stack = nn.Sequential()
    for block in blocks:
        if isinstance(block, Block):
            stack.append(Unit(block, inputs, normalised))
            inputs = block.outputs
        else:
            stack.append(nn.AdaptiveAvgPool2d(1))
    return stack, inputs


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
    def __init__(self, architecture: Architecture, normalised: bool = True) -> None:
        super().__init__()
        self.architecture = architecture
        channels = architecture.front_end.shape[2]
        self.encoder, self.embedding_size = _stack(architecture.encoder, channels, normalised)
        self.head, _ = _stack(architecture.head, self.embedding_size, normalised)

    def head_logits(self, embeddings: Tensor) -> Tensor:
        """[programme, second, embedding] → [programme, second, output], from a silent past."""
        timeline = embeddings.transpose(1, 2).unsqueeze(2)
        padded = nn.functional.pad(timeline, (self.architecture.context - 1, 0))
        return logits_of(self.head, padded).squeeze(2).transpose(1, 2)

    def forgetful_logits(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of one programme for training, and which of its seconds were remembered.

        Some seconds are forgotten, as silent ones are, and some pasts, as at the start.
        """
        remembered = torch.rand(len(embeddings)) > 0.04
        start = int(torch.randint(len(embeddings), ()))
        remembered[start : start + self.architecture.context] = False
        return self.head_logits((embeddings * remembered[:, None])[None])[0], remembered

    def forward(self, features: Tensor) -> Tensor:
        """The logits of each second of one programme."""
        if not self.architecture.head:
            return logits_of(self.encoder, features).flatten(1)
        return self.head_logits(self.encoder(features).flatten(1)[None])[0]

    def folded(self) -> FloatNetwork:
        def layers(stack: nn.Sequential) -> tuple[FloatLayer, ...]:
            return tuple(unit.folded() if isinstance(unit, Unit) else MeanPool() for unit in stack)

        self.eval()
        return FloatNetwork(layers(self.encoder), layers(self.head), self.architecture.context)


def from_description(description: Description) -> Classifier:
    """The float network of a trained model."""

    def block(layer: Layer) -> Any:
        if isinstance(layer, Convolution):
            return Block(layer.outputs, layer.kernel, layer.stride, layer.activation)
        return layer

    network = description.network
    encoder, head = (tuple(map(block, layers)) for layers in (network.encoder, network.head))
    classifier = Classifier(Architecture(description.settings.front_end, encoder, head), False)
    modules = (*classifier.encoder, *classifier.head)
    floats = float_network(network)
    for unit, layer in zip(modules, floats.encoder + floats.head, strict=True):
        if isinstance(unit, Unit) and isinstance(layer, FloatConvolution):
            weights = torch.tensor(layer.weights).permute(0, 3, 1, 2)
            unit.convolution.load_state_dict({"weight": weights, "bias": torch.tensor(layer.bias)})
    return classifier.eval()


def load_float(model: str | Path) -> Model:
    """A model that runs its float network in torch: what int8 is measured against."""
    description = read_description(model)
    classifier = from_description(description).requires_grad_(False)

    def part(stack: nn.Sequential) -> Part:
        return lambda values: stack(as_input(values)).permute(0, 2, 3, 1).numpy()

    return float_model(description, "torch", part(classifier.encoder), part(classifier.head))
