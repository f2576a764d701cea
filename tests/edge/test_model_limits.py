"""A model is checked whole, in every format, before a kernel or a runtime sees it."""

import io
import json
import struct
import tracemalloc
import zipfile
from dataclasses import replace
from random import Random

import flatbuffers
import fuzz_models
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from fuzz_choices import Choices
from fuzz_models import seeds, small_model

import edge
from edge import opening
from edge.engines import clip_tagger, tflite
from edge.engines import onnx as onnx_engine
from edge.media.running import load_for_files
from edge.modelfile import archive, layers
from edge.modelfile.layers import Convolution, Description, FrontEnd, MeanPool, Network, Tensor
from export.package import graphs

FORMATS = ["native", "onnx", "tflite"]


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    """The message for these bytes, which must reach no engine and take little memory."""

    def call(data):
        for module, name in [
            (opening, "pack_model"),
            (onnx_engine, "onnx_session"),
            (clip_tagger, "onnx_session"),
            (tflite, "tflite_interpreter"),
        ]:
            monkeypatch.setattr(module, name, lambda *_: pytest.fail("an engine saw it"))
        (path := tmp_path / "model.bin").write_bytes(data)
        tracemalloc.start()
        try:
            with pytest.raises(edge.EdgeError, match=rf"^{path}: [^\n]*$") as raised:
                load_for_files(str(path), None)
            assert tracemalloc.get_traced_memory()[1] < 100e6
        finally:
            tracemalloc.stop()
        return str(raised.value)

    return call


def unchecked(make, kind, monkeypatch):
    """The file of a description that could not be made otherwise."""
    with monkeypatch.context() as patch:
        for module in ("layers", "limits"):
            patch.setattr(f"edge.modelfile.{module}.require", lambda *_: None)
        return archive.encode(make(), {}) if kind == "native" else graphs(make(), True)[kind]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"frames": 1, "hop_seconds": 1e6}, "the hop must be above 0 and at most one second"),
        ({"frames": 5.0}, "frames must be a whole number"),
        ({"gains": (1e300,) * 4}, "gains must lie within"),
    ],
)
def test_a_front_end_is_checked_in_every_format(refusal, monkeypatch, kind, changes, cause):
    model = small_model(statistics=True)

    def make():
        front_end = replace(model.settings.front_end, **changes)
        return replace(model, settings=replace(model.settings, front_end=front_end))

    assert cause in refusal(unchecked(make, kind, monkeypatch))


def convolution(inputs, outputs=1, kernel=(1, 1), activation="relu"):
    weights = bytes(inputs * outputs * kernel[0] * kernel[1])
    tensors = {"weight_scales": np.ones(outputs, "f4").tobytes(), "bias": bytes(4 * outputs)}
    return Convolution(outputs, kernel, (1, 1), activation, inputs, weights=weights, **tensors)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(
    ("encoder", "cause"),
    [
        ([convolution(1), convolution(1, kernel=(256, 256))], "8,000,000 weights at most"),
        ([convolution(1, kernel=(64, 64))], "250,000,000 multiply-adds a second"),
        ([convolution(1)] * 40, "multiply-adds a second"),
        ([convolution(1, 200), convolution(200)], "4,000,000 values at most"),
        ([convolution(1), *[MeanPool()] * 501], "at most"),
    ],
    ids=["mostly padding", "a wide kernel", "many layers", "many channels", "too many layers"],
)
def test_size_and_work_are_limited_in_every_format(refusal, monkeypatch, kind, encoder, cause):
    def make():
        front_end = FrontEnd("hann", 0.004, 0.001, 256, 256, 0, 7_000, 1e-3)
        source = Tensor(front_end.shape, layers.Quantisation(1.0, 0))
        last = convolution(1, 3, activation="sigmoid")
        return Description(
            layers.Settings(front_end), Network(source, (*encoder, MeanPool(), last))
        )

    assert cause in refusal(unchecked(make, kind, monkeypatch))


