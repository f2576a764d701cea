"""A user's own tags beside the shipped ones."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import SOUNDS, decide, make_sound, run
from scipy import special

import edge
from edge.modelfile.layers import Description
from edge.modelfile.reading import read_description
from export.package import save_model
from export.probe import DEMO_CLIP, features_of
from export.widen import LOGIT_REACH, SHARES, widened
from train.cli import main
from train.tagging.negatives import Negatives, embeddings_of
from train.tagging.tuning import quiet_thresholds


def scores(model, samples, names, rate=48_000):
    return np.array([[r.scores[name] for name in names] for r in decide(model, samples, rate)])


def test_a_widened_head_keeps_its_scores_and_adds_a_linear_detector(tagger, clip, tmp_path):
    base = read_description("tagger")
    embeddings = embeddings_of(base.network, features_of(base.settings.front_end, [DEMO_CLIP], 99))
    weights = np.random.default_rng(0).normal(size=(2, embeddings.shape[1])).astype(np.float32)
    weights *= 2 / (embeddings @ weights.T).std(axis=0)[:, None]
    bias = -(embeddings @ weights.T).mean(axis=0)
    kept = base.settings.labels[1:]
    settings = replace(base.settings, labels=(*kept, "a", "b"), thresholds=(0.5,) * (len(kept) + 2))
    network = widened(base.network, range(1, len(kept) + 1), weights, bias)
    save_model(Description(settings, network), path := tmp_path / "wide.edge")
    logits = (embeddings @ weights.T + bias).clip(-LOGIT_REACH, LOGIT_REACH)
    expected = special.expit(SHARES[0] * logits[:30] + SHARES[1] * logits[1:31])
    for engine in ("native", "tflite", "onnx"):
        wide, before = edge.load(path, engine), edge.load("tagger", engine)
        np.testing.assert_array_equal(scores(wide, clip, kept), scores(before, clip, kept))
        assert np.abs(scores(wide, clip, "ab")[1:31] - expected).mean() < 0.05


def test_tags_are_added_without_any_negatives(tagger, sounds, clip, tmp_path, capfd):
    shutil.copytree(sounds / SOUNDS[0], tmp_path / "data" / "buzz")
    shutil.copytree(sounds / SOUNDS[1], tmp_path / "data" / "Dog")
    words = ("--cache", tmp_path, "--jobs=1", "--out", path := tmp_path / "my.edge")
    status, out, errors = run(main, capfd, "tagger", tmp_path / "data", *words)
    assert status == 0
    assert any("Dog: yours replaces" in line for line in errors)
    report = r"buzz: found in 6 of 6 recordings \(too few to judge.*; \d+\.\d false events an hour"
    assert re.search(report, out)
    model, kept = edge.load(path), [tag for tag in tagger.labels if tag != "Dog"]
    assert model.labels == (*kept, "Dog", "buzz")
    assert [model.thresholds[tag] for tag in kept] == [tagger.thresholds[tag] for tag in kept]
    np.testing.assert_array_equal(scores(model, clip, kept), scores(tagger, clip, kept))
    assert not any({"buzz", "Dog"} & set(result.tags) for result in decide(model, clip))
    for made, name in zip(SOUNDS, ("buzz", "Dog"), strict=True):
        assert name in decide(model, make_sound(made, np.random.default_rng(1)), 16_000)[-1].tags
    assert Negatives.shipped_for(read_description(path).network)  # so more can be added to it


def test_the_packaged_negatives_fit_only_the_shipped_encoder():
    assert len(Negatives.shipped_for(read_description("tagger").network).background) > 3_600
    assert Negatives.shipped_for(read_description("default").network) is None


@pytest.mark.parametrize(("events_an_hour", "threshold"), [(0, 0.92), (1, 0.8), (2, 0.27)])
def test_a_quiet_threshold_allows_that_many_events(events_an_hour, threshold):
    background = np.zeros((3_600, 1))
    background[[100, 105, 2_000], 0] = 0.915, 0.9, 0.795
    assert quiet_thresholds([background], events_an_hour).tolist() == [threshold]
