"""Labelled recordings, from a table or a folder per class, and their split."""

from __future__ import annotations

import hashlib
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from edge.errors import EdgeError, unknown_name
from edge.media.finding import media_files
from edge.native.abi import CLASSES
from train.data.cache import digest
from train.data.tables import Row, read_table

# "noise" is MUSAN's name for effects.
CLASS_NAMES = {name: name for name in CLASSES} | {"effects": "effect", "noise": "effect"}
SPLITS = {"train": "train", "training": "train", "test": "test"} | dict.fromkeys(
    ("validation", "valid", "val"), "validation"
)
USES = ("open", "unverified", "noncommercial")  # from the freest
VALIDATION_SHARE = 0.15
PROGRAMMES_FOLDER = "programmes"  # among the class folders: audio to test on, never to train on


@dataclass(frozen=True)
class Clip:
    path: Path
    label: str  # empty if it is not known
    group: str  # the speaker, artist or recording, which stays on one side of the split
    split: str = ""
    use: str = "open"
    weight: float = 1.0
    span: tuple[float, float] | None = None  # the seconds to take, if not all
    source: str = ""  # the collection that it was gathered from


AnyClip = TypeVar("AnyClip", bound=Clip)


def find_file(folder: Path, name: str) -> Path | None:
    """A table made on another system may spell the same file another way."""
    spellings = (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
    paths = (folder / text.replace("\\", slash) for slash in "\\/" for text in spellings)
    return next((path.resolve() for path in paths if os.path.isfile(path)), None)


def clip_of(row: Row, path: Path, label: str) -> Clip:
    """With the columns that any table of recordings may have."""
    unstated_use = "unverified" if "use" in row.cells else "open"
    return Clip(
        path,
        label,
        row["group"].casefold() or str(path),
        row.choice("split", SPLITS, ""),
        row.choice("use", {name: name for name in USES}, unstated_use),
        row.number("weight", 1.0),
        source=row["source"],
    )


def is_gathered(row: Row) -> bool:
    """Whether it is of a table like `edge-train gather`'s, where an empty cell means unknown."""
    return {"source", "label"} <= row.cells.keys()


def label_folders(folder: Path) -> list[Path]:
    children = sorted(folder.iterdir())
    return [path for path in children if path.is_dir() and not path.name.startswith((".", "__"))]


def _from_table(table: Path, with_unlabelled: bool, encoding: str | None) -> list[Clip]:
    clips, missing = [], []
    for row in read_table(table, ("file", "label"), encoding):
        label = row.choice(
            "label", CLASS_NAMES, "" if with_unlabelled or is_gathered(row) else None
        )
        if not (label or with_unlabelled):
            continue
        path = find_file(table.parent, row["file"])
        if path is None:
            missing.append(row)
        else:
            clips.append(clip_of(row, path, label))
    if missing:
        others = f", nor do {len(missing) - 1} more of its files" if len(missing) > 1 else ""
        raise missing[0].error(f"the file {missing[0]['file']!r} does not exist{others}")
    return clips


def _from_folder(folder: Path) -> list[Clip]:
    clips = []
    for child in label_folders(folder):
        files = [path.resolve() for path in media_files(child)]
        label = CLASS_NAMES.get(child.name.lower())
        if label is not None:
            clips += [Clip(path, label, str(path)) for path in files]
        elif files and child.name != PROGRAMMES_FOLDER:
            raise EdgeError(f"{folder}: {unknown_name('class folder', child.name, CLASSES)}")
    return clips


def read_clips(
    sources: Sequence[Path], with_unlabelled: bool = False, encoding: str | None = None
) -> list[Clip]:
    """Rows with an empty label are for a teacher. Without one, a gathered table's are left out."""
    clips: dict[Path, Clip] = {}
    for source in sources:
        found = (
            _from_folder(source)
            if source.is_dir()
            else _from_table(source, with_unlabelled, encoding)
        )
        if not found:
            raise EdgeError(
                f"{source}: no audio; give a table or folders named {', '.join(CLASSES)}"
            )
        for clip in found:
            if clips.setdefault(clip.path, clip) != clip:
                raise EdgeError(f"{source}: {clip.path} is listed twice, with different values")
    return list(clips.values())


def _choose_validation_groups(
    clips: Sequence[Clip], sides: dict[str, str], share: float, seed: int
) -> None:
    """Give each undecided group a side, so that every label gets its share of validation."""
    by_label = defaultdict[str, dict[str, None]](dict)
    for clip in clips:
        if sides.get(clip.group) != "test":
            by_label[clip.label][clip.group] = None
    for groups in by_label.values():
        held = sum(sides.get(group) == "validation" for group in groups)
        wanted = max(round(share * len(groups)), min(len(groups) - 1, 1)) - held
        undecided = [group for group in groups if group not in sides]
        # By position, not by name, so that moving the data does not change the split.
        order = sorted(
            range(len(undecided)), key=lambda at: hashlib.sha256(f"{seed} {at}".encode()).digest()
        )
        for rank, at in enumerate(order):
            sides[undecided[at]] = "validation" if rank < wanted else "train"


def deal_out(
    clips: Sequence[AnyClip], validation_share: float, allowed_use: str, seed: int
) -> tuple[list[AnyClip], list[AnyClip], list[AnyClip]]:
    """Training, validation and test clips. `allowed_use` limits training alone."""
    sides: dict[str, str] = {}
    for clip in clips:
        if clip.split and sides.setdefault(clip.group, clip.split) != clip.split:
            both = f"{sides[clip.group]} and {clip.split}"
            raise EdgeError(f"the group {clip.group!r} is in both {both}; keep it on one side")
    _choose_validation_groups(clips, sides, validation_share, seed)
    placed = [replace(clip, split=sides[clip.group]) for clip in clips if clip.weight > 0]
    training, validation, test = (
        [clip for clip in placed if clip.split == side] for side in ("train", "validation", "test")
    )
    allowed = USES[: USES.index(allowed_use) + 1]
    return [clip for clip in training if clip.use in allowed], validation, test


def fingerprint(clips: Iterable[Clip]) -> str:
    """Changes with any file or value, so that work on other data is never resumed."""
    facts = [(clip, (status := clip.path.stat()).st_size, status.st_mtime_ns) for clip in clips]
    return digest(facts)


def sound_fingerprint(*clips: Clip | None) -> str:
    """Of the audio alone, so that cached features outlive a change of label or split."""
    return fingerprint(Clip(clip.path, "", "", span=clip.span) for clip in clips if clip)


def split_clips(
    clips: Sequence[Clip], allowed_use: str, seed: int
) -> tuple[list[Clip], list[Clip]]:
    """Training and validation clips, each with all three classes."""
    training, validation, _ = deal_out(clips, VALIDATION_SHARE, allowed_use, seed)
    for side, chosen in (("training", training), ("validation", validation)):
        for label in CLASSES:
            if not any(clip.label == label for clip in chosen):
                raise EdgeError(
                    f"no {label} is left for {side}: each class needs at least two recordings "
                    "or groups with a licence that --use allows, one for each side"
                )
    return training, validation
