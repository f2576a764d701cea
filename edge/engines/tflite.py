"""The TFLite engine."""

from __future__ import annotations

from collections import deque
from typing import Any

from edge.arrays import Array
from edge.engines.graph import Engine
from edge.modelfile.archive import settings_from_json
from edge.modelfile.layers import Settings


def tflite_interpreter(graph: bytes) -> Any:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=graph, num_threads=1)
    interpreter.allocate_tensors()
    return interpreter


class Interpreters:
    """Each owns its tensors, so calls that overlap borrow one each."""

    def __init__(self, graph: bytes) -> None:
        first = tflite_interpreter(graph)
        self._graph, self._idle = graph, deque([first])
        self.inputs, self.outputs = first.get_input_details(), first.get_output_details()

    def borrow(self) -> Any:
        try:
            return self._idle.pop()
        except IndexError:
            return tflite_interpreter(self._graph)

    def give_back(self, interpreter: Any) -> None:
        self._idle.append(interpreter)


class TfliteEngine(Engine):
    time_axis = 2

    def __init__(self, graph: bytes, settings: Settings | None = None) -> None:
        """`settings` stand in for the graph's own."""
        from edge.engines.tflite_check import check_tflite, read_tflite

        model, metadata = read_tflite(graph)
        super().__init__(settings or settings_from_json(metadata), check_tflite(model))
        self._interpreters = Interpreters(graph)
        self._indices = {port["name"]: port["index"] for port in self._interpreters.inputs}
        self._outputs = [port["index"] for port in self._interpreters.outputs]
        self.try_once()

    def invoke(self, inputs: dict[str, Array]) -> list[Array]:
        interpreter = self._interpreters.borrow()
        for name, value in inputs.items():
            interpreter.set_tensor(self._indices[name], value)
        interpreter.invoke()
        outputs = [interpreter.get_tensor(index) for index in self._outputs]
        self._interpreters.give_back(interpreter)
        return outputs
