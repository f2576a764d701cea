"""What `edge-train evaluate` selects and counts, and what it may write."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import run, seconds, write_media
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from edge.modelfile.reading import locate, read_description
from export.package import save_model
from train.cli import main
from train.evaluation.events import count_events
from train.evaluation.thresholds import best_threshold


@pytest.fixture
def evaluate(tmp_path, clip, capfd, monkeypatch):
    """In a folder with four seconds each of speech and music, and their table."""
    monkeypatch.chdir(tmp_path)
    write_media("a.wav", seconds(clip, 0, 4))
    write_media("b.wav", seconds(clip, 8, 12))
    shutil.copy("b.wav", "c.wav")
    rows = ["a.wav,speech,test,open", "b.wav,music,test,noncommercial", "c.wav,music,train,open"]
    (tmp_path / "l.csv").write_text("\n".join(["file,label,split,use", *rows]))

    def call(*words):
        status, out, errors = run(main, capfd, "evaluate", "--json", "-", *words)
        return errors[-1] if status else out if "--force" in words else json.loads(out)

    return call


def with_thresholds(name, value):
    description = read_description(name)
    settings = replace(description.settings, thresholds=(value,) * len(description.settings.labels))
    save_model(replace(description, settings=settings), path := locate(f"./{name}-{value}.edge"))
    return path


@pytest.mark.parametrize("name", ["my.edge", "l.csv", "a.wav", "c.wav", "link"])
def test_an_input_is_never_replaced(evaluate, tmp_path, name):
    shutil.copy(locate("paper"), "my.edge")
    (tmp_path / "link").symlink_to("b.wav")
    before = (tmp_path / name).read_bytes()
    assert "it is an input" in evaluate("l.csv", "--model", "my.edge", "--json", name, "--force")
    assert (tmp_path / name).read_bytes() == before


def test_another_file_is_replaced_only_if_forced(evaluate, tmp_path):
    (report := tmp_path / "report.json").write_text("mine")
    assert "give --force" in evaluate("l.csv", "--json", report)
    assert report.read_text() == "mine"
    evaluate("l.csv", "--json", report, "--force")
    assert json.loads(report.read_text())[0]["name"] == "l.csv"


@pytest.mark.parametrize(
    ("words", "expected"),
    [([], [4, 4, 0]), (["--with-training"], [4, 8, 0]), (["--only-use", "open"], [4, 0, 0])],
)
def test_rows_are_chosen_by_split_and_licence(evaluate, words, expected):
    assert list(map(sum, evaluate(*words, "l.csv")[0]["confusion"])) == expected


def test_a_table_s_encoding_can_be_named(evaluate, tmp_path):
    shutil.copy("a.wav", "뉴스.wav")
    (tmp_path / "k.csv").write_text("file,label\n뉴스.wav,speech\n", encoding="cp949")
    assert "k.csv, line 2: it is not UTF-8" in evaluate("k.csv")
    assert sum(evaluate("k.csv", "--encoding", "cp949")[0]["confusion"][0]) == 4
    with pytest.raises(SystemExit):
        evaluate("k.csv", "--encoding", "base64")


def test_music_is_present_by_the_model_s_own_threshold(evaluate, tmp_path):
    (tmp_path / "b.csv").write_text("second,label,music_present\n1,music,1\n2,music,1\n")
    found = [evaluate("b.wav", "--model", with_thresholds("default", at)) for at in (0.1, 1)]
    assert [score["music_f1"] for (score,) in found] == [100, 0]


def test_a_table_maps_the_data_s_labels_to_the_model_s_tags(evaluate, tmp_path):
    (tmp_path / "t.csv").write_text("file,category\na.wav,talking\nb.wav,dog\nc.wav,cat\n")
    words = ("t.csv", "--model", "tagger", "--tag-map", table := tmp_path / "map.csv")
    table.write_text("class,tag\nTalking,speech\ncat,none\n")
    assert evaluate(*words)[0]["clips"] == {"Speech": 1, "Dog": 1}
    table.write_text("label,tag\ntalking,Speach\n")
    assert "line 2: unknown tag 'Speach'; choose from: " in evaluate(*words)
    table.write_text("label,tag\ntalkin,Speech\n")
    assert "unknown label 'talkin'; choose from: cat, dog, talking" in evaluate(*words)


def test_false_events_are_counted_where_a_tag_is_absent(evaluate, tmp_path, clip):
    eager = with_thresholds("tagger", 0)  # any score at all is an event
    speech, silence = seconds(clip, 0, 4), np.zeros(48_000)
    parts = [speech, *[silence] * 9, speech, *[silence] * 11, speech, *[silence] * 4]
    write_media("long.wav", np.concatenate(parts))
    words = ("--model", eager, "--background", "long.wav", "--background", "l.csv")
    (tmp_path / "t.csv").write_text("file,tags\na.wav,Dog\nlong.wav,Cat\nb.wav,Speech\n")
    tagged, *found = evaluate("t.csv", *words)
    assert [one["name"] for one in found] == ["long.wav", "l.csv, speech", "l.csv, music"]
    assert found[0]["hours"] == pytest.approx(0.01)
    assert found[0]["false_events_an_hour"]["Speech"] == pytest.approx(200)
    assert tagged["false_events_an_hour"]["Speech"] == pytest.approx(3 * 3_600 / 40)


@given(st.lists(st.integers(0, 14), max_size=6))
def test_an_event_is_a_start_after_ten_seconds_without_the_tag(gaps):
    present = np.array([value for gap in gaps for value in [*[False] * gap, True, True]], bool)
    expected = bool(gaps) + sum(gap >= 10 for gap in gaps[1:])
    assert count_events(present[:, None]).tolist() == [expected]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 8)), max_size=12))
def test_no_threshold_beats_the_best(pairs):
    truth, scores = np.array([(True, 4), *pairs]).T
    truth, scores = truth == 1, scores / 8
    best = max(f1_score(truth, scores >= value) for value in scores)
    assert f1_score(truth, scores > best_threshold(truth, scores)) == pytest.approx(best)
