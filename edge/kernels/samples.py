"""Frames of any rate and layout → one second of mono samples at a working rate under 44.1 kHz.

Nothing is resampled to a fixed rate: the rate is halved while it is high, and the spectrum is
taken at what remains. Frames are staged into fixed blocks counted from the start of each second,
so the result cannot depend on how the caller cut the input.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from edge.kernels.pcm import to_floats
from edge.kernels.simd.memory import Pointer, Record, advance, floats_at, instruction, kernel
from edge.kernels.simd.vector import (
    BLOCK,
    LANES,
    VectorType,
    constant,
    load_block,
    load_even_and_odd,
    read,
    shuffle,
    store,
)
from edge.native import abi
from edge.native.abi import BLOCK_LANES, SAMPLE_BYTES

BLOCK_FRAMES = 512
HALVING_RATE = 44_100
HISTORY_FLOATS = 2 * BLOCK_LANES  # that each halving keeps

# One side of a 23-tap equiripple half-band filter. At 44.1 kHz it is flat to 7 kHz, and stops all
# that would fold below 7 kHz by 75 dB.
HALF_BAND = (-0.00108353936, 0.00498675648, -0.0150159541, 0.0370221012, -0.087715759, 0.311727124)

_ROLE_WEIGHTS = (0.5, 0.5, 0.707, 0.0, 0.354)  # left, right, centre, LFE, surround
_POLARITY_PROBES = 4  # frames of each block that are compared
_POLARITY_MEMORY = 0.95
_POLARITY_MARGIN = 10.0  # wide stereo never puts this much more energy in L - R than in L + R


@kernel
def _wav_role(channel: int, channels: int) -> int:
    """The role of a channel in the usual layout of a WAV file."""
    if channel < 2:
        return abi.LEFT + channel
    if channel == 2 and channels != 4:
        return abi.CENTRE
    return abi.LFE if channel == 3 and channels >= 6 else abi.SURROUND


@kernel
def prepare_downmix(state: Record, roles: Pointer, has_roles: bool) -> None:
    """Write each channel's weight, repeated for a vector of frames."""
    weights = floats_at(state, state.mix_weights)
    state.left = state.right = -1
    for channel in range(state.channels):
        role = roles[channel] if has_roles else _wav_role(channel, state.channels)
        if role == abi.LEFT:
            state.left = channel
        elif role == abi.RIGHT:
            state.right = channel
        weight = _ROLE_WEIGHTS[role]
        for frame in range(BLOCK_LANES):
            weights[frame * state.channels + channel] = weight


