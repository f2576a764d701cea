"""Runs an exported CRNN, which looks at ten seconds at once and so is not for live audio."""

from __future__ import annotations

from typing import Any

from edge.arrays import Floats
from edge.engines.clip_features import clip_features
from edge.engines.onnx import onnx_session
from edge.errors import require
from edge.modelfile.archive import CLIP_TASK, METADATA_KEY, read_metadata
from edge.modelfile.layers import check_tags
from edge.modelfile.reading import blaming, engine_extra, locate


class ClipTagger:
    task = CLIP_TASK

    def __init__(self, name: str, session: Any, metadata: dict[str, Any]) -> None:
        check_tags(metadata["labels"], metadata["thresholds"])
        self.name, self._session = name, session
        self.thresholds = dict(zip(metadata["labels"], metadata["thresholds"], strict=True))
        self._highest_hz = float(metadata["highest_hz"])
        outputs = session.get_outputs()[0].shape[1]
        require(outputs == len(self.thresholds), "the network must have an output for each tag")

    def scores_of(self, samples: Floats) -> dict[str, float]:
        """For up to ten seconds of mono audio at 44.1 kHz."""
        scores = self.run_network(clip_features(samples, self._highest_hz))
        return dict(zip(self.thresholds, scores.tolist(), strict=True))

    def run_network(self, features: Floats) -> Floats:
        scores: Floats = self._session.run(None, {"features": features[None]})[0][0]
        return scores


def open_clip_tagger(model: str) -> ClipTagger | None:
    """None if this ONNX file is some other model."""
    path = locate(model)
    with blaming(path), engine_extra("onnx"):
        session = onnx_session(path.read_bytes())
        text = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        if text is None or (metadata := read_metadata(text))["task"] != CLIP_TASK:
            return None
        return ClipTagger(model, session, metadata)
