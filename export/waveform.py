"""Graphs that take samples: their files, running them as a user would, and their test vectors."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator

import numpy as np

from edge.arrays import Array, Floats
from edge.engines.onnx import onnx_session
from edge.engines.stages import Stages
from edge.engines.tflite import tflite_interpreter
from edge.media.mono import resample
from edge.modelfile.layers import Description, FrontEnd, Settings
from edge.native import abi
from edge.native.library import kernels
from edge.results import Decision, Tags, over_thresholds
from export import probe
from export.graphs.waveform import RATE
from export.graphs.waveform_onnx import OnnxWaveform
from export.graphs.waveform_tflite import TfliteWaveform

_VECTOR_SECONDS = (1, 2, 9, 10, 33, 17, 18, 25, 26)  # each part of the demo clip, and its silence


def graphs(description: Description, int8: bool) -> dict[str, bytes]:
    return {
        "onnx": OnnxWaveform(description, int8).write(),
        "tflite": TfliteWaveform(description, int8).write(),
    }


def probe_samples() -> Floats:
    return resample(probe.probe_samples(), probe.RATE, RATE)


def _opened(graph: bytes, engine: str) -> tuple[Callable[..., dict[str, Array]], dict[str, Array]]:
    """A function from named inputs to named outputs, and zeros for each input."""
    if engine == "tflite":
        runner = tflite_interpreter(graph).get_signature_runner("serving_default")
        shapes = {name: port["shape"] for name, port in runner.get_input_details().items()}
    else:
        session = onnx_session(graph)
        shapes = {port.name: port.shape for port in session.get_inputs()}
        names = [port.name for port in session.get_outputs()]

        def runner(**inputs: Array) -> dict[str, Array]:
            return dict(zip(names, session.run(names, inputs), strict=True))

    return runner, {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}


def outputs(graph: bytes, engine: str, samples: Floats) -> Iterator[dict[str, Array]]:
    """For each whole second."""
    runner, inputs = _opened(graph, engine)
    for second in samples[: len(samples) // RATE * RATE].reshape(-1, RATE):
        found = runner(**inputs | {"waveform": second})
        if "history" in inputs:
            inputs["history"] = found["next_history"]
        yield found


def results(
    graph: bytes, engine: str, samples: Floats, settings: Settings
) -> Iterator[Decision | Tags]:
    """The same as a stream's results, but with no mode."""
    thresholds = dict(zip(settings.labels, settings.thresholds, strict=True))
    for start, found in enumerate(outputs(graph, engine, samples)):
        scores = dict(zip(thresholds, found["scores"][-len(thresholds) :].tolist(), strict=True))
        if settings.task == "tags":
            yield Tags(start, start + 1, over_thresholds(scores, thresholds), scores)
        else:
            foreground = found["scores"][: abi.CLASS_COUNT].argmax()
            label = abi.LABELS[foreground if found["sound"][0] else abi.SILENCE]
            yield Decision(start, start + 1, label, scores, "")


def native_features(front_end: FrontEnd, pcm: Array, rate: int) -> Floats:
    """Of [frame, channel] audio as a stream gives them, its tail included. Silence has zeros."""
    stages, kept = Stages.of(front_end, rate, pcm.shape[1]), []

    def close_second() -> None:
        found = stages.compute_features()
        kept.append(np.zeros_like(stages.features) if found is None else found.copy())
        stages.decide()

    for _ in stages.seconds(pcm):
        close_second()
    if kernels.edge_end_input(stages.address):
        close_second()
    return np.array(kept, np.float32).reshape(len(kept), *(n for n in front_end.shape if n > 1))


def vectors(front_end: FrontEnd, onnx_graph: bytes) -> bytes:
    """An .npz file. The features are the kernels' own, and the outputs are the checked graph's."""
    seconds = probe.demo_samples().reshape(-1, probe.RATE)
    waveform = resample(seconds[_VECTOR_SECONDS,].ravel(), probe.RATE, RATE)
    found = list(outputs(onnx_graph, "onnx", waveform))
    stereo = np.rint(seconds[[[1, 9, 25], [17, 10, 26]]].reshape(2, -1).T * 32_767).astype("<i2")
    stereo = stereo[: probe.RATE * 27 // 10]
    np.savez_compressed(
        file := io.BytesIO(),
        waveform=waveform.reshape(-1, RATE),
        features=native_features(front_end, waveform[:, None], RATE),
        scores=np.array([second["scores"] for second in found]),
        sound=np.array([second["sound"] for second in found]),
        stereo_48k=np.ascontiguousarray(stereo),
        stereo_48k_features=native_features(front_end, stereo, probe.RATE),
    )
    return file.getvalue()
