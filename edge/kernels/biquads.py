"""Biquad filters by the formulas of Bristow-Johnson's Audio EQ Cookbook.

A section is five doubles, b0 b1 b2 a1 a2, with a0 divided out.
"""

from __future__ import annotations

from math import log

from edge.kernels.simd.maths import cosine, double_root, exponential
from edge.kernels.simd.memory import Pointer, kernel
from edge.native import abi

PEAK, LOW_SHELF, HIGH_SHELF, HIGH_PASS, LOW_PASS = range(len(abi.FILTER_TYPES))
SECTION_DOUBLES, SECTIONS_AT_ONCE = 5, 3
Section = tuple[float, float, float, float, float]
Memory = tuple[float, float]
_LN10 = log(10)
_HIGHEST_TURNS = 0.48  # of the sample rate


@kernel
def design(section: Pointer, kind: int, turns: float, gain_db: float, q: float) -> None:
    """`turns` is the frequency over the sample rate."""
    gain = exponential(gain_db * _LN10 / 40)
    if turns > _HIGHEST_TURNS and kind != HIGH_PASS:
        # At this rate, all the audio lies below the filter.
        section[0] = gain * gain if kind == LOW_SHELF else 1.0
        section[1] = section[2] = section[3] = section[4] = 0.0
        return
    turns = min(turns, _HIGHEST_TURNS)
    cos, alpha = cosine(turns), cosine(turns - 0.25) / (2 * q)
    side = -1.0 if kind in (HIGH_SHELF, HIGH_PASS) else 1.0  # a high filter mirrors a low one
    if kind == PEAK:
        b0, b1, b2 = 1 + alpha * gain, -2 * cos, 1 - alpha * gain
        a0, a1, a2 = 1 + alpha / gain, -2 * cos, 1 - alpha / gain
    elif kind in (LOW_SHELF, HIGH_SHELF):
        more, less, width = gain + 1, gain - 1, 2 * double_root(gain) * alpha
        top, bottom = more - less * side * cos, more + less * side * cos
        b0, b1, b2 = (
            gain * (top + width),
            2 * gain * (side * less - more * cos),
            gain * (top - width),
        )
        a0, a1, a2 = bottom + width, -2 * (side * less + more * cos), bottom - width
    else:
        b0, b1, b2 = (1 - side * cos) / 2, side - cos, (1 - side * cos) / 2
        a0, a1, a2 = 1 + alpha, -2 * cos, 1 - alpha
    section[0], section[1], section[2] = b0 / a0, b1 / a0, b2 / a0
    section[3], section[4] = a1 / a0, a2 / a0


@kernel
def _squared_magnitude(c0: float, c1: float, c2: float, half_sine: float) -> float:
    """|c0 + c1/z + c2/z²|², in a form that keeps its precision near 0 Hz."""
    phi = half_sine * half_sine
    at_zero = c0 + c1 + c2
    return (
        at_zero * at_zero - 4 * (c0 * c1 + 4 * c0 * c2 + c1 * c2) * phi + 16 * c0 * c2 * phi * phi
    )


@kernel
def loudness_gain(sections: Pointer, count: int, sample_rate: float) -> float:
    """The gain that undoes the change of loudness that these sections make to typical programmes.

    With BS.1770's K-weighting, those are near pink from 100 Hz to 2 kHz and fall away outside.
    """
    before = after = 0.0
    hz = 25.0
    while hz < min(16_000.0, sample_rate / 2):
        low, high = 100.0 / hz, hz / 2_000.0
        power = 1 / ((1 + low * low) * (1 + high * high))
        before += power
        half_sine = cosine(hz / sample_rate / 2 - 0.25)
        for index in range(count):
            section = sections + SECTION_DOUBLES * index
            power *= _squared_magnitude(section[0], section[1], section[2], half_sine)
            power /= _squared_magnitude(1.0, section[3], section[4], half_sine)
        after += power
        hz *= 1.02
    return float(min(double_root(before / max(after, 1e-30)), 16.0))  # 24 dB, as for one filter


@kernel
def _section_at(at: Pointer) -> Section:
    return at[0], at[1], at[2], at[3], at[4]


@kernel
def _filtered(value: float, section: Section, memory: Memory) -> tuple[float, Memory]:
    """One sample through transposed direct form II."""
    b0, b1, b2, a1, a2 = section
    value += 1e-30  # keeps the memory out of the slow denormal range during silence
    out = b0 * value + memory[0]
    return out, (b1 * value + memory[1] - a1 * out, b2 * value - a2 * out)


@kernel
def run_sections(
    values: Pointer, frames: int, sections: Pointer, memory: Pointer, count: int
) -> None:
    """Filter in place. Each section has two of `memory`, and the spare ones must pass all.

    A section waits on its own last result, so three run together in the time of one.
    """
    for _ in range(0, count, SECTIONS_AT_ONCE):
        first, second = _section_at(sections), _section_at(sections + SECTION_DOUBLES)
        third = _section_at(sections + 2 * SECTION_DOUBLES)
        a, b, c = (memory[0], memory[1]), (memory[2], memory[3]), (memory[4], memory[5])
        for frame in range(frames):
            value, a = _filtered(values[frame], first, a)
            value, b = _filtered(value, second, b)
            values[frame], c = _filtered(value, third, c)
        memory[0], memory[1], memory[2], memory[3], memory[4], memory[5] = a + b + c
        sections = sections + SECTIONS_AT_ONCE * SECTION_DOUBLES
        memory = memory + 2 * SECTIONS_AT_ONCE