@pytest.mark.parametrize(
    ("method", "cause"),
    [(zipfile.ZIP_BZIP2, "stored or deflated"), (zipfile.ZIP_DEFLATED, "damaged")],
)
def test_a_member_is_not_unpacked_past_the_size_that_it_states(refusal, method, cause):
    size = (20 if method == zipfile.ZIP_BZIP2 else 120) << 20
    with zipfile.ZipFile(out := io.BytesIO(), "w", method, compresslevel=1) as target:
        target.writestr("settings.json", bytes(size))
    assert cause in refusal(out.getvalue().replace(struct.pack("<I", size), struct.pack("<I", 99)))


def test_a_file_of_countless_parts_is_refused_before_they_are_read(refusal):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as target:
        for name in range(1_001):
            target.writestr(str(name), "")
    assert "1,000 members at most" in refusal(out.getvalue())
    empty_entries = b"\x72\x00" * 5_000_000
    assert "too many parts" in refusal(seeds("onnx")[0] + empty_entries)


def widen_in_secret(model):
    next(node for node in model.graph.node if node.op_type.endswith("Conv")).attribute.append(
        onnx.helper.make_attribute("pads", [1_000] * 4)
    )


def point_outside(model):
    model.graph.initializer[0].external_data.add(key="location", value="other.bin")


def add_a_loop(model):
    model.graph.node.add(op_type="Loop", output=["endless"])


def poison(model):
    first = model.graph.initializer[0]
    first.raw_data = np.float32("nan").tobytes() + first.raw_data[4:]


@pytest.mark.parametrize("kind", ["onnx", "crnn"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (widen_in_secret, "values at most"),
        (point_outside, "its own weights"),
        (add_a_loop, "the operator 'Loop'"),
        (poison, "NaN or infinite"),
    ],
)
def test_an_onnx_graph_is_judged_by_what_it_does(refusal, kind, change, cause):
    model = onnx.load_model_from_string(seeds(kind)[kind == "onnx"])
    for node in model.graph.node:
        kept = [a for a in node.attribute if (a.name, node.op_type) != ("pads", "Conv")]
        if change is widen_in_secret and len(kept) < len(node.attribute):
            node.ClearField("attribute")
    change(model)
    assert cause in refusal(model.SerializeToString())


def test_a_tflite_graph_must_state_its_true_shapes(refusal):
    model = schema.ModelT.InitFromPackedBuf(seeds("tflite")[0])
    model.subgraphs[0].operators[0].builtinOptions.strideH = 1
    (builder := flatbuffers.Builder()).Finish(model.Pack(builder), b"TFL3")
    assert "does not fit the one before it" in refusal(builder.Output())


@pytest.mark.parametrize("engine", FORMATS)
def test_a_genre_model_s_thresholds_are_those_of_its_settings(tmp_path, engine):
    model = small_model(statistics=True)
    edited = replace(model, settings=replace(model.settings, thresholds=(0.2, 0.35, 1)))
    (path := tmp_path / "a.edge").write_bytes(archive.encode(edited, graphs(model, True)))
    expected = {"speech": 0.2, "music": 0.35, "effect": 1}
    assert edge.load(path, engine).thresholds == expected
    if engine != "native":
        path.write_bytes(graphs(edited, True)[engine])
        assert edge.load(path).thresholds == expected


def test_a_model_that_was_unpacked_edited_and_zipped_again_opens(tmp_path):
    with zipfile.ZipFile(io.BytesIO(seeds("edge")[1])) as source:
        source.extractall(folder := tmp_path / "unpacked")
    settings = json.loads((folder / "settings.json").read_text()) | {"thresholds": [0.5, 0.7, 0.5]}
    (folder / "settings.json").write_text(json.dumps(settings), encoding="utf-8-sig")
    zipfile.main(["-c", str(path := tmp_path / "a.edge"), *map(str, folder.iterdir())])
    assert edge.load(path).thresholds["music"] == 0.7


@pytest.mark.parametrize(
    ("kind", "count"), [("edge", 300), ("onnx", 200), ("tflite", 150), ("crnn", 30)]
)
def test_a_model_with_any_fields_changed_is_refused_or_runs(tmp_path, kind, count):
    random, path = Random(0), tmp_path / "model"
    ran = [fuzz_models.check(kind, Choices(random.randbytes(96)), path) for _ in range(count)]
    assert count / 20 < sum(ran) < count
