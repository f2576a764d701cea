"""Saving a fit's parts as it goes, so that the same command resumes it."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from edge.system.files import replacing
from edge.system.messages import warn
from train.data.cache import Cache

_DIGEST_BYTES = hashlib.sha256().digest_size


def path_for(root: Path, module: str, network: nn.Module, *run: object) -> Path:
    """Named by all that decides a run, so that only the very same run resumes from it.

    That is the code of `module`, the starting weights, and `run`: its recipe and data.
    """
    weights = hashlib.sha256()
    for parameter in network.parameters():
        weights.update(parameter.detach().numpy().tobytes())
    return Cache.of(root, module).path((weights.digest(), repr(network), run), ".pt")


def save(path: Path, parts: Mapping[str, Any], progress: Any) -> None:
    """`parts` are modules and optimisers; `progress` is plain numbers."""
    states = {name: part.state_dict() for name, part in parts.items()}
    torch.save(states | {"progress": progress}, buffer := io.BytesIO())
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:  # with a checksum, as torch verifies none
        partial.write_bytes(hashlib.sha256(buffer.getvalue()).digest() + buffer.getvalue())


def restore(path: Path, parts: Mapping[str, Any]) -> Any:
    """Load the parts and return the progress, or None if no whole checkpoint is there."""
    if not path.exists():
        return None
    stored = path.read_bytes()
    if hashlib.sha256(data := stored[_DIGEST_BYTES:]).digest() != stored[:_DIGEST_BYTES]:
        warn(f"{path}: the checkpoint is damaged, so training starts again", "edge-train")
        return None
    saved = torch.load(io.BytesIO(data), weights_only=True)
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    return saved["progress"]
