"""The `edge-train` command, and its action `evaluate`, which takes any kind of model."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from edge.cli.command import add_model_options, new_parser, run
from edge.errors import naming, require, unknown_name
from edge.system.files import replacing
from train import options as shared
from train.augment import cli as augment
from train.crnn import cli as crnn
from train.genre import cli as genre
from train.studies import cli as studies
from train.tagging import cli as tagging


def _evaluate_tagger(model: Any, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    from train.data.tagged_clips import read_tagged
    from train.evaluation.tags import clips_to_score, score_tagger

    for source in options.data:
        clips = read_tagged([source], options.audio)
        test = clips_to_score(clips)
        with naming(source):
            require(bool(test or options.with_training), "rows marked train need --with-training")
            score = score_tagger(model, clips if options.with_training else test)
        score.show(source.name)
        yield {"name": source.name, **asdict(score)}


def _evaluate_genre(model: Any, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    from train.evaluation.genre import evaluate

    for source in options.data:
        for score in evaluate(model, source, options.with_training):
            score.show()
            yield {"name": score.name, **score.as_dict()}


def _evaluate(options: argparse.Namespace) -> None:
    from edge.media.running import load_for_files
    from edge.modelfile.reading import ENGINE_NAMES

    model: Any
    if options.engine == "torch":
        from train.fitting.networks import load_float

        model = load_float(options.model)
    elif options.engine in (None, *ENGINE_NAMES):
        model = load_for_files(options.model, options.engine)
    else:
        raise unknown_name("engine", options.engine, [*ENGINE_NAMES, "torch"])
    results = list((_evaluate_genre if model.task == "genre" else _evaluate_tagger)(model, options))
    if options.json:
        with replacing(options.json) as partial:
            partial.write_text(json.dumps(results, indent=1) + "\n")


def _add_evaluate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    shared.add_data(parser, "as for training, or programmes with a table each")
    add_model_options(parser, ["torch"])
    shared.add_audio(parser)
    add("--with-training", action="store_true", help="score rows marked train too")
    add("--json", type=Path, metavar="FILE", help="write the figures here too")
    parser.set_defaults(action=_evaluate)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = new_parser("edge-train", "Trains and scores models. With no action, it fits.")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    genre.add_actions(actions)
    _add_evaluate(actions.add_parser("evaluate", help="score a model on labelled audio"))
    tagging.add_actions(actions)
    crnn.add_actions(actions)
    augment.add_actions(actions)
    studies.add_actions(actions)
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words and words[0] not in (*actions.choices, "-h", "--help", "--version"):
        words.insert(0, "fit")
    return run(parser, words, extra="train")
