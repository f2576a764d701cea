"""`edge classify` and `edge tag`: a result for each second of each file."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from typing import Any

from edge.cli.command import load_models
from edge.cli.events import chosen_thresholds, with_chosen_tags
from edge.cli.files.batch import Batch, Tally, Work
from edge.cli.files.curves import Curves
from edge.cli.formats import FORMATS, Source, segments, share_list
from edge.errors import require
from edge.media.decode import AudioFile
from edge.media.running import load_for_files, results_of
from edge.native.abi import CLASSES, LABELS, MIN_SAMPLE_RATE
from edge.results import Decision, Tags


class _Classifying(Work):
    def __init__(self, options: argparse.Namespace) -> None:
        model, tagger = load_models(options)
        require(model.task == "genre", f"{model.name}: it is a tagger; run it with `edge tag`")
        require(
            not tagger or options.format in ("table", "jsonl"),
            f"{options.format} has no place for tags beside labels; use `edge tag`",
        )
        self._model = model
        self._settings: dict[str, Any] = {"hold_seconds": options.hold, "tagger": tagger}
        model.stream(MIN_SAMPLE_RATE, **self._settings)  # a bad setting fails once
        self._tags = chosen_thresholds(options.tag, tagger.thresholds) if tagger else {}
        self.format = FORMATS[options.format]
        self.source = Source("", merge=options.merge, with_tags=tagger is not None)

    def results(self, audio: AudioFile) -> Iterable[Decision]:
        return with_chosen_tags(results_of(audio, self._model, **self._settings), self._tags)

    def count(self, result: Decision, seconds: Tally) -> None:
        seconds[result.label] += 1

    def summary(self, seconds: Tally) -> str:
        total = sum(seconds.values())
        return f"{total:.0f} s: {share_list(seconds, LABELS, total)}"

    def curves(self, results: list[Decision]) -> Curves:
        return Curves(
            [decision.start for decision in results] + [results[-1].end],
            {label: [decision.scores[label] for decision in results] for label in CLASSES},
            self._model.thresholds,
            {merge: list(segments(results, merge)) for merge in ("mode", "label")},
        )


class _Tagging(Work):
    def __init__(self, options: argparse.Namespace) -> None:
        self._model = model = load_for_files(options.model, options.engine)
        problem = f"{model.name}: it is not a tagger; run it with `edge classify`"
        require(model.task != "genre", problem)
        self._tags = chosen_thresholds(options.tag, model.thresholds)
        self.format, self.source = FORMATS[options.format], Source("", merge="tags")

    def results(self, audio: AudioFile) -> Iterable[Tags]:
        return with_chosen_tags(results_of(audio, self._model), self._tags)

    def count(self, result: Tags, seconds: Tally) -> None:
        for name in ("", *result.tags):  # no tag has an empty name, so that one counts all
            seconds[name] += 1

    def summary(self, seconds: Tally) -> str:
        names = sorted(filter(None, seconds), key=seconds.__getitem__, reverse=True)
        return f"Heard: {share_list(seconds, names, seconds['']) or 'no tag'}"


def classify(options: argparse.Namespace) -> int:
    return Batch(options, _Classifying(options)).run()


def tag(options: argparse.Namespace) -> int:
    return Batch(options, _Tagging(options)).run()
