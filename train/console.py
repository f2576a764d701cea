"""Where progress goes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import track

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


Item = TypeVar("Item")


def progress(items: Sequence[Item], name: str, refresh: bool = True) -> Iterable[Item]:
    """A bar that only a terminal gets. Without `refresh`, no thread draws it between items."""
    hidden = not console.is_terminal
    return track(items, name, auto_refresh=refresh, console=console, transient=True, disable=hidden)
