"""What CMake cannot make: `python -m export.firmware.sources MODEL TAGGER PRESETS TARGET DIR`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from edge import __version__, load
from edge.cli.command import new_parser, run
from edge.cli.formats import FORMATS, Source
from edge.compiler.host_build import object_code
from edge.errors import require
from edge.modelfile.layers import Description
from edge.modelfile.reading import locate, read_description
from edge.native.program import pack_model
from edge.presets import read_presets
from edge.system.messages import printable
from export.probe import RATE, demo_samples

HERE = Path(__file__).parent
_VECTOR_SECONDS = (1, 2, 3, 9, 10, 11, 12, 32, 17, 18, 19, 20, 25, 26)  # each part of the demo clip
_OCTAL = [f"\\{byte:o}" for byte in range(256)]


def choose_tagger(model: str, tagger: str) -> str | None:
    """`auto` is the shipped tagger where it can share the model's features, and else `none`."""
    settings = read_description(model).settings
    require(settings.task == "genre", f"{model}: it is a tagger, and the model must give the genre")
    if tagger == "none":
        return None
    name = "tagger" if tagger == "auto" else tagger
    found = read_description(name).settings
    require(found.task == "tags", f"{name}: it is not a tagger")
    shares = found.front_end == settings.front_end
    require(shares or tagger == "auto", f"{name} cannot share the features of {model}")
    return name if shares else None


def _program_array(description: Description) -> str:
    """As a string, which compiles far faster than a list of numbers."""
    escapes = [_OCTAL[byte] for byte in pack_model(description)]
    lines = (f'"{"".join(escapes[at : at + 32])}"' for at in range(0, len(escapes), 32))
    return "static const _Alignas(64) uint8_t program[] =\n" + "\n".join(lines) + ";"


def tagger_source(tagger: str | None) -> str:
    """A file of its own, so that a static link with no tags leaves it out."""
    names, thresholds, program = list[bytes](), list[float](), "#define program 0"
    if tagger:
        description = read_description(tagger)
        names = [name.encode() for name in description.settings.labels]
        thresholds, program = list(description.settings.thresholds), _program_array(description)
    # As numbers, so that no name can be read as C.
    rows = "".join("{" + "".join(f"{byte}," for byte in name) + "0}," for name in names)
    return f"""\
/* Generated from a tagger. */
#include "edge.h"

{program}
static const unsigned char names[][{max(map(len, names), default=0) + 1}] = {{{rows}{{0}}}};
static const float thresholds[] = {{{"".join(f"{float(value)!r}f, " for value in thresholds)}1}};
enum {{ COUNT = {len(names)} }};

const void *edge_tagger_model(void) {{ return program; }}
int32_t edge_tag_count(void) {{ return COUNT; }}
const char *edge_tag_name(int32_t tag) {{
    return tag >= 0 && tag < COUNT ? (const char *)names[tag] : 0;
}}
float edge_tag_threshold(int32_t tag) {{ return thresholds[edge_tag_name(tag) ? tag : COUNT]; }}
"""


def data_source(model: str, presets: str) -> str:
    read = read_presets(presets)
    filters = read.filter_list
    balances = ", ".join(
        f"{{{b.centre_gain_db!r}f, {b.width_change!r}f, {b.gain_db!r}f}}" for b in read.balances
    )
    rows = "".join(
        f"    {{{f.mode}, {f.type}, {f.hz!r}f, {f.gain_db!r}f, {f.q!r}f}},\n" for f in filters
    )
    return f"""\
/* Generated from a model and a presets file. */
#include "edge.h"

{_program_array(read_description(model))}

const void *edge_model(void) {{ return program; }}

static const edge_filter filters[] = {{
{rows}    {{0}}
}};

const edge_presets edge_built_in_presets = {{
    filters, {len(filters)}, {read.fade_seconds!r}f, {{{balances}}}, {read.follow_speech}
}};
"""


def write_vectors(model: str, tagger: str | None, folder: Path) -> None:
    """48 kHz stereo, and the host's decisions on it."""
    samples = demo_samples()
    mono = np.concatenate([samples[second * RATE :][:RATE] for second in _VECTOR_SECONDS])
    pcm = np.rint(mono[:, None] * [32_767, 24_000]).astype("<i2")
    stream = load(model).stream(RATE, 2, tagger=load(tagger) if tagger else None)
    lines = FORMATS["jsonl"].lines(Source(""), stream.push(pcm))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "input.s16le").write_bytes(pcm.tobytes())
    (folder / "expected.jsonl").write_text("".join(f"{line}\n" for line in lines))


def write_notice(models: Iterable[str | None], folder: Path) -> None:
    """The library's licence, and the credits that each of these models carries."""
    parts = [
        f"edge-audio {__version__}\n\n"
        "Licensed under the Apache License, Version 2.0, whose text is in LICENSE."
    ]
    for model in dict.fromkeys(locate(model) for model in models if model):
        credits = read_description(model).notice.strip() or "Its file does not name its sources."
        title = f"The model {printable(model.stem)}"
        parts.append(f"{title}\n{'-' * len(title)}\n{credits}")
    (folder / "NOTICE").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def write_library(
    model: str, tagger: str | None, presets: str | Path, target: str, folder: Path
) -> list[Path]:
    """All of the library but glue.c."""
    folder.mkdir(parents=True, exist_ok=True)
    contents = {
        folder / "data.c": data_source(model, str(presets)).encode(),
        folder / "tagger.c": tagger_source(tagger).encode(),
        folder / f"kernels-{target}.o": object_code(target),
    }
    for path, content in contents.items():
        path.write_bytes(content)
    return list(contents)


def generate(
    model: str, tagger: str | None, presets: str | Path, target: str, folder: Path
) -> None:
    write_library(model, tagger, presets, target, folder / "generated")
    write_vectors(model, tagger, folder / "vectors")
    write_notice([model, tagger], folder)


def _generate(options: argparse.Namespace) -> None:
    tagger = choose_tagger(options.model, options.tagger)
    generate(options.model, tagger, options.presets, options.target, Path(options.folder))


if __name__ == "__main__":
    parser = new_parser("edge-export", "Writes the generated part of the firmware build.")
    for name in ("model", "tagger", "presets", "target", "folder"):
        parser.add_argument(name)
    parser.set_defaults(action=_generate)
    sys.exit(run(parser, None, extra="export"))
