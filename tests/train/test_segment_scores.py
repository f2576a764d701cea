import json

import pytest
from helpers import run, seconds, write_media

from edge import Segment
from train.cli import main
from train.evaluation.genre import Second
from train.evaluation.segments import segment_figures

LABELS = ["speech"] * 4 + ["music"] * 4 + ["effect"] * 4


def test_the_figures_of_a_known_case():
    truth = [
        Second(at, label, label, label == "music", at != 11) for at, label in enumerate(LABELS)
    ]
    found = [
        Segment(0, 3.9, "speech"),  # the true changes are at 3.75 and 7.75 once it is cut
        Segment(3.9, 6.9, "music"),
        Segment(6.9, 11, "effect"),
        Segment(11, 11.75, "silence"),
    ]
    figures = segment_figures(truth, found, [Segment(3, 7.5, "music")], cut=0.25)
    assert list(figures.values()) == pytest.approx([100 * 2.75 / 3, 100 * 8 / 9, 0.5, 1.5])


def test_evaluate_scores_the_segments_of_a_programme(clip, tmp_path, capfd):
    write_media(tmp_path / "show.wav", seconds(clip, 8, 24))
    table = "".join(f"{at},{'music' if at < 8 else 'effect'}\n" for at in range(16))
    (tmp_path / "show.csv").write_text("second,label\n" + table)
    (figures,) = json.loads(run(main, capfd, "evaluate", tmp_path, "--json", "-")[1])
    assert figures["segments_balanced_accuracy"] == 100
    assert figures["segments_median_boundary_error_seconds"] < 0.1
    assert figures["segments_changes_for_each_true_one"] == 1
