"""A stream, a tagger and an equaliser in one call, whose cost is bounded.

A second's features need its mean, so no work can start before it ends. Each call after that does
a share of the work in proportion to its frames, and the decision falls due at a fixed frame, so
the result does not depend on how the caller cut the input. Meanwhile the next second's samples
wait in a buffer of their own.
"""

from __future__ import annotations

import ctypes

from edge.kernels.banks import are_valid_presets
from edge.kernels.controls import choose_preset, prepare_controls, take_controls
from edge.kernels.decision import decide, follow_speech, forget_decisions
from edge.kernels.equalizer import equalize, equalizer_bytes, start_equalizer
from edge.kernels.features import advance_features, start_features
from edge.kernels.network import advance_network, forget_history, start_network
from edge.kernels.pcm import check_audio, check_format, copy_words
from edge.kernels.samples import feed, restart_samples
from edge.kernels.simd.memory import (
    Pointer,
    Record,
    address_of,
    bytes_at,
    clear,
    equalizer_at,
    floats_at,
    holds,
    is_aligned,
    kernel,
    processor_at,
    program_at,
    program_of,
    real,
    result_at,
    single,
    stack_room,
    state_at,
    whole,
)
from edge.kernels.state import ALIGNMENT, first_buffer, lay_out, reserve, scratch_state
from edge.kernels.stream import (
    RESULT_BYTES,
    UNLIMITED,
    can_hold_results,
    check_memory,
    edge_stream_init,
    edge_stream_size,
)
from edge.kernels.tagger import copy_scores, edge_tagger_init, edge_tagger_size
from edge.native import abi
from edge.native.abi import BLOCK_LANES, SAMPLE_BYTES

PLANAR_FRAMES = 256  # that are interleaved at a time
_HEAD_BYTES = ctypes.sizeof(abi.Processor)
_scratch_processor, _scratch_result = stack_room(_HEAD_BYTES), stack_room(RESULT_BYTES)


@kernel
def _lay_out(
    processor: Record, model: Pointer, tagger_model: Pointer, sample_rate: int, channels: int
) -> int:
    """Returns the bytes of the whole, wherever it is placed."""
    start, stream = first_buffer(processor, _HEAD_BYTES), state_at(scratch_state(), 0)
    stream_bytes = lay_out(stream, program_at(model, 0), sample_rate, channels)
    processor.delay_frames = whole(real(sample_rate) * abi.DECISION_DELAY_SECONDS)
    processor.stream, end = reserve(start, stream_bytes >> 2)
    early_samples = (processor.delay_frames >> stream.halvings) + BLOCK_LANES
    processor.early_samples, end = reserve(end, early_samples)
    processor.equalizer, end = reserve(end, equalizer_bytes(channels, abi.BANKS) >> 2)
    processor.interleaved, end = reserve(end, PLANAR_FRAMES * (channels + 1))
    if address_of(tagger_model):
        processor.tagger, end = reserve(end, edge_tagger_size(tagger_model) >> 2)
        processor.tag_scores, end = reserve(end, program_at(tagger_model, 0).output_count)
    return int(_HEAD_BYTES + ALIGNMENT + end - start)


@kernel
def edge_processor_size(
    model: Pointer, tagger_model: Pointer, sample_rate: int, channels: int
) -> int:
    status = edge_stream_size(model, sample_rate, channels)
    if status < 0:
        return status
    if address_of(tagger_model) and (
        edge_tagger_size(tagger_model) < 0
        or program_at(tagger_model, 0).front_end_key != program_at(model, 0).front_end_key
    ):
        return abi.BAD_ARGUMENT
    scratch = processor_at(_scratch_processor(), 0)
    return _lay_out(scratch, model, tagger_model, sample_rate, channels)


@kernel
def edge_processor_init(
    memory: Pointer,
    size: int,
    model: Pointer,
    tagger_model: Pointer,
    sample_rate: int,
    channels: int,
    roles: Pointer,
    presets: Pointer,
) -> int:
    needed = edge_processor_size(model, tagger_model, sample_rate, channels)
    status = check_memory(memory, size, needed) or check_format(sample_rate, channels, roles)
    if status < 0:
        return status
    if not are_valid_presets(presets):
        return abi.BAD_ARGUMENT
    clear(memory, needed)
    processor, hold = processor_at(memory, 0), single(abi.DEFAULT_HOLD_SECONDS)
    _lay_out(processor, model, tagger_model, sample_rate, channels)
    edge_stream_init(memory + processor.stream, size, model, sample_rate, channels, roles, hold)
    if processor.tagger:
        edge_tagger_init(memory + processor.tagger, size, tagger_model)
    start_equalizer(memory + processor.equalizer, sample_rate, channels, roles, presets, abi.BANKS)
    prepare_controls(processor)
    processor.kind = abi.PROCESSOR
    return 0


@kernel
def stream_of(processor: Record) -> Record:
    return state_at(processor, processor.stream)


@kernel
def _publish_tags(processor: Record) -> None:
    if processor.tagger:
        scores = floats_at(processor, processor.tag_scores)
        copy_scores(state_at(processor, processor.tagger), scores, stream_of(processor).heard)


