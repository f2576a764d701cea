"""The action: each mode's filters, cross-faded, behind a limiter that looks ahead."""

from __future__ import annotations

import ctypes

from edge.kernels.biquads import (
    SECTION_DOUBLES,
    SECTIONS_AT_ONCE,
    design,
    loudness_gain,
    run_sections,
)
from edge.kernels.pcm import check_format, check_pcm, from_floats, to_floats
from edge.kernels.simd.memory import (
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
from edge.native import abi
from edge.native.abi import CLASS_COUNT, MAX_FILTERS, SAMPLE_BYTES
from edge.native.abi import EQUALIZER_LATENCY_FRAMES as LATENCY

_HEAD_BYTES = ctypes.sizeof(abi.EqualizerState)
_FILTER_BYTES = ctypes.sizeof(abi.Filter)
_SECTIONS = -(-MAX_FILTERS // SECTIONS_AT_ONCE) * SECTIONS_AT_ONCE
_MODE_DOUBLES = _SECTIONS * SECTION_DOUBLES
_MEMORY_DOUBLES = 2 * _SECTIONS
_BLOCK_FRAMES = LATENCY  # so that a block never wraps around the delay lines
_CEILING = 0.989  # -0.1 dBFS
_RELEASE_SECONDS = 0.15

# After the head, as doubles: [mode] sections, the limiter's recent gains, a block's [mode] shares,
# peaks and signals, then for each channel [mode] filter memory and its delay line. A block of
# floats comes last.
_GAINS = _HEAD_BYTES + 8 * CLASS_COUNT * _MODE_DOUBLES
_SHARES = _GAINS + 8 * LATENCY
_PEAKS, _PLAIN, _SHAPED, _CHANNELS = (
    _SHARES + 8 * _BLOCK_FRAMES * (CLASS_COUNT + at) for at in range(4)
)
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
    for index in range(CLASS_COUNT * _SECTIONS):
        doubles_at(state, _HEAD_BYTES)[index * SECTION_DOUBLES] = 1.0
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
def _limit(state: Record, peak: float, cursor: int) -> float:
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
    state.cut_sum += state.cut - cuts[cursor]
    cuts[cursor] = state.cut
    return gain


@kernel
def _plan_shares(state: Record, mode: int, count: int) -> None:
    shares = doubles_at(state, _SHARES)
    if mode == abi.SILENCE or state.shares[mode] == 1:
        for other in range(CLASS_COUNT):
            share = state.shares[other]
            for frame in range(count):
                shares[other * _BLOCK_FRAMES + frame] = share
        return
    for frame in range(count):
        if state.shares[mode] < 1:
            _fade_toward(state, mode)
        for other in range(CLASS_COUNT):
            shares[other * _BLOCK_FRAMES + frame] = state.shares[other]


@kernel
def _shape_channel(state: Record, block: Pointer, channel: int, count: int) -> None:
    """Put this channel's mix of presets in its delay line, and what leaves that in `block`."""
    own = doubles_at(state, _CHANNELS) + channel * _CHANNEL_DOUBLES
    plain, shaped = doubles_at(state, _PLAIN), doubles_at(state, _SHAPED)
    mixed, channels = own + (_DELAY + state.cursor), state.channels
    for frame in range(count):
        value = block[frame * channels + channel]
        block[frame * channels + channel] = mixed[frame]
        plain[frame] = mixed[frame] = value
    for mode in range(CLASS_COUNT):
        shares, level = doubles_at(state, _SHARES) + mode * _BLOCK_FRAMES, state.levels[mode]
        if shares[0] > 0:  # a preset that returns is faded in over its own transient
            for frame in range(count):
                shaped[frame] = plain[frame]
            sections = doubles_at(state, _HEAD_BYTES) + mode * _MODE_DOUBLES
            run_sections(shaped, count, sections, own + mode * _MEMORY_DOUBLES, state.counts[mode])
            for frame in range(count):
                mixed[frame] += shares[frame] * (shaped[frame] * level - plain[frame])
    peaks = doubles_at(state, _PEAKS)
    for frame in range(count):
        peaks[frame] = max(peaks[frame] if channel else 0.0, abs(mixed[frame]))


@kernel
def _limit_block(state: Record, block: Pointer, count: int) -> None:
    peaks, overs = doubles_at(state, _PEAKS), 0
    for frame in range(count):
        overs += peaks[frame] > _CEILING
    if overs or state.cut > 0 or state.cut_sum > 1e-9:  # or else every gain is 1
        for frame in range(count):
            gain = _limit(state, peaks[frame], state.cursor + frame)
            for channel in range(state.channels):
                block[frame * state.channels + channel] *= gain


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
    first = 0
    while first < frames:
        count = min(_BLOCK_FRAMES - state.cursor, frames - first)
        at = first * state.channels * SAMPLE_BYTES[sample_format]
        to_floats(block, pcm + at, count * state.channels, sample_format)
        _plan_shares(state, mode, count)
        for channel in range(state.channels):
            _shape_channel(state, block, channel, count)
        _limit_block(state, block, count)
        from_floats(out + at, block, count * state.channels, sample_format)
        state.cursor = (state.cursor + count) & (LATENCY - 1)
        first += count
    return 0
