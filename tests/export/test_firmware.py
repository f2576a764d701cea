"""The firmware bundles, run for real: ARM under qemu-user, with Debian's own ARM CPython."""

import ctypes
import hashlib
import json
import os
import platform
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    RATE,
    ROOT,
    at_rate,
    decide,
    int16,
    labels,
    need,
    output,
    rows,
    run,
    seconds,
    spawn,
    stereo,
)

import edge
from bench.measure import modelled
from edge.cli.formats import FORMATS, Source
from edge.modelfile.reading import read_description
from edge.native import abi
from export.cli import main
from export.firmware import board_check
from export.package import save_model
from export.probe import probe_samples

TESTS = Path(__file__).parent
ARM_PYTHONS = Path(os.environ.get("EDGE_ARM_PYTHONS", ROOT / "build" / "arm-python"))
TRIPLES = {
    "x86_64": "x86_64-linux-gnu",
    "aarch64": "aarch64-linux-gnu",
    "armv7": "arm-linux-gnueabihf",
}
QEMU = {
    "x86_64": ["qemu-x86_64"],
    "aarch64": ["qemu-aarch64", "-cpu", "cortex-a53"],
    "armv7": ["qemu-arm", "-cpu", "cortex-a7"],
}


def need_programs(*programs):
    for program in programs:
        need(shutil.which(program), program)


def emulator(target):
    return [] if target == platform.machine() else [*QEMU[target], "-L", f"/usr/{TRIPLES[target]}"]


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in TRIPLES],
)
def target(request):
    need_programs("cmake", f"{TRIPLES[request.param]}-gcc", *emulator(request.param)[:1])
    return request.param


@pytest.fixture(scope="module")
def bundle(target, tmp_path_factory):
    folder = tmp_path_factory.mktemp(target)
    assert main(["--int8", "--target", target, "--out", str(folder)]) == 0
    return folder


def test_the_manifest_lists_every_file(bundle, target):
    manifest = json.loads((bundle / "manifest.json").read_text())
    files = {
        str(p.relative_to(bundle)): p
        for p in bundle.rglob("*")
        if p.is_file() and p.name != "manifest.json"
    }
    assert manifest["files_sha256"] == {
        name: hashlib.sha256(p.read_bytes()).hexdigest() for name, p in files.items()
    }
    assert {"libedge.a", "edge.h", "default-int8.onnx", "tagger-int8.tflite"} < set(files)
    assert manifest["target"] == target
    assert files["libedge.so"].stat().st_size <= 600_000


def test_the_library_needs_nothing_and_keeps_no_state(bundle, target):
    tool = TRIPLES[target]
    assert output(f"{tool}-nm", "--dynamic", "--undefined-only", bundle / "libedge.so") == b""
    headers = output(
        f"{tool}-readelf", "--dynamic", "--sections", "--wide", bundle / "libedge.so", text=True
    )
    assert not re.findall(r"NEEDED|TEXTREL| \.bss | \.data ", headers)


def test_the_c_example_agrees_with_the_host(model, bundle, target):
    pcm = int16(probe_samples()[:, None] * [1, 0.6])
    found = (
        output(*emulator(target), bundle / "edge-listen", input=pcm.tobytes()).decode().splitlines()
    )
    expected = list(FORMATS["jsonl"].lines(Source(""), decide(model, pcm)))
    pairs = list(zip(rows("\n".join(found)), rows("\n".join(expected)), strict=True))
    assert np.mean([a["label"] == b["label"] for a, b in pairs]) >= 0.995
    assert np.mean([a == b for a, b in zip(found, expected, strict=True)]) > 0.8  # to the letter


def test_the_c_example_tags_as_the_host_does(model, tagger, clip, bundle, target):
    pcm = stereo(int16(clip))
    found = rows(output(*emulator(target), bundle / "edge-listen", "--tags", input=pcm.tobytes()))
    expected = [decision.as_dict() for decision in decide(model, pcm, tagger=tagger)]
    assert board_check.differences(found, expected) == []
    assert [row["tags"] for row in found[:8]] == [["Speech"]] * 8


