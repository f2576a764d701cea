"""Choosing the score above which something counts as present."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from edge.arrays import Array
from train.evaluation.confusion import f1_of_counts


def best_threshold(
    truth: Array, scores: Array, candidates: Array | None = None, smoothing: float = 0
) -> float:
    """The one with the best F1; of equal ones, the nearest to a half.

    Without `candidates`, every cut between the scores is tried. Few recordings make a ragged
    curve, which `smoothing` blurs over that many candidates.
    """
    if candidates is None:
        values = np.unique(scores).astype(float)
        candidates = np.concatenate([values[:1] - 1e-6, (values[:-1] + values[1:]) / 2])
    if not truth.any():
        return 0.5
    hits, given = (
        len(side) - np.searchsorted(np.sort(side), candidates, "right")
        for side in (scores[truth], scores)
    )
    f1 = f1_of_counts(hits, given, int(truth.sum()))
    if smoothing:
        f1 = ndimage.gaussian_filter1d(f1, smoothing)
    return float(candidates[np.argmax(f1 - 1e-6 * np.abs(candidates - 0.5))])
