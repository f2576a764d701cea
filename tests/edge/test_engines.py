"""The native engine against the real ONNX and TFLite runtimes, and against torch."""

from typing import get_args

import numpy as np
import pytest
from helpers import decide
from hypothesis import given, settings
from hypothesis import strategies as st

import edge
from edge.engines import tflite
from edge.media.running import classify_file
from edge.modelfile.layers import Convolution, Description, FrontEnd, Layer, MeanPool, Settings
from export.float_network import FloatNetwork, with_floats
from export.package import save_model
from export.parity import Parity
from export.probe import DEMO_CLIP, features_of, probe_samples
from export.quantise import quantise
from train.fitting.networks import load_float


@pytest.mark.parametrize("engine", ["tflite", "onnx"])
@pytest.mark.parametrize("name", ["default", "paper"])
def test_shipped_models_agree_in_every_engine(name, engine):
    samples = probe_samples()
    parity = Parity.between(
        decide(edge.load(name, engine), samples), decide(edge.load(name), samples)
    )
    assert parity.agreement_percent >= 99
    assert parity.mean_score_error < 0.002


@pytest.mark.parametrize(("name", "error"), [("default", 0.01), ("paper", 0.03)])
def test_int8_stays_near_float_torch(clip, name, error):
    parity = Parity.between(decide(edge.load(name), clip), decide(load_float(name), clip))
    assert parity.agreement_percent > 90
    assert parity.mean_score_error < error


def random_network(random, front_end):
    """Odd sizes throughout, so that every kind of padding and remainder occurs."""

    def layer(inputs, outputs, kernel, stride=(1, 1), activation="relu"):
        weights = random.normal(
            0, 1.5 / np.sqrt(inputs * np.prod(kernel)), (outputs, *kernel, inputs)
        )
        stated = Convolution(outputs, kernel, stride, activation)
        return with_floats(stated, weights, random.normal(0, 0.3, outputs))

    first, second, embedding, hidden = random.integers(3, 40, 4).tolist()
    kernel, stride = (tuple(random.integers(1, top, 2).tolist()) for top in (6, 4))
    shape = [
        (size - k) // s + 1 for size, k, s in zip(front_end.shape, kernel, stride, strict=False)
    ]
    context = int(random.integers(2, 6))
    encoder = (
        layer(1, first, kernel, stride),
        layer(
            first,
            second,
            (shape[0], shape[1] - 2),
            activation=str(random.choice(["relu", "sigmoid"])),
        ),
        MeanPool(),
        layer(second, embedding, (1, 1)),
    )
    head = (
        layer(embedding, hidden, (1, 2)),
        layer(hidden, 6, (1, context - 1), activation="sigmoid"),
    )
    assert set(map(type, encoder)) == set(get_args(Layer))  # so a new kind is tested here too
    return FloatNetwork(encoder, head, context)


@settings(max_examples=12)
@given(st.integers(0, 2**32))
def test_any_list_of_layers_runs_alike_everywhere(tmp_path_factory, clip, seed):
    random = np.random.default_rng(seed)
    front_end = FrontEnd("hann", 0.03, 0.05, 16, int(random.integers(7, 30)), 100, 6_000, 1e-2)
    network = quantise(random_network(random, front_end), features_of(front_end, [DEMO_CLIP], 100))
    path = tmp_path_factory.mktemp("model") / "random.edge"
    save_model(Description(Settings(front_end), network), path)
    audio = np.roll(clip, len(clip) // 2)  # so that silence enters the history
    native = decide(edge.load(path), audio)
    for other, error in [
        (edge.load(path, "onnx"), 0.002),
        (edge.load(path, "tflite"), 0.005),
        (load_float(path), 0.03),
    ]:
        assert Parity.between(decide(other, audio), native).mean_score_error < error


def test_files_in_turn_share_one_tflite_interpreter(monkeypatch):
    made, make = [], tflite.tflite_interpreter
    monkeypatch.setattr(tflite, "tflite_interpreter", lambda graph: made.append(1) or make(graph))
    model = edge.load("paper", "tflite")
    assert classify_file(model, DEMO_CLIP) == classify_file(model, DEMO_CLIP)
    assert len(made) == 1
