"""Training both taggers from end to end, on tiny generated data."""

import json

import librosa
import numpy as np
import pytest
import soundfile
import torch
from helpers import SOUNDS, decide, make_sound, rows, run

import edge
from edge.cli import main as edge_cli
from edge.engines.clip_features import clip_features
from train.augment.methods import parse_combination
from train.cli import main
from train.crnn import fit_crnn
from train.crnn.examples import ExampleMaker
from train.crnn.network import Crnn
from train.data.tagged_clips import choose_tags, read_tagged, split_tagged
from train.fitting.networks import Convolution2d
from train.fitting.optimisers import Muon


@pytest.fixture(scope="module")
def split(sounds):
    clips = read_tagged([sounds])
    return split_tagged(clips, choose_tags(clips), "open", 0)


@pytest.fixture
def train(sounds, capfd):
    return lambda action, *words: run(
        main, capfd, action, sounds, "--cache", sounds / ".cache", "--jobs", 1, *words
    )


@pytest.mark.parametrize("start", [["--fine-tune=tagger"], ["--from-scratch"]])
def test_one_command_trains_a_tagger_of_a_user_s_own_tags(train, sounds, tmp_path, capfd, start):
    status, out, _ = train(
        "tagger", *start, "--steps", 60, "--variants", 0, "--out", path := tmp_path / "a.edge"
    )
    assert (status, out.splitlines()[0]) == (0, "validation: macro F1 100.00 %")
    random, model = np.random.default_rng(1), edge.load(path)
    for name in (*SOUNDS, "none"):
        assert decide(model, make_sound(name, random), 16_000)[-1].tags == [name] * (name in SOUNDS)
    run(main, capfd, "evaluate", sounds, "--model", path, "--json", report := tmp_path / "a.json")
    assert json.loads(report.read_text())[0]["clips"] == dict.fromkeys(SOUNDS, 6)


def test_an_event_table_teaches_the_tagger_when_each_tag_sounds(tmp_path, capfd):
    random, lines = np.random.default_rng(0), ["filename\tonset\toffset\tevent_label"]
    for take in range(5):  # every clip has both tags, so only their times tell them apart
        parts = [make_sound(name, random) for name in ("none", *SOUNDS)]
        soundfile.write(tmp_path / f"{take}.wav", np.concatenate(parts), 16_000)
        lines += [f"{take}.wav\t{3 * at}\t{3 * at + 3}\t{tag}" for at, tag in enumerate(SOUNDS, 1)]
    (table := tmp_path / "events.csv").write_text("\n".join(lines), encoding="utf-8")
    options = ("--variants=0", "--jobs=1", "--cache", tmp_path)
    assert run(main, capfd, "tagger", table, *options, "--out", tmp_path / "a.edge")[0] == 0
    found = decide(edge.load(tmp_path / "a.edge"), np.concatenate(parts), 16_000)
    own = [[tag for tag in result.tags if tag in SOUNDS] for result in found[2::3]]
    assert own == [[], [SOUNDS[0]], [SOUNDS[1]]]


def test_the_crnn_s_features_are_librosa_s():
    samples = np.random.default_rng(0).normal(0, 0.1, 441_000).astype(np.float32)
    bands = librosa.feature.melspectrogram(
        y=samples,
        sr=44_100,
        n_fft=2_048,
        win_length=1_764,
        hop_length=882,
        window="hamming",
        n_mels=64,
        norm=None,
        power=1,
    )
    np.testing.assert_allclose(
        clip_features(samples, 22_050), np.log(bands.T[:500] + 1e-3), atol=1e-4
    )
    assert np.ptp(clip_features(samples, 7_200)[:, -10:]) == 0


