"""A tagger at work beside one stream, on the features that the stream computes."""

from __future__ import annotations

import ctypes

from edge.native.library import aligned_memory, kernels
from edge.results import Decision, Tags, over_thresholds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


class TagScorer:
    """Called with each decision, before the stream completes its next second."""

    def __init__(self, thresholds: dict[str, float], alone: bool) -> None:
        """If `alone`, the stream has no network of its own, and only its times count."""
        self.thresholds, self._alone = thresholds, alone

    def scores(self) -> Iterable[float]:
        raise NotImplementedError

    def __call__(self, decision: Decision) -> Decision | Tags:
        scores = dict(zip(self.thresholds, self.scores(), strict=True))
        tags = over_thresholds(scores, self.thresholds)
        if self._alone:
            return Tags(decision.start, decision.end, tags, scores)
        decision.tags, decision.tag_scores = tags, scores
        return decision


class NativeTagScorer(TagScorer):
    def __init__(
        self, program: object, stream: object, thresholds: dict[str, float], alone: bool
    ) -> None:
        super().__init__(thresholds, alone)
        self._program, self._stream = program, stream  # the state points into the program
        self._memory = aligned_memory(kernels.edge_tagger_size(program))
        kernels.edge_tagger_init(self._memory, len(self._memory), program)
        self._out = (ctypes.c_float * len(thresholds))()

    def scores(self) -> Iterable[float]:
        kernels.edge_tag(self._memory, self._stream, self._out, len(self._out))
        return self._out[:]


class ProcessorTagScorer(TagScorer):
    """Reads the scores of a tagger that runs inside a processor."""

    def __init__(self, processor: object, thresholds: dict[str, float]) -> None:
        super().__init__(thresholds, alone=False)
        self._processor, self._out = processor, (ctypes.c_float * len(thresholds))()

    def scores(self) -> Iterable[float]:
        kernels.edge_processor_tags(self._processor, self._out, len(self._out))
        return self._out[:]
