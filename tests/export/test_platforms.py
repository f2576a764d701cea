"""What vendors' toolchains and their platforms ask of the library."""

import os
import re
import shutil
import sys

import pytest
from bundles import HOST, TRIPLES, emulator, grouped, need_programs, on_targets
from helpers import ROOT, output, rows, spawn

from export.firmware import board_check


def configure(source, folder, settings, *options):
    (toolchain := folder / "vendor.cmake").write_text(
        "set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM ONLY)\n"
        + "".join(f"set(CMAKE_{name} {value})\n" for name, value in settings.items())
    )
    make = f"-DCMAKE_MAKE_PROGRAM={shutil.which('make')}"
    return spawn(
        "cmake", "-S", source, "-B", folder / "build", "--toolchain", toolchain, make, *options
    )


def gcc(target):
    return {
        "C_COMPILER": f"{TRIPLES[target]}-gcc",
        "CROSSCOMPILING_EMULATOR": " ".join(emulator(target)),
    }


def build_test_and_install(folder):
    output("cmake", "--build", folder / "build")
    assert b"100% tests passed" in output("ctest", "--test-dir", folder / "build")
    output("cmake", "--install", folder / "build", "--prefix", folder / "prefix")


@on_targets("armv7-softfp")
def test_the_top_level_project_builds_with_a_vendor_s_toolchain_file(target, tmp_path):
    need_programs("cmake", f"{TRIPLES[target]}-gcc", *emulator(target)[:1])
    done = configure(ROOT, tmp_path, gcc(target), f"-DEDGE_PYTHON={sys.executable}")
    assert f"target is {target}\n".encode() in done.stdout
    build_test_and_install(tmp_path)
    licence = tmp_path / "prefix/share/doc/edge-audio/LICENSE"
    assert licence.read_bytes() == (ROOT / "LICENSE").read_bytes()


@on_targets("aarch64", "armv7")
def test_a_bundle_builds_with_cmake_alone_and_links_by_pkg_config(bundle, target, tmp_path):
    need_programs("pkg-config")
    assert configure(bundle, tmp_path, gcc(target), "-DEDGE_PYTHON=/bin/false").returncode == 0
    output("cmake", "--build", tmp_path / "build")
    output("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "prefix")
    libraries = next(tmp_path.glob("prefix/**/libedge.so.0")).parent
    where = os.environ | {"PKG_CONFIG_PATH": str(libraries / "pkgconfig")}
    flags = output("pkg-config", "--cflags", "--libs", "edge", env=where, text=True).split()
    example, program = shutil.copy(bundle / "edge-listen.c", tmp_path), tmp_path / "linked"
    output(f"{TRIPLES[target]}-gcc", example, *flags, f"-Wl,-rpath,{libraries}", "-o", program)
    # The newest core that qemu has enforces branch targets and signed return addresses.
    command = (
        [*emulator(target), "-cpu", "max,pauth-impdef=on"]
        if target == "aarch64" != HOST
        else emulator(target)
    )
    found = output(*command, program, "--tags", input=(bundle / "vectors/input.s16le").read_bytes())
    expected = rows((bundle / "vectors/expected.jsonl").read_text())
    assert board_check.differences(rows(found), expected) == []


@on_targets("armv7")
def test_a_bundle_refuses_a_compiler_of_another_abi(bundle, tmp_path):
    need_programs("arm-linux-gnueabi-gcc")
    done = configure(bundle, tmp_path, gcc("armv7-softfp"))
    assert (done.returncode, b"--target armv7-softfp" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("target", "triple"),
    [
        grouped("armv7-softfp", "armv7-none-linux-androideabi24"),
        grouped("aarch64", "aarch64-none-linux-android24"),
    ],
)
def test_clang_and_lld_link_it_for_android(bundle, target, triple, tmp_path):
    need_programs("clang-19", "ld.lld-19", "llvm-readelf-19")
    settings = {
        "C_COMPILER": shutil.which("clang-19"),
        "C_COMPILER_TARGET": triple,
        "TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
        "SHARED_LINKER_FLAGS_INIT": '"-fuse-ld=lld -Wl,--fatal-warnings"',
    }
    assert configure(bundle, tmp_path, settings).returncode == 0
    output("cmake", "--build", tmp_path / "build")
    headers = output("llvm-readelf-19", "--all", "--wide", tmp_path / "build/libedge.so", text=True)
    assert "[libedge.so]" in headers
    assert not re.findall("NEEDED|TEXTREL|UND edge|UND __", headers)
    if target == "aarch64":
        assert set(re.findall(r"(?m)^ +LOAD .* (\w+)$", headers)) == {"0x4000"}
        assert "BTI, PAC" in headers
    else:
        attributes = output("arm-linux-gnueabi-readelf", "-A", tmp_path / "build/libedge.so")
        assert (b"NEON" in attributes, b"VFP registers" in attributes) == (True, False)


@on_targets("aarch64")
def test_the_aarch64_code_suits_android_hardened_linux_and_early_a53s(bundle):
    need_programs("llvm-objdump-19")
    notes = output("aarch64-linux-gnu-readelf", "--notes", bundle / "libedge.a", text=True)
    assert notes.count("BTI, PAC") == notes.count("File: ") == 4
    assert b"BTI, PAC" in output("aarch64-linux-gnu-readelf", "--notes", bundle / "libedge.so")
    code = output("llvm-objdump-19", "-d", "--no-show-raw-insn", bundle / "libedge.a", text=True)
    assert not re.findall(r"\b[wx]18\b", code)
    assert "\tmadd\tx" in code
    assert not re.findall(r"\t(?:ld|st|prfm).*\n.*\t(?:madd|msub|[su]maddl|[su]msubl)\tx", code)


@on_targets("x86_64")
def test_the_x86_64_code_is_marked_for_control_flow_protection(bundle):
    assert b"IBT, SHSTK" in output("x86_64-linux-gnu-readelf", "--notes", bundle / "libedge.so")
