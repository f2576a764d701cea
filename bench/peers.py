"""What users would otherwise run, each at its best on one thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import librosa
import numpy as np
import scipy.fft
import soxr
from scipy.special import expit
from threadpoolctl import threadpool_limits

from bench.timing import Job, Pcm, seconds_of_audio, side_by_side, summary
from edge import load
from edge.description import Description
from edge.errors import EdgeError
from edge.loading import read_description
from export.float_network import FloatConvolution, Floats, float_network

PAPER_RATE, _PAPER_WINDOW = 22_050, 512
_YAMNET_RATE, _YAMNET_SAMPLES = 16_000, 15_600


def _after_bands(paper: Description) -> Callable[[Floats], Floats]:
    """[band, frame] magnitudes → the paper model's outputs, in float32 NumPy."""
    front_end = paper.settings.front_end
    centres, gains = np.array([front_end.centres, front_end.gains], np.float32)
    layers = [
        (np.ascontiguousarray(layer.weights[:, 0, 0]), layer.bias)
        for layer in float_network(paper.network).encoder
        if isinstance(layer, FloatConvolution)
    ]
    values = np.empty((front_end.bands, 2), np.float32)

    def finish(bands: Floats) -> Floats:
        logs = np.log(bands + front_end.floor)
        values[:, 0] = mean = logs.sum(axis=1) / front_end.frames
        values[:, 1] = np.einsum("bf,bf->b", logs, logs) / front_end.frames - mean * mean
        active: Floats = (values.ravel() - centres) * gains
        for weights, bias in layers:
            active = expit(weights @ active + bias)
        return active

    return finish


def paper_peers() -> dict[str, Job]:
    """The paper model's pipeline from 22.05 kHz mono int16, by librosa and by plain NumPy."""
    paper = read_description("paper")
    front_end, finish = paper.settings.front_end, _after_bands(paper)
    window = librosa.filters.get_window("hamming", _PAPER_WINDOW)
    window = (window / window.sum() / 32_768).astype(np.float32)
    bank: dict[str, Any] = {"sr": PAPER_RATE, "n_fft": _PAPER_WINDOW, "n_mels": front_end.bands}
    bank |= {"fmin": front_end.lowest_hz, "fmax": front_end.highest_hz, "htk": True, "norm": None}
    filters = librosa.filters.mel(**bank)

    def by_librosa(pcm: Pcm) -> Floats:
        samples = pcm[:, 0].astype(np.float32)
        options: dict[str, Any] = {"hop_length": _PAPER_WINDOW, "center": False, "power": 1}
        return finish(librosa.feature.melspectrogram(y=samples, window=window, **options, **bank))

    def by_numpy(pcm: Pcm) -> Floats:
        frames = pcm[: front_end.frames * _PAPER_WINDOW].reshape(-1, _PAPER_WINDOW) * window
        return finish(filters @ np.abs(scipy.fft.rfft(frames, overwrite_x=True)).T)

    return {"librosa": by_librosa, "NumPy and scipy.fft": by_numpy}


def yamnet(path: Path) -> Job:
    """One 0.975 s window for each second of 48 kHz stereo, which slightly favours it."""
    from ai_edge_litert.interpreter import Interpreter

    try:
        interpreter = Interpreter(model_content=path.read_bytes(), num_threads=1)
        interpreter.allocate_tensors()
    except (ValueError, RuntimeError) as error:
        raise EdgeError(f"{path}: it is not a TFLite model") from error
    source, scores = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    if list(source["shape"]) != [_YAMNET_SAMPLES]:
        raise EdgeError(f"{path}: it is not the YAMNet that takes {_YAMNET_SAMPLES} samples")
    resampler = soxr.ResampleStream(48_000, _YAMNET_RATE, 1, quality="LQ")
    window = np.zeros(_YAMNET_SAMPLES, np.float32)

    def classify(pcm: Pcm) -> Any:
        summed = np.add(pcm[:, 0], pcm[:, 1], dtype=np.float32)
        mono = resampler.resample_chunk(summed)[:_YAMNET_SAMPLES]
        window[: len(mono)] = mono / 65_536
        interpreter.set_tensor(source["index"], window)
        interpreter.invoke()
        return interpreter.get_tensor(scores["index"])

    return classify


def race(
    model: str, peers: dict[str, Job], rate: int, channels: int, calls: int
) -> Iterator[dict[str, Any]]:
    jobs = {"ours": load(model).stream(rate, channels).push, **peers}
    with threadpool_limits(1):
        times = side_by_side(jobs, seconds_of_audio(rate, channels), calls)
    ours = summary(times.pop("ours"))["p50_us"]
    for peer, microseconds in times.items():
        theirs = summary(microseconds)["p50_us"]
        yield {
            "model": model,
            "peer": peer,
            "ours_us": ours,
            "peer_us": theirs,
            "times_faster": theirs / ours,
        }
