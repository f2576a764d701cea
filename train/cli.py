"""The `edge-train` command."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edge.command import add_model_options, at_least, new_parser, printable, run
from edge.errors import EdgeError, unknown_name
from edge.files import replacing

if TYPE_CHECKING:
    from train.evaluate import Score

_ACTIONS = ("fit", "evaluate")
_FINE_TUNING: dict[str, Any] = {"steps": 2_000, "learning_rate": 2e-4}


def _show(score: Score) -> None:
    from rich.console import Console

    print(f"{printable(score.name)}: balanced accuracy {score.confusion.balanced_accuracy:.2f} %")
    for name, value in score.figures.items():
        if value is not None:
            print(f"  {name.replace('_', ' ').replace('f1', 'F1')}: {value:.2f}")
    Console().print(score.confusion.table())


def _fit(options: argparse.Namespace) -> None:
    import torch

    from edge.host_build import cache_folder
    from train import fit_default, fit_paper, training
    from train.datasets import read_clips, split_clips
    from train.evaluate import Score
    from train.report import console

    is_paper = options.recipe == "paper"
    for name in ("steps", "fine_tune") if is_paper else ("epochs",):
        if getattr(options, name) is not None:
            raise EdgeError(f"--{name.replace('_', '-')} is not for the {options.recipe} recipe")
    if options.out.suffix != ".edge" or options.out.is_dir():
        raise EdgeError(f"{options.out}: --out must name a file that ends in .edge")
    if options.out.exists() and not options.force:
        raise EdgeError(f"{options.out}: it exists; give --force to replace it")
    if options.learning_rate is not None and not 0 < options.learning_rate <= 10:
        raise EdgeError("--learning-rate must be above 0 and at most 10")
    clips = read_clips(options.data)
    sides = split_clips(clips, options.use, options.seed)
    left_out = len(clips) - sum(map(len, sides))
    console.print(
        f"{len(sides[0])} recordings to train on, {len(sides[1])} to validate on; "
        f"{left_out} left out by licence, weight or split"
    )
    options.out.parent.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(options.jobs)
    data = training.Data(
        *sides, options.variants, options.cache or cache_folder() / "training", options.jobs
    )
    names = ("seed", "steps", "epochs", "learning_rate")
    given = {name: getattr(options, name) for name in names if getattr(options, name) is not None}
    if is_paper:
        confusion = training.train_paper(data, fit_paper.Recipe(**given), options.out)
    else:
        recipe = fit_default.Recipe(**(_FINE_TUNING if options.fine_tune else {}) | given)
        confusion = training.train_default(data, recipe, options.fine_tune, options.out)
    console.print(f"Wrote {options.out}")
    _show(Score("validation", confusion))


def _evaluate(options: argparse.Namespace) -> None:
    from edge import load
    from edge.loading import ENGINE_NAMES
    from train.evaluate import evaluate

    if options.engine == "torch":
        from train.networks import load_float

        model = load_float(options.model)
    elif options.engine in (None, *ENGINE_NAMES):
        model = load(options.model, options.engine)
    else:
        raise unknown_name("engine", options.engine, [*ENGINE_NAMES, "torch"])
    results = []
    for source in options.data:
        for score in evaluate(model, source, options.with_training):
            _show(score)
            results.append({"name": score.name, **score.as_dict()})
    if options.json:
        with replacing(options.json) as partial:
            partial.write_text(json.dumps(results, indent=1) + "\n")


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "data",
        nargs="+",
        type=Path,
        metavar="DATA",
        help="a table, or a folder with a folder a class",
    )
    add("--out", type=Path, default=Path("model.edge"), help="the model to write (%(default)s)")
    add("--force", action="store_true", help="replace it if it exists")
    add("--recipe", choices=("default", "paper"), default="default")
    add("--fine-tune", metavar="NAME|PATH", help="start from this model")
    add("--steps", type=at_least(1), help="of the default recipe (30000; 2000 to fine-tune)")
    add("--epochs", type=at_least(1), help="of the paper recipe (30)")
    add("--learning-rate", type=float)
    add("--seed", type=at_least(0), default=0)
    add(
        "--variants", type=at_least(0), default=2, help="degraded copies of each clip (%(default)s)"
    )
    add(
        "--use",
        choices=("open", "unverified", "noncommercial"),
        default="unverified",
        help="the most restricted licence to train on, by the table's use column (%(default)s)",
    )
    add("--cache", type=Path, help="for features and checkpoints (the user's cache folder)")
    add(
        "--jobs",
        type=at_least(1),
        default=min(os.cpu_count() or 1, 8),
        help="cores to use (%(default)s)",
    )
    parser.set_defaults(action=_fit)


def _add_evaluate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "data",
        nargs="+",
        type=Path,
        metavar="DATA",
        help="as for fit, or programmes with a table each",
    )
    add_model_options(parser, ["torch"])
    add("--with-training", action="store_true", help="score rows marked train too")
    add("--json", type=Path, metavar="FILE", help="write the figures here too")
    parser.set_defaults(action=_evaluate)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = new_parser("edge-train", "Trains and scores models. With no action, it fits.")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    _add_fit(actions.add_parser("fit", help="train a model; run it again to resume"))
    _add_evaluate(actions.add_parser("evaluate", help="score a model on labelled audio"))
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words and words[0] not in (*_ACTIONS, "-h", "--help", "--version"):
        words.insert(0, "fit")
    return run(parser, words, extra="train")
