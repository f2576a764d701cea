"""Labelled recordings, from a table or a folder per class, and their split."""

from __future__ import annotations

import hashlib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edge.abi import CLASSES
from edge.errors import EdgeError, unknown_name
from edge.files import media_files
from train.tables import read_table

# "noise" is MUSAN's name for effects.
CLASS_NAMES = {name: name for name in CLASSES} | {"effects": "effect", "noise": "effect"}
SPLITS = {"train": "train", "training": "train", "test": "test"} | dict.fromkeys(
    ("validation", "valid", "val"), "validation"
)
USES = ("open", "unverified", "noncommercial")  # from the freest
VALIDATION_SHARE = 0.15


@dataclass(frozen=True)
class Clip:
    path: Path
    label: str
    group: str  # the speaker, artist or recording, which stays on one side of the split
    split: str = ""
    use: str = "open"
    weight: float = 1.0


def _existing(folder: Path, name: str) -> Path | None:
    """A table made on another system may spell the same file another way."""
    spellings = (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
    paths = (folder / text.replace("\\", slash) for slash in "\\/" for text in spellings)
    return next((path.resolve() for path in paths if path.is_file()), None)


def _from_table(table: Path) -> list[Clip]:
    clips, missing = [], []
    for row in read_table(table, ("file", "label")):
        label = row.choice("label", CLASS_NAMES)
        split = row.choice("split", SPLITS, "")
        use = row.choice(
            "use", {name: name for name in USES}, "unverified" if "use" in row.cells else "open"
        )
        path = _existing(table.parent, row["file"])
        if path is None:
            missing.append(row)
            continue
        group = row["group"].casefold() or str(path)
        clips.append(Clip(path, label, group, split, use, row.number("weight", 1.0)))
    if missing:
        others = f", nor do {len(missing) - 1} more of its files" if len(missing) > 1 else ""
        raise missing[0].error(f"the file {missing[0]['file']!r} does not exist{others}")
    return clips


def _from_folder(folder: Path) -> list[Clip]:
    clips = []
    for child in sorted(folder.iterdir()):
        if child.name.startswith((".", "__")) or not child.is_dir():
            continue
        files = [path.resolve() for path in media_files(child)]
        label = CLASS_NAMES.get(child.name.lower())
        if label is not None:
            clips += [Clip(path, label, str(path)) for path in files]
        elif files:
            raise EdgeError(f"{folder}: {unknown_name('class folder', child.name, CLASSES)}")
    return clips


def read_clips(sources: Sequence[Path]) -> list[Clip]:
    clips: dict[Path, Clip] = {}
    for source in sources:
        found = _from_folder(source) if source.is_dir() else _from_table(source)
        if not found:
            raise EdgeError(
                f"{source}: no audio; give a table or folders named {', '.join(CLASSES)}"
            )
        for clip in found:
            if clips.setdefault(clip.path, clip) != clip:
                raise EdgeError(f"{source}: {clip.path} is listed twice, with different values")
    return list(clips.values())


def _choose_validation_groups(clips: Sequence[Clip], sides: dict[str, str], seed: int) -> None:
    """Give each undecided group a side, so that every class gets its share of validation."""
    for label in CLASSES:
        groups = list(dict.fromkeys(clip.group for clip in clips if clip.label == label))
        held = sum(sides.get(group) == "validation" for group in groups)
        wanted = max(round(VALIDATION_SHARE * len(groups)), 1) - held
        undecided = [group for group in groups if group not in sides]
        # By position, not by name, so that moving the data does not change the split.
        order = sorted(
            range(len(undecided)), key=lambda at: hashlib.sha256(f"{seed} {at}".encode()).digest()
        )
        for rank, at in enumerate(order):
            sides[undecided[at]] = "validation" if rank < wanted else "train"


def split_clips(
    clips: Sequence[Clip], allowed_use: str, seed: int
) -> tuple[list[Clip], list[Clip]]:
    """Training and validation clips. `allowed_use` limits training; test clips are left out."""
    sides: dict[str, str] = {}
    for clip in clips:
        if clip.split and sides.setdefault(clip.group, clip.split) != clip.split:
            both = f"{sides[clip.group]} and {clip.split}"
            raise EdgeError(f"the group {clip.group!r} is in both {both}; keep it on one side")
    _choose_validation_groups(clips, sides, seed)
    placed = [replace(clip, split=sides[clip.group]) for clip in clips if clip.weight > 0]
    allowed = USES[: USES.index(allowed_use) + 1]
    training = [clip for clip in placed if clip.split == "train" and clip.use in allowed]
    validation = [clip for clip in placed if clip.split == "validation"]
    for side, chosen in (("training", training), ("validation", validation)):
        for label in CLASSES:
            if not any(clip.label == label for clip in chosen):
                raise EdgeError(
                    f"no {label} is left for {side}: each class needs at least two recordings "
                    "or groups with a licence that --use allows, one for each side"
                )
    return training, validation
