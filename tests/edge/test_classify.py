"""`edge classify`: its formats, read back by other parsers, and its manners."""

import contextlib
import csv
import io
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
import wave

import matplotlib.image
import numpy as np
import pytest
import webvtt
from helpers import EDGE, RATE, int16, rows, run, seconds, spawn, write_media
from praatio import textgrid

from edge.cli import formats
from edge.cli.main import FORMATS, main
from edge.media.decode import AudioFile
from export.probe import DEMO_CLIP

SEGMENTS = [(0, 4, "speech"), (4, 8, "music"), (8, 10, "silence"), (10, 13.5, "effect")]


@pytest.fixture
def path(tmp_path, clip):
    parts = [seconds(clip, 0, 4), seconds(clip, 8, 12), np.zeros(2 * RATE), seconds(clip, 16, 19.5)]
    return write_media(tmp_path / "show.wav", np.concatenate(parts))


@pytest.fixture
def classify(capfd):
    return lambda *words: run(main, capfd, "classify", *words)


def test_help_lists_every_format():
    assert tuple(formats.FORMATS) == FORMATS


def test_json_lines_have_the_documented_shape(classify, path):
    first, *_, last = found = rows(classify(path, "--format", "jsonl")[1])
    assert list(first) == ["start", "end", "label", "scores", "mode"]
    assert list(first["scores"]) == ["speech", "music", "effect"]
    assert (len(found), first["start"], first["label"], last["end"]) == (14, 0.0, "speech", 13.5)


def test_the_table_has_a_row_a_second_and_a_summary(classify, path):
    header, *lines, summary = classify(path)[1].splitlines()
    assert header.split() == ["time", "label", "speech", "music", "effect", "mode"]
    assert lines[7].split()[:2] + lines[7].split()[-1:] == ["00:00:07", "music", "music"]
    assert summary == "14 s: speech 28.6 %, music 28.6 %, effect 28.6 %, silence 14.3 %"


def read_rows(delimiter, columns):
    return lambda file: [
        tuple(row[name] for name in columns)
        for row in csv.DictReader(io.StringIO(file.read_text()), delimiter=delimiter)
    ]


READERS = {
    "audacity": lambda file: np.loadtxt(file, str, delimiter="\t"),
    "dcase": read_rows("\t", ("onset", "offset", "event_label")),
    "csv": read_rows(",", ("start", "end", "label")),
    "vtt": lambda file: [
        (
            *(t.in_seconds() + t.milliseconds / 1000 for t in (cue.start_time, cue.end_time)),
            cue.text,
        )
        for cue in webvtt.read(file)
    ],
    "textgrid": lambda file: textgrid.openTextgrid(file, False).getTier("label").entries,
}


@pytest.mark.parametrize("name", READERS)
def test_segments_are_read_back(classify, path, tmp_path, name):
    assert classify(path, "--format", name, "-o", out := tmp_path / "out")[0] == 0
    assert [(float(a), float(b), label) for a, b, label in READERS[name](out)] == SEGMENTS
    assert classify(path, "--format", name)[1] == out.read_text()


def test_segments_can_follow_the_mode(classify, path):
    lines = classify(path, "--format", "audacity", "--merge", "mode")[1].splitlines()
    assert [line.split()[2] for line in lines] == ["speech", "music", "effect"]


@pytest.mark.parametrize("name", ['=HYPERLINK("x").wav', "+1,2\t3\n.wav", "@a.wav"])
def test_a_file_name_stays_text_in_a_spreadsheet(classify, path, monkeypatch, name):
    monkeypatch.chdir(path.parent)
    path.rename(name)
    for kind, delimiter in (("csv", ","), ("dcase", "\t")):
        table = list(
            csv.reader(io.StringIO(classify(name, "--format", kind)[1]), delimiter=delimiter)
        )
        assert [row[0] for row in table[1:]] == [f"./{name}"] * 4


@pytest.fixture
def folder(path, tmp_path):
    for name in ("a/x.wav", "a/x.WAV", "b/x.wav", "b/.hidden.wav", "b/notes.txt"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "in" / name)
    return tmp_path / "in"


def test_a_folder_gives_the_same_lines_in_parallel_as_in_turn(classify, folder):
    status, out, _ = classify(folder, "--format", "jsonl", "--jobs", 3)
    assert (status, out) == classify(folder, "--format", "jsonl", "--jobs", 1)[:2]
    assert [row["file"] for row in rows(out)][::14] == [
        str(folder / name) for name in ("a/x.WAV", "a/x.wav", "b/x.wav")
    ]


