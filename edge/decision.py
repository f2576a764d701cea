"""What a stream says about each second."""

from __future__ import annotations

import struct

from edge.abi import LABELS

RESULT = struct.Struct("<2d2i3f4x")  # abi.Result, unpacked in one call
_unpack, _RESULT_BYTES = RESULT.unpack_from, RESULT.size


class Decision:
    """One second, from `start` to `end` in seconds since the stream began.

    `label` is what is in the foreground: speech, music, effect or silence. `scores` says how
    likely each class is to be present at all. `mode` is the steady class for an equaliser.
    """

    __slots__ = ("end", "label", "mode", "scores", "start")

    def __init__(
        self, start: float, end: float, label: str, scores: dict[str, float], mode: str
    ) -> None:
        self.start, self.end = start, end
        self.label, self.scores, self.mode = label, scores, mode

    def as_dict(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("start", "end", "label", "scores", "mode")}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Decision) and self.as_dict() == other.as_dict()

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"Decision({', '.join(f'{k}={v!r}' for k, v in self.as_dict().items())})"


def read_decision(results: memoryview, index: int = 0) -> Decision:
    start, end, label, mode, speech, music, effect = _unpack(results, index * _RESULT_BYTES)
    scores = {"speech": speech, "music": music, "effect": effect}
    return Decision(start, end, LABELS[label], scores, LABELS[mode])
