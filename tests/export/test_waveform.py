"""`edge-export --waveform`, and that docs/features.md is enough to compute the features."""

import json
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from bundles import manual_code
from helpers import RATE, ROOT, at_rate, decide, labels, need, output, run, seconds

import edge
from edge.modelfile.archive import settings_to_json
from edge.modelfile.reading import read_description
from export import waveform
from export.cli import main
from export.parity import Parity, float_reference

USE, RECIPE = manual_code("features.md", "python")


def assert_as_the_manual(found, audio, rate, settings):
    exec(RECIPE, names := {})
    expected = names["features"](audio, rate, settings["front_end"])
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, 0 if theirs is None else theirs, atol=0.003)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("waveform")
    assert main(["--waveform", "--int8", "--out", str(folder)]) == 0
    return folder


@pytest.mark.parametrize("name", ["default", "paper"])
@pytest.mark.parametrize(
    ("rate", "gains"),
    [
        (8_000, [1]),
        (22_050, [1, -0.9]),
        (44_101, [0.2, 0.5, 1]),
        (48_000, [1, 0.5, 0.3, 0.8]),
        (96_002, [0.1, 0.2, 0.3, 1, 0.5, 0.6]),
    ],
)
def test_the_manual_s_numpy_gives_the_kernels_features(clip, name, rate, gains):
    mono = at_rate(
        np.concatenate([seconds(clip, 7, 8.8), np.zeros(RATE + 12_000), seconds(clip, 17, 17.6)]),
        rate,
    )
    audio = np.outer(mono, gains) + 0.01
    audio[:, 2:] = np.roll(audio[:, 2:], 100, axis=0)
    settings = read_description(name).settings
    found = waveform.native_features(settings.front_end, np.float32(audio), rate)
    assert [bool(second.any()) for second in found] == [True, True, False, True]
    assert_as_the_manual(found, audio, rate, json.loads(settings_to_json(settings)))


def test_the_vectors_follow_from_the_manual_and_the_file_s_metadata(exported, model):
    vectors = np.load(exported / "default-int8-waveform.npz")
    graph = onnx.load(exported / "default-int8-waveform.onnx")
    assert {node.domain for node in graph.graph.node} == {""}
    settings = json.loads({p.key: p.value for p in graph.metadata_props}["edge-audio"])
    assert_as_the_manual(vectors["features"], vectors["waveform"].reshape(-1, 1), 16_000, settings)
    assert_as_the_manual(
        vectors["stereo_48k_features"], vectors["stereo_48k"] / 32_768, RATE, settings
    )
    native = decide(model, vectors["waveform"].ravel(), 16_000)
    assert vectors["sound"].ravel().tolist() == [label != "silence" for label in labels(native)]
    expected = [list(decision.scores.values()) for decision in native]
    np.testing.assert_allclose(vectors["scores"][:, -3:], expected, atol=0.05)


def test_the_manual_s_example_runs_in_tflite_runtime_2_14(exported, model):
    need((folder := ROOT / "build" / "tflite-runtime").is_dir(), "tflite-runtime 2.14")
    found = output(sys.executable, "-S", "-c", USE, cwd=exported, env={"PYTHONPATH": folder})
    samples = np.load(exported / "default-int8-waveform.npz")["waveform"].ravel()
    assert found.decode().split() == labels(decide(model, samples, 16_000))


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("name", ["default", "paper", "tagger"])
def test_both_graphs_give_the_stream_s_results_through_silence(clip, name, int8):
    hum = np.sin(np.arange(16_000) * 0.02) * 10 ** (
        np.array([[-61], [-63]]) / 20
    )  # ±1 dB of silence
    sound = at_rate(seconds(clip, 5, 11), 16_000)
    samples = np.float32(np.concatenate([np.zeros(16_000), sound, hum.ravel(), sound / 10]) + 0.05)
    description = read_description(name)
    expected = decide(edge.load(name) if int8 else float_reference(description), samples, 16_000)
    for engine, graph in waveform.graphs(description, int8).items():
        found = list(waveform.results(graph, engine, samples, description.settings))
        assert Parity.between(found, expected).worst_score_error < (0.06 if int8 else 0.002)
        sounds = [out["sound"][0] for out in waveform.outputs(graph, engine, samples)]
        assert sounds == [0, *[1] * 7, 0, *[1] * 6]


@pytest.mark.parametrize(("window", "hop"), [(0.004, 0.0207), (0.025, 0.01), (0.25, 0.0159)])
def test_other_windows_work_too(clip, window, hop):
    shipped, samples = read_description("default"), at_rate(seconds(clip, 6, 10), 16_000)
    front_end = replace(shipped.settings.front_end, window_seconds=window, hop_seconds=hop)
    own = replace(shipped, settings=replace(shipped.settings, front_end=front_end))
    expected = decide(float_reference(own), samples, 16_000)
    for engine, graph in waveform.graphs(own, False).items():
        found = list(waveform.results(graph, engine, samples, own.settings))
        assert Parity.between(found, expected).worst_score_error < 0.002


def test_missed_parity_writes_nothing(tmp_path, capfd, monkeypatch):
    monkeypatch.setattr("export.graphs.waveform.SILENCE_POWER", 0.01)
    status, _, errors = run(main, capfd, "paper", "--waveform", "--out", tmp_path / "new")
    assert (status, list(tmp_path.iterdir())) == (1, [])
    assert "missed parity" in errors[0]


def test_loading_one_as_a_model_says_what_it_is(exported):
    with pytest.raises(edge.EdgeError, match="exported without --waveform"):
        edge.load(exported / "default-int8-waveform.tflite")
