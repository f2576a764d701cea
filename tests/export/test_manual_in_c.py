"""The C programs of docs/firmware.md, compiled as they are printed."""

import numpy as np
import pytest
from bundles import HOST, manual_code, on_targets
from helpers import RATE, decide, int16, output, seconds, spawn, stereo

import edge

PROCESSOR, MENU, PARTS = manual_code("firmware.md", "c")
LATENCY = edge.Equalizer.latency_frames


@pytest.fixture(scope="module")
def pcm(clip):
    return stereo(int16(np.concatenate([np.zeros(2 * RATE), seconds(clip, 9, 12.5) / 2])))


def play(source, pcm, bundle, folder):
    (folder / "main.c").write_text(source)
    flags = ("-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{bundle}")
    output("gcc", *flags, folder / "main.c", bundle / "libedge.a", "-o", folder / "main")
    done = spawn(folder / "main", input=pcm.tobytes())
    assert done.returncode == 0
    out = np.frombuffer(done.stdout, np.int16).reshape(pcm.shape)
    flat = 3 * RATE - 480  # until the first second with sound has been heard
    np.testing.assert_array_equal(out[LATENCY:flat], pcm[: flat - LATENCY])
    assert np.abs(out[-RATE:] - pcm[-RATE - LATENCY : -LATENCY]).max() > 300
    return out, [line.split() for line in done.stderr.decode().splitlines()]


@on_targets(HOST)
def test_the_processor_s_example_does_what_python_does(model, tagger, pcm, bundle, tmp_path):
    out, lines = play(f"{PROCESSOR}void menu(void *processor) {{\n{MENU}}}", pcm, bundle, tmp_path)
    np.testing.assert_allclose(out, edge.Equalizer(RATE, 2).process(pcm), atol=2)
    assert lines == [[d.label, *d.tags] for d in decide(model, pcm[: 5 * RATE], tagger=tagger)]


@on_targets(HOST)
def test_the_example_of_the_parts_is_flat_until_the_first_sound(pcm, bundle, tmp_path):
    assert play(PARTS, pcm, bundle, tmp_path)[1] == [["silence"]] * 2 + [["music"]] * 3
