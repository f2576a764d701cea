"""`make bench`: timings to compare between commits, with pytest-benchmark's --benchmark-compare."""

import numpy as np
import pytest

import edge
from bench.measure.timing import seconds_of_audio
from edge.media.running import classify_file
from export.pipeline import export
from export.probe import DEMO_CLIP
from train.data.clips import Clip
from train.data.features import RATE, Extractor, first_piece
from train.fitting.architectures import DEFAULT


@pytest.mark.parametrize("model", ["default", "tagger"])
def test_load(benchmark, model):
    assert benchmark(edge.load, model).name == model


def test_new_stream(benchmark):
    assert benchmark(edge.load().stream, 48_000, 2).frame_bytes == 4


@pytest.mark.parametrize("chunks", [1, 100])
def test_equalizer(benchmark, chunks):
    process, parts = edge.Equalizer(48_000, 2).process, np.split(seconds_of_audio()[0], chunks)
    assert benchmark(lambda: [process(part) for part in parts])[0].shape == parts[0].shape


def test_whole_file(benchmark):
    assert len(benchmark(classify_file, edge.load(), DEMO_CLIP)) == 34


def test_training_features_of_30_seconds(benchmark):
    samples = first_piece(Clip(DEMO_CLIP, "", ""), RATE, 30)
    assert benchmark(Extractor(DEFAULT.front_end).band_energies, samples).shape == (1_499, 80)


def test_export(benchmark, tmp_path):
    benchmark.pedantic(export, ("default", tmp_path, True), rounds=3)
    assert len(list(tmp_path.iterdir())) == 2
