"""A description → a TFLite flatbuffer, with tensors as [1, band, time, channel]."""

from __future__ import annotations

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from edge import __version__
from edge.engines.tflite_check import TYPES
from edge.modelfile.archive import METADATA_KEY, settings_to_json
from edge.modelfile.layers import Convolution, Description, Tensor
from export.float_network import float_tensors
from export.graphs.writer import GraphWriter

# The first version of each operator that takes int8.
_INT8_VERSIONS = {
    "CONV_2D": 3,
    "LOGISTIC": 2,
    "AVERAGE_POOL_2D": 2,
    "CONCATENATION": 2,
    "SLICE": 2,
    "DEQUANTIZE": 2,
}
_TIME_AXIS = 2
_BUFFER_ALIGNMENT = 16


class _AlignedBuffer(schema.BufferT):  # type: ignore[misc]
    """The generated packer ignores the schema's alignment, which 32-bit ARM relies on."""

    def Pack(self, builder: Any) -> Any:  # noqa: N802
        builder.Prep(_BUFFER_ALIGNMENT, len(self.data))
        return super().Pack(builder)


def _quantisation(scales: Any, zero: int = 0) -> Any:
    scales = np.atleast_1d(scales).astype(np.float32)
    return schema.QuantizationParametersT(
        scale=scales, zeroPoint=np.full(len(scales), zero, np.int64)
    )


class TfliteWriter(GraphWriter[int]):
    def __init__(self, description: Description, int8: bool) -> None:
        super().__init__(description, int8)
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[], name="main")
        self._buffers = [schema.BufferT()]  # the first is always empty
        self._operators: list[str] = []

    def _buffer(self, data: bytes) -> int:
        self._buffers.append(_AlignedBuffer(data=np.frombuffer(data, np.uint8)))
        return len(self._buffers) - 1

    def tensor(self, shape: tuple[int, ...], kind: str, **fields: Any) -> int:
        index = len(self.graph.tensors)
        tensor = schema.TensorT(shape=list(shape), type=TYPES[kind], name=f"t{index}", **fields)
        self.graph.tensors.append(tensor)
        return index

    def constant(self, values: NDArray[Any], scales: Any = None) -> int:
        quantisation = None if scales is None else _quantisation(scales)
        buffer = self._buffer(values.tobytes())
        return self.tensor(
            values.shape, values.dtype.name, buffer=buffer, quantization=quantisation
        )

    def activation(self, tensor: Tensor) -> int:
        if not self.int8:
            return self.tensor((1, *tensor.shape), "float32")
        quantisation = _quantisation(tensor.quantisation.scale, tensor.quantisation.zero)
        return self.tensor((1, *tensor.shape), "int8", quantization=quantisation)

    def _operator(self, name: str, inputs: list[int], result: Tensor, options: Any = None) -> int:
        return self.operator_into(self.activation(result), name, inputs, options)

    def operator_into(self, output: int, name: str, inputs: list[int], options: Any = None) -> int:
        if name not in self._operators:
            self._operators.append(name)
        operator = schema.OperatorT(self._operators.index(name), inputs, [output])
        if options is not None:
            kind = type(options).__name__.removesuffix("T")
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
            operator.builtinOptions = options
        self.graph.operators.append(operator)
        return output

    def input(self, name: str, tensor: Tensor) -> int:
        index = self.activation(tensor)
        self.graph.tensors[index].name = name
        self.graph.inputs.append(index)
        return index

    def output(self, name: str, value: int, tensor: Tensor) -> None:
        self.graph.tensors[value].name = name
        self.graph.outputs.append(value)

    def convolution(self, value: int, layer: Convolution, source: Tensor, result: Tensor) -> int:
        if self.int8:
            scales = np.frombuffer(layer.weight_scales, np.float32)
            integers = np.frombuffer(layer.weights, np.int8).reshape(layer.weight_shape)
            weights = self.constant(integers, scales)
            bias = self.constant(
                np.frombuffer(layer.bias, np.int32), scales * source.quantisation.scale
            )
        else:
            weights, bias = map(self.constant, float_tensors(layer))
        options = schema.Conv2DOptionsT(
            schema.Padding.VALID, strideH=layer.stride[0], strideW=layer.stride[1]
        )
        if layer.activation == "relu":
            options.fusedActivationFunction = schema.ActivationFunctionType.RELU
        sums = self._operator(
            "CONV_2D", [value, weights, bias], Tensor(result.shape, layer.sums), options
        )
        return sums if layer.activation == "relu" else self._operator("LOGISTIC", [sums], result)

    def mean_pool(self, value: int, source: Tensor, result: Tensor) -> int:
        bands, times, _ = source.shape
        options = schema.Pool2DOptionsT(
            schema.Padding.VALID, strideH=1, strideW=1, filterHeight=bands, filterWidth=times
        )
        return self._operator("AVERAGE_POOL_2D", [value], result, options)

    def append_second(self, history: int, embedding: int, result: Tensor) -> int:
        options = schema.ConcatenationOptionsT(axis=_TIME_AXIS)
        return self._operator("CONCATENATION", [history, embedding], result, options)

    def drop_oldest_second(self, history: int, result: Tensor) -> int:
        start, size = (np.array(at, np.int32) for at in ((0, 0, 1, 0), (1, *result.shape)))
        inputs = [history, self.constant(start), self.constant(size)]
        return self._operator("SLICE", inputs, result, schema.SliceOptionsT())

    def _operator_code(self, name: str) -> Any:
        code, version = (
            getattr(schema.BuiltinOperator, name),
            _INT8_VERSIONS.get(name, 1) if self.int8 else 1,
        )
        return schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=version)

    def _signature(self) -> Any:
        inputs, outputs = (
            [schema.TensorMapT(self.graph.tensors[index].name, index) for index in ports]
            for ports in (self.graph.inputs, self.graph.outputs)
        )
        return schema.SignatureDefT(inputs, outputs, "serving_default")

    def serialise(self) -> bytes:
        settings = self._buffer(settings_to_json(self.description.settings).encode())
        model = schema.ModelT(
            version=3,
            operatorCodes=[self._operator_code(name) for name in self._operators],
            subgraphs=[self.graph],
            description=f"edge-audio {__version__}",
            buffers=self._buffers,
            signatureDefs=[self._signature()],
            metadata=[schema.MetadataT(METADATA_KEY, settings)],
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())
