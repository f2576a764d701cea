"""edge-ladspa.so under a small host, on every target."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from bundles import HOST, TRIPLES, emulator, on_targets
from helpers import RATE, need, output, seconds, spawn

import edge

HEADER = Path("/usr/include/ladspa.h")


@pytest.fixture
def host(bundle, target, tmp_path):
    need(HEADER.exists(), "ladspa-sdk")
    shutil.copy(HEADER, tmp_path)
    source, program = Path(__file__).with_name("plugin_host.c"), tmp_path / "host"
    output(f"{TRIPLES[target]}-gcc", f"-I{tmp_path}", source, "-o", program)

    def play(pcm, strength=1, bypass=0, mode=0, rate=RATE):
        words = (bundle / "edge-ladspa.so", int(pcm.shape[1] == 6), rate, strength, bypass, mode)
        done = spawn(*emulator(target), program, *words, input=pcm.tobytes())
        if done.returncode:
            return done.returncode, done.stderr
        return np.frombuffer(done.stdout, np.float32).reshape(pcm.shape), done.stderr

    return play


@pytest.fixture(scope="module")
def music(clip):
    return np.float32(np.column_stack([seconds(clip, 9, 11), seconds(clip, 12, 14)]))


@on_targets()
def test_5_1_is_python_s_equaliser_and_nothing_else_is_exported(host, bundle, target, clip):
    pcm = np.float32(np.outer(seconds(clip, 1, 3), [0.1, 0.2, 1, 0.3, 0.05, 0.15]))
    found, told = host(pcm)
    assert told == b"1 64"
    np.testing.assert_allclose(found, edge.Equalizer(RATE, 6).process(pcm), atol=2e-3)
    assert np.abs(found[64:] - pcm[:-64]).max() > 0.05
    listing = output(f"{TRIPLES[target]}-nm", "-Dj", "--defined-only", bundle / "edge-ladspa.so")
    assert listing == b"ladspa_descriptor\n"


@on_targets(HOST)
def test_the_controls_act_and_stay_in_range(host, music):
    for given, settings in (
        ((0.5, 0, 0), {"strength": 0.5}),
        ((1, 1, 0), {"bypass": True}),
        ((1, 0, 1), {"fixed_mode": "speech"}),
        ((9, -1, 7), {"fixed_mode": "effect"}),
        (("nan", "nan", "nan"), {"strength": 0}),
    ):
        equalizer = edge.Equalizer(RATE, 2)
        for name, value in settings.items():
            setattr(equalizer, name, value)
        found, told = host(music, *given)
        np.testing.assert_allclose(found, equalizer.process(music), atol=1e-4)
        assert told == b"2 64"
    assert host(0 * music)[1] == b"0 64"


@on_targets(HOST)
def test_samples_that_are_not_audio_count_as_zeros_and_a_bad_rate_is_refused(host, music):
    broken, mended, places = music.copy(), music.copy(), ([10, 70_000, 70_001], [0, 1, 0])
    broken[places], mended[places] = [np.nan, np.inf, 1e9], 0
    np.testing.assert_array_equal(host(broken)[0], host(mended)[0])
    assert host(music, rate=4_000) == (3, b"")