def test_any_tag_name_stays_text_in_c(tmp_path):
    need_programs("cmake", "x86_64-linux-gnu-gcc", *emulator("x86_64")[:1])
    shipped = read_description("tagger")
    names = ('"};\\ %s ??/', "삐", *shipped.settings.labels[2:])
    save_model(
        replace(shipped, settings=replace(shipped.settings, labels=names)),
        own := tmp_path / "own.edge",
    )
    assert (
        main([str(own), "--int8", "--target", "x86_64", "--out", str(out := tmp_path / "out")]) == 0
    )
    with (out / "vectors" / "input.s16le").open("rb") as pcm:
        found = rows(output(*emulator("x86_64"), out / "edge-listen", "--tags", stdin=pcm))
    assert tuple(found[0]["tag_scores"]) == names


def header_checks():
    values = {
        name.upper(): at
        for names in (abi.LABELS, abi.SAMPLE_FORMATS, abi.FILTER_TYPES)
        for at, name in enumerate(names)
    }
    names = "LEFT RIGHT CENTRE LFE SURROUND EQUALIZER_LATENCY_FRAMES"
    names += " BAD_RATE BAD_CHANNELS BAD_ARGUMENT TOO_SMALL NOT_FINITE TOO_LOUD"
    values |= {name: getattr(abi, name) for name in names.split()}
    checks = [f"EDGE_{name} == {value}" for name, value in values.items()]
    checks.append(f"EDGE_DEFAULT_HOLD_SECONDS == {abi.DEFAULT_HOLD_SECONDS}f")
    for name, structure in (("edge_decision", abi.Result), ("edge_filter", abi.Filter)):
        checks.append(f"sizeof({name}) == {ctypes.sizeof(structure)}")
        checks += [
            f"offsetof({name}, {field}) == {getattr(structure, field).offset}"
            for field, _ in structure._fields_
        ]
    return "".join(f'_Static_assert({check}, "");\n' for check in checks)


def test_the_c_api_guards_itself_and_gives_what_python_gives(model, clip, bundle, target, tmp_path):
    (tmp_path / "from_python.h").write_text(header_checks())
    includes, program = [f"-I{bundle}", f"-I{tmp_path}"], tmp_path / "check"
    output(
        f"{TRIPLES[target]}-gcc",
        "-Wall",
        "-Werror",
        *includes,
        TESTS / "api_check.c",
        bundle / "libedge.a",
        "-o",
        program,
    )
    pcm = np.float32(np.outer(at_rate(seconds(clip, 6, 12), 44_100), [0.2, 0.2, 0, 0, 1, 3]))
    done = spawn(*emulator(target), program, input=pcm.tobytes())
    assert done.stderr.decode().split() == labels(decide(model, pcm, 44_100, layout="alsa"))
    expected = edge.Equalizer(44_100, 6, layout="alsa", hold_seconds=1).process(pcm)
    np.testing.assert_allclose(np.frombuffer(done.stdout, np.float32), expected.ravel(), atol=1e-5)
    assert done.returncode == 0


def device_python(target):
    """Without site-packages, so with the standard library alone."""
    if target == platform.machine():
        return [sys.executable, "-S", "-B"]
    pythons = list(ARM_PYTHONS.glob(f"{target}/usr/bin/python3.*"))
    need(pythons, f"Debian's {target} CPython, from .ci/arm-python")
    return [*QEMU[target], "-L", ARM_PYTHONS / target, pythons[0], "-S", "-B"]


def test_the_device_s_python_runs_the_same_wrapper(model, clip, bundle, target):
    python, pcm = device_python(target), stereo(int16(seconds(clip, 5, 11)))
    assert "all 14 decisions match" in output(
        *python, bundle / "board_check.py", "--repeats", 1, text=True
    )
    for name in ("default", "paper"):
        found = output(
            *python,
            "-m",
            "edge",
            "listen",
            "--format=jsonl",
            "--model",
            name,
            input=pcm.tobytes(),
            cwd=bundle,
        )
        assert labels(rows(found)) == labels(decide(edge.load(name), pcm))
    found = output(
        *python, "-m", "edge", "listen", "--model=tagger", input=pcm.tobytes(), cwd=bundle
    )
    assert found.count(b"Speech") == 3
    script = (
        "import edge; open(1, 'wb').write(edge.Equalizer(48000, 2).process(open(0, 'rb').read()))"
    )
    found = np.frombuffer(output(*python, "-c", script, input=pcm.tobytes(), cwd=bundle), np.int16)
    np.testing.assert_allclose(found, edge.Equalizer(RATE, 2).process(pcm).ravel(), atol=1)
    for path in (bundle / "edge").rglob("*.py"):
        assert path.read_bytes() == (ROOT / path.relative_to(bundle)).read_bytes()


