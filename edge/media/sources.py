"""The bytes of a file or a pipe, as parts that FFmpeg can each open and read whole.

Most recordings are one part. PyAV cannot replace a track's decoder, so a chained Ogg stream, or a
broadcast whose codec or service changes, is opened anew at each change.
"""

from __future__ import annotations

import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from typing import cast

import av
from av.container import InputContainer

from edge.errors import require
from edge.system.files import STANDARD, Name
from edge.system.signatures import HEAD_BYTES, container_of
from edge.system.stopping import raise_if_stopped
from edge.system.wav_header import UNKNOWN_SIZE

_BLOCK_BYTES = 1 << 16
_SCRIPTS = {"hls", "dash", "concat", "imf", "sdp", "sbg"}  # they name or make audio, and hold none
_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": ",".join(av.formats_available - _SCRIPTS),
    "merge_pmt_versions": "1",  # a track that moves to another PID stays one track
}
_BROADCASTS = {"MPEG-TS": "mpegts", "MPEG-PS": "mpeg"}
_INDEXED_AT_THE_END = ("MP4", "CAF", "AVI", "MXF", "AIFF", "APE", "DSD")


class Source:
    """A recording of one part, which FFmpeg reads by its name."""

    is_broadcast = False
    _options = _OPTIONS
    _demuxer: str | None = None  # for parts that could not be told by their start
    ends_anywhere = False  # a WAV stream that states no length, whose last packet is always short
    used = 0  # one past where in this part the last packet that was decoded starts

    def __init__(self, name: Name) -> None:
        self.name = os.fspath(name)

    def open_part(self) -> InputContainer:
        return self._open(f"file:{self.name}")  # a name is never a URL

    def _open(self, file: str | Source) -> InputContainer:
        return av.open(
            file, "r", self._demuxer, container_options=self._options, metadata_errors="replace"
        )

    def next_part(self) -> bool:
        """Move on, and say whether anything is left."""
        return False

    def rewind(self) -> bool:
        """Go back to the start, if that can be done."""
        return True


class Piped(Source):
    """A recording that is read once, from front to back."""

    def __init__(self, name: Name, file: BufferedReader, head: bytes) -> None:
        super().__init__(name)
        self._file, self._ahead = file, bytearray(head)
        self._failure: BaseException | None = None

    def open_part(self) -> InputContainer:
        try:
            return self._open(self)
        finally:
            self._raise_failure()

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _fill(self, size: int) -> bool:
        """Whether `size` bytes are ahead, after waiting for them."""
        while len(self._ahead) < size and (block := self._file.read1(_BLOCK_BYTES)):
            self._ahead += block
        return len(self._ahead) >= size

    def _take(self, size: int) -> bytes:
        self._fill(1)
        taken = bytes(self._ahead[:size])
        del self._ahead[:size]
        return taken

    def read(self, size: int) -> bytes:
        """FFmpeg calls this, and would lose what it raises, so a failure waits for the end."""
        try:
            raise_if_stopped()
            return b"" if self._failure else self._take(size)
        except (OSError, KeyboardInterrupt) as failure:
            self._failure = failure
            return b""

    def next_part(self) -> bool:
        self._raise_failure()
        return self._move_on()

    def _move_on(self) -> bool:
        return False

    def rewind(self) -> bool:
        return False


class OggChain(Piped):
    """A part for each link, which starts with the first pages of its streams (RFC 3533)."""

    _FIRST_PAGE = b"OggS\0\x02" + bytes(8)
    _LATER_PAGE = re.compile(rb"OggS\0[\0\x01\x04\x05]")
    _is_past_first_pages = False

    def _take(self, size: int) -> bytes:
        overlap = len(self._FIRST_PAGE) - 1  # a page may start at the end of what has been read
        if self._fill(overlap + 1):
            size = min(size, len(self._ahead) - overlap)
        start = 0
        if not self._is_past_first_pages:
            later = self._LATER_PAGE.search(self._ahead, 0, size + 5)
            self._is_past_first_pages, start = (True, later.start()) if later else (False, size)
        end = self._ahead.find(self._FIRST_PAGE, start, size + overlap)
        return super()._take(size if end < 0 else end)

    def _move_on(self) -> bool:
        while self._take(_BLOCK_BYTES):
            raise_if_stopped()
        self._is_past_first_pages = False
        return bool(self._ahead)


class Broadcast(Piped):
    """MPEG-TS or PS. A part ends where its track was last heard, and the next looks for it."""

    is_broadcast = True
    _SEARCH_BYTES = 16 << 20  # without audio, before the track counts as lost
    _STEP_BYTES = 4 << 20  # a little less than FFmpeg looks through for tracks

    def __init__(self, name: Name, file: BufferedReader, head: bytes, demuxer: str) -> None:
        super().__init__(name, file, head)
        self._demuxer = demuxer
        self._unused, self._dropped = bytearray(), 0

    def _drop(self, end: int) -> None:
        if end > self._dropped:
            del self._unused[: end - self._dropped]
            self._dropped = end

    def _take(self, size: int) -> bytes:
        self._drop(self.used)
        taken = super()._take(size) if len(self._unused) < self._SEARCH_BYTES else b""
        self._unused += taken
        return taken

    def _move_on(self) -> bool:
        # FFmpeg looks for tracks in the first seconds. Only if that fails is it made to read on.
        self._drop(self.used or self._STEP_BYTES * (self._options is not _OPTIONS))
        self._options = _OPTIONS if self.used else _OPTIONS | {"analyzeduration": str(1 << 40)}
        self._ahead[:0] = self._unused
        self._unused.clear()
        self._dropped = self.used = 0
        return self._fill(1)


def is_stored(name: Name) -> bool:
    """Whether this is a plain file, which no read can wait on for ever."""
    return name != STANDARD and os.path.isfile(name)


@contextmanager
def open_source(name: Name) -> Iterator[Source]:
    """The string `-` is standard input."""
    with ExitStack() as stack:
        is_standard = name == STANDARD
        file = cast(
            BufferedReader,
            sys.stdin.buffer if is_standard else stack.enter_context(open(name, "rb")),
        )
        require(not file.isatty(), "it is a terminal; pipe a recording in")
        head = file.read(HEAD_BYTES)
        kind = container_of(head)
        require(kind != "playlist", "it is a playlist, not a recording")
        is_plain = not is_standard and stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        demuxer = _BROADCASTS.get(kind or "")
        if kind is None and is_plain:  # a capture may start with noise
            with Source(name).open_part() as container:
                demuxer = container.format.name
        source: Source
        if demuxer and demuxer in _BROADCASTS.values():
            source = Broadcast(name, file, head, demuxer)
        elif kind == "Ogg":
            source = OggChain(name, file, head)
        elif is_plain:
            source = Source(name)
        elif kind in _INDEXED_AT_THE_END and b"mvex" not in head:  # but for MP4 in fragments
            copy = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "piped")
            with open(copy, "wb") as stored:
                stored.write(head)
                shutil.copyfileobj(file, stored)
            source = Source(copy)
        else:
            source = Piped(name, file, head)
        stated_size = int.from_bytes(head[4:8], "little")
        source.ends_anywhere = kind == "WAV" and not 0 < stated_size < UNKNOWN_SIZE
        yield source
