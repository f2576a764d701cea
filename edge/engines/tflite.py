"""The TFLite engine."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from edge.arrays import Array
from edge.engines.graph import Engine, Port
from edge.modelfile.archive import METADATA_KEY
from edge.modelfile.layers import Quantisation


def tflite_interpreter(graph: bytes) -> Any:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=graph, num_threads=1)
    interpreter.allocate_tensors()
    return interpreter


class TfliteEngine(Engine):
    time_axis = 2

    def __init__(self, graph: bytes) -> None:
        from ai_edge_litert import schema_py_generated as schema

        interpreter = tflite_interpreter(graph)
        # An interpreter owns its tensors, so calls that overlap each borrow their own.
        self._graph, self._idle = graph, deque([interpreter])
        outputs = interpreter.get_output_details()
        details = interpreter.get_input_details() + outputs
        self._indices = {detail["name"]: detail["index"] for detail in details}
        self._outputs = [detail["index"] for detail in outputs]
        model = schema.Model.GetRootAs(graph)
        entries = (model.Metadata(index) for index in range(model.MetadataLength()))
        buffer = next((e.Buffer() for e in entries if e.Name() == METADATA_KEY.encode()), None)
        super().__init__(
            None if buffer is None else model.Buffers(buffer).DataAsNumpy().tobytes(),
            {detail["name"]: self._port(detail) for detail in details},
        )

    @staticmethod
    def _port(detail: dict[str, Any]) -> Port:
        scale, zero = detail["quantization"]
        quantisation = Quantisation(scale, zero) if scale else None
        return Port(tuple(detail["shape"]), np.dtype(detail["dtype"]), quantisation)

    def invoke(self, inputs: dict[str, Array]) -> list[Array]:
        try:
            interpreter = self._idle.pop()
        except IndexError:
            interpreter = tflite_interpreter(self._graph)
        for name, value in inputs.items():
            interpreter.set_tensor(self._indices[name], value)
        interpreter.invoke()
        outputs = [interpreter.get_tensor(index) for index in self._outputs]
        self._idle.append(interpreter)
        return outputs
