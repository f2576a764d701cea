"""What the default model calls each kind of sound, on generated stand-ins for real recordings."""

import numpy as np
import pytest
import soxr
from helpers import RATE, at_rate, decide, labels, seconds
from scipy import signal

from train.augment.singing import sing


def share(label, decisions):
    return np.mean([found == label for found in labels(decisions)])


@pytest.fixture(scope="module")
def speech(clip):
    return seconds(clip, 0, 8)


@pytest.mark.parametrize("bed_db", [-5, -12, -20])
def test_narration_over_music_is_speech_with_music_present(model, clip, speech, bed_db):
    found = decide(model, speech + 10 ** (bed_db / 20) * seconds(clip, 8, 16))
    assert share("speech", found) == 1
    assert np.median([decision.scores["music"] for decision in found]) > 0.5


def test_telephone_speech_is_speech(model, speech):
    narrow = signal.sosfilt(signal.butter(4, (300, 3_400), "band", fs=RATE, output="sos"), speech)
    assert share("speech", decide(model, at_rate(narrow, 8_000), 8_000)) == 1


def test_a_child_s_high_voice_is_speech(model, speech):
    assert share("speech", decide(model, soxr.resample(speech, 1.5 * RATE, RATE))) == 1


def test_a_raised_and_overdriven_voice_is_speech(model, speech):
    bright = signal.lfilter([1, -0.9], [1], soxr.resample(speech, 1.2 * RATE, RATE))
    assert share("speech", decide(model, np.tanh(bright / bright.std() / 2))) == 1


@pytest.mark.parametrize("seed", range(3))
def test_the_same_voice_singing_is_music(model, speech, seed):
    song = sing(at_rate(speech, 16_000), np.random.default_rng(seed))
    assert share("music", decide(model, song, 16_000)) > 0.8


def test_a_voice_inside_a_loud_beat_is_music(model, clip, speech):
    assert share("music", decide(model, speech + 2 * seconds(clip, 8, 16))) > 0.8


@pytest.mark.parametrize(
    ("decay", "stiffness", "vibrato"),
    [(2, 4e-4, 0), (5, 0, 0), (0, 0, 0.008)],
    ids=["struck", "plucked", "bowed"],
)
def test_a_solo_string_is_music(model, decay, stiffness, vibrato):
    time, partials = np.arange(6_400) / 16_000, np.arange(1, 9)[:, None]
    notes = []
    for note in (60, 64, 67, 72, 71, 67, 69, 65, 64, 62) * 2:
        hz = 440 * 2 ** ((note - 69) / 12) * partials * np.sqrt(1 + stiffness * partials**2)
        phases = 2 * np.pi * hz * np.cumsum(1 + vibrato * np.sin(2 * np.pi * 6 * time)) / 16_000
        envelope = np.exp(-decay * partials**0.5 * time) * signal.windows.tukey(len(time), 0.05)
        notes.append((0.1 * np.sin(phases) * envelope / partials).sum(axis=0))
    assert share("music", decide(model, np.concatenate(notes), 16_000)) > 0.8
