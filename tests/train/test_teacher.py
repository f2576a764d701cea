"""Learning from a teacher, with a small graph in YAMNet's shape standing in for it."""

import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from helpers import run
from scipy import special
from sklearn.metrics import roc_auc_score

from edge.errors import EdgeError
from edge.modelfile.reading import read_description
from train.cli import main
from train.fitting.teacher import CREDIT, SAMPLES, Teacher, TeacherHead, grouped

CLASSES = ("Speech", "Music", "Bark", "Yip")
HERTZ = np.geomspace(100, 6_000, 24)
BASIS = np.float32(np.cos(2 * np.pi * np.outer(HERTZ, np.arange(SAMPLES)) / 16_000) / 200)
MIXING = np.random.default_rng(0).integers(-60, 60, (len(CLASSES), len(HERTZ))).astype(np.int8)


@pytest.fixture(scope="module")
def teacher_file(tmp_path_factory):
    """Samples → a float layer → int8 embedding → int8 logits → sigmoid → float scores."""
    buffers, tensors = [schema.BufferT()], []

    def tensor(shape, kind, scale=None, zero=0, values=None):
        made = schema.TensorT(shape=shape, type=getattr(schema.TensorType, kind), name=kind)
        if scale:
            made.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero])
        if values is not None:
            made.buffer = len(buffers)
            buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        tensors.append(made)
        return len(tensors) - 1

    wide, narrow = [1, len(HERTZ)], [1, len(CLASSES)]
    steps = [
        ("FULLY_CONNECTED", [tensor(BASIS.shape, "FLOAT32", values=BASIS), -1], (wide, "FLOAT32")),
        ("QUANTIZE", [], (wide, "INT8", 1 / 32)),
        (
            "FULLY_CONNECTED",
            [tensor(MIXING.shape, "INT8", 1 / 64, values=MIXING), -1],
            (narrow, "INT8", 1 / 8, 10),
        ),
        ("LOGISTIC", [], (narrow, "INT8", 1 / 256, -128)),
        ("DEQUANTIZE", [], (narrow, "FLOAT32")),
    ]
    values, codes, operators = [tensor([SAMPLES], "FLOAT32")], [], []
    for name, constants, result in steps:
        code = getattr(schema.BuiltinOperator, name)
        codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
        values.append(tensor(*result))
        operators.append(schema.OperatorT(len(operators), [values[-2], *constants], values[-1:]))
    graph = schema.SubGraphT(tensors, values[:1], values[-1:], operators)
    builder = flatbuffers.Builder()
    builder.Finish(schema.ModelT(3, codes, [graph], buffers=buffers).Pack(builder), b"TFL3")
    path = tmp_path_factory.mktemp("teacher") / "teacher.tflite"
    path.write_bytes(builder.Output())
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("yamnet_label_list.txt", "\n".join(CLASSES))
    return path


def test_the_teacher_gives_both_ends_of_its_last_layer_at_any_volume(teacher_file):
    seconds = np.random.default_rng(0).normal(0, 0.07, (5, 16_000)).astype(np.float32)
    teacher = Teacher(teacher_file)
    embeddings, logits = teacher.hear(seconds * 100)
    expected = seconds[:, :SAMPLES] @ BASIS.T
    np.testing.assert_allclose(embeddings / 32, expected, atol=0.02)
    np.testing.assert_allclose(teacher.logits(logits), embeddings / 32 @ MIXING.T / 64, atol=0.07)


def test_a_tag_s_score_is_the_highest_of_its_classes():
    scores = np.array([[0.9, 0.8, 0.1, 0.4]])
    found = [grouped(scores, CLASSES, name)[0] for name in ("Dog", "music", "Kettle")]
    assert found == [0.4, 0.8, 0]


def test_the_head_learns_known_labels_and_ignores_the_rest(teacher_file, tmp_path):
    teacher, random = Teacher(teacher_file), np.random.default_rng(0)
    heard = tuple(random.integers(-50, 50, (4_000, n)).astype(np.int8) for n in (24, 4))
    chances = special.expit(np.column_stack([heard[0][:, 3] / 8, teacher.logits(heard[1])[:, 1]]))
    truth, known = random.random(chances.shape) < chances, random.random(chances.shape) < 0.4
    TeacherHead.fit(teacher, heard, truth == known, known, ("Kettle", "music"), 1e-4).save(
        tmp_path / "head.npz"
    )
    found = TeacherHead.load(tmp_path / "head.npz").probabilities(teacher, heard)
    assert np.abs(found - chances).mean() < 0.06
    assert roc_auc_score(truth, found) > 0.9


def test_another_file_is_no_teacher(tmp_path):
    (path := tmp_path / "notes.tflite").write_text("text")
    with pytest.raises(EdgeError, match=r"notes\.tflite: it is not the YAMNet"):
        Teacher(path)


@pytest.mark.parametrize("action", ["fit", "tagger"])
def test_both_tasks_take_a_teacher_and_credit_it(
    action, teacher_file, corpus, sounds, tmp_path, capfd
):
    data, head = (corpus if action == "fit" else sounds), tmp_path / "head.npz"
    more = ["--save-teacher-head", head] if action == "fit" else ["--from-scratch"]
    models = {"taught": ["--teacher", teacher_file, *more], "alone": more[:1] * (action != "fit")}
    for name, words in models.items():
        words += ["--steps=2", "--jobs=1", "--cache", data / ".cache"]
        assert run(main, capfd, action, data, *words, "--out", tmp_path / f"{name}.edge")[0] == 0
    taught, alone = (read_description(tmp_path / f"{name}.edge") for name in models)
    assert (taught.notice, alone.notice) == (CREDIT, "")
    assert taught.network.encoder[1].weights != alone.network.encoder[1].weights
    assert action != "fit" or TeacherHead.load(head).weights.shape == (6 + len(HERTZ), 6)