@kernel
def _follow_polarity(state: Record, staging: Pointer, weights: Pointer) -> None:
    """Flip the right channel while it cancels the left, as it does through a miswired cable."""
    kept = state.kept_energy * _POLARITY_MEMORY + 1e-20  # the addend keeps denormals away
    flipped = state.flipped_energy * _POLARITY_MEMORY + 1e-20
    for probe in range(_POLARITY_PROBES):
        frame = staging + (probe * state.staged // _POLARITY_PROBES) * state.channels
        left = frame[state.left] * weights[state.left]
        right = frame[state.right] * weights[state.right]
        kept += (left + right) * (left + right)
        flipped += (left - right) * (left - right)
    if flipped > _POLARITY_MARGIN * kept:
        kept, flipped = flipped, kept
        for lane in range(BLOCK_LANES):
            at = lane * state.channels + state.right
            weights[at] = -weights[at]
    state.kept_energy, state.flipped_energy = kept, flipped


def _mixer(channels: int) -> Callable[[Pointer, Pointer, Pointer, int], None]:
    @instruction(VectorType(BLOCK_LANES * channels))
    def load_frames(builder: Any, frames: Any) -> Any:
        return read(builder, frames, BLOCK_LANES * channels)

    @instruction(BLOCK)
    def sum_channels(builder: Any, mixed: Any) -> Any:
        while (lanes := mixed.type.count) > BLOCK_LANES:  # add neighbours, two or three at a time
            group = 2 if lanes // BLOCK_LANES % 2 == 0 else 3
            parts = [shuffle(builder, mixed, range(at, lanes, group)) for at in range(group)]
            mixed = parts[0]
            for part in parts[1:]:
                mixed = builder.fadd(mixed, part)
        return mixed

    @kernel
    def mix(out: Pointer, staging: Pointer, weights: Pointer, count: int) -> None:
        gains = load_frames(weights)
        for frame in range(0, count, BLOCK_LANES):
            store(out + frame, sum_channels(load_frames(staging + frame * channels) * gains))

    return mix


_mix_stereo, _mix_quad, _mix_five_one, _mix_seven_one = map(_mixer, (2, 4, 6, 8))


@kernel
def _downmix(state: Record, out: Pointer) -> None:
    staging, weights = floats_at(state, state.staging), floats_at(state, state.mix_weights)
    channels, count = state.channels, state.staged
    if state.left >= 0 and state.right >= 0:
        _follow_polarity(state, staging, weights)
    if channels == 2:
        _mix_stereo(out, staging, weights, count)
    elif channels == 4:
        _mix_quad(out, staging, weights, count)
    elif channels == 6:
        _mix_five_one(out, staging, weights, count)
    elif channels == 8:
        _mix_seven_one(out, staging, weights, count)
    else:
        for frame in range(count):
            mixed = staging[frame * channels] * weights[0]
            for channel in range(1, channels):
                mixed += staging[frame * channels + channel] * weights[channel]
            out[frame] = mixed


def _half_band(builder: Any, delayed: Callable[[int, int], Any]) -> Any:
    """A block of output. `delayed(phase, delay)` gives a block of the even or the odd samples."""
    taps, sums = len(HALF_BAND), list[Any]()
    terms = [(delayed(0, taps - 1), 0.5)] + [
        (builder.fadd(delayed(1, tap), delayed(1, 2 * taps - 1 - tap)), weight)
        for tap, weight in enumerate(HALF_BAND)
    ]
    for samples, weight in terms:  # two sums in turn, so that neither waits for its last result
        term = builder.fmul(samples, constant(samples, weight), flags=["contract"])
        sums.append(builder.fadd(sums.pop(0), term, flags=["contract"]) if len(sums) == 2 else term)
    return builder.fadd(*sums)


@instruction(BLOCK)
def _from_registers(builder: Any, before: Any, now: Any) -> Any:
    def delayed(phase: int, delay: int) -> Any:
        old, new = (builder.extract_value(block, phase) for block in (before, now))
        return shuffle(builder, old, range(BLOCK_LANES - delay, 2 * BLOCK_LANES - delay), new)

    return _half_band(builder, delayed)


@instruction(BLOCK)
def _from_memory(builder: Any, *phases: Any) -> Any:
    def delayed(phase: int, delay: int) -> Any:
        return read(builder, advance(builder, phases[phase], -delay), BLOCK_LANES)

    return _half_band(builder, delayed)


@kernel
def _halve(out: Pointer, samples: Pointer, history: Pointer, count: int, spare: Pointer) -> None:
    """Write `count` samples at half the rate. `samples` needs room for the history before it."""
    for at in range(0, HISTORY_FLOATS, BLOCK_LANES):
        store(samples + (at - HISTORY_FLOATS), load_block(history + at))
    for at in range(0, HISTORY_FLOATS, BLOCK_LANES):
        store(history + at, load_block(samples + (2 * count + at - HISTORY_FLOATS)))
    if LANES == 8:  # AVX2 has no shift across a register, so it loads each delay instead
        even, odd = spare + BLOCK_LANES, spare + (BLOCK_FRAMES // 2 + HISTORY_FLOATS)
        for at in range(-BLOCK_LANES, count, BLOCK_LANES):
            phases = load_even_and_odd(samples + 2 * at)
            store(even + at, phases[0])
            store(odd + at, phases[1])
        for at in range(0, count, BLOCK_LANES):
            store(out + at, _from_memory(even + at, odd + at))
        return
    before = load_even_and_odd(samples + -HISTORY_FLOATS)
    for at in range(0, count, BLOCK_LANES):
        now = load_even_and_odd(samples + 2 * at)
        store(out + at, _from_registers(before, now))
        before = now


@kernel
def _mono(state: Record) -> Pointer:
    if state.halvings:
        return floats_at(state, state.mono) + HISTORY_FLOATS
    return floats_at(state, state.samples) + state.filled


@kernel
def drain(state: Record) -> None:
    """Move the staged frames to the end of this second's samples."""
    end, mono = floats_at(state, state.samples) + state.filled, _mono(state)
    if state.channels > 1:
        _downmix(state, mono)
    count, spare = state.staged, floats_at(state, state.staging)
    for stage in range(state.halvings):
        count >>= 1
        history = floats_at(state, state.halving_history) + stage * HISTORY_FLOATS
        _halve(end if stage == state.halvings - 1 else mono, mono, history, count, spare)
    state.filled += count
    state.staged = 0


@kernel
def _staging(state: Record) -> Pointer:
    """Mono needs no downmix, so it goes straight to where one would put it."""
    if state.channels > 1:
        return floats_at(state, state.staging)
    return _mono(state)


@kernel
def feed(state: Record, pcm: Pointer, frames: int, sample_format: int) -> int:
    """Take frames up to the end of the current second, and return how many."""
    frames = min(frames, state.sample_rate - state.position)
    frame_bytes = SAMPLE_BYTES[sample_format] * state.channels
    taken = 0
    while taken < frames:
        count = frames - taken
        if state.channels > 1 or state.halvings:  # or else they go straight to their place
            count = min(count, BLOCK_FRAMES - state.staged)
        staging = _staging(state) + state.staged * state.channels
        to_floats(staging, pcm + taken * frame_bytes, count * state.channels, sample_format)
        taken += count
        state.staged += count
        state.position += count
        if state.staged >= BLOCK_FRAMES or state.position == state.sample_rate:
            drain(state)
    return frames
