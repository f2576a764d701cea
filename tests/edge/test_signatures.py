"""Containers are named, and raw samples never pass for one."""

import numpy as np
import pytest
from helpers import RATE, int16, seconds, stereo, write_media
from made import ffmpeg

from edge.system.signatures import HEAD_BYTES, container_of


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("FLAC", "-f flac"),
        ("MP3", "-f mp3"),
        ("MP3", "-f mp3 -id3v2_version 0 -ar 44100"),
        ("MP3", "-f mp3 -id3v2_version 0 -ar 11025"),
        ("MP2", "-f mp2"),
        ("AAC", "-f adts"),
        ("AC-3", "-f ac3 -ar 44100 -b:a 640k"),
        ("E-AC-3", "-f eac3"),
        ("MPEG-TS", "-f mpegts"),
        ("MPEG-TS", "-f mpegts -mpegts_m2ts_mode 1"),
        ("MPEG-PS", "-f mpeg"),
        ("MPEG-PS", "-f vob"),
        ("Matroska", "-f webm"),
        ("AU", "-f au"),
    ],
)
def test_a_stream_is_named_and_one_with_no_header_also_from_its_middle(
    clip, tmp_path, name, options
):
    source = write_media(tmp_path / "a.wav", stereo(seconds(clip, 8, 12)))
    data = ffmpeg("-i", source, *options.split(), "-")
    assert container_of(data[:HEAD_BYTES]) == name
    if name in ("MP3", "MP2", "AAC", "E-AC-3", "MPEG-TS"):
        assert container_of(data[5_001:][:HEAD_BYTES]) == name


def test_no_sound_or_steady_tone_is_taken_for_a_container(clip):
    random, time = np.random.default_rng(0), np.arange(HEAD_BYTES) / RATE
    for _ in range(150):
        tone = np.sin(2 * np.pi * random.choice([250, 1_000, 4_000]) * time + random.uniform(0, 7))
        sound = clip[random.integers(30 * RATE) :][:HEAD_BYTES]
        for samples in (tone, sound):
            scaled = samples * 10 ** random.uniform(-3, 0)
            for pcm in (int16(scaled), stereo(int16(scaled)), np.float32(scaled)):
                assert container_of(pcm.tobytes()[:HEAD_BYTES]) is None
