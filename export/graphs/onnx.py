"""A description → an ONNX file of standard operators, with tensors as [1, channel, band, time].

Integer tensors are uint8, 128 above their int8 values: with signed weights, onnxruntime's sums
saturate on x86 processors that lack VNNI.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from edge import __version__
from edge.engines.onnx_check import OPSET
from edge.modelfile.archive import METADATA_KEY, settings_to_json
from edge.modelfile.layers import Convolution, Description, Quantisation, Tensor
from edge.native.program import sigmoid_table
from export.float_network import float_tensors
from export.graphs.writer import GraphWriter

_IR_VERSION = 7
_TIME_AXIS = 3


def _unsigned(values: ArrayLike) -> NDArray[np.uint8]:
    return (np.asarray(values, np.int16) + 128).astype(np.uint8)


class OnnxWriter(GraphWriter[str]):
    def __init__(self, description: Description, int8: bool) -> None:
        super().__init__(description, int8)
        self.graph = onnx.GraphProto(name="edge-audio")
        self._metadata = {METADATA_KEY: settings_to_json(description.settings)}

    def constant(self, values: Any) -> str:
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def scale_and_zero(self, quantisation: Quantisation) -> list[str]:
        scale, zero = np.float32(quantisation.scale), _unsigned(quantisation.zero)
        return [self.constant(scale), self.constant(zero)]

    def _port(self, name: str, tensor: Tensor) -> onnx.ValueInfoProto:
        bands, times, channels = tensor.shape
        if self.int8:
            scale, zero = tensor.quantisation.scale, tensor.quantisation.zero + 128
            self._metadata[f"{name}_quantisation"] = f"{scale!r} {zero}"
        kind = TensorProto.UINT8 if self.int8 else TensorProto.FLOAT
        return helper.make_tensor_value_info(name, kind, [1, channels, bands, times])

    def input(self, name: str, tensor: Tensor) -> str:
        self.graph.input.append(self._port(name, tensor))
        return name

    def output(self, name: str, value: str, tensor: Tensor) -> None:
        next(node for node in self.graph.node if node.name == value).output[0] = name
        self.graph.output.append(self._port(name, tensor))

    def convolution(self, value: str, layer: Convolution, source: Tensor, result: Tensor) -> str:
        if not self.int8:
            weights, bias = float_tensors(layer)
            constants = map(self.constant, (weights.transpose(0, 3, 1, 2), bias))
            sums = self.node("Conv", value, *constants, strides=layer.stride)
            return self.node(layer.activation.title(), sums)
        integers = np.frombuffer(layer.weights, np.int8).reshape(layer.weight_shape)
        sums = self.node(
            "QLinearConv",
            value,
            *self.scale_and_zero(source.quantisation),
            self.constant(_unsigned(integers.transpose(0, 3, 1, 2))),
            self.constant(np.frombuffer(layer.weight_scales, np.float32)),
            self.constant(_unsigned(np.zeros(layer.outputs))),
            *self.scale_and_zero(layer.sums),
            self.constant(np.frombuffer(layer.bias, np.int32)),
            strides=layer.stride,
        )
        if layer.activation == "relu":  # its range starts at zero, so saturation is the ReLU
            return sums
        indices = self.node("Cast", sums, to=TensorProto.INT32)
        return self.node("Gather", self.constant(_unsigned(sigmoid_table(layer))), indices)

    def mean_pool(self, value: str, source: Tensor, result: Tensor) -> str:
        if not self.int8:
            return self.node("GlobalAveragePool", value)
        bands, times, channels = source.shape
        scale_and_zero = self.scale_and_zero(source.quantisation)
        return self.node(  # standard ONNX has no integer pooling, but this convolution is one
            "QLinearConv",
            value,
            *scale_and_zero,
            self.constant(_unsigned(np.ones((channels, 1, bands, times)))),
            *self.scale_and_zero(Quantisation(1 / (bands * times), 0)),
            *scale_and_zero,
            group=channels,
        )

    def append_second(self, history: str, embedding: str, result: Tensor) -> str:
        return self.node("Concat", history, embedding, axis=_TIME_AXIS)

    def drop_oldest_second(self, history: str, result: Tensor) -> str:
        start_end_axis = (np.array([at], np.int64) for at in (1, result.shape[1] + 1, _TIME_AXIS))
        return self.node("Slice", history, *map(self.constant, start_end_axis))

    def serialise(self) -> bytes:
        model = helper.make_model(
            self.graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=_IR_VERSION,
            producer_name="edge-audio",
            producer_version=__version__,
        )
        helper.set_model_props(model, self._metadata)
        onnx.checker.check_model(model, full_check=True)
        return bytes(model.SerializeToString())
