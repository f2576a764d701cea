"""The studies: their machinery, the batch-1 kernel, and each command at a tiny scale."""

import json
import os
import shutil
from itertools import pairwise

import librosa
import numpy as np
import pytest
import torch
from distributed import LocalCluster
from helpers import SOUNDS, run, tone, write_media
from scipy import stats

from edge.system.outputs import Outputs
from train.cli import main
from train.studies import tagging
from train.studies.figures import Spread, markdown_table, verdict
from train.studies.genre_runs import BY_RECORDING, BY_SECOND, Trial, held_out
from train.studies.genre_seconds import Seconds, conventional_values, describe
from train.studies.runs import Lab, Run
from train.studies.sgd import SigmoidNetwork


@pytest.mark.parametrize(("first", "masked"), [(120, 2), (61, 0)])
def test_the_batch_1_update_is_torch_s_autograd(first, masked):
    torch.manual_seed(0)
    sizes, rate, l2 = (46, first, 45, 30, 3), 0.07, 3.0
    layers = [torch.nn.Linear(a, b) for a, b in pairwise(sizes)]
    network = SigmoidNetwork([(d.weight.detach().numpy(), d.bias.detach().numpy()) for d in layers])
    features, labels = torch.randn(40, 46), torch.randint(3, (40,))
    masks = (torch.rand(40, sizes[masked + 1]) >= 0.1) / 0.9
    for _ in range(2):
        network.learn(features.numpy(), labels.numpy(), rate, l2, masks.numpy(), masked)
        for values, label, mask in zip(features, labels, masks, strict=True):
            for depth, layer in enumerate(layers):
                layer.zero_grad()
                values = layer(values).sigmoid() * (mask if depth == masked else 1)
            torch.nn.BCELoss(reduction="sum")(values, torch.eye(3)[label]).backward()
            for layer in layers:
                layer.weight.data = (
                    1 - rate * l2 / 40
                ) * layer.weight.data - rate * layer.weight.grad
                layer.bias.data -= rate * layer.bias.grad
    for (weights, bias), layer in zip(network.layers(), layers, strict=True):
        np.testing.assert_allclose(weights, layer.weight.detach(), atol=2e-6)
        np.testing.assert_allclose(bias, layer.bias.detach(), atol=2e-6)


def test_the_19_values_match_librosa_and_the_paper_s_formula():
    random = np.random.default_rng(0)
    second = np.float32(np.cumsum(random.normal(size=16_000)) % 1 - 0.5) * np.hanning(16_000)
    energies = random.random((43, 23))
    (found,) = conventional_values(second[None], energies[None])
    framing = {"hop_length": 372, "center": False}
    spectra = np.abs(librosa.stft(second, n_fft=372, window="hamming", **framing))
    cosines = np.cos(np.pi * np.outer(np.arange(1, 6), np.arange(1, 24) - 0.5) / 23)
    tracks = [
        *(cosines @ np.log(energies + 1e-5).T),
        librosa.feature.spectral_centroid(S=spectra, sr=16_000),
        librosa.feature.spectral_rolloff(S=spectra, sr=16_000),
        (np.diff(librosa.util.normalize(spectra, norm=1)) ** 2).sum(axis=0),
        372 * librosa.feature.zero_crossing_rate(second, frame_length=372, **framing),
    ]
    levels = librosa.feature.rms(y=second, frame_length=372, **framing)
    expected = [*map(np.mean, tracks), *map(np.var, tracks), np.mean(levels < levels.mean())]
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_sound_above_the_band_limit_cannot_tell_the_classes_apart():
    low = np.random.default_rng(0).normal(0, 0.05, 16_000).astype(np.float32)
    high = tone(7_700)[:16_000] * np.hanning(16_000)
    found = describe(np.float32([low, low + high]), [0, 0], "a")
    np.testing.assert_allclose(*found.statistics, atol=0.01)
    np.testing.assert_allclose(*found.conventional, rtol=0.05, atol=0.01)