def test_each_recording_gets_its_own_document(classify, folder, tmp_path):
    assert "give --output FOLDER" in classify(folder, "--format", "vtt")[2][0]
    status, summary, _ = classify(folder, "--format", "vtt", "-o", out := tmp_path / "out")
    assert (status, summary[:5]) == (0, "42 s:")
    assert sorted(str(p.relative_to(out)) for p in out.rglob("*.vtt")) == [
        "a/x.WAV.vtt",
        "a/x.wav.vtt",
        "b/x.wav.vtt",
    ]


def test_a_terminal_gets_a_progress_bar_and_the_summary(folder):
    ours, theirs = pty.openpty()
    done = subprocess.run(
        [*EDGE, "classify", folder, "--format=csv"],
        stdout=subprocess.PIPE,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
        check=True,
    )
    shown = os.read(ours, 1 << 16).decode()
    assert "Files" in shown
    assert "42 s: speech" in shown
    assert len(done.stdout.splitlines()) == 13


def test_output_never_replaces_a_recording_and_a_failure_keeps_what_was_there(
    classify, path, tmp_path
):
    before = path.read_bytes()
    (link := tmp_path / "link.txt").symlink_to(path)
    for out in (path, link):
        assert "it is an input" in classify(path, "-o", out, "--force")[2][0]
    (kept := tmp_path / "kept.csv").write_text("earlier")
    assert classify(tmp_path / "missing.wav", "-o", kept, "--force")[0] == 1
    assert classify(tmp_path / "missing.wav", tmp_path / "gone.wav", "-o", kept, "--force")[0] == 1
    assert (path.read_bytes(), kept.read_text(), len(list(tmp_path.iterdir()))) == (
        before,
        "earlier",
        3,
    )


@pytest.mark.parametrize("action", ["classify", "tag", "segment"])
def test_no_file_is_replaced_unasked_nor_one_found_in_a_folder_ever(folder, capfd, action):
    (kept := folder / "capture.s16le").write_text("precious")
    for out, force, cause in (
        (kept, [], "give --force"),
        (folder / "b/x.wav", ["--force"], "input"),
    ):
        status, _, errors = run(main, capfd, action, folder, "-o", out, *force)
        assert (status, len(errors), cause in errors[0]) == (1, 1, True)
    assert kept.read_text() == "precious"
    assert run(main, capfd, action, folder, "-o", kept, "--force")[0] == 0
    assert kept.read_text() != "precious"


def test_a_plot_is_refused_before_any_work(classify, path, tmp_path):
    (picture := tmp_path / "a.png").write_text("precious")
    for name, cause in ((picture, "give --force"), (tmp_path / "a.xyz", "picture ending")):
        status, out, errors = classify(path, "--plot", name)
        assert (status, out, cause in errors[0]) == (1, "", True)


def test_a_document_that_cannot_be_written_gets_a_line_and_the_rest_are_done(
    classify, folder, tmp_path
):
    shutil.copy(folder / "a/x.wav", folder / f"a/{'n' * 250}.wav")
    (corrected := tmp_path / "out/a/x.WAV.TextGrid").parent.mkdir(parents=True)
    corrected.write_text("corrected")
    status, _, errors = classify(folder, "--format", "textgrid", "-o", tmp_path / "out")
    assert (status, len(errors), corrected.read_text()) == (1, 2, "corrected")
    assert ("too long" in errors[0], "give --force" in errors[1]) == (True, True)
    assert len(list(tmp_path.glob("out/*/x.wav.TextGrid"))) == 2


def test_a_dash_is_standard_input_and_output(classify, path, tmp_path):
    words = ["--format", "audacity", "--plot", tmp_path / "a.png"]
    done = spawn(*EDGE, "classify", "-", "-o", "-", *words, input=path.read_bytes(), cwd=tmp_path)
    assert (done.stdout.decode(), done.stderr) == (classify(path, *words[:2])[1], b"")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.png", "show.wav"]


@pytest.mark.parametrize(
    ("redirection", "status"), [(">&-", 0), ("<&- 2>&-", 0), (">/dev/full", 1)]
)
def test_closed_or_full_standard_streams_cause_no_traceback(path, redirection, status):
    done = spawn("sh", "-c", f'"$@" {redirection}', "sh", *EDGE, "classify", path)
    assert (done.returncode, len(done.stderr.splitlines())) == (status, status)


