"""The action: each mode's filters, cross-faded, behind a limiter that looks ahead."""

from __future__ import annotations

import ctypes

from edge import abi
from edge.abi import CLASS_COUNT, MAX_FILTERS, SAMPLE_BYTES
from edge.abi import EQUALIZER_LATENCY_FRAMES as LATENCY
from edge.kernels.biquads import SECTION_DOUBLES, design, loudness_gain, run_sections
from edge.kernels.memory import (
    Pointer,
    Record,
    address_of,
    doubles_at,
    equalizer_at,
    filter_at,
    floats_at,
    kernel,
    real,
)
from edge.kernels.pcm import check_format, check_pcm, from_floats, to_floats

_HEAD_BYTES = ctypes.sizeof(abi.EqualizerState)
_FILTER_BYTES = ctypes.sizeof(abi.Filter)
_MODE_DOUBLES = MAX_FILTERS * SECTION_DOUBLES
_MEMORY_DOUBLES = 2 * MAX_FILTERS
_BLOCK_FRAMES = 64
_CEILING = 0.989  # -0.1 dBFS
_RELEASE_SECONDS = 0.15

# After the head, as doubles: [mode] sections, the limiter's recent gains, then for each channel
# [mode] filter memory and its delay line. A block of floats comes last.
_GAINS = _HEAD_BYTES + 8 * CLASS_COUNT * _MODE_DOUBLES
_CHANNELS = _GAINS + 8 * LATENCY
_DELAY = CLASS_COUNT * _MEMORY_DOUBLES
_CHANNEL_DOUBLES = _DELAY + LATENCY


@kernel
def edge_equalizer_size(channels: int) -> int:
    if not 1 <= channels <= abi.MAX_CHANNELS:
        return abi.BAD_CHANNELS
    return _CHANNELS + channels * (8 * _CHANNEL_DOUBLES + 4 * _BLOCK_FRAMES)


@kernel
def _within(value: float, limits: tuple[float, float]) -> bool:
    return limits[0] * (1 - 1e-6 if limits[0] > 0 else 1) <= value <= limits[1]  # float32 rounds


@kernel
def _add_filter(state: Record, wanted: Record, sample_rate: int) -> bool:
    valid = (
        0 <= wanted.mode < CLASS_COUNT
        and 0 <= wanted.type < len(abi.FILTER_TYPES)
        and _within(wanted.hz, abi.FILTER_HZ)
        and _within(wanted.gain_db, abi.FILTER_GAIN_DB)
        and _within(wanted.q, abi.FILTER_Q)
        and state.counts[wanted.mode] < MAX_FILTERS
    )
    if valid:
        at = wanted.mode * _MODE_DOUBLES + state.counts[wanted.mode] * SECTION_DOUBLES
        section = doubles_at(state, _HEAD_BYTES) + at
        design(section, wanted.type, wanted.hz / real(sample_rate), wanted.gain_db, wanted.q)
        state.counts[wanted.mode] += 1
    return bool(valid)


@kernel
def edge_equalizer_init(
    memory: Pointer,
    size: int,
    sample_rate: int,
    channels: int,
    filters: Pointer,
    filter_count: int,
    fade_seconds: float,
) -> int:
    status = check_format(sample_rate, channels)
    if status < 0:
        return status
    if size < edge_equalizer_size(channels):
        return abi.TOO_SMALL
    if (
        address_of(memory) == 0
        or address_of(memory) & 7
        or not _within(fade_seconds, abi.FADE_SECONDS)
    ):
        return abi.BAD_ARGUMENT
    if filter_count < 0 or (filter_count > 0 and address_of(filters) == 0):
        return abi.BAD_ARGUMENT
    for index in range(edge_equalizer_size(channels)):
        memory[index] = 0
    state = equalizer_at(memory, 0)
    for index in range(filter_count):
        if not _add_filter(state, filter_at(filters, index * _FILTER_BYTES), sample_rate):
            return abi.BAD_ARGUMENT
    for mode in range(CLASS_COUNT):
        sections = doubles_at(state, _HEAD_BYTES) + mode * _MODE_DOUBLES
        state.levels[mode] = loudness_gain(sections, state.counts[mode], real(sample_rate))
    state.channels = channels
    state.fade_step = 1 / (fade_seconds * real(sample_rate))
    state.release = 1 / (_RELEASE_SECONDS * real(sample_rate))
    return 0


