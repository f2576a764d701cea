"""`edge.load`. A device's built-in models need none of the file format, which is slow to import."""

from __future__ import annotations

import os

from edge.model import Model, Tagger
from edge.native.library import IN_BUNDLE, built_in, built_in_tags


def load(model: str | os.PathLike[str] = "default", engine: str | None = None) -> Model:
    """Open a shipped model by name, or an .edge, ONNX or TFLite file by path.

    `engine` is "native", "tflite" or "onnx"; by default, the one that the file is made for.
    """
    if IN_BUNDLE and engine in (None, "native"):
        if model == "default":
            return Model("default", built_in("edge_model"), "native", None)
        if model == "tagger" and (tags := built_in_tags()):
            program, front_end = built_in("edge_tagger_model"), built_in("edge_model")
            return Tagger("tagger", program, "native", None, tags, front_end)
    from edge.opening import open_model

    return open_model(model, engine)