def test_most_executed_instructions_are_vector_ones(bundle, target, tmp_path):
    need_programs("llvm-objdump-19", QEMU[target][0])
    binary = Path(shutil.copy(bundle / "edge-listen", tmp_path))
    instructions, symbols = modelled.disassemble(binary)
    (trace,) = modelled.trace_calls(binary, target, symbols["edge_push"], RATE)
    vector = {
        "x86_64": r"^(p|\w+p[sd]\t|movdq)",
        "aarch64": r"\b(v\d+\.|q\d+\b)",
        "armv7": r"^v.*(\bq\d+\b|\{d\d+)",
    }[target]
    vectorised = {address for address in set(trace) if re.search(vector, instructions[address])}
    assert np.mean([address in vectorised for address in trace]) > 0.65
    if target == "aarch64":
        part = trace[700_000:730_000]
        whole = modelled.replay([part], instructions, "cortex-a53")[0]
        assert modelled.modelled_cycles(part, instructions, "cortex-a53") == pytest.approx(
            whole, rel=0.02
        )


def test_a_bundle_replaces_an_earlier_one_but_nobody_s_own_files(bundle, target, tmp_path, capfd):
    shutil.copytree(bundle, out := tmp_path / "out")
    assert run(main, capfd, "paper", "--int8", "--target", target, "--out", out)[0] == 0
    assert [path.name for path in out.glob("*.onnx")] == ["paper-int8.onnx"]
    (out / "edge-listen.c").write_text("edited")
    status, _, errors = run(main, capfd, "--int8", "--target", target, "--out", out)
    assert (status, (out / "edge-listen.c").read_text(), (out / "paper-int8.onnx").exists()) == (
        1,
        "edited",
        True,
    )
    assert "edge-listen.c: it exists" in errors[0]


def test_cmake_builds_tests_and_installs_with_a_vendor_s_toolchain_file(target, tmp_path):
    need_programs("pkg-config")
    compiler, build, prefix = f"{TRIPLES[target]}-gcc", tmp_path / "build", tmp_path / "prefix"
    lines = [
        "set(CMAKE_SYSTEM_NAME Linux)",
        f"set(CMAKE_C_COMPILER {compiler})",
        "set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM ONLY)",
    ]
    lines.append(f"set(CMAKE_CROSSCOMPILING_EMULATOR {' '.join(emulator(target))})")
    (toolchain := tmp_path / "vendor.cmake").write_text("\n".join(lines))
    output(
        "cmake",
        "-S",
        ROOT,
        "-B",
        build,
        "--toolchain",
        toolchain,
        f"-DEDGE_PYTHON={sys.executable}",
        f"-DCMAKE_MAKE_PROGRAM={shutil.which('make')}",
    )
    output("cmake", "--build", build)
    assert b"100% tests passed" in output("ctest", "--test-dir", build)
    output("cmake", "--install", build, "--prefix", prefix)
    where = os.environ | {"PKG_CONFIG_PATH": str(next(prefix.rglob("edge.pc")).parent)}
    flags = output("pkg-config", "--cflags", "--libs", "edge", env=where, text=True).split()
    output(
        compiler,
        shutil.copy(ROOT / "export/firmware/edge-listen.c", tmp_path),
        *flags,
        "-o",
        tmp_path / "linked",
    )


def test_a_missing_compiler_names_its_package(tmp_path, capfd, monkeypatch):
    need_programs("cmake", "make")
    (tools := tmp_path / "bin").mkdir()
    for name in ("cmake", "make", "uname"):
        (tools / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tools))
    status, _, errors = run(
        main, capfd, "paper", "--int8", "--target", "armv7", "--out", tmp_path / "out"
    )
    assert (status, (tmp_path / "out").exists()) == (1, False)
    assert errors == [
        "edge-export: arm-linux-gnueabihf-gcc is missing: "
        "install gcc-arm-linux-gnueabihf and libc6-dev-armhf-cross"
    ]
