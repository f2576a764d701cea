"""`edge segment`: smooth segments with fine boundaries, overlapping spans, or shares."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

from edge.cli.files.batch import Batch, Tally, Work
from edge.cli.files.curves import Curves
from edge.cli.formats import FORMATS, Source, share_list
from edge.cli.share_formats import SHARE_FORMATS
from edge.errors import require
from edge.loading import load
from edge.media.decode import AudioFile
from edge.native.abi import CLASSES, LABELS
from edge.segmenting.timeline import Timeline, check_settings
from edge.spans import OVERLAPPING, Segment


class _Segmenting(Work):
    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._model = options, load(options.model, options.engine)
        check_settings(self._model, options.min_seconds)
        formats = SHARE_FORMATS if options.shares else FORMATS
        require(options.format in formats, f"--shares comes as {', '.join(SHARE_FORMATS)}")
        self.format = formats[options.format]
        self.source = Source("", merge="spans" if options.overlap else "segments")

    def results(self, audio: AudioFile) -> Iterator[Any]:
        options = self._options
        timeline = Timeline(audio, self._model, options.min_seconds)
        if options.plot:
            self._drawn = timeline
        if not options.shares:
            yield from timeline.overlapping() if options.overlap else timeline.segments()
        elif any((shares := timeline.shares()).values()):
            yield shares

    def count(self, result: Any, seconds: Tally) -> None:
        if isinstance(result, Segment):
            seconds[result.label] += result.end - result.start

    def summary(self, seconds: Tally) -> str:
        if self._options.overlap:
            return ", ".join(f"{label} {seconds[label]:.1f} s" for label in OVERLAPPING)
        total = sum(seconds.values())
        return f"{total:.0f} s: {share_list(seconds, LABELS, total)}" if total else ""

    def curves(self, results: list[Any]) -> Curves:
        timeline = self._drawn
        rows = {label: timeline.spans(label) for label in OVERLAPPING[::-1]}
        return Curves(
            timeline.edges().tolist(),
            dict(zip(CLASSES, timeline.evidence.presence.T.tolist(), strict=True)),
            self._model.thresholds,
            rows if self._options.overlap else {"label": timeline.segments()},
        )


def segment(options: argparse.Namespace) -> int:
    return Batch(options, _Segmenting(options)).run()
