"""The one rule for all that a command writes: never an input, and anything else only if forced."""

from __future__ import annotations

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from edge.errors import EdgeError, naming, require
from edge.system.files import STANDARD, Name, replacing

_Identity = tuple[int, int]


def _identity(file: Name | int) -> _Identity | None:
    """What all names and links of one stored file share. Pipes and terminals have none."""
    with suppress(OSError, ValueError):
        status = os.stat(file)
        if stat.S_ISREG(status.st_mode) or stat.S_ISBLK(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def is_standard_output(path: Name) -> bool:
    return os.fspath(path) in (STANDARD, "/dev/stdout", "/dev/fd/1")


class Outputs:
    """A command's outputs. `protect` and `claim` come before the work, in any order.

    The rule is checked again as each file takes its place, since the work may have taken hours.
    """

    def __init__(self, force: bool = False) -> None:
        self._force = force
        self._inputs: set[_Identity | None] = set()
        self._claimed: dict[str, Name] = {}

    def protect(self, inputs: Iterable[Name | None]) -> None:
        """Name files that the command reads. None, folders and missing files are passed over."""
        self._inputs.update(
            _identity(0 if name == STANDARD else name) for name in inputs if name is not None
        )
        self._inputs.discard(None)
        for path in self._claimed.values():
            self._check(path)

    def claim(self, *paths: Name | None, new_folders: bool = False) -> None:
        """Refuse now what could not be written later. None is passed over.

        With `new_folders`, the caller makes any folder that is missing before it writes.
        """
        for path in paths:
            if path is None:
                continue
            self._check(path)
            place = STANDARD if is_standard_output(path) else os.path.realpath(path)
            if place != STANDARD and os.path.exists(path) and _identity(path) is None:
                continue  # any number of outputs may go to /dev/null
            require(place not in self._claimed, f"{path}: each output needs a file of its own")
            if place != STANDARD:
                folder = Path(place).parent
                while new_folders and not folder.exists():
                    folder = folder.parent
                require(folder.is_dir(), f"{path}: its folder does not exist")
                require(os.access(folder, os.W_OK), f"{path}: its folder cannot be written to")
            self._claimed[place] = path

    def _check(self, path: Name) -> None:
        require(bool(os.fspath(path)), "an output's name is empty")
        if is_standard_output(path):
            require(_identity(1) not in self._inputs, "standard output is an input; choose another")
            return
        with naming(path), suppress(FileNotFoundError):
            status = os.stat(path)
            require(not stat.S_ISDIR(status.st_mode), "it is a folder; name a file")
            require(_identity(path) not in self._inputs, "it is an input; choose another name")
            holds_data = status.st_size > 0 or stat.S_ISBLK(status.st_mode)
            if holds_data and _identity(path) and not self._force:
                raise EdgeError("it exists; give --force to replace it")

    @contextmanager
    def writing(self, path: Name) -> Iterator[Path]:
        """Yield a file to write, with the same ending. It is delivered unless the block raises."""
        self._check(path)
        if not is_standard_output(path):
            with replacing(Path(path), lambda: self._check(path)) as partial:
                yield partial
            return
        with tempfile.TemporaryDirectory() as folder:
            yield (partial := Path(folder, "output"))
            sys.stdout.flush()
            with partial.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)

    @contextmanager
    def text(self, path: Name) -> Iterator[TextIO]:
        """As `writing`, in UTF-8. Standard output gets each line as it comes."""
        if is_standard_output(path):
            self._check(path)
            yield sys.stdout
            return
        with (
            self.writing(path) as partial,
            partial.open("w", encoding="utf-8", errors="surrogateescape") as file,
        ):
            yield file
