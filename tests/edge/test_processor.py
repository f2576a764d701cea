"""The processor: its decisions against a stream's, and what may change while it runs."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, pairwise

import numpy as np
import pytest
from helpers import RATE, at_rate, int16, seconds, stereo
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import edge
from bench.measure import dialogue
from edge.native import abi
from edge.native.library import kernels
from edge.presets import DEFAULT_PRESETS, read_presets
from edge.processor import Processor

LATENCY = edge.Equalizer.latency_frames


def decisions_of(equalizer, parts):
    found = []
    for part in parts:
        equalizer.process(part)
        found += equalizer.decisions
    return found


@given(
    st.sampled_from([8_000, 16_000, 44_101, 48_000, 96_000]),
    st.sampled_from([1, 2, 6]),
    st.lists(st.floats(0, 1), max_size=30),
    st.sampled_from(["native", "native", "tflite", "onnx"]),
    st.sampled_from(["native", "onnx"]),
)
def test_its_decisions_and_tags_are_a_stream_s(clip, rate, channels, cuts, engine, tag_engine):
    sound = np.concatenate([seconds(clip, 7, 9), np.zeros(RATE + 999), seconds(clip, 17, 19.3)])
    pcm = int16(at_rate(sound, rate)[:, None] * np.linspace(1, -0.9, channels))
    model, tagger = edge.load(engine=engine), edge.load("tagger", tag_engine)
    equalizer = edge.Equalizer(rate, channels, model=model, tagger=tagger, hold_seconds=0.5)
    parts = np.split(pcm, sorted(int(cut * len(pcm)) for cut in cuts))
    expected = model.stream(rate, channels, tagger=tagger, hold_seconds=0.5).push(pcm)
    assert decisions_of(equalizer, parts) == expected
    assert len(expected) == 5


@pytest.mark.parametrize("name", ["default", "paper"])
def test_each_decision_falls_due_a_quarter_of_a_second_after_its_end(clip, name):
    model, pcm = edge.load(name), stereo(int16(seconds(clip, 6, 10)))
    equalizer, due = edge.Equalizer(RATE, 2, model=model), []
    for end in range(120, len(pcm), 120):
        due += [(end / RATE, found) for found in decisions_of(equalizer, [pcm[end - 120 : end]])]
    assert due == [(found.end + 0.25, found) for found in model.stream(RATE, 2).push(pcm)[:3]]


def test_it_is_flat_until_the_first_sound(clip):
    hiss = np.random.default_rng(0).integers(-3, 4, 3 * RATE, np.int16)
    pcm, equalizer = np.append(hiss, int16(seconds(clip, 9, 12))), edge.Equalizer(RATE)
    flat = round(4.25 * RATE)
    out = equalizer.process(pcm[: flat - 1])
    assert (equalizer.mode, equalizer.preset) == (None, None)
    np.testing.assert_array_equal(out[LATENCY:], pcm[: flat - 1 - LATENCY])
    equalizer.process(pcm[flat - 1 : flat])
    assert (equalizer.mode, equalizer.preset) == ("music", "music")


@pytest.mark.parametrize("engine", ["native", "onnx"])
@pytest.mark.parametrize("before", [1.1, 2.6])  # with a decision under way, and with none
def test_a_restart_forgets_all_that_was_heard(clip, engine, before):
    model, tagger = edge.load(engine=engine), edge.load("tagger", engine)
    equalizer = edge.Equalizer(RATE, 2, model=model, tagger=tagger)
    equalizer.process(int16(seconds(clip, 0, before))[:, None] * np.int16([1, -1]))
    equalizer.restart()
    assert (equalizer.mode, equalizer.preset) == (None, None)
    pcm = int16(np.column_stack([seconds(clip, 9, 12.3), seconds(clip, 9.01, 12.31)]))
    out = equalizer.process(pcm)
    assert equalizer.decisions == model.stream(RATE, 2, tagger=tagger).push(pcm)
    np.testing.assert_array_equal(out[RATE + LATENCY :][:999], pcm[RATE:][:999])


@pytest.fixture(scope="module")
def other_presets(tmp_path_factory):
    path = tmp_path_factory.mktemp("presets") / "other.toml"
    shelf = 'filters = [{type = "lowshelf", hz = 300, gain_db = -9}]'
    path.write_text(
        "".join(f"[{name}]\nwidth = 1.6\ngain_db = 3\n{shelf}\n" for name in abi.CLASSES)
    )
    return path


def change(equalizer, name, value):
    if name == "restart":
        equalizer.restart()
    elif name == "presets":
        equalizer.set_presets(value)
    else:
        setattr(equalizer, name, value)


CHANGES = st.one_of(
    st.tuples(st.just("strength"), st.floats(0, 1)),
    st.tuples(st.just("bypass"), st.booleans()),
    st.tuples(st.just("fixed_mode"), st.sampled_from([None, *abi.CLASSES])),
    st.tuples(st.just("hold_seconds"), st.floats(0, 5)),
    st.tuples(st.just("presets"), st.booleans()),
    st.tuples(st.just("restart"), st.none()),
)


@given(
    st.lists(st.tuples(CHANGES, st.integers(0, 9_000)), min_size=8, max_size=30),
    st.sampled_from([60, 440, 2_500]),
)
def test_no_change_clicks_and_each_ends_where_it_should(other_presets, changes, hz):
    tone = np.float32(0.2 * np.sin(2 * np.pi * hz / RATE * np.arange(8 * RATE)[:, None] + [0, 2]))
    equalizer, at = edge.Equalizer(RATE, 2), RATE // 2
    equalizer.fixed_mode = "speech"
    parts = [equalizer.process(tone[:at])]
    for (name, value), frames in changes:
        change(equalizer, name, (None, other_presets)[value] if name == "presets" else value)
        parts.append(equalizer.process(tone[at : at + frames]))
        at += frames
    equalizer.bypass = True
    out = np.concatenate([*parts, equalizer.process(tone[at : at + RATE // 2])])
    splatter = signal.sosfilt(signal.butter(8, 9_000, "high", fs=RATE, output="sos"), out, 0)
    assert np.abs(splatter[RATE // 10 :]).max() < 0.2 * 10 ** (-70 / 20)
    np.testing.assert_array_equal(out[-999:], tone[: len(out) - LATENCY][-999:])


@pytest.mark.parametrize("gap", [0, 300, 3_000])
def test_the_last_of_many_presets_is_the_one_that_stays(clip, other_presets, gap):
    pcm = stereo(seconds(clip, 9, 12))
    changed, expected = edge.Equalizer(RATE, 2), edge.Equalizer(RATE, 2, presets=other_presets)
    for equalizer in (changed, expected):
        equalizer.fixed_mode = "effect"
        equalizer.process(pcm)
    for presets in (other_presets, None) * 3 + (other_presets,):
        changed.set_presets(presets)
        for equalizer in (changed, expected):
            equalizer.process(pcm[:gap])
    found, wanted = (equalizer.process(pcm)[-RATE:] for equalizer in (changed, expected))
    np.testing.assert_allclose(found, wanted, rtol=0.02, atol=1e-5)  # the make-up moves in steps


def test_the_strength_mixes_the_preset_with_the_input(clip):
    pcm = seconds(clip, 9, 11) / 2
    none, half, full = (
        edge.Equalizer(RATE, strength=strength).process(pcm, "music") for strength in (0, 0.5, 1)
    )
    np.testing.assert_array_equal(none[LATENCY:], pcm[:-LATENCY])
    np.testing.assert_allclose(half, (none + full) / 2, atol=1e-6)
    assert np.abs(full - none).max() > 0.005


def test_a_bypass_from_the_start_changes_no_sample_and_still_classifies(clip):
    pcm, equalizer = stereo(int16(9 * seconds(clip, 9, 12))), edge.Equalizer(RATE, 2, bypass=True)
    np.testing.assert_array_equal(equalizer.process(pcm, "speech")[LATENCY:], pcm[:-LATENCY])
    assert (equalizer.mode, equalizer.preset) == ("music", "speech")


def test_the_hold_can_change_while_it_runs(clip):
    def mode_after(hold_seconds):
        equalizer = edge.Equalizer(RATE, hold_seconds=600)
        equalizer.process(seconds(clip, 5, 8))
        equalizer.hold_seconds = hold_seconds
        equalizer.process(seconds(clip, 8, 14))
        return equalizer.mode

    assert (mode_after(600), mode_after(1)) == ("speech", "music")


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("strength", 1.1, "0 to 1, not 1.1"),
        ("strength", float("nan"), "not nan"),
        ("strength", "1", "not '1'"),
        ("bypass", "off", "True or False"),
        ("hold_seconds", -1, "0 to 600"),
        ("fixed_mode", "silence", "choose from: speech, music, effect"),
        ("presets", "missing.toml", "missing.toml"),
    ],
)
def test_a_bad_setting_names_its_cause_and_changes_nothing(clip, name, value, cause):
    equalizer, pcm = edge.Equalizer(RATE), seconds(clip, 9, 11)
    with pytest.raises(edge.EdgeError, match=cause):
        change(equalizer, name, value)
    np.testing.assert_array_equal(equalizer.process(pcm), edge.Equalizer(RATE).process(pcm))


def test_menus_on_other_threads_never_tear_a_preset(other_presets):
    """Through the kernels alone, so that no lock of Python's helps."""
    tables = [read_presets(path) for path in (None, other_presets)]
    processor = Processor(edge.load(), None, RATE, 2, "wav", tables[0])
    kernels.edge_processor_set_mode(processor.memory, 0)
    tone = np.float32(0.2 * np.sin(np.arange(8 * RATE)[:, None] / 20 + [0, 2]))
    out, statuses = np.zeros_like(tone), set()

    def play():
        for at in range(0, len(tone), 128):
            source, place = (ctypes.c_void_p(array[at:].ctypes.data) for array in (tone, out))
            processor.step(source, place, 128, abi.FORMAT_CODES["f32le"])

    def browse(playing):
        for table in cycle(tables):
            statuses.add(kernels.edge_processor_set_presets(processor.memory, ctypes.byref(table)))
            if playing.done():
                return

    with ThreadPoolExecutor(3) as pool:
        playing = pool.submit(play)
        list(pool.map(browse, [playing] * 2))
    playing.result()
    assert 0 in statuses <= {0, abi.BUSY}
    assert np.abs(np.diff(out[999:], 3, axis=0)).max() < 2e-4


