"""`edge equalize`: what reaches each speaker, and when, in files and on pipes."""

import json
import os
import signal
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from helpers import EDGE, RATE, int16, output, run, seconds, spawn, stereo
from made import ffmpeg

from edge import Equalizer
from edge.cli.main import main
from edge.media import encode
from edge.media.decode import open_audio
from edge.media.placing import channel_names

PIPE = [*EDGE, "equalize", "-", "-"]


def decoded(path):
    """By ffmpeg's own command: each channel by its name."""
    facts = ("-v", "error", "-show_streams", "-of", "json")
    (track,) = json.loads(output("ffprobe", *facts, path))["streams"]
    pcm = np.frombuffer(ffmpeg("-i", path, "-f", "f32le", "-"), "<f4").reshape(
        -1, track["channels"]
    )
    layout = track.get("channel_layout", f"{track['channels']} channels")
    return channel_names(layout), pcm


def tone_hz(channel):
    return round(np.abs(np.fft.rfft(channel, RATE)).argmax(), -1) if channel.std() > 0.01 else None


@pytest.mark.parametrize(
    ("layout", "ending", "places"),
    [
        ("5.0", "opus", "FL FR FC BL BR"),
        ("6.1", "opus", "FL FR FC LFE BC SL SR"),
        ("5.1(side)", "webm", "FL FR FC LFE BL BR"),
        ("5.1(side)", "m4a", "FL FR FC LFE BL BR"),
        ("2.1", "ogg", "FL FR LFE"),
        ("6.1", "aac", "FL FR FC LFE BL+BR SL SR"),
        ("5.1", "ac3", "FL FR FC LFE SL SR"),
        ("3.1", "flac", "FL FR FC LFE"),
    ],
)
def test_each_channel_keeps_its_place(tmp_path, capfd, layout, ending, places):
    pitches = range(40, 40 + 10 * len(places.split()), 10)
    tones = "|".join(f"0.1*sin(2*PI*{hz}*t)" for hz in pitches)
    ffmpeg(
        "-f",
        "lavfi",
        "-i",
        f"aevalsrc={tones}:c={layout}:d=0.5:s={RATE}",
        source := tmp_path / "a.wav",
    )
    assert run(main, capfd, "equalize", source, out := tmp_path / f"b.{ending}") == (0, "", [])
    names, pcm = decoded(out)
    found = {name: hz for name, x in zip(names, pcm.T, strict=True) if (hz := tone_hz(x))}
    pairs = zip(places.split(), pitches, strict=True)
    assert found == {name: hz for place, hz in pairs for name in place.split("+")}


