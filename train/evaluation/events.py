"""How often a tag starts in audio that has none of it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge.system.messages import printable

COOLDOWN_SECONDS = 10


def count_events(present: NDArray[np.bool_], cooldown: int = COOLDOWN_SECONDS) -> NDArray[np.int64]:
    """[result, tag] → how often each tag starts, first or after `cooldown` results without it."""
    places = (np.flatnonzero(column) for column in present.T)
    return np.array([np.sum(np.diff(at, prepend=-cooldown - 1) > cooldown) for at in places])


@dataclass(frozen=True)
class FalseEvents:
    name: str
    hours: float
    false_events_an_hour: dict[str, float]

    def show(self) -> None:
        print(f"{printable(self.name)}: false events an hour, over {self.hours:.2f} hours")
        for tag, rate in self.false_events_an_hour.items():
            print(f"  {printable(tag)}: {rate:.1f}")
