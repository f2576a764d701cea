"""All four commands follow one rule: never an input, and anything else only with --force."""

import shutil

import pytest
from helpers import run, seconds, write_media

from bench.cli import main as bench
from edge.cli.main import main as edge
from edge.modelfile.reading import locate
from export.cli import main as export
from train.cli import main as train

MODEL, TABLE, RECORDING = "my.edge", "labels.csv", "clips/a.wav"
# Each command, a file that it would write, and its inputs.
COMMANDS = [
    (edge, "classify clips --model my.edge -o OUT", "out.csv", [MODEL, RECORDING]),
    (edge, "segment clips/a.wav --model my.edge --plot OUT", "out.png", [MODEL, RECORDING]),
    (edge, "equalize clips/a.wav OUT --model my.edge", "out.wav", [MODEL, RECORDING]),
    (
        train,
        "evaluate labels.csv --model my.edge --json OUT",
        "out.json",
        [MODEL, TABLE, RECORDING],
    ),
    (train, "fit labels.csv --fine-tune my.edge --out OUT", "out.edge", [MODEL, TABLE, RECORDING]),
    (export, "my.edge --int8 --calibrate clips --out .", "my-int8.onnx", [MODEL, RECORDING]),
    (bench, "--model my.edge --data labels.csv --html OUT", "out.html", [MODEL, TABLE, RECORDING]),
]


@pytest.mark.parametrize(("main", "words", "out", "inputs"), COMMANDS, ids=[c[1] for c in COMMANDS])
def test_nothing_is_lost(clip, tmp_path, monkeypatch, capfd, main, words, out, inputs):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clips").mkdir()
    table = ["file,label"]
    for at, (name, label) in enumerate(
        zip("abcdef", ("speech", "music", "effect") * 2, strict=True)
    ):
        write_media(f"clips/{name}.wav", seconds(clip, at % 3 * 8 + at // 3, at % 3 * 8 + 4))
        table.append(f"clips/{name}.wav,{label}")
    (tmp_path / TABLE).write_text("\n".join(table))
    shutil.copyfile(locate("default"), MODEL)

    def refusal(*more):
        before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
        status, _, errors = run(main, capfd, *words.replace("OUT", out).split(), *more)
        assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
        assert status == 1
        (tmp_path / out).unlink()
        return errors[-1]

    (tmp_path / out).write_text("precious")
    assert "--force" in refusal()
    for name in inputs:
        (tmp_path / out).symlink_to(name)
        assert "it is an input" in refusal("--force")
