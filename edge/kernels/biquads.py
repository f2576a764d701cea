"""The filters of Bristow-Johnson's Audio EQ Cookbook, as trapezoidal state-variable filters.

The response is the cookbook's, but the states stay well scaled, so floats are enough even for
10 Hz at 384 kHz. A section is five doubles: the warped frequency, the damping, and how much of
the input, the band-pass and the low-pass it puts out.
"""

from __future__ import annotations

from math import log

from edge.kernels.simd.maths import double_root, exponential, tangent
from edge.kernels.simd.memory import Pointer, kernel
from edge.native import abi

PEAK, LOW_SHELF, HIGH_SHELF, HIGH_PASS, LOW_PASS = range(len(abi.FILTER_TYPES))
SECTION_DOUBLES = 5
_LN10 = log(10)
_HIGHEST_TURNS = 0.48  # of the sample rate


@kernel
def from_decibels(decibels: float) -> float:
    """For ±24 dB."""
    root = exponential(decibels * _LN10 / 40)
    return root * root


@kernel
def design_gain(section: Pointer, gain: float) -> None:
    section[0], section[1], section[2], section[3], section[4] = 1.0, 1.0, gain, 0.0, 0.0


@kernel
def design(section: Pointer, kind: int, turns: float, gain_db: float, q: float) -> None:
    """`turns` is the frequency over the sample rate."""
    gain = from_decibels(gain_db)
    if turns > _HIGHEST_TURNS and kind != HIGH_PASS:  # all the audio lies below the filter
        design_gain(section, gain if kind == LOW_SHELF else 1.0)
        return
    warped, damping, root = tangent(min(turns, _HIGHEST_TURNS) / 2), 1.0 / q, double_root(gain)
    if kind == PEAK:
        damping /= root
        mix = 1.0, damping * (gain - 1), 0.0
    elif kind == LOW_SHELF:
        warped /= double_root(root)
        mix = 1.0, damping * (root - 1), gain - 1
    elif kind == HIGH_SHELF:
        warped *= double_root(root)
        mix = gain, damping * (root - gain), 1 - gain
    else:
        mix = (1.0, -damping, -1.0) if kind == HIGH_PASS else (0.0, 0.0, 1.0)
    section[0], section[1] = warped, damping
    section[2], section[3], section[4] = mix


@kernel
def step_section(section: Pointer, states: Pointer, value: float) -> float:
    """One sample, in doubles: the definition that `cascade` is made from."""
    warped, damping = section[0], section[1]
    band = (states[0] + warped * (value - states[1])) / (1 + warped * (warped + damping))
    low = states[1] + warped * band
    states[0], states[1] = 2 * band - states[0], 2 * low - states[1]
    out: float = section[2] * value + section[3] * band + section[4] * low
    return out


@kernel
def _power_gain(section: Pointer, warped: float) -> float:
    ratio = warped / section[0]
    bottom = 1 - ratio * ratio, section[1] * ratio
    top = section[2] * bottom[0] + section[4], section[2] * bottom[1] + section[3] * ratio
    gain: float = top[0] * top[0] + top[1] * top[1]
    return gain / float(bottom[0] * bottom[0] + bottom[1] * bottom[1])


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
        warped = tangent(hz / sample_rate / 2)
        for index in range(count):
            power *= _power_gain(sections + SECTION_DOUBLES * index, warped)
        after += power
        hz *= 1.02
    return float(min(double_root(before / max(after, 1e-30)), 16.0))  # 24 dB, as for one filter
