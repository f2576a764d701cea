"""Writing a file so that it appears whole or not at all."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edge.system.stopping import raise_if_stopped

Name = str | os.PathLike[str]
STANDARD = "-"  # the name of standard input, or of standard output
_ENDING_CHARACTERS = 16  # a longer ending could push a partial file's name past the limit


def _keep_permissions(earlier: Path, partial: Path) -> None:
    with suppress(OSError):  # there may be no earlier file, and FAT has no modes
        status = earlier.stat()
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError, AttributeError):  # only root gives files away; not on Windows
                os.chown(partial, *owner)
        partial.chmod(stat.S_IMODE(status.st_mode))


@contextmanager
def replacing(path: Path, last_check: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """Yield a path beside `path`, which takes its place unless the block or `last_check` raises.

    This is for caches. What a user names is written through `edge.system.outputs`.
    """
    if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
        yield path
        return
    path = Path(os.path.realpath(path))  # a link stays a link
    partial = path.with_name(f".partial-{os.urandom(4).hex()}{path.suffix[:_ENDING_CHARACTERS]}")
    try:
        if path.exists():  # it may be private, and then so is what replaces it
            partial.touch(0o600)
        yield partial
        raise_if_stopped()
        _keep_permissions(path, partial)
        last_check()
        partial.replace(path)
    except OSError as error:
        if str(error.filename) == str(partial):
            error.filename = str(path)
        raise
    finally:
        if partial.exists():
            partial.unlink()
