"""`edge-train augment`: originals and their variants, side by side in a folder."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge.engines.clip_features import SECONDS
from edge.media.finding import is_media, media_files
from edge.system.messages import warn
from train.augment.methods import Variant, mixed_tags
from train.crnn.examples import working_rate
from train.data.clips import label_folders
from train.data.features import first_piece
from train.data.tagged_clips import TaggedClip, read_tagged, tags_cell
from train.data.writing import write_audio, write_table

TABLE = "examples.tsv"


def read_any(
    sources: Sequence[Path], audio: Sequence[Path], encoding: str | None
) -> list[TaggedClip]:
    """Tagged data, or else plain recordings, which all get the one tag `sound`."""
    plain, tagged = list[Path](), []
    for source in sources:
        if source.is_dir() and not label_folders(source) and (found := media_files(source)):
            plain += found
        elif is_media(source) and not source.is_dir():
            plain.append(source)
        else:
            tagged.append(source)
    untagged = [TaggedClip(path, "", str(path)).with_tags(["sound"]) for path in plain]
    return untagged + read_tagged(tagged, audio, encoding=encoding)


def write_examples(
    clips: Sequence[TaggedClip], variants: Sequence[Variant], count: int, seed: int, folder: Path
) -> None:
    """Every variant takes the same clips where it can, so that they can be compared."""
    rate, ranks = working_rate(clips), np.random.default_rng(seed).permutation(len(clips))
    rows: dict[str, tuple[str, str, str]] = {}

    def write(index: int, variant: Variant | None = None, other: int | None = None) -> None:
        used = [clips[at] for at in (index, other) if at is not None]
        if (name := f"{ranks[index]}-{variant or 'original'}.wav") in rows:
            return
        samples = [first_piece(clip, rate, SECONDS) for clip in used]
        made = variant.apply(samples[0], rate, samples[-1]) if variant else samples[0]
        write_audio(folder / name, made, rate)
        tags = tags_cell(mixed_tags(used[0].tags, used[-1].tags))
        rows[name] = (name, tags, " + ".join(clip.path.name for clip in used))

    for variant in variants:
        plan = variant.plan([clip.tags for clip in clips], seed)
        if not plan:
            warn(f"{variant}: no two clips have the tags that this mix needs", "edge-train")
        for index, other in sorted(plan, key=lambda pair: ranks[pair[0]])[:count]:
            write(index)
            write(index, variant, other)
    write_table(folder / TABLE, ("file", "tags", "sources"), sorted(rows.values()))
