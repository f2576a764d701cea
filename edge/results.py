"""What a stream says about each second."""

from __future__ import annotations

import struct

from edge.native.abi import LABELS

RESULT = struct.Struct("<2d2i3f4x")  # abi.Result, unpacked in one call
_unpack, _RESULT_BYTES = RESULT.unpack_from, RESULT.size


class Record:
    """Compared and printed by its fields."""

    __slots__ = ()

    def as_dict(self) -> dict[str, object]:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.as_dict() == other.as_dict()

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.as_dict().items())
        return f"{type(self).__name__}({fields})"


class Decision(Record):
    """One second, from `start` to `end` in seconds since the stream began.

    `label` is what is in the foreground: speech, music, effect or silence. `scores` says how
    likely each class is to be present at all. `mode` is the steady class for an equaliser.
    `tags` and `tag_scores` are None unless the stream has a tagger.
    """

    __slots__ = ("end", "label", "mode", "scores", "start", "tag_scores", "tags")

    def __init__(
        self, start: float, end: float, label: str, scores: dict[str, float], mode: str
    ) -> None:
        self.start, self.end = start, end
        self.label, self.scores, self.mode = label, scores, mode
        self.tags: list[str] | None = None
        self.tag_scores: dict[str, float] | None = None

    def as_dict(self) -> dict[str, object]:
        names = ("start", "end", "label", "scores", "mode", "tags", "tag_scores")
        return {name: value for name in names if (value := getattr(self, name)) is not None}


class Tags(Record):
    """What a tagger heard from `start` to `end`: each tag's score, and those over its threshold."""

    __slots__ = ("end", "scores", "start", "tags")

    def __init__(self, start: float, end: float, tags: list[str], scores: dict[str, float]) -> None:
        self.start, self.end, self.tags, self.scores = start, end, tags, scores

    def as_dict(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("start", "end", "tags", "scores")}


def over_thresholds(scores: dict[str, float], thresholds: dict[str, float]) -> list[str]:
    return [name for name, score in scores.items() if score > thresholds[name]]


def read_decision(results: memoryview, index: int = 0) -> Decision:
    start, end, label, mode, speech, music, effect = _unpack(results, index * _RESULT_BYTES)
    scores = {"speech": speech, "music": music, "effect": effect}
    return Decision(start, end, LABELS[label], scores, LABELS[mode])
