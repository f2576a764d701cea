"""Runs an exported CRNN, which looks at ten seconds at once and so is not for live audio."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats
from edge.engines.clip_features import BANDS, FRAMES, RATE, SECONDS, clip_features
from edge.engines.graph import Port, Ports, checked_scores, run_graph
from edge.engines.onnx import onnx_session
from edge.engines.onnx_check import check_onnx, read_onnx
from edge.errors import require
from edge.modelfile.archive import CLIP_TASK, read_metadata
from edge.modelfile.fields import typed
from edge.modelfile.layers import check_tags
from edge.modelfile.reading import blaming, engine_extra, locate, read_model_bytes


@dataclass(frozen=True)
class ClipSettings:
    labels: tuple[str, ...]
    thresholds: tuple[float, ...]
    highest_hz: float
    task: str = CLIP_TASK

    def __post_init__(self) -> None:
        check_tags(self.labels, self.thresholds)
        require(0 < self.highest_hz <= RATE / 2, f"highest_hz must be above 0, up to {RATE // 2}")


class ClipTagger:
    task = CLIP_TASK

    def __init__(self, name: str, graph: bytes, ports: Ports, settings: ClipSettings) -> None:
        self.name, self._highest_hz = name, settings.highest_hz
        self.thresholds = dict(zip(settings.labels, settings.thresholds, strict=True))
        features, scores = (
            Port(shape, np.dtype(np.float32), None)
            for shape in ((1, FRAMES, BANDS), (1, len(self.thresholds)))
        )
        require(ports.inputs == {"features": features}, "the network does not fit the features")
        require(ports.outputs == {"scores": scores}, "the network must have an output for each tag")
        self._session = onnx_session(graph)
        self.run_network(np.zeros((FRAMES, BANDS), np.float32))  # so that a fault shows at load

    def scores_of(self, samples: Floats) -> dict[str, float]:
        """For up to ten seconds of mono audio at 44.1 kHz."""
        scores = self.run_network(clip_features(samples, self._highest_hz))
        return dict(zip(self.thresholds, scores.tolist(), strict=True))

    def run_network(self, features: Floats) -> Floats:
        (scores,) = run_graph(self._session.run, None, {"features": features[None]})
        return checked_scores(scores[0])


def open_clip_tagger(model: str) -> ClipTagger | None:
    """None if this ONNX file is some other model."""
    path = locate(model)
    with blaming(path), engine_extra("onnx"):
        data, kind = read_model_bytes(path)
        require(kind == "onnx", "it is not a CRNN from `edge-train crnn`")
        graph, text = read_onnx(data)
        if text is None or (metadata := read_metadata(text))["task"] != CLIP_TASK:
            return None
        settings = typed(ClipSettings, metadata, "its metadata")
        return ClipTagger(model, data, check_onnx(graph, SECONDS), settings)
