"""The memory layouts, constants and entry points that Python, the kernels and C share.

Fields have fixed widths and buffers are byte offsets from the start of their structure, so one
layout serves 32- and 64-bit targets.
"""

from __future__ import annotations

from ctypes import Structure, c_double, c_float, c_int32, c_uint64, c_void_p

CLASSES = ("speech", "music", "effect")
LABELS = (*CLASSES, "silence")
CLASS_COUNT = len(CLASSES)
SILENCE = LABELS.index("silence")

MIN_SAMPLE_RATE = 8_000
MAX_SAMPLE_RATE = 384_000
MAX_CHANNELS = 32
MAX_FLOAT_PEAK = 32.0  # +30 dBFS: above any decoder's overshoot, below audio scaled as integers
MAX_HOLD_SECONDS = 600.0
DEFAULT_HOLD_SECONDS = 2.2  # a one-second jingle can straddle two decisions

# name: (bytes a sample, bytes that count). A format's code is its position here.
SAMPLE_FORMATS = {
    "s16le": (2, 2),
    "f32le": (4, 4),
    "s24_3le": (3, 3),
    "s24le": (4, 3),
    "s32le": (4, 4),
    "u8": (1, 1),
}
SAMPLE_BYTES = tuple(size for size, _ in SAMPLE_FORMATS.values())
FORMAT_CODES = {name: code for code, name in enumerate(SAMPLE_FORMATS)}

# What a channel is for, which decides its weight in the downmix.
LEFT, RIGHT, CENTRE, LFE, SURROUND = range(5)

BAD_RATE = -1
BAD_CHANNELS = -2
BAD_ARGUMENT = -3
TOO_SMALL = -4
NOT_FINITE = -5
TOO_LOUD = -6

FILTER_TYPES = ("peak", "lowshelf", "highshelf", "highpass", "lowpass")
MAX_FILTERS = 16  # for each mode
FILTER_HZ, FILTER_GAIN_DB, FILTER_Q = (10.0, 24_000.0), (-24.0, 24.0), (0.1, 20.0)
FADE_SECONDS = (0.02, 30.0)
EQUALIZER_LATENCY_FRAMES = 64  # the limiter's look-ahead; a power of two

CONVOLUTION, MEAN_POOL = range(2)
BLOCK_LANES = 16  # frames and output channels come in blocks of the widest vector
STEP_INPUTS = 8  # inputs that one step of a convolution takes


def _integers(names: str) -> list[tuple[str, type[c_int32]]]:
    return [(name, c_int32) for name in names.split()]


class Program(Structure):
    """A model as the kernels read it. Its tables and weights follow in the same block."""

    _fields_ = (
        ("window_seconds", c_double),
        ("hop_seconds", c_double),
        ("window_pedestal", c_double),
        ("floor", c_float),
        ("input_gain", c_float),
        ("input_zero", c_float),
        ("thresholds", c_float * CLASS_COUNT),  # of a genre model's scores
        *_integers("frames bands magnitudes statistics feature_count band_edges standardisation"),
        *_integers("layers encoder_layers head_layers activation_bytes"),
        *_integers("context embedding_bytes embedding_zero output_count"),
        *_integers("is_tagger front_end_key"),  # equal keys mean equal features
    )


class Layer(Structure):
    """One int8 layer. Activations are [position, channel], with channels padded to a block."""

    _fields_ = (
        ("zero", c_float),
        ("lowest", c_float),
        *_integers("kind positions channels steps step_offsets"),
        *_integers("patches weights bias weight_sums multipliers sigmoid"),
    )


class State(Structure):
    """The head of a stream's or a tagger's memory. Its buffers follow in the same block."""

    _fields_ = (
        ("program", c_uint64),
        ("hold_seconds", c_float),
        ("kept_energy", c_float),
        ("flipped_energy", c_float),
        *_integers("sample_rate channels left right halvings window_length fft_size"),
        *_integers("second position staged filled placed_for heard mode has_mode"),
        *_integers("staging mix_weights mono halving_history samples"),
        *_integers(
            "window twiddles frame_starts bins bin_order edge_bins spectrum powers energies"
        ),
        *_integers("features activations history sums outputs evidence"),
    )


class Result(Structure):
    """One second's decision."""

    _fields_ = (
        ("start", c_double),
        ("end", c_double),
        *_integers("label mode"),
        ("scores", c_float * CLASS_COUNT),
        ("reserved", c_int32),  # makes the size the same under every alignment rule
    )


class Filter(Structure):
    """One biquad of one mode's preset."""

    _fields_ = (*_integers("mode type"), ("hz", c_float), ("gain_db", c_float), ("q", c_float))


class EqualizerState(Structure):
    """The head of an equaliser's memory."""

    _fields_ = (
        ("shares", c_double * CLASS_COUNT),
        ("levels", c_double * CLASS_COUNT),
        *((name, c_double) for name in ("fade_step", "release", "cut", "cut_sum")),
        ("counts", c_int32 * CLASS_COUNT),
        *_integers("channels cursor hold"),
    )


_POINTER, _INTEGER = c_void_p, c_int32

# name: argument types. Each returns an int32, and is negative for an error.
ENTRY_POINTS = {
    "edge_stream_size": (_POINTER, _INTEGER, _INTEGER),
    "edge_stream_init": (_POINTER, _INTEGER, _POINTER, _INTEGER, _INTEGER, _POINTER, c_float),
    "edge_push": (_POINTER, _POINTER, _INTEGER, _INTEGER, _POINTER, _INTEGER),
    "edge_flush": (_POINTER, _POINTER),
    "edge_tagger_size": (_POINTER,),
    "edge_tagger_init": (_POINTER, _INTEGER, _POINTER),
    "edge_tag": (_POINTER, _POINTER, _POINTER, _INTEGER),
    "edge_equalizer_size": (_INTEGER,),
    "edge_equalizer_init": (_POINTER, _INTEGER, _INTEGER, _INTEGER, _POINTER, _INTEGER, c_float),
    "edge_equalize": (_POINTER, _POINTER, _POINTER, _INTEGER, _INTEGER, _INTEGER),
    "edge_check": (_POINTER, _INTEGER, _INTEGER, _INTEGER),
}
# The stages of edge_push, for other engines, training and benchmarks. edge.h does not declare them.
_STAGES = {
    "edge_feed": (_POINTER, _POINTER, _INTEGER, _INTEGER),
    "edge_end_input": (_POINTER,),
    "edge_features": (_POINTER,),
    "edge_network": (_POINTER,),
    "edge_decide": (_POINTER, _POINTER),
    "edge_band_energies": (_POINTER, _POINTER, _POINTER),
    "edge_finish_features": (_POINTER, _POINTER, _POINTER, _INTEGER),
}
ENTRY_POINTS |= _STAGES
HOST_ONLY = frozenset(_STAGES)
