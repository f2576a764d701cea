"""Each augmentation, by its physical effect."""

import csv

import numpy as np
import pytest
import soundfile
from helpers import peak_hz, run, tone
from hypothesis import given
from hypothesis import strategies as st

from edge import EdgeError
from train.augment import methods
from train.augment.methods import Variant, parse_combination
from train.cli import main
from train.studies.tagging import FULL

RATE = 16_000


def level_db(samples):
    return 10 * np.log10(np.mean(samples.astype(float) ** 2))


def tone_at(decibels):
    return tone(1_000, 2**0.5 * 10 ** (decibels / 20))


@pytest.mark.parametrize("speed", [0.6, 0.8, 1.2, 3.4])
def test_time_stretch_changes_the_length_and_keeps_the_pitch(speed):
    stretched = methods.time_stretch(tone(440), RATE, speed)
    assert len(stretched) == round(32_000 / speed)
    assert peak_hz(stretched) == pytest.approx(440, abs=2)


@pytest.mark.parametrize("semitones", [-4, -3.5, 0.5, 4])
def test_pitch_shift_changes_the_pitch_and_keeps_the_length(semitones):
    shifted = methods.pitch_shift(tone(440), RATE, semitones)
    assert len(shifted) == 32_000
    assert peak_hz(shifted) == pytest.approx(440 * 2 ** (semitones / 12), abs=1)


@pytest.mark.parametrize(
    ("curve", "gains_db"),
    [
        (1, {-90: 12, -65: 12, -53: 6, -41: 0, -30: 0, -21: 0, -11: -5, -3: -9}),
        (2, {-90: 10, -70: 5, -50: 0, -20: -10}),
        (3, {-40: 5, -20: 5, -14: 2, -5: 0, 6: -3}),
    ],
)
def test_compression_follows_its_curve(curve, gains_db):
    for level, gain in gains_db.items():
        assert level_db(methods.compress(tone_at(level), RATE, curve)) == pytest.approx(
            level + gain, abs=0.05
        )


def test_compression_attacks_in_a_tenth_of_a_second_and_releases_in_three():
    samples = np.concatenate([tone_at(-30), tone_at(-1), tone_at(-30)])
    out = methods.compress(samples, RATE, 1)

    def gain_db(second):
        around = slice(round(second * RATE) - 16, round(second * RATE) + 16)
        return level_db(out[around]) - level_db(samples[around])

    assert gain_db(2.1) == pytest.approx(-10 * (1 - 1 / np.e), abs=0.1)
    assert gain_db(4.3) == pytest.approx(-10 / np.e, abs=0.1)


@pytest.mark.parametrize(("number", "alpha"), [(1, 0.5), (2, 0.5), (3, 0.5), (4, 0.6), (5, 0.7)])
def test_block_mixing_weighs_by_alpha_and_may_normalise(number, alpha):
    mix = Variant("BM", number).apply(tone(400, 0.1), RATE, tone(1_000, 0.1))
    amplitudes = np.abs(np.fft.rfft(mix))[[800, 2_000]] / 16_000
    assert amplitudes / amplitudes.sum() == pytest.approx([alpha, 1 - alpha], abs=1e-4)
    assert (np.abs(mix).max() if number < 3 else 10 * amplitudes.sum()) == pytest.approx(
        1, abs=1e-4
    )


@given(
    st.lists(st.sets(st.sampled_from("abcd"), max_size=3).map(sorted), max_size=20),
    st.sampled_from([1, 2]),
)
def test_mixes_pair_every_clip_that_meets_their_condition(tags, condition):
    def may_mix(a, b):
        return a != b and len(tags[a]) == len(tags[b]) == condition and {*tags[a]} & {*tags[b]}

    plan, indices = Variant("BM", condition).plan(tags, 7), range(len(tags))
    assert all(may_mix(*pair) for pair in plan)
    assert [a for a, _ in plan] == [a for a in indices if any(may_mix(a, b) for b in indices)]
    assert plan == Variant("BM", condition).plan(tags, 7)


def test_the_seed_picks_the_partners_and_a_mix_has_the_union_of_tags():
    assert Variant("BM", 1).plan([["a"]] * 9, 0) != Variant("BM", 1).plan([["a"]] * 9, 1)
    assert methods.mixed_tags(("Dog", "Speech"), ("Cat", "Speech")) == ("Cat", "Dog", "Speech")


@pytest.mark.parametrize("length", [0, 1, 100, 5_000])
def test_silent_and_tiny_clips_stay_finite(length):
    for variant in parse_combination("TS(0.8)+PS(2)+DRC(1)+BM1"):
        out = variant.apply(silence := np.zeros(length, np.float32), RATE, silence)
        assert (out.dtype, out.any()) == (np.float32, False)


def test_combinations_are_written_as_in_the_paper():
    found = parse_combination("ps(−3.5, +2) + DRC(1, 3)+BM1")
    assert list(map(str, found)) == ["PS(-3.5)", "PS(2)", "DRC(1)", "DRC(3)", "BM1"]
    assert len({parse_combination(name) for name in FULL}) == 1 + 14 + 16 + 3 + 5 + 18
    for bad in ("echo(2)", "TS(0)", "TS(nan)", "PS(x)", "DRC(4)", "BM6", "TS"):
        with pytest.raises(EdgeError):
            parse_combination(bad)


def test_the_command_writes_examples_and_replaces_nothing(sounds, tmp_path, capfd):
    words = ("augment", sounds, "--augment", "TS(0.5)+BM1", "--count", 1, "--out", tmp_path)
    assert run(main, capfd, *words)[0] == 0
    with (tmp_path / "examples.tsv").open(encoding="utf-8") as table:
        names = [row["file"] for row in csv.DictReader(table, delimiter="\t")]
    lengths = {name.split("-")[1]: soundfile.info(tmp_path / name).duration for name in names}
    assert lengths == {"original.wav": 3, "TS(0.5).wav": 6, "BM1.wav": 3}
    assert "examples.tsv: it exists; give --force" in run(main, capfd, *words)[2][-1]
    (tmp_path / "examples.tsv").rename(tmp_path / "mine.tsv")
    assert ".wav: it exists; give --force" in run(main, capfd, *words)[2][-1]
    assert run(main, capfd, *words, "--force")[0] == 0
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    again = ("augment", tmp_path / "mine.tsv", "--count", 9, "--augment", "TS(0.5)", "--force")
    assert "it is an input" in run(main, capfd, *again, "--out", tmp_path)[2][-1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
