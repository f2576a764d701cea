"""Training from end to end on tiny generated data, and the measures that score it."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import decide, labels, run, write_media
from sklearn.metrics import balanced_accuracy_score, f1_score

import edge
from edge.modelfile.layers import Convolution
from edge.modelfile.reading import read_description
from edge.native.abi import CLASSES, LABELS
from edge.results import Decision
from export.package import save_model
from train.cli import main
from train.evaluation.genre import Second, score_programme, switching
from train.fitting import loop
from train.fitting.networks import Unit
from train.genre import fit_paper

TRUTH = ["speech"] * 8 + ["music"] * 8 + ["effect"] * 8


@pytest.fixture
def fit(corpus, tmp_path, capfd):
    def call(name, *options):
        words = [
            corpus,
            "--out",
            tmp_path / name,
            "--cache",
            corpus / ".cache",
            "--jobs",
            1,
            "--variants",
            1,
        ]
        return run(main, capfd, *words, *options)

    return call


def accuracy(path, clip):
    return np.mean(np.array(labels(decide(edge.load(path), clip)))[:24] == TRUTH)


def test_the_paper_recipe_learns_and_is_seeded(fit, tmp_path, clip):
    status, out, _ = fit("a.edge", "--recipe", "paper", "--epochs", 400)
    assert status == 0
    assert "true class" in out
    assert accuracy(tmp_path / "a.edge", clip) > 0.9
    for name, seed in (("b.edge", 0), ("c.edge", 0), ("d.edge", 1)):
        fit(name, "--recipe", "paper", "--epochs", 2, "--seed", seed)
    b, c, d = ((tmp_path / f"{name}.edge").read_bytes() for name in "bcd")
    assert b == c != d


def test_the_default_recipe_learns(fit, tmp_path, clip):
    assert fit("a.edge", "--steps", 120)[0] == 0
    assert accuracy(tmp_path / "a.edge", clip) > 0.8


def test_an_interrupted_run_resumes_to_the_very_same_model(fit, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_STEPS", 3)
    fit("whole.edge", "--steps", 8)
    rate_factor = loop._rate_factor

    def interrupt(progress):
        if progress > 0.5:
            raise KeyboardInterrupt
        return rate_factor(progress)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "_rate_factor", interrupt)
        assert fit("resumed.edge", "--steps", 8)[0] == 130
    assert not (tmp_path / "resumed.edge").exists()
    assert "Resuming after step 3" in fit("resumed.edge", "--steps", 8)[2]
    assert (tmp_path / "resumed.edge").read_bytes() == (tmp_path / "whole.edge").read_bytes()


def test_fine_tuning_starts_from_what_the_model_knows(fit, tmp_path, clip):
    save_model(replace(read_description("default"), notice="By Zoë"), start := tmp_path / "a.edge")
    assert fit("tuned.edge", "--fine-tune", start, "--steps", 3)[0] == 0
    assert read_description(tmp_path / "tuned.edge").notice == "By Zoë"
    assert accuracy(tmp_path / "tuned.edge", clip) > 0.9
    assert "give --force" in fit("tuned.edge", "--fine-tune", "default")[2][-1]
    assert "it is an input" in fit("a.edge", "--fine-tune", start, "--force")[2][-1]
    assert "cannot be fine-tuned" in fit("other.edge", "--fine-tune", "paper")[2][-1]


def test_an_unreadable_clip_stops_training_by_name(corpus, tmp_path, capfd):
    shutil.copytree(corpus, data := tmp_path / "data", ignore=shutil.ignore_patterns(".cache"))
    (data / "music" / "broken.mp3").write_text("not audio")
    status, _, errors = run(
        main, capfd, data, "--recipe=paper", "--cache", tmp_path, "--out", tmp_path / "a.edge"
    )
    assert status == 1
    assert "broken.mp3: it cannot be read as audio" in errors[-1]


def test_rbm_pretraining_finds_structure_without_labels():
    torch.manual_seed(0)
    causes = torch.randint(2, (2_000,)) * 2.0 - 1
    visible = causes[:, None] * torch.randn(12).sign() + 0.5 * torch.randn(2_000, 12)
    unit = Unit(Convolution(4, activation="sigmoid"), 12)
    hidden = fit_paper.pretrain(unit, visible, True, fit_paper.Recipe(rbm_epochs=20))
    assert (hidden[causes > 0].mean(0) - hidden[causes < 0].mean(0)).abs().max() > 0.9


def test_evaluate_scores_programmes_and_clips(corpus, clip, tmp_path, capfd):
    write_media(tmp_path / "show.flac", clip, "flac")
    wrong_at_the_end = [*TRUTH[:20], *["music"] * 4]
    lines = [f"{at},{label},{int(at < 22)}" for at, label in enumerate(wrong_at_the_end)]
    (tmp_path / "show.csv").write_text("\n".join(["second,label,scored", *lines]))
    status, out, _ = run(
        main, capfd, "evaluate", tmp_path, corpus, "--json", report := tmp_path / "out.json"
    )
    programme, clips = json.loads(report.read_text())
    assert (status, programme["confusion"]) == (0, [[8, 0, 0, 0], [0, 8, 2, 0], [0, 0, 4, 0]])
    assert "show: balanced accuracy 93.33 %" in out
    assert clips["balanced_accuracy"] > 95


def test_the_measures_match_scikit_learn():
    random = np.random.default_rng(0)
    truth, given = random.choice(CLASSES, 300, p=[0.6, 0.3, 0.1]), random.choice(LABELS, 300)
    (present, scored), scores = random.random((2, 300)) < 0.7, random.random(300)
    table = [Second(at, "0", truth[at], present[at], scored[at]) for at in range(300)]
    decisions = [
        Decision(at, at + 1, given[at], {"music": scores[at]}, "speech") for at in range(300)
    ]
    score = score_programme("x", table, decisions)
    with pytest.warns(UserWarning, match="y_pred contains"):
        expected = balanced_accuracy_score(truth[scored], given[scored])
    assert score.confusion.balanced_accuracy == pytest.approx(100 * expected)
    assert score.figures["music_f1"] == pytest.approx(
        100 * f1_score(present[scored], scores[scored] > 0.5)
    )


def test_wrong_switches_and_delay():
    table = [Second(at, str(at // 4), "sme"[at // 4], None, True) for at in range(12)]
    assert switching(table, list("ssesssmmmmmm")) == (300, 3)  # delays of 1, 3 and 4 seconds
