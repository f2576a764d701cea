"""A fitted CRNN → float and int8 ONNX files that `edge tag` runs, each checked against torch."""

from __future__ import annotations

import json
import logging
import shutil
import tempfile
import warnings
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization

from edge.arrays import Floats
from edge.engines.clip_features import BANDS, FRAMES, SECONDS
from edge.engines.clip_tagger import ClipSettings, open_clip_tagger
from edge.engines.onnx_check import OPSET
from edge.errors import require
from edge.modelfile.archive import FORMAT_VERSION, METADATA_KEY
from edge.results import Tags, over_thresholds
from edge.system.outputs import Outputs
from export.parity import Parity
from train.crnn.fit_crnn import Fitted
from train.data.tagged_clips import Split

_CLIPS = 64  # to calibrate on, and to check on
_THRESHOLD = 0.5  # the paper's
_MAX_MEAN_ERRORS = {"float": 1e-4, "int8": 0.02}


def paths_for(out: Path) -> dict[str, Path]:
    return {"float": out, "int8": out.with_stem(f"{out.stem}-int8")}


class _Calibration:
    def __init__(self, features: Floats) -> None:
        self._clips = iter(features)

    def get_next(self) -> dict[str, Floats] | None:
        return next(({"features": clip[None]} for clip in self._clips), None)


def _write_float(fitted: Fitted, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):  # torch warns that this exporter is old
        torch.onnx.export(
            fitted.network,
            (torch.zeros(1, FRAMES, BANDS),),
            path,
            input_names=["features"],
            output_names=["scores"],
            opset_version=OPSET,
            dynamo=False,
        )
    model, tags = onnx.load(path), fitted.maker.tags
    own = ClipSettings(tags, (_THRESHOLD,) * len(tags), fitted.maker.highest_hz)
    settings = {"format_version": FORMAT_VERSION, **asdict(own)}
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(settings)})
    onnx.save(model, path)


def _write_int8(source: Path, path: Path, calibration: Floats) -> None:
    """The convolutions are nine tenths of the work. ONNX has no integer GRU."""
    logging.disable(logging.WARNING)  # it advises a preparation that this graph does not need
    try:
        quantization.quantize_static(
            source,
            path,
            _Calibration(calibration),
            op_types_to_quantize=["Conv", "MaxPool", "Relu"],
            per_channel=True,
            reduce_range=True,  # or sums saturate on x86 without VNNI
            activation_type=quantization.QuantType.QUInt8,
        )
    finally:
        logging.disable(logging.NOTSET)


def _as_tags(fitted: Fitted, scores: Floats) -> list[Tags]:
    thresholds = dict.fromkeys(fitted.maker.tags, _THRESHOLD)
    rows = (dict(zip(thresholds, row, strict=True)) for row in scores.tolist())
    return [Tags(0, SECONDS, over_thresholds(row, thresholds), row) for row in rows]


def export(fitted: Fitted, split: Split, out: Path, outputs: Outputs) -> list[str]:
    """Write both files, or neither, and return a line on each one's parity."""
    calibration, clips = (
        features[:: len(features) // _CLIPS + 1].astype(np.float32)
        for features in (
            fitted.maker.examples(part).features for part in (split.training, split.validation)
        )
    )
    with torch.inference_mode():
        expected = np.concatenate([fitted.network(torch.tensor(c[None])) for c in clips])
    lines = []
    with tempfile.TemporaryDirectory() as scratch:
        staged = paths_for(Path(scratch) / "crnn.onnx")
        _write_float(fitted, staged["float"])
        _write_int8(staged["float"], staged["int8"], calibration)
        for kind, path in paths_for(out).items():
            tagger = open_clip_tagger(str(staged[kind]))
            assert tagger is not None
            found = np.array([tagger.run_network(features) for features in clips])
            parity = Parity.between(_as_tags(fitted, found), _as_tags(fitted, expected))
            against = f"against torch, {parity.describe('clips')}"
            holds = parity.mean_score_error <= _MAX_MEAN_ERRORS[kind]
            require(holds, f"{path} missed parity, so nothing was written: {against}")
            lines.append(f"{path}: {staged[kind].stat().st_size / 1000:.0f} kB; {against}")
        for kind, path in paths_for(out).items():
            with outputs.writing(path) as partial:
                shutil.copyfile(staged[kind], partial)
    return lines
