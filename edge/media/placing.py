"""Where each channel goes in an encoder that takes only some layouts."""

from __future__ import annotations

from collections.abc import Sequence

import av
import numpy as np

from edge.arrays import Floats
from edge.layouts import MASK_ORDER

_ALIASES = {"RL": "BL", "RR": "BR", "RC": "BC", "MONO": "FC", "DL": "FL", "DR": "FR"}
# Where a channel may go if its own place is missing, and no other channel is there.
_STAND_INS = {
    "SL": ("BL",),
    "SR": ("BR",),
    "BL": ("SL",),
    "BR": ("SR",),
    "BC": ("BL BR", "SL SR"),
}
_WITHOUT_LFE = ("mono", "stereo", "3.0", "quad", "5.0", "6.0", "7.0", "octagonal")


def channel_names(layout: str) -> list[str]:
    return [channel.name for channel in av.AudioLayout(layout).channels]


def without_lfe(channels: int) -> list[str] | None:
    """Places for audio that states none, where a codec would otherwise assume an LFE."""
    return channel_names(_WITHOUT_LFE[channels - 1]) if channels <= len(_WITHOUT_LFE) else None


def _matrix(names: Sequence[str], places: Sequence[str]) -> Floats | None:
    matrix = np.zeros((len(names), len(places)), np.float32)
    free = set(places) - set(names)
    for row, name in zip(matrix, names, strict=True):
        choices = (choice.split() for choice in _STAND_INS.get(name, ()))
        chosen = [name] if name in places else next(filter(free.issuperset, choices), None)
        if chosen is None:
            return None
        free -= set(chosen)
        row[[places.index(place) for place in chosen]] = len(chosen) ** -0.5
    return matrix


def place(names: Sequence[str], layouts: Sequence[str] | None) -> tuple[str, Floats] | None:
    """The first of `layouts` with room for all, and the [channel, place] gains that lead to it.

    Without `layouts`, any in FFmpeg's order will do.
    """
    names = [_ALIASES.get(name, name) for name in names] if len(names) > 1 else ["FC"]
    if len(set(names)) < len(names):
        return None
    if layouts is None:
        known = [name for name in MASK_ORDER if name in names]
        layouts = ["+".join(known + [name for name in names if name not in known])]
    for layout in layouts:
        if (matrix := _matrix(names, channel_names(layout))) is not None:
            return layout, matrix
    return None
