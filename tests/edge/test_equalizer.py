"""The equaliser: its response against scipy, its transitions, its presets and its files."""

import os
import tomllib
from itertools import pairwise, permutations
from pathlib import Path
from random import Random

import fuzz_presets
import numpy as np
import pytest
import soundfile
from fuzz_choices import Choices
from helpers import RATE, int16, labels, run, seconds, stereo, write_media
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import signal

import edge
from bench.measure.dialogue import k_weighted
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


def presets_file(folder, text):
    (path := folder / "p.toml").write_text(text)
    return path


def filter_tables(filters):
    return "".join(
        f'[[music.filters]]\ntype="{k}"\nhz={hz}\ngain_db={db}\nq={q}\n' for k, hz, db, q in filters
    )


def noise(frames, channels, level=0.05):
    return np.random.default_rng(0).normal(0, level, (frames, channels)).astype(np.float32)


def decibels(after, before):
    return 10 * np.log10(np.mean(np.square(after)) / np.mean(np.square(before)))


def settled(mode, rate=RATE, channels=1, **options):
    equalizer = edge.Equalizer(rate, channels, **options)
    equalizer.process(np.zeros((rate, channels), np.float32), mode)
    return equalizer


FILTERS = st.tuples(
    st.sampled_from(FILTER_TYPES), st.integers(40, 7_000), st.integers(-9, 9), st.floats(0.4, 3)
)


@given(
    st.lists(FILTERS, min_size=1, max_size=7),
    st.sampled_from([16_000, 44_100, 96_000]),
    st.sampled_from([1, 2, 3]),
)
def test_the_response_is_scipy_s_times_a_constant(tmp_path_factory, filters, rate, channels):
    filters = [(kind, hz, 0 if kind.endswith("pass") else db, q) for kind, hz, db, q in filters]
    path = presets_file(tmp_path_factory.mktemp("presets"), filter_tables(filters))
    pcm = noise(8_000, channels, 1e-4)
    found = settled("music", rate, channels, presets=path).process(pcm, "music")[LATENCY:]
    expected = signal.sosfilt([by_scipy(*entry, rate) for entry in filters], pcm[:-LATENCY], 0)
    np.testing.assert_allclose(found / found.std(), expected / expected.std(), atol=1e-4)


@pytest.mark.parametrize("rate", [48_000, 384_000])
def test_the_lowest_and_sharpest_filters_keep_their_precision(tmp_path, rate):
    filters = [("highpass", 10, 0, 20), ("peak", 20, 24, 20), ("lowshelf", 15, -24, 0.1)]
    path, pcm = presets_file(tmp_path, filter_tables(filters)), noise(2 * rate, 1, 1e-3)
    found = settled("music", rate, presets=path).process(pcm, "music")[LATENCY:]
    expected = signal.sosfilt([by_scipy(*entry, rate) for entry in filters], pcm[:-LATENCY], 0)
    assert decibels(found / found.std() - expected / expected.std(), 1) < -90


def test_a_file_of_format_1_sounds_as_it_did():
    """The samples are those that version 0.2.0 gave."""
    stored = Path(__file__).with_name("stored")
    equalizer = settled("speech", channels=2, presets=stored / "presets-format-1.toml")
    found = [equalizer.process(noise(RATE, 2), mode)[-4:] for mode in CLASSES]
    np.testing.assert_allclose(found, np.load(stored / "presets-format-1.npy"), atol=1e-6)
    assert not read_presets(stored / "presets-format-1.toml").follow_speech


@pytest.mark.parametrize(
    ("layout", "channels", "lfe"),
    [
        ("wav", 6, 3),
        ("alsa", 6, 5),
        ("alsa", 3, 2),
        ("LFE,FC", 2, 0),
        ("FL,FR,SL,SL,SL,SL", 6, None),
    ],
)
@pytest.mark.parametrize("mode", CLASSES)
def test_filters_leave_a_stated_lfe_alone_and_no_other_channel(layout, channels, lfe, mode):
    pcm = noise(4_000, channels)
    out = settled(mode, channels=channels, layout=layout).process(pcm, mode)[LATENCY:]
    assert (out == pcm[:-LATENCY]).all(0).tolist() == [at == lfe for at in range(channels)]


