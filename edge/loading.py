"""A model's name or path → its description, or an engine that runs it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from edge import model_file
from edge.description import Description, require
from edge.errors import EdgeError, naming, unknown_name
from edge.model_file import MAX_MODEL_BYTES
from edge.program import pack

if TYPE_CHECKING:
    from edge.engines import Engine

SHIPPED = Path(__file__).with_name("models")
ENGINE_NAMES = ("native", "tflite", "onnx")


def shipped_models() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.edge"))


def locate(model: str | os.PathLike[str]) -> Path:
    """A shipped model's name wins over a file of that name, which `./name` reaches."""
    if model in shipped_models():
        return SHIPPED / f"{model}.edge"
    path = Path(model)
    if isinstance(model, str) and model == path.stem and not path.exists():
        raise unknown_name("model", model, [*shipped_models(), "or the path of a model file"])
    return path


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Turn whatever a bad file raises, in any runtime, into one line that names it."""
    with naming(path):
        try:
            yield
        except Exception as error:
            if isinstance(error, EdgeError) or getattr(error, "filename", None):
                raise
            raise EdgeError("the model is damaged or cut off, or is not a model") from error


def _read(path: Path) -> tuple[bytes, str]:
    """The file's bytes, and the engine that its format belongs to."""
    with path.open("rb") as file:
        data = file.read(MAX_MODEL_BYTES + 1)
    require(len(data) <= MAX_MODEL_BYTES, f"a model may take {MAX_MODEL_BYTES >> 20} MiB at most")
    if data.startswith(b"PK"):
        return data, "native"
    if data[4:8] == b"TFL3":
        return data, "tflite"
    require(data.startswith(b"\x08"), "it is not an .edge, ONNX or TFLite model")
    return data, "onnx"


def read_description(model: str | os.PathLike[str]) -> Description:
    path = locate(model)
    with _blaming(path):
        data, kind = _read(path)
        require(kind == "native", f"it is an exported {kind} file; give the .edge model")
        return model_file.decode(data)[0]


def open_model(
    model: str | os.PathLike[str], engine: str | None
) -> tuple[bytes, str, Engine | None]:
    """The program for the kernels, the engine's name, and that engine unless it is native."""
    if engine is not None and engine not in ENGINE_NAMES:
        raise unknown_name("engine", engine, ENGINE_NAMES)
    path = locate(model)
    with _blaming(path):
        data, kind = _read(path)
        engine = engine or kind
        if kind == "native":
            description, graphs = model_file.decode(data)
            if engine == "native":
                return pack(description.settings.front_end, description.network), engine, None
            require(engine in graphs, f"this copy has no {engine} graph")
            data = graphs[engine]
        else:
            require(engine == kind, f"only the {kind} engine runs a {kind} file, not {engine}")
        try:
            from edge.engines import ENGINES

            runner = ENGINES[engine](data)
        except ImportError as error:
            needed = f"the {engine} engine needs {error.name}: install edge-audio[{engine}]"
            raise EdgeError(needed) from error
        return pack(runner.settings.front_end, runner.output_count), engine, runner
