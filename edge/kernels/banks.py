"""A caller's `edge_presets` → a bank: the three presets as an equaliser runs them."""

from __future__ import annotations

import ctypes

import numpy as np

from edge.kernels.biquads import SECTION_DOUBLES, design, design_gain, from_decibels, loudness_gain
from edge.kernels.cascade import MATRIX_FLOATS, SECTIONS, prepare_cascade
from edge.kernels.simd.memory import (
    POINTER_BYTES,
    Pointer,
    Record,
    balance_at,
    bytes_at,
    doubles_at,
    filter_at,
    floats_at,
    is_aligned,
    kernel,
    pointer_at,
    quotient,
    real,
    settings_at,
    stack_room,
)
from edge.native import abi
from edge.native.abi import CLASS_COUNT, MAX_FILTERS

CASCADES = -(-MAX_FILTERS // SECTIONS)  # the most in one preset
_HEAD_BYTES = -(-ctypes.sizeof(abi.Bank) // 64) * 64
BANK_BYTES = _HEAD_BYTES + 4 * CLASS_COUNT * CASCADES * MATRIX_FLOATS
PRESETS_BYTES = POINTER_BYTES + ctypes.sizeof(abi.PresetSettings)
_FILTER_BYTES, _BALANCE_BYTES = ctypes.sizeof(abi.Filter), ctypes.sizeof(abi.Balance)
_BALANCES = POINTER_BYTES + abi.PresetSettings.balances.offset
_scratch = stack_room(8 * CASCADES * SECTIONS * SECTION_DOUBLES)


@kernel
def _within(value: float, limits: tuple[float, float]) -> bool:
    return limits[0] * (1 - 1e-6 if limits[0] > 0 else 1) <= value <= limits[1]  # float32 rounds


@kernel
def _filter(presets: Pointer, index: int) -> Record:
    return filter_at(pointer_at(presets, 0), index * _FILTER_BYTES)


@kernel
def _balance(presets: Pointer, mode: int) -> Record:
    return balance_at(presets, _BALANCES + mode * _BALANCE_BYTES)


@kernel
def _is_valid_filter(wanted: Record) -> bool:
    return bool(
        0 <= wanted.mode < CLASS_COUNT
        and 0 <= wanted.type < len(abi.FILTER_TYPES)
        and _within(wanted.hz, abi.FILTER_HZ)
        and _within(wanted.gain_db, abi.GAIN_DB)
        and _within(wanted.q, abi.FILTER_Q)
    )


@kernel
def are_valid_presets(presets: Pointer) -> bool:
    if not is_aligned(presets, POINTER_BYTES):
        return False
    settings = settings_at(presets, POINTER_BYTES)
    valid = (
        0 <= settings.filter_count <= CLASS_COUNT * MAX_FILTERS
        and (settings.filter_count == 0 or is_aligned(pointer_at(presets, 0), 4))
        and _within(settings.fade_seconds, abi.FADE_SECONDS)
        and 0 <= settings.follow_speech <= 1
    )
    for mode in range(CLASS_COUNT):
        count, balance = 0, _balance(presets, mode)
        for index in range(settings.filter_count if valid else 0):
            valid = valid and _is_valid_filter(_filter(presets, index))
            count += _filter(presets, index).mode == mode
        valid = (
            valid
            and count <= MAX_FILTERS
            and _within(balance.centre_gain_db, abi.CENTRE_GAIN_DB)
            and _within(balance.width_change, abi.WIDTH_CHANGE)
            and _within(balance.gain_db, abi.GAIN_DB)
        )
    return bool(valid)


@kernel
def matrices_of(bank: Record, mode: int) -> Pointer:
    return floats_at(bank, _HEAD_BYTES) + mode * CASCADES * MATRIX_FLOATS


@kernel
def _design_filters(bank: Record, presets: Pointer, mode: int, sample_rate: float) -> None:
    sections, count = doubles_at(_scratch(), 0), 0
    for index in range(CASCADES * SECTIONS):
        design_gain(sections + index * SECTION_DOUBLES, 1.0)
    for index in range(settings_at(presets, POINTER_BYTES).filter_count):
        wanted = _filter(presets, index)
        if wanted.mode == mode:
            section, gain_db = sections + count * SECTION_DOUBLES, np.float64(wanted.gain_db)
            design(section, wanted.type, wanted.hz / sample_rate, gain_db, wanted.q)
            count += 1
    cascades = bank.cascades[mode] = quotient(count + SECTIONS - 1, SECTIONS)
    for index in range(cascades):
        gain = loudness_gain(sections, count, sample_rate) if index == cascades - 1 else 1.0
        first = sections + index * SECTIONS * SECTION_DOUBLES
        prepare_cascade(matrices_of(bank, mode) + index * MATRIX_FLOATS, first, gain)


@kernel
def design_bank(bank: Record, presets: Pointer, sample_rate: int, focus: int) -> None:
    """For valid presets. `focus` says where this layout has its dialogue."""
    settings = settings_at(bytes_at(presets, 0), POINTER_BYTES)
    bank.fade_frames = settings.fade_seconds * real(sample_rate)
    bank.follow_speech = settings.follow_speech
    for mode in range(CLASS_COUNT):
        _design_filters(bank, presets, mode, real(sample_rate))
        balance = _balance(presets, mode)
        bank.gains[mode], bank.rests[mode] = from_decibels(np.float64(balance.gain_db)), 1.0
        if focus == abi.IN_CENTRE:
            bank.rests[mode] = from_decibels(-np.float64(balance.centre_gain_db))
        elif focus == abi.IN_MID:
            bank.rests[mode] = 1 + balance.width_change
