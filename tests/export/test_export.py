"""`edge-export`: what the files hold, and that a failure leaves nothing."""

import json
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from helpers import ROOT, decide, need, output, run, write_media

import edge
from edge.engines.tflite import TfliteEngine
from edge.modelfile.reading import read_description
from export import package
from export.cli import main
from export.parity import Parity
from export.probe import DEMO_CLIP, features_of
from train.fitting.networks import load_float


@pytest.mark.parametrize("name", ["default", "paper"])
def test_int8_files_are_fully_integer_small_and_open_on_their_own(clip, tmp_path, capfd, name):
    assert run(main, capfd, name, "--int8", "--out", tmp_path)[0] == 0
    onnx_path, tflite_path = sorted(tmp_path.iterdir())
    graph = onnx.shape_inference.infer_shapes(onnx.load(onnx_path)).graph
    kinds = {
        value.type.tensor_type.elem_type
        for value in (*graph.input, *graph.value_info, *graph.output)
    }
    assert kinds <= {onnx.TensorProto.UINT8, onnx.TensorProto.INT32}
    tensors = schema.ModelT.InitFromPackedBuf(tflite_path.read_bytes()).subgraphs[0].tensors
    assert {tensor.type for tensor in tensors} == {schema.TensorType.INT8, schema.TensorType.INT32}
    for path in (onnx_path, tflite_path):
        assert path.stat().st_size <= 300_000
        assert Parity.between(decide(edge.load(path), clip), decide(edge.load(name), clip)).holds
        with pytest.raises(edge.EdgeError, match=f"only the {path.suffix[1:]} engine"):
            edge.load(path, "native")


def test_tflite_tensors_are_aligned_for_32_bit_arm():
    data = np.frombuffer(package.graphs(read_description("default"), True)["tflite"], np.uint8)
    model = schema.Model.GetRootAs(data)
    buffers = [model.Buffers(at).DataAsNumpy() for at in range(1, model.BuffersLength())]
    assert {(buffer.ctypes.data - data.ctypes.data) % 16 for buffer in buffers} == {0}


@pytest.mark.parametrize("name", ["default", "paper"])
def test_float_files_match_torch(clip, tmp_path, capfd, name):
    assert run(main, capfd, name, "--out", tmp_path)[0] == 0
    expected = decide(load_float(name), clip)
    for ending in ("onnx", "tflite"):
        found = decide(edge.load(tmp_path / f"{name}-float.{ending}"), clip)
        assert Parity.between(found, expected).worst_score_error < 1e-4


def test_missed_parity_fails_and_leaves_nothing(tmp_path, capfd, monkeypatch):
    graphs = package.graphs

    def faulty(description, int8):
        first, *rest = description.network.encoder
        network = replace(
            description.network, encoder=(replace(first, weights=first.weights[::-1]), *rest)
        )
        return graphs(description, int8) | {
            "tflite": graphs(replace(description, network=network), int8)["tflite"]
        }

    monkeypatch.setattr(package, "graphs", faulty)
    status, _, errors = run(main, capfd, "paper", "--int8", "--out", tmp_path / "new")
    assert (status, list(tmp_path.iterdir())) == (1, [])
    assert "paper-int8.tflite missed parity" in errors[0]


def test_calibration_takes_new_ranges_from_audio(clip, tmp_path, capfd):
    audio = write_media(tmp_path / "a.wav", clip)
    assert run(main, capfd, "--int8", "--calibrate", audio, "--out", tmp_path)[0] == 0
    found, expected = (
        decide(edge.load(model), clip) for model in (tmp_path / "default-int8.onnx", "default")
    )
    assert 0 < Parity.between(found, expected).mean_score_error < 0.02
    write_media(audio, clip[:100_000])
    assert (
        "needs 10 s of sound"
        in run(main, capfd, "--int8", "--calibrate", audio, "--out", tmp_path, "--force")[2][0]
    )


OLD_RUNTIME = """import numpy as np
from tflite_runtime.interpreter import Interpreter
interpreter = Interpreter("model.tflite")
interpreter.allocate_tensors()
inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
for port in inputs[1:]:
    interpreter.set_tensor(port["index"], np.full(port["shape"], -128, np.int8))
scores = []
for features in np.load("features.npy"):
    interpreter.set_tensor(inputs[0]["index"], features)
    interpreter.invoke()
    scores.append(interpreter.get_tensor(outputs[0]["index"]).ravel().tolist())
    for port, result in zip(inputs[1:], outputs[1:]):
        interpreter.set_tensor(port["index"], interpreter.get_tensor(result["index"]))
print(scores)"""


@pytest.mark.parametrize("name", ["default", "paper"])
def test_the_tflite_file_runs_in_tflite_runtime_2_14(tmp_path, name):
    folder = ROOT / "build" / "tflite-runtime"
    need(folder.is_dir(), "tflite-runtime 2.14 with NumPy 1.26")
    graph = package.graphs(read_description(name), True)["tflite"]
    engine = TfliteEngine(graph)
    features = features_of(engine.settings.front_end, [DEMO_CLIP], 100)
    history, expected = engine.empty_history(), np.zeros((len(features), engine.output_count))
    for second, scores in zip(features, expected, strict=True):
        history = engine.step(second, history, scores)
    (tmp_path / "model.tflite").write_bytes(graph)
    np.save(tmp_path / "features.npy", [engine.ports["features"].encode(f) for f in features])
    found = output(
        sys.executable, "-S", "-c", OLD_RUNTIME, cwd=tmp_path, env={"PYTHONPATH": folder}
    )
    scores = (np.array(json.loads(found)) + 128) / 256
    assert np.abs(scores - expected).mean() < 0.003  # its kernels round in fixed point
    np.testing.assert_array_equal(scores[:, :3].argmax(axis=1), expected[:, :3].argmax(axis=1))
