"""Label tables as people save them, and the split."""

from pathlib import Path
from random import Random

import fuzz_tables
import pytest
from fuzz_choices import Choices
from hypothesis import given
from hypothesis import strategies as st

from edge import EdgeError
from edge.native.abi import CLASSES
from train.data.clips import Clip, read_clips, split_clips

TABLE = """file\tlabel\tgroup
clips/뉴스.wav\tspeech\tnews
clips/b c.wav\tmusic\tband
clips/d.wav\teffect\t
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "clips").mkdir()
    for name in ("뉴스.wav", "b c.wav", "d.wav"):
        (tmp_path / "clips" / name).touch()

    def call(content):
        (path := tmp_path / "labels.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return read_clips([path])

    return call


SAVED = {
    "commas": TABLE.replace("\t", ","),
    "semicolons": TABLE.replace("\t", ";"),
    "spaces after commas": TABLE.replace("\t", ", "),
    "quoted": "".join('"' + line.replace("\t", '","') + '"\n' for line in TABLE.splitlines()),
    "BOM": TABLE.encode("utf-8-sig"),
    "UTF-16": TABLE.encode("utf-16"),
    "UTF-16 with no mark": TABLE.encode("utf-16-le"),
    "CRLF": TABLE.replace("\n", "\r\n"),
    "CR": TABLE.replace("\n", "\r"),
    "letter case": TABLE.replace("file\tlabel", "File\tLABEL")
    .replace("music", "Music")
    .replace("news", "News"),
    "blank rows": "\n" + TABLE.replace("\n", "\n\t\t\n\n"),
    "a title": "sep=,\nMy clips\n" + TABLE.replace("\t", ","),
    "trailing separators": TABLE.replace("\n", "\t\t\n"),
    "Windows paths": TABLE.replace("/", "\\"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_gives_the_same_data_however_it_is_saved(read, form):
    expected = read(TABLE)
    assert [(clip.path.name, clip.label) for clip in expected] == [
        ("뉴스.wav", "speech"),
        ("b c.wav", "music"),
        ("d.wav", "effect"),
    ]
    assert read(SAVED[form]) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no header row with the columns file, label"),
        (b"\x00\x01\xff" * 99, "line 1: it is not UTF-16-BE text"),
        (b"PK\x03\x04" + bytes(99), "it is a workbook; save it as CSV"),
        (TABLE.encode("cp949"), "line 2: it is not UTF-8 text.*--encoding"),
        (b"\xef\xbb\xbffile,label\r\r\n\xfc", "line 3: it is not UTF-8 text"),
        (TABLE + "\n" * 5_000_000, "5,000,000 lines at most"),
        (f"file,label,{','.join(map(str, range(999)))}" + "\na" * 60_000, "cells at most"),
        (TABLE.replace("d.wav", "d" * 300), "line 4: the file 'clips/ddd"),
        (
            TABLE.replace("music", "musik"),
            "line 3: unknown label 'musik'; choose from: speech, music, effect",
        ),
        (
            TABLE.replace(".wav", ".mp3"),
            "line 2: the file 'clips/뉴스.mp3' does not exist, nor do 2 more",
        ),
        (TABLE.replace("group", "label"), "'label' appears twice"),
        (TABLE.replace("band", "band\textra"), "line 3: it has more cells"),
        (TABLE.replace("news", '"news'), "line 2: a quotation mark is not closed"),
        (TABLE + "clips/d.wav\tmusic\t\n", "listed twice"),
        (TABLE.replace("group", "weight"), "line 2: weight must be a number"),
        (TABLE.replace("group", "use"), "choose from: open, unverified, noncommercial"),
    ],
    ids=lambda value: ascii(value[-20:]),
)
def test_a_bad_table_names_the_cause(read, content, cause):
    with pytest.raises(EdgeError, match=cause):
        read(content)


def test_a_misspelt_class_folder_is_not_passed_over(tmp_path):
    (tmp_path / "speach").mkdir()
    (tmp_path / "speach" / "a.wav").touch()
    with pytest.raises(EdgeError, match="'speach'; choose from: speech, music, effect"):
        read_clips([tmp_path])


def clips_of(groups, **fields):
    return [
        Clip(Path(f"{label}{at}"), label, f"{label}{group}", **fields)
        for label in CLASSES
        for at, group in enumerate(groups)
    ]


@given(
    st.lists(st.integers(0, 30), min_size=2).filter(lambda groups: len(set(groups)) > 1),
    st.integers(0, 99),
)
def test_a_group_stays_on_one_side_and_no_clip_is_lost(groups, seed):
    training, validation = split_clips(clips_of(groups), "open", seed)
    assert not {clip.group for clip in training} & {clip.group for clip in validation}
    assert len(training) + len(validation) == 3 * len(groups)
    assert {clip.label for clip in training} == {clip.label for clip in validation} == set(CLASSES)


@pytest.mark.parametrize(
    ("allowed", "count"), [("open", 3), ("unverified", 6), ("noncommercial", 9)]
)
def test_training_keeps_to_the_licences_allowed(allowed, count):
    clips = clips_of(["held"], split="validation") + clips_of(["test"], split="test")
    for use in ("open", "unverified", "noncommercial"):
        clips += clips_of([use], split="train", use=use)
    assert len(split_clips(clips, allowed, 0)[0]) == count


def test_a_split_that_leaks_or_lacks_a_class_is_refused():
    with pytest.raises(EdgeError, match="in both train and validation"):
        split_clips(clips_of([0], split="train") + clips_of([0], split="validation"), "open", 0)
    with pytest.raises(EdgeError, match="at least two recordings"):
        split_clips(clips_of([0]), "open", 0)


def test_a_genre_table_ignores_esc_50_s_column_of_sources(tmp_path):
    (tmp_path / "a.wav").touch()
    (table := tmp_path / "a.csv").write_text("file,label,group,src_file\na.wav,music,band,7\n")
    assert [clip.group for clip in read_clips([table])] == ["band"]


def test_an_empty_label_is_unknown_in_a_gathered_table_and_a_mistake_in_others(read, tmp_path):
    unlabelled = TABLE.replace("music", "")
    with pytest.raises(EdgeError, match="line 3: unknown label ''"):
        read(unlabelled)
    found = read(unlabelled.replace("group", "source"))
    assert [(clip.label, clip.source) for clip in found] == [("speech", "news"), ("effect", "")]
    found = read_clips([tmp_path / "labels.csv"], with_unlabelled=True)
    assert [clip.label for clip in found] == ["speech", "", "effect"]


def test_any_table_is_read_or_refused(tmp_path):
    table, random = fuzz_tables.lay_out(tmp_path), Random(0)
    taken = [fuzz_tables.check(Choices(random.randbytes(96)), table) for _ in range(1_500)]
    assert 100 < sum(map(bool, taken)) < 1_350
