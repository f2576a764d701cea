"""What is said of a whole recording."""

from __future__ import annotations

from edge.native.abi import LABELS
from edge.results import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

DEFAULT_MIN_SECONDS = 1.0
OVERLAPPING = ("speech", "music")
SHARES = (*LABELS, "speech_over_music")


class Segment(Record):
    """One `label`, from `start` to `end` in seconds. It unpacks as (start, end, label)."""

    __slots__ = ("end", "label", "start")

    def __init__(self, start: float, end: float, label: str) -> None:
        self.start, self.end, self.label = start, end, label

    def __iter__(self) -> Iterator[Any]:
        return iter((self.start, self.end, self.label))

    def as_dict(self) -> dict[str, object]:
        return {"start": self.start, "end": self.end, "label": self.label}
