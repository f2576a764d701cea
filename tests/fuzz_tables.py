"""Tables made of awkward cells, in any encoding, with damaged bytes.

Each must be read, or refused in one line. For a long search: `python tests/fuzz_tables.py`.
"""

import contextlib
import io
import tempfile
from pathlib import Path

from fuzz_choices import Choices, fuzz

from edge import EdgeError
from edge.native.abi import CLASSES
from train.data.clips import deal_out, read_clips
from train.data.tagged_clips import choose_tags, read_tagged, tags_cell
from train.evaluation.genre import read_seconds

NUMBERS = ["0", "1", "2.5", "1,5", "1,000", "", "-1", "1e308", "1e999", "nan", "１", "1_0", "²"]
NAMES = ["Dog", "dog", "Dog,Cat", '"a,b"', "none", "", "Türklingel", "=1", "a\u200b", '"', "ß;，"]
CELLS = {
    "file": [
        "a.wav",
        "b.wav",
        "뉴스.wav",
        "./a.wav",
        "..",
        "",
        "x" * 300,
        "a\0",
        "loop",
        "a.wav/b",
    ],
    "label": [*CLASSES, "Music", "noise", "", "musik"],
    "split": ["train", "val", "test", ""],
    "use": ["open", "noncommercial", ""],
    "scored": ["1", "no", ""],
    "music_present": ["1", "0"],
    **dict.fromkeys(("tags", "event_label", "group", "source", "fold", "segment", ""), NAMES),
    **dict.fromkeys(("second", "onset", "offset", "weight"), NUMBERS),
}
HEADERS = ["file label", "file tags", "file onset offset event_label", "second label"]
ENCODINGS = ["utf-8"] * 6 + "utf-8-sig utf-16 utf-16-be utf-32 cp1252 cp949 gbk utf-7".split()


def lay_out(folder):
    for name in CELLS["file"][:3]:
        (folder / name).touch()
    (folder / "loop").symlink_to("loop")
    return folder / "table.csv"


def made_up(choose):
    header = choose.of(HEADERS).split() + [choose.of([*CELLS]) for _ in range(choose.below(3))]
    rows = [[choose.of(CELLS[name]) for name in header] for _ in range(choose.below(5))]
    text = choose.of(["\n", "\r\n", "\r"]).join(map(choose.of("\t,;").join, [header, *rows]))
    data = bytearray(text.encode(choose.of(ENCODINGS), "replace"))
    if not choose.below(3):
        at = choose.below(len(data))
        data[at : at + choose.below(3)] = choose.bytes(6)
    return data


def clips(path, unlabelled, encoding):
    found = read_clips([path], unlabelled, encoding)
    assert all(clip.path.is_file() and clip.label in (*CLASSES, "") for clip in found)
    deal_out(found, 0.2, "open", 0)


def tagged(path, unlabelled, encoding):
    found = read_tagged([path], (), unlabelled, encoding)
    for clip in found:
        assert all(set(part.tags) <= set(clip.tags) for part in clip.stretches())
    tags_cell(choose_tags(found)).encode()


def seconds(path, _unlabelled, encoding):
    assert all(second.index >= 0 for second in read_seconds(path, encoding))


def check(choose, path):
    """How many of the readers took the table."""
    options = bool(choose.below(2)), choose.of([None] * 40 + ENCODINGS + ["unicode_escape"])
    path.write_bytes(made_up(choose))
    taken = 0
    for reader in (clips, tagged, seconds):
        with contextlib.suppress(EdgeError), contextlib.redirect_stderr(io.StringIO()):
            reader(path, *options)
            taken += 1
    return taken


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        table = lay_out(Path(scratch))
        fuzz(lambda data: check(Choices(data), table))