def test_the_crnn_has_the_baseline_s_size_and_drops_three_in_ten():
    network = Crnn(10)
    convolutions, norms, gru = 9 * 64 * (1 + 64 + 64), 3 * 2 * 64, 2 * 3 * 64 * (64 + 64 + 2)
    assert sum(p.numel() for p in network.parameters()) == convolutions + norms + gru + 1_290
    dropped = network.blocks[0][-1](torch.ones(4, 64, 100, 16))
    assert [float((dropped == 0).float().mean()), float(dropped.mean())] == pytest.approx(
        [0.3, 1], abs=0.01
    )


@pytest.mark.parametrize("settings", [{"padding": 1}, {"stride": (2, 3)}])
def test_the_quick_first_convolution_is_torch_s(settings):
    layer, values = Convolution2d(1, 5, (4, 3), **settings), torch.randn(2, 1, 11, 13)
    torch.testing.assert_close(layer.train()(values), layer.eval()(values))


def test_muon_steps_along_the_orthogonal_part_of_the_gradient():
    torch.manual_seed(0)
    weight = torch.zeros(8, 4, 3, 3, requires_grad=True)
    weight.grad = torch.randn(8, 4, 3, 3) * torch.linspace(0.1, 1, 8)[:, None, None, None]
    Muon([weight], 1, 0).step()
    left, _, right = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
    turned = left.T @ -weight.detach().flatten(1) @ right.T
    torch.testing.assert_close(turned, torch.eye(8), atol=0.35, rtol=0)


def test_a_combination_is_the_union_of_the_originals_and_each_variant(split, sounds):
    maker = ExampleMaker(split.tags, 16_000, sounds / ".cache")
    plain, union = (
        maker.examples(split.training, parse_combination(text)) for text in ("", "DRC(3)+BM1")
    )
    assert len(union.features) == 15 + 15 + 10  # clips with no tag are not mixed
    np.testing.assert_array_equal(union.features[:15], plain.features)
    np.testing.assert_array_equal(union.truth.sum(axis=0), 3 * plain.truth.sum(axis=0))


def test_the_crnn_resumes_exactly_and_stops_early(split, tmp_path):
    def fit(cache, **settings):
        return fit_crnn.fit(split, fit_crnn.Recipe(pooled_frames=10, **settings), tmp_path / cache)

    fit("a", epochs=2)
    assert fit("a", epochs=4).validation_losses == fit("b", epochs=4).validation_losses
    stopped = fit("a", learning_rate=0.3, patience=2)
    losses, validation = stopped.validation_losses, stopped.maker.examples(split.validation)
    assert len(losses) == np.argmin(losses) + 3
    scores = fit_crnn.clip_scores(stopped.network, validation)
    best = torch.nn.functional.binary_cross_entropy(scores, torch.tensor(validation.truth).float())
    assert float(best) == pytest.approx(min(losses))


def test_the_crnn_learns_exports_and_runs_in_edge_tag(train, tmp_path, capfd):
    status, out, _ = train(
        "crnn",
        "--epochs",
        8,
        "--augment",
        "DRC(1,2,3)+BM1",
        "--pooled-frames",
        10,
        "--out",
        tmp_path / "crnn.onnx",
    )
    assert (status, out.count("against torch")) == (0, 2)
    random = np.random.default_rng(1)
    parts = [np.pad(make_sound(name, random), (0, 7 * 16_000)) for name in SOUNDS]
    soundfile.write(
        path := tmp_path / "a.wav", np.concatenate(parts)[: 13 * 16_000, None] * [1, -1], 16_000
    )
    for name in ("crnn.onnx", "crnn-int8.onnx"):
        found = rows(
            run(edge_cli.main, capfd, "tag", path, "--model", tmp_path / name, "--format=jsonl")[1]
        )
        assert [(row["end"], max(row["scores"], key=row["scores"].get)) for row in found] == [
            (10, SOUNDS[0]),
            (13, SOUNDS[1]),
        ]
    with pytest.raises(edge.EdgeError, match="only `edge tag` runs it"):
        edge.load(tmp_path / "crnn.onnx")
