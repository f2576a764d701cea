"""Checks an ONNX graph against the limits before onnxruntime sees it.

Shapes are inferred one operator at a time and never taken from the file, as onnxruntime does not
hold to those that a file states.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edge.arrays import Array
from edge.engines.graph import Port, Ports, refuse_waveform
from edge.errors import require
from edge.modelfile.archive import METADATA_KEY
from edge.modelfile.layers import Quantisation
from edge.modelfile.limits import MAX_OPERATORS, MAX_STRIDE, MAX_WEIGHTS, Cost, check_strides

OPSET = 13
_OPERATORS = frozenset(
    "Cast Concat Conv Gather GlobalAveragePool QLinearConv Relu Sigmoid Slice "
    # The rest are the CRNN's.
    "Add AveragePool Constant DequantizeLinear Expand GRU Identity MatMul MaxPool Mul "
    "QuantizeLinear ReduceMean Reshape Shape Sub Transpose Unsqueeze".split()
)
_TYPES = ("float32", "int8", "uint8", "int32", "int64")
_SIZES = ("dilations", "kernel_shape", "strides")
_MAX_FIELDS = 200 * MAX_OPERATORS
_MAX_RANK = 4
_CONTEXT = onnx.checker.C.CheckerContext()
_CONTEXT.ir_version, _CONTEXT.opset_imports = onnx.IR_VERSION, {"": OPSET}
# Torch computes the shape of a GRU's first state in the graph.
_SHAPE_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Concat": lambda *parts: np.concatenate(parts),
    "Gather": np.take,
    "Unsqueeze": lambda values, _axes: values,
}


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, at + index + 1
    raise ValueError("a cut-off number")


def _field_counts(data: memoryview, message: Any) -> Iterator[int]:
    """Protobuf has no limit of its own, and makes an object of 200 bytes from a field of two."""
    at = 0
    while at < len(data):
        yield 1
        tag, at = _varint(data, at)
        if tag & 7 not in (0, 2):
            at += {1: 8, 5: 4}[tag & 7]
            continue
        size, at = _varint(data, at)
        if tag & 7 == 2:
            field = message.fields_by_number.get(tag >> 3)
            if field and field.message_type:
                yield from _field_counts(data[at : at + size], field.message_type)
            elif field and field.type not in (field.TYPE_BYTES, field.TYPE_STRING):
                yield size // 4  # packed numbers
            at += size


def read_onnx(data: bytes) -> tuple[onnx.ModelProto, str | None]:
    """The model, and its settings as JSON."""
    count = 0
    for more in _field_counts(memoryview(data), onnx.ModelProto.DESCRIPTOR):
        require((count := count + more) <= _MAX_FIELDS, "its graph has too many parts")
    model = onnx.load_model_from_string(data)
    return model, {entry.key: entry.value for entry in model.metadata_props}.get(METADATA_KEY)


def _shape(kind: onnx.TypeProto) -> tuple[int, ...]:
    shape = tuple(size.dim_value for size in kind.tensor_type.shape.dim)
    fixed = kind.tensor_type.HasField("shape") and min(shape, default=1) > 0
    require(fixed and len(shape) <= _MAX_RANK, "a tensor of its graph has no fixed shape")
    require(_dtype(kind).name in _TYPES, f"its graph has a tensor of {_dtype(kind).name}")
    return shape


def _dtype(kind: onnx.TypeProto) -> np.dtype[Any]:
    return helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type)


class _Graph:
    """The tensors that exist so far."""

    def __init__(self, seconds: int) -> None:
        self.types: dict[str, onnx.TypeProto] = {}
        self._integers: dict[str, Array] = {}  # short lists, on which a shape may depend
        self.cost = Cost(seconds)

    def add(self, name: str, kind: onnx.TypeProto) -> int:
        """Returns its count of values."""
        require(bool(name) and name not in self.types, "two tensors of its graph share a name")
        self.types[name] = kind
        return math.prod(_shape(kind))

    def add_constant(self, name: str, tensor: TensorProto) -> None:
        inside = tensor.data_location == TensorProto.DEFAULT and not tensor.external_data
        require(inside, "its graph must hold its own weights")
        size = self.add(name, helper.make_tensor_type_proto(tensor.data_type, tensor.dims))
        require(size <= MAX_WEIGHTS, f"a model may have {MAX_WEIGHTS:,} weights at most")
        values = numpy_helper.to_array(tensor)
        require(bool(np.isfinite(values).all()), "a weight is NaN or infinite")
        if values.dtype == np.int64 and values.ndim <= 1 and size <= _MAX_RANK:
            self._integers[name] = values

    def add_node(self, node: onnx.NodeProto) -> None:
        known = node.op_type in _OPERATORS and not node.domain and not node.overload
        require(known, f"its graph has the operator {node.op_type[:40]!a}, which no export writes")
        onnx.checker.check_node(node, _CONTEXT)
        options = {item.name: helper.get_attribute_value(item) for item in node.attribute}
        if node.op_type == "Constant":
            self.add_constant(node.output[0], options["value"])
            return
        check_strides(*(size for name in _SIZES for size in options.get(name, ())))
        require(options.get("group", 1) > 0, "a layer is empty")
        padding = all(0 <= size <= MAX_STRIDE for size in options.get("pads", ()))
        require(padding, "a layer has too much padding")
        inputs = {name: self.types[name] for name in node.input if name}
        integers = {name: self._integers[name] for name in inputs if name in self._integers}
        schema = onnx.defs.get_schema(node.op_type, OPSET)
        constants = {name: numpy_helper.from_array(values) for name, values in integers.items()}
        results = onnx.shape_inference.infer_node_outputs(schema, node, inputs, constants)
        for name in filter(None, node.output):
            self.cost.add_output(self.add(name, results[name]))
        shapes = [_shape(inputs[name]) for name in node.input if name]
        result = _shape(results[next(filter(None, node.output))])
        self._count(node.op_type, shapes, result, options)
        if node.op_type == "Shape":
            self._integers[node.output[0]] = np.array(shapes[0], np.int64)
        elif node.op_type in _SHAPE_ARITHMETIC and integers.keys() == inputs.keys():
            values = _SHAPE_ARITHMETIC[node.op_type](*(integers[name] for name in node.input))
            if len(result) <= 1 and np.size(values) <= _MAX_RANK:
                self._integers[node.output[0]] = np.reshape(values, result)

    def _count(
        self,
        operator: str,
        shapes: list[tuple[int, ...]],
        result: tuple[int, ...],
        options: dict[str, Any],
    ) -> None:
        values = math.prod(result)
        if operator in ("Conv", "QLinearConv"):
            outputs, inputs, *kernel = shapes[1 if operator == "Conv" else 3]
            fits = shapes[0][1] == inputs * options.get("group", 1)
            fits &= options.get("kernel_shape", kernel) == kernel
            require(fits, "a layer does not fit the one before it")
            self.cost.add_product(values // outputs, outputs, math.prod(kernel), inputs)
        elif operator == "MatMul":
            self.cost.add_product(values // result[-1], result[-1], 1, shapes[0][-1])
        elif operator == "GRU":
            (frames, clips, inputs), (_, gates, width) = shapes[0], shapes[2]
            require(
                options["hidden_size"] == width == gates / 3, "a layer does not fit its weights"
            )
            self.cost.add_product(frames * clips, 2 * gates, 1, inputs + width)
        else:
            window = math.prod(options.get("kernel_shape", ()))
            self.cost.add_work(values * window + sum(map(math.prod, shapes)))


def _port(value: onnx.ValueInfoProto, kind: onnx.TypeProto, metadata: dict[str, str]) -> Port:
    shape, dtype, quantisation = _shape(kind), _dtype(kind), None
    stated = _shape(value.type), _dtype(value.type)
    require(stated == (shape, dtype), f"its {value.name} are not of the shape that it states")
    if dtype != np.float32:
        require(dtype == np.uint8, "its inputs and outputs must be float32 or uint8")
        scale, zero = metadata[f"{value.name}_quantisation"].split()
        quantisation = Quantisation(float(scale), int(zero) - 128)
    return Port(shape, dtype, quantisation)


def check_onnx(model: onnx.ModelProto, seconds: int = 1) -> Ports:
    """`seconds` is how much audio the graph takes at once."""
    graph, tensors = model.graph, _Graph(seconds)
    refuse_waveform(value.name for value in graph.input)
    opsets = [entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
    require(opsets == [OPSET], f"its graph must be of ONNX's operator set {OPSET}")
    extras = model.functions or model.training_info or graph.sparse_initializer
    require(not extras, "its graph has parts that no export writes")
    few = len(graph.node) <= MAX_OPERATORS
    require(few, f"a graph may have {MAX_OPERATORS} operators at most")
    for value in graph.input:
        tensors.cost.add_output(tensors.add(value.name, value.type))
    for tensor in graph.initializer:
        tensors.add_constant(tensor.name, tensor)
    for node in graph.node:
        tensors.add_node(node)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    for value in graph.value_info:
        if value.name in tensors.types:
            stated = [size.dim_value for size in value.type.tensor_type.shape.dim]
            pairs = zip(stated, _shape(tensors.types[value.name]), strict=False)
            require(all(size in (0, true) for size, true in pairs), "it states a wrong shape")
    inputs, outputs = (
        {value.name: _port(value, tensors.types[value.name], metadata) for value in values}
        for values in (graph.input, graph.output)
    )
    require(len(outputs) == len(graph.output), "two tensors of its graph share a name")
    return Ports(inputs, outputs)
