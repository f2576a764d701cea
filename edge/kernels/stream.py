"""The entry points of `edge.native.abi`, which join the stages into a stream."""

from __future__ import annotations

import ctypes

from edge.kernels.decision import decide
from edge.kernels.features import finish_features
from edge.kernels.network import remember_silence, run_network
from edge.kernels.pcm import check_format, check_pcm
from edge.kernels.samples import drain, feed, prepare_downmix
from edge.kernels.simd.memory import (
    Pointer,
    address_of,
    bytes_at,
    floats_at,
    kernel,
    program_at,
    program_of,
    result_at,
    state_at,
)
from edge.kernels.spectrum import band_energies, mean_and_power, padded_frames, prepare_spectrum
from edge.kernels.state import lay_out, scratch_state
from edge.native import abi
from edge.native.abi import SAMPLE_BYTES

SILENCE_POWER = 10 ** (-65 / 10)
RESULT_BYTES = ctypes.sizeof(abi.Result)


@kernel
def edge_stream_size(model: Pointer, sample_rate: int, channels: int) -> int:
    if address_of(model) == 0 or program_at(model, 0).is_tagger:
        return abi.BAD_ARGUMENT
    status = check_format(sample_rate, channels)
    if status < 0:
        return status
    return lay_out(state_at(scratch_state(), 0), program_at(model, 0), sample_rate, channels)


@kernel
def edge_stream_init(
    stream: Pointer,
    size: int,
    model: Pointer,
    sample_rate: int,
    channels: int,
    roles: Pointer,
    hold_seconds: float,
) -> int:
    needed = edge_stream_size(model, sample_rate, channels)
    if needed < 0:
        return needed
    if size < needed:
        return abi.TOO_SMALL
    misplaced = address_of(stream) == 0 or address_of(stream) & 7 != 0
    if misplaced or not 0 <= hold_seconds <= abi.MAX_HOLD_SECONDS:
        return abi.BAD_ARGUMENT
    has_roles = address_of(roles) != 0
    for channel in range(channels if has_roles else 0):
        if not abi.LEFT <= roles[channel] <= abi.SURROUND:
            return abi.BAD_ARGUMENT
    for index in range(needed):
        stream[index] = 0
    state, program = state_at(stream, 0), program_at(model, 0)
    lay_out(state, program, sample_rate, channels)
    state.hold_seconds = hold_seconds
    prepare_downmix(state, roles, has_roles)
    prepare_spectrum(state)
    for _ in range(program.context):
        remember_silence(state)
    return 0


@kernel
def edge_check(pcm: Pointer, frames: int, channels: int, sample_format: int) -> int:
    return check_pcm(pcm, frames, channels, sample_format)


@kernel
def edge_feed(stream: Pointer, pcm: Pointer, frames: int, sample_format: int) -> int:
    return feed(state_at(stream, 0), pcm, frames, sample_format)


@kernel
def edge_features(stream: Pointer) -> int:
    """Compute the features of the second that was fed, and return 0 if it is silent."""
    state = state_at(stream, 0)
    samples, energies = floats_at(state, state.samples), floats_at(state, state.energies)
    offset, power = mean_and_power(samples, state.filled)
    heard = 1 if power >= SILENCE_POWER else 0
    state.heard = heard
    if heard:
        band_energies(state, samples, state.filled, offset, energies)
        finish_features(program_of(state), energies, floats_at(state, state.features))
    return heard


@kernel
def edge_network(stream: Pointer) -> int:
    state = state_at(stream, 0)
    remember_silence(state)
    if state.heard and program_of(state).encoder_layers:
        run_network(state, floats_at(state, state.features))
    return 0


@kernel
def edge_decide(stream: Pointer, result: Pointer) -> int:
    """Write the decision, and start the next second."""
    state = state_at(stream, 0)
    decide(state, result_at(result, 0))
    state.second += 1
    state.position = state.filled = 0
    return 0


@kernel
def _close_second(stream: Pointer, result: Pointer) -> None:
    edge_features(stream)
    edge_network(stream)
    edge_decide(stream, result)


@kernel
def edge_push(
    stream: Pointer, pcm: Pointer, frames: int, sample_format: int, results: Pointer, capacity: int
) -> int:
    state = state_at(stream, 0)
    if capacity > 0 and address_of(results) == 0:
        return abi.BAD_ARGUMENT
    if state.position + frames >= (capacity + 1) * state.sample_rate:
        return abi.TOO_SMALL
    status = check_pcm(pcm, frames, state.channels, sample_format)
    if status < 0:
        return status
    count = 0
    while frames > 0:
        taken = edge_feed(stream, pcm, frames, sample_format)
        pcm = pcm + taken * state.channels * SAMPLE_BYTES[sample_format]
        frames -= taken
        if state.position == state.sample_rate:
            _close_second(stream, bytes_at(results, count * RESULT_BYTES))
            count += 1
    return count


@kernel
def edge_end_input(stream: Pointer) -> int:
    """Return 1 if half a second or more is waiting, ready for its features; drop anything less."""
    state = state_at(stream, 0)
    if 2 * state.position < state.sample_rate:
        state.position = state.staged = state.filled = 0
        return 0
    drain(state)
    return 1


@kernel
def edge_flush(stream: Pointer, result: Pointer) -> int:
    waiting = edge_end_input(stream)
    if waiting:
        _close_second(stream, result)
    return waiting


@kernel
def edge_band_energies(stream: Pointer, samples: Pointer, out: Pointer) -> int:
    """The band energies of one second of mono floats at the working rate."""
    state = state_at(stream, 0)
    count, floats = state.sample_rate >> state.halvings, floats_at(samples, 0)
    band_energies(state, floats, count, mean_and_power(floats, count)[0], floats_at(out, 0))
    return 0


@kernel
def edge_finish_features(model: Pointer, energies: Pointer, out: Pointer, seconds: int) -> int:
    program = program_at(model, 0)
    for second in range(seconds):
        source = floats_at(energies, 0) + second * program.bands * padded_frames(program)
        finish_features(program, source, floats_at(out, 0) + second * program.feature_count)
    return 0
