"""The device tagger through each interface."""

import csv
import io
import os
from dataclasses import replace

import numpy as np
import pytest
import webvtt
from helpers import EDGE, RATE, at_rate, decide, int16, output, rows, run, seconds, stereo
from hypothesis import given
from hypothesis import strategies as st

import edge
from edge.cli.main import main
from edge.modelfile.reading import read_description
from export.cli import main as export
from export.package import save_model
from export.parity import Parity
from export.probe import DEMO_CLIP
from train.fitting.networks import load_float

TEN = (
    "Alarm_bell_ringing Blender Cat Dishes Dog Electric_shaver_toothbrush Frying Running_water "
    "Speech Vacuum_cleaner"
).split()
FIFTEEN = (
    "Applause Baby_cry Car_horn Cough Crowd Doorbell Explosion Glass Gunshot Knock Laughter "
    "Singing Siren Smoke_alarm Snoring"
).split()


@pytest.fixture(scope="module")
def expected(tagger, clip):
    return decide(tagger, clip)


def test_it_hears_speech_and_takes_music_and_silence_for_none(tagger, expected):
    assert list(tagger.labels) == TEN + FIFTEEN
    assert [result.tags for result in expected[:16]] == [["Speech"]] * 8 + [[]] * 8
    assert sum("Speech" in result.tags for result in expected[24:32]) >= 6
    assert expected[-1] == edge.Tags(33, 34, [], dict.fromkeys(tagger.labels, 0))
    for result in expected:
        assert result.tags == [t for t in tagger.labels if result.scores[t] > tagger.thresholds[t]]


def test_it_hears_an_alarm_at_any_rate_and_level(tagger):
    time = np.arange(4 * RATE) / RATE
    beeps = np.sin(2 * np.pi * 2_048 * time) * (time % 0.125 < 0.07) * (time % 1 < 0.5)
    beeps = np.float32(0.3 * beeps + np.random.default_rng(0).normal(0, 0.002, len(time)))
    for rate, level in ((16_000, 1), (44_100, 0.05), (96_000, 1)):
        found = decide(tagger, level * at_rate(beeps, rate), rate)
        assert [result.tags for result in found[1:]] == [["Alarm_bell_ringing"]] * 3


@given(st.lists(st.integers(0, 6 * RATE), max_size=6))
def test_it_is_causal_and_chunks_change_nothing(tagger, clip, expected, cuts):
    stream = tagger.stream(RATE)
    parts = np.split(seconds(clip, 0, 6), sorted(cuts))
    assert [result for part in parts for result in stream.push(part)] == expected[:6]


def test_a_refused_chunk_changes_nothing(tagger, clip, expected):
    stream, bad = tagger.stream(RATE), seconds(clip, 0, 3).copy()
    bad[-1] = np.nan
    with pytest.raises(edge.EdgeError, match="NaN"):
        stream.push(bad)
    assert stream.push(seconds(clip, 0, 3)) == expected[:3]


@pytest.mark.parametrize("engine", ["native", "tflite", "onnx"])
def test_beside_the_genre_each_model_says_what_it_says_alone(clip, engine):
    model, tagger = (edge.load(name, engine) for name in ("default", "tagger"))
    pcm = np.concatenate([clip[-3 * RATE :], seconds(clip, 5, 11.7)])  # a silence, and a tail
    both = decide(model, pcm, tagger=tagger)
    assert [(d.tags, d.tag_scores) for d in both] == [
        (t.tags, t.scores) for t in decide(tagger, pcm)
    ]
    assert [(d.end, d.scores) for d in both] == [(d.end, d.scores) for d in decide(model, pcm)]


def test_every_engine_and_exported_file_agrees_with_torch(clip, expected, tmp_path, capfd):
    for words in (["--int8"], []):
        assert run(export, capfd, "tagger", *words, "--out", tmp_path)[0] == 0
    reference = decide(load_float("tagger"), clip)
    assert Parity.between(expected, reference).holds
    paths = list(tmp_path.iterdir())
    assert len(paths) == 4
    for path in paths:
        parity = Parity.between(decide(edge.load(path), clip), reference)
        assert parity.holds
        assert "int8" in path.name or parity.worst_score_error < 1e-3


def test_tag_and_listen_print_the_same_tags(clip, capfd):
    status, out, errors = run(main, capfd, "tag", DEMO_CLIP, "--format", "jsonl")
    assert (status, errors, list(rows(out)[0])) == (0, [], ["start", "end", "tags", "scores"])
    listen = (*EDGE, "listen", "--format=jsonl", "--sample-format=f32le", "--channels=1")
    assert output(*listen, "--model=tagger", input=clip.tobytes()).decode() == out
    live = rows(output(*listen, "--tags", input=clip.tobytes()))
    assert [(row["tags"], row["tag_scores"]) for row in live] == [
        (r["tags"], r["scores"]) for r in rows(out)
    ]
    table = output(*EDGE, "listen", "--tags", input=stereo(int16(clip[:RATE])).tobytes())
    assert table.split()[-3:-1] == [b"speech", b"Speech"]


def calling_speech(new_name, folder):
    shipped, path = read_description("tagger"), folder / "own.edge"
    names = tuple(new_name if name == "Speech" else name for name in TEN + FIFTEEN)
    save_model(replace(shipped, settings=replace(shipped.settings, labels=names)), path)
    return path


def test_output_is_utf_8_in_any_locale(tmp_path):
    words = ("tag", DEMO_CLIP, "--model", calling_speech("말소리", tmp_path), "--format", "vtt")
    captions = output(*EDGE, *words, env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert webvtt.from_string(captions.decode())[0].text == "말소리"


def test_events_keep_any_tag_name_as_text(tmp_path, capfd):
    own = calling_speech("=a<b>, c", tmp_path)
    table, captions = (
        run(main, capfd, "tag", DEMO_CLIP, "--model", own, "--format", kind)[1]
        for kind in ("csv", "vtt")
    )
    assert list(csv.reader(io.StringIO(table)))[1][1:] == ["0.000", "8.000", "'=a<b>, c"]
    assert webvtt.from_string(captions)[0].raw_text == "=a&lt;b&gt;, c"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["tag", "--model=default"], "it is not a tagger"),
        (["tag", "--model=taggr"], "choose from: default, open, paper, tagger"),
        (["classify", "--model=tagger"], "run it with `edge tag`"),
        (["classify", "--model=paper", "--tags"], "cannot share the features of paper"),
        (["classify", "--tagger=paper"], "paper: it is not a loaded tagger"),
        (["classify", "--tags", "--format=csv"], "no place for tags"),
    ],
)
def test_a_model_in_the_wrong_place_gets_one_line(capfd, words, cause):
    status, out, errors = run(main, capfd, *words, DEMO_CLIP)
    assert (status, out, len(errors)) == (1, "", 1)
    assert cause in errors[0]


def test_an_equaliser_refuses_a_tagger(tagger):
    with pytest.raises(edge.EdgeError, match="it is a tagger"):
        edge.Equalizer(RATE, model=tagger)
