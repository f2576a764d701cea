"""Saving a fit's parts as it goes, so that the same command resumes it."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from edge.system.files import replacing
from train.data.feature_cache import Tape
from train.fitting.networks import Classifier


def path_for(tapes: Sequence[Tape], classifier: Classifier, recipe: object, cache: Path) -> Path:
    """Named by all that decides the run, so that only the very same run resumes from it."""
    key = hashlib.sha256(ascii((recipe, classifier.architecture)).encode())
    for tape in tapes:
        key.update(ascii([clip.label for clip in tape.clips]).encode())
        key.update(tape.cumulative_chances.tobytes() + tape.energies[::101].tobytes())
    for parameter in classifier.parameters():
        key.update(parameter.detach().numpy().tobytes())
    return cache / f"checkpoint-{key.hexdigest()[:20]}.pt"


def save(path: Path, parts: Mapping[str, Any], progress: Any) -> None:
    """`parts` are modules and optimisers; `progress` is plain numbers."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        states = {name: part.state_dict() for name, part in parts.items()}
        torch.save(states | {"progress": progress}, partial)


def restore(path: Path, parts: Mapping[str, Any]) -> Any:
    """Load the parts and return the progress, or None if nothing was saved."""
    if not path.exists():
        return None
    saved = torch.load(path, weights_only=True)
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    return saved["progress"]
