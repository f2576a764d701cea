"""`make bench`: timings to compare between commits, with pytest-benchmark's --benchmark-compare."""

import pytest

import edge
from bench import peers
from bench.latency import INPUTS
from bench.timing import seconds_of_audio
from edge.decode import classify_file
from export.probe import DEMO_CLIP


@pytest.mark.parametrize("engine", ["native", "tflite", "onnx"])
@pytest.mark.parametrize("model", ["default", "paper"])
def test_push_by_engine(benchmark, model, engine):
    stream = edge.load(model, engine).stream(48_000, 2)
    assert len(benchmark(stream.push, seconds_of_audio(48_000, 2)[0])) == 1


@pytest.mark.parametrize("name", INPUTS)
def test_push_by_input(benchmark, name):
    rate, channels, dtype = INPUTS[name]
    stream = edge.load().stream(rate, channels)
    assert len(benchmark(stream.push, seconds_of_audio(rate, channels, dtype)[0])) == 1


@pytest.mark.parametrize("peer", ["edge-audio", "librosa", "NumPy and scipy.fft"])
def test_paper_against_peers(benchmark, peer):
    jobs = peers.paper_peers() | {"edge-audio": edge.load("paper").stream(peers.PAPER_RATE).push}
    assert len(benchmark(jobs[peer], seconds_of_audio(peers.PAPER_RATE, 1)[0])) > 0


def test_new_stream(benchmark):
    assert benchmark(edge.load().stream, 48_000, 2).frame_bytes == 4


def test_equalizer(benchmark):
    second = seconds_of_audio(48_000, 2)[0]
    assert benchmark(edge.Equalizer(48_000, 2).process, second).shape == second.shape


def test_whole_file(benchmark):
    assert len(benchmark(classify_file, edge.load(), DEMO_CLIP)) == 34
