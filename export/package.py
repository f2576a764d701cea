"""A description → its files."""

from __future__ import annotations

from pathlib import Path

from edge.modelfile import archive
from edge.modelfile.layers import Description
from edge.system.files import replacing
from export.graphs.onnx import OnnxWriter
from export.graphs.tflite import TfliteWriter


def graphs(description: Description, int8: bool) -> dict[str, bytes]:
    """Each engine's name, which is also its file's ending, and its graph."""
    return {
        "onnx": OnnxWriter(description, int8).write(),
        "tflite": TfliteWriter(description, int8).write(),
    }


def save_model(description: Description, path: Path) -> None:
    """An .edge file that all three engines can run."""
    with replacing(path) as partial:
        partial.write_bytes(archive.encode(description, graphs(description, int8=True)))
