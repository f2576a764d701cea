"""Words that threads share with no lock. Each is the processor's own instructions, not a call."""

from __future__ import annotations

from typing import Any

from numba import types

from edge.kernels.simd.memory import instruction


@instruction(lambda pointer: pointer.dtype)
def load_shared(builder: Any, pointer: Any) -> Any:
    return builder.load_atomic(pointer, "monotonic", 4)


@instruction(types.none)
def store_shared(builder: Any, pointer: Any, value: Any) -> None:
    builder.store_atomic(value, pointer, "monotonic", 4)


@instruction(types.int32)
def exchange(builder: Any, pointer: Any, value: Any) -> Any:
    """What was written before it is seen by the thread that next exchanges or replaces the word."""
    return builder.atomic_rmw("xchg", pointer, value, "acq_rel")


@instruction(types.boolean)
def replace_if(builder: Any, pointer: Any, expected: Any, value: Any) -> Any:
    return builder.extract_value(builder.cmpxchg(pointer, expected, value, "acq_rel", "acquire"), 1)
