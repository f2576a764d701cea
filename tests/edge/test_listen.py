"""`edge listen`, as a real process on a pipe."""

import shlex
import subprocess
import sys

import numpy as np
import pytest
from helpers import EDGE, RATE, decide, int16, labels, rows, seconds, spawn, stereo

LISTEN = [*EDGE, "listen", "--format", "jsonl"]


def test_each_line_comes_as_its_second_ends(clip):
    with subprocess.Popen(LISTEN, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for index, start in enumerate((0, 8, 16)):
            process.stdin.write(stereo(int16(seconds(clip, start, start + 1))).tobytes())
            process.stdin.flush()
            assert rows(process.stdout.readline())[0]["end"] == index + 1
        process.stdin.write(b"\0\0\0")  # cut in the middle of a sample
        assert (process.communicate()[0], process.returncode) == (b"", 0)


def test_format_and_layout_reach_the_stream(model, clip):
    pcm = np.outer(seconds(clip, 6, 10.6), [0, 0, 0, 0, 1, 0]).astype(np.float32)
    options = [
        "--rate",
        "44100",
        "--channels",
        "6",
        "--sample-format",
        "FLOAT_LE",
        "--layout",
        "alsa",
        "--hold",
        "0",
    ]
    found = rows(spawn(*LISTEN, *options, input=pcm.tobytes()).stdout)
    expected = decide(model, pcm, 44_100, layout="alsa", hold_seconds=0)
    assert [(row["label"], row["mode"]) for row in found] == [(d.label, d.mode) for d in expected]
    assert found[0]["scores"] == pytest.approx(expected[0].scores, abs=0.001)


def test_bad_seconds_are_reported_once_and_listening_goes_on(clip):
    pcm = seconds(clip, 0, 5).copy()
    pcm[[RATE + 5, 3 * RATE + 5]] = np.nan
    done = spawn(*LISTEN, "--channels", 1, "--sample-format", "f32le", input=pcm.tobytes())
    assert labels(rows(done.stdout)) == ["speech", "silence", "speech", "silence", "speech"]
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert b"NaN" in done.stderr


def test_a_slow_command_gets_every_change_in_order_and_holds_up_no_line(clip, tmp_path):
    script = """import os, sys, time
while not os.path.exists("go"): time.sleep(0.01)
print(*sys.argv[1:], os.environ["EDGE_MODE"], repr(sys.stdin.read()), file=open("log", "a"))
print("chatter")"""
    command = shlex.join([sys.executable, "-c", script]) + " '$(id);' to-{mode}"
    (source := tmp_path / "pcm").write_bytes(int16(seconds(clip, 0, 24)).tobytes())
    words = [*LISTEN, "--channels", "1", "--on-change", command]
    with subprocess.Popen(
        words, stdin=source.open(), stdout=subprocess.PIPE, cwd=tmp_path
    ) as process:
        lines = [process.stdout.readline() for _ in range(24)]
        assert not (tmp_path / "log").exists()
        (tmp_path / "go").touch()
        assert (process.stdout.read(), process.wait()) == (b"", 0)
    assert len(rows(b"".join(lines))) == 24
    modes = ("speech", "music", "effect")
    assert (tmp_path / "log").read_text().splitlines() == [
        f"$(id); to-{mode} {mode} ''" for mode in modes
    ]


def test_the_mode_comes_last_and_a_failing_command_is_only_reported(clip):
    pcm = int16(seconds(clip, 8, 10)).tobytes()
    done = spawn(*LISTEN, "--channels", 1, "--on-change", "sh -c 'echo got $0; exit 3'", input=pcm)
    assert (done.returncode, len(rows(done.stdout))) == (0, 2)
    assert done.stderr.startswith(b"got music\nedge: --on-change:")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--on-change", "no-such-program"], b"no program to run"),
        (["--on-change", "echo 'a"], b"quotation"),
        (["--rate", "1000000"], b"384000"),
    ],
)
def test_bad_options_are_refused_before_any_audio(options, cause):
    done = spawn(*LISTEN, *options, input=b"")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert cause in done.stderr
