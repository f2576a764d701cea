"""An explicit float vector type, LLVM's `<N x float>`, so that speed never rests on the
auto-vectoriser.

`LANES` is one register. A block is 16 lanes on every target, which LLVM splits into as many
registers as it takes; that keeps in-order cores busy while each result is in flight.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from edge.kernels.simd.memory import TARGET, advance, instruction
from edge.native.abi import BLOCK_LANES

LANES = TARGET.lanes
FLOAT, INT32, INT8 = ir.FloatType(), ir.IntType(32), ir.IntType(8)
Vector: TypeAlias = Any


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int, element: Any = FLOAT) -> None:
        self.ir_type = ir.VectorType(element, lanes)
        super().__init__(str(self.ir_type))


@extending.register_model(VectorType)
class _VectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, numba_type.ir_type)


REGISTER, BLOCK = VectorType(LANES), VectorType(BLOCK_LANES)


def same_type(first: Any, *_others: Any) -> Any:
    return first


# Helpers that write IR.


def constant(like: Any, value: float) -> Any:
    return like.type([value] * like.type.count)


def shuffle(builder: Any, first: Any, lanes: Sequence[int], second: Any = None) -> Any:
    mask = ir.VectorType(INT32, len(lanes))(list(lanes))
    return builder.shuffle_vector(first, first if second is None else second, mask)


def repeat(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, INT32(0))
    return shuffle(builder, single, [0] * lanes)


def read(builder: Any, pointer: Any, lanes: int, element: Any = FLOAT, align: int = 4) -> Any:
    typed = builder.bitcast(pointer, ir.VectorType(element, lanes).as_pointer())
    return builder.load(typed, align=align)


def write(builder: Any, pointer: Any, vector: Any, align: int = 4) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=align)


def retyped(vector: Any, element: Any) -> Any:
    return ir.VectorType(element, vector.type.count)


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _broadcast(builder: Any, value: Any, lanes: int) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    return repeat(builder, value if value.type == FLOAT else builder.fptrunc(value, FLOAT), lanes)


def _define_operator(operations: Sequence[Callable[..., Any]], name: str) -> None:
    """Arithmetic between a vector and a vector or float."""

    def lower(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        left, right = values
        right = _broadcast(builder, right, left.type.count)
        return getattr(builder, name)(left, right, flags=["contract"])

    def typer(_context: Any) -> Any:
        return lambda left, _right: left if isinstance(left, VectorType) else None

    for operation in operations:
        extending.type_callable(operation)(typer)
        for right_type in (VectorType, types.Float):
            extending.lower_builtin(operation, VectorType, right_type)(lower)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")


# What kernels call.


@instruction(REGISTER)
def splat(builder: Any, value: Any) -> Any:
    return _broadcast(builder, value, LANES)


@instruction(BLOCK)
def splat_block(builder: Any, value: Any) -> Any:
    return _broadcast(builder, value, BLOCK_LANES)


@instruction(REGISTER)
def load(builder: Any, pointer: Any) -> Any:
    return read(builder, pointer, LANES)


@instruction(BLOCK)
def load_block(builder: Any, pointer: Any) -> Any:
    return read(builder, pointer, BLOCK_LANES)


@instruction(types.none)
def store(builder: Any, pointer: Any, vector: Any) -> None:
    write(builder, pointer, vector)


@instruction(types.UniTuple(BLOCK, 2))
def load_even_and_odd(builder: Any, pointer: Any) -> Any:
    both = read(builder, pointer, 2 * BLOCK_LANES)
    phases = [shuffle(builder, both, range(phase, 2 * BLOCK_LANES, 2)) for phase in (0, 1)]
    return cgutils.pack_array(builder, phases)


@instruction(types.float32)
def total(builder: Any, vector: Any) -> Any:
    while (half := vector.type.count // 2) > 0:
        low, high = (shuffle(builder, vector, range(start, start + half)) for start in (0, half))
        vector = builder.fadd(low, high)
    return builder.extract_element(vector, INT32(0))


@instruction(same_type)
def keep_first(builder: Any, vector: Any, count: Any) -> Any:
    """Zero all lanes but the first `count`."""
    lanes = vector.type.count
    limit = repeat(builder, builder.trunc(count, INT32), lanes)
    kept = builder.icmp_signed("<", limit.type(list(range(lanes))), limit)
    return builder.select(kept, vector, vector.type(None))


@instruction(lambda vector: types.UniTuple(vector, 2))
def split_exponent(builder: Any, vector: Any) -> Any:
    """Positive x as (m, e), with x = m · 2^e and m between √½ and √2."""
    bits = builder.bitcast(vector, retyped(vector, INT32))
    root_half, mantissa_bits = constant(bits, 0x3F3504F3), constant(bits, 23)
    exponent = builder.ashr(builder.sub(bits, root_half), mantissa_bits)
    mantissa = builder.sub(bits, builder.shl(exponent, mantissa_bits))
    parts = [builder.bitcast(mantissa, vector.type), builder.sitofp(exponent, vector.type)]
    return cgutils.pack_array(builder, parts)


@instruction(same_type)
def rough_inverse_root(builder: Any, vector: Any) -> Any:
    """1/√x within 3.5 %, by halving and negating the exponent."""
    bits = builder.bitcast(vector, retyped(vector, INT32))
    halved = builder.lshr(bits, constant(bits, 1))
    return builder.bitcast(builder.sub(constant(bits, 0x5F375A86), halved), vector.type)


@instruction(types.UniTuple(types.int32, LANES))
def load_starts(builder: Any, pointer: Any) -> Any:
    values = [builder.load(advance(builder, pointer, lane)) for lane in range(LANES)]
    return cgutils.pack_array(builder, values)


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    size = 1
    while size < LANES:  # swap the off-diagonal blocks of each size
        upper = [lane + (LANES - size if lane & size else 0) for lane in range(LANES)]
        lower = [lane + size for lane in upper]
        for top in (row for row in range(LANES) if not row & size):
            first, second = rows[top], rows[top + size]
            rows[top] = shuffle(builder, first, upper, second)
            rows[top + size] = shuffle(builder, first, lower, second)
        size *= 2
    return rows


@instruction(types.none)
def transpose_rows(builder: Any, out: Any, source: Any, starts: Any, shift: Any, gain: Any) -> None:
    """Store, column by column, the rows (source[starts[i]:] - shift) · gain, each a block long."""
    rows = []
    for start in cgutils.unpack_tuple(builder, starts):
        row = read(builder, advance(builder, source, start), BLOCK_LANES)
        rows.append(builder.fmul(builder.fsub(row, shift), gain))
    for first in range(0, BLOCK_LANES, LANES):
        square = [shuffle(builder, row, range(first, first + LANES)) for row in rows]
        for index, column in enumerate(_transposed(builder, square), first):
            write(builder, advance(builder, out, index * LANES), column)
