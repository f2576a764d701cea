"""A loaded model."""

from __future__ import annotations

import ctypes
import os

from edge import abi
from edge.library import BUNDLED_LIBRARY, IN_BUNDLE, aligned_memory
from edge.stream import Stream

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from edge.stages import Runner


class Model:
    """An immutable model, which any number of streams and threads may share. See `load`."""

    __slots__ = ("_engine", "_name", "_program", "_runner")

    def __init__(self, name: str, program: object, engine: str, runner: Runner | None) -> None:
        self._name, self._program, self._engine, self._runner = name, program, engine, runner

    @property
    def name(self) -> str:
        return self._name

    @property
    def engine(self) -> str:
        return self._engine

    @property
    def labels(self) -> tuple[str, ...]:
        """The keys of a decision's scores."""
        return abi.CLASSES

    def stream(
        self,
        sample_rate: int,
        channels: int = 1,
        *,
        sample_format: str = "s16le",
        layout: str | Sequence[str] = "wav",
        hold_seconds: float = abi.DEFAULT_HOLD_SECONDS,
    ) -> Stream:
        """Start classifying one source of audio.

        `sample_format` describes pushed bytes; an array's own type describes the array. `layout`
        is "wav", "alsa" or the channels' names, such as "FL,FR,FC,LFE,BL,BR". `hold_seconds` is
        how much sure evidence it takes to change the mode; lower is more eager.
        """
        settings = (self._program, sample_rate, channels, sample_format, layout, hold_seconds)
        if self._runner is None:
            return Stream(*settings)
        from edge.stages import EngineStream

        return EngineStream(self._runner, *settings)

    def __repr__(self) -> str:
        return f"Model({self._name!r}, engine={self._engine!r})"


def place(program: bytes) -> ctypes.Array[ctypes.c_char]:
    """Copy a packed program to memory that suits the kernels."""
    memory = aligned_memory(len(program))
    memory.raw = program
    return memory


def load(model: str | os.PathLike[str] = "default", engine: str | None = None) -> Model:
    """Open a shipped model by name, or an .edge, ONNX or TFLite file by path.

    `engine` is "native", "tflite" or "onnx"; by default, the one that the file is made for.
    """
    if IN_BUNDLE and model == "default" and engine in (None, "native"):
        built_in = ctypes.CDLL(BUNDLED_LIBRARY).edge_model
        built_in.restype = ctypes.c_void_p
        return Model("default", built_in(), "native", None)
    from edge.loading import open_model

    program, engine, runner = open_model(model, engine)
    return Model(os.fspath(model), place(program), engine, runner)
