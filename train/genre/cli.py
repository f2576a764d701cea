"""`edge-train fit`, which trains a genre model."""

from __future__ import annotations

import argparse
from typing import Any

from edge.cli.command import at_least
from edge.errors import EdgeError
from train import options as shared

_FINE_TUNING: dict[str, Any] = {"steps": 2_000, "learning_rate": 2e-4}


def _fit(options: argparse.Namespace) -> None:
    import torch

    from train.augment.methods import parse_combination
    from train.console import console
    from train.data.clips import read_clips, split_clips
    from train.evaluation.genre import Score
    from train.genre import fit_default, fit_paper, training

    is_paper = options.recipe == "paper"
    for name in ("steps", "fine_tune") if is_paper else ("epochs",):
        if getattr(options, name) is not None:
            raise EdgeError(f"--{name.replace('_', '-')} is not for the {options.recipe} recipe")
    outputs = shared.claim_models(options, options.out)
    augment = parse_combination(options.augment)
    if options.learning_rate is not None and not 0 < options.learning_rate <= 10:
        raise EdgeError("--learning-rate must be above 0 and at most 10")
    clips = read_clips(options.data, encoding=options.encoding)
    sides = split_clips(clips, options.use, options.seed)
    left_out = len(clips) - sum(map(len, sides))
    console.print(
        f"{len(sides[0])} recordings to train on, {len(sides[1])} to validate on; "
        f"{left_out} left out by licence, weight or split"
    )
    torch.set_num_threads(options.jobs)
    data = training.Data(*sides, options.variants, augment, options.cache, options.jobs)
    given = shared.given(options, "seed", "steps", "epochs", "learning_rate")
    with shared.writing_model(outputs, options.out, clips) as out:
        if is_paper:
            confusion = training.train_paper(data, fit_paper.Recipe(**given), out)
        else:
            recipe = fit_default.Recipe(**(_FINE_TUNING if options.fine_tune else {}) | given)
            confusion = training.train_default(data, recipe, options.fine_tune, out)
    Score("validation", confusion).show()


def add_actions(actions: Any) -> None:
    parser = actions.add_parser("fit", help="train a genre model; run it again to resume")
    add = parser.add_argument
    shared.add_data(parser, "a table, or a folder with a folder a class")
    add("--recipe", choices=("default", "paper"), default="default")
    add("--fine-tune", metavar="NAME|PATH", help="start from this model")
    add("--steps", type=at_least(1), help="of the default recipe (30000; 2000 to fine-tune)")
    add("--epochs", type=at_least(1), help="of the paper recipe (30)")
    add("--learning-rate", type=float)
    shared.add_fitting(parser, "model.edge")
    shared.add_copies(parser)
    shared.add_use(parser)
    parser.set_defaults(action=_fit)
