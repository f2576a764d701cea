"""One-line messages on standard error."""

from __future__ import annotations

import sys
import unicodedata


def printable(text: object) -> str:
    """One line with no control characters, whatever a file is called."""
    return "".join(
        c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1]
        for c in str(text)
    )


def warn(problem: object, program: str = "edge") -> None:
    print(f"{program}: {printable(problem)}", file=sys.stderr)
