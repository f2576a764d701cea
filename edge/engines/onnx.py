"""The ONNX engine."""

from __future__ import annotations

from typing import Any

import numpy as np

from edge.arrays import Array
from edge.engines.graph import Engine, Port
from edge.modelfile.archive import METADATA_KEY
from edge.modelfile.layers import Quantisation


def onnx_session(graph: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # more would spin
    options.log_severity_level = 4  # failures are raised; logging them would say it twice
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class OnnxEngine(Engine):
    time_axis = 3

    def __init__(self, graph: bytes) -> None:
        self._session = onnx_session(graph)
        metadata = self._session.get_modelmeta().custom_metadata_map
        ports = {}
        for value in self._session.get_inputs() + self._session.get_outputs():
            stated = metadata.get(f"{value.name}_quantisation")
            if stated is None:
                ports[value.name] = Port(tuple(value.shape), np.dtype(np.float32), None)
            else:
                scale, zero = stated.split()
                quantisation = Quantisation(float(scale), int(zero) - 128)
                ports[value.name] = Port(tuple(value.shape), np.dtype(np.uint8), quantisation)
        super().__init__(metadata.get(METADATA_KEY), ports)

    def invoke(self, inputs: dict[str, Array]) -> list[Array]:
        outputs: list[Array] = self._session.run(None, inputs)
        return outputs
