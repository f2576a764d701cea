"""The equaliser: its response against scipy, its transitions, its presets and its files."""

import os
import tomllib
from itertools import pairwise, permutations

import numpy as np
import pytest
import soundfile
from helpers import RATE, int16, labels, run, seconds, stereo, write_media
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import edge
from edge.cli.main import main
from edge.media.running import classify_file
from edge.native.abi import CLASSES, FILTER_TYPES
from edge.presets import DEFAULT_PRESETS, read_presets

LATENCY = edge.Equalizer.latency_frames


def by_scipy(kind, hz, gain_db, q, rate):
    """The analogue prototype, through scipy's bilinear transform."""
    a = 10 ** (gain_db / 40)
    width = a**0.5 / q
    top, bottom = {
        "peak": ([1, a / q, 1], [1, 1 / a / q, 1]),
        "lowshelf": ([a, a * width, a * a], [a, width, 1]),
        "highshelf": ([a * a, a * width, a], [1, width, a]),
        "highpass": ([1, 0, 0], [1, 1 / q, 1]),
        "lowpass": ([1], [1, 1 / q, 1]),
    }[kind]
    return np.concatenate(signal.bilinear(top, bottom, 0.5 / np.tan(np.pi * hz / rate)))


def settled(mode, rate=RATE, channels=1, **options):
    equalizer = edge.Equalizer(rate, channels, **options)
    equalizer.process(np.zeros((rate, channels), np.float32), mode)
    return equalizer


FILTERS = st.tuples(
    st.sampled_from(FILTER_TYPES), st.integers(40, 7_000), st.integers(-9, 9), st.floats(0.4, 3)
)


@given(st.lists(FILTERS, min_size=1, max_size=4), st.sampled_from([16_000, 44_100, 96_000]))
def test_the_response_is_scipy_s_times_a_constant(tmp_path_factory, filters, rate):
    filters = [(kind, hz, 0 if kind.endswith("pass") else db, q) for kind, hz, db, q in filters]
    entries = "".join(
        f'[[music.filters]]\ntype="{k}"\nhz={hz}\ngain_db={db}\nq={q}\n' for k, hz, db, q in filters
    )
    (path := tmp_path_factory.mktemp("presets") / "p.toml").write_text(entries)
    noise = np.random.default_rng(0).normal(0, 1e-4, (8_000, 2)).astype(np.float32)
    found = settled("music", rate, 2, presets=path).process(noise, "music")[LATENCY:]
    expected = signal.sosfilt([by_scipy(*entry, rate) for entry in filters], noise, axis=0)[
        :-LATENCY
    ]
    np.testing.assert_allclose(found / found.std(), expected / expected.std(), atol=1e-4)


def k_weighted_db(samples):
    """Loudness by ITU-R BS.1770, but for a constant, and its gate."""
    stages = [by_scipy("highshelf", 1_500, 4, 0.707, RATE), by_scipy("highpass", 38, 0, 0.5, RATE)]
    return 10 * np.log10(np.mean(signal.sosfilt(stages, samples) ** 2))


@pytest.mark.parametrize(("old", "new"), list(permutations(CLASSES, 2)))
def test_a_switch_keeps_the_loudness(clip, old, new):
    steady = np.tile(seconds(clip, 25, 25.2) + seconds(clip, 22, 22.2), 10)
    equalizer = settled(old)
    out = np.concatenate([equalizer.process(steady, old), equalizer.process(steady, new)])
    levels = np.array([k_weighted_db(block) for block in out.reshape(20, -1)])
    assert np.abs(levels - k_weighted_db(steady)).max() < 1.5
    assert np.abs(np.diff(levels)).max() < 1


