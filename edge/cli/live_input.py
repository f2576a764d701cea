"""Standard input as whole frames of PCM: raw, as the options describe it, or after a WAV header."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar, cast

from edge.errors import EdgeError, naming, require
from edge.pcm import FrameReader, checked_format
from edge.system.messages import warn
from edge.system.signatures import HEAD_BYTES, container_of
from edge.system.wav_header import PcmFormat, read_header, starts_a_chunk

_Result = TypeVar("_Result")
_NAME = "standard input"
_SIGNATURE_BYTES = 12
_BLOCK_BYTES = 1 << 16


class LiveInput:
    def __init__(self, options: argparse.Namespace, at_once: bool = False) -> None:
        """Wait for the first bytes: with `at_once`, for no more than have been sent."""
        self._format = PcmFormat(options.rate, options.channels, options.sample_format, "wav")
        self._layout: str | None = options.layout
        checked_format(options.rate, options.channels)
        FrameReader(options.channels, options.sample_format)  # bad options fail before any wait
        self._file = cast(io.BufferedReader, sys.stdin.buffer)
        require(not self._file.isatty(), "pipe raw PCM in, from arecord, parec or ffmpeg")
        head = self._file.read1(HEAD_BYTES)
        head += self._file.read(max((_SIGNATURE_BYTES if at_once else HEAD_BYTES) - len(head), 0))
        self._container, self._ahead = container_of(head), bytearray(head)
        self._left: int | None = None  # of the samples that a header announced
        self.header = b""
        self.has_bad_samples = False

    def start(self) -> PcmFormat:
        """Read any header, and describe the audio."""
        with naming(_NAME):
            require(
                self._container in (None, "WAV"),
                f"it is {self._container}, not raw PCM or WAV; "
                "put `ffmpeg -i - -f wav -` before this in the pipe",
            )
            if self._container:
                found, self._left, self.header = read_header(self._read)
                if found is None:
                    raise EdgeError("its WAV header states no format")
                self._format = found
            checked_format(self._format.rate, self._format.channels)
        self.frame_bytes = FrameReader(
            self._format.channels, self._format.sample_format
        ).frame_bytes
        return replace(self._format, layout=self._layout or self._format.layout)

    def _read(self, size: int, waits: bool = True) -> bytes:
        taken = bytes(self._ahead[:size])
        del self._ahead[:size]
        if waits:
            return taken + self._file.read(size - len(taken))
        return taken or self._file.read1(size)

    def _pass_the_end_of_a_wav(self, is_odd: bool) -> None:
        """Tags or another file may follow. Anything else is audio whose size was understated."""
        self._ahead[:0] = start = self._read(8 + is_odd)
        self._left = None
        if len(start) == is_odd or starts_a_chunk(start[is_odd:]):
            self._read(is_odd)
            with naming(_NAME):
                found, self._left, _ = read_header(self._read)
                require(found in (None, self._format), "a second WAV header changes the format")

    def blocks(self, whole_seconds: bool) -> Iterator[bytes]:
        """A second at a time, so that Python seldom wakes, or else whatever has come."""
        size = self._format.rate * self.frame_bytes if whole_seconds else _BLOCK_BYTES
        cut, announced = b"", self._left or 0
        while self._left != 0:
            block = self._read(min(size - len(cut), self._left or size), whole_seconds)
            if not block:
                return
            cut += block
            if whole := len(cut) - len(cut) % self.frame_bytes:
                yield cut[:whole]
                cut = cut[whole:]
            if self._left is not None:
                self._left -= len(block)
                if not self._left:
                    self._pass_the_end_of_a_wav(announced % 2 == 1)
                    announced = self._left or 0

    def or_silence(self, process: Callable[[bytes], _Result], block: bytes) -> _Result:
        """One bad block of floats should not end a live service."""
        try:
            return process(block)
        except EdgeError as error:
            if not self.has_bad_samples:
                warn(f"{error}; such audio counts as silence. Is --sample-format right?")
            self.has_bad_samples = True
            return process(bytes(len(block)))
