"""`edge equalize`: audio through the equaliser, sample for sample in time with its source."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from edge.cli.command import model_files
from edge.cli.live_input import LiveInput
from edge.equalizer import Equalizer
from edge.errors import require
from edge.layouts import unstated_layout
from edge.loading import load
from edge.native.abi import MIN_SAMPLE_RATE
from edge.pcm import stored_format
from edge.system.outputs import Outputs, is_standard_output


def in_time(process: Callable[[Any], Any], chunks: Iterable[Any], quiet: Any) -> Iterator[Any]:
    """Without the equaliser's delay. `quiet` is that much silence, in the form of a chunk."""
    early = len(quiet)
    for chunk in chain(chunks, [quiet]):
        shaped = process(chunk)[early:]
        early = max(early - len(chunk), 0)
        if len(shaped):
            yield shaped


def prepare(options: argparse.Namespace) -> tuple[Outputs, Callable[..., Equalizer]]:
    """Refuse a bad output or setting before any audio is waited for."""
    outputs = Outputs(options.force)
    outputs.protect([options.source, options.presets, *model_files(options.model)])
    outputs.claim(options.destination)
    is_shown = is_standard_output(options.destination) and sys.stdout.isatty()
    require(not is_shown, "standard output is a terminal; pipe the audio to a player or a file")
    model = load(options.model, options.engine)

    def new_equalizer(*audio: int, **form: Any) -> Equalizer:
        equalizer = Equalizer(
            *audio,
            **form,
            model=model,
            presets=options.presets,
            hold_seconds=options.hold,
            strength=options.strength,
            bypass=options.bypass,
        )
        equalizer.fixed_mode = options.mode
        return equalizer

    new_equalizer(MIN_SAMPLE_RATE)
    return outputs, new_equalizer


def equalize_pipe(options: argparse.Namespace) -> int:
    """Each block goes out as it comes in, in the same form, after its WAV header if it has one."""
    _, new_equalizer = prepare(options)
    live = LiveInput(options, at_once=True)
    pcm = live.start()
    equalizer = new_equalizer(
        pcm.rate,
        pcm.channels,
        sample_format=pcm.sample_format,
        layout=pcm.layout or unstated_layout(pcm.channels, with_centre=False),
    )
    zero = b"\x80" if stored_format(pcm.sample_format) == "u8" else b"\0"
    quiet = zero * (equalizer.latency_frames * live.frame_bytes)
    process = partial(live.or_silence, equalizer.process)
    for block in chain([live.header], in_time(process, live.blocks(whole_seconds=False), quiet)):
        sys.stdout.buffer.write(block)
        sys.stdout.buffer.flush()
    return int(live.has_bad_samples)
