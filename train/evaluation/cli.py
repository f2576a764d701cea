"""`edge-train evaluate`, which takes any kind of model."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

from edge.cli.command import add_force_option, add_model_options, model_files
from edge.errors import require, unknown_name
from edge.modelfile.reading import ENGINE_NAMES
from edge.system.outputs import Outputs, is_standard_output
from train.evaluation.selection import Selection, add_selection

Figures = Iterator[dict[str, Any]]


def _load(options: argparse.Namespace) -> Any:
    from edge.media.running import load_for_files

    if options.engine == "torch":
        from train.fitting.networks import load_float

        return load_float(options.model)
    if options.engine not in (None, *ENGINE_NAMES):
        raise unknown_name("engine", options.engine, [*ENGINE_NAMES, "torch"])
    return load_for_files(options.model, options.engine)


def _of_tagger(model: Any, options: argparse.Namespace, outputs: Outputs) -> Figures:
    from train.evaluation.tags import background_audio, score_background, score_tagger, tagged_audio

    selection, tags = Selection.of(options), list(model.thresholds)
    tagged = [tagged_audio(source, tags, selection) for source in options.data]
    background = [part for path in options.background for part in background_audio(path, selection)]
    outputs.protect(path for audio in tagged for path in audio.files)
    outputs.protect(path for _, paths in background for path in paths)
    for audio in tagged:
        (score := score_tagger(model, audio.scored)).show(audio.name)
        yield {"name": audio.name, **asdict(score)}
    for name, paths in background:
        (events := score_background(model, name, paths)).show()
        yield asdict(events)


def _of_genre_model(model: Any, options: argparse.Namespace, outputs: Outputs) -> Figures:
    from train.evaluation.genre import labelled_audio
    from train.evaluation.segments import score_segments

    require(
        not (options.background or options.tag_map), "--background and --tag-map are for taggers"
    )
    selection = Selection.of(options)
    labelled = [audio for source in options.data for audio in labelled_audio(source, selection)]
    outputs.protect(path for audio in labelled for path in audio.files)
    for audio in labelled:
        score = audio.score(model)
        if audio.seconds:
            score.figures.update(score_segments(model, audio.clips[0].path, audio.seconds))
        score.show()
        yield {"name": score.name, **score.as_dict()}


def _evaluate(options: argparse.Namespace) -> None:
    require(bool(options.data or options.background), "name the data to score, or --background")
    model, outputs = _load(options), Outputs(options.force)
    outputs.protect([*options.data, *options.background, options.tag_map])
    outputs.protect(model_files(options.model))
    outputs.claim(options.json)
    figures_of = _of_genre_model if model.task == "genre" else _of_tagger
    piped = options.json and is_standard_output(options.json)
    with redirect_stdout(sys.stderr if piped else sys.stdout):
        results = list(figures_of(model, options, outputs))
    if options.json:
        with outputs.text(options.json) as file:
            print(json.dumps(results, indent=1), file=file)


def add_actions(actions: Any) -> None:
    parser = actions.add_parser("evaluate", help="score a model on labelled audio")
    add = parser.add_argument
    what = "as for training, or programmes with a table each"
    add("data", nargs="*", type=Path, metavar="DATA", help=what)
    add_model_options(parser, ["torch"])
    add_selection(parser)
    add(
        "--background",
        type=Path,
        action="append",
        default=[],
        metavar="DATA",
        help="count a tagger's events in a recording, a folder, or each class of a genre table; "
        "may be repeated",
    )
    add("--json", type=Path, metavar="FILE", help="write the figures here too")
    add_force_option(parser)
    parser.set_defaults(action=_evaluate)
