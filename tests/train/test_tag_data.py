"""Tagged data as users have it, the scenes mixed from it, and the measures that score tags."""

import csv
import shutil

import numpy as np
import pytest
from helpers import SOUNDS, run
from sklearn import metrics

from edge import EdgeError
from train.cli import main
from train.data.tagged_clips import choose_tags, read_tagged, split_tagged
from train.evaluation.tag_scores import TagScore

WEAK = "filename\tevent_labels\na.wav\tDog,Speech\nb.wav\tDog\nc.wav\n"
EXPECTED = {"a.wav": ("Dog", "Speech"), "b.wav": ("Dog",), "c.wav": ()}


def lay_out(root, table, text, audio=".", encoding="utf-8"):
    for folder in (root / audio, (root / table).parent):
        folder.mkdir(parents=True, exist_ok=True)
    for name in EXPECTED:
        (root / audio / name).touch()
    (root / table).write_bytes(text.encode(encoding))
    return root / table


def tags_by_name(*sources, audio=()):
    return {clip.path.name: clip.tags for clip in read_tagged(sources, audio)}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (WEAK, "utf-8"),
        (WEAK.replace("\n", "\r\n\r\n"), "utf-16"),
        ('File,Tags\na.wav,"Speech, Dog"\nb.wav,Dog\nb.wav,Dog\nc.wav,none\n', "utf-8-sig"),
        ("file;labels\na.wav;Dog,Speech\nb.wav;dog\nc.wav;\n", "utf-8"),
        ("file;tags\na.wav;Dog，Speech\nb.wav;Ｄｏｇ\nc.wav;ｎｏｎｅ\n", "utf-8"),
        ("file,tag\na.wav,Dog\na.wav,Speech\nb.wav,Dog\nc.wav,\n", "utf-8"),
    ],
)
def test_weak_tables_in_any_dress(tmp_path, text, encoding):
    assert tags_by_name(lay_out(tmp_path, "weak.csv", text, encoding=encoding)) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "tag"),
    [("cp1252", "Türklingel"), ("cp1252", "Niño"), ("cp1251", "Собака"), ("gbk", "门铃")],
)
def test_an_old_encoding_is_never_guessed_and_can_be_named(tmp_path, encoding, tag):
    text = f"file,tags\nb.wav,Dog\na.wav,{tag}\n"
    table = lay_out(tmp_path, "a.csv", text, encoding=encoding)
    with pytest.raises(EdgeError, match=r"a\.csv, line 3: it is not UTF-8 text.*--encoding"):
        read_tagged([table])
    marked = lay_out(tmp_path, "b.csv", text, encoding="utf-8-sig")
    assert read_tagged([table, marked], encoding=encoding)[1].tags == (tag,)


def test_short_accented_names_in_utf_8_are_not_taken_for_another_encoding(tmp_path):
    rows = "".join(f"{name},Luë Dîbî-Voçnövö,train,1.5\n" for name in EXPECTED)
    table = lay_out(tmp_path, "tags.csv", "file,tags,split,weight\n" + rows)
    assert set(tags_by_name(table).values()) == {("Luë Dîbî-Voçnövö",)}


@pytest.mark.parametrize(
    ("delimiter", "onset", "offset"),
    [(";", "0,250", "1,500"), ("\t", "0,250", "1,5"), (",", '"0,25"', "１．５")],
)
def test_times_may_have_decimal_commas(tmp_path, delimiter, onset, offset):
    cells = (("filename", "onset", "offset", "event_label"), ("a.wav", onset, offset, "Dog"))
    (clip,) = read_tagged([lay_out(tmp_path, "a.csv", "\n".join(map(delimiter.join, cells)))])
    assert clip.events == ((0.25, 1.5, "Dog"),)


def test_a_comma_that_may_mark_thousands_is_not_guessed(tmp_path):
    table = lay_out(tmp_path, "a.csv", "file\tonset\toffset\tevent_label\na.wav\t0\t1,500\tDog\n")
    with pytest.raises(EdgeError, match="line 2: offset '1,500' can be read in two ways"):
        read_tagged([table])


def test_a_gathered_table_tells_no_tags_from_unknown_ones(tmp_path):
    text = "file,label,tags,source\na.wav,effect,Dog,farm\nb.wav,music,none,band\nc.wav,effect,,\n"
    table = lay_out(tmp_path, "a.csv", text)
    assert tags_by_name(table) == {"a.wav": ("Dog",), "b.wav": ()}
    found = [(c.label, c.tags_known, c.source) for c in read_tagged([table], with_unlabelled=True)]
    assert found == [("Dog", True, "farm"), ("none", True, "band"), ("", False, "")]


