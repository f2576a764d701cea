"""Files as users have them."""

import av
import numpy as np
import pytest
import soundfile
from helpers import (
    RATE,
    add_track,
    assert_same,
    at_rate,
    decide,
    labels,
    rows,
    run,
    seconds,
    stereo,
    write_media,
)

from edge.cli.main import main
from edge.media.running import classify_file


@pytest.fixture(scope="module")
def short(clip):
    """Four seconds of each class."""
    return np.concatenate([seconds(clip, start, start + 4) for start in (0, 8, 16)])


PARTS = ["speech"] * 4 + ["music"] * 4 + ["effect"] * 4


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp3", "libmp3lame"),
        ("a.m4a", "aac"),
        ("a.aac", "aac"),
        ("a.ac3", "ac3"),
        ("a.mp4", "eac3"),
        ("a.opus", "libopus"),
        ("a.ogg", "vorbis"),
        ("a.flac", "flac"),
        ("a.mkv", "ac3"),
        ("a.webm", "libopus"),
        ("a.ts", "aac"),
        ("a.m2ts", "ac3"),
        ("a.mpg", "mp2"),
        ("a.aiff", "pcm_s24be"),
        ("a.wav", "pcm_f32le"),
        ("a.wav", "pcm_u8"),
        ("저녁 뉴스: 1부.MP3", "libmp3lame"),
    ],
)
def test_every_codec_and_container_is_read_whole(model, short, tmp_path, capfd, name, codec):
    path = write_media(tmp_path / name, stereo(2 * short), codec)
    status, out, errors = run(main, capfd, "classify", path, "--format", "jsonl")
    assert (status, errors, labels(rows(out))) == (0, [], PARTS)


@pytest.mark.parametrize("channels", [1, 2, 5])
def test_a_file_gives_exactly_what_its_samples_give(model, short, tmp_path, channels):
    soundfile.write(
        path := tmp_path / "a.wav", np.outer(short[:-9_000], np.linspace(1, 0.2, channels)), RATE
    )
    assert classify_file(model, path) == decide(model, soundfile.read(path, dtype="int16")[0])


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.ac3", "ac3"), ("a.m4a", "aac"), ("a.opus", "libopus"), ("a.flac", "flac")],
)
def test_a_file_s_own_layout_finds_the_dialogue(model, clip, tmp_path, name, codec):
    pcm = np.zeros((4 * RATE, 6))
    pcm[:, 2], pcm[:, 3] = seconds(clip, 0, 4) / 10, seconds(clip, 16, 20) * 3
    assert labels(classify_file(model, write_media(tmp_path / name, pcm, codec))) == ["speech"] * 4


def add_picture(container, codec, pixels):
    track = container.add_stream(codec, 1, width=16, height=16, pix_fmt=pixels)
    frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
    return track, lambda: container.mux(track.encode(frame) + track.encode(None))


def test_of_several_tracks_the_default_one_is_read_unless_another_is_named(clip, tmp_path, capfd):
    with av.open(path := str(tmp_path / "film.mkv"), "w") as container:
        tracks = [add_picture(container, "mpeg4", "yuv420p")]
        tracks += [add_track(container, seconds(clip, at, at + 2), "flac") for at in (0, 8, 16)]
        tracks[2][0].disposition = av.stream.Disposition.default.value
        for _, encode in tracks:
            encode()
    for options, label in [((), "music"), (("--track", 1), "speech"), (("--track", 3), "effect")]:
        assert (
            labels(rows(run(main, capfd, "classify", path, "--format=jsonl", *options)[1]))
            == [label] * 2
        )
    assert "its tracks are 1 to 3" in run(main, capfd, "classify", path, "--track", 4)[2][0]


def test_cover_art_is_passed_over(model, short, tmp_path):
    with av.open(path := str(tmp_path / "song.mp3"), "w") as container:
        sound, picture = (
            add_track(container, short, "libmp3lame"),
            add_picture(container, "png", "rgb24"),
        )
        picture[1]()
        sound[1]()
    assert labels(classify_file(model, path)) == PARTS


