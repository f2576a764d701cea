"""How far each model's int8 results are from those of its float network."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from bench.measure.models import Setup
from bench.measure.timing import RATE, Row
from edge.model import Model
from edge.modelfile.reading import engine_of, read_description
from export.parity import Parity, float_reference
from export.probe import probe_samples


def parity(setup: Setup) -> Iterator[Row]:
    """An exported file holds no float network to compare with."""
    if setup.tagger is None and engine_of(setup.name) == "native":
        found = Parity.between(_probed(setup.model), _float_results(setup.name))
        yield setup.row | asdict(found)


def _probed(model: Model) -> list[Any]:
    return model.stream(RATE).push(probe_samples())


@functools.cache
def _float_results(name: str) -> list[Any]:
    return _probed(float_reference(read_description(name)))
