"""The `edge-train` command."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from edge.cli.command import new_parser, run
from train.augment import cli as augment
from train.crnn import cli as crnn
from train.data import cli as data
from train.evaluation import cli as evaluation
from train.genre import cli as genre
from train.studies import cli as studies
from train.tagging import cli as tagging


def main(arguments: Sequence[str] | None = None) -> int:
    parser = new_parser("edge-train", "Trains and scores models. With no action, it fits.")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    genre.add_actions(actions)
    data.add_actions(actions)
    evaluation.add_actions(actions)
    tagging.add_actions(actions)
    crnn.add_actions(actions)
    augment.add_actions(actions)
    studies.add_actions(actions)
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words and words[0] not in (*actions.choices, "-h", "--help", "--version"):
        words.insert(0, "fit")
    return run(parser, words, extra="train")
