"""Finding audio and video files."""

from __future__ import annotations

from pathlib import Path

_MEDIA_ENDINGS = frozenset(
    "3gp aac ac3 aif aifc aiff amr ape au avi caf dts eac3 ec3 flac flv m2ts m4a m4b m4v mka mkv "
    "mov mp2 mp3 mp4 mpeg mpg mts mxf oga ogg ogv opus rf64 sph spx tp trp ts vob w64 wav wave "
    "webm wma wmv wv".split()
)


def is_media(path: Path) -> bool:
    return path.suffix[1:].lower() in _MEDIA_ENDINGS


def media_files(folder: Path) -> list[Path]:
    """The audio and video files at any depth, by their endings, without hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if is_media(path)
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
