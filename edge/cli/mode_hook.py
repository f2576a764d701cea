"""Runs a user's program for each new mode, in order, without holding up the audio."""

from __future__ import annotations

import os
import queue
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator

from edge.errors import EdgeError
from edge.results import Decision
from edge.system.messages import warn

TIMEOUT_SECONDS = 30  # or one run that hangs would block all later ones


class ModeHook:
    def __init__(self, command: str) -> None:
        try:
            self._words = shlex.split(command)
        except ValueError as error:
            raise EdgeError(f"--on-change: {error}") from error
        if not self._words or ("{mode}" not in self._words[0] and not shutil.which(self._words[0])):
            raise EdgeError(f"--on-change: no program to run in {command!r}")
        if "{mode}" not in command:
            self._words.append("{mode}")

    def _run(self, change: Decision) -> None:
        try:
            subprocess.run(
                [word.replace("{mode}", change.mode) for word in self._words],
                env=os.environ | {"EDGE_MODE": change.mode, "EDGE_TIME": str(change.end)},
                stdin=subprocess.DEVNULL,  # it must not eat the audio, nor mix into the output
                stdout=sys.stderr,
                timeout=TIMEOUT_SECONDS,
                check=True,
            )
        except (OSError, subprocess.SubprocessError) as error:
            warn(f"--on-change: {error}")

    def following(self, decisions: Iterable[Decision]) -> Iterator[Decision]:
        """Pass the decisions on. The first sound counts as a change; the end waits for the last."""
        changes: queue.SimpleQueue[Decision | None] = queue.SimpleQueue()

        def work() -> None:
            while (change := changes.get()) is not None:
                self._run(change)

        worker = threading.Thread(target=work, daemon=True)
        worker.start()
        mode = None
        for decision in decisions:
            if decision.label != "silence" and decision.mode != mode:
                mode = decision.mode
                changes.put(decision)
            yield decision
        changes.put(None)
        worker.join()
