"""Writing a file so that it appears whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge.system.stopping import raise_if_stopped


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path beside `path`, which takes its place unless the block raises."""
    if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
        yield path
        return
    path = path.resolve()  # a link stays a link
    partial = path.with_name(f".partial-{os.urandom(4).hex()}{path.suffix}")
    try:
        yield partial
        raise_if_stopped()
        partial.replace(path)
    except OSError as error:
        if str(error.filename) == str(partial):
            error.filename = str(path)
        raise
    finally:
        if partial.exists():
            partial.unlink()


def same_file(path: Path, other: str | Path) -> bool:
    """True through links too."""
    return path.exists() and os.path.exists(other) and path.samefile(other)
