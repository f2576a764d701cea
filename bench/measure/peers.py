"""What users would otherwise run, each at its best on one thread.

A peer takes a second of int16 frames, and returns its scores for it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import librosa
import numpy as np
import scipy.fft
import soxr
from scipy.special import expit

from bench.measure.timing import RATE, Pcm, Row
from edge.arrays import Floats
from edge.engines.clip_features import RATE as CRNN_RATE
from edge.engines.clip_features import SECONDS as CRNN_SECONDS
from edge.engines.clip_tagger import open_clip_tagger
from edge.engines.onnx import onnx_session
from edge.engines.tflite import tflite_interpreter
from edge.errors import EdgeError, require
from edge.modelfile.layers import Convolution
from edge.modelfile.reading import blaming, read_description
from edge.native.abi import CLASSES
from export.float_network import float_tensors
from export.graphs.onnx import OnnxWriter
from train.fitting.teacher import SAMPLES, Teacher, TeacherHead

PAPER_RATE, _PAPER_WINDOW = 22_050, 512
_SILERO_WINDOW, _SILERO_CONTEXT = 512, 64
YAMNET_HEAD = Path(__file__).with_name("yamnet_head.npz")  # from `edge-train --save-teacher-head`
Scorer = Callable[[Floats], Any]


@dataclass(frozen=True)
class Peer:
    name: str
    rate: int  # of the mono floats that it takes
    new_scorer: Callable[[], Scorer]  # for one stream
    classes: tuple[str, ...]  # the names of its scores
    seconds: int = 1  # that it takes at once
    timed_as: str = ""  # a peer that does all its work but a trifle, and is timed in its place

    @property
    def tags(self) -> bool:
        """Whether it names more than speech, music and effects."""
        return not set(self.classes) <= set(CLASSES) or self.seconds > 1

    @property
    def row(self) -> Row:
        return {"model": self.name, "engine": "peer"}

    def stream(self, rate: int = RATE) -> Callable[[Pcm], Any]:
        """Behind the quickest downmix and resampler that are fit for it."""
        score, resampler = self.new_scorer(), soxr.ResampleStream(rate, self.rate, 1, quality="LQ")
        samples = np.zeros(self.seconds * self.rate, np.float32)

        def push(pcm: Pcm) -> Any:
            mono = pcm[:, 0] if pcm.shape[1] == 1 else np.add(*pcm.T, dtype=np.float32)
            if rate != self.rate:
                mono = resampler.resample_chunk(np.asarray(mono, np.float32))[: len(samples)]
            np.multiply(mono, np.float32(2**-15 / pcm.shape[1]), out=samples[: len(mono)])
            samples[len(mono) :] = 0
            return score(samples)

        return push


def paper_peers() -> list[Peer]:
    """The paper model's features and float network, in the usual libraries and in plain NumPy."""
    paper = read_description("paper")
    front_end, session = paper.settings.front_end, onnx_session(OnnxWriter(paper, False).write())
    centres, gains = np.array([front_end.centres, front_end.gains], np.float32)
    dense = (layer for layer in paper.network.encoder if isinstance(layer, Convolution))
    layers = [(weights[:, 0, 0].copy(), bias) for weights, bias in map(float_tensors, dense)]
    window = librosa.filters.get_window("hamming", _PAPER_WINDOW)
    window = (window / window.sum()).astype(np.float32)
    bank: dict[str, Any] = {"sr": PAPER_RATE, "n_fft": _PAPER_WINDOW, "n_mels": front_end.bands}
    bank |= {"fmin": front_end.lowest_hz, "fmax": front_end.highest_hz, "htk": True, "norm": None}
    filters, values = librosa.filters.mel(**bank), np.empty((front_end.bands, 2), np.float32)

    def statistics(magnitudes: Floats) -> Floats:
        logs = np.log(filters @ magnitudes + front_end.floor)
        values[:, 0] = mean = logs.sum(axis=1) / front_end.frames
        values[:, 1] = np.einsum("bf,bf->b", logs, logs) / front_end.frames - mean * mean
        scaled: Floats = (values.ravel() - centres) * gains
        return scaled

    def by_librosa(samples: Floats) -> Any:
        size = _PAPER_WINDOW
        spectra = librosa.stft(samples, n_fft=size, hop_length=size, window=window, center=False)
        features = statistics(np.abs(spectra)).reshape(1, -1, 1, 1)
        return session.run(None, {"features": features})[0].ravel()

    def by_numpy(samples: Floats) -> Any:
        frames = samples[: front_end.frames * _PAPER_WINDOW].reshape(-1, _PAPER_WINDOW) * window
        active = statistics(np.abs(scipy.fft.rfft(frames, overwrite_x=True)).T)
        for weights, bias in layers:
            active = expit(weights @ active + bias)
        return active

    return [
        Peer("librosa with onnxruntime", PAPER_RATE, lambda: by_librosa, paper.settings.labels),
        Peer("NumPy", PAPER_RATE, lambda: by_numpy, paper.settings.labels),
    ]


def yamnets(path: Path, head_path: Path) -> list[Peer]:
    """As published, and its embedding with a head that was fitted on our training mixtures.

    Each takes one 0.975 s window a second, which slightly favours its speed.
    """
    teacher = Teacher(path)
    with blaming(head_path):
        head = TeacherHead.load(head_path)
        outputs = head.probabilities(teacher, teacher.hear(np.zeros((1, SAMPLES), np.float32)))
        require(outputs.shape == (1, 2 * len(CLASSES)), "it is not the head of a genre model")
    interpreter = tflite_interpreter(path.read_bytes())
    source, scores = interpreter.get_input_details()[0], interpreter.get_output_details()[0]

    def published(samples: Floats) -> Any:
        interpreter.set_tensor(source["index"], samples[:SAMPLES])
        interpreter.invoke()
        return interpreter.get_tensor(scores["index"])[0]

    def fitted(samples: Floats) -> Any:
        return head.probabilities(teacher, teacher.hear(samples[None]))[0]

    return [
        Peer("YAMNet", 16_000, lambda: published, tuple(teacher.classes)),
        Peer("YAMNet, fitted", 16_000, lambda: fitted, 2 * CLASSES, timed_as="YAMNet"),
    ]


def silero() -> Peer | None:
    """Its quickest graph, which takes a second's 31 windows in one call. None if not installed."""
    spec = find_spec("silero_vad")  # importing it would bring in torch
    if spec is None or spec.origin is None:
        return None
    path = Path(spec.origin).with_name("data") / "silero_vad_16k_sequence.onnx"
    with blaming(path):
        session = onnx_session(path.read_bytes())

    def new_scorer() -> Scorer:
        state = dict.fromkeys("hc", np.zeros((1, 1, 128), np.float32))

        def score(samples: Floats) -> Any:
            windows = np.lib.stride_tricks.sliding_window_view(
                samples, _SILERO_WINDOW + _SILERO_CONTEXT
            )
            inputs = {"input": np.ascontiguousarray(windows[::_SILERO_WINDOW]), **state}
            speech, state["h"], state["c"] = session.run(None, inputs)
            return speech.mean(keepdims=True)

        return score

    return Peer("Silero VAD", 16_000, new_scorer, ("speech",))


def crnn(path: Path) -> Peer:
    tagger = open_clip_tagger(str(path))
    if tagger is None:
        raise EdgeError(f"{path}: it is not a CRNN from `edge-train crnn`")

    def score(samples: Floats) -> Any:
        return list(tagger.scores_of(samples).values())

    return Peer(path.name, CRNN_RATE, lambda: score, tuple(tagger.thresholds), CRNN_SECONDS)
