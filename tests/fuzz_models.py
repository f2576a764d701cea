"""Model files with several fields changed together, and their checksums valid.

Each must be refused in one line, or run. For a long search: `python tests/fuzz_models.py`.
"""

import contextlib
import copy
import functools
import io
import json
import math
import tempfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from fuzz_choices import Choices, fuzz

from edge import EdgeError, Model
from edge.engines import onnx_check, tflite_check  # noqa: F401  # for atheris to instrument
from edge.media.running import load_for_files
from edge.modelfile import archive
from edge.modelfile.layers import Convolution, Description, FrontEnd, MeanPool, Settings
from export.float_network import FloatNetwork, with_floats
from export.package import graphs
from export.quantise import quantise

WHOLE = [0, 1, 1, 2, 3, 4, 5, 7, 9, 16, 17, 32, 127, 255, 256, 512, 600, 1024, 10**6, 2**31 - 1]
WHOLE += [-1, -128, -(2**31), 2**40]
REAL = [0.0, 1e-30, 1e-19, 1e-9, 1e-3, 0.004, 0.25, 0.5, 0.996, 1.0, 6_999.999, 7e3, 1e6, 1e19]
REAL += [1e38, 1e300, -1.0, math.inf, math.nan]
WORDS = ["", "relu", "sigmoid", "tags", "genre", "clip tags", "mean_pool", "convolution", "hann"]
WORDS += ["features", "history", "scores", "next_history", "SAME_UPPER", "1e-19 0", "\n", "\ud800"]
WORDS += sorted(onnx_check._OPERATORS)
ODD = [None, True, False, [], {}, [1], [[1, 1]], "1", 16.0, 10**400]
NOISE = np.random.default_rng(0).normal(0, 0.1, 620_000).astype(np.float32)


def small_model(statistics):
    random = np.random.default_rng(0)

    def layer(inputs, *stated, **options):
        made = Convolution(*stated, **options)
        weights = random.normal(0, 0.2, (made.outputs, *made.kernel, inputs))
        return with_floats(made, weights, random.normal(0, 0.2, made.outputs))

    if statistics:
        spectrum = ("hamming", 0.02, 0.02, 5, 2, 64, 7_000, 1e-5, True, True)
        settings = Settings(FrontEnd(*spectrum, (0.0,) * 4, (1.0,) * 4))
        network = FloatNetwork((layer(4, 3, activation="sigmoid"),))
    else:
        settings = Settings(
            FrontEnd("hann", 0.03, 0.05, 16, 8, 99, 6e3, 0.01), ("a",), (0.5,), "tags"
        )
        encoder = layer(1, 5, (3, 4), (2, 2)), MeanPool(), layer(5, 4)
        network = FloatNetwork(encoder, (layer(4, 1, (1, 3), activation="sigmoid"),), 3)
    features = random.normal(size=(20, *settings.front_end.shape)).astype(np.float32)
    return Description(settings, quantise(network, features))


@functools.cache
def seeds(kind):
    if kind == "crnn":
        from train.crnn import network, onnx_export

        maker = SimpleNamespace(tags=("a", "b"), highest_hz=7e3)
        with tempfile.TemporaryDirectory() as folder:
            floats, int8 = Path(folder, "a"), Path(folder, "b")
            fitted = SimpleNamespace(network=network.Crnn(2, 10).eval(), maker=maker)
            onnx_export._write_float(fitted, floats)
            onnx_export._write_int8(floats, int8, NOISE[:32_000].reshape(1, 500, 64))
            return [floats.read_bytes(), int8.read_bytes()]
    models = [small_model(False), small_model(True)]
    if kind == "edge":
        return [archive.encode(model, {}) for model in models]
    return [graphs(model, int8)[kind] for model in models for int8 in (True, False)]


def places(node):
    """Each container in a tree, with each of its keys."""
    if hasattr(node, "ListFields"):
        children = {field.name: value for field, value in node.ListFields()}
    elif isinstance(node, dict) or type(node).__module__ == schema.__name__:
        node = children = node if isinstance(node, dict) else vars(node)
    elif isinstance(node, str | bytes) or not hasattr(node, "__len__"):
        return
    else:
        children = {
            at: node[at] for at in range(min(len(node), 4 if hasattr(node, "dtype") else 60))
        }
    for key, value in children.items():
        if value is not None:
            yield node, key, value
        yield from places(value)


def another(value, choose):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | np.integer):
        return choose.of([choose.of(WHOLE), int(value) + 1, int(value) - 1, choose.below(24)])
    if isinstance(value, float | np.floating):
        return choose.of(REAL)
    if isinstance(value, bytes) and value:
        filling = choose.of([np.float32(choose.of(REAL[:-4])), np.int32(choose.of(WHOLE[:-1]))])
        return (filling.tobytes() * len(value))[: len(value)]
    return choose.of(WORDS)


def mutate(tree, choose, most=4):
    found = list(places(tree))
    for _ in range(choose.below(most + 1)):
        (parent, key, value), (_, _, other) = choose.of(found), choose.of(found)
        action = choose.below(12)
        with contextlib.suppress(Exception), np.errstate(all="ignore"):  # a field may not take it
            if hasattr(value, "__len__") and not isinstance(value, str | bytes):
                if action % 2:
                    del value[choose.below(len(value))]
                else:
                    value.append(copy.deepcopy(value[-1]))
                continue
            new = (
                [choose.of(ODD), copy.deepcopy(other)][action]
                if action < 2
                else another(value, choose)
            )
            if hasattr(parent, "ListFields"):
                setattr(parent, key, new)
            else:
                parent[key] = new


