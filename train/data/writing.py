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
from edge.errors import EdgeError
from edge.system.stopping import raise_if_stopped


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a folder that becomes `path` once it is whole. It replaces nothing."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise EdgeError(f"{path}: it exists and is not an empty folder; choose another")
    path.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path) as partial:
        yield Path(partial)
        raise_if_stopped()
        for made in list(Path(partial).iterdir()):
            shutil.move(made, path)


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