def balanced(folder, line, pcm, layout="wav"):
    """The last second of the output, and of the input."""
    path = presets_file(folder, f"[speech]\n{line}")
    out = edge.Equalizer(RATE, pcm.shape[1], presets=path, layout=layout).process(pcm, "speech")
    return out[-RATE:], pcm[-RATE - LATENCY : -LATENCY]


@pytest.mark.parametrize(("layout", "centre", "lfe"), [("wav", 2, 3), ("alsa", 4, 5)])
@pytest.mark.parametrize("centre_level", [0, 1, 10])
def test_the_centre_gain_is_relative_and_keeps_the_loudness(
    tmp_path, layout, centre, lfe, centre_level
):
    pcm = noise(4 * RATE, 6, 0.01)
    pcm[:, centre] *= centre_level + 1e-3
    out, pcm = balanced(tmp_path, "center_gain_db = 9\nwidth = 0", pcm, layout)
    gains = np.array([decibels(*two) for two in zip(out.T, pcm.T, strict=True)])
    np.testing.assert_allclose(gains[centre] - np.delete(gains, [centre, lfe]), 9, atol=0.02)
    weights = np.full(6, 1.41**0.5)
    weights[[0, 1, centre, lfe]] = 1, 1, 1, 0
    assert abs(decibels(out * weights, pcm * weights)) < 0.3
    assert gains[lfe] == 0


@pytest.mark.parametrize("width", [0.25, 2])
@pytest.mark.parametrize("correlation", [-0.9, 0, 0.9])
def test_the_width_scales_the_side_and_keeps_the_loudness(tmp_path, width, correlation):
    pcm = np.float32(noise(4 * RATE, 2) @ [[1, correlation], [0, (1 - correlation**2) ** 0.5]])
    out, pcm = balanced(tmp_path, f"width = {width}\ncentre_gain_db = 6", pcm)
    side, mid = (decibels(out @ [1, sign], pcm @ [1, sign]) for sign in (-1, 1))
    assert side - mid == pytest.approx(20 * np.log10(width), abs=0.02)
    assert abs(decibels(out, pcm)) < 0.3


@pytest.mark.parametrize("channels", [1, 2, 6])
def test_the_overall_gain_is_on_every_channel(tmp_path, channels):
    out, pcm = balanced(tmp_path, "gain_db = -7", noise(2 * RATE, channels))
    np.testing.assert_allclose(out, pcm * 10 ** (-7 / 20), atol=1e-7)


def k_weighted_db(samples):
    return decibels(k_weighted(samples, RATE), 1)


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


def true_peak_db(samples):
    """At eight times the rate, by a much longer filter than the limiter's."""
    padded = np.pad(np.float64(samples), ((64, 64), (0, 0)))
    taps = signal.firwin(513, 1 / 8, window=("kaiser", 8))
    return 20 * np.log10(np.abs(signal.resample_poly(padded, 8, 1, window=taps)).max())


def with_tail(pcm):
    return np.pad(np.float32(pcm), ((0, 8 * LATENCY), (0, 0)))


@pytest.mark.parametrize("mode", CLASSES)
@pytest.mark.parametrize("sound", ["master", "noise", "quarter of the rate", "square"])
def test_a_loud_master_comes_out_under_minus_1_dbtp(clip, mode, sound):
    time = np.arange(RATE)[:, None] + [0, 0.5]
    pcm = {
        "master": np.tanh(20 * clip[9 * RATE :][: 2 * RATE].reshape(2, -1).T),
        "noise": noise(RATE, 2),
        "quarter of the rate": np.sin(np.pi / 2 * time) * np.hanning(RATE)[:, None],
        "square": np.sign(np.sin(time / 17)),
    }[sound]
    pcm = with_tail(pcm * 10 ** ((-0.5 - true_peak_db(pcm)) / 20))
    assert true_peak_db(settled(mode, channels=2).process(pcm, mode)) <= -1


