"""One export: write to a scratch folder, check there, and only then deliver."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from edge import load
from edge.errors import require
from edge.media.finding import media_files
from edge.modelfile.layers import Description
from edge.modelfile.reading import locate, read_description
from edge.presets import DEFAULT_PRESETS, read_presets
from edge.system.messages import printable
from edge.system.outputs import Outputs
from export import package, waveform
from export.firmware import bundle, sources
from export.graphs.waveform import RATE as WAVEFORM_RATE
from export.parity import Parity, float_reference
from export.probe import RATE, features_of, probe_samples
from export.quantise import quantise

_CALIBRATION_SECONDS = (10, 1_000)  # least and most
_ENGINES = ("onnx", "tflite")


def _recalibrated(description: Description, paths: Sequence[Path]) -> Description:
    least, most = _CALIBRATION_SECONDS
    features = features_of(description.settings.front_end, paths, most)
    require(
        len(features) >= least, f"calibration needs {least} s of sound, and got {len(features)}"
    )
    return replace(description, network=quantise(description.network, features))


@dataclass(frozen=True)
class Request:
    model: str
    out: Path
    int8: bool = False
    target: str | None = None
    calibrate: Sequence[Path] = ()
    presets: Path | None = None
    tagger: str = "auto"
    waveform: bool = False
    force: bool = False

    def __post_init__(self) -> None:
        needs_int8 = self.target or self.calibrate
        require(self.int8 or not needs_int8, "--target and --calibrate are for int8; add --int8")
        require(bool(self.target or not self.presets), "--presets is for a bundle; add --target")
        require(
            bool(self.target) or self.tagger == "auto", "--tagger is for a bundle; add --target"
        )
        require(
            not (self.target and self.waveform), "--waveform is not for a bundle; drop --target"
        )
        require(str(self.out) != "-", "an export is several files, so --out takes a folder")
        require(self.out.is_dir() or not self.out.exists(), f"{self.out}: it is not a folder")

    def file_names(self, model: str) -> dict[str, str]:
        """By ending."""
        stem = f"{locate(model).stem}-{'int8' if self.int8 else 'float'}"
        if self.waveform:
            return {ending: f"{stem}-waveform.{ending}" for ending in (*_ENGINES, "npz")}
        return {ending: f"{stem}.{ending}" for ending in _ENGINES}


def _write_graphs(request: Request, model: str, folder: Path) -> list[str]:
    """Write both files, run each in its own runtime, and return a line on its parity."""
    description, names = read_description(model), request.file_names(model)
    settings, lines = description.settings, []
    reference = load(model) if request.int8 else float_reference(description)
    if request.waveform:
        graphs, samples = waveform.graphs(description, request.int8), waveform.probe_samples()
    else:
        graphs, samples = package.graphs(description, request.int8), probe_samples()
    expected = reference.stream(WAVEFORM_RATE if request.waveform else RATE).push(samples)
    for engine, graph in graphs.items():
        (path := folder / names[engine]).write_bytes(graph)
        found = (
            list(waveform.results(graph, engine, samples, settings))
            if request.waveform
            else load(path).stream(RATE).push(samples)
        )
        parity = Parity.between(found, expected)
        against = f"against the {reference.engine} engine, {parity}"
        require(parity.holds, f"{path.name} missed parity, so nothing was written: {against}")
        lines.append(f"{path.name}: {len(graph) / 1000:.0f} kB; {against}")
    if request.waveform:
        (folder / names["npz"]).write_bytes(waveform.vectors(settings.front_end, graphs["onnx"]))
        lines.append(f"{names['npz']}: test vectors")
    return lines


def _models_of(request: Request) -> list[str]:
    """The genre model and then the tagger, as far as the export has them."""
    if not request.target:
        return [request.model]
    model, tagger = request.model, request.tagger
    if read_description(model).settings.task == "tags":  # it goes in beside the default model
        require(tagger == "auto", f"{model} is a tagger already; leave out --tagger")
        model, tagger = "default", model
    models = [model, *filter(None, [sources.choose_tagger(model, tagger)])]
    stems = {locate(name).stem for name in models}
    require(len(stems) == len(models), f"the model and the tagger are both named {stems.pop()}")
    return models


def _write_bundle(models: list[str], target: str, presets: Path, folder: Path) -> str:
    model, tagger = models[0], models[1] if models[1:] else None
    bundle.build(model, tagger, target, folder, presets)
    bundle.add_runtime(model, tagger, folder, presets)
    bundle.add_manifest(model, tagger, target, folder)
    return f"libedge.so: {(folder / 'libedge.so').stat().st_size / 1000:.0f} kB for {target}"


def _deliver(request: Request, staged: Path, outputs: Outputs, claimed: list[Path]) -> None:
    files = (path for path in staged.rglob("*") if path.is_file())
    moves = {request.out / path.relative_to(staged): path for path in files}
    earlier = bundle.earlier_files(request.out) if request.target else []
    outputs.claim(*sorted({*moves, *earlier} - {*claimed}), new_folders=True)
    with ExitStack() as written:  # all are copied before any takes its place
        for destination, source in moves.items():
            destination.parent.mkdir(parents=True, exist_ok=True)
            copy = shutil.copyfile if destination.exists() else shutil.copy  # with its mode
            copy(source, written.enter_context(outputs.writing(destination)))
    for path in set(earlier) - moves.keys():
        path.unlink()


def export(request: Request) -> None:
    description, models = read_description(request.model), _models_of(request)
    presets = request.presets or DEFAULT_PRESETS
    read_presets(presets)
    audio = [
        path
        for source in request.calibrate
        for path in (media_files(source) if source.is_dir() else [source])
    ]
    outputs = Outputs(request.force)
    outputs.protect([*map(locate, models), presets, *audio, *bundle.OWN_FILES])
    names = [name for model in models for name in request.file_names(model).values()]
    claimed = [request.out / name for name in (*names, *bundle.MAIN_FILES * bool(request.target))]
    for path in () if request.target else claimed:
        advice = "choose another folder, or export the whole bundle with --target"
        require(not bundle.is_part(path), f"{path}: it must match its bundle's library; {advice}")
    outputs.claim(*claimed, new_folders=True)

    with tempfile.TemporaryDirectory() as scratch:
        (staged := Path(scratch) / "out").mkdir()
        if request.calibrate:
            recalibrated = Path(scratch) / f"{locate(request.model).stem}.edge"
            package.save_model(_recalibrated(description, audio), recalibrated)
            models[models.index(request.model)] = str(recalibrated)
        lines = [line for model in models for line in _write_graphs(request, model, staged)]
        if request.target:
            lines.append(_write_bundle(models, request.target, presets, staged))
        _deliver(request, staged, outputs, claimed)
    print(*map(printable, [f"Wrote {request.out}", *lines]), sep="\n  ")
