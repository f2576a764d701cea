"""What kernels are made with: the decorator, typed pointers and views of the shared structures."""

from __future__ import annotations

import ctypes
import operator
import os
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.typing import templates

from edge.compiler.targets import TARGET_VARIABLE, find_target
from edge.native import abi

TARGET = find_target(os.environ.get(TARGET_VARIABLE, "host"))
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}

# Values that exist only inside compiled code; the names are for the reader.
Pointer: TypeAlias = Any
Record: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    options = OPTIONS | {"nogil": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


def instruction(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make `emit(builder, *values)`, which writes LLVM IR, callable from kernels.

    `result` is its Numba type, or a function from the argument types to it.
    """

    def register(emit: Callable[..., Any]) -> Callable[..., Any]:
        class _Typing(templates.AbstractTemplate):  # type: ignore[misc]
            key = staticmethod(emit)

            def generic(self, given: Any, _keywords: Any) -> Any:
                returned = result if isinstance(result, types.Type) else result(*given)
                return templates.signature(returned, *given)

        templates.infer_global(emit, types.Function(_Typing))

        @extending.lower_builtin(emit, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
        def _lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            value = emit(builder, *values)
            return context.get_dummy_value() if value is None else value

        return emit

    return register


def advance(builder: Any, pointer: Any, count: Any, element: Any = None) -> Any:
    """IR for `pointer + count`, in units of `element` if one is given."""
    if element is not None:
        pointer = builder.bitcast(pointer, element.as_pointer())
    index = ir.IntType(32)(count) if isinstance(count, int) else count
    return builder.gep(pointer, [index], inbounds=True)


@extending.type_callable(operator.add)  # type: ignore[untyped-decorator]
def _type_pointer_sum(_context: Any) -> Any:
    return lambda pointer, _count: pointer if isinstance(pointer, types.CPointer) else None


@extending.lower_builtin(operator.add, types.CPointer, types.Integer)  # type: ignore[untyped-decorator]
def _lower_pointer_sum(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
    return advance(builder, *values)


def _view(result: Any, element: Any) -> Callable[..., Any]:
    """A function that reads the memory `offset` bytes after a pointer or record as `result`."""

    @instruction(result)
    def view(builder: Any, base: Any, offset: Any) -> Any:
        return builder.bitcast(advance(builder, base, offset, ir.IntType(8)), element.as_pointer())

    return view


def _record_view(structure: type[ctypes.Structure]) -> Callable[..., Any]:
    layout = ir.ArrayType(ir.IntType(8), ctypes.sizeof(structure))
    return _view(numba.from_dtype(np.dtype(structure)), layout)


bytes_at = _view(types.CPointer(types.int8), ir.IntType(8))
shorts_at = _view(types.CPointer(types.int16), ir.IntType(16))
integers_at = _view(types.CPointer(types.int32), ir.IntType(32))
floats_at = _view(types.CPointer(types.float32), ir.FloatType())
doubles_at = _view(types.CPointer(types.float64), ir.DoubleType())
filter_at = _record_view(abi.Filter)
equalizer_at = _record_view(abi.EqualizerState)
program_at = _record_view(abi.Program)
layer_at = _record_view(abi.Layer)
state_at = _record_view(abi.State)
result_at = _record_view(abi.Result)


@instruction(types.int64)
def address_of(builder: Any, pointer: Any) -> Any:
    return builder.ptrtoint(pointer, ir.IntType(64))


@instruction(types.CPointer(types.int8))
def at_address(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, ir.IntType(8).as_pointer())


@kernel
def program_of(state: Record) -> Record:
    return program_at(at_address(state.program), 0)


@kernel
def real(value: int) -> float:
    """An integer as a float, by way of 32 bits: armv7 has no instruction for 64."""
    return np.float64(np.int32(value))


@kernel
def whole(value: float) -> int:
    """A float rounded toward zero, by way of 32 bits."""
    return int(np.int64(np.int32(value)))
