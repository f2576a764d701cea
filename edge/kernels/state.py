"""Where each buffer lies in a stream's or a tagger's memory."""

from __future__ import annotations

import ctypes

from numba import types
from numba.core import cgutils

from edge.kernels.fft import TWIDDLE_FLOATS
from edge.kernels.network import SUM_INTEGERS
from edge.kernels.samples import BLOCK_FRAMES, HALVING_RATE, HISTORY_FLOATS
from edge.kernels.simd.memory import Record, address_of, instruction, kernel, whole
from edge.kernels.simd.vector import INT8, LANES
from edge.kernels.spectrum import BIN_FLOATS, padded_frames, working_rate
from edge.native import abi
from edge.native.abi import BLOCK_LANES

STATE_BYTES = ctypes.sizeof(abi.State)
ALIGNMENT = 64  # a cache line


@instruction(types.CPointer(types.int8))
def scratch_state(builder: Record) -> Record:
    """Room on the stack for the head of a state."""
    memory = cgutils.alloca_once(builder, INT8, size=STATE_BYTES)
    memory.align = 8
    return memory


@kernel
def _reserve(end: int, words: int) -> tuple[int, int]:
    """A buffer of 32-bit words, with a spare cache line for vectors that run past its end."""
    return end, end + ((4 * words + 2 * ALIGNMENT - 1) & -ALIGNMENT)


@kernel
def _first_buffer(state: Record) -> int:
    return int(STATE_BYTES + (-(address_of(state) + STATE_BYTES) & (ALIGNMENT - 1)))


@kernel
def _lay_out_network(state: Record, program: Record, end: int) -> int:
    """The last buffers of any state. Returns the bytes of the whole, wherever it is placed."""
    state.program = address_of(program)
    state.activations, end = _reserve(end, program.activation_bytes >> 1)
    state.history, end = _reserve(end, (program.context * program.embedding_bytes) >> 2)
    state.sums, end = _reserve(end, SUM_INTEGERS)
    state.outputs, end = _reserve(end, program.output_count)
    return int(STATE_BYTES + ALIGNMENT + end - _first_buffer(state))


@kernel
def lay_out_tagger(state: Record, program: Record) -> int:
    return _lay_out_network(state, program, _first_buffer(state))


@kernel
def lay_out(state: Record, program: Record, sample_rate: int, channels: int) -> int:
    """Fill in the sizes and offsets, and return the bytes that the stream needs."""
    halvings = 0
    while sample_rate >> halvings >= HALVING_RATE:
        halvings += 1
    window_length = whole(program.window_seconds * working_rate(sample_rate, halvings) + 0.5)
    size = 32
    while size < window_length:
        size *= 2
    state.sample_rate, state.channels, state.halvings = sample_rate, channels, halvings
    state.window_length, state.fft_size = window_length, size

    state.staging, end = _reserve(_first_buffer(state), BLOCK_FRAMES * channels + HISTORY_FLOATS)
    state.mix_weights, end = _reserve(end, BLOCK_LANES * channels)
    state.mono, end = _reserve(end, HISTORY_FLOATS + BLOCK_FRAMES + BLOCK_LANES)
    state.halving_history, end = _reserve(end, HISTORY_FLOATS * halvings)
    state.samples, end = _reserve(end, sample_rate >> halvings)
    state.window, end = _reserve(end, size)
    state.twiddles, end = _reserve(end, TWIDDLE_FLOATS * (size >> 3))
    state.frame_starts, end = _reserve(end, padded_frames(program))
    state.bins, end = _reserve(end, BIN_FLOATS * (size >> 1))
    state.bin_order, end = _reserve(end, size)
    state.edge_bins, end = _reserve(end, program.bands + 2)
    state.spectrum, end = _reserve(end, size * LANES)
    state.powers, end = _reserve(end, ((size >> 1) + 4) * LANES)
    state.energies, end = _reserve(end, program.bands * padded_frames(program))
    state.features, end = _reserve(end, program.feature_count)
    state.evidence, end = _reserve(end, abi.CLASS_COUNT)
    return _lay_out_network(state, program, end)
