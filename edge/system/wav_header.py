"""The header of a WAV stream, which the standard library cannot read from a live pipe."""

from __future__ import annotations

import struct
from collections.abc import Callable
from dataclasses import dataclass

from edge.errors import EdgeError, require
from edge.layouts import MASK_ORDER

UNKNOWN_SIZE = 0x7FFF_0000  # recorders that cannot seek state this much or more, or nothing
_MAX_HEADER_BYTES = 16 << 20  # tags may hold a picture
_INTEGER, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_FORMATS = {
    (_INTEGER, 1): "u8",
    (_INTEGER, 2): "s16le",
    (_INTEGER, 3): "s24le",
    (_INTEGER, 4): "s32le",
    (_FLOAT, 4): "f32le",
}


@dataclass(frozen=True)
class PcmFormat:
    rate: int
    channels: int
    sample_format: str
    layout: str | None  # None if only the count is stated


def _format_of(chunk: bytes) -> PcmFormat:
    require(len(chunk) >= 16, "its WAV header is cut off")
    code, channels, rate, _, frame_bytes, bits = struct.unpack_from("<HHIIHH", chunk)
    size, mask = frame_bytes // max(channels, 1), 0
    is_low_three_of_four = (code, size, bits) == (_INTEGER, 4, 24)  # as arecord writes S24_LE
    if code == _EXTENSIBLE and len(chunk) >= 26:
        mask, code = struct.unpack_from("<IH", chunk, 20)
    if (code, size) not in _FORMATS:
        raise EdgeError(
            f"its WAV header states {bits}-bit samples of coding {code}; "
            "send integers or 32-bit floats"
        )
    names = [name for bit, name in enumerate(MASK_ORDER) if mask >> bit & 1]
    layout = ",".join([*names, *["SL"] * channels][:channels]) if names else None
    sample_format = "s24-32le" if is_low_three_of_four else _FORMATS[code, size]
    return PcmFormat(rate, channels, sample_format, layout)


def starts_a_chunk(start: bytes) -> bool:
    """Whether these eight bytes, which follow the samples, are more of the file's structure."""
    is_named = len(start) == 8 and start[:4].strip().isalnum()
    return is_named and (start[:4] == b"RIFF" or start[7] == 0)


def read_header(read: Callable[[int], bytes]) -> tuple[PcmFormat | None, int | None, bytes]:
    """Read up to the samples, and return their format, their size and the bytes that were read.

    The size is None where it is unknown, and 0 where the stream ends first.
    """
    found, header = None, bytearray()
    while len(start := read(8)) == 8:
        name, size = struct.unpack("<4sI", start)
        header += start
        if name == b"data":
            return found, size if 0 < size < UNKNOWN_SIZE else None, bytes(header)
        size = 4 if name in (b"RIFF", b"RF64", b"BW64") else size + size % 2
        require(len(header) + size <= _MAX_HEADER_BYTES, "its WAV header is larger than 16 MiB")
        header += (chunk := read(size))
        if name == b"fmt ":
            found = _format_of(chunk)
    return found, 0, bytes(header)
