"""Caches and checkpoints: stale or damaged ones are made again."""

import shutil

import numpy as np
import pytest
import torch
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

from train.data import cache
from train.data.cache import Cache
from train.fitting import checkpoints

ARRAYS = [np.arange(300, dtype=np.float32), np.eye(3, dtype=np.uint16)]
DAMAGE = st.tuples(st.floats(0, 0.999), st.integers(0, 255))


def damage(path, place, flip):
    """Flip bits in a byte, or with none to flip, cut the file off there."""
    data = bytearray(path.read_bytes())
    at = int(place * len(data))
    data[at] ^= flip
    path.write_bytes(data if flip else data[:at])


@pytest.mark.parametrize("arrays", [ARRAYS, []])
def test_an_entry_is_made_once(tmp_path, arrays):
    made, stored = [], Cache.of(tmp_path, "train.data.features")
    for key in ("a", ("b", 1), "a"):
        np.testing.assert_equal(stored.get(key, lambda k=key: made.append(k) or arrays), arrays)
    assert made == ["a", ("b", 1)]


@given(DAMAGE | st.tuples(st.floats(0, 0.999), st.just(0)))
def test_a_damaged_entry_is_made_again(tmp_path_factory, harm):
    stored = Cache(tmp_path_factory.mktemp("cache"))
    stored.store("a", ARRAYS)
    damage(stored.path("a"), *harm)
    np.testing.assert_equal(stored.get("a", lambda: ARRAYS), ARRAYS)
    np.testing.assert_equal(stored.load("a"), ARRAYS)


@pytest.mark.parametrize(
    ("edited", "matters"),
    [
        ("train/data/features.py", True),
        ("edge/media/decode.py", True),
        ("edge/kernels/spectrum.py", True),
        ("train/studies/figures.py", False),
    ],
)
def test_the_key_follows_the_code_that_makes_the_entries(tmp_path, monkeypatch, edited, matters):
    before = cache.code_key("train.data.features")
    for package in ("edge", "export", "train"):
        ignored = shutil.ignore_patterns("__pycache__", "*.edge")
        shutil.copytree(ROOT / package, tmp_path / package, ignore=ignored)
    with (tmp_path / edited).open("a") as file:
        file.write("CHANGED = True\n")
    monkeypatch.setattr(cache, "_ROOT", tmp_path)
    assert (cache.code_key.__wrapped__("train.data.features") != before) == matters


@given(DAMAGE | st.tuples(st.floats(0, 0.999), st.just(0)))
def test_a_damaged_checkpoint_is_passed_over_or_harmless(tmp_path_factory, harm):
    path = tmp_path_factory.mktemp("checkpoint") / "a.pt"
    saved, fresh = torch.nn.Linear(30, 30), torch.nn.Linear(30, 30)
    initial = fresh.weight.detach().clone()
    checkpoints.save(path, {"network": saved}, 7)
    damage(path, *harm)
    progress = checkpoints.restore(path, {"network": fresh})
    assert torch.equal(fresh.weight, {7: saved.weight, None: initial}[progress])
