"""The experiments of Yun, Shin, Jang and Park (2016): which runs there are, and their data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from edge import load
from edge.errors import require
from edge.media.running import classify_file
from edge.native.abi import CLASS_COUNT
from train.console import console
from train.data.clips import PROGRAMMES_FOLDER, fingerprint, read_clips
from train.evaluation.confusion import Confusion
from train.evaluation.genre import find_programmes, read_seconds, score_programme
from train.studies.genre_report import Findings, report
from train.studies.genre_runs import BY_RECORDING, BY_SECOND, Dnn, Trial, run_dnn, run_gmm
from train.studies.genre_seconds import Seconds, draw_seconds, programme_seconds
from train.studies.runs import Lab, Run


@dataclass(frozen=True)
class Scale:
    seconds: int  # of each class
    epochs: int
    epoch_sweep: tuple[int, ...]
    seeds: int
    programme_seconds: int | None = None  # from the start of each


FULL = Scale(1_920, 1_000, (300, 400, 500, 1_000, 1_500), seeds=5)
QUICK = Scale(600, 40, (12, 16, 20, 40, 60), seeds=2, programme_seconds=300)
SWEEPS: dict[str, dict[str, dict[str, Any]]] = {  # each setting's changes to the recipe
    "First hidden layer": {
        str(size): {"first_layer": size, "dropout": 0.0, "l2": 0.0}
        for size in (60, 90, 120, 150, 180)
    },
    "Learning rate": {str(rate): {"rate": rate} for rate in (0.01, 0.03, 0.07, 0.15)},
    "Dropout on layer 3": {f"{share:.0%}": {"dropout": share} for share in (0.0, 0.1, 0.3, 0.5)},
    "Layer with 10% dropout": {str(layer): {"dropout_layer": layer} for layer in (1, 2, 3)},
    "Initialisation": {"RBM": {}, "random": {"rbm": False}},
}


def _read_programmes(
    lab: Lab, folder: Path, encoding: str | None, limit: int | None
) -> tuple[Seconds, Confusion]:
    """Their scored seconds, and what the default model makes of them."""
    pairs = find_programmes(folder)
    require(bool(pairs), f"{folder}: it holds no recording with a table of the same name")
    model, parts, counts = load(), [], []
    for audio, path in pairs:
        lab.outputs.protect([audio, path])
        table = read_seconds(path, encoding)
        first = next(at for at, second in enumerate(table) if second.scored)
        table = table[first:][:limit]
        decisions = classify_file(model, audio, table[-1].index + 1)
        counts.append(score_programme(audio.name, table, decisions).confusion.counts)
        parts.append(programme_seconds(audio, table))
    return Seconds.join(parts), Confusion(np.sum(counts, axis=0))


def _splits(samples: Sequence[Seconds]) -> tuple[str, ...]:
    groups = (
        np.unique(s.groups[s.labels == label]) for s in samples for label in range(CLASS_COUNT)
    )
    if min(map(len, groups)) > 1:
        return BY_SECOND, BY_RECORDING
    console.print("A class has only one recording or group, so there is no split by recording")
    return (BY_SECOND,)


def study(
    lab: Lab,
    data: Sequence[Path],
    programmes: Path | None,
    encoding: str | None,
    scale: Scale,
    seeds: int,
) -> str:
    """Each seed draws its own seconds, its own split and its own start."""
    listed = read_clips(data, encoding=encoding)
    lab.outputs.protect(clip.path for clip in listed)
    clips = [clip for clip in listed if clip.weight > 0]
    beside = (data[0] if data[0].is_dir() else data[0].parent) / PROGRAMMES_FOLDER
    if programmes is None and beside.is_dir() and find_programmes(beside):
        programmes = beside
    unseen, default = (
        _read_programmes(lab, programmes, encoding, scale.programme_seconds)
        if programmes
        else (None, None)
    )
    samples = [draw_seconds(clips, scale.seconds, seed) for seed in range(seeds)]
    splits = _splits(samples)

    runs = {}
    for seed, seconds in enumerate(samples):
        inputs, paper = (seconds, unseen), Dnn(seed, epochs=(scale.epochs,))
        longest = replace(paper, epochs=scale.epoch_sweep)  # stands in for the paper's too
        for split in splits:
            runs["gmm", split, seed] = Run(run_gmm, inputs, Trial(seed, split))
            trial = longest if split == BY_SECOND else replace(paper, split=split)
            runs["dnn", split, seed] = Run(run_dnn, inputs, trial)
        for sweep, settings in SWEEPS.items():
            for name, changes in settings.items():
                trial = replace(paper, **changes)
                runs[sweep, name, seed] = Run(run_dnn, inputs, longest if trial == paper else trial)
    results = lab.perform(runs, f"{fingerprint(clips)} {scale.seconds} {joblib.hash(unseen)}")

    by_name: dict[tuple[str, str], list[Any]] = {}
    for (kind, name, _), result in results.items():
        by_name.setdefault((kind, name), []).append(result)
    class_seconds = len(samples[0].labels) // CLASS_COUNT
    sweeps = {sweep: list(settings) for sweep, settings in SWEEPS.items()}
    return report(lab, Findings(by_name, sweeps, scale.epochs, class_seconds, default))
