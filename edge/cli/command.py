"""What the four commands share: how they end, and how they name a model."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Callable, Iterable, Sequence

from edge import Model, __version__, load
from edge.errors import EdgeError
from edge.system.messages import warn
from edge.system.stopping import stoppable


def new_parser(program: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=program, description=description)
    parser.add_argument("--version", action="version", version=f"edge-audio {__version__}")
    return parser


def add_model_options(parser: argparse.ArgumentParser, more_engines: Iterable[str] = ()) -> None:
    parser.add_argument(
        "--model",
        default="default",
        metavar="NAME|PATH",
        help="default, paper, tagger, or an .edge, .onnx or .tflite file",
    )
    parser.add_argument(
        "--engine",
        metavar="|".join(["native", "tflite", "onnx", *more_engines]),
        help="what runs the network (default: the one that the model's file is made for)",
    )


def add_jobs_option(parser: argparse.ArgumentParser, what: str) -> None:
    cores = min(os.cpu_count() or 1, 8)
    parser.add_argument("--jobs", type=at_least(1), default=cores, help=f"{what} (%(default)s)")


def load_models(options: argparse.Namespace) -> tuple[Model, Model | None]:
    """The model, and the tagger beside it if one was asked for."""
    name = options.tagger or ("tagger" if options.tags else None)
    return load(options.model, options.engine), load(name, options.engine) if name else None


def at_least(lowest: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest:
            raise argparse.ArgumentTypeError(f"must be a whole number from {lowest}, not {text!r}")
        return int(text)

    return whole_number


def run(parser: argparse.ArgumentParser, arguments: Sequence[str] | None, extra: str = "") -> int:
    """Call the chosen `action`, and turn the failures that users cause into one line each."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A locale's own encoding may lack a tag's letters. Broken file names pass as they are.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    options = parser.parse_args(arguments)
    try:
        with stoppable():
            status: int | None = options.action(options)
            sys.stdout.flush()
    except KeyboardInterrupt as stop:
        return 128 + int(stop.args[0]) if stop.args else 130
    except BrokenPipeError:  # the reader has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit would flush again
        return 0
    except EdgeError as error:
        warn(error, parser.prog)
    except OSError as error:
        warn(f"{error.filename}: {error.strerror}" if error.filename else error, parser.prog)
    except ModuleNotFoundError as error:
        wanted = f"edge-audio[{extra}]" if extra else "edge-audio"
        warn(f"this needs {error.name}: install {wanted}", parser.prog)
    else:
        return status or 0
    return 1
