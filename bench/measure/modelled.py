"""What a second of audio costs on a firmware target, without a board.

qemu logs each instruction that the C example executes, and llvm-mca replays those inside
the library on its model of an in-order core. That assumes perfect caches and branch prediction,
so the cycles are modelled, never measured.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from bench.measure.timing import CHANNELS, RATE, seconds_of_audio
from edge import load
from edge.errors import EdgeError
from export.firmware import bundle

_QEMU = {"x86_64": "qemu-x86_64", "aarch64": "qemu-aarch64", "armv7": "qemu-arm"}
_CALLERS = (" main\n", " print_decision\n", " print_tags\n")  # in the example
_CONTEXT = 48  # instructions
_CORES = {"aarch64": ("cortex-a53", "cortex-a55")}


def _tool(name: str, package: str) -> str:
    """LLVM's tools carry their version in their name on Debian."""
    found = shutil.which(f"{name}-19") or shutil.which(name)
    if found is None:
        raise EdgeError(f"{name} is missing: install {package}")
    return found


def disassemble(binary: Path) -> tuple[dict[int, str], dict[str, int]]:
    """The instruction at each address, and each symbol's address."""
    command = [_tool("llvm-objdump", "llvm-19"), "--disassemble", "--no-show-raw-insn", str(binary)]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    instructions = {
        int(address, 16): re.sub(r"0x[0-9a-f]+ <.*>", ".", text.split("//")[0]).strip()
        for address, text in re.findall(r"(?m)^ +([0-9a-f]+): +\t(.*)$", listing)
    }
    symbols = {name: int(at, 16) for at, name in re.findall(r"(?m)^([0-9a-f]+) <(.*)>:$", listing)}
    return instructions, symbols


def trace_calls(
    binary: Path, target: str, entry: int, chunk_frames: int, options: Sequence[str] = ()
) -> list[list[int]]:
    """The addresses that each call of `entry` executes, over one second of audio."""
    log = binary.with_name("trace.log")
    command = [_tool(_QEMU[target], "qemu-user"), "-d", "exec,nochain", "-D", str(log), str(binary)]
    subprocess.run(
        [*command, *options, str(RATE), str(CHANNELS), str(chunk_frames)],
        input=seconds_of_audio(RATE, CHANNELS)[0].tobytes(),
        env=os.environ | {"QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1"},  # old and new name
        capture_output=True,
        check=True,
    )
    calls: list[list[int]] = []
    inside = False
    with log.open() as lines:
        for line in lines:  # Trace 0: host address [flags/address/flags/flags] symbol
            address = int(line.split("/")[1], 16)
            if address == entry:
                calls.append([])
            inside = address == entry or (inside and not line.endswith(_CALLERS))
            if inside:
                calls[-1].append(address)
    return calls


def replay(traces: Sequence[Sequence[int]], instructions: dict[int, str], core: str) -> list[int]:
    """llvm-mca's cycles for each run of addresses, each from an empty pipeline."""
    regions = ("\n".join(instructions[address] for address in trace) for trace in traces)
    command = [_tool("llvm-mca", "llvm-19"), "-mtriple=aarch64", f"-mcpu={core}", "-iterations=1"]
    report = subprocess.run(
        [*command, "-all-views=false", "-summary-view"],
        input="".join(f"# LLVM-MCA-BEGIN\n{region}\n# LLVM-MCA-END\n" for region in regions),
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    return list(map(int, re.findall(r"Total Cycles: +(\d+)", report)))


def modelled_cycles(trace: list[int], instructions: dict[int, str], core: str) -> int:
    """Replays each distinct stretch between taken branches once, behind what ran before it.

    An in-order core forgets the past within a few dozen instructions, so this gives the figure of
    a whole replay in a small part of its time.
    """
    cuts = [0, *(at for at in range(1, len(trace)) if trace[at] != trace[at - 1] + 4), len(trace)]
    stretches = Counter(
        (tuple(trace[max(start - _CONTEXT, 0) : start]), tuple(trace[start:end]))
        for start, end in pairwise(cuts)
    )
    with_past = replay([past + stretch for past, stretch in stretches], instructions, core)
    pasts = [0, *replay([past for past, _ in stretches if past], instructions, core)]
    return sum(n * (a - b) for n, a, b in zip(stretches.values(), with_past, pasts, strict=True))


def cost_on(target: str, model: str) -> Iterator[dict[str, Any]]:
    is_tagger = load(model).task == "tags"
    with tempfile.TemporaryDirectory() as folder:
        genre, tagger = ("default", model) if is_tagger else (model, None)
        bundle.build(genre, tagger, target, Path(folder))
        binary = Path(folder) / "edge-listen"
        instructions, symbols = disassemble(binary)
        trace_of = partial(trace_calls, binary, target)
        if is_tagger:
            traces = {"edge_tag, once a second": trace_of(symbols["edge_tag"], RATE, ["--tags"])[0]}
        else:
            whole, chunked = (trace_of(symbols["edge_push"], size) for size in (RATE, RATE // 100))
            traces = {
                "a second in one call": whole[0],
                "the worst 10 ms call": max(chunked, key=len),
            }
    for work, trace in traces.items():
        cycles = {
            f"modelled_{core.replace('-', '_')}_cycles": modelled_cycles(trace, instructions, core)
            for core in _CORES.get(target, ())
        }
        yield {"model": model, "target": target, "work": work, "instructions": len(trace), **cycles}