@pytest.mark.parametrize("hz", [60, 440, 2_500])
@pytest.mark.parametrize("amplitude", [0.1, 1.0])
def test_switches_and_limiting_make_no_click(hz, amplitude):
    tone = np.float32(amplitude * np.sin(2 * np.pi * hz / RATE * np.arange(6 * RATE)))
    equalizer, modes = (
        edge.Equalizer(RATE),
        ["speech", "music", "music", "music", "effect", "speech", "effect", "effect"] * 3,
    )
    out = np.concatenate(
        [
            equalizer.process(part, mode)
            for part, mode in zip(tone.reshape(24, -1), modes, strict=True)
        ]
    )
    splatter = signal.sosfilt(signal.butter(8, 9_000, "high", fs=RATE, output="sos"), out)[
        RATE // 10 :
    ]
    assert np.abs(splatter).max() < amplitude * 10 ** (-66 / 20)


@given(st.integers(0, 2**32), st.sampled_from(CLASSES), st.floats(0.5, 30))
def test_nothing_clips(seed, mode, peak):
    random = np.random.default_rng(seed)
    bursts = np.repeat(
        random.uniform(-peak, peak, (300, 2)) * (random.random((300, 1)) < 0.2),
        random.integers(1, 90, 300),
        axis=0,
    )
    assert np.abs(settled(mode, channels=2).process(np.float32(bursts), mode)).max() <= 0.9891


@given(st.lists(st.floats(0, 1), max_size=12), st.booleans())
def test_split_input_gives_exactly_the_output_of_whole_input(clip, cuts, raw):
    pcm = stereo(int16(seconds(clip, 6, 12)))
    data, equalizer = pcm.tobytes() if raw else pcm, edge.Equalizer(RATE, 2)
    edges = [0, *sorted(int(cut * len(data)) for cut in cuts), len(data)]
    found = b"".join(bytes(equalizer.process(data[start:end])) for start, end in pairwise(edges))
    assert found == edge.Equalizer(RATE, 2).process(pcm).tobytes()
    assert equalizer.mode == "music"


@pytest.mark.parametrize(
    ("sample_format", "size"), [("u8", 1), ("s16le", 2), ("s24_3le", 3), ("s32le", 4)]
)
def test_before_the_first_decision_each_format_passes_unchanged(sample_format, size):
    samples = np.random.default_rng(0).integers(0, 256, (1_000, size), np.uint8)
    samples[:, -1] = np.arange(1_000) % 200 + (28 if size == 1 else -100)  # under the limiter
    samples[:, : max(size - 3, 0)] = 0  # floats carry 24 bits
    out = edge.Equalizer(RATE, sample_format=sample_format).process(samples.tobytes())
    assert out[LATENCY * size :] == samples[:-LATENCY].tobytes()


def test_a_filter_above_the_audio_s_band_does_nothing(tmp_path):
    (path := tmp_path / "p.toml").write_text(
        'music.filters = [{type="highshelf", hz=9000, gain_db=9}]'
    )
    noise = np.random.default_rng(0).normal(0, 0.1, 900).astype(np.float32)
    np.testing.assert_allclose(
        settled("music", 8_000, presets=path).process(noise, "music")[LATENCY:], noise[:-LATENCY]
    )


def test_the_printed_presets_load_as_an_editor_saves_them(tmp_path, capfd):
    text = run(main, capfd, "presets")[1]
    assert tomllib.loads(text) == tomllib.loads(DEFAULT_PRESETS.read_text())
    edited = (
        text.replace("\n", "\r\n")
        .replace("[speech]", "[Speech]")
        .replace('"highpass"', '"High-Pass"')
    )
    (path := tmp_path / "p.toml").write_bytes(
        edited.encode("utf-8-sig") + "# café".encode("cp1252")
    )
    found, expected = read_presets(path), read_presets(None)
    assert list(map(bytes, found.filter_list)) == list(map(bytes, expected.filter_list))
    assert bytes(found.balances) == bytes(expected.balances)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no preset"),
        ("[speach]", "choose from: fade_seconds, follow_speech, speech, music, effect"),
        ("[speech", "not valid TOML"),
        ("speech = 3", r"\[speech\] must be a table"),
        ("fade_seconds = 0\n[music]", "fade_seconds must be a number from 0.02 to 30"),
        ("format_version = 3\n[music]", "upgrade edge-audio"),
        (
            'music.filters = [{type="notch", hz=50}]',
            "filter 1: unknown filter type 'notch'; choose from: peak",
        ),
        ('music.filters = [{type="peak", hz=50}]', "gain_db must be a number .* and is missing"),
        ('music.filters = [{type="peak", hz="1k", gain_db=1}]', "hz must be a number"),
        ('music.filters = [{type="peak", hz=50, gain_db=nan}]', "not nan"),
        ('music.filters = [{type="peak", hz=50, gain=1}]', "choose from: type, hz, gain_db, q"),
        ("music.filters = [" + '{type="lowpass", hz=50},' * 17 + "]", "16 at most"),
    ],
)
def test_bad_presets_name_the_file_and_the_cause(tmp_path, text, cause):
    (path := tmp_path / "p.toml").write_text(text)
    with pytest.raises(edge.EdgeError, match=f"^{path}: .*{cause}"):
        edge.Equalizer(RATE, presets=path)


