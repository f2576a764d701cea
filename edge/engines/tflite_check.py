"""Checks a TFLite graph against the limits before the interpreter sees it.

Each operator's output must have the shape that follows from its inputs, as the interpreter resizes
any that does not. Fields are read one by one, since a small file can repeat a large part.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edge.arrays import Array
from edge.engines.graph import Port, Ports, refuse_waveform
from edge.errors import require
from edge.modelfile.archive import METADATA_KEY
from edge.modelfile.layers import SIGMOID_OUTPUT, Quantisation
from edge.modelfile.limits import MAX_OPERATORS, Cost, check_strides, padded

TYPES = {
    "int8": schema.TensorType.INT8,
    "int32": schema.TensorType.INT32,
    "float32": schema.TensorType.FLOAT32,
    "bool": schema.TensorType.BOOL,
}
_DTYPES = {code: np.dtype(name) for name, code in TYPES.items()}
_MAX_PARTS = 4 * MAX_OPERATORS  # tensors, or buffers
_MAX_ENTRIES = 8  # of metadata, or of a signature
_MISFIT = "a layer does not fit the one before it"
_FOREIGN = "its graph has parts that no export writes"
Shape = tuple[int, ...]


def _items(table: Any, name: str, most: int) -> list[Any]:
    count = getattr(table, f"{name}Length")()
    require(count <= most, "its graph has too many parts")
    return [getattr(table, name)(at) for at in range(count)]


def _bytes(model: Any, index: int) -> Array:
    require(0 <= index < model.BuffersLength(), "a tensor has no buffer")
    buffer = model.Buffers(index)
    require(not (buffer.Offset() or buffer.Size()), "its graph must hold its own weights")
    return np.zeros(0, np.uint8) if buffer.DataIsNone() else buffer.DataAsNumpy()


def read_tflite(data: bytes) -> tuple[Any, bytes | None]:
    """The model, and its settings as JSON."""
    model = schema.Model.GetRootAs(data)
    entries = {e.Name(): _bytes(model, e.Buffer()) for e in _items(model, "Metadata", _MAX_ENTRIES)}
    settings = entries.get(METADATA_KEY.encode())
    return model, None if settings is None else settings.tobytes()


@dataclass(frozen=True)
class _Tensor:
    shape: Shape
    dtype: np.dtype[Any]
    scales: Array
    zeros: Array
    values: Array | None  # of a constant

    @classmethod
    def read(cls, model: Any, stored: Any) -> _Tensor:
        shape, dtype = tuple(_items(stored, "Shape", 4)), _DTYPES[stored.Type()]
        require(min(shape) > 0 and stored.ShapeSignatureIsNone(), "a tensor has no fixed shape")
        unusual = stored.Sparsity(), stored.IsVariable(), stored.VariantTensorsLength()
        require(not any((*unusual, stored.ExternalBuffer())), _FOREIGN)
        scales = zeros = np.zeros(0)
        if (stated := stored.Quantization()) and stated.ScaleLength():
            require(not (stated.DetailsType() or stated.QuantizedDimension()), _FOREIGN)
            scales, zeros = stated.ScaleAsNumpy(), stated.ZeroPointAsNumpy()
            require(len(scales) == len(zeros), "bad quantisation")
        data = _bytes(model, stored.Buffer())
        values = data.view(dtype).reshape(shape) if len(data) else None
        return cls(shape, dtype, scales, zeros, values)

    @property
    def port(self) -> Port:
        """Of a tensor that is computed."""
        require(self.values is None and len(self.shape) == 4, _MISFIT)
        if self.dtype == np.float32:
            return Port(self.shape, self.dtype, None)
        require(self.dtype == np.int8 and len(self.scales) == 1, "bad quantisation")
        return Port(self.shape, self.dtype, Quantisation(float(self.scales[0]), int(self.zeros[0])))

    def constant(self, dtype: Any, rank: int) -> Array:
        require(self.values is not None and (self.dtype, len(self.shape)) == (dtype, rank), _MISFIT)
        assert self.values is not None
        return self.values


def _options(operator: Any, name: str) -> Any:
    require(operator.BuiltinOptionsType() == getattr(schema.BuiltinOptions, name), _FOREIGN)
    table, options = operator.BuiltinOptions(), getattr(schema, name)()
    options.Init(table.Bytes, table.Pos)
    return options


def _slid(source: Port, kernel: Shape, options: Any, channels: int) -> Shape:
    strides, activations = (options.StrideH(), options.StrideW()), schema.ActivationFunctionType
    check_strides(*strides)
    plain = options.FusedActivationFunction() in (activations.NONE, activations.RELU)
    require(plain and options.Padding() == schema.Padding.VALID, _FOREIGN)
    sizes = zip(source.shape[1:3], kernel, strides, strict=True)
    require(min(kernel) > 0, _MISFIT)
    return (1, *((size - width) // stride + 1 for size, width, stride in sizes), channels)


def _convolution(operator: Any, inputs: list[_Tensor], result: Port, cost: Cost) -> Shape:
    (values, filters, bias), options = inputs, _options(operator, "Conv2DOptions")
    source, is_float = values.port, result.quantisation is None
    weights = filters.constant(result.dtype, 4)
    biases = bias.constant(np.float32 if is_float else np.int32, 1)
    outputs, *kernel, channels = weights.shape
    require((channels, outputs) == (source.shape[3], len(biases)), _MISFIT)
    require((options.DilationHFactor(), options.DilationWFactor()) == (1, 1), _FOREIGN)
    require(not options.QuantizedBiasType(), _FOREIGN)
    cost.add_product(math.prod(result.shape[:3]), outputs, math.prod(kernel), channels)
    if source.quantisation is None or result.quantisation is None:
        finite = np.isfinite(weights).all() and np.isfinite(biases).all()
        require(bool(finite), "a weight is NaN or infinite")
    else:
        ratio = source.quantisation.scale / result.quantisation.scale
        for tensor in (filters, bias):
            require(len(tensor.scales) == outputs and not tensor.zeros.any(), "bad quantisation")
        multipliers = filters.scales.astype(float) * ratio
        in_range = 0 < multipliers.min() <= multipliers.max() < 256
        require(bool(in_range), "a weight scale is out of range")
    return _slid(source, tuple(kernel), options, outputs)


def _sigmoid(_operator: Any, inputs: list[_Tensor], result: Port, cost: Cost) -> Shape:
    (source,) = inputs
    require(result.quantisation in (None, SIGMOID_OUTPUT), "bad quantisation")
    return source.shape


def _pool(operator: Any, inputs: list[_Tensor], result: Port, cost: Cost) -> Shape:
    (source,), options = inputs, _options(operator, "Pool2DOptions")
    kernel = options.FilterHeight(), options.FilterWidth()
    shape = _slid(source.port, kernel, options, source.shape[3])
    cost.add_work(math.prod((*result.shape, *kernel)))
    return shape


def _concatenation(operator: Any, inputs: list[_Tensor], result: Port, cost: Cost) -> Shape:
    options = _options(operator, "ConcatenationOptions")
    axis = range(4).index(options.Axis())
    require(not options.FusedActivationFunction(), _FOREIGN)
    first, second = (tensor.port for tensor in inputs)
    shape = [*first.shape]
    shape[axis] = second.shape[axis]
    require(second == Port(tuple(shape), result.dtype, result.quantisation), _MISFIT)
    shape[axis] += first.shape[axis]
    return tuple(shape)


def _slice(_operator: Any, inputs: list[_Tensor], result: Port, cost: Cost) -> Shape:
    source, *bounds = inputs
    starts, sizes = (tensor.constant(np.int32, 1)[:5].tolist() for tensor in bounds)
    spans = zip(starts, sizes, source.shape, strict=True)
    require(all(0 <= start <= whole - size for start, size, whole in spans), _MISFIT)
    return tuple(sizes)


# Each gives the shape of its output, and counts its work.
_RULES: dict[int, Callable[[Any, list[_Tensor], Port, Cost], Shape]] = {
    schema.BuiltinOperator.CONV_2D: _convolution,
    schema.BuiltinOperator.LOGISTIC: _sigmoid,
    schema.BuiltinOperator.AVERAGE_POOL_2D: _pool,
    schema.BuiltinOperator.CONCATENATION: _concatenation,
    schema.BuiltinOperator.SLICE: _slice,
}


def _rule(code: Any) -> Callable[[Any, list[_Tensor], Port, Cost], Shape]:
    number = code.BuiltinCode()
    known = number in _RULES and number == code.DeprecatedBuiltinCode()
    require(known, f"its graph has the operator {number}, which no export writes")
    return _RULES[number]


def check_tflite(model: Any) -> Ports:
    (graph,) = _items(model, "Subgraphs", 1)
    require(model.BuffersLength() <= _MAX_PARTS, "its graph has too many parts")
    require(not model.ExternalBuffersLength(), _FOREIGN)
    first, last = (_items(graph, side, _MAX_ENTRIES) for side in ("Inputs", "Outputs"))
    stored = dict(enumerate(_items(graph, "Tensors", _MAX_PARTS)))
    refuse_waveform(stored[index].Name().decode() for index in first)
    for signature in _items(model, "SignatureDefs", 1):
        entries = (_items(signature, side, _MAX_ENTRIES) for side in ("Inputs", "Outputs"))
        indices = [entry.TensorIndex() for side in entries for entry in side]
        require(indices == first + last and not signature.SubgraphIndex(), _FOREIGN)
    rules = dict(enumerate(map(_rule, _items(model, "OperatorCodes", MAX_OPERATORS))))
    tensors = {at: _Tensor.read(model, tensor) for at, tensor in stored.items()}
    cost, made = Cost(), set[int]()

    def add(index: int) -> Port:
        port = tensors[index].port
        require(index not in made and port.shape[0] == 1, _MISFIT)
        cost.add_output(math.prod(port.shape[:3]) * padded(port.shape[3]))
        made.add(index)
        return port

    def named(index: int) -> str:
        require(index in made, "an output of its graph is never computed")
        name: str = stored[index].Name().decode()
        return name

    for index in first:
        add(index)
    few = graph.OperatorsLength() <= MAX_OPERATORS
    require(few, f"a graph may have {MAX_OPERATORS} operators at most")
    for operator in _items(graph, "Operators", MAX_OPERATORS):
        extras = operator.CustomOptionsLength(), operator.LargeCustomOptionsSize()
        require(not any((*extras, operator.IntermediatesLength())), _FOREIGN)
        indices, (output,) = _items(operator, "Inputs", 3), _items(operator, "Outputs", 1)
        require(all(at in made or tensors[at].values is not None for at in indices), _MISFIT)
        inputs, result = [tensors[at] for at in indices], add(output)
        rule, source = rules[operator.OpcodeIndex()], inputs[0].port
        require(source.dtype == result.dtype, _MISFIT)
        rescales = rule in (_convolution, _sigmoid)
        require(rescales or source.quantisation == result.quantisation, "bad quantisation")
        require(rule(operator, inputs, result, cost) == result.shape, _MISFIT)
    idle = [at for at, tensor in tensors.items() if at not in made and tensor.values is None]
    require(not idle, _FOREIGN)
    ports = Ports(*({named(at): tensors[at].port for at in side} for side in (first, last)))
    require(len(ports.inputs | ports.outputs) == len(first + last), "two ports share a name")
    return ports
