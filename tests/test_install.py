"""The package as users install it."""

import os
import subprocess
import sys
import zipfile

import pytest
from helpers import ROOT, labels, rows, spawn

from edge.compiler import host_build
from edge.presets import DEFAULT_PRESETS
from export.probe import DEMO_CLIP

# What a plain install lacks, and Numba, which only the compiler's process may import.
BLOCKED = "torch librosa onnx onnxruntime ai_edge_litert scipy soxr train export bench numba"
PLAIN = f"""import sys
sys.modules.update(dict.fromkeys({BLOCKED.split()}))
import edge.cli.main
print(edge.__file__, file=sys.stderr)
sys.exit(edge.cli.main.main())"""
CMAKE_STEP = f"""import runpy, sys
sys.modules.update(dict.fromkeys(set({BLOCKED.split()}) - {{"export"}}))
runpy.run_module("export.firmware.sources", run_name="__main__")"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, ROOT],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def plain(installed, *words, script=PLAIN, **variables):
    environment = os.environ | {"PYTHONPATH": str(installed)} | variables
    return spawn(
        sys.executable, "-c", script, *words, env=environment, cwd=installed.parent, text=True
    )


def test_the_wheel_classifies_from_another_folder_with_no_extra(installed):
    done = plain(installed, "classify", DEMO_CLIP, "--format", "jsonl")
    assert done.stderr == f"{installed / 'edge' / '__init__.py'}\n"
    assert labels(rows(done.stdout))[:24:8] == ["speech", "music", "effect"]
    for name in ("CMakeLists.txt", "edge.h", "edge.pc.in", "toolchains/armv7.cmake", "LICENSE"):
        assert (installed / "export" / "firmware" / name).is_file()


def test_cmake_s_python_step_needs_no_extra(installed, tmp_path):
    words = ("default", "auto", DEFAULT_PRESETS, "host", tmp_path)
    done = plain(installed, *words, script=CMAKE_STEP)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(rows((tmp_path / "vectors" / "expected.jsonl").read_text())) == 14


def test_a_missing_engine_names_its_extra(installed):
    done = plain(installed, "classify", DEMO_CLIP, "--engine", "onnx")
    assert done.returncode == 1
    assert done.stderr.splitlines()[1].endswith("install edge-audio[onnx]")


def test_it_works_where_no_cache_can_be_written(installed):
    done = plain(
        installed,
        "classify",
        DEMO_CLIP,
        "--format",
        "jsonl",
        HOME="/dev/null",
        XDG_CACHE_HOME="/dev/null/cache",
    )
    assert (done.returncode, len(rows(done.stdout)), len(done.stderr.splitlines())) == (0, 34, 1)


def test_the_kernels_are_compiled_once_and_again_if_the_cache_is_damaged(tmp_path, monkeypatch):
    builds = []
    monkeypatch.setattr(host_build, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(host_build, "_compile", lambda target: builds.append(target) or b"code")
    assert [host_build.object_code("host") for _ in range(2)] == [b"code"] * 2
    (cached,) = tmp_path.glob("*.bin")
    cached.write_bytes(cached.read_bytes()[:-1])
    assert (host_build.object_code("host"), builds) == (b"code", ["host"] * 2)