@pytest.mark.parametrize(("code", "dtype"), [(0, np.int16), (1, np.float32)])
@pytest.mark.parametrize("channels", [1, 2, 6])
def test_planar_audio_gives_what_interleaved_audio_gives(model, clip, code, dtype, channels):
    sound = np.column_stack([seconds(clip, 7 + at / 99, 11)[: 3 * RATE] for at in range(channels)])
    pcm = int16(3 * sound) if dtype is np.int16 else 3 * sound
    processor = Processor(model, None, RATE, channels, "wav", read_presets(None))
    planes, results, counts = pcm.T.copy(), (abi.Result * 2)(), []
    for start, end in pairwise([0, 1, 128, 5_000, 3 * RATE]):
        places = (ctypes.c_void_p * channels)(*(plane[start:].ctypes.data for plane in planes))
        call = (processor.memory, places, places, end - start, code, results, 2)
        counts.append(kernels.edge_process_planar(*call))
    equalizer = edge.Equalizer(RATE, channels)
    np.testing.assert_array_equal(planes.T, equalizer.process(pcm))
    assert counts == [0, 0, 0, 2]
    assert [r.scores[:] for r in results] == [list(d.scores.values()) for d in equalizer.decisions]


@pytest.mark.parametrize("layout", dialogue.LAYOUTS)
def test_dialogue_is_lifted_at_the_same_loudness(model, clip, layout):
    speech, music = (at_rate(seconds(clip, at, at + 8), dialogue.RATE) for at in (0, 8))
    for row in list(dialogue.scene_lifts(speech, music, layout, model))[:2]:
        assert row["lift_db"] > {"stereo": 2, "5.1": 4}[layout]
        assert abs(row["loudness_change_db"]) < 1


