"""Features → probabilities: the native engine, which runs the layers that `edge.native` packed."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

import numpy as np

from edge.kernels.simd.int8 import (
    STORED_OFFSET,
    TILE_CHANNELS,
    TILE_POSITIONS,
    biased_sums,
    load_bias,
    load_quantised,
    store_quantised,
    tile_instructions,
)
from edge.kernels.simd.memory import (
    Pointer,
    Record,
    bytes_at,
    floats_at,
    integers_at,
    kernel,
    layer_at,
    program_of,
    real,
)
from edge.kernels.simd.vector import load_block, splat_block
from edge.native import abi
from edge.native.abi import BLOCK_LANES, STEP_INPUTS

LAYER_BYTES = ctypes.sizeof(abi.Layer)
STEP_WEIGHTS = STEP_INPUTS * BLOCK_LANES
SUM_INTEGERS = TILE_POSITIONS * BLOCK_LANES


def _tile_kernel(positions: int, tile_channels: int) -> Callable[..., None]:
    empty, add_step, store_tile = tile_instructions(positions, tile_channels)

    @kernel
    def convolve_tile(
        program: Record, layer: Record, inputs: Pointer, out: Pointer, first: int, sums: Pointer
    ) -> None:
        """All output channels at `positions` positions from `first`."""
        patches = integers_at(program, layer.patches) + first
        step_offsets = integers_at(program, layer.step_offsets)
        channels, steps = layer.channels, layer.steps
        zero, lowest = layer.zero, layer.lowest
        for block in range(0, channels, BLOCK_LANES):
            for part in range(0, BLOCK_LANES, tile_channels):
                weights = bytes_at(program, layer.weights) + (
                    block * steps * STEP_INPUTS + 4 * part
                )
                tile = empty()
                for step in range(steps):
                    at = inputs + step_offsets[step]
                    tile = add_step(tile, weights + step * STEP_WEIGHTS, at, patches)
                store_tile(sums + part, tile)
            weight_sums = integers_at(program, layer.weight_sums) + block
            bias = load_bias(integers_at(program, layer.bias) + block, weight_sums)
            multipliers = load_block(floats_at(program, layer.multipliers) + block)
            for position in range(positions):
                value = biased_sums(sums + position * BLOCK_LANES, bias) * multipliers
                store_quantised(out + ((first + position) * channels + block), value, zero, lowest)

    return convolve_tile


_convolve_many = _tile_kernel(TILE_POSITIONS, TILE_CHANNELS)
_convolve_one = _tile_kernel(1, min(2 * TILE_CHANNELS, BLOCK_LANES))


@kernel
def _signed(stored: int) -> int:
    return int(np.int8(stored - STORED_OFFSET))


@kernel
def _convolve(program: Record, layer: Record, inputs: Pointer, out: Pointer, sums: Pointer) -> None:
    first = 0
    while first + TILE_POSITIONS <= layer.positions:
        _convolve_many(program, layer, inputs, out, first, sums)
        first += TILE_POSITIONS
    for position in range(first, layer.positions):
        _convolve_one(program, layer, inputs, out, position, sums)
    if layer.sigmoid:
        table = bytes_at(program, layer.sigmoid) + 128
        for index in range(layer.positions * layer.channels):
            out[index] = table[_signed(out[index])] + STORED_OFFSET


@kernel
def _mean_pool(layer: Record, inputs: Pointer, out: Pointer) -> None:
    for block in range(0, layer.channels, BLOCK_LANES):
        sums = splat_block(0.0)
        for position in range(layer.positions):
            sums += load_quantised(inputs + (position * layer.channels + block)) - layer.zero
        mean = sums * (1.0 / real(layer.positions))
        store_quantised(out + block, mean, layer.zero, layer.lowest)


@kernel
def _run_layers(state: Record, first: int, count: int, inputs: Pointer) -> Pointer:
    """Layers write to the two activation buffers in turn, starting with the first."""
    program = program_of(state)
    for index in range(count):
        layer = layer_at(program, program.layers + (first + index) * LAYER_BYTES)
        out = bytes_at(state, state.activations + (index & 1) * program.activation_bytes)
        if layer.kind == abi.CONVOLUTION:
            _convolve(program, layer, inputs, out, integers_at(state, state.sums))
        else:
            _mean_pool(layer, inputs, out)
        inputs = out
    return inputs


@kernel
def remember_silence(state: Record) -> None:
    """Make room for this second's embedding, and fill it with zeros, which stand for silence."""
    program, history = program_of(state), bytes_at(state, state.history)
    size = program.embedding_bytes
    kept = (program.context - 1) * size
    for index in range(kept):
        history[index] = history[index + size]
    for index in range(kept, kept + size):
        history[index] = program.embedding_zero + STORED_OFFSET


@kernel
def run_network(state: Record, features: Pointer) -> None:
    program = program_of(state)
    inputs = bytes_at(state, state.activations + program.activation_bytes)
    for at in range(0, program.feature_count, BLOCK_LANES):
        scaled = load_block(features + at) * program.input_gain
        store_quantised(inputs + at, scaled, program.input_zero, np.float32(-128))
    result = _run_layers(state, 0, program.encoder_layers, inputs)
    if program.head_layers:
        history = bytes_at(state, state.history)
        newest = history + (program.context - 1) * program.embedding_bytes
        for index in range(program.embedding_bytes):
            newest[index] = result[index]
        result = _run_layers(state, program.encoder_layers, program.head_layers, history)
    outputs = floats_at(state, state.outputs)
    for index in range(program.output_count):  # a sigmoid's output: scale 1/256, zero point -128
        outputs[index] = real(_signed(result[index]) + 128) / 256.0
