"""What is measured: each model, and the genre with tags, in each engine that is installed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from bench.measure.timing import CHANNELS, RATE, Row
from edge import Model, Stream, load
from edge.modelfile.reading import engine_of, shipped_models

_RUNTIMES = {"native": "llvmlite", "tflite": "ai_edge_litert", "onnx": "onnxruntime"}


@dataclass(frozen=True)
class Setup:
    model: Model
    tagger: Model | None = None

    @property
    def parts(self) -> list[Model]:
        return [self.model] + ([self.tagger] if self.tagger else [])

    @property
    def name(self) -> str:
        return " + ".join(part.name for part in self.parts)

    @property
    def row(self) -> Row:
        """The first cells of each of its rows."""
        return {"model": self.name, "engine": self.model.engine}

    def stream(self, rate: int = RATE, channels: int = CHANNELS) -> Stream:
        return self.model.stream(rate, channels, tagger=self.tagger)


def installed_engines() -> list[str]:
    return [engine for engine, runtime in _RUNTIMES.items() if find_spec(runtime)]


def find_setups(names: Sequence[str], engines: Sequence[str]) -> list[Setup]:
    """An exported file runs in its own engine alone."""
    models = {
        (name, engine): load(name, engine)
        for name in names or shipped_models()
        for engine in (engines if engine_of(name) == "native" else [engine_of(name)])
    }
    together = [
        Setup(model, tagger)
        for model in models.values()
        for tagger in models.values()
        if model.engine == tagger.engine and model.takes(tagger)
    ]
    return [Setup(model) for model in models.values()] + together


def leading(setups: Sequence[Setup]) -> list[Setup]:
    """Each model in its first engine."""
    first: dict[str, Setup] = {}
    for setup in setups:
        first.setdefault(setup.name, setup)
    return list(first.values())
