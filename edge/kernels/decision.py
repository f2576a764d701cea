"""Probabilities → this second's label and scores, and the steady mode.

The first three outputs say which class is in the foreground and the last three which are present.
A network with only three outputs uses them for both.
"""

from __future__ import annotations

import numpy as np

from edge.kernels.simd.memory import Pointer, Record, floats_at, kernel, program_of, real
from edge.native.abi import CLASS_COUNT, SILENCE, SPEECH

_SLACK = 0.3  # a smaller lead counts against a rival, so that a long close call changes nothing
# Scores of speech that count toward its coming and its going, and the share of the hold that its
# coming takes. Chosen on validation clips, for dialogue found at -5 dB against song taken for it.
_SPEECH_THERE, _SPEECH_GONE, _ENTRY_SHARE = 0.25, 0.15, 0.25


@kernel
def _largest(values: Pointer) -> int:
    best = 0
    for index in range(1, CLASS_COUNT):
        if values[index] > values[best]:
            best = index
    return best


@kernel
def _follow_mode(state: Record, foreground: Pointer) -> None:
    """Page's CUSUM test. Each rival class sums its lead over the mode, never falling below zero.

    A second adds at most 1, so the mode changes only after more than `hold_seconds` of certainty,
    and takes longer the less sure the network is. A second that favours the mode takes it back.
    """
    evidence = floats_at(state, state.evidence)
    for index in range(CLASS_COUNT):
        lead = (foreground[index] - foreground[state.mode] - _SLACK) / (1 - _SLACK)
        evidence[index] = max(evidence[index] + lead, 0.0)
    rival = _largest(evidence)
    if evidence[rival] > state.hold_seconds:
        state.mode = rival
        for index in range(CLASS_COUNT):
            evidence[index] = 0.0


@kernel
def forget_decisions(state: Record) -> None:
    state.second = state.mode = state.has_mode = state.heard = 0
    for index in range(CLASS_COUNT):
        floats_at(state, state.evidence)[index] = 0.0


@kernel
def presence_of(state: Record) -> Pointer:
    return floats_at(state, state.outputs) + (program_of(state).output_count - CLASS_COUNT)


@kernel
def follow_speech(processor: Record, stream: Record) -> None:
    """The same test, on whether speech is present at all. It is quick to enter and slow to leave,
    as dialogue has pauses, and buried speech is missed more often than it is imagined.
    """
    if stream.heard:
        score, needed = presence_of(stream)[SPEECH], np.float64(stream.hold_seconds)
        if processor.has_speech:
            lead = (_SPEECH_GONE - score) / _SPEECH_GONE
        else:
            lead, needed = (score - _SPEECH_THERE) / (1 - _SPEECH_THERE), needed * _ENTRY_SHARE
        processor.speech_evidence = max(processor.speech_evidence + lead, 0.0)
        if processor.speech_evidence > needed:
            processor.has_speech, processor.speech_evidence = 1 - processor.has_speech, 0.0


@kernel
def decide(state: Record, result: Record, frames: int) -> None:
    """On a second that lasted so many frames."""
    outputs, presence = floats_at(state, state.outputs), presence_of(state)
    result.label = _largest(outputs) if state.heard else SILENCE
    for index in range(CLASS_COUNT):
        result.scores[index] = presence[index] if state.heard else 0.0
    if state.heard:  # silence is evidence of nothing, so it holds the mode
        if not state.has_mode:
            state.mode, state.has_mode = result.label, 1
        _follow_mode(state, outputs)
    result.mode, result.reserved = state.mode, 0
    result.start = real(state.second)
    result.end = result.start + real(frames) / real(state.sample_rate)
    state.second += 1