def test_an_event_needs_its_label(tmp_path):
    with pytest.raises(EdgeError, match="line 2: this event has no label"):
        read_tagged([lay_out(tmp_path, "a.csv", "filename,onset,offset,event_label\na.wav,1,2,\n")])


def test_dcase_s_event_table_in_its_own_layout(tmp_path):
    text = "filename\tonset\toffset\tevent_label\na.wav\t1\t4\tDog\na.wav\t3\t6.5\tSpeech\n"
    table = lay_out(
        tmp_path,
        "metadata/test/test.csv",
        text + "b.wav\t0\t2\tDog\nc.wav\t\t\t\n",
        "audio/test/test",
    )
    assert tags_by_name(table) == EXPECTED
    stretches = [(part.span, part.tags) for part in read_tagged([table])[0].stretches()]
    assert stretches == [
        ((0, 1), ()),
        ((1, 3), ("Dog",)),
        ((3, 4), ("Dog", "Speech")),
        ((4, 6.5), ("Speech",)),
    ]


def test_esc_50_s_table_in_its_own_layout(tmp_path):
    text = "filename,fold,target,category,esc10,src_file,take\na.wav,1,0,dog,True,100032,A\n"
    (clip,) = read_tagged([lay_out(tmp_path, "meta/esc50.csv", text, "audio")])
    assert (clip.tags, clip.fold, clip.group) == (("dog",), "1", "100032")


def test_missing_clips_are_counted_and_named(tmp_path, capfd):
    table = lay_out(tmp_path, "weak.csv", WEAK + "x.wav\tCat\ny.wav\tCat\n", "elsewhere")
    with pytest.raises(EdgeError, match=r"5 of its 5 clips are missing, such as a\.wav.*--audio"):
        read_tagged([table])
    assert tags_by_name(table, audio=[tmp_path / "elsewhere"]) == EXPECTED
    errors = capfd.readouterr().err
    assert all(text in errors for text in ("missing: x.wav", "missing: y.wav", "2 of its 5"))


def test_a_folder_a_tag_splits_80_to_20_with_every_tag_on_both_sides(sounds):
    clips = read_tagged([sounds])
    split = split_tagged(clips, choose_tags(clips), "open", 0)
    assert split.tags == SOUNDS
    assert sorted(clip.tags for clip in split.validation) == [(), SOUNDS[:1], SOUNDS[1:]]
    assert len(split.training) == 15
    with pytest.raises(EdgeError, match="unknown tag 'Hmu'; choose from: Hum, low"):
        choose_tags(clips, ["Hmu"])
    with pytest.raises(EdgeError, match="no Hum, low is left for validation"):
        split_tagged(clips[:1], SOUNDS[:1], "open", 0)


def test_scenes_are_seeded_and_each_side_has_its_own_recordings(sounds, tmp_path, capfd):
    for name, tag in zip((*SOUNDS, "none"), ("Hum, low", "=beep", "none"), strict=True):
        shutil.copytree(sounds / name, tmp_path / "data" / tag)
    for out in "ab":
        assert (
            run(
                main,
                capfd,
                "scenes",
                tmp_path / "data",
                "--counts",
                9,
                4,
                0,
                "--out",
                tmp_path / out,
            )[0]
            == 0
        )
    first, second = (sorted((tmp_path / out).rglob("*.*")) for out in "ab")
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]
    with (tmp_path / "a" / "scenes.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    sources = {"train": set(), "validation": set()}
    for row, clip in zip(rows, read_tagged([tmp_path / "a" / "scenes.tsv"]), strict=True):
        names = row["sources"].lstrip(",").split(" + ")
        sources[row["split"]] |= set(names)
        assert set(clip.tags) == {name.split("/")[0] for name in names} - {"none"}
    assert sources["validation"]
    assert not sources["train"] & sources["validation"]


def test_the_measures_match_scikit_learn_s_own_averages():
    random = np.random.default_rng(0)
    truth = random.random((80, 4)) < [0.1, 0.3, 0.5, 0.2]
    scores, thresholds = random.random(truth.shape) * 0.7 + 0.3 * truth, [0.3, 0.5, 0.6, 0.8]
    score = TagScore.of("abcd", truth, scores, thresholds)
    for average, found in (("macro", score.macro), ("micro", score.micro)):
        shares = metrics.precision_recall_fscore_support(
            truth, scores > thresholds, average=average
        )
        ranked = metrics.average_precision_score(truth, scores, average=average)
        assert list(found.values()) == pytest.approx(100 * np.array([*shares[:3], ranked]))
