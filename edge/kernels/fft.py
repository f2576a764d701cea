"""An in-place complex FFT with one frame in each vector lane, so that it needs no shuffles.

Point n is two vectors, real then imaginary, at `POINT * n`. The output is in bit-reversed order.
"""

from __future__ import annotations

from math import sqrt
from typing import TypeAlias

from edge.kernels.simd.maths import cosine
from edge.kernels.simd.memory import Pointer, kernel, real
from edge.kernels.simd.vector import LANES, Vector, load, store

POINT = 2 * LANES
TWIDDLE_FLOATS = 6  # the first three powers of a root of unity
_ROOT_HALF = sqrt(0.5)
Complex: TypeAlias = tuple[Vector, Vector]


@kernel
def prepare_twiddles(twiddles: Pointer, points: int) -> None:
    for index in range(points >> 2):
        for power in range(3):
            turns = real(index * (power + 1)) / real(points)
            twiddles[TWIDDLE_FLOATS * index + 2 * power] = cosine(turns)
            twiddles[TWIDDLE_FLOATS * index + 2 * power + 1] = cosine(turns + 0.25)


@kernel
def bit_reversed(index: int, points: int) -> int:
    position = 0
    while points > 1:
        position = (position << 1) | (index & 1)
        index >>= 1
        points >>= 1
    return position


@kernel
def load_point(at: Pointer) -> Complex:
    return load(at), load(at + LANES)


@kernel
def _store_point(at: Pointer, value: Complex) -> None:
    store(at, value[0])
    store(at + LANES, value[1])


@kernel
def _rotated(value: Complex, twiddle: Pointer) -> Complex:
    cos, sin = twiddle[0], twiddle[1]
    return value[0] * cos - value[1] * sin, value[0] * sin + value[1] * cos


@kernel
def _two_point(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@kernel
def _two_point_turned(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    """a - ib and a + ib."""
    return (a[0] + b[1], a[1] - b[0]), (a[0] - b[1], a[1] + b[0])


@kernel
def _four_point(at: Pointer, stride: int) -> tuple[Complex, Complex, Complex, Complex]:
    even_sum, even_difference = _two_point(load_point(at), load_point(at + 2 * stride))
    odd_sum, odd_difference = _two_point(load_point(at + stride), load_point(at + 3 * stride))
    zeroth, second = _two_point(even_sum, odd_sum)
    first, third = _two_point_turned(even_difference, odd_difference)
    return zeroth, first, second, third


@kernel
def _radix_four_pass(data: Pointer, points: int, span: int, twiddles: Pointer, skip: int) -> None:
    """Split each transform of `span` points among `points` into four."""
    stride = (span >> 2) * POINT
    start = 0
    while start < points:
        at, twiddle = data + start * POINT, twiddles
        for _ in range(span >> 2):
            zeroth, first, second, third = _four_point(at, stride)
            first = _rotated(first, twiddle)
            second = _rotated(second, twiddle + 2)
            third = _rotated(third, twiddle + 4)
            _store_point(at, zeroth)
            _store_point(at + stride, second)
            _store_point(at + 2 * stride, first)
            _store_point(at + 3 * stride, third)
            at, twiddle = at + POINT, twiddle + skip * TWIDDLE_FLOATS
        start += span


@kernel
def _store_pair(at: Pointer, pair: tuple[Complex, Complex]) -> None:
    _store_point(at, pair[0])
    _store_point(at + POINT, pair[1])


@kernel
def _finish_fours(data: Pointer, points: int) -> None:
    for start in range(0, points, 4):
        at = data + start * POINT
        zeroth, first, second, third = _four_point(at, POINT)
        _store_pair(at, (zeroth, second))
        _store_pair(at + 2 * POINT, (first, third))


@kernel
def _finish_eights(data: Pointer, points: int) -> None:
    for start in range(0, points, 8):
        at = data + start * POINT
        even, odd = _four_point(at, 2 * POINT), _four_point(at + POINT, 2 * POINT)
        # The odd half's bins 1 and 3, turned by an eighth of a circle.
        first = (odd[1][0] + odd[1][1]) * _ROOT_HALF, (odd[1][1] - odd[1][0]) * _ROOT_HALF
        third = (odd[3][0] + odd[3][1]) * _ROOT_HALF, (odd[3][1] - odd[3][0]) * _ROOT_HALF
        _store_pair(at, _two_point(even[0], odd[0]))
        _store_pair(at + 2 * POINT, _two_point_turned(even[2], odd[2]))
        _store_pair(at + 4 * POINT, _two_point(even[1], first))
        _store_pair(at + 6 * POINT, _two_point_turned(even[3], third))


@kernel
def transform(data: Pointer, points: int, twiddles: Pointer) -> None:
    """`points` is a power of two from 16."""
    _radix_four_pass(data, points, points, twiddles, 1)
    quarter = points >> 2
    for index in range(4):  # one quarter at a time, so that it stays in the first-level cache
        part = data + index * quarter * POINT
        span, skip = quarter, 4
        while span > 8:
            _radix_four_pass(part, quarter, span, twiddles, skip)
            span, skip = span >> 2, skip << 2
        if span == 8:
            _finish_eights(part, quarter)
        else:
            _finish_fours(part, quarter)
