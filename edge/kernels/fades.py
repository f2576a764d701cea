"""How much of each preset is heard.

A preset's weight is the strength, times its mode's share, times its bank's share. Two banks are
heard only while new presets fade in. What the weights leave of 1 is the plain input.
"""

from __future__ import annotations

from edge.kernels.balance import plan_balance
from edge.kernels.pairs import PERIOD_FRAMES, PRESET_STATE_FLOATS, bank_of, pair_of, states_of
from edge.kernels.simd.memory import Record, inlined_kernel, kernel, never_inline, real
from edge.native import abi
from edge.native.abi import CLASS_COUNT

FLAT, HOLD = abi.SILENCE, -1  # targets, beside the modes
_MENU_FADE_SECONDS = 0.1


@kernel
def prepare_fades(state: Record) -> None:
    state.shares[FLAT] = state.strength = state.wanted_strength = state.bank_share = 1.0
    state.settled_on = HOLD


@kernel
def _fade_toward(state: Record, target: int, step: float) -> None:
    rest = 1 - state.shares[target]
    kept = (rest - step) / rest if rest > step else 0.0
    for other in range(FLAT + 1):
        state.shares[other] *= kept
    state.shares[target] = 1 - rest * kept


@kernel
def _wake(state: Record, preset: int) -> None:
    """A preset that returns starts from silence, and is faded in over its own transient."""
    for index in range(state.filtered_pairs):
        states = states_of(pair_of(state, index), preset)
        for at in range(PRESET_STATE_FLOATS):
            states[at] = 0.0


@kernel
def _weigh_presets(state: Record) -> tuple[float, float]:
    """List the presets whose filters are heard, and return the balance of all: rest and gain."""
    rest = gain = 1.0
    state.heard_count, state.is_fading = 0, 0
    for index in range(abi.BANKS):
        share = state.bank_share if index == state.bank else 0.0
        share += 1 - state.bank_share if index == state.last_bank else 0.0
        for mode in range(CLASS_COUNT):
            preset = index * CLASS_COUNT + mode
            before, weight = state.weights[preset], state.strength * share * state.shares[mode]
            state.weights_before[preset], state.weights[preset] = before, weight
            if before == weight == 0:
                continue
            bank = bank_of(state, index)
            rest += weight * (bank.rests[mode] - 1)
            gain += weight * (bank.gains[mode] - 1)
            state.is_fading |= before != weight
            if bank.cascades[mode]:
                state.heard[state.heard_count] = preset
                state.heard_count += 1
                if before == 0:
                    _wake(state, preset)
    first = state.heard[0]
    is_whole = state.weights_before[first] == state.weights[first] == 1
    state.is_one_preset = state.heard_count == 1 and is_whole and state.filtered_pairs > 0
    return rest, gain


@kernel
def _step_fades(state: Record, target: int) -> tuple[float, float]:
    never_inline()
    step = PERIOD_FRAMES / (_MENU_FADE_SECONDS * real(state.sample_rate))
    lowest, highest = state.strength - step, state.strength + step
    state.strength = min(max(state.wanted_strength, lowest), highest)
    state.bank_share = min(state.bank_share + step, 1.0)
    if target != HOLD:
        fade_frames = bank_of(state, state.bank).fade_frames
        _fade_toward(state, target, PERIOD_FRAMES / fade_frames)
    balance = _weigh_presets(state)
    state.settled_on = target
    state.is_fading |= state.bank_share < 1 or (target != HOLD and state.shares[target] < 1)
    return balance


@inlined_kernel
def plan_period(state: Record, target: int) -> None:
    is_settled = target == state.settled_on and state.strength == state.wanted_strength
    if state.is_fading or not is_settled:
        rest, gain = _step_fades(state, target)
        if rest != state.rest or gain != state.gain:
            state.rest, state.gain, state.is_balance_stale = rest, gain, 1
    state.is_balance_moving = state.is_balance_stale
    if state.is_balance_stale:
        plan_balance(state)
    is_shaping = state.heard_count or state.is_balance_moving or state.is_unbalanced
    # The limiter's search reaches back into the last period.
    state.shaping_periods = 2 if is_shaping else max(state.shaping_periods - 1, 0)


@kernel
def can_change_bank(state: Record) -> bool:
    """Whether the last bank has fallen silent."""
    for mode in range(CLASS_COUNT if state.last_bank != state.bank else 0):
        preset = state.last_bank * CLASS_COUNT + mode
        if state.weights_before[preset] or state.weights[preset]:
            return False
    return bool(state.bank_share == 1)


@kernel
def change_bank(state: Record, index: int, at_once: bool) -> None:
    state.last_bank, state.bank = state.bank, index
    state.bank_share, state.settled_on = 1.0 if at_once else 0.0, HOLD
