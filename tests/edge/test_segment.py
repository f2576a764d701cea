"""`edge segment` and `edge.segment`."""

import csv
import io
import itertools

import matplotlib.image
import numpy as np
import pytest
from helpers import RATE, at_rate, int16, rows, run, seconds, stereo, write_media
from hypothesis import given
from hypothesis import strategies as st
from praatio import textgrid

import edge
from edge.cli.main import main
from edge.segmenting import paths

LABELS = ["speech", "music", "silence", "effect", "speech"]
TIMES = [0, 6.37, 12.9, 15.2, 20.81, 27.61]


@pytest.fixture(scope="module")
def programme(clip):
    """The last speech lies over music."""
    lengths = np.diff(TIMES)
    parts = [seconds(clip, at, at + n) for at, n in zip((0, 8, 0, 17, 24), lengths, strict=True)]
    return np.concatenate([part * (at != 2) for at, part in enumerate(parts)])


@pytest.fixture(scope="module")
def path(programme, tmp_path_factory):
    return write_media(tmp_path_factory.mktemp("segment") / "show.flac", stereo(programme), "flac")


def assert_near(found, expected, tolerance=0.3):
    assert [span.label for span in found] == [label for *_, label in expected]
    times = [[span.start, span.end] for span in found]
    np.testing.assert_allclose(times, [span[:2] for span in expected], atol=tolerance)


@given(st.integers(0, 999), st.integers(1, 7), st.integers(1, 8), st.floats(0, 2))
def test_the_path_is_the_best_of_all_that_are_allowed(seed, count, least, penalty):
    scores = np.random.default_rng(seed).normal(size=(count, 3))

    def worth(states):
        runs = [len(list(run)) for _, run in itertools.groupby(states)]
        total = scores[range(count), states].sum() - penalty * (len(runs) - 1)
        return total if min(runs) >= min(least, count) else -np.inf

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paths, "_ROWS_AT_A_TIME", 3)
        runs = paths.best_runs(scores, penalty, least)
    starts, states = zip(*runs, strict=True)
    found = np.repeat(states, np.diff([*starts, count]))
    assert worth(found) == pytest.approx(max(map(worth, itertools.product(range(3), repeat=count))))
    assert all(a != b for a, b in itertools.pairwise(states))


@pytest.mark.parametrize("engine", ["native", "onnx"])
def test_segments_run_end_to_end_and_change_where_the_sound_does(path, engine):
    found = edge.segment(path, model=edge.load(engine=engine))
    assert_near(found, list(zip(TIMES, TIMES[1:], LABELS, strict=False)))
    assert [span.start for span in found] + [TIMES[-1]] == [0] + [span.end for span in found]
    assert (
        np.median([abs(span.end - time) for span, time in zip(found, TIMES[1:], strict=True)])
        < 0.05
    )


@pytest.mark.parametrize("rate", [8_000, 22_050, 44_101])
def test_an_array_at_any_rate_stays_in_time_across_blocks(programme, rate):
    found = edge.segment(int16(at_rate(np.tile(programme[: -RATE * 68 // 10], 5), rate)), rate)
    expected = [
        (lap * TIMES[4] + TIMES[at], lap * TIMES[4] + TIMES[at + 1], LABELS[at])
        for lap in range(5)
        for at in range(4)
    ]
    assert_near(found, expected, 0.5)


@pytest.mark.parametrize("least", [0, 2.5, 6.4, 14, 1e9])
def test_no_segment_is_shorter_than_asked(path, least):
    found = edge.segment(path, min_seconds=least)
    assert min(end - start for start, end, _ in found) >= min(least, TIMES[-1]) - 0.002
    assert (found[0].start, found[-1].end) == (0, TIMES[-1])


def test_a_pause_is_part_of_speech_and_a_short_sound_is_never_silence(clip):
    def labels(*parts):
        return [span.label for span in edge.segment(np.concatenate(parts), RATE)]

    talk, quiet = seconds(clip, 1.1, 3.3), np.zeros(4 * RATE, np.float32)
    assert labels(talk, quiet[:RATE], talk) == ["speech"]
    assert [label == "silence" for label in labels(quiet, talk[: RATE // 2], quiet)] == [1, 0, 1]


@pytest.mark.parametrize(("length", "count"), [(0, 0), (0.3, 0), (0.5, 1), (1, 1), (1.3, 1)])
def test_half_a_second_is_the_least_that_is_judged(clip, length, count):
    found = edge.segment(seconds(clip, 9, 9 + length), RATE)
    assert [(span.start, span.end) for span in found] == [(0, length)] * count


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (np.zeros(RATE), {}, "needs its sample_rate"),
        (np.zeros((2, RATE)), {"sample_rate": RATE}, "transpose"),
        (np.full(RATE, np.nan), {"sample_rate": RATE}, "NaN"),
        ("missing.wav", {}, "missing.wav: No such file"),
        ("missing.wav", {"model": "tagger"}, "it is a tagger"),
        ("missing.wav", {"min_seconds": float("nan")}, "0 or more"),
    ],
)
def test_bad_arguments_name_their_cause(source, options, cause):
    with pytest.raises(edge.EdgeError, match=cause):
        edge.segment(source, **options)


@pytest.fixture
def segment(capfd, path):
    def segment(*words):
        status, out, errors = run(main, capfd, "segment", path, *words)
        assert (status, errors) == (0, [])
        return out

    return segment


def test_each_format_holds_what_the_call_returns(segment, path):
    found = edge.segment(path)
    assert rows(segment("--format=jsonl")) == [span.as_dict() for span in found]
    table = list(csv.reader(io.StringIO(segment("--format=csv"))))[1:]
    assert [edge.Segment(float(a), float(b), label) for _, a, b, label in table] == found
    _, *lines, summary = segment().splitlines()
    assert [line.split()[-1] for line in lines] == LABELS
    assert summary.startswith("28 s: speech 4")


def test_speech_and_music_overlap_with_a_tier_each(segment, path, tmp_path):
    segment("--overlap", "--format=textgrid", "-o", out := tmp_path / "a.TextGrid")
    grid = textgrid.openTextgrid(out, includeEmptyIntervals=False)
    spans = edge.segment(path, overlap=True)
    for name, first in (("speech", TIMES[:2]), ("music", TIMES[1:3])):
        found = [edge.Segment(*entry) for entry in grid.getTier(name).entries]
        assert found == [span for span in spans if span.label == name]
        assert_near(found, [(*first, name), (*TIMES[4:], name)], 0.5)


def test_shares_count_speech_over_music_too(segment, path):
    row, again = rows(segment(path, "--shares", "--format=jsonl"))
    lengths = 100 * np.diff(TIMES) / TIMES[-1]
    expected = dict(zip(LABELS, lengths, strict=True)) | {"speech_over_music": lengths[4]}
    expected["speech"] += lengths[0]
    assert row == again
    assert (row.pop("file"), row.pop("seconds")) == (str(path), TIMES[-1])
    assert row == pytest.approx(expected, abs=2)
    (table,) = csv.DictReader(io.StringIO(segment("--shares", "--format=csv")))
    assert {name: float(table[name]) for name in row} == row


def test_the_plot_shows_the_segments(segment, tmp_path):
    segment("--plot", picture := tmp_path / "plot.png")
    row = np.rint(matplotlib.image.imread(picture)[455, :, :3] * 255)
    music, effect = ((row == colour).all(axis=1).sum() for colour in ((230, 159, 0), (0, 158, 115)))
    assert music / effect == pytest.approx(np.diff(TIMES)[1] / np.diff(TIMES)[3], rel=0.1)