@pytest.mark.parametrize("ending", ["opus", "flac", "m4a", "wav"])
def test_a_fourth_input_does_not_become_an_lfe(tmp_path, capfd, ending):
    tone = 0.1 * np.sin(2 * np.pi * 3_000 / RATE * np.arange(RATE // 2))
    soundfile.write(source := tmp_path / "a.wav", np.outer(tone, [0, 0, 0, 1, 0, 0]), RATE)
    assert run(main, capfd, "equalize", source, out := tmp_path / f"b.{ending}")[0] == 0
    names, pcm = decoded(out)
    heard = [(name, hz) for name, x in zip(names, pcm.T, strict=True) if (hz := tone_hz(x))]
    assert {hz for _, hz in heard} == {3_000}
    assert "LFE" not in dict(heard)


def test_aiff_keeps_the_sides_of_7_1_apart_from_the_back(tmp_path):
    tone = "aevalsrc=0|0|0|0|0|0|0.1*sin(2*PI*500*t)|0:c=7.1:d=0.1"
    ffmpeg("-f", "lavfi", "-i", tone, source := tmp_path / "a.wav")
    assert main(["equalize", str(source), out := str(tmp_path / "b.aiff")]) == 0
    with open_audio(out) as audio:
        assert audio.layout.split(",")[next(audio.chunks()).std(axis=0).argmax()] == "SL"


def test_channels_that_a_codec_cannot_place_are_refused_until_they_are_named(tmp_path, capfd):
    soundfile.write(source := tmp_path / "a.wav", np.zeros((RATE, 6)), RATE)
    status, _, errors = run(main, capfd, "equalize", source, out := tmp_path / "b.ac3")
    assert (status, "give --layout" in errors[0], out.exists()) == (1, True, False)
    assert run(main, capfd, "equalize", source, out, "--layout", "alsa")[0] == 0


@pytest.mark.parametrize("rate", [RATE, 96_000])
@pytest.mark.parametrize("ending", ["aac", "ac3", "m4a", "mp3", "opus"])
def test_every_codec_comes_out_in_time(tmp_path, capfd, ending, rate):
    time = np.arange(rate // 2) / rate - 0.25
    soundfile.write(source := tmp_path / "a.wav", 0.5 * np.sinc(4_000 * time), rate)
    assert run(main, capfd, "equalize", source, out := tmp_path / f"b.{ending}")[0] == 0
    pcm = np.frombuffer(ffmpeg("-i", out, "-ar", RATE, "-f", "f32le", "-"), "<f4")
    assert pcm.argmax() == RATE // 4
    assert len(pcm) >= RATE // 2


@pytest.mark.parametrize("name", ["a.wav", "a.mp3"])
def test_more_than_aiff_can_hold_is_refused(tmp_path, capfd, monkeypatch, name):
    """From the header where it is exact, and else as the limit is reached."""
    monkeypatch.setitem(encode._KINDS, ".aiff", replace(encode.kind_of(".aiff"), most_bytes=50_000))
    soundfile.write(source := tmp_path / name, np.zeros(RATE), RATE)
    status, _, errors = run(main, capfd, "equalize", source, tmp_path / "b.aiff")
    assert (status, "4 GiB" in errors[0], list(tmp_path.iterdir())) == (1, True, [source])


@pytest.fixture(scope="module")
def pair(clip, tmp_path_factory):
    """A WAV file, its samples, and what it becomes as a file."""
    folder, pcm = tmp_path_factory.mktemp("pair"), stereo(int16(seconds(clip, 6, 10.3)))
    soundfile.write(source := folder / "in.wav", pcm, RATE)
    assert main(["equalize", str(source), str(folder / "out.wav")]) == 0
    shaped = soundfile.read(folder / "out.wav", dtype="int16")[0]
    assert np.abs(shaped - pcm).max() > 100
    return source, pcm, shaped


def test_a_pipe_gives_what_a_file_gives_in_the_form_that_it_came(pair):
    source, pcm, shaped = pair
    assert output(*PIPE, input=pcm.tobytes()) == shaped.tobytes()
    wav = source.read_bytes()
    assert output(*PIPE, "--rate", 8_000, input=wav) == wav[:44] + shaped.tobytes()


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--strength 0.5", {"strength": 0.5}),
        ("--mode Effect", {"fixed_mode": "effect"}),
        ("--bypass", {"bypass": True}),
    ],
)
def test_each_setting_reaches_the_equaliser(pair, tmp_path, options, settings):
    source, pcm, usual = pair
    assert main(["equalize", str(source), out := str(tmp_path / "a.wav"), *options.split()]) == 0
    equalizer = Equalizer(RATE, 2)
    for name, value in settings.items():
        setattr(equalizer, name, value)
    late = equalizer.latency_frames
    expected = equalizer.process(np.pad(pcm, ((0, late), (0, 0))))[late:]
    np.testing.assert_array_equal(soundfile.read(out, dtype="int16")[0], expected)
    assert np.abs(expected - usual).max() > 50


def test_a_file_can_go_to_a_pipe_and_come_from_one(pair, tmp_path):
    source, pcm, shaped = pair
    wav = output(*EDGE, "equalize", source, "-")
    assert (wav[:4], wav[-shaped.nbytes :]) == (b"RIFF", shaped.tobytes())
    wide = (pcm.astype("<i4") << 8).tobytes()
    flac = ffmpeg("-i", source, "-f", "flac", "-")
    for data, options in ((wide, ["--sample-format", "S24_LE"]), (flac, [])):
        output(*EDGE, "equalize", "-", out := tmp_path / "a.wav", "--force", *options, input=data)
        np.testing.assert_allclose(soundfile.read(out)[0] * 32_768, shaped, atol=1)


def test_each_small_block_comes_out_at_once_and_a_stalled_reader_holds_up_no_signal(pair):
    with subprocess.Popen(
        PIPE, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        for block, expected in enumerate([64, 128, 128]):
            process.stdin.write(pair[1][128 * block :][:128].tobytes())
            assert len(process.stdout.read(4_096)) == 4 * expected
        os.set_blocking(process.stdin.fileno(), False)
        while process.stdin.write(bytes(4_096)):
            pass
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM


def test_unsigned_silence_stays_silent_and_bad_floats_become_silence():
    assert output(*PIPE, "--sample-format", "u8", input=b"\x80" * 999) == b"\x80" * 998
    done = spawn(*PIPE, "--sample-format", "f32le", input=np.full(200, np.nan, "<f4").tobytes())
    assert (done.returncode, done.stdout, b"NaN" in done.stderr) == (1, bytes(800), True)