def test_the_limiter_takes_no_more_than_it_must_and_lets_go(tmp_path):
    equalizer = settled("music", presets=presets_file(tmp_path, "music.gain_db = 6"))
    tone = np.float32(np.sin(2 * np.pi * 997 / RATE * np.arange(2 * RATE)))
    loud, quiet = (equalizer.process(level * tone, "music")[-999:] for level in (0.9, 0.43))
    assert 20 * np.log10(loud.max()) == pytest.approx(-1.1, abs=0.1)
    np.testing.assert_allclose(quiet, 0.43 * 10**0.3 * tone[:-LATENCY][-999:], atol=1e-6)


def test_while_flat_full_scale_passes_and_only_more_is_limited():
    pcm = np.random.default_rng(0).choice(np.int16([-32_768, 32_767]), (2_000, 2))
    np.testing.assert_array_equal(edge.Equalizer(RATE, 2).process(pcm)[LATENCY:], pcm[:-LATENCY])
    assert np.abs(edge.Equalizer(RATE, 2).process(pcm / 9_000)).max() <= 1


ANY_FILTER = st.tuples(
    st.sampled_from(FILTER_TYPES),
    st.sampled_from([10, 24_000]) | st.floats(10, 24_000),
    st.sampled_from([-24, 24]),
    st.sampled_from([0.1, 20]) | st.floats(0.1, 20),
)


@given(ANY_FILTER, st.lists(ANY_FILTER, max_size=15), st.sampled_from([8_000, 48_000]))
@example(("highpass", 10, 0, 20), [], 8_000)
@example(("lowshelf", 10, 24, 20), [], 8_000)
@example(("highshelf", 24_000, 24, 20), [], 96_000)
def test_the_limiter_holds_for_every_preset(tmp_path_factory, repeated, others, rate):
    filters = [*others, *[repeated] * 16][:16]
    filters = [(kind, hz, 0 if kind.endswith("pass") else db, q) for kind, hz, db, q in filters]
    text = "[music]\ngain_db = 24\nwidth = 2\n" + filter_tables(filters)
    equalizer = edge.Equalizer(rate, 2, presets=presets_file(tmp_path_factory.mktemp("p"), text))
    tone = np.sin(2 * np.pi * repeated[1] / rate * np.arange(80_000))[:, None]
    out = equalizer.process(np.float32(30 * tone + noise(80_000, 2)), "music")
    assert np.abs(out).max() <= 10 ** (-1 / 20)


@given(st.integers(0, 2**32), st.sampled_from(CLASSES), st.floats(0.5, 30))
def test_no_burst_gets_past_the_limiter(seed, mode, peak):
    random = np.random.default_rng(seed)
    bursts = np.repeat(
        random.uniform(-peak, peak, (300, 2)) * (random.random((300, 1)) < 0.2),
        random.integers(1, 90, 300),
        axis=0,
    )
    assert true_peak_db(settled(mode, channels=2).process(with_tail(bursts), mode)[:-64]) <= -1


@given(st.lists(st.floats(0, 1), max_size=40), st.booleans(), st.sampled_from([1, 3, 12]))
def test_split_input_gives_exactly_the_output_of_whole_input(clip, cuts, raw, gain):
    pcm = int16(gain * np.column_stack([seconds(clip, 6, 14), seconds(clip, 5.9, 13.9) / 9]))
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
    pcm = noise(900, 1)
    np.testing.assert_allclose(
        settled("music", 8_000, presets=path).process(pcm, "music")[LATENCY:], pcm[:-LATENCY]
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
        ("follow_speech = 1\n[music]", "follow_speech must be true or false"),
        ("music.width = 3", r"\[music\]: width must be a number from 0 to 2"),
        ("music.centre_gain_db = 13", "centre_gain_db must be a number from -12 to 12"),
        ("music.gain_db = " + "9" * 5_000, "not valid TOML"),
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


def test_made_up_presets_are_refused_in_one_line_or_played_within_full_scale(tmp_path):
    random, path = Random(0), tmp_path / "p.toml"
    taken = [fuzz_presets.check(Choices(random.randbytes(96)), path) for _ in range(600)]
    assert 20 < sum(taken) < 580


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
