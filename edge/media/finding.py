"""Finding audio and video files."""

from __future__ import annotations

import os
from collections import deque
from pathlib import Path

from edge.system.messages import warn

_MEDIA_ENDINGS = frozenset(
    "3gp aac ac3 aif aifc aiff amr ape au avi caf dff dsf dts eac3 ec3 flac flv m2ts m4a m4b m4v "
    "mka mkv mov mp2 mp3 mp4 mpeg mpg mts mxf oga ogg ogv opus rf64 sph spx tp trp ts vob w64 wav "
    "wave webm wma wmv wv".split()
)


def is_media(path: Path) -> bool:
    return path.suffix[1:].lower() in _MEDIA_ENDINGS


def media_files(folder: Path) -> list[Path]:
    """The audio and video files at any depth, by their endings, without hidden ones.

    A linked folder is followed, unless it is reached by its own name too or leads back up.
    """
    found = list[Path]()
    seen = set(Path(os.path.realpath(folder)).parents)
    waiting = deque([folder])
    while waiting:
        parent = waiting.popleft()
        if (real := Path(os.path.realpath(parent))) in seen:
            continue
        seen.add(real)
        for path in sorted(parent.iterdir()):
            if path.name.startswith("."):
                continue
            if os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK):
                (waiting.append if path.is_symlink() else waiting.appendleft)(path)
            elif os.path.isdir(path):
                warn(f"{path}: this folder cannot be read, so it is left out")
            elif is_media(path) and os.path.isfile(path):
                found.append(path)
    return sorted(found)