@pytest.mark.parametrize("codec", ["ac3", "mp2", "aac"])
def test_a_capture_that_changes_rate_and_layout_keeps_true_times(model, clip, tmp_path, codec):
    surround = np.outer(seconds(clip, 16, 20), [1, 1, 0, 0, 1, 1] if codec != "mp2" else [1, 1])
    parts = [
        (stereo(seconds(clip, 0, 4)), RATE),
        (at_rate(seconds(clip, 8, 12), 32_000), 32_000),
        (surround, RATE),
    ]
    data = b"".join(
        write_media(tmp_path / "part.ts", samples, codec, rate).read_bytes()
        for samples, rate in parts
    )
    (path := tmp_path / "capture.ts").write_bytes(data)
    assert labels(classify_file(model, path)) == PARTS


@pytest.mark.parametrize("codec", ["ac3", "aac"])
@pytest.mark.parametrize("harm", ["lost", "garbled"])
def test_damaged_packets_are_reported_once_and_times_stay_true(
    model, clip, tmp_path, capfd, codec, harm
):
    path = write_media(tmp_path / "capture.ts", stereo(clip), codec)
    data, random = bytearray(path.read_bytes()), np.random.default_rng(0)
    for share in (0.55, 0.3, 0.1):
        start = int(share * len(data)) // 188 * 188
        data[start : start + 188 * 40] = b"" if harm == "lost" else random.bytes(188 * 40)
    path.write_bytes(data)
    status, out, errors = run(main, capfd, "classify", path, "--format", "jsonl")
    assert (status, len(errors)) == (0, 1)
    assert errors[0].startswith(f"edge: {path}: damaged audio")
    assert_same(rows(out), decide(model, clip))


def test_each_unreadable_file_gets_a_line_and_the_rest_are_done(short, tmp_path, capfd):
    good = write_media(tmp_path / "good.wav", short)
    (tmp_path / "empty folder").mkdir()
    (tmp_path / "notes.txt").write_text("not audio\n" * 200)
    (tmp_path / "fake.mp3").write_text("not audio\n")
    (tmp_path / "nothing.wav").touch()
    write_media(tmp_path / "slow.wav", short[:4_000], rate=4_000)
    write_media(tmp_path / "nan.wav", np.full(RATE, np.nan), "pcm_f32le")
    with av.open(str(tmp_path / "mute.mp4"), "w") as container:
        add_picture(container, "mpeg4", "yuv420p")[1]()
    causes = {
        "empty folder": "holds no audio",
        "missing.wav": "No such file",
        "notes.txt": "no audio",
        "fake.mp3": "cannot be read as audio",
        "nothing.wav": "cannot be read as audio",
        "slow.wav": "8000 to 384000 Hz",
        "nan.wav": "NaN",
        "mute.mp4": "no audio",
    }
    status, out, errors = run(
        main, capfd, "classify", *(tmp_path / name for name in causes), good, "--format=jsonl"
    )
    assert status == 1
    assert [(row["file"], row["label"]) for row in rows(out)] == [
        (str(good), label) for label in PARTS
    ]
    for line, (name, cause) in zip(errors, causes.items(), strict=True):
        assert line.startswith(f"edge: {tmp_path / name}: ")
        assert cause in line


@pytest.mark.parametrize("frames", [0, 1, 14_400])
def test_a_very_short_file_says_why_it_has_no_decision(short, tmp_path, capfd, frames):
    soundfile.write(path := tmp_path / "a.wav", short[:frames], RATE)
    status, out, errors = run(main, capfd, "classify", path, "--format", "jsonl")
    assert (status, out, errors) == (
        0,
        "",
        [f"edge: {path}: no decision, as it lasts under half a second"],
    )


def test_a_name_is_always_a_local_file(model, short, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_media(tmp_path / "a.wav", short).rename("concat:b.wav")
    assert labels(classify_file(model, "concat:b.wav")) == PARTS
