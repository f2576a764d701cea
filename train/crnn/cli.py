"""`edge-train crnn`."""

from __future__ import annotations

import argparse
from typing import Any

from edge.cli.command import at_least
from edge.system.messages import printable
from train import options as shared

CRNN_SETTINGS = ("epochs", "equal_updates", "pooled_frames")


def _crnn(options: argparse.Namespace) -> None:
    import torch

    from train.augment.methods import parse_combination
    from train.console import console
    from train.crnn import fit_crnn, onnx_export
    from train.evaluation.tags import show_held_out

    paths = onnx_export.paths_for(options.out).values()
    outputs = shared.claim_models(options, *paths, ending=".onnx")
    settings = shared.given(options, "seed", *CRNN_SETTINGS)
    recipe = fit_crnn.Recipe(parse_combination(options.augment), **settings)
    split = shared.tagged_split(options, options.seed, outputs)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(options.jobs)
    fitted = fit_crnn.fit(split, recipe, options.cache, console.print)
    for line in onnx_export.export(fitted, split, options.out, outputs):
        print(f"Wrote {printable(line)}")
    show_held_out(options.out, split)


def add_crnn_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--epochs", type=at_least(1), help="at most (100)")
    add(
        "--equal-updates",
        action="store_true",
        help="draw only as many clips an epoch as there are originals",
    )
    add(
        "--pooled-frames",
        type=int,
        choices=(1, 2, 4, 5, 10),
        help="average this many frames into one, which is that much quicker (1)",
    )


def add_actions(actions: Any) -> None:
    parser = actions.add_parser("crnn", help="train the CRNN of Kim et al., and export it to ONNX")
    shared.add_tagged_data(parser)
    shared.add_fitting(parser, "crnn.onnx")
    add_crnn_settings(parser)
    parser.set_defaults(action=_crnn)
