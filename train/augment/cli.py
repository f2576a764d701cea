"""The actions of `edge-train` that write audio: `scenes` and `augment`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from edge.cli.command import add_force_option, at_least
from edge.system.messages import printable
from train import options as shared


def _scenes(options: argparse.Namespace) -> None:
    from train.data.writing import new_folder
    from train.tagging.scenes import TABLE, write_scenes

    outputs = shared.outputs_of(options)
    split = shared.tagged_split(options, options.seed, outputs)
    with new_folder(options.out, outputs, TABLE) as folder:
        write_scenes(split, options.counts, options.seed, folder)
    print(f"Wrote {printable(options.out / TABLE)}")


def _augment(options: argparse.Namespace) -> None:
    from train.augment.examples import TABLE, read_any, write_examples
    from train.augment.methods import parse_combination
    from train.data.writing import new_folder

    variants, outputs = parse_combination(options.augment), shared.outputs_of(options)
    clips = read_any(options.data, options.audio, options.encoding)
    outputs.protect(clip.path for clip in clips)
    with new_folder(options.out, outputs, TABLE) as folder:
        write_examples(clips, variants, options.count, options.seed, folder)
    print(f"Wrote {printable(options.out / TABLE)}")


def add_actions(actions: Any) -> None:
    parser = actions.add_parser("scenes", help="mix ten-second scenes with several tags")
    shared.add_tagged_data(parser)
    shared.add_seed(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--counts",
        nargs=3,
        type=at_least(0),
        default=(1_262, 316, 288),
        metavar=("TRAIN", "VALIDATION", "TEST"),
        help="(those of DCASE 2018: 1262 316 288)",
    )
    add_force_option(parser)
    parser.set_defaults(action=_scenes)

    parser = actions.add_parser("augment", help="write augmented examples to listen to")
    add = parser.add_argument
    shared.add_data(parser, "recordings, tables or folders")
    add("--out", type=Path, default=Path("augmented"), metavar="DIR", help="(%(default)s)")
    add("--count", type=at_least(1), default=4, help="examples of each variant (%(default)s)")
    shared.add_augment(parser, "TS(0.8,1.2)+PS(-3.5,2)+DRC(1,2,3)+BM1+BM2")
    shared.add_audio(parser)
    shared.add_seed(parser)
    add_force_option(parser)
    parser.set_defaults(action=_augment)