@pytest.fixture
def source(clip, tmp_path):
    return write_media(tmp_path / "in.wav", stereo(seconds(clip, 5, 12)))


def test_a_file_comes_out_as_the_stream_gives_it_with_no_delay(source, tmp_path, capfd):
    assert run(main, capfd, "equalize", source, out := tmp_path / "out.wav") == (0, "", [])
    pcm, found = (soundfile.read(path, dtype="int16")[0] for path in (source, out))
    expected = edge.Equalizer(RATE, 2).process(np.pad(pcm, ((0, LATENCY), (0, 0))))[LATENCY:]
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(found[: RATE // 2], pcm[: RATE // 2])
    assert np.abs(found[-RATE:] - pcm[-RATE:]).max() > 100


@pytest.mark.parametrize(
    "ending", [".wav", ".FLAC", ".opus", ".m4a", ".mp3", ".ac3", ".mkv", ".aiff"]
)
def test_each_ending_gets_its_codec(model, clip, tmp_path, capfd, ending):
    soundfile.write(
        source := tmp_path / "in.wav", stereo(seconds(clip, 8, 11))[: 3 * 44_100], 44_100, "FLOAT"
    )
    assert run(main, capfd, "equalize", source, out := tmp_path / f"out{ending}") == (0, "", [])
    assert labels(classify_file(model, out)) == ["music"] * 3


@pytest.mark.parametrize(("frames", "channels"), [(0, 1), (1, 2), (5_000, 6), (5_000, 12)])
def test_any_length_and_layout_keeps_its_shape(tmp_path, capfd, frames, channels):
    pcm = np.random.default_rng(0).integers(-999, 999, (frames, channels), np.int16)
    soundfile.write(source := tmp_path / "in.wav", pcm, RATE)
    assert run(main, capfd, "equalize", source, out := tmp_path / "out.wav") == (0, "", [])
    np.testing.assert_array_equal(soundfile.read(out, dtype="int16", always_2d=True)[0], pcm)


def test_no_recording_is_overwritten_unasked_and_the_input_never(source, tmp_path, capfd):
    before = source.read_bytes()
    os.link(source, link := tmp_path / "link.wav")
    for out in (source, link):
        assert (
            "input; choose another name"
            in run(main, capfd, "equalize", source, out, "--force")[2][0]
        )
    (other := tmp_path / "other.wav").write_text("precious")
    assert "give --force" in run(main, capfd, "equalize", source, other)[2][0]
    assert (source.read_bytes(), other.read_text()) == (before, "precious")
    assert run(main, capfd, "equalize", source, other, "--force")[0] == 0


def test_a_failure_midway_leaves_no_partial_file(clip, tmp_path, capfd):
    source = write_media(tmp_path / "in.wav", np.append(seconds(clip, 0, 9), np.nan), "pcm_f32le")
    status, _, errors = run(main, capfd, "equalize", source, tmp_path / "out.wav")
    assert (status, errors, list(tmp_path.iterdir())) == (
        1,
        [f"edge: {source}: the samples hold NaN or infinity"],
        [source],
    )
