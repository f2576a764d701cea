"""The instructions that calls into a static program execute under qemu, and their modelled cycles.

qemu logs each block of instructions that it runs, and llvm-mca replays them on its model of an
in-order core. That assumes perfect caches and branch prediction, so cycles are never measured.
"""

from __future__ import annotations

import re
import shutil
import subprocess
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from edge.errors import EdgeError, require

Block = tuple[int, ...]  # the addresses of instructions that run one after another
Call = list[Block]
_CONTEXT = 48  # instructions
# A block's listing comes before its first run. A run is: Trace 0: host [flags/address/...] symbol
_LOG_ENTRY = re.compile(
    rb"^IN:.*\n((?:0x.*\n)*)|^Trace \d+: \S+ \[\w+/(\w+)/\S+ (main$)?", re.MULTILINE
)


def tool(name: str, package: str) -> str:
    """LLVM's tools carry their version in their name on Debian."""
    found = shutil.which(f"{name}-19") or shutil.which(name)
    if found is None:
        raise EdgeError(f"{name} is missing: install {package}")
    return found


class Program:
    """A static program whose `main` makes the calls that are traced."""

    def __init__(self, path: Path, emulator: str) -> None:
        self._path, self._emulator = path, tool(emulator, "qemu-user")
        command = [
            tool("llvm-objdump", "llvm-19"),
            "--disassemble",
            "--no-show-raw-insn",
            str(path),
        ]
        listing = subprocess.check_output(command, text=True)
        self.instructions = {
            int(address, 16): re.sub(r"0x[0-9a-f]+ <.*>", ".", text.split("//")[0]).strip()
            for address, text in re.findall(r"(?m)^ +([0-9a-f]+): +\t(.*)$", listing)
        }
        self._addresses = sorted(self.instructions)
        labels = re.findall(r"(?m)^([0-9a-f]+) <(.*)>:$", listing)
        self.symbols = {name: int(address, 16) for address, name in labels}

    def _block(self, listing: bytes) -> Block:
        lines = listing.splitlines()
        require(bool(lines) and b" " in lines[0].strip(), "this qemu cannot list instructions")
        first, last = (int(line.split(b":")[0], 16) for line in (lines[0], lines[-1]))
        known = self._addresses
        return tuple(known[bisect_left(known, first) : bisect_right(known, last)])

    def trace(self, function: str, *words: object, given: bytes) -> tuple[list[Call], bytes]:
        """Run it with `given` as its input, for each call of `function` and for its output."""
        log, entry = self._path.with_suffix(".log"), self.symbols[function]
        command = [self._emulator, "-d", "in_asm,exec,nochain", "-D", str(log), str(self._path)]
        output = subprocess.check_output([*command, *map(str, words)], input=given)
        blocks: dict[int, Block] = {}
        calls: list[Call] = []
        inside = False
        for match in _LOG_ENTRY.finditer(log.read_bytes()):
            listing, address, in_main = match.groups()
            if address is None:
                if block := self._block(listing):
                    blocks[block[0]] = block
                continue
            start = int(address, 16)
            if start == entry:
                calls.append([])
            if inside := start == entry or (inside and not in_main):
                calls[-1].append(blocks[start])
        return calls, output

    def replay(self, runs: Sequence[Block], core: str) -> list[int]:
        """llvm-mca's cycles for each run of addresses, each from an empty pipeline."""
        regions = ("\n".join(self.instructions[address] for address in run) for run in runs)
        command = [tool("llvm-mca", "llvm-19"), "-mtriple=aarch64", f"-mcpu={core}"]
        report = subprocess.check_output(
            [*command, "-iterations=1", "-all-views=false", "-summary-view"],
            input="".join(f"# LLVM-MCA-BEGIN\n{region}\n# LLVM-MCA-END\n" for region in regions),
            stderr=subprocess.DEVNULL,
            text=True,
        )
        return list(map(int, re.findall(r"Total Cycles: +(\d+)", report)))

    def cycles(self, calls: Sequence[Call], core: str) -> list[int]:
        """Each call's. Every distinct stretch is replayed once, behind what ran before it.

        An in-order core forgets the past within a few dozen instructions, so this gives the figure
        of a whole replay in a small part of its time.
        """
        counts = [Counter(_stretches(call)) for call in calls]
        stretches = set().union(*counts)
        runs = list({run for past, now in stretches for run in (past, past + now) if run})
        cost = {(): 0} | dict(zip(runs, self.replay(runs, core), strict=True))
        return [
            sum(times * (cost[past + now] - cost[past]) for (past, now), times in count.items())
            for count in counts
        ]


def _stretches(call: Call) -> list[tuple[Block, Block]]:
    """Cut at each taken branch: the instructions that ran last, and those up to the next."""
    found: list[tuple[Block, Block]] = []
    past: Block = ()
    now = call[0]
    for block in call[1:]:
        if block[0] == now[-1] + 4:
            now += block
        else:
            found.append((past, now))
            past, now = (past + now)[-_CONTEXT:], block
    return [*found, (past, now)]
