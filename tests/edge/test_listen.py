"""`edge listen`, as a real process on a pipe."""

import io
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import soundfile
from helpers import (
    EDGE,
    RATE,
    decide,
    int16,
    labels,
    need,
    output,
    rows,
    run,
    seconds,
    spawn,
    stereo,
)
from made import ffmpeg, speech_and_music

from edge.cli.main import main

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


@pytest.fixture
def listen(capfd, monkeypatch):
    def listen(data, *options):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))
        status, out, errors = run(main, capfd, "listen", "--format=jsonl", *options)
        return rows(out) if status == 0 and not errors else errors

    return listen


@pytest.fixture(scope="module")
def parts(clip, tmp_path_factory):
    return speech_and_music(clip, tmp_path_factory.mktemp("parts"))


@pytest.mark.parametrize(
    "options",
    [
        "-ar 16000 -ac 1",
        "-c:a pcm_s32le",
        "-c:a pcm_s24le",
        "-c:a pcm_f32le -rf64 always",
        "-c:a pcm_u8",
    ],
)
def test_a_wav_header_is_obeyed(listen, parts, options):
    found = listen(ffmpeg("-i", parts[0], *options.split(), "-f", "wav", "-"), "--rate", 8_000)
    assert (labels(found), found[-1]["end"]) == (["speech"] * 6, 6)


def test_a_wav_header_as_arecord_writes_it_for_three_bytes_in_four(listen, clip):
    need(shutil.which("arecord"), "alsa-utils")
    header = output("arecord", "-q", "-D", "null", "-f", "S24_LE", "-r", RATE, "-d", 2)[:44]
    pcm = int16(seconds(clip, 0, 2))
    assert listen(header + (pcm.astype("<i4") << 8).tobytes()) == listen(
        pcm.tobytes(), "--channels=1"
    )


def test_a_header_states_an_lfe_only_by_its_mask_and_the_option_wins(listen, clip):
    def wav(kind):
        pcm = np.outer(seconds(clip, 0, 2), [0, 0, 0, 1, 0, 0])
        soundfile.write(file := io.BytesIO(), pcm, RATE, format=kind)
        return file.getvalue()

    assert (
        labels(listen(wav("WAV")))
        == labels(listen(wav("WAVEX"), "--layout=alsa"))
        == ["speech"] * 2
    )
    assert labels(listen(wav("WAVEX"))) == ["silence"] * 2


def test_what_follows_a_wav_file_s_samples_is_not_heard_but_the_next_file_is(listen, parts):
    first, second = (part.read_bytes() for part in parts)
    tags = b"LIST" + (200_001).to_bytes(4, "little") + os.urandom(200_002)
    assert labels(listen(first + tags + second + tags)) == ["speech"] * 6 + ["music"] * 6
    other = ffmpeg("-i", parts[1], "-ac", 1, "-f", "wav", "-")
    assert "changes the format" in listen(first + other)[0]


@pytest.mark.parametrize(
    ("options", "name"),
    [("-f flac", "FLAC"), ("-f mp3", "MP3"), ("-c:a pcm_alaw -f wav", "coding 6")],
)
def test_other_containers_are_refused_by_name(listen, parts, options, name):
    (error,) = listen(ffmpeg("-i", parts[0], *options.split(), "-"))
    assert name in error


def test_a_mutated_header_gives_rows_or_one_line(listen):
    soundfile.write(file := io.BytesIO(), np.zeros((4_000, 3)), 8_000, format="WAVEX")
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(40):
        data = np.frombuffer(file.getvalue(), np.uint8).copy()
        data[random.integers(12, 80, 3)] = random.choice([0, 1, 3, 127, 255], 3)
        found = listen(data[: random.choice([30, 70, len(data), len(data)])].tobytes())
        outcomes.update(map(type, found))
        assert len(found) == 1 or str not in map(type, found)
    assert outcomes == {dict, str}


def test_s24le_means_what_it_means_to_ffmpeg(listen, parts):
    three, two = (ffmpeg("-i", parts[0], "-f", name, "-") for name in ("s24le", "s16le"))
    four = (np.frombuffer(two, "<i2").astype("<i4") << 8).tobytes()
    for data, names in ((three, ("s24le", "S24_3LE")), (four, ("S24_LE", "s24-32le"))):
        assert [listen(data, "--sample-format", name) for name in names] == [listen(two)] * 2


@pytest.mark.parametrize("at_the_end", [False, True])
def test_a_signal_ends_listening_and_all_that_its_hook_started(clip, tmp_path, at_the_end):
    """Whether it waits for a stalled reader, or for the hook, which holds standard error open."""
    hook = "sh -c 'trap \"\" TERM; echo started; sleep 100 & sleep 100'"
    quiet = bytes(8_000 * (0 if at_the_end else 2_000))
    (source := tmp_path / "pcm").write_bytes(int16(seconds(clip, 0, 1)).tobytes() + quiet)
    words = [*LISTEN, "--rate=8000", "--channels=1", "--on-change", hook]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, stdin=source.open(), **pipes) as process:
        assert process.stderr.readline() == b"started\n"
        time.sleep(0.2)
        process.terminate()
        assert process.wait(20) == 128 + signal.SIGTERM
        assert process.communicate(timeout=20)[1] == b""
