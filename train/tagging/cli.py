"""`edge-train tagger`, which trains a device tagger."""

from __future__ import annotations

import argparse
from typing import Any

from edge.cli.command import at_least
from edge.system.messages import warn
from train import options as shared

_FINE_TUNING: dict[str, Any] = {"steps": 600, "learning_rate": 0.005, "single_share": 0.5}


def _tagger(options: argparse.Namespace) -> None:
    import torch

    from train.augment.methods import parse_combination
    from train.evaluation.tags import show_held_out
    from train.tagging.fit_tagger import Recipe, train_tagger

    outputs = shared.claim_models(options, options.out)
    start = None if options.from_scratch else options.fine_tune
    recipe = Recipe(
        **(_FINE_TUNING if start else {}) | shared.given(options, "steps", "seed"),
        copies=options.variants,
        augment=parse_combination(options.augment),
        start=start,
    )
    split = shared.tagged_split(options, options.seed, outputs)
    if all(set(clip.tags) & set(split.tags) for clip in split.training):
        warn(
            "with no clips of none of the tags, other sounds will get a tag too",
            "edge-train",
        )
    torch.set_num_threads(options.jobs)
    with shared.writing_model(outputs, options.out) as out:
        train_tagger(split, recipe, options.cache, options.jobs, out)
    show_held_out(options.out, split)


def add_actions(actions: Any) -> None:
    parser = actions.add_parser("tagger", help="train a device tagger; run it again to resume")
    shared.add_tagged_data(parser)
    shared.add_fitting(parser, "tagger.edge")
    shared.add_copies(parser)
    start = parser.add_mutually_exclusive_group().add_argument
    start("--fine-tune", default="tagger", metavar="NAME|PATH", help="the encoder to start from")
    start("--from-scratch", action="store_true", help="start from no encoder")
    parser.add_argument("--steps", type=at_least(1), help="(600; 12000 from scratch)")
    parser.set_defaults(action=_tagger)