@kernel
def _restart(processor: Record) -> None:
    stream = stream_of(processor)
    restart_samples(stream)
    forget_history(stream)
    forget_decisions(stream)
    if processor.tagger:
        forget_history(state_at(processor, processor.tagger))
    _publish_tags(processor)
    stream.intake = stream.samples
    processor.frames_to_due = processor.has_speech = 0
    processor.speech_evidence = 0.0


@kernel
def _close_second(processor: Record) -> None:
    stream = stream_of(processor)
    cost = start_features(stream) + start_network(stream)
    if processor.tagger:
        cost += start_network(state_at(processor, processor.tagger))
    processor.cost_a_frame = whole(real(cost >> 8) * 256 / real(processor.delay_frames)) + 1
    processor.frames_to_due, processor.budget = processor.delay_frames, 0
    stream.position = stream.filled = 0
    stream.intake = processor.early_samples - processor.stream


@kernel
def _work(processor: Record, budget: int) -> int:
    """Returns what was overspent, as 0 or less."""
    stream = stream_of(processor)
    budget, features = advance_features(stream, budget), floats_at(stream, stream.features)
    if budget > 0 and stream.heard:
        budget = advance_network(stream, features, budget)
        if budget > 0 and processor.tagger:
            budget = advance_network(state_at(processor, processor.tagger), features, budget)
    return min(budget, 0)


@kernel
def _publish(processor: Record, result: Pointer) -> None:
    stream = stream_of(processor)
    decide(stream, result_at(result, 0), stream.sample_rate)
    follow_speech(processor, stream)
    _publish_tags(processor)
    early = processor.delay_frames >> stream.halvings
    copy_words(bytes_at(stream, stream.samples), bytes_at(stream, stream.intake), early)
    stream.intake = stream.samples


@kernel
def process(
    processor: Record,
    pcm: Pointer,
    out: Pointer,
    frames: int,
    sample_format: int,
    results: Pointer,
    count: int,
) -> int:
    """For arguments that were checked. Adds to `count` results, and returns the new count."""
    stream, equalizer = stream_of(processor), equalizer_at(processor, processor.equalizer)
    frame_bytes = stream.channels * SAMPLE_BYTES[sample_format]
    while frames > 0:
        wanted = min(frames, processor.frames_to_due) if processor.frames_to_due else frames
        taken = feed(stream, pcm, wanted, sample_format)
        equalize(equalizer, pcm, out, taken, sample_format, choose_preset(processor))
        processor.has_started = 1
        if processor.frames_to_due:
            processor.frames_to_due -= taken
            budget = processor.budget + taken * processor.cost_a_frame
            processor.budget = _work(processor, budget if processor.frames_to_due else UNLIMITED)
            if not processor.frames_to_due:
                place = results + count * RESULT_BYTES if address_of(results) else _scratch_result()
                _publish(processor, place)
                choose_preset(processor)
                count += 1
        elif stream.position == stream.sample_rate:
            _close_second(processor)
        pcm, out, frames = pcm + taken * frame_bytes, out + taken * frame_bytes, frames - taken
    return count


@kernel
def check_results(processor: Record, frames: int, results: Pointer, capacity: int) -> int:
    """Whether there is room, were a restart asked for or not."""
    if capacity < 0 or not can_hold_results(results, capacity):
        return abi.BAD_ARGUMENT
    stream = stream_of(processor)
    rest_of_second = stream.sample_rate - stream.position
    first = processor.frames_to_due or rest_of_second + processor.delay_frames
    is_short = address_of(results) and frames >= first + capacity * stream.sample_rate
    return abi.TOO_SMALL if is_short else 0


@kernel
def begin_call(processor: Record) -> None:
    if take_controls(processor):
        _restart(processor)
    choose_preset(processor)


@kernel
def edge_process(
    memory: Pointer,
    pcm: Pointer,
    out: Pointer,
    frames: int,
    sample_format: int,
    results: Pointer,
    capacity: int,
) -> int:
    if not holds(memory, abi.PROCESSOR):
        return abi.BAD_ARGUMENT
    processor = processor_at(memory, 0)
    status = check_results(processor, frames, results, capacity)
    status = status or check_audio(pcm, out, frames, stream_of(processor).channels, sample_format)
    if status < 0:
        return status
    begin_call(processor)
    return process(processor, pcm, out, frames, sample_format, results, 0)


@kernel
def edge_processor_tags(memory: Pointer, scores: Pointer, capacity: int) -> int:
    if not holds(memory, abi.PROCESSOR) or not is_aligned(scores, 4):
        return abi.BAD_ARGUMENT
    processor = processor_at(memory, 0)
    if not processor.tagger:
        return 0
    count = program_of(state_at(processor, processor.tagger)).output_count
    if capacity < count:
        return abi.TOO_SMALL
    copy_words(scores, memory + processor.tag_scores, count)
    return int(count)


@kernel
def edge_processor_features(memory: Pointer) -> int:
    """Finish those of the second that has just ended, for another engine to take."""
    stream = stream_of(processor_at(memory, 0))
    advance_features(stream, UNLIMITED)
    return int(stream.heard)
