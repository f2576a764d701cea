"""A model file → a `Model` in the engine that was asked for."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from edge.errors import require, unknown_name
from edge.model import Model, Tagger
from edge.modelfile import archive
from edge.modelfile.layers import Settings
from edge.modelfile.reading import ENGINE_NAMES, blaming, engine_extra, locate, read_model_bytes
from edge.native.library import place
from edge.native.program import pack, pack_model

if TYPE_CHECKING:
    from edge.engines.stages import Runner


def model_of(
    name: str, settings: Settings, engine: str, program: bytes, runner: Runner | None = None
) -> Model:
    if settings.task == "genre":
        return Model(name, place(program), engine, runner)
    tags = dict(zip(settings.labels, settings.thresholds, strict=True))
    return Tagger(name, place(program), engine, runner, tags, place(pack(settings.front_end)))


def engine_model(name: str, settings: Settings, engine: str, runner: Runner, outputs: int) -> Model:
    """A model whose network another engine runs, between the same kernels."""
    return model_of(name, settings, engine, pack(settings.front_end, outputs, settings), runner)


def open_model(model: str | os.PathLike[str], engine: str | None) -> Model:
    if engine is not None and engine not in ENGINE_NAMES:
        raise unknown_name("engine", engine, ENGINE_NAMES)
    name, path = os.fspath(model), locate(model)
    with blaming(path):
        data, kind = read_model_bytes(path)
        engine, settings = engine or kind, None
        if kind == "native":
            description, graphs = archive.decode(data)
            if engine == "native":
                return model_of(name, description.settings, engine, pack_model(description))
            require(engine in graphs, f"this copy has no {engine} graph")
            data, settings = graphs[engine], description.settings
        else:
            require(engine == kind, f"only the {kind} engine runs a {kind} file, not {engine}")
        with engine_extra(engine):
            from edge.engines.onnx import OnnxEngine
            from edge.engines.tflite import TfliteEngine

            runner = (OnnxEngine if engine == "onnx" else TfliteEngine)(data, settings)
        return engine_model(name, runner.settings, engine, runner, runner.output_count)
