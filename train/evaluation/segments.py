"""Scores `edge segment` on a programme: its labels, its boundaries and how often it changes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from edge.arrays import Array
from edge.media.decode import AudioFile, open_audio, reading
from edge.model import Model
from edge.native.abi import LABELS
from edge.segmenting.timeline import Timeline
from edge.spans import DEFAULT_MIN_SECONDS, Segment
from train.evaluation.genre import Second, Truth

# A table changes only on whole seconds, which would flatter any method that steps by them.
CUT_SECONDS = 0.37


class _Cut:
    """A recording without its start."""

    def __init__(self, audio: AudioFile, seconds: float) -> None:
        self.sample_rate, self.channels = audio.sample_rate, audio.channels
        self.layout, self._audio, self._seconds = audio.layout, audio, seconds

    def chunks(self) -> Iterator[Array]:
        left = round(self._seconds * self.sample_rate)
        for chunk in self._audio.chunks():
            yield chunk[left:]
            left = max(left - len(chunk), 0)


def _labels_at(times: Array, found: Sequence[Segment]) -> Array:
    """The code of the label that covers each time, or -1."""
    codes = np.full(len(times), -1)
    for start, end, label in found:
        codes[slice(*np.searchsorted(times, (start, end)))] = LABELS.index(label)
    return codes


def segment_figures(
    seconds: Sequence[Second], found: Sequence[Segment], music: Sequence[Segment], cut: float = 0.0
) -> dict[str, float | None]:
    """`found` runs end to end, and `music` is where there is any. Both start `cut` seconds in.

    Second k is judged at k + 0.5 s, and a true change by the nearest change that was found.
    """
    scored = [second for second in seconds if second.scored]
    truth = Truth(
        np.array([LABELS.index(second.label) for second in scored]),
        np.array([-1 if s.music_present is None else s.music_present for s in scored], int),
    )
    times = np.clip([second.index + 0.5 - cut for second in scored], 0, found[-1].end - 1e-6)
    true = [b.index - cut for a, b in pairwise(seconds) if a.label != b.label]
    first, last = seconds[0].index - cut, seconds[-1].index + 1 - cut
    changes = np.array([part.start for part in found[1:] if first < part.start < last])
    # With no change found, the nearest boundaries are the programme's own ends.
    errors = [
        np.abs((changes if len(changes) else [first, last]) - np.array(t)).min() for t in true
    ]
    return {
        "segments_balanced_accuracy": truth.confusion(_labels_at(times, found)).balanced_accuracy,
        "segments_music_f1": truth.music_f1(_labels_at(times, music) >= 0),
        "segments_median_boundary_error_seconds": float(np.median(errors)) if true else None,
        "segments_changes_for_each_true_one": len(changes) / len(true) if true else None,
    }


def score_segments(
    model: Model, path: Path, seconds: Sequence[Second], cut: float = CUT_SECONDS
) -> dict[str, float | None]:
    with reading(path), open_audio(path) as audio:
        timeline = Timeline(_Cut(audio, cut), model, DEFAULT_MIN_SECONDS)
    found = timeline.segments()
    return segment_figures(seconds, found, timeline.spans("music"), cut) if found else {}
