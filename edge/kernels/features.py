"""Band energies, as [band, frame] → what a network takes."""

from __future__ import annotations

from edge.kernels.simd.maths import logarithm
from edge.kernels.simd.memory import Pointer, Record, floats_at, kernel, real
from edge.kernels.simd.vector import keep_first, load_block, splat_block, store, total
from edge.kernels.spectrum import padded_frames
from edge.native.abi import BLOCK_LANES


@kernel
def _relative_log_mel(program: Record, energies: Pointer, out: Pointer) -> None:
    """ln(energy / the second's mean energy + floor), which no change of volume can alter."""
    count = program.feature_count
    sums = splat_block(0.0)
    for at in range(0, count, BLOCK_LANES):
        sums += load_block(energies + at)
    gain = splat_block(real(count) / (total(sums) + 1e-20))
    for at in range(0, count, BLOCK_LANES):
        store(out + at, logarithm(load_block(energies + at) * gain + program.floor))


@kernel
def _band_statistics(program: Record, energies: Pointer, out: Pointer) -> None:
    """The mean and variance of each band's log, interleaved and standardised (Yun et al.)."""
    frames, share = program.frames, 1.0 / real(program.frames)
    for band in range(program.bands):
        row = energies + band * padded_frames(program)
        sums = squares = splat_block(0.0)
        for at in range(0, frames, BLOCK_LANES):
            logs = logarithm(load_block(row + at) + program.floor)
            store(row + at, logs)
            sums += keep_first(logs, frames - at)
        mean = total(sums) * share
        for at in range(0, frames, BLOCK_LANES):
            deviation = keep_first(load_block(row + at) - mean, frames - at)
            squares += deviation * deviation
        out[2 * band], out[2 * band + 1] = mean, total(squares) * share
    centres = floats_at(program, program.standardisation)
    gains = centres + program.feature_count
    for index in range(program.feature_count):
        out[index] = (out[index] - centres[index]) * gains[index]


@kernel
def finish_features(program: Record, energies: Pointer, out: Pointer) -> None:
    """May overwrite `energies`."""
    if program.statistics:
        _band_statistics(program, energies, out)
    else:
        _relative_log_mel(program, energies, out)
