"""Elementary functions, written out because the firmware library links against nothing."""

from __future__ import annotations

from math import log, pi
from typing import Any

from numba import types

from edge.kernels.simd.memory import instruction, kernel, real, whole
from edge.kernels.simd.vector import Vector, call, ready, rough_inverse_root, split_exponent

LN2 = log(2)


@instruction(types.float64)
def double_root(builder: Any, value: Any) -> Any:
    """The processor's own square root; Numba's would call the C library."""
    return call(builder, "llvm.sqrt.f64", value.type, value)


@kernel
def cosine(turns: float) -> float:
    """cos(2π · turns) within 1e-10, by its Taylor series."""
    angle = 2 * pi * (abs(turns) - real(whole(abs(turns) + 0.5)))
    value = 1.0
    for index in range(11):
        order = real(22 - 2 * index)
        value = 1.0 - value * angle * angle * (1.0 / (order * (order - 1.0)))
    return value


@kernel
def tangent(turns: float) -> float:
    return cosine(turns - 0.25) / cosine(turns)


@kernel
def exponential(value: float) -> float:
    """e^x within 1e-12 for |x| up to 2, by its Taylor series."""
    result = 1.0
    for index in range(20):
        result = 1.0 + result * value / real(20 - index)
    return result


@kernel
def logarithm(vector: Vector) -> Vector:
    """ln(x) within 1e-6 for x > 0, by a polynomial fitted to ln(1 + f) / f on the mantissa."""
    mantissa, exponent = split_exponent(vector)
    f = mantissa - 1.0
    series = (ready(f * 0.11449083) - 0.18779208) * f
    series = (ready(series) + 0.20673835) * f
    series = (ready(series) - 0.24898120) * f
    series = (ready(series) + 0.33298955) * f
    series = (ready(series) - 0.50001447) * f
    return (ready(series) + 1.00000414) * f + exponent * LN2


@kernel
def square_root(vector: Vector) -> Vector:
    """√x within 5e-6 of itself, by two Newton steps: 32-bit NEON has no square root."""
    inverse = rough_inverse_root(vector)
    half = vector * -0.5
    inverse *= half * inverse * inverse + 1.5
    inverse *= half * inverse * inverse + 1.5
    return vector * inverse