def test_the_measure_of_lift_finds_a_known_one(model, clip, tmp_path):
    text = "".join(f"{name}.centre_gain_db = 3\n" for name in abi.CLASSES)
    (path := tmp_path / "p.toml").write_text(text)
    speech, music = (at_rate(seconds(clip, at, at + 8), dialogue.RATE) for at in (0, 8))
    row = next(dialogue.scene_lifts(speech, music, "5.1", model, path))
    assert row["lift_db"] == pytest.approx(3, abs=0.3)


def presets_for(outputs, presets):
    """The preset after each second, for a made-up network that always says music."""

    class Scripted:
        def empty_history(self):
            return iter(outputs)

        def step(self, _features, script, scores):
            scores[:] = 0, 1, 0, next(script), 1, 0
            return script

    program = edge.load(engine="onnx").program
    model = edge.Model("scripted", program, "onnx", Scripted())
    equalizer = edge.Equalizer(8_000, model=model, presets=presets)
    second, chosen = np.random.default_rng(0).normal(0, 0.1, 8_000), []
    equalizer.process(second[:2_000])
    for _ in outputs:
        equalizer.process(second)
        chosen.append(equalizer.preset[0])
    assert equalizer.mode == "music"
    return "".join(chosen)


def test_the_preset_follows_speech_under_music_through_its_pauses(tmp_path):
    scores = [0, 0.5, 0, 0, 0.9, 0, 0, 0.6, 0, 0, 0, 0]
    assert presets_for(scores, None) == "mmmmssssssmm"
    text = DEFAULT_PRESETS.read_text().replace("follow_speech = true", "")
    (path := tmp_path / "p.toml").write_text(text)
    assert presets_for(scores, path) == "m" * len(scores)
