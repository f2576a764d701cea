"""`edge listen`: raw PCM on standard input, a line a second."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator

from edge.cli.command import load_models
from edge.cli.formats import FORMATS, Source
from edge.cli.mode_hook import ModeHook
from edge.errors import EdgeError
from edge.results import Decision
from edge.system.messages import warn


def listen(options: argparse.Namespace) -> int:
    model, tagger = load_models(options)
    stream = model.stream(
        options.rate,
        options.channels,
        sample_format=options.sample_format,
        layout=options.layout,
        hold_seconds=options.hold,
        tagger=tagger,
    )
    if model.task == "tags" and options.on_change is not None:
        raise EdgeError("--on-change follows the mode, which a tagger lacks; use --tags instead")
    hook = None if options.on_change is None else ModeHook(options.on_change)
    if sys.stdin is None or sys.stdin.isatty():
        raise EdgeError("listen reads raw PCM; pipe it in from arecord, parec or ffmpeg")
    refused = False

    def decisions() -> Iterator[Decision]:
        nonlocal refused
        # One read a second: Python wakes only when there is something to decide.
        while second := sys.stdin.buffer.read(options.rate * stream.frame_bytes):
            try:
                yield from stream.push(second)
            except EdgeError as error:  # one bad second should not end a live service
                if not refused:
                    warn(f"{error}; such seconds count as silence. Is --sample-format right?")
                refused = True
                yield from stream.push(bytes(len(second)))
        yield from stream.flush()

    followed = decisions() if hook is None else hook.following(decisions())
    merge = "tags" if model.task == "tags" else "label"
    source = Source("-", merge=merge, with_tags=tagger is not None)
    for line in FORMATS[options.format].lines(source, followed):
        print(line, flush=True)
    return int(refused)