@kernel
def _fade_toward(state: Record, mode: int) -> None:
    """Move the shares one sample on. What they leave of 1 is the plain input, as at the start."""
    rest = 1 - state.shares[mode]
    kept = max(rest - state.fade_step, 0.0) / rest
    for other in range(CLASS_COUNT):
        state.shares[other] *= kept
    state.shares[mode] = 1 - rest * kept


@kernel
def _limit(state: Record, peak: float) -> float:
    """The gain for the frame that leaves the delay line as one with this peak enters it.

    The cut that a peak needs is held for the whole delay and averaged over it, so the gain ramps
    down and is there in time.
    """
    cuts = doubles_at(state, _GAINS)
    gain: float = 1 - state.cut_sum / LATENCY
    needed = 1 - _CEILING / peak if peak > _CEILING else 0.0
    if needed > 0:
        state.hold = LATENCY
    if state.hold:
        state.hold -= 1
    else:
        state.cut = max(state.cut - (state.cut + 1e-4) * state.release, 0.0)
    state.cut = max(state.cut, needed)
    state.cut_sum += state.cut - cuts[state.cursor]
    cuts[state.cursor] = state.cut
    return gain


@kernel
def _equalize_frame(state: Record, frame: Pointer) -> None:
    peak = 0.0
    for channel in range(state.channels):
        own = doubles_at(state, _CHANNELS) + channel * _CHANNEL_DOUBLES
        mixed = plain = float(frame[channel])
        for mode in range(CLASS_COUNT):
            if state.shares[mode] > 0:  # a preset that returns is faded in over its own transient
                sections = doubles_at(state, _HEAD_BYTES) + mode * _MODE_DOUBLES
                shaped = run_sections(
                    plain, sections, own + mode * _MEMORY_DOUBLES, state.counts[mode]
                )
                mixed += state.shares[mode] * (shaped * state.levels[mode] - plain)
        frame[channel] = own[_DELAY + state.cursor]
        own[_DELAY + state.cursor] = mixed
        peak = max(peak, abs(mixed))
    gain = _limit(state, peak)
    for channel in range(state.channels):
        frame[channel] *= gain
    state.cursor = (state.cursor + 1) & (LATENCY - 1)


@kernel
def _wake(state: Record, mode: int) -> None:
    """Clear what a preset's filters remember of the last time that they ran."""
    for channel in range(state.channels):
        own = doubles_at(state, _CHANNELS) + (channel * _CHANNEL_DOUBLES + mode * _MEMORY_DOUBLES)
        for index in range(_MEMORY_DOUBLES):
            own[index] = 0.0


@kernel
def edge_equalize(
    memory: Pointer, pcm: Pointer, out: Pointer, frames: int, sample_format: int, mode: int
) -> int:
    """`mode` may be `abi.SILENCE`, which holds the filters as they are."""
    state = equalizer_at(memory, 0)
    status = check_pcm(pcm, frames, state.channels, sample_format)
    if status < 0:
        return status
    if not 0 <= mode <= abi.SILENCE or (frames > 0 and address_of(out) == 0):
        return abi.BAD_ARGUMENT
    if mode != abi.SILENCE and state.shares[mode] == 0:
        _wake(state, mode)
    block = floats_at(state, _CHANNELS + 8 * state.channels * _CHANNEL_DOUBLES)
    for first in range(0, frames, _BLOCK_FRAMES):
        count = min(_BLOCK_FRAMES, frames - first)
        at = first * state.channels * SAMPLE_BYTES[sample_format]
        to_floats(block, pcm + at, count * state.channels, sample_format)
        for frame in range(count):
            if mode != abi.SILENCE and state.shares[mode] < 1:
                _fade_toward(state, mode)
            _equalize_frame(state, block + frame * state.channels)
        from_floats(out + at, block, count * state.channels, sample_format)
    return 0
