"""Ends a command on Ctrl-C, `kill` or a closed terminal, after its partial files are removed.

The signal raises wherever the program is, and a library may swallow that: PyAV does while it builds
an error of its own. So the stop is also remembered, and raised again at safe points.
"""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_received: list[int] = []


def raise_if_stopped() -> None:
    if _received:
        raise KeyboardInterrupt(_received[0])


def _stop(number: int, _frame: object) -> None:
    _received.append(number)
    raise_if_stopped()


@contextmanager
def stoppable() -> Iterator[None]:
    """After a signal that is not ignored, the block ends in `KeyboardInterrupt(its number)`."""
    heeded = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, _stop) for number in heeded}
    report = sys.unraisablehook  # which would print a stop that was raised inside a callback
    sys.unraisablehook = lambda lost: None if _received else report(lost)
    try:
        yield
    finally:
        sys.unraisablehook = report
        for number, handler in before.items():
            signal.signal(number, handler)
        try:
            raise_if_stopped()
        finally:
            _received.clear()
