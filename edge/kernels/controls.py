"""What any thread may ask of a processor while it runs, and how the audio thread takes it up.

Each setting is one word, written and read whole. Presets pass through a mailbox, which holds the
number of the one bank that the audio thread is not using.
"""

from __future__ import annotations

from edge.kernels.banks import are_valid_presets, design_bank
from edge.kernels.fades import can_change_bank, change_bank
from edge.kernels.pairs import bank_of
from edge.kernels.simd.atomics import exchange, load_shared, replace_if, store_shared
from edge.kernels.simd.memory import (
    Pointer,
    Record,
    equalizer_at,
    floats_at,
    holds,
    integers_at,
    kernel,
    narrow,
    processor_at,
    state_at,
)
from edge.native import abi
from edge.native.abi import Processor

_STRENGTH, _HOLD = Processor.strength.offset, Processor.hold_seconds.offset
_BYPASS, _FIXED_MODE = Processor.bypass.offset, Processor.fixed_mode.offset
_RESTART, _MAILBOX = Processor.restart.offset, Processor.mailbox.offset
_MODE, _PRESET = Processor.mode.offset, Processor.preset.offset
_NEW, _BEING_WRITTEN = 4, -1  # in the mailbox: added to a bank's number, and in its place
_ALL_BANKS = sum(range(abi.BANKS))


@kernel
def prepare_controls(processor: Record) -> None:
    processor.strength, processor.hold_seconds = 1.0, abi.DEFAULT_HOLD_SECONDS
    processor.fixed_mode, processor.mailbox = abi.AUTOMATIC, 1
    processor.mode = processor.preset = abi.SILENCE


@kernel
def _set_float(memory: Pointer, offset: int, value: float, highest: float) -> int:
    if not holds(memory, abi.PROCESSOR) or not 0 <= value <= highest:
        return abi.BAD_ARGUMENT
    store_shared(floats_at(memory, offset), value)
    return 0


@kernel
def _set_integer(memory: Pointer, offset: int, value: int, lowest: int, highest: int) -> int:
    if not holds(memory, abi.PROCESSOR) or not lowest <= value <= highest:
        return abi.BAD_ARGUMENT
    store_shared(integers_at(memory, offset), narrow(value))
    return 0


@kernel
def _get_integer(memory: Pointer, offset: int) -> int:
    if not holds(memory, abi.PROCESSOR):
        return abi.BAD_ARGUMENT
    return int(load_shared(integers_at(memory, offset)))


@kernel
def edge_processor_set_strength(memory: Pointer, strength: float) -> int:
    return _set_float(memory, _STRENGTH, strength, 1.0)


@kernel
def edge_processor_set_hold(memory: Pointer, hold_seconds: float) -> int:
    return _set_float(memory, _HOLD, hold_seconds, abi.MAX_HOLD_SECONDS)


@kernel
def edge_processor_set_bypass(memory: Pointer, bypass: int) -> int:
    return _set_integer(memory, _BYPASS, bypass, 0, 1)


@kernel
def edge_processor_set_mode(memory: Pointer, mode: int) -> int:
    return _set_integer(memory, _FIXED_MODE, mode, abi.AUTOMATIC, abi.CLASS_COUNT - 1)


@kernel
def edge_processor_restart(memory: Pointer) -> int:
    return _set_integer(memory, _RESTART, 1, 1, 1)


@kernel
def edge_processor_mode(memory: Pointer) -> int:
    return _get_integer(memory, _MODE)


@kernel
def edge_processor_preset(memory: Pointer) -> int:
    return _get_integer(memory, _PRESET)


@kernel
def edge_processor_set_presets(memory: Pointer, presets: Pointer) -> int:
    """Presets that are still waiting in the mailbox are replaced."""
    if not holds(memory, abi.PROCESSOR) or not are_valid_presets(presets):
        return abi.BAD_ARGUMENT
    mailbox = integers_at(memory, _MAILBOX)
    taken = exchange(mailbox, narrow(_BEING_WRITTEN))
    if taken == _BEING_WRITTEN:
        return abi.BUSY
    equalizer, index = equalizer_at(memory, processor_at(memory, 0).equalizer), taken & ~_NEW
    design_bank(bank_of(equalizer, index), presets, equalizer.sample_rate, equalizer.focus)
    exchange(mailbox, narrow(index | _NEW))
    return 0


@kernel
def take_controls(processor: Record) -> bool:
    """Returns whether to restart. What was set before the first frame needs no fade."""
    equalizer = equalizer_at(processor, processor.equalizer)
    state_at(processor, processor.stream).hold_seconds = load_shared(floats_at(processor, _HOLD))
    bypass = load_shared(integers_at(processor, _BYPASS))
    equalizer.wanted_strength = 0.0 if bypass else load_shared(floats_at(processor, _STRENGTH))
    if not processor.has_started:
        equalizer.strength = equalizer.wanted_strength
    restart = integers_at(processor, _RESTART)
    return bool(load_shared(restart) and exchange(restart, narrow(0)))


@kernel
def _take_presets(processor: Record, equalizer: Record) -> None:
    mailbox = integers_at(processor, _MAILBOX)
    waiting = load_shared(mailbox)
    if waiting >= _NEW and can_change_bank(equalizer):
        index = waiting - _NEW
        if replace_if(mailbox, waiting, narrow(_ALL_BANKS - index - equalizer.bank)):
            change_bank(equalizer, index, not processor.has_started)


@kernel
def choose_preset(processor: Record) -> int:
    """And tell the other threads. `abi.SILENCE` is flat."""
    stream = state_at(processor, processor.stream)
    equalizer = equalizer_at(processor, processor.equalizer)
    _take_presets(processor, equalizer)
    preset = mode = stream.mode if stream.has_mode else abi.SILENCE
    fixed = load_shared(integers_at(processor, _FIXED_MODE))
    if fixed != abi.AUTOMATIC:
        preset = fixed
    elif processor.has_speech and bank_of(equalizer, equalizer.bank).follow_speech:
        preset = abi.SPEECH
    store_shared(integers_at(processor, _MODE), narrow(mode))
    store_shared(integers_at(processor, _PRESET), narrow(preset))
    return int(preset)
