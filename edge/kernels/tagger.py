"""A second network, run on the features that a stream has computed for its latest second."""

from __future__ import annotations

from edge.kernels.network import advance_network, forget_history, remember_silence, start_network
from edge.kernels.simd.memory import (
    Pointer,
    Record,
    clear,
    floats_at,
    holds,
    is_aligned,
    kernel,
    program_at,
    program_of,
    state_at,
)
from edge.kernels.state import lay_out_tagger, scratch_state
from edge.kernels.stream import UNLIMITED, check_memory
from edge.native import abi


@kernel
def edge_tagger_size(model: Pointer) -> int:
    if not holds(model, abi.PROGRAM) or not program_at(model, 0).is_tagger:
        return abi.BAD_ARGUMENT
    return lay_out_tagger(state_at(scratch_state(), 0), program_at(model, 0))


@kernel
def edge_tagger_init(tagger: Pointer, size: int, model: Pointer) -> int:
    needed = edge_tagger_size(model)
    status = check_memory(tagger, size, needed)
    if status < 0:
        return status
    clear(tagger, needed)
    state = state_at(tagger, 0)
    lay_out_tagger(state, program_at(model, 0))
    state.kind = abi.TAGGER
    forget_history(state)
    return 0


@kernel
def copy_scores(state: Record, out: Pointer, heard: int) -> int:
    """Returns how many."""
    outputs, count = floats_at(state, state.outputs), program_of(state).output_count
    for index in range(count):
        out[index] = outputs[index] if heard else 0.0
    return int(count)


@kernel
def edge_tag(tagger: Pointer, stream: Pointer, scores: Pointer, capacity: int) -> int:
    if not (holds(tagger, abi.TAGGER) and holds(stream, abi.STREAM) and is_aligned(scores, 4)):
        return abi.BAD_ARGUMENT
    state, source = state_at(tagger, 0), state_at(stream, 0)
    program = program_of(state)
    if source.second == 0 or program.front_end_key != program_of(source).front_end_key:
        return abi.BAD_ARGUMENT
    if capacity < program.output_count:
        return abi.TOO_SMALL
    passed = source.second - state.second  # below 0 if the stream was restarted
    if passed:
        for _ in range(passed - 1 if 0 < passed < program.context else program.context):
            remember_silence(state)
        start_network(state)
        if source.heard:
            advance_network(state, floats_at(source, source.features), UNLIMITED)
    state.second = source.second
    return copy_scores(state, floats_at(scores, 0), source.heard)
