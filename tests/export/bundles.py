"""The firmware targets' tools, and the manual's examples."""

import platform
import re
import shutil

import pytest
from helpers import ROOT, need

TRIPLES = {
    "x86_64": "x86_64-linux-gnu",
    "aarch64": "aarch64-linux-gnu",
    "armv7": "arm-linux-gnueabihf",
    "armv7-softfp": "arm-linux-gnueabi",
}
QEMU = {
    "x86_64": ["qemu-x86_64"],
    "aarch64": ["qemu-aarch64", "-cpu", "cortex-a53"],
    "armv7": ["qemu-arm", "-cpu", "cortex-a7"],
    "armv7-softfp": ["qemu-arm", "-cpu", "cortex-a7"],
}
HOST = platform.machine()


def need_programs(*programs):
    for program in programs:
        need(shutil.which(program), program)


def emulator(target):
    return [] if target == HOST else [*QEMU[target], "-L", f"/usr/{TRIPLES[target]}"]


def grouped(target, *more):
    """A target's tests go to one worker, which then builds its bundle alone."""
    return pytest.param(target, *more, marks=pytest.mark.xdist_group(target))


def on_targets(*targets):
    return pytest.mark.parametrize("target", [grouped(name) for name in targets or TRIPLES])


def manual_code(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text())
