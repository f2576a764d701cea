"""A TOML file of equaliser presets → the structure that the kernels take."""

from __future__ import annotations

import os
import reprlib
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from edge.errors import EdgeError, naming, unknown_name
from edge.native import abi

DEFAULT_PRESETS = Path(__file__).with_name("presets.toml")
FORMAT_VERSION = 2
_BALANCE_KEYS = ("centre_gain_db", "width", "gain_db")
_WIDTH = (1 + abi.WIDTH_CHANGE[0], 1 + abi.WIDTH_CHANGE[1])
_MAX_BYTES = 1 << 20


def _table(value: Any, what: str, keys: Collection[str]) -> dict[str, Any]:
    """A table with known keys, in lower case."""
    if not isinstance(value, dict):
        raise EdgeError(f"{what} must be a table with the keys {', '.join(keys)}")
    lowered = {}
    for key, item in value.items():
        if (name := key.lower().replace("center", "centre")) not in keys:
            raise unknown_name(f"key in {what}", key, keys)
        lowered[name] = item
    if len(lowered) < len(value):
        raise EdgeError(f"{what} has one key twice, spelt in two ways")
    return lowered


def _shown(value: Any) -> str:
    """Python refuses to print an endless integer, which TOML allows in hexadecimal."""
    try:
        return reprlib.repr(value)
    except ValueError:
        return "one so long"


def _number(
    table: dict[str, Any], key: str, limits: tuple[float, float], default: float | None
) -> float:
    value: Any = table.get(key, default)
    if type(value) not in (int, float) or not limits[0] <= value <= limits[1]:
        found = "and is missing" if value is None else f"not {_shown(value)}"
        raise EdgeError(f"{key} must be a number from {limits[0]:g} to {limits[1]:g}, {found}")
    return float(value)


def _filter(mode: int, entry: Any) -> abi.Filter:
    fields = _table(entry, "a filter", ("type", "hz", "gain_db", "q"))
    name = fields.get("type", "")
    name = name if isinstance(name, str) else _shown(name)
    kind = "".join(filter(str.isalpha, name.lower()))
    if kind not in abi.FILTER_TYPES:
        raise unknown_name("filter type", name, abi.FILTER_TYPES)
    has_gain = not kind.endswith("pass")
    if not has_gain and fields.get("gain_db"):
        raise EdgeError(f"a {kind} filter has no gain_db")
    return abi.Filter(
        mode=mode,
        type=abi.FILTER_TYPES.index(kind),
        hz=_number(fields, "hz", abi.FILTER_HZ, None),
        gain_db=_number(fields, "gain_db", abi.GAIN_DB, None if has_gain else 0),
        q=_number(fields, "q", abi.FILTER_Q, 0.5**0.5),
    )


def _balance(preset: dict[str, Any]) -> abi.Balance:
    return abi.Balance(
        centre_gain_db=_number(preset, "centre_gain_db", abi.CENTRE_GAIN_DB, 0),
        width_change=_number(preset, "width", _WIDTH, 1) - 1,
        gain_db=_number(preset, "gain_db", abi.GAIN_DB, 0),
    )


def _parse(path: str | os.PathLike[str]) -> dict[str, Any]:
    with open(path, "rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise EdgeError("a presets file may take 1 MiB at most")
    if b"\0" in data:
        raise EdgeError("it is not UTF-8 text, which TOML requires; save it as UTF-8")
    try:  # only comments can hold other than ASCII, so their encoding does not matter
        return tomllib.loads(data.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError) as error:  # an endless integer is a ValueError
        raise EdgeError(f"it is not valid TOML: {error}") from error


def read_presets(path: str | os.PathLike[str] | None) -> abi.Presets:
    """A mode that is left out is flat. Format 2 only adds keys, and none is needed."""
    path = DEFAULT_PRESETS if path is None else path
    with naming(path):
        document = _parse(path)
        if document.pop("format_version", FORMAT_VERSION) not in range(1, FORMAT_VERSION + 1):
            raise EdgeError(
                f"this release reads format_version 1 to {FORMAT_VERSION}; upgrade edge-audio"
            )
        document = _table(document, "the file", ("fade_seconds", "follow_speech", *abi.CLASSES))
        if not document.keys() & set(abi.CLASSES):
            raise EdgeError("it holds no preset; `edge presets` prints a file to start from")
        follow_speech = document.get("follow_speech", False)
        if not isinstance(follow_speech, bool):
            raise EdgeError(f"follow_speech must be true or false, not {_shown(follow_speech)}")
        fade_seconds = _number(document, "fade_seconds", abi.FADE_SECONDS, 0.5)
        presets, filters = abi.Presets(fade_seconds=fade_seconds, follow_speech=follow_speech), []
        for mode, name in enumerate(abi.CLASSES):
            preset = _table(document.get(name, {}), f"[{name}]", ("filters", *_BALANCE_KEYS))
            with naming(f"[{name}]"):
                presets.balances[mode] = _balance(preset)
            entries = preset.get("filters", [])
            if not isinstance(entries, list) or len(entries) > abi.MAX_FILTERS:
                raise EdgeError(f"[{name}] filters must be a list of {abi.MAX_FILTERS} at most")
            for number, entry in enumerate(entries, 1):
                with naming(f"[{name}] filter {number}"):
                    filters.append(_filter(mode, entry))
        presets.filters, presets.filter_count = (abi.Filter * len(filters))(*filters), len(filters)
        return presets
