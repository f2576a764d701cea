"""Where compiled kernels and training features are kept."""

from __future__ import annotations

from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return user_cache_path("edge-audio", appauthor=False)
