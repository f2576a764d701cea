"""Runs the CMake build for a target, and gathers all that goes to the device."""

from __future__ import annotations

import compileall
import hashlib
import json
import py_compile
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import edge
from edge.errors import EdgeError, require
from edge.modelfile import archive
from edge.modelfile.reading import locate, read_description, shipped_models
from edge.presets import DEFAULT_PRESETS

MANIFEST = "manifest.json"
_HASHES_KEY = "files_sha256"
_HERE, _PACKAGE = Path(__file__).parent, Path(edge.__file__).parent
# What a device runs: the modules in these folders of the package.
DEVICE_FOLDERS = (".", "cli", "modelfile", "native", "system")


def _cmake(*arguments: str | Path) -> None:
    if not shutil.which("cmake"):
        raise EdgeError("cmake is missing: install cmake and make")
    done = subprocess.run(["cmake", *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        log = " ".join(done.stderr.split())
        advice = re.search(r"\S+ is missing: install .*?(?= Call Stack)", log)
        raise EdgeError(advice[0] if advice else f"the firmware build failed: {log}")


def choose_tagger(model: str, tagger: str) -> str | None:
    """`auto` is the shipped tagger where it can share the model's features, and else `none`."""
    settings = read_description(model).settings
    require(settings.task == "genre", f"{model}: it is a tagger, and the model must give the genre")
    if tagger == "none":
        return None
    name = "tagger" if tagger == "auto" else tagger
    found = read_description(name).settings
    require(found.task == "tags", f"{name}: it is not a tagger")
    shares = found.front_end == settings.front_end
    require(shares or tagger == "auto", f"{name} cannot share the features of {model}")
    return name if shares else None


def build(
    model: str, tagger: str | None, target: str, folder: Path, presets: Path = DEFAULT_PRESETS
) -> None:
    """Put the libraries, header, example and test vectors in `folder`."""
    with tempfile.TemporaryDirectory() as temporary:
        built = Path(temporary)
        _cmake(
            *("-S", _HERE, "-B", built, "--toolchain", _HERE / "toolchains" / f"{target}.cmake"),
            f"-DEDGE_PYTHON={sys.executable}",
            f"-DEDGE_MODEL={locate(model).resolve()}",
            f"-DEDGE_TAGGER={locate(tagger).resolve() if tagger else 'none'}",
            f"-DEDGE_PRESETS={presets.resolve()}",
        )
        _cmake("--build", built)
        for name in ("libedge.so", "libedge.a", "edge-listen"):
            shutil.copy(built / name, folder)
        shutil.copytree(built / "generated" / "vectors", folder / "vectors")
    for name in ("edge.h", "edge-listen.c", "board_check.py"):
        shutil.copyfile(_HERE / name, folder / name)


def add_runtime(folder: Path, presets: Path) -> None:
    """The host's own wrapper, whose `default` and `tagger` are the library's."""
    package = folder / "edge"
    for name in (*DEVICE_FOLDERS, "models"):
        (package / name).mkdir()
        for module in (_PACKAGE / name).glob("*.py"):
            shutil.copyfile(module, package / name / module.name)
    shutil.copyfile(presets, package / DEFAULT_PRESETS.name)
    for name in shipped_models():
        if name not in ("default", "tagger"):
            shutil.copyfile(locate(name), package / "models" / f"{name}.edge")
    # A read-only device could not keep its own bytecode, and would compile at every start.
    checked = py_compile.PycInvalidationMode.CHECKED_HASH
    compileall.compile_dir(package, ddir="edge", quiet=1, invalidation_mode=checked)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _files(folder: Path) -> dict[str, Path]:
    return {p.relative_to(folder).as_posix(): p for p in sorted(folder.rglob("*")) if p.is_file()}


def add_manifest(model: str, tagger: str | None, target: str, folder: Path) -> None:
    manifest = {
        "product": "edge-audio",
        "version": edge.__version__,
        "target": target,
        "model": locate(model).stem,
        "model_sha256": _digest(locate(model)),
        "tagger": tagger and locate(tagger).stem,
        "tagger_sha256": tagger and _digest(locate(tagger)),
        "format_version": archive.FORMAT_VERSION,
        _HASHES_KEY: {name: _digest(path) for name, path in _files(folder).items()},
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")


def earlier_files(folder: Path) -> list[Path]:
    """The files of a bundle that was written here before, but for any that were edited since."""
    try:
        hashes = json.loads((folder / MANIFEST).read_text())[_HASHES_KEY]
    except (OSError, ValueError, KeyError, TypeError):
        return []
    return [folder / MANIFEST] + [
        path
        for name, path in _files(folder).items()
        if name in hashes and (path.suffix == ".pyc" or _digest(path) == hashes[name])
    ]
