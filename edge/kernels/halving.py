"""Halving a sample rate, with a half-band filter on the even and the odd samples apart.

`phases` holds the even samples and, `ODD` floats on, the odd ones. Each has a block of history
before it.
"""

from __future__ import annotations

from typing import Any

from numba import types

from edge.kernels.simd.memory import Pointer, advance, instruction, kernel
from edge.kernels.simd.vector import (
    LANES,
    WIDE_LANES,
    all_ready,
    constant,
    even_and_odd,
    load_block,
    load_two_blocks,
    multiply_add,
    read,
    store,
    write,
)
from edge.native.abi import BLOCK_LANES

BLOCK_FRAMES = 512  # the most that are halved at once
HISTORY_FLOATS = 2 * BLOCK_LANES  # that each halving keeps
ODD = BLOCK_FRAMES // 2 + BLOCK_LANES

# One side of a 23-tap equiripple half-band filter. At 44.1 kHz it is flat to 7 kHz, and stops all
# that would fold below 7 kHz by 75 dB.
HALF_BAND = (-0.00108353936, 0.00498675648, -0.0150159541, 0.0370221012, -0.087715759, 0.311727124)


@instruction(types.none)
def _filter_wide(builder: Any, out: Any, phases: Any) -> None:
    def samples(offset: int) -> list[Any]:
        return [read(builder, advance(builder, phases, offset + at), LANES) for at in starts]

    taps, starts = len(HALF_BAND), range(0, WIDE_LANES, LANES)
    sums = [builder.fmul(centre, constant(centre, 0.5)) for centre in samples(1 - taps)]
    for tap, weight in enumerate(HALF_BAND):
        sums = all_ready(builder, sums)
        sides = all_ready(builder, samples(ODD - tap) + samples(ODD + tap + 1 - 2 * taps))
        pairs = all_ready(builder, list(map(builder.fadd, sides[: len(sums)], sides[len(sums) :])))
        sums = [
            multiply_add(builder, pair, constant(pair, weight), before)
            for pair, before in zip(pairs, sums, strict=True)
        ]
    for start, value in zip(starts, sums, strict=True):
        write(builder, advance(builder, out, start), value)


@kernel
def split_phases(phases: Pointer, samples: Pointer, count: int) -> None:
    """`count` of each."""
    for at in range(0, count, BLOCK_LANES):
        even, odd = even_and_odd(load_two_blocks(samples + 2 * at))
        store(phases + at, even)
        store(phases + (ODD + at), odd)


@kernel
def halve(out: Pointer, phases: Pointer, history: Pointer, count: int) -> None:
    """Write `count` samples at half the rate."""
    for phase in range(2):
        before, kept = phases + (phase * ODD - BLOCK_LANES), history + phase * BLOCK_LANES
        store(before, load_block(kept))
        store(kept, load_block(before + count))
    for at in range(0, count, WIDE_LANES):
        _filter_wide(out + at, phases + at)
