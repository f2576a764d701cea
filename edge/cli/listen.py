"""`edge listen`: PCM on standard input, a line a second."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from edge.cli.command import load_models
from edge.cli.events import chosen_thresholds, firing_on_modes, firing_on_tags, with_chosen_tags
from edge.cli.formats import FORMATS, Source
from edge.cli.hook import Hook
from edge.cli.live_input import LiveInput
from edge.errors import require
from edge.layouts import unstated_layout
from edge.native.abi import MIN_SAMPLE_RATE
from edge.stream import Stream


def _results(live: LiveInput, stream: Stream) -> Iterator[Any]:
    for second in live.blocks(whole_seconds=True):
        yield from live.or_silence(stream.push, second)
    yield from stream.flush()


def listen(options: argparse.Namespace) -> int:
    model, tagger = load_models(options, wants_tags=options.on_tag is not None)
    is_tagger = model.task == "tags"
    require(
        not is_tagger or options.on_change is None,
        "--on-change follows the mode, which a tagger lacks; use --on-tag, or --tags",
    )
    settings: dict[str, Any] = {"hold_seconds": options.hold, "tagger": tagger}
    model.stream(MIN_SAMPLE_RATE, **settings)  # a bad setting fails before any wait for audio
    thresholds = chosen_thresholds(options.tag, (tagger or model).thresholds)
    with ExitStack() as stack:
        on_change, on_tag = (
            None if command is None else stack.enter_context(Hook(option, command, subject))
            for option, command, subject in (
                ("--on-change", options.on_change, "mode"),
                ("--on-tag", options.on_tag, "tag"),
            )
        )
        live = LiveInput(options)
        pcm = live.start()
        layout = pcm.layout or unstated_layout(pcm.channels)
        stream = model.stream(
            pcm.rate, pcm.channels, sample_format=pcm.sample_format, layout=layout, **settings
        )
        results = with_chosen_tags(_results(live, stream), thresholds)
        if on_change:
            results = firing_on_modes(results, on_change)
        if on_tag:
            results = firing_on_tags(results, on_tag, options.cooldown)
        merge = "tags" if is_tagger else "label"
        source = Source("-", False, merge, tagger is not None, options.wall_clock)
        for line in FORMATS[options.format].lines(source, results):
            print(line, flush=True)
    return int(live.has_bad_samples)
