"""The float operators of a waveform graph, in TFLite."""

from __future__ import annotations

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edge.arrays import Array
from edge.modelfile.layers import Description, Tensor
from export.graphs.tflite import TfliteWriter
from export.graphs.waveform import FloatTensor, WaveformGraph


class TfliteWaveform(WaveformGraph[int]):
    def __init__(self, description: Description, int8: bool) -> None:
        self._tflite = TfliteWriter(description, int8)
        super().__init__(self._tflite)

    def input(self, name: str, shape: tuple[int, ...]) -> int:
        index = self._tflite.tensor(shape, "float32")
        self._tflite.graph.tensors[index].name = name
        self._tflite.graph.inputs.append(index)
        return index

    def output(self, name: str, floats: FloatTensor[int]) -> None:
        self._tflite.graph.tensors[floats.value].name = name
        self._tflite.graph.outputs.append(floats.value)

    def constant(self, values: Array) -> int:
        return self._tflite.constant(values)

    def _add(
        self, name: str, shape: tuple[int, ...], values: list[int], options: Any = None
    ) -> int:
        result = self._tflite.tensor(shape, "bool" if name == "GREATER_EQUAL" else "float32")
        return self._tflite.operator_into(result, name, values, options)

    def operator(self, name: str, shape: tuple[int, ...], values: list[int], detail: Any) -> int:
        def and_integers(integers: Any) -> list[int]:
            return [*values, self.constant(np.array(integers, np.int32, ndmin=1))]

        match name:
            case "Reshape":
                return self._add("RESHAPE", shape, and_integers(shape))
            case "Transpose":
                return self._add("TRANSPOSE", shape, and_integers(detail))
            case "Gather":
                return self._add("GATHER", shape, and_integers(detail), schema.GatherOptionsT())
            case "ReduceMean":
                options = schema.ReducerOptionsT(keepDims=True)
                return self._add("MEAN", shape, and_integers(detail), options)
            case "MatMul":
                weights, bias = map(self.constant, (detail.T, np.zeros(shape[1], np.float32)))
                options = schema.FullyConnectedOptionsT()
                return self._add("FULLY_CONNECTED", shape, [*values, weights, bias], options)
            case "Concat":
                options = schema.ConcatenationOptionsT(axis=detail)
                return self._add("CONCATENATION", shape, values, options)
            case "GreaterOrEqual":
                return self._add("CAST", shape, [self._add("GREATER_EQUAL", shape, values)])
            case "Log" | "Sqrt":
                return self._add(name.upper(), shape, values)
        return self._add(name.upper(), shape, values, getattr(schema, f"{name}OptionsT")())

    def to_network(self, floats: FloatTensor[int], tensor: Tensor) -> int:
        value, writer = self.reshape(floats, 1, *tensor.shape).value, self._tflite
        if not writer.int8:
            return value
        return writer.operator_into(writer.activation(tensor), "QUANTIZE", [value])

    def from_network(self, value: int, tensor: Tensor) -> FloatTensor[int]:
        shape = (1, *tensor.shape)
        floats = self._add("DEQUANTIZE", shape, [value]) if self._tflite.int8 else value
        return self.reshape(FloatTensor(floats, shape), tensor.shape[2])
