"""A second network, run on the features that a stream has computed for its latest second."""

from __future__ import annotations

from edge.kernels.network import remember_silence, run_network
from edge.kernels.simd.memory import (
    Pointer,
    address_of,
    floats_at,
    kernel,
    program_at,
    program_of,
    state_at,
)
from edge.kernels.state import lay_out_tagger, scratch_state
from edge.native import abi


@kernel
def edge_tagger_size(model: Pointer) -> int:
    if address_of(model) == 0 or not program_at(model, 0).is_tagger:
        return abi.BAD_ARGUMENT
    return lay_out_tagger(state_at(scratch_state(), 0), program_at(model, 0))


@kernel
def edge_tagger_init(tagger: Pointer, size: int, model: Pointer) -> int:
    needed = edge_tagger_size(model)
    if needed < 0 or address_of(tagger) == 0 or address_of(tagger) & 7:
        return abi.BAD_ARGUMENT
    if size < needed:
        return abi.TOO_SMALL
    for index in range(needed):
        tagger[index] = 0
    state, program = state_at(tagger, 0), program_at(model, 0)
    lay_out_tagger(state, program)
    for _ in range(program.context):
        remember_silence(state)
    return 0


@kernel
def edge_tag(tagger: Pointer, stream: Pointer, scores: Pointer, capacity: int) -> int:
    if address_of(tagger) == 0 or address_of(stream) == 0 or address_of(scores) == 0:
        return abi.BAD_ARGUMENT
    state, source = state_at(tagger, 0), state_at(stream, 0)
    program = program_of(state)
    if source.second == 0 or program.front_end_key != program_of(source).front_end_key:
        return abi.BAD_ARGUMENT
    if capacity < program.output_count:
        return abi.TOO_SMALL
    passed = source.second - state.second  # below 0 if the stream was restarted
    for _ in range(passed if 0 <= passed < program.context else program.context):
        remember_silence(state)
    if passed and source.heard:
        run_network(state, floats_at(source, source.features))
    state.second = source.second
    outputs, out = floats_at(state, state.outputs), floats_at(scores, 0)
    for index in range(program.output_count):
        out[index] = outputs[index] if source.heard else 0.0
    return int(program.output_count)