@pytest.mark.parametrize("sent", [None, 20_000])
def test_a_signal_ends_a_wait_on_a_fifo_in_a_batch(path, tmp_path, sent):
    os.mkfifo(fifo := tmp_path / "fifo")
    words = [*EDGE, "classify", tmp_path / "missing", fifo, path, "--jobs", "3"]
    with (
        subprocess.Popen(words, stderr=subprocess.PIPE) as process,
        contextlib.ExitStack() as stack,
    ):
        process.stderr.readline()
        if sent:
            stack.enter_context(fifo.open("wb", 0)).write(path.read_bytes()[:sent])
        time.sleep(0.1)
        process.terminate()
        assert (process.wait(30), process.stderr.read()) == (128 + signal.SIGTERM, b"")


def test_the_plot_shows_each_class_where_it_plays(classify, path, tmp_path):
    status, _, errors = classify(
        path.rename(tmp_path / "뉴스 $x^$.wav"), "--plot", picture := tmp_path / "plot.png"
    )
    assert (status, errors) == (0, [])
    label_row = np.rint(matplotlib.image.imread(picture)[435, :, :3] * 255)
    colours = [(0, 114, 178), (230, 159, 0), (208, 208, 208), (0, 158, 115)]
    widths = np.array([(label_row == colour).all(axis=1).sum() for colour in colours])
    np.testing.assert_allclose(13.5 * widths / widths.sum(), [4, 4, 2, 3.5], atol=0.1)


def test_a_reader_that_closes_the_pipe_causes_no_noise():
    process = subprocess.Popen(
        [*EDGE, "classify", *[DEMO_CLIP] * 200], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("action", ["classify", "equalize"])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_being_stopped_is_quiet_and_leaves_no_file(clip, tmp_path, action, stop):
    source, out = write_media(tmp_path / "long.flac", np.tile(clip, 8), "flac"), tmp_path / "out"
    out.mkdir()
    words = (
        [*[source] * 200, "-o", out / "a.csv"] if action == "classify" else [source, out / "a.opus"]
    )
    process = subprocess.Popen(
        [*EDGE, action, *words],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    while not any(out.iterdir()) and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(stop)
    assert (process.stderr.read(), process.wait(), list(out.iterdir())) == (b"", 128 + stop, [])


@contextlib.contextmanager
def handled(number, handler):
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize(("action", "name"), [("classify", "a.csv"), ("equalize", "a.wav")])
@pytest.mark.parametrize("moment", ["first chunk", "end", "as another error"])
def test_a_stop_that_a_library_swallows_still_stops(
    path, tmp_path, capfd, monkeypatch, stop, action, name, moment
):
    """PyAV loses an interrupt that comes while it builds one of its own errors."""
    converted, convert, chunks = [], AudioFile._array, AudioFile.chunks

    def swallow():
        with contextlib.suppress(BaseException):
            signal.raise_signal(stop)

    def converting(audio, frame):
        converted.append(frame)
        if moment != "end":
            swallow()
        if moment == "as another error":
            raise SystemError
        return convert(audio, frame)

    def ending(audio):
        yield from chunks(audio)
        swallow()

    monkeypatch.setattr(AudioFile, "_array", converting)
    monkeypatch.setattr(AudioFile, "chunks", ending)
    (out := tmp_path / "out").mkdir()
    with handled(stop, signal.default_int_handler):
        done = run(main, capfd, action, path, *["-o"] * (action == "classify"), out / name)
    assert (done, list(out.iterdir())) == ((128 + stop, "", []), [])
    assert len(converted) == 1 or moment == "end"
    monkeypatch.undo()
    assert run(main, capfd, "classify", path)[0] == 0  # the stop is not kept


def test_a_signal_that_nohup_ignores_stays_ignored(path, capfd, monkeypatch):
    monkeypatch.setattr(AudioFile, "report_damage", lambda *_: signal.raise_signal(signal.SIGHUP))
    with handled(signal.SIGHUP, signal.SIG_IGN):
        assert run(main, capfd, "classify", path)[0] == 0


def test_memory_does_not_grow_with_the_file(clip, tmp_path):
    script = "from edge.cli.main import main; main(); exit(open('/proc/self/status').read())"
    peaks = []
    for loops in (1, 30):
        with wave.open(str(path := tmp_path / "a.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            for _ in range(loops):
                file.writeframes(int16(clip))
        status = spawn(sys.executable, "-c", script, "classify", path, text=True).stderr
        peaks.append(int(status.split("VmHWM:")[1].split()[0]))
    assert peaks[1] < 1.1 * peaks[0]