def test_only_the_split_by_second_cuts_through_recordings():
    seconds = Seconds(None, None, np.arange(600) // 200, (np.arange(600) // 10).astype(str))
    for split, cuts in ((BY_SECOND, True), (BY_RECORDING, False)):
        chosen = held_out(seconds, Trial(0, split))
        assert np.bincount(seconds.labels[chosen]).tolist() == [20] * 3
        assert bool({*seconds.groups[chosen]} & {*seconds.groups[~chosen]}) == cuts


def test_verdicts_are_one_sided_t_tests():
    for values in np.random.default_rng(0).normal(6, 1, (40, 3)) + np.linspace(-3, 3, 40)[:, None]:
        above, below = (
            stats.ttest_1samp(values, 6, alternative=side).pvalue < 0.05
            for side in ("greater", "less")
        )
        assert verdict(Spread.of(values), 6) == (
            "holds" if above else "fails" if below else "not settled"
        )


def test_names_stay_text_in_a_report():
    assert markdown_table(["a|b"], [["<i>"]]) == "| a\\|b |\n|---|\n| \\<i> |"


def test_a_study_resumes_and_never_reuses_a_run_on_other_data(tmp_path):
    calls, lab = [], Lab(tmp_path, Outputs(), tmp_path, 1)

    def square(number):
        calls.append(number)
        if calls == [1, 2, 3]:
            raise KeyboardInterrupt
        return {"square": number**2}

    runs = {number: Run(square, (), number) for number in (1, 2, 3)}
    with pytest.raises(KeyboardInterrupt):
        lab.perform(runs, "data")
    assert lab.perform(runs, "data") == {n: {"square": n**2} for n in (1, 2, 3)}
    lab.perform({1: runs[1]}, "other data")
    assert calls == [1, 2, 3, 3, 1]
    for path in (tmp_path / "runs").iterdir():
        path.write_bytes(path.read_bytes()[:5])
    assert lab.perform({2: runs[2]}, "data") == {2: {"square": 4}}


@pytest.fixture
def study(tmp_path, capfd):
    def call(name, *words, out="out"):
        options = ("--out", tmp_path / out, "--cache", tmp_path / f"{out}-cache", "--jobs", 1)
        status, text, errors = run(main, capfd, "study", name, *words, *options)
        assert status == 0, errors
        assert text == (tmp_path / out / "report.md").read_text(encoding="utf-8")
        return json.loads((tmp_path / out / "results.json").read_text())

    return call


def test_the_genre_study_gives_each_result_three_ways(study, corpus, clip, tmp_path):
    shutil.copytree(corpus, data := tmp_path / "data", ignore=shutil.ignore_patterns(".cache"))
    (folder := data / "programmes").mkdir()
    write_media(folder / "show.flac", clip, "flac")
    labels = [f"{at},{('speech', 'music', 'effect')[at // 8]}" for at in range(24)]
    (folder / "show.csv").write_text("\n".join(["second,label", *labels]))
    results = study("genre", "--data", data, "--quick")
    assert min(results["dnn_accuracy"], results["gmm_accuracy"]) > 80
    assert list(results["accuracy"]["dnn"]) == [
        "the paper",
        "by second",
        "by recording",
        "programmes",
    ]
    assert results["accuracy"]["dnn"]["the paper"]["mean"] == pytest.approx(95.66)
    assert results["accuracy"]["default"]["programmes"]["mean"] == 100
    assert sorted(path.name for path in (tmp_path / "out").glob("*.png")) == [
        "confusion.png",
        "sweeps.png",
    ]


def test_the_tagging_study_gives_the_same_on_a_dask_cluster(study, sounds, tmp_path):
    for name in SOUNDS:
        shutil.copytree(sounds / name, tmp_path / "data" / name)
        (tmp_path / "test" / name).mkdir(parents=True)
        for take in range(3):
            shutil.move(tmp_path / "data" / name / f"{take}.wav", tmp_path / "test" / name)
    words = ["--data", tmp_path / "data", "--test", tmp_path / "test", "--reduced", "--seeds=1"]
    words += ["--epochs=1", "--pooled-frames=10"]
    here = study("tagging", *words)
    assert list(here["macro_f1"]) == list(tagging.REDUCED)
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert study("tagging", *words, "--scheduler", cluster.scheduler_address, out="far") == here
        lab = Lab(tmp_path, Outputs(), tmp_path, 1, cluster.scheduler_address)
        where = lab.perform({0: Run(lambda _: {"process": os.getpid()}, (), 0)}, "")
        assert where[0]["process"] != os.getpid()


def test_the_whole_grid_is_reported(study, sounds, tmp_path, monkeypatch):
    def by_count(_split, _cache, recipe):
        row = dict.fromkeys(
            ("precision", "recall", "f1", "average_precision"),
            50 + 5 * len(recipe.augment) + recipe.seed,
        )
        return {"macro": row, "micro": row, "tags": {"Dog": row}}

    monkeypatch.setattr(tagging, "fit_and_test", by_count)
    shutil.copytree(sounds / SOUNDS[0], tmp_path / "test" / SOUNDS[0])
    results = study("tagging", "--data", sounds, "--test", tmp_path / "test")
    assert len(list((tmp_path / "out" / "runs").iterdir())) == 57 * 3
    assert results["macro_f1"][tagging.BEST] == {"mean": 71, "deviation": 1, "values": [70, 71, 72]}
    assert [claim[-1] for claim in results["claims"]] == ["fails", "fails", "holds", "holds"]
    assert (tmp_path / "out" / "grid.png").exists()


def test_cross_validation_tests_each_fold(study, sounds, tmp_path):
    rows = [
        f"{sounds / name}/{take}.wav\t{name}\t{take % 2}" for name in SOUNDS for take in range(6)
    ]
    (table := tmp_path / "folds.tsv").write_text(
        "\n".join(["file\tcategory\tfold", *rows]), encoding="utf-8"
    )
    results = study("folds", "--data", table, "--steps", 60)
    assert results["folds"] == {fold: {"accuracy": 100, "clips": 6} for fold in "01"}


def test_a_study_leaves_other_files_alone(corpus, tmp_path, capfd):
    (tmp_path / "report.md").write_text("mine")
    status, _, errors = run(main, capfd, "study", "genre", "--data", corpus, "--out", tmp_path)
    assert (status, (tmp_path / "report.md").read_text()) == (1, "mine")
    assert "give --force" in errors[0]
