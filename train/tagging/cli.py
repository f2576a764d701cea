"""The actions of `edge-train` for tags: `tagger`, `crnn`, `scenes` and `augment`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edge.cli.command import at_least
from edge.system.messages import printable, warn
from train import options as shared

if TYPE_CHECKING:
    from train.data.tagged_clips import Split
    from train.evaluation.tag_scores import TagScore

_FINE_TUNING: dict[str, Any] = {"steps": 600, "learning_rate": 0.005, "single_share": 0.5}


def show(name: str, score: TagScore) -> None:
    from rich.console import Console

    print(f"{printable(name)}: macro F1 {score.macro['f1']:.2f} %")
    Console().print(score.table())


def _show_held_out(model: Path, split: Split) -> None:
    from edge.media.running import load_for_files
    from train.evaluation.tags import score_tagger

    loaded = load_for_files(str(model), None)
    for name, clips in (("validation", split.validation), ("test", split.test)):
        if clips:
            show(name, score_tagger(loaded, clips))


def _tagger(options: argparse.Namespace) -> None:
    import torch

    from train.augment.methods import parse_combination
    from train.console import console
    from train.tagging.fit_tagger import Recipe, train_tagger

    shared.check_out([options.out], ".edge", options.force)
    start = None if options.from_scratch else options.fine_tune
    recipe = Recipe(
        **(_FINE_TUNING if start else {}) | shared.given(options, "steps", "seed"),
        copies=options.variants,
        augment=parse_combination(options.augment),
        start=start,
    )
    split = shared.tagged_split(options, options.seed)
    if all(set(clip.tags) & set(split.tags) for clip in split.training):
        warn(
            "with no clips of none of the tags, other sounds will get a tag too",
            "edge-train",
        )
    options.out.parent.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(options.jobs)
    train_tagger(split, recipe, options.cache, options.jobs, options.out)
    console.print(f"Wrote {options.out}")
    _show_held_out(options.out, split)


def _crnn(options: argparse.Namespace) -> None:
    import torch

    from train.augment.methods import parse_combination
    from train.console import console
    from train.crnn import fit_crnn, onnx_export

    shared.check_out(list(onnx_export.paths_for(options.out).values()), ".onnx", options.force)
    settings = shared.given(options, "seed", *CRNN_SETTINGS)
    recipe = fit_crnn.Recipe(parse_combination(options.augment), **settings)
    split = shared.tagged_split(options, options.seed)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(options.jobs)
    fitted = fit_crnn.fit(split, recipe, options.cache, console.print)
    parts: Any = (
        fitted.maker.examples(part).features for part in (split.training, split.validation)
    )
    for line in onnx_export.export(fitted, *parts, out=options.out):  # type: ignore[misc]
        print(f"Wrote {printable(line)}")
    _show_held_out(options.out, split)


def _scenes(options: argparse.Namespace) -> None:
    from train.tagging.scenes import TABLE, write_scenes

    split = shared.tagged_split(options, options.seed)
    write_scenes(split, options.counts, options.seed, options.out)
    print(f"Wrote {printable(options.out / TABLE)}")


def _augment(options: argparse.Namespace) -> None:
    from train.augment.examples import TABLE, read_any, write_examples
    from train.augment.methods import parse_combination

    variants = parse_combination(options.augment)
    clips = read_any(options.data, options.audio)
    write_examples(clips, variants, options.count, options.seed, options.out)
    print(f"Wrote {printable(options.out / TABLE)}")


CRNN_SETTINGS = ("epochs", "equal_updates", "pooled_frames")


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
    parser = actions.add_parser("tagger", help="train a device tagger; run it again to resume")
    shared.add_tagged_data(parser)
    shared.add_fitting(parser, "tagger.edge")
    shared.add_copies(parser)
    start = parser.add_mutually_exclusive_group().add_argument
    start("--fine-tune", default="tagger", metavar="NAME|PATH", help="the encoder to start from")
    start("--from-scratch", action="store_true", help="start from no encoder")
    parser.add_argument("--steps", type=at_least(1), help="(600; 12000 from scratch)")
    parser.set_defaults(action=_tagger)

    parser = actions.add_parser("crnn", help="train the CRNN of Kim et al., and export it to ONNX")
    shared.add_tagged_data(parser)
    shared.add_fitting(parser, "crnn.onnx")
    add_crnn_settings(parser)
    parser.set_defaults(action=_crnn)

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
    parser.set_defaults(action=_scenes)

    parser = actions.add_parser("augment", help="write augmented examples to listen to")
    add = parser.add_argument
    shared.add_data(parser, "recordings, tables or folders")
    add("--out", type=Path, default=Path("augmented"), metavar="DIR", help="(%(default)s)")
    add("--count", type=at_least(1), default=4, help="examples of each variant (%(default)s)")
    shared.add_augment(parser, "TS(0.8,1.2)+PS(-3.5,2)+DRC(1,2,3)+BM1+BM2")
    shared.add_audio(parser)
    shared.add_seed(parser)
    parser.set_defaults(action=_augment)
