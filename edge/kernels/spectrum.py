"""A second of samples → mel band energies, as [band, frame].

Windows and hops are defined in seconds and bands in Hz, and the energies are scaled to be the
same at every sample rate.
"""

from __future__ import annotations

from edge.kernels.fft import POINT, bit_reversed, load_point, prepare_twiddles, transform
from edge.kernels.simd.maths import cosine, square_root
from edge.kernels.simd.memory import (
    Pointer,
    Record,
    floats_at,
    integers_at,
    kernel,
    program_of,
    real,
    whole,
)
from edge.kernels.simd.vector import (
    LANES,
    Vector,
    keep_first,
    load,
    load_block,
    load_starts,
    splat,
    splat_block,
    store,
    total,
    transpose_rows,
)
from edge.native.abi import BLOCK_LANES

BIN_FLOATS = 4  # cosine, sine, weight in the band that rises here, weight in the one that falls


@kernel
def working_rate(sample_rate: int, halvings: int) -> float:
    return real(sample_rate) / real(1 << halvings)


@kernel
def padded_frames(program: Record) -> int:
    frames: int = program.frames
    return (frames + BLOCK_LANES - 1) & -BLOCK_LANES


@kernel
def _prepare_bins(state: Record, bin_hz: float, scale: float) -> None:
    """Triangles overlap by half, so each bin feeds one rising and one falling band."""
    program = program_of(state)
    edges, edge_bins = floats_at(program, program.band_edges), integers_at(state, state.edge_bins)
    bins, order = floats_at(state, state.bins), integers_at(state, state.bin_order)
    points = state.fft_size >> 1
    for edge in range(program.bands + 2):
        edge_bins[edge] = min(whole(edges[edge] / bin_hz) + 1, points)
    for edge in range(program.bands + 1):
        for index in range(edge_bins[edge], edge_bins[edge + 1]):
            rise = (real(index) * bin_hz - edges[edge]) / (edges[edge + 1] - edges[edge])
            turns = real(index) / real(state.fft_size)
            entry = bins + BIN_FLOATS * index
            entry[0], entry[1] = cosine(turns), cosine(turns - 0.25)
            entry[2], entry[3] = scale * rise, scale * (1.0 - rise)
            order[2 * index] = POINT * bit_reversed(index, points)
            order[2 * index + 1] = POINT * bit_reversed(points - index, points)


@kernel
def prepare_spectrum(state: Record) -> None:
    program = program_of(state)
    window, length = floats_at(state, state.window), real(state.window_length)
    pedestal = program.window_pedestal
    for index in range(state.window_length):
        window[index] = pedestal - (1.0 - pedestal) * cosine(real(index) / length)
    prepare_twiddles(floats_at(state, state.twiddles), state.fft_size >> 1)
    # Each bin comes out doubled. It is divided by the window's sum, and weighed by its share of
    # the spacing that bins would have without padding.
    gain = 0.5 / (pedestal * length)
    scale = (gain if program.magnitudes else gain * gain) * length / real(state.fft_size)
    bin_hz = working_rate(state.sample_rate, state.halvings) / real(state.fft_size)
    _prepare_bins(state, bin_hz, scale)


@kernel
def mean_and_power(samples: Pointer, count: int) -> tuple[float, float]:
    """The DC offset, and the mean square without it."""
    first = samples[0]  # sums about a value near the mean lose no precision
    sums = squares = more_sums = more_squares = splat_block(0.0)
    paired = count & -(2 * BLOCK_LANES)
    for at in range(0, paired, 2 * BLOCK_LANES):
        block = load_block(samples + at) - first
        more = load_block(samples + (at + BLOCK_LANES)) - first
        sums, squares = sums + block, squares + block * block
        more_sums, more_squares = more_sums + more, more_squares + more * more
    for at in range(paired, count, BLOCK_LANES):
        block = keep_first(load_block(samples + at) - first, count - at)
        sums, squares = sums + block, squares + block * block
    offset = total(sums + more_sums) / real(count)
    return first + offset, total(squares + more_squares) / real(count) - offset * offset


