"""Presets files made of awkward keys and values, in any encoding, with damaged bytes.

Each must be refused in one line, or play without passing full scale. For a long search:
`python tests/fuzz_presets.py`.
"""

import tempfile
from pathlib import Path

import numpy as np
from fuzz_choices import Choices, fuzz

import edge.presets  # before the fuzzer looks for code to follow
from edge.native.abi import CLASSES, FILTER_TYPES

ODD = ["nan", "-inf", "1e999", "9" * 5_000, "0x10", "true", '"1"', "[]", "[[1]]", "{}", "{a=1}"]
ODD += ["1979-05-27", "07:32:00", "-0.0", "1e-400", '"\\n"', "[" * 2_000, "0x" + "f" * 5_000, "1,5"]
VALUES = {
    "format_version": ["1", "2"],
    "fade_seconds": ["0.02", "0.1", "30"],
    "follow_speech": ["true", "false"],
    "centre_gain_db": ["-12", "12"],
    "width": ["0", "1e-30", "2"],
    "gain_db": ["-24", "0", "24"],
    "type": [f'"{name}"' for name in (*FILTER_TYPES, "Low-Shelf")],
    "hz": ["10", "999.5", "3840", "24000"],
    "q": ["0.1", "1", "20"],
}
SOUND = np.random.default_rng(0).uniform(-3, 3, (2_000, 6)).astype(np.float32)


def entries(choose, keys):
    found = []
    for key in keys:
        value = choose.of(VALUES[key] if choose.below(40) else ODD)
        name = choose.of([key] * 60 + [key.upper(), f'"{key}\\n"', f"{key}.x", "filters", "ß"])
        found += [f"{name} = {value}"] * choose.of([1] * 60 + [0, 0, 2])
    return found


def made_up(choose):
    lines = entries(choose, ["format_version", "fade_seconds", "follow_speech"])
    for name in CLASSES[: 1 + choose.below(3)]:
        lines += [f"[{name}]", *entries(choose, ["centre_gain_db", "width", "gain_db"])]
        one = ", ".join(entries(choose, ["type", "hz", "q", "gain_db"]))
        lines.append(f"filters = [{f'{{{one}}},' * choose.of([0, 1, 4, 16, 16, 16, 17])}]")
    text = choose.of(["\n", "\r\n"]).join(lines)
    data = bytearray(text.encode(choose.of(["utf-8"] * 9 + ["utf-8-sig", "cp1252", "utf-16"])))
    if not choose.below(6):
        at = choose.below(len(data))
        data[at : at + choose.below(3)] = choose.bytes(3)
    return data


def check(choose, path):
    """Whether the file was taken."""
    path.write_bytes(made_up(choose))
    rate, channels = choose.of([8_000, 44_100]), choose.of([1, 2, 6])
    try:
        equalizer = edge.Equalizer(rate, channels, presets=path)
    except edge.EdgeError as error:
        assert str(error).startswith(f"{path}: ") and "\n" not in str(error), error
        return False
    for mode in CLASSES:
        assert np.abs(equalizer.process(SOUND[:, :channels], mode)).max() <= 1
    return True


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        fuzz(lambda data: check(Choices(data), Path(scratch) / "presets.toml"))
