"""Writing folders of audio with their tables."""

from __future__ import annotations

import csv
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import soundfile

from edge.arrays import Floats
from edge.cli.formats import is_formula
from edge.system.outputs import Outputs
from edge.system.stopping import raise_if_stopped


@contextmanager
def new_folder(path: Path, outputs: Outputs, table: str) -> Iterator[Path]:
    """Yield a folder whose files move to `path` once all are written, and may all go there."""
    outputs.claim(path / table, new_folders=True)
    path.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path) as partial:
        yield Path(partial)
        raise_if_stopped()
        files = (made for made in Path(partial).rglob("*") if made.is_file())
        moves = {path / made.relative_to(partial): made for made in files}
        outputs.claim(*moves.keys() - {path / table}, new_folders=True)
        for place, made in moves.items():
            place.parent.mkdir(parents=True, exist_ok=True)
            with outputs.writing(place) as moved:
                shutil.move(made, moved)


def write_audio(path: Path, samples: Floats, rate: int) -> None:
    """As 16-bit FLAC, or as a float WAV file, which cannot clip."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        soundfile.write(file, samples, rate, "FLOAT" if path.suffix == ".wav" else "PCM_16")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(header)
        # An empty first entry keeps a list of names from being a formula, and reads back the same.
        writer.writerows(["," * is_formula(cell) + cell for cell in row] for row in rows)