@kernel
def _place_frames(state: Record, count: int) -> None:
    """Where each frame starts. A second cut short repeats the frames that it has."""
    program, starts = program_of(state), integers_at(state, state.frame_starts)
    hop = program.hop_seconds * working_rate(state.sample_rate, state.halvings)
    index = 0
    for frame in range(padded_frames(program)):
        if whole(real(index) * hop + 0.5) + state.window_length > count:
            index = 0
        starts[frame] = whole(real(index) * hop + 0.5)
        index += 1


@kernel
def _bin_power(spectrum: Pointer, order: Pointer, entry: Pointer) -> Vector:
    """Untangle one bin of the real transform from the complex one of half the size."""
    real_a, imaginary_a = load_point(spectrum + order[0])
    real_b, imaginary_b = load_point(spectrum + order[1])
    odd_real, odd_imaginary = imaginary_a + imaginary_b, real_b - real_a
    x = real_a + real_b + odd_real * entry[0] + odd_imaginary * entry[1]
    y = imaginary_a - imaginary_b + odd_imaginary * entry[0] - odd_real * entry[1]
    return x * x + y * y


@kernel
def _bin_energies(state: Record, start: int, end: int) -> None:
    spectrum, out = floats_at(state, state.spectrum), floats_at(state, state.powers)
    for index in range(start, end, 4):  # four at a time, to keep an in-order core busy
        order = integers_at(state, state.bin_order) + 2 * index
        entry, at = floats_at(state, state.bins) + BIN_FLOATS * index, out + index * LANES
        zeroth = _bin_power(spectrum, order, entry)
        first = _bin_power(spectrum, order + 2, entry + BIN_FLOATS)
        second = _bin_power(spectrum, order + 4, entry + 2 * BIN_FLOATS)
        third = _bin_power(spectrum, order + 6, entry + 3 * BIN_FLOATS)
        store(at, zeroth)
        store(at + LANES, first)
        store(at + 2 * LANES, second)
        store(at + 3 * LANES, third)
    if program_of(state).magnitudes:
        for lane in range(start * LANES, end * LANES, BLOCK_LANES):
            store(out + lane, square_root(load_block(out + lane)))


@kernel
def _sum_bands(state: Record, out: Pointer, row_floats: int) -> None:
    bands, edge_bins = program_of(state).bands, integers_at(state, state.edge_bins)
    _bin_energies(state, edge_bins[0], edge_bins[bands + 1])
    bins, energies = floats_at(state, state.bins), floats_at(state, state.powers)
    rising = splat(0.0)
    for edge in range(bands + 1):
        falling, rising = rising, splat(0.0)
        for index in range(edge_bins[edge], edge_bins[edge + 1]):
            energy = load(energies + index * LANES)
            rising += energy * bins[BIN_FLOATS * index + 2]
            falling += energy * bins[BIN_FLOATS * index + 3]
        if edge > 0:
            store(out + (edge - 1) * row_floats, falling)


@kernel
def band_energies(state: Record, samples: Pointer, count: int, offset: float, out: Pointer) -> None:
    if count != state.placed_for:
        _place_frames(state, count)
        state.placed_for = count
    starts, window = integers_at(state, state.frame_starts), floats_at(state, state.window)
    spectrum, program = floats_at(state, state.spectrum), program_of(state)
    windowed = (state.window_length + BLOCK_LANES - 1) & -BLOCK_LANES
    for frame in range(0, program.frames, LANES):
        rows = load_starts(starts + frame)
        for at in range(0, windowed, BLOCK_LANES):
            taper = load_block(window + at)
            transpose_rows(spectrum + at * LANES, samples + at, rows, splat_block(offset), taper)
        for at in range(windowed, state.fft_size):
            store(spectrum + at * LANES, splat(0.0))
        # Even and odd samples are the real and imaginary parts of a transform of half the size.
        transform(spectrum, state.fft_size >> 1, floats_at(state, state.twiddles))
        _sum_bands(state, out + frame, padded_frames(program))
