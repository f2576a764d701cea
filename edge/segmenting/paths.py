"""The best run of states through a table of scores (Viterbi), with a least length for each."""

from __future__ import annotations

import numpy as np

from edge.arrays import Array

_ROWS_AT_A_TIME = 1_024  # Python's own floats are quick to step through, but large


def best_runs(scores: Array, penalty: float, least: int) -> list[tuple[int, int]]:
    """(first row, state) for each run. `scores` is [row, state], and a change costs `penalty`.

    Each run has `least` rows or more, unless the whole table has fewer.
    """
    rows, count = scores.shape
    least = max(min(least, rows), 1)
    sums = np.zeros((rows + 1, count))
    np.cumsum(scores, axis=0, dtype=float, out=sums[1:])
    # A path that ends at row r in state s scores sums[r, s] plus what it held at that run's start.
    held, starts = [0.0] * count, [0] * count
    best, best_start, best_state = np.zeros(rows + 1), *np.zeros((2, rows + 1), np.int32)
    for first in range(least, rows + 1, _ROWS_AT_A_TIME):
        ends = range(first, min(first + _ROWS_AT_A_TIME, rows + 1))
        now, then = (sums[ends.start - by : ends.stop - by].tolist() for by in (0, least))
        for end, at_end, at_start in zip(ends, now, then, strict=True):
            if (start := end - least) >= least:
                before = best.item(start) - penalty
                for state in range(count):
                    if before - at_start[state] > held[state]:
                        held[state], starts[state] = before - at_start[state], start
            totals = [a + b for a, b in zip(held, at_end, strict=True)]
            state = totals.index(max(totals))
            best[end], best_start[end], best_state[end] = totals[state], starts[state], state
    runs, end = list[tuple[int, int]](), rows
    while end:
        runs.append((best_start.item(end), best_state.item(end)))
        end = runs[-1][0]
    return runs[::-1]
