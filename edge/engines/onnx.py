"""The ONNX engine."""

from __future__ import annotations

from typing import Any

from edge.arrays import Array
from edge.engines.graph import Engine
from edge.modelfile.archive import settings_from_json
from edge.modelfile.layers import Settings


def onnx_session(graph: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # more would spin
    options.log_severity_level = 4  # failures are raised; logging them would say it twice
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class OnnxEngine(Engine):
    time_axis = 3

    def __init__(self, graph: bytes, settings: Settings | None = None) -> None:
        """`settings` stand in for the graph's own."""
        from edge.engines.onnx_check import check_onnx, read_onnx

        model, metadata = read_onnx(graph)
        super().__init__(settings or settings_from_json(metadata), check_onnx(model))
        self._session = onnx_session(graph)
        self.try_once()

    def invoke(self, inputs: dict[str, Array]) -> list[Array]:
        outputs: list[Array] = self._session.run(None, inputs)
        return outputs
