"""PCM bytes ↔ floats with full scale at ±1."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from edge.kernels.simd.memory import (
    Pointer,
    address_of,
    bytes_at,
    instruction,
    kernel,
    shorts_at,
    whole,
)
from edge.kernels.simd.vector import (
    FLOAT,
    INT8,
    INT32,
    VectorType,
    call,
    constant,
    read,
    shuffle,
    store,
)
from edge.native import abi
from edge.native.abi import BLOCK_LANES, SAMPLE_BYTES

S16, F32, S24_PACKED, S24, S32, U8 = abi.FORMAT_CODES.values()
_FULL_SCALES = tuple(2.0 ** (8 * used - 1) for _, used in abi.SAMPLE_FORMATS.values())
_PEAK_LIMIT_BITS = int(np.float32(abi.MAX_FLOAT_PEAK).view(np.int32))
_INFINITY_BITS = int(np.float32(np.inf).view(np.int32))


def _decoder(name: str, lanes: int) -> Callable[..., Any]:
    size, used = abi.SAMPLE_FORMATS[name]
    floats, integers = ir.VectorType(FLOAT, lanes), ir.VectorType(INT32, lanes)

    @instruction(VectorType(lanes))
    def decode(builder: Any, pcm: Any) -> Any:
        raw = read(builder, pcm, lanes * size, INT8, align=1)
        if name == "f32le":
            return builder.bitcast(raw, floats)
        if name == "u8":
            raw = builder.xor(raw, constant(raw, -128))
        if used == 3:  # move the three bytes to the top of four, above a zero
            zero = lanes * size
            order = [at for i in range(0, zero, size) for at in (zero, i, i + 1, i + 2)]
            values, bits = (
                builder.bitcast(shuffle(builder, raw, order, raw.type(None)), integers),
                32,
            )
        else:
            bits = 8 * size
            values = builder.bitcast(raw, ir.VectorType(ir.IntType(bits), lanes))
            values = builder.sext(values, integers) if bits < 32 else values
        converted = builder.sitofp(values, floats)
        return builder.fmul(converted, constant(converted, 2.0 ** (1 - bits)))

    return decode


def _converter(name: str) -> Callable[[Pointer, Pointer, int], None]:
    size = abi.SAMPLE_FORMATS[name][0]
    lanes = 2 * BLOCK_LANES
    decode_many, decode_one = _decoder(name, lanes), _decoder(name, 1)

    @kernel
    def convert(out: Pointer, pcm: Pointer, count: int) -> None:
        for start in range(0, count - lanes + 1, lanes):
            store(out + start, decode_many(pcm + start * size))
        for index in range(count & -lanes, count):
            store(out + index, decode_one(pcm + index * size))

    return convert


_from_s16, _from_f32, _from_s24_packed, _from_s24, _from_s32, _from_u8 = map(
    _converter, abi.SAMPLE_FORMATS
)


@kernel
def to_floats(out: Pointer, pcm: Pointer, count: int, sample_format: int) -> None:
    if sample_format == S16:
        _from_s16(out, pcm, count)
    elif sample_format == F32:
        _from_f32(out, pcm, count)
    elif sample_format == S24_PACKED:
        _from_s24_packed(out, pcm, count)
    elif sample_format == S24:
        _from_s24(out, pcm, count)
    elif sample_format == S32:
        _from_s32(out, pcm, count)
    else:
        _from_u8(out, pcm, count)


@kernel
def _rounded(value: float) -> int:
    return whole(value + (0.5 if value > 0 else -0.5))


@kernel
def from_floats(pcm: Pointer, values: Pointer, count: int, sample_format: int) -> None:
    """For values inside full scale."""
    size, full_scale = SAMPLE_BYTES[sample_format], _FULL_SCALES[sample_format]
    if sample_format == F32:
        for index in range(size * count):
            pcm[index] = bytes_at(values, 0)[index]
        return
    if sample_format == S16 and address_of(pcm) & 1 == 0:  # the usual case, which vectorises
        for index in range(count):
            shorts_at(pcm, 0)[index] = _rounded(values[index] * full_scale)
        return
    for index in range(count):
        rounded = _rounded(values[index] * full_scale) + (128 if sample_format == U8 else 0)
        for byte in range(size):
            pcm[index * size + byte] = rounded >> (8 * byte)


def _peak_reader(lanes: int) -> Callable[..., Any]:
    @instruction(types.int32)
    def peak_bits(builder: Any, pcm: Any) -> Any:
        """The largest magnitude as an integer's bits, by which NaN and infinity come highest."""
        bits = read(builder, pcm, lanes, INT32, align=1)
        magnitudes = builder.and_(bits, constant(bits, 0x7FFFFFFF))
        return call(builder, f"llvm.vector.reduce.smax.v{lanes}i32", INT32, magnitudes)

    return peak_bits


_PEAK_LANES = 8 * BLOCK_LANES
_peak_of_many, _peak_of_one = _peak_reader(_PEAK_LANES), _peak_reader(1)


@kernel
def _check_floats(pcm: Pointer, count: int) -> int:
    """0 if these float samples are audio, or else the error."""
    peak = 0
    for start in range(0, count - _PEAK_LANES + 1, _PEAK_LANES):
        peak = max(peak, _peak_of_many(pcm + 4 * start))
    for index in range(count & -_PEAK_LANES, count):
        peak = max(peak, _peak_of_one(pcm + 4 * index))
    if peak >= _INFINITY_BITS:
        return abi.NOT_FINITE
    return abi.TOO_LOUD if peak > _PEAK_LIMIT_BITS else 0


@kernel
def check_format(sample_rate: int, channels: int) -> int:
    if not abi.MIN_SAMPLE_RATE <= sample_rate <= abi.MAX_SAMPLE_RATE:
        return abi.BAD_RATE
    return 0 if 1 <= channels <= abi.MAX_CHANNELS else abi.BAD_CHANNELS


@kernel
def check_pcm(pcm: Pointer, frames: int, channels: int, sample_format: int) -> int:
    if frames < 0 or not 0 <= sample_format < len(SAMPLE_BYTES):
        return abi.BAD_ARGUMENT
    if frames > 0 and address_of(pcm) == 0:
        return abi.BAD_ARGUMENT
    return _check_floats(pcm, frames * channels) if sample_format == F32 else 0
