"""Runs a user's program for each event, in order, without holding up the audio."""

from __future__ import annotations

import os
import queue
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from edge.errors import EdgeError
from edge.system.messages import warn

TIMEOUT_SECONDS = 30  # or one run that hangs would block all later ones
_TIDYING_SECONDS = 1  # between asking a run to end and ending it


def _end(process: subprocess.Popen[bytes]) -> None:
    """With all that it started, such as the commands of a script."""
    try:
        with suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(_TIDYING_SECONDS)
    finally:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()


class Hook:
    """A context, whose end waits for the last run. A stop ends the run and drops those waiting."""

    def __init__(self, option: str, command: str, subject: str) -> None:
        """The value of each event replaces `{subject}` in the command, or else comes last."""
        self._option, self._subject, self._slot = option, subject, f"{{{subject}}}"
        try:
            self._words = words = shlex.split(command)
        except ValueError as error:
            raise EdgeError(f"{option}: {error}") from error
        if not words or (self._slot not in words[0] and not shutil.which(words[0])):
            raise EdgeError(f"{option}: no program to run in {command!r}")
        if self._slot not in command:
            words.append(self._slot)
        self._events: queue.SimpleQueue[dict[str, str] | None] = queue.SimpleQueue()
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._starting = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._is_stopped = False

    def fire(self, value: str, **facts: float) -> None:
        """The value and the facts also reach the program as EDGE_ variables."""
        self._events.put({self._subject: value} | {name: str(x) for name, x in facts.items()})

    def _run(self, event: dict[str, str]) -> None:
        with self._starting:
            if self._is_stopped:
                return
            self._process = process = subprocess.Popen(
                [word.replace(self._slot, event[self._subject]) for word in self._words],
                env=os.environ | {f"EDGE_{name.upper()}": text for name, text in event.items()},
                stdin=subprocess.DEVNULL,  # it must not eat the audio, nor mix into the output
                stdout=sys.stderr,
                start_new_session=True,
            )
        try:
            status = process.wait(TIMEOUT_SECONDS)
            problem = f"ended with status {status}" if status else ""
        except subprocess.TimeoutExpired:
            _end(process)
            problem = f"was ended after {TIMEOUT_SECONDS} s"
        self._process = None
        if problem and not self._is_stopped:
            warn(f"{self._option}: {self._words[0]} {problem}")

    def _work(self) -> None:
        while (event := self._events.get()) is not None:
            try:
                self._run(event)
            except OSError as error:
                warn(f"{self._option}: {error}")

    def __enter__(self) -> Hook:
        self._worker.start()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            self._events.put(None)
            if not isinstance(error, KeyboardInterrupt):
                self._worker.join()
        finally:
            with self._starting:
                self._is_stopped = True
            if process := self._process:
                _end(process)