def mutated_json(text, choose, most):
    mutate(fields := json.loads(text), choose, most)
    return json.dumps(fields)


def resized(data, size):
    return np.resize(np.frombuffer(data, np.uint8), min(size, 1 << 24)).tobytes()


def refit(members):
    """Make the other fields agree with those that changed, so that the model may well be valid."""
    settings, outline = (json.loads(members[name]) for name in ("settings.json", "network.json"))
    front_end = settings["front_end"]
    bands, times, inputs = front_end["bands"], front_end["frames"], 1
    if front_end["statistics"]:
        bands, times, inputs = 1, 1, min(2 * bands, 1_000)
        front_end["centres"], front_end["gains"] = (
            ((front_end[name] or [1.0]) * inputs)[:inputs] for name in ("centres", "gains")
        )
    for part in ("encoder", "head"):
        for at, layer in enumerate(outline[part]):
            if "kernel" not in layer:
                continue
            if part == "head":
                layer["kernel"] = [1, outline["context"]]
            elif at == 0:
                layer["kernel"] = list(map(min, layer["kernel"], (bands, times)))
            count, vector = (
                layer["outputs"] * math.prod(layer["kernel"]) * inputs,
                4 * layer["outputs"],
            )
            layer["inputs"], inputs = inputs, layer["outputs"]
            sizes = {"weights": count, "float_weights": 4 * count}
            for name in ("weights", "weight_scales", "bias", "float_weights", "float_bias"):
                member = f"{part}/{at}/{name}"
                members[member] = resized(members[member], sizes.get(name, vector))
    members["settings.json"], members["network.json"] = json.dumps(settings), json.dumps(outline)


def mutated_edge(data, choose):
    with zipfile.ZipFile(io.BytesIO(data)) as source:
        members = {name: source.read(name) for name in source.namelist()}
    for name in ("settings.json", "network.json"):
        members[name] = mutated_json(members[name], choose, 3)
    if not choose.below(3):
        name = choose.of([name for name in members if "/" in name])
        members[name] = another(members[name], choose)
    if choose.below(8):
        with contextlib.suppress(Exception):
            refit(members)
    with zipfile.ZipFile(out := io.BytesIO(), "w") as target:
        for name, content in members.items():
            target.writestr(name, content)
    return out.getvalue()


def mutated_onnx(data, choose):
    model = onnx.load_model_from_string(data)
    settings = next(entry for entry in model.metadata_props if entry.key == archive.METADATA_KEY)
    if not choose.below(4):
        settings.value = mutated_json(settings.value, choose, 3)
    mutate(model, choose)
    for tensor in model.graph.initializer:
        with contextlib.suppress(Exception):
            size = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
            if tensor.raw_data:
                tensor.raw_data = resized(tensor.raw_data, size * math.prod(tensor.dims))
    return model.SerializeToString()


def mutated_tflite(data, choose):
    model = schema.ModelT.InitFromPackedBuf(bytearray(data))
    if not choose.below(4):
        settings = mutated_json(model.buffers[-1].data.tobytes(), choose, 3)
        model.buffers[-1].data = np.frombuffer(settings.encode(), np.uint8)
    mutate(model, choose)
    try:
        (builder := flatbuffers.Builder()).Finish(model.Pack(builder), b"TFL3")
    except Exception:
        return data
    return bytes(builder.Output())


MUTATORS = {"edge": mutated_edge, "onnx": mutated_onnx, "tflite": mutated_tflite}
KINDS = (*MUTATORS, "crnn")


def runs(path, rate):
    """False if it is refused."""
    try:
        model = load_for_files(str(path), None)
        if isinstance(model, Model):
            stream = model.stream(rate)
            results = stream.push(NOISE[: rate * 16 // 10]) + stream.flush()
            scores = [score for result in results for score in result.scores.values()]
        else:
            scores = list(model.scores_of(NOISE[:9_000]).values())
    except EdgeError as error:
        assert "\n" not in str(error)
        assert not isinstance(error.__cause__ and error.__cause__.__cause__, MemoryError)
        return False
    assert scores
    assert all(0 <= score <= 1.001 for score in scores), scores
    return True


def check(kind, choose, path):
    """Whether the changed model ran."""
    rate = choose.of([16_000, 8_000, 11_025, 22_050, 31_999, 44_100, 384_000])
    data = bytearray(MUTATORS.get(kind, mutated_onnx)(choose.of(seeds(kind)), choose))
    for _ in range(3 * (not choose.below(8))):
        data[choose.below(len(data))] = choose.below(256)
    path.write_bytes(data)
    ran = runs(path, rate)
    if ran and kind == "edge" and not choose.below(2):  # its graphs reach the runtimes' extremes
        with contextlib.suppress(EdgeError), np.errstate(all="ignore"):
            for graph in graphs(archive.decode(data)[0], bool(choose.below(3))).values():
                path.write_bytes(graph)
                runs(path, rate)
    return ran


if __name__ == "__main__":
    with tempfile.NamedTemporaryFile() as file:
        for name in KINDS:
            seeds(name)
        turns = (*MUTATORS, *MUTATORS, *KINDS)
        fuzz(lambda data: check((choose := Choices(data)).of(turns), choose, Path(file.name)))
