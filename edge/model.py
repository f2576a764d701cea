"""A loaded model."""

from __future__ import annotations

from edge.errors import EdgeError
from edge.native import abi
from edge.stream import Stream
from edge.tags import NativeTagScorer, TagScorer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from edge.engines.stages import Runner


class Model:
    """An immutable model, which any number of streams and threads may share. See `load`."""

    __slots__ = ("_engine", "_name", "_program", "_runner")
    task = "genre"

    def __init__(self, name: str, program: object, engine: str, runner: Runner | None) -> None:
        self._name, self._program, self._engine, self._runner = name, program, engine, runner

    @property
    def name(self) -> str:
        return self._name

    @property
    def engine(self) -> str:
        return self._engine

    @property
    def program(self) -> object:
        """The memory that the kernels read; for the package's own modules, as `runner` is."""
        return self._program

    @property
    def runner(self) -> Runner | None:
        """The engine that stands in for the native network, if any."""
        return self._runner

    @property
    def labels(self) -> tuple[str, ...]:
        """The keys of a decision's scores."""
        return abi.CLASSES

    @property
    def thresholds(self) -> dict[str, float]:
        """The score above which each label counts as present."""
        values = _head(self._program).thresholds
        return {label: round(value, 6) for label, value in zip(self.labels, values, strict=True)}

    def stream(
        self,
        sample_rate: int,
        channels: int = 1,
        *,
        sample_format: str = "s16le",
        layout: str | Sequence[str] = "wav",
        hold_seconds: float = abi.DEFAULT_HOLD_SECONDS,
        tagger: Model | None = None,
    ) -> Stream:
        """Start classifying one source of audio.

        `sample_format` describes pushed bytes; an array's own type describes the array. `layout`
        is "wav", "alsa" or the channels' names, such as "FL,FR,FC,LFE,BL,BR". `hold_seconds` is
        how much sure evidence it takes to change the mode; lower is more eager. A `tagger`
        adds its tags to each decision, from the same features.
        """
        stream = self._new_stream(sample_rate, channels, sample_format, layout, hold_seconds)
        if tagger is not None:
            stream.scorer = self.check_tagger(tagger).scorer(stream, alone=False)
        return stream

    def check_tagger(self, tagger: Model) -> Tagger:
        """For the package's own modules: the tagger, if it can run beside this model."""
        if not isinstance(tagger, Tagger):
            raise EdgeError(f"{getattr(tagger, 'name', repr(tagger))}: it is not a loaded tagger")
        if not self.takes(tagger):
            raise EdgeError(f"{tagger.name} cannot share the features of {self._name}")
        return tagger

    def takes(self, tagger: Model) -> bool:
        """Whether this is a genre model whose streams can run that tagger on their features."""
        keys = {_head(model.program).front_end_key for model in (self, tagger)}
        return (self.task, tagger.task) == ("genre", "tags") and len(keys) == 1

    def _new_stream(self, *settings: Any) -> Stream:
        if self._runner is None:
            return Stream(self._program, *settings)
        from edge.engines.stages import EngineStream

        return EngineStream(self._runner, self._program, *settings)

    def __repr__(self) -> str:
        return f"Model({self._name!r}, engine={self._engine!r})"


class Tagger(Model):
    """A model whose streams give `Tags`. Its `labels` are the names of its tags."""

    __slots__ = ("_front_end", "_thresholds")
    task = "tags"

    def __init__(
        self,
        name: str,
        program: object,
        engine: str,
        runner: Runner | None,
        thresholds: dict[str, float],
        front_end: object,
    ) -> None:
        """`front_end` is the program of a stream that computes this tagger's features."""
        super().__init__(name, program, engine, runner)
        self._thresholds, self._front_end = thresholds, front_end

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self._thresholds)

    @property
    def thresholds(self) -> dict[str, float]:
        return dict(self._thresholds)

    @property
    def front_end(self) -> object:
        return self._front_end

    def scorer(self, stream: Stream, alone: bool) -> TagScorer:
        if self._runner is None:
            return NativeTagScorer(self._program, stream.memory, self._thresholds, alone)
        from edge.engines.stages import EngineTagScorer

        return EngineTagScorer(self._runner, stream.memory, self._thresholds, alone)

    def _new_stream(self, *settings: Any) -> Stream:
        stream = Stream(self._front_end, *settings)
        stream.scorer = self.scorer(stream, alone=True)
        return stream


def _head(program: Any) -> abi.Program:
    return abi.Program.from_buffer(program)
