"""What CMake cannot make: `python -m export.firmware.sources MODEL PRESETS TARGET FOLDER`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import numpy as np

from edge import load
from edge.command import new_parser, run
from edge.formats import FORMATS, Source
from edge.host_build import object_code
from edge.loading import read_description
from edge.presets import read_presets
from edge.program import pack
from export.probe import RATE, demo_samples

_VECTOR_SECONDS = (1, 2, 3, 9, 10, 11, 12, 32, 17, 18, 19, 20, 25, 26)  # each part of the demo clip


def data_source(model: str, presets: str) -> str:
    description = read_description(model)
    program = pack(description.settings.front_end, description.network)
    filters, fade_seconds = read_presets(presets)
    rows = "".join(
        f"    {{{f.mode}, {f.type}, {f.hz!r}f, {f.gain_db!r}f, {f.q!r}f}},\n" for f in filters
    )
    numbers = "\n".join(
        ",".join(map(str, program[at : at + 32])) + "," for at in range(0, len(program), 32)
    )
    return f"""\
/* Generated from a model and a presets file. */
#include "edge.h"

static const _Alignas(64) uint8_t program[] = {{
{numbers}
}};

const void *edge_model(void) {{ return program; }}

static const edge_filter filters[] = {{
{rows}    {{0}}
}};

const edge_presets edge_built_in_presets = {{filters, {len(filters)}, {fade_seconds!r}f}};
"""


def write_vectors(model: str, folder: Path) -> None:
    """48 kHz stereo, and the host's decisions on it."""
    samples = demo_samples()
    mono = np.concatenate([samples[second * RATE :][:RATE] for second in _VECTOR_SECONDS])
    pcm = np.rint(mono[:, None] * [32_767, 24_000]).astype("<i2")
    lines = FORMATS["jsonl"].lines(Source(""), load(model).stream(RATE, 2).push(pcm))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "input.s16le").write_bytes(pcm.tobytes())
    (folder / "expected.jsonl").write_text("".join(f"{line}\n" for line in lines))


def _generate(options: argparse.Namespace) -> None:
    folder, data = Path(options.folder), data_source(options.model, options.presets)
    write_vectors(options.model, folder / "vectors")
    (folder / "data.c").write_text(data)
    (folder / "kernels.o").write_bytes(object_code(options.target))


if __name__ == "__main__":
    parser = new_parser("edge-export", "Writes the generated part of the firmware build.")
    for name in ("model", "presets", "target", "folder"):
        parser.add_argument(name)
    parser.set_defaults(action=_generate)
    sys.exit(run(parser, None, extra="export"))
