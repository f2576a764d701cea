"""A limiter of true peaks, which looks ahead by the equaliser's latency.

Of the four blocks of latency, the newest two are searched for peaks between the samples. The gain
that a peak needs is held for four blocks, and smoothed over three, so it falls along an S and is
there in time. The oldest block gets it, and is then final.
"""

from __future__ import annotations

import numpy as np

from edge.kernels.cascade import BLOCK_FLOATS, BLOCK_FRAMES
from edge.kernels.pairs import frame_numbers, pair_of, shaped_of
from edge.kernels.simd.memory import Pointer, Record, inlined_kernel, kernel, never_inline, real
from edge.kernels.simd.vector import (
    largest,
    load_block,
    load_two_blocks,
    magnitudes,
    raise_peaks,
    splat,
    splat_block,
    store,
)
from edge.native.abi import BLOCK_LANES

_CEILING = 0.885  # -1.06 dBTP, as a gain that moves adds a little to a peak
_RELEASE_SECONDS = 0.15


def _interpolator(fraction: float) -> np.ndarray[tuple[int], np.dtype[np.float64]]:
    """A Kaiser-windowed sinc over a block of samples, for a time that far after its eighth."""
    offsets = np.arange(BLOCK_FRAMES) - (BLOCK_FRAMES // 2 - 1) - fraction
    taps = np.sinc(offsets) * np.i0(4 * np.sqrt(1 - (2 * offsets / BLOCK_FRAMES) ** 2))
    return np.array(taps / taps.sum())


# The taps for a quarter and for three quarters mirror each other, so both follow from the sums
# and the differences of samples that lie equally far from the middle.
_HALF, _QUARTER = _interpolator(0.5), _interpolator(0.25)
_TAPS = tuple(
    (np.float32(half), np.float32((early + late) / 2), np.float32((early - late) / 2))
    for half, early, late in zip(_HALF[: BLOCK_FRAMES // 2], _QUARTER, _QUARTER[::-1], strict=False)
)
# A bend is a second difference. It measures the treble, of which those taps miss the highest.
_MISSED_A_BEND = 0.03
# The most that a peak can exceed the samples: by their size, and by their largest bend.
_QUIET = np.float32(_CEILING / (np.abs(_HALF).sum() + 4 * _MISSED_A_BEND))
_STRAIGHT = np.pad([0.5, 0.5], BLOCK_FRAMES // 2 - 1)
_MOST_A_BEND = float(np.abs((_HALF - _STRAIGHT).cumsum().cumsum()).sum()) + _MISSED_A_BEND


@kernel
def prepare_limiter(state: Record) -> None:
    for index in range(3):
        state.needs[index] = state.limits[index] = 1.0
    state.release = BLOCK_FRAMES / (_RELEASE_SECONDS * real(state.sample_rate))


@inlined_kernel
def _survey(state: Record, start: int, end: int) -> tuple[float, float]:
    """The largest sample and the largest bend among those floats, in any pair."""
    peaks = bends = splat_block(0.0)
    for index in range(state.pair_count):
        shaped = shaped_of(pair_of(state, index))
        for at in range(start, end, BLOCK_FLOATS):
            now, before = load_two_blocks(shaped + at), load_two_blocks(shaped + (at - 2))
            peaks = raise_peaks(peaks, magnitudes(now))
            bend = now + load_two_blocks(shaped + (at - 4)) - before - before
            bends = raise_peaks(bends, magnitudes(bend))
    return largest(peaks), largest(bends)


@kernel
def _peak_between(samples: Pointer) -> float:
    """At four times the rate, around the middle of two blocks."""
    peaks = splat(0.0)
    for at in range(0, BLOCK_FLOATS, BLOCK_LANES):
        first, last = samples + (at + 2), samples + (at + BLOCK_FLOATS)
        half = even = odd = splat_block(0.0)
        for half_tap, even_tap, odd_tap in _TAPS:
            early, late = load_block(first), load_block(last)
            half, even = half + (early + late) * half_tap, even + (early + late) * even_tap
            odd += (early - late) * odd_tap
            first, last = first + 2, last + -2
        peaks = raise_peaks(peaks, magnitudes(half))
        peaks = raise_peaks(peaks, magnitudes(even) + magnitudes(odd))
    peak: float = largest(peaks)
    return peak


@kernel
def _needed_gain(state: Record, at: int, gain: float) -> float:
    """For the block at this float and the one before. Any answer from `gain` up changes nothing."""
    peak, bend = _survey(state, at, at + BLOCK_FLOATS)
    sample_peak = peak
    peak, state.last_peak = max(peak, state.last_peak), peak
    bend, state.last_bend = max(bend, state.last_bend), bend
    if not state.shaping_periods:  # the plain input is only kept from clipping
        return _CEILING / sample_peak if sample_peak > 1 else 1.0
    if peak <= _QUIET:
        return 1.0
    most = peak + _MOST_A_BEND * bend
    if most * gain > _CEILING:
        for index in range(state.pair_count):
            samples = shaped_of(pair_of(state, index)) + (at - BLOCK_FLOATS)
            peak = max(peak, _peak_between(samples))
        most = peak + _MISSED_A_BEND * bend
    return min(_CEILING / most, 1.0)


@kernel
def _limit_block(state: Record, at: int) -> None:
    needs, limits = state.needs, state.limits
    released = min(limits[0] + (1.0001 - limits[0]) * state.release, 1.0)
    needed = _needed_gain(state, at, released)
    newest = min(min(released, needed), min(min(needs[0], needs[1]), needs[2]))
    needs[0], needs[1], needs[2] = needed, needs[0], needs[1]
    limits[0], limits[1], limits[2] = newest, limits[0], limits[1]
    state.is_limiting = min(min(limits[0], limits[1]), limits[2]) < 1
    if state.is_limiting:
        # A quadratic B-spline. No weight is negative, so the smallest gains keep their precision.
        done = (frame_numbers() + 0.5) * (1 / BLOCK_FRAMES)
        left = done * -1.0 + 1.0
        gains = (done * done * limits[0] + left * left * limits[2]) * 0.5
        gains += (done * left + 0.5) * limits[1]
        for index in range(state.pair_count):
            oldest = shaped_of(pair_of(state, index)) + (at - 3 * BLOCK_FLOATS)
            store(oldest, load_two_blocks(oldest) * gains)


@kernel
def _limit_loud(state: Record, start: int, end: int) -> bool:
    """Returns whether it had to go block by block."""
    never_inline()
    if not state.is_limiting:
        peak, bend = _survey(state, start - BLOCK_FLOATS, end)
        if peak + _MOST_A_BEND * bend <= _CEILING or (peak <= 1 and not state.shaping_periods):
            return False
    if not state.is_surveyed:
        state.last_peak, state.last_bend = _survey(state, start - BLOCK_FLOATS, start)
    for at in range(start, end, BLOCK_FLOATS):
        _limit_block(state, at)
    return True


@inlined_kernel
def limit(state: Record, start: int, end: int, peak: float) -> None:
    """Take those new floats of each pair, which have this peak."""
    is_quiet = max(peak, state.last_peak) <= _QUIET and not state.is_limiting  # nearly always
    state.is_surveyed = not is_quiet and _limit_loud(state, start, end)
    if not state.is_surveyed:
        state.last_peak = peak
