"""The focus against the rest: the centre against other channels, or the mid against the side.

What that does to loudness depends on how the sound is spread, so the focus's share of the energy
is followed, slowly, and the whole is scaled to keep the sum.
"""

from __future__ import annotations

import numpy as np

from edge.kernels.cascade import BLOCK_FLOATS
from edge.kernels.pairs import PERIOD_FLOATS, PERIOD_FRAMES, pair_of, progress, shaped_of
from edge.kernels.pcm import role_of
from edge.kernels.simd.maths import double_root
from edge.kernels.simd.memory import (
    Pointer,
    Record,
    floats_at,
    inlined_kernel,
    kernel,
    never_inline,
    real,
)
from edge.kernels.simd.vector import (
    Vector,
    first_block,
    largest,
    load_block,
    load_two_blocks,
    magnitudes,
    raise_peaks,
    ready,
    repeated_pair,
    splat,
    splat_two_blocks,
    store,
    swap_pairs,
    total,
)
from edge.native import abi
from edge.native.abi import BLOCK_LANES

_LOUDNESS_WEIGHTS = (1.0, 1.0, 1.0, 0.0, 1.41)  # by role, from ITU-R BS.1770
_TYPICAL_SHARE = 0.75
_ENERGY_SECONDS, _SHARE_SECONDS = 3.0, 0.3
_PROBED_PERIODS, _FOLLOWED_PERIODS = 2, 4  # one in so many
_SILENT_ENERGY = 2 * BLOCK_LANES * 1e-7  # two probes at -70 dBFS
_ABSURD_ENERGY = 1e30  # from filters that boost until its square would overflow
_MOST_MAKE_UP = 4.0
_SMALLEST_CHANGE = 0.025  # of power: 0.1 dB. Gains that stand still are cheaper to apply
_OWN, _OTHER = abi.Pair.own.offset, abi.Pair.other.offset
_OWN_BEFORE, _OTHER_BEFORE = abi.Pair.own_before.offset, abi.Pair.other_before.offset
_WEIGHTS, _IN_FOCUS = abi.Pair.weights.offset, abi.Pair.in_focus.offset


@kernel
def prepare_balance(state: Record, roles: Pointer) -> None:
    state.focus_share, state.rest, state.gain, state.make_up = _TYPICAL_SHARE, 1.0, 1.0, 1.0
    seconds = _FOLLOWED_PERIODS * PERIOD_FRAMES / real(state.sample_rate)
    state.energy_step, state.share_step = seconds / _ENERGY_SECONDS, seconds / _SHARE_SECONDS
    for slot in range(2 * state.pair_count):
        pair, side = pair_of(state, slot >> 1), slot & 1
        pair.own[side] = 1.0
        if pair.channels[side] >= 0:
            role = role_of(roles, pair.channels[side], state.channels)
            pair.weights[side] = _LOUDNESS_WEIGHTS[role]
            pair.in_focus[side] = state.focus != abi.IN_CENTRE or role == abi.CENTRE
    if state.focus == abi.IN_MID:  # the mid of each is half itself and half the other
        first = pair_of(state, 0)
        first.in_focus[0] = first.in_focus[1] = first.crossed = 0.5


@inlined_kernel
def _probe(state: Record, pair: Record, source: Pointer) -> None:
    """Add the energy of a few frames."""
    frames = load_block(source)
    weighted = frames * first_block(repeated_pair(floats_at(pair, _WEIGHTS)))
    own = frames * first_block(repeated_pair(floats_at(pair, _IN_FOCUS)))
    state.probed_focus += total(weighted * (own + swap_pairs(frames) * pair.crossed))
    state.probed += total(weighted * frames)


@inlined_kernel
def _power_gain(state: Record) -> float:
    """Of the balance, before it is made up."""
    power: float = 1 + (1 - state.focus_share) * (state.rest * state.rest - 1)
    return max(power, _MOST_MAKE_UP**-2)


@inlined_kernel
def follow_focus(state: Record) -> None:
    """At the end of a period."""
    state.periods = (state.periods + 1) & (_FOLLOWED_PERIODS - 1)
    if state.periods:
        return
    focus, energy = state.probed_focus, state.probed
    state.probed_focus = state.probed = 0.0
    if _SILENT_ENERGY < energy < _ABSURD_ENERGY:
        state.focus_energy += (focus - state.focus_energy) * state.energy_step
        state.energy += (energy - state.energy) * state.energy_step
        share = min(max(state.focus_energy / state.energy, np.float32(1e-6)), np.float32(1))
        state.focus_share += (share - state.focus_share) * state.share_step
        error = _power_gain(state) * state.make_up * state.make_up - 1
        state.is_balance_stale |= abs(error) > _SMALLEST_CHANGE


@kernel
def plan_balance(state: Record) -> None:
    """Set the gains that this period ends with."""
    never_inline()
    rest, gain = state.rest, state.gain
    state.make_up, state.is_balance_stale = 1 / double_root(_power_gain(state)), 0
    state.is_unbalanced = rest != 1 or gain != 1
    for slot in range(2 * state.pair_count):
        pair, side = pair_of(state, slot >> 1), slot & 1
        pair.own_before[side], pair.other_before[side] = pair.own[side], pair.other[side]
        pair.own[side] = gain
        if slot >> 1 < state.filtered_pairs:
            pair.own[side] *= state.make_up * (rest + (1 - rest) * pair.in_focus[side])
            pair.other[side] = gain * state.make_up * (1 - rest) * pair.crossed


@kernel
def _between(pair: Record, before: int, after: int, share: Vector) -> Vector:
    start = repeated_pair(floats_at(pair, before))
    return start + (repeated_pair(floats_at(pair, after)) - start) * share


@kernel
def _move_balance(pair: Record, source: Pointer, start: int, end: int) -> float:
    never_inline()
    out, peaks = shaped_of(pair), splat(0.0)
    for at in range(start, end, BLOCK_FLOATS):
        block, share = load_two_blocks(source + at), progress(at)
        own = block * _between(pair, _OWN_BEFORE, _OWN, share)
        other = _between(pair, _OTHER_BEFORE, _OTHER, share)
        block = own + swap_pairs(block) * other
        store(out + at, block)
        peaks = raise_peaks(peaks, magnitudes(block))
    peak: float = largest(peaks)
    return peak


@inlined_kernel
def apply_balance(state: Record, pair: Record, source: Pointer, start: int, end: int) -> float:
    """Write those floats of the pair's shaped audio, and return their peak."""
    if end == PERIOD_FLOATS and state.periods & (_PROBED_PERIODS - 1):
        _probe(state, pair, source + (PERIOD_FLOATS - BLOCK_LANES))
    if state.is_balance_moving:
        return _move_balance(pair, source, start, end)
    out, peaks = shaped_of(pair), splat_two_blocks(0.0)
    own, other = repeated_pair(floats_at(pair, _OWN)), repeated_pair(floats_at(pair, _OTHER))
    for at in range(start, end, BLOCK_FLOATS):
        block = load_two_blocks(source + at)
        swapped, block = ready((swap_pairs(block), block * own))
        block = ready(block + swapped * other)
        store(out + at, block)
        peaks = raise_peaks(peaks, magnitudes(block))
    peak: float = largest(peaks)
    return peak
