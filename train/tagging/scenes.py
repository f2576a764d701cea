"""Ten-second scenes with one to three tags, mixed from tagged clips: a stand-in for DCASE's."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rich.progress import track
from scipy import signal

from edge.arrays import Floats
from edge.errors import EdgeError
from train.console import console
from train.data.clips import USES
from train.data.features import RATE, first_piece
from train.data.tagged_clips import Split, TaggedClip, tags_cell
from train.data.writing import write_audio, write_table

SECONDS = 10
TABLE = "scenes.tsv"
_TAG_COUNT_CHANCES = (0.55, 0.35, 0.1)  # of one, two and three: DCASE's clips have 1.4 on average
_CLIPS_IN_MEMORY = 2_000


@functools.lru_cache(_CLIPS_IN_MEMORY)
def _levelled(clip: TaggedClip) -> Floats:
    """Without its padding, and with its loudest tenth of a second at an RMS of 1."""
    samples = first_piece(clip, RATE, SECONDS)
    if not samples.any():
        raise EdgeError(f"{clip.path}: it is silent")
    loud = np.flatnonzero(np.abs(samples) > np.abs(samples).max() / 100)
    samples = samples[loud[0] : loud[-1] + 1]
    peak = signal.oaconvolve(samples**2, np.full(RATE // 10, 10 / RATE)).max()
    return np.asarray(samples / np.sqrt(peak), np.float32)


def mix_scene(
    by_label: Sequence[Sequence[TaggedClip]], first: int, random: np.random.Generator
) -> tuple[Floats, list[TaggedClip]]:
    """The scene and its sources: one or two clips of each label, over a faint noise floor."""
    count = min(random.choice(3, p=_TAG_COUNT_CHANCES), len(by_label) - 1)
    others = np.delete(np.arange(len(by_label)), first)
    noise = signal.lfilter(
        [0.3], [1, -random.uniform(0.5, 0.98)], random.normal(size=SECONDS * RATE)
    )
    scene, sources = noise * 10 ** (random.uniform(-55, -35) / 20), []
    for label in (first, *random.choice(others, count, replace=False)):
        level_db = random.uniform(-10, 0)
        for index in random.integers(len(by_label[label]), size=random.integers(1, 3)):
            sources.append(by_label[label][index])
            samples = _levelled(sources[-1])
            onset = random.integers(len(scene) - len(samples) + 1)
            scene[onset:][: len(samples)] += samples * 10 ** (level_db / 20)
    scene *= 10 ** (random.uniform(-20, -1) / 20) / np.abs(scene).max()
    return scene.astype(np.float32), sources


def write_scenes(split: Split, counts: Sequence[int], seed: int, folder: Path) -> None:
    """Each side's scenes come from that side's own recordings. Labels take turns to lead."""
    sides = {"train": split.training, "validation": split.validation, "test": split.test}
    rows = []
    for number, (side, clips) in enumerate(sides.items()):
        by_label = defaultdict[str, list[TaggedClip]](list)
        for clip in clips:
            by_label[clip.label].append(clip)
        groups = [by_label[label] for label in sorted(by_label)]
        for index in track(range(counts[number] if clips else 0), side, console=console):
            random = np.random.default_rng([seed, number, index])
            scene, sources = mix_scene(groups, index % len(groups), random)
            name = f"{side}/{index:05}.flac"
            write_audio(folder / name, scene, RATE)
            tags = sorted({tag for clip in sources for tag in clip.tags})
            use = max((clip.use for clip in sources), key=USES.index)
            origins = " + ".join("/".join(clip.path.parts[-2:]) for clip in sources)
            rows.append((name, tags_cell(tags), side, use, origins))
    write_table(folder / TABLE, ("file", "tags", "split", "use", "sources"), rows)
