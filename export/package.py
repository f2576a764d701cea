"""A description → its files."""

from __future__ import annotations

from pathlib import Path

from edge import model_file
from edge.description import Description
from edge.files import replacing
from export.onnx_writer import OnnxWriter
from export.tflite_writer import TfliteWriter


def graphs(description: Description, int8: bool) -> dict[str, bytes]:
    """Each engine's name, which is also its file's ending, and its graph."""
    return {
        "onnx": OnnxWriter(description, int8).write(),
        "tflite": TfliteWriter(description, int8).write(),
    }


def save_model(description: Description, path: Path) -> None:
    """An .edge file that all three engines can run."""
    with replacing(path) as partial:
        partial.write_bytes(model_file.encode(description, graphs(description, int8=True)))
