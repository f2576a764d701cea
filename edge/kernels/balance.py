"""The focus against the rest: the centre against other channels, or the mid against the side.

What that does to loudness depends on how the sound is spread, so the focus's share of the energy
is followed, slowly, and the whole is scaled to keep the sum.
"""

from __future__ import annotations

import numpy as np

from edge.kernels.cascade import BLOCK_FLOATS
from edge.kernels.pairs import PERIOD_FLOATS, PERIOD_FRAMES, pair_of, plain_of, progress, shaped_of
from edge.kernels.pcm import role_of
from edge.kernels.simd.maths import double_root
from edge.kernels.simd.memory import Pointer, Record, floats_at, kernel, real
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
    splat_block,
    splat_two_blocks,
    store,
    swap_pairs,
    total,
)
from edge.native import abi
from edge.native.abi import BLOCK_LANES

_SURROUND_WEIGHT = 1.41  # in the loudness of ITU-R BS.1770
_TYPICAL_SHARE = 0.75
_ENERGY_SECONDS, _SHARE_SECONDS = 3.0, 0.3
_SILENT_ENERGY = np.float32(BLOCK_LANES * 1e-7)  # -70 dBFS
_MOST_MAKE_UP = 4.0
_SMALLEST_CHANGE = 0.01  # 0.09 dB. Gains that stand still are cheaper to apply
_OWN, _OTHER = abi.Pair.own.offset, abi.Pair.other.offset
_OWN_BEFORE, _OTHER_BEFORE = abi.Pair.own_before.offset, abi.Pair.other_before.offset
_WEIGHTS, _IN_FOCUS = abi.Pair.weights.offset, abi.Pair.in_focus.offset


@kernel
def prepare_balance(state: Record, roles: Pointer) -> None:
    state.focus_share, state.rest, state.gain, state.make_up = _TYPICAL_SHARE, 1.0, 1.0, 1.0
    seconds = PERIOD_FRAMES / real(state.sample_rate)
    state.energy_step, state.share_step = seconds / _ENERGY_SECONDS, seconds / _SHARE_SECONDS
    for slot in range(2 * state.pair_count):
        pair, side = pair_of(state, slot >> 1), slot & 1
        pair.own[side] = 1.0
        if pair.channels[side] >= 0:
            role = role_of(roles, np.int64(pair.channels[side]), np.int64(state.channels))
            pair.weights[side] = _SURROUND_WEIGHT if role == abi.SURROUND else 1.0
            pair.in_focus[side] = state.focus != abi.IN_CENTRE or role == abi.CENTRE
    if state.focus == abi.IN_MID:  # the mid of each is half itself and half the other
        first = pair_of(state, np.int64(0))
        first.in_focus[0] = first.in_focus[1] = first.crossed = 0.5


@kernel
def follow_focus(state: Record) -> None:
    """At the end of a period, by its last few frames."""
    focuses = energies = splat_block(0.0)
    for index in range(state.filtered_pairs):
        pair = pair_of(state, np.int64(index))
        frames = load_block(plain_of(pair) + (PERIOD_FLOATS - BLOCK_LANES))
        weighted = frames * first_block(repeated_pair(floats_at(pair, _WEIGHTS)))
        own = frames * first_block(repeated_pair(floats_at(pair, _IN_FOCUS)))
        focuses += weighted * (own + swap_pairs(frames) * pair.crossed)
        energies += weighted * frames
    focus, energy = total(focuses), total(energies)
    if energy > _SILENT_ENERGY:
        state.focus_energy += (focus - state.focus_energy) * state.energy_step
        state.energy += (energy - state.energy) * state.energy_step
        share = min(max(state.focus_energy / state.energy, np.float32(1e-6)), np.float32(1))
        state.focus_share += (share - state.focus_share) * state.share_step


@kernel
def plan_balance(state: Record, rest: float, gain: float) -> None:
    """Set the gains that this period ends with. `rest` is against the focus."""
    power = 1 + (1 - state.focus_share) * (rest * rest - 1)
    is_kept = abs(power * state.make_up * state.make_up - 1) < 2 * _SMALLEST_CHANGE
    is_kept = is_kept or (state.make_up == _MOST_MAKE_UP and power * _MOST_MAKE_UP**2 < 1)
    state.is_balance_moving = not is_kept or rest != state.rest or gain != state.gain
    if not state.is_balance_moving:
        return
    state.rest, state.gain = rest, gain
    state.make_up = min(1 / double_root(power), _MOST_MAKE_UP)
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
def apply_balance(pair: Record, source: Pointer, start: int, end: int, is_moving: int) -> float:
    """Write those floats of the pair's shaped audio, and return their peak."""
    out, peaks = shaped_of(pair), splat_two_blocks(0.0)
    if is_moving:
        for at in range(start, end, BLOCK_FLOATS):
            block, share = load_two_blocks(source + at), progress(at)
            own = block * _between(pair, np.int64(_OWN_BEFORE), np.int64(_OWN), share)
            other = _between(pair, np.int64(_OTHER_BEFORE), np.int64(_OTHER), share)
            block = own + swap_pairs(block) * other
            store(out + at, block)
            peaks = raise_peaks(peaks, magnitudes(block))
    else:
        own, other = repeated_pair(floats_at(pair, _OWN)), repeated_pair(floats_at(pair, _OTHER))
        for at in range(start, end, BLOCK_FLOATS):
            block = load_two_blocks(source + at)
            swapped, block = ready((swap_pairs(block), block * own))
            block = ready(block + swapped * other)
            store(out + at, block)
            peaks = raise_peaks(peaks, magnitudes(block))
    peak: float = largest(peaks)
    return peak
