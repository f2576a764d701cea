"""A graph from one second of 16 kHz samples to scores: the features, in float, and the network.

Every port is float32 and has the same shape in each format. `docs/features.md` has the formulas.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np
from numpy.typing import ArrayLike

from edge.arrays import Array
from edge.modelfile.layers import WINDOW_PEDESTALS, FrontEnd, Tensor
from export.graphs.writer import GraphWriter, Value

RATE = 16_000
SILENCE_POWER = 10 ** (-65 / 10)


@dataclass(frozen=True)
class FloatTensor(Generic[Value]):
    """A float tensor of the graph."""

    value: Value
    shape: tuple[int, ...]


def _nearest(values: ArrayLike) -> Array:
    return np.floor(np.add(values, 0.5)).astype(np.int32)


def _band_weights(front_end: FrontEnd, bins: Array, size: int, window: Array) -> Array:
    """[bin, band], with the scale that makes energies the same at any rate."""
    edges, hz = np.array(front_end.band_edges_hz), bins[:, None] * RATE / size
    widths = np.diff(edges)
    triangles = np.minimum((hz - edges[:-2]) / widths[:-1], (edges[2:] - hz) / widths[1:]).clip(0)
    weights: Array = triangles * len(window) / size / window.sum() ** (2 - front_end.magnitudes)
    return weights


class WaveformGraph(ABC, Generic[Value]):
    """A format supplies a few float operators, and its writer supplies the network."""

    def __init__(self, writer: GraphWriter[Value]) -> None:
        self._writer = writer

    @abstractmethod
    def input(self, name: str, shape: tuple[int, ...]) -> Value: ...

    @abstractmethod
    def output(self, name: str, floats: FloatTensor[Value]) -> None: ...

    @abstractmethod
    def constant(self, values: Array) -> Value: ...

    @abstractmethod
    def operator(
        self, name: str, shape: tuple[int, ...], values: list[Value], detail: Any
    ) -> Value:
        """The operator of this name in ONNX. `detail` is its axis, order, indices or matrix."""

    @abstractmethod
    def to_network(self, floats: FloatTensor[Value], tensor: Tensor) -> Value:
        """From rows of [band and time, channel] to the writer's own layout and type."""

    @abstractmethod
    def from_network(self, value: Value, tensor: Tensor) -> FloatTensor[Value]: ...

    def apply(
        self, name: str, shape: tuple[int, ...], *operands: FloatTensor[Value], detail: Any = None
    ) -> FloatTensor[Value]:
        return FloatTensor(
            self.operator(name, shape, [each.value for each in operands], detail), shape
        )

    def reshape(self, floats: FloatTensor[Value], *shape: int) -> FloatTensor[Value]:
        return self.apply("Reshape", shape, floats)

    def transpose(self, floats: FloatTensor[Value], *order: int) -> FloatTensor[Value]:
        shape = tuple(floats.shape[axis] for axis in order)
        return self.apply("Transpose", shape, floats, detail=order)

    def _each(self, name: str, *operands: FloatTensor[Value] | ArrayLike) -> FloatTensor[Value]:
        """An operator that works on each element, with broadcasting."""
        tensors = []
        for each in operands:
            if not isinstance(each, FloatTensor):
                values = np.atleast_1d(each).astype(np.float32)
                each = FloatTensor(self.constant(values), values.shape)
            tensors.append(each)
        return self.apply(name, np.broadcast_shapes(*(each.shape for each in tensors)), *tensors)

    def _row_means(self, floats: FloatTensor[Value]) -> FloatTensor[Value]:
        return self.apply(
            "ReduceMean", (*floats.shape[:-1], 1), floats, detail=len(floats.shape) - 1
        )

    def _times(self, floats: FloatTensor[Value], matrix: Array) -> FloatTensor[Value]:
        """As rows that fit the matrix, times the matrix."""
        rows = self.reshape(floats, math.prod(floats.shape) // len(matrix), len(matrix))
        shape = (rows.shape[0], matrix.shape[1])
        return self.apply("MatMul", shape, rows, detail=matrix.astype(np.float32))

    def _powers(self, frames: FloatTensor[Value], size: int) -> tuple[FloatTensor[Value], Array]:
        """[frame, sample] → [frame, |X|²], and the bin of each column.

        It is one Cooley-Tukey step between two small matrices. That needs no FFT operator, which
        many runtimes lack, and a fortieth of the weights of a whole DFT matrix.
        """
        count, first = frames.shape[0], 1 << (size.bit_length() // 2)
        second = size // first  # sample = second · a + b, and bin = p + first · q
        a, b, p, q = map(np.arange, (frames.shape[1] // second, second, first, second // 2))
        columns = self.transpose(self.reshape(frames, count, len(a), second), 0, 2, 1)
        inner = np.exp(-2j * np.pi * np.outer(a, p) / first)
        twiddles = np.tile(np.exp(-2j * np.pi * np.outer(b, p) / size), 2)
        terms = []
        for matrix, factor in ((inner, twiddles.real), (1j * inner, twiddles.imag)):
            sums = self._times(columns, np.hstack([matrix.real, matrix.imag]))
            terms.append(self._each("Mul", self.reshape(sums, count, second, 2 * first), factor))
        # [frame, p, b and then real or imaginary]
        rows = self.transpose(
            self.reshape(self._each("Add", *terms), count, 2 * second, first), 0, 2, 1
        )
        outer = np.exp(-2j * np.pi * np.outer(b, q) / second)
        outer = np.stack([outer, 1j * outer], 1).reshape(2 * second, -1)
        parts = [self._times(rows, matrix) for matrix in (outer.real, outer.imag)]
        powers = self._each("Add", *(self._each("Mul", part, part) for part in parts))
        return self.reshape(powers, count, size // 2), (p[:, None] + first * q).ravel()

    def _energies(self, samples: FloatTensor[Value], front_end: FrontEnd) -> FloatTensor[Value]:
        """[band, frame]"""
        length = int(_nearest(front_end.window_seconds * RATE))
        size, pedestal = 1 << (length - 1).bit_length(), WINDOW_PEDESTALS[front_end.window]
        window = pedestal - (1 - pedestal) * np.cos(2 * np.pi * np.arange(length) / length)
        starts = _nearest(np.arange(front_end.frames) * (front_end.hop_seconds * RATE))
        starts = np.resize(starts[starts + length <= RATE], front_end.frames)
        padded = np.pad(window, (0, -length % 64))  # to whole rows of the transform's first step
        indices = np.minimum(starts[:, None] + np.arange(len(padded)), RATE - 1).astype(np.int32)
        frames = self._each(
            "Mul", self.apply("Gather", indices.shape, samples, detail=indices), padded
        )
        powers, bins = self._powers(frames, size)
        spectrum = self._each("Sqrt", powers) if front_end.magnitudes else powers
        return self.transpose(
            self._times(spectrum, _band_weights(front_end, bins, size, window)), 1, 0
        )

    def _features(self, samples: FloatTensor[Value], front_end: FrontEnd) -> FloatTensor[Value]:
        energies, (bands, times, channels) = self._energies(samples, front_end), front_end.shape
        if not front_end.statistics:
            flat = self.reshape(energies, bands * times)
            shares = self._each("Div", flat, self._each("Add", self._row_means(flat), 1e-20))
            logs = self._each("Log", self._each("Add", shares, front_end.floor))
            return self.reshape(logs, bands * times, channels)
        logs = self._each("Log", self._each("Add", energies, front_end.floor))
        means = self._row_means(logs)
        deviations = self._each("Sub", logs, means)
        variances = self._row_means(self._each("Mul", deviations, deviations))
        pairs = self.apply("Concat", (front_end.bands, 2), means, variances, detail=1)
        centred = self._each("Sub", self.reshape(pairs, 1, channels), front_end.centres)
        return self._each("Mul", centred, front_end.gains)

    def write(self) -> bytes:
        writer, network = self._writer, self._writer.description.network
        waveform = FloatTensor(self.input("waveform", (RATE,)), (RATE,))
        samples = self._each("Sub", waveform, self._row_means(waveform))
        power = self._row_means(self._each("Mul", samples, samples))
        sound = self._each("GreaterOrEqual", power, SILENCE_POWER)

        def through(floats: FloatTensor[Value], is_head: bool) -> FloatTensor[Value]:
            source, layers, result = (
                (network.history, network.head, network.output)
                if is_head
                else (network.input, network.encoder, network.embedding)
            )
            value = writer.layers(self.to_network(floats, source), source, layers)
            return self._each("Mul", self.from_network(value, result), sound)  # zeros in silence

        result = through(self._features(samples, writer.description.settings.front_end), False)
        if network.head:
            context, width = network.context, result.shape[0]
            past = FloatTensor(self.input("history", (context - 1, width)), (context - 1, width))
            newest = self.reshape(result, 1, width)
            history = self.apply("Concat", (context, width), past, newest, detail=0)
            result = through(history, True)
        self.output("scores", result)
        self.output("sound", self.reshape(sound, 1))
        if network.head:
            kept = np.arange(1, context, dtype=np.int32)
            self.output("next_history", self.apply("Gather", past.shape, history, detail=kept))
        return writer.serialise()
