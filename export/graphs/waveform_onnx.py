"""The float operators of a waveform graph, in ONNX."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from edge.arrays import Array
from edge.modelfile.layers import Description, Tensor
from export.graphs.onnx import OnnxWriter
from export.graphs.waveform import FloatTensor, WaveformGraph


class OnnxWaveform(WaveformGraph[str]):
    def __init__(self, description: Description, int8: bool) -> None:
        self._onnx = OnnxWriter(description, int8)
        super().__init__(self._onnx)

    def input(self, name: str, shape: tuple[int, ...]) -> str:
        self._onnx.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def output(self, name: str, floats: FloatTensor[str]) -> None:
        graph = self._onnx.graph
        next(node for node in graph.node if node.name == floats.value).output[0] = name
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, floats.shape))

    def constant(self, values: Array) -> str:
        return self._onnx.constant(values)

    def operator(self, name: str, shape: tuple[int, ...], values: list[str], detail: Any) -> str:
        node = self._onnx.node
        match name:
            case "Reshape":
                return node(name, *values, self.constant(np.array(shape, np.int64)))
            case "Gather" | "MatMul":
                return node(name, *values, self.constant(detail))
            case "Transpose":
                return node(name, *values, perm=detail)
            case "ReduceMean":
                return node(name, *values, axes=[detail])
            case "Concat":
                return node(name, *values, axis=detail)
            case "GreaterOrEqual":
                return node("Cast", node(name, *values), to=TensorProto.FLOAT)
        return node(name, *values)

    def _converted(self, operator: str, value: str, tensor: Tensor) -> str:
        if not self._onnx.int8:
            return value
        return self._onnx.node(operator, value, *self._onnx.scale_and_zero(tensor.quantisation))

    def to_network(self, floats: FloatTensor[str], tensor: Tensor) -> str:
        bands, times, channels = tensor.shape
        arranged = self.reshape(self.transpose(floats, 1, 0), 1, channels, bands, times)
        return self._converted("QuantizeLinear", arranged.value, tensor)

    def from_network(self, value: str, tensor: Tensor) -> FloatTensor[str]:
        channels = tensor.shape[2]
        floats = FloatTensor(
            self._converted("DequantizeLinear", value, tensor), (1, channels, 1, 1)
        )
        return self.reshape(floats, channels)
