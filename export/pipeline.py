"""One export: write to a scratch folder, check there, and only then deliver."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edge import load
from edge.errors import EdgeError, require
from edge.media.finding import media_files
from edge.modelfile.layers import Description
from edge.modelfile.reading import locate, read_description
from edge.presets import DEFAULT_PRESETS, read_presets
from edge.system.files import replacing
from edge.system.messages import printable
from export import package
from export.firmware import bundle
from export.parity import Parity, float_reference
from export.probe import RATE, features_of, probe_samples
from export.quantise import quantise

_CALIBRATION_SECONDS = (10, 1_000)  # least and most


def _recalibrated(description: Description, sources: Sequence[Path]) -> Description:
    paths = [
        path
        for source in sources
        for path in (media_files(source) if source.is_dir() else [source])
    ]
    least, most = _CALIBRATION_SECONDS
    features = features_of(description.settings.front_end, paths, most)
    require(
        len(features) >= least, f"calibration needs {least} s of sound, and got {len(features)}"
    )
    return replace(description, network=quantise(description.network, features))


def _write_graphs(description: Description, model: str, int8: bool, folder: Path) -> list[str]:
    """Write both files, reload each in its own runtime, and return a line on its parity."""
    samples = probe_samples()
    reference = load(model) if int8 else float_reference(description)
    expected, lines = reference.stream(RATE).push(samples), []
    for engine, graph in package.graphs(description, int8).items():
        path = folder / f"{locate(model).stem}-{'int8' if int8 else 'float'}.{engine}"
        require(not path.exists(), f"the model and the tagger are both named {locate(model).stem}")
        path.write_bytes(graph)
        parity = Parity.between(load(path).stream(RATE).push(samples), expected)
        against = f"against the {reference.engine} engine, {parity}"
        require(parity.holds, f"{path.name} missed parity, so nothing was written: {against}")
        lines.append(f"{path.name}: {len(graph) / 1000:.0f} kB; {against}")
    return lines


def _deliver(staged: Path, out: Path, is_bundle: bool) -> None:
    moves = {out / path.relative_to(staged): path for path in staged.rglob("*") if path.is_file()}
    if is_bundle:  # its names are common ones, which may be somebody's own files
        earlier = bundle.earlier_files(out)
        for path in moves:
            if path.exists() and path not in earlier:
                raise EdgeError(
                    f"{path}: it exists, and no export left it so; choose another folder"
                )
        for path in earlier:
            path.unlink()
    for destination, source in moves.items():
        destination.parent.mkdir(parents=True, exist_ok=True)
        with replacing(destination) as partial:
            shutil.copy(source, partial)


def export(
    model: str,
    out: Path,
    int8: bool,
    target: str | None = None,
    calibration: Sequence[Path] = (),
    presets: Path | None = None,
    tagger: str = "auto",
) -> None:
    require(
        int8 or not (target or calibration), "--target and --calibrate are for int8; add --int8"
    )
    require(bool(target or not presets), "--presets is for a bundle; add --target")
    require(bool(target) or tagger == "auto", "--tagger is for a bundle; add --target")
    require(out.is_dir() or not out.exists(), f"{out}: it is not a folder")
    description = read_description(model)
    read_presets(presets)
    with tempfile.TemporaryDirectory() as scratch:
        staged = Path(scratch) / "out"
        staged.mkdir()
        if calibration:
            description = _recalibrated(description, calibration)
            model = str(Path(scratch) / f"{locate(model).stem}.edge")
            package.save_model(description, Path(model))
        lines = _write_graphs(description, model, int8, staged)
        if target:
            is_tagger = description.settings.task == "tags"
            if is_tagger:  # it goes in beside the default model
                require(tagger == "auto", f"{model} is a tagger already; leave out --tagger")
                model, tagger = "default", model
            built_in = bundle.choose_tagger(model, tagger)
            if companion := model if is_tagger else built_in:
                lines += _write_graphs(read_description(companion), companion, int8, staged)
            bundle.build(model, built_in, target, staged, presets or DEFAULT_PRESETS)
            bundle.add_runtime(staged, presets or DEFAULT_PRESETS)
            bundle.add_manifest(model, built_in, target, staged)
            lines.append(
                f"libedge.so: {(staged / 'libedge.so').stat().st_size / 1000:.0f} kB for {target}"
            )
        _deliver(staged, out, is_bundle=bool(target))
    print(*map(printable, [f"Wrote {out}", *lines]), sep="\n  ")
