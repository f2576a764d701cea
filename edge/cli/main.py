"""The `edge` command. Each action imports what it needs, so `--help` and `listen` stay light."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from edge.cli.command import add_jobs_option, add_model_options, at_least, new_parser, run
from edge.native import abi

FORMATS = (
    "table",
    "jsonl",
    "audacity",
    "dcase",
    "csv",
    "vtt",
    "textgrid",
)  # of edge.cli.formats


def _classify(options: argparse.Namespace) -> int:
    from edge.cli.files.classify import classify

    return classify(options)


def _listen(options: argparse.Namespace) -> int:
    from edge.cli.listen import listen

    return listen(options)


def _equalize(options: argparse.Namespace) -> None:
    from edge.cli.files.equalize import equalize_file

    equalize_file(options)


def _print_presets(_options: argparse.Namespace) -> None:
    from edge.presets import DEFAULT_PRESETS

    print(DEFAULT_PRESETS.read_text(encoding="utf-8"), end="")


def _add_track_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--track", type=at_least(1), help="the audio track, from 1 (the file's default one)"
    )


def _add_stream_options(parser: argparse.ArgumentParser, reads_files: bool) -> None:
    add_model_options(parser)
    parser.add_argument(
        "--hold",
        type=float,
        default=abi.DEFAULT_HOLD_SECONDS,
        metavar="SECONDS",
        help="sure evidence that it takes to change the mode; lower is more eager (%(default)s)",
    )
    if reads_files:
        _add_track_option(parser)


def _add_tag_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tags", action="store_true", help="add household sounds to each second")
    parser.add_argument("--tagger", metavar="NAME|PATH", help="add them with this tagger")


def _add_file_options(parser: argparse.ArgumentParser, formats: Sequence[str]) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="audio, video, or a folder of them"
    )
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=formats,
        default="table",
        help="table and jsonl give each second; the rest give merged segments (%(default)s)",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        help="write to this file; a folder for several files in a format that describes one",
    )
    add_jobs_option(parser, "files at a time")
    parser.set_defaults(action=_classify)


def _add_classify(parser: argparse.ArgumentParser) -> None:
    _add_file_options(parser, FORMATS)
    _add_stream_options(parser, reads_files=True)
    _add_tag_options(parser)
    parser.add_argument(
        "--merge",
        choices=("label", "mode"),
        default="label",
        help="what segments follow (%(default)s)",
    )
    parser.add_argument("--plot", metavar="FILE.png", help="draw one file's spectrogram and scores")


def _add_tag(parser: argparse.ArgumentParser) -> None:
    _add_file_options(parser, [name for name in FORMATS if name != "textgrid"])
    add_model_options(parser)
    _add_track_option(parser)
    parser.set_defaults(model="tagger", merge="tags", plot=None, tags=False, tagger=None)


def _add_listen(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rate", type=int, default=48_000, help="in Hz (%(default)s)")
    parser.add_argument("--channels", type=int, default=2, help="(%(default)s)")
    parser.add_argument(
        "--sample-format",
        default="s16le",
        help=f"{', '.join(abi.SAMPLE_FORMATS)}, or ALSA's name for one (%(default)s)",
    )
    parser.add_argument(
        "--layout",
        default="wav",
        help="the order of channels: wav, alsa, or names such as FL,FR,FC,LFE,BL,BR (%(default)s)",
    )
    _add_stream_options(parser, reads_files=False)
    _add_tag_options(parser)
    parser.add_argument("--format", type=str.lower, choices=FORMATS[:2], default="table")
    parser.add_argument(
        "--on-change",
        metavar="COMMAND",
        help="run this, with no shell, for each new mode, which replaces {mode} or comes last",
    )
    parser.set_defaults(action=_listen)


def _add_equalize(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN")
    parser.add_argument(
        "destination", metavar="OUT", help="an audio file; its ending picks the codec"
    )
    _add_stream_options(parser, reads_files=True)
    parser.add_argument("--presets", metavar="FILE.toml", help="`edge presets` prints the default")
    parser.add_argument("--force", action="store_true", help="replace OUT if it exists")
    parser.set_defaults(action=_equalize)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = new_parser("edge", "Says each second whether audio is speech, music or effects.")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    _add_classify(actions.add_parser("classify", help="label audio or video files"))
    _add_tag(actions.add_parser("tag", help="find household sounds in audio or video files"))
    _add_listen(actions.add_parser("listen", help="label raw PCM from standard input, live"))
    _add_equalize(actions.add_parser("equalize", help="apply each mode's preset to a file"))
    presets = actions.add_parser("presets", help="print the default presets, to edit")
    presets.set_defaults(action=_print_presets)
    return run(parser, arguments)
