"""Model files: they round-trip, and damaged ones give one line."""

import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import decide, seconds
from hypothesis import given
from hypothesis import strategies as st

import edge
from edge.modelfile import archive
from edge.modelfile.reading import locate

PAPER = locate("paper").read_bytes()


def edited(member, change):
    out = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(PAPER)) as source,
        zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name in source.namelist():
            archive.writestr(
                name, change(source.read(name)) if name == member else source.read(name)
            )
    return out.getvalue()


def replaced(member, old, new):
    return edited(member, lambda data: data.replace(old, new, 1))


@pytest.mark.parametrize("name", ["default", "open", "paper", "tagger"])
def test_decoding_and_encoding_loses_nothing(name):
    data = locate(name).read_bytes()
    found = archive.encode(*archive.decode(data))
    before, after = (zipfile.ZipFile(io.BytesIO(archive)) for archive in (data, found))
    assert sorted(before.namelist()) == sorted(after.namelist())
    changed = {member for member in before.namelist() if before.read(member) != after.read(member)}
    assert changed <= {"settings.json", "network.json"}  # in their version and order of fields
    assert archive.decode(found)[0] == archive.decode(data)[0]


def test_a_notice_is_kept_and_may_be_absent():
    description, graphs = archive.decode(PAPER)
    for notice in ("", "Speech by Zoë and 민준, CC BY 4.0\n"):
        stored = archive.encode(replace(description, notice=notice), graphs)
        assert archive.decode(stored)[0].notice == notice


@pytest.mark.parametrize(("version", "task"), [(1, "genre"), (2, "tags")])
def test_a_stored_file_still_gives_its_scores(clip, version, task):
    folder = Path(__file__).with_name("stored")
    expected = json.loads((folder / "scores.json").read_text())
    for engine in ("native", "tflite", "onnx"):
        model = edge.load(folder / f"format-{version}.edge", engine)
        found = decide(model, clip)
        assert model.task == task
        assert [list(d.scores.values())[-3:] for d in found] == [
            pytest.approx(row, abs=0.03) for row in expected
        ]


GRAPHS = archive.decode(PAPER)[1]
BAD_FILES = {
    "empty": (b"", "not an .edge, ONNX or TFLite model"),
    "text": (b"speech\n", "not an .edge, ONNX or TFLite model"),
    "cut": (PAPER[:-200], "damaged or cut off"),
    "cut tflite": (GRAPHS["tflite"][:9_000], "damaged or cut off"),
    "cut onnx": (GRAPHS["onnx"][:9_000], "damaged or cut off"),
    "foreign tflite": (
        GRAPHS["tflite"].replace(b"edge-audio\0", b"some-other\0"),
        "no edge-audio settings",
    ),
    "newer": (
        replaced("settings.json", b'"format_version": 2', b'"format_version": 3'),
        "format 3 is newer",
    ),
    "newer onnx": (
        GRAPHS["onnx"].replace(b'"format_version": 2', b'"format_version": 7'),
        "format 7 is newer",
    ),
    "misfit": (
        replaced("network.json", b'"inputs": 46', b'"inputs": 47'),
        "do not match its shape",
    ),
    "overrun": (replaced("settings.json", b'"frames": 43', b'"frames": 99'), "fit in one second"),
    "short tensor": (edited("encoder/1/bias", lambda data: data[:-4]), "do not match its shape"),
    "bomb": (edited("encoder/1/bias", lambda _: bytes(65 << 20)), "over 64 MiB"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_model_gives_one_line_with_its_name_and_the_cause(tmp_path, kind):
    data, cause = BAD_FILES[kind]
    (path := tmp_path / "model.bin").write_bytes(data)
    with pytest.raises(edge.EdgeError, match=rf"^{path}: [^\n]*{cause}[^\n]*$"):
        edge.load(path)


def test_a_huge_file_is_refused(tmp_path):
    with (path := tmp_path / "huge.edge").open("wb") as file:
        file.truncate(1 << 34)
    with pytest.raises(edge.EdgeError, match="64 MiB at most"):
        edge.load(path)


@given(st.integers(0, len(PAPER) - 1), st.integers(1, 255))
def test_a_damaged_byte_is_refused_or_harmless(tmp_path_factory, clip, at, flip):
    damaged = bytearray(PAPER)
    damaged[at] ^= flip
    (path := tmp_path_factory.mktemp("model") / "model.edge").write_bytes(damaged)
    try:
        model = edge.load(path)
    except edge.EdgeError as error:
        assert str(error).startswith(str(path))
    else:
        assert decide(model, seconds(clip, 6, 10)) == decide(
            edge.load("paper"), seconds(clip, 6, 10)
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("papr",), "unknown model 'papr'; choose from: default, open, paper"),
        (("paper", "onyx"), "unknown engine 'onyx'; choose from: native, tflite, onnx"),
        (("nowhere/model.edge",), "nowhere/model.edge: No such file"),
        ((Path(__file__).parent,), "Is a directory"),
    ],
)
def test_a_wrong_name_says_what_is_valid(arguments, message):
    with pytest.raises(edge.EdgeError, match=message):
        edge.load(*arguments)
