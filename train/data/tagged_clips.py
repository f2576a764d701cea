"""Tagged recordings: DCASE weak and event tables, ESC-50's table, or a folder a tag."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from edge.errors import EdgeError, unknown_name
from edge.media.finding import is_media, media_files
from edge.modelfile.layers import check_tags
from edge.system.messages import warn
from train.data.clips import Clip, clip_of, deal_out, find_file, is_gathered, label_folders
from train.data.tables import Row, read_table

_LIST_COLUMNS = ("event_labels", "tags", "labels", "tag", "label")  # names with commas between
_NAME_COLUMNS = ("event_label", "category")
_SEPARATORS = ",;，；"  # East Asian keyboards type the full-width ones
_LISTED_NAME = rf'\s*"[^"]*"|[^{_SEPARATORS}]+'
NO_TAG = "none"  # as a folder or a cell: a recording of none of the tags
VALIDATION_SHARE = 0.2
Event = tuple[float, float, str]  # onset, offset, tag


@dataclass(frozen=True)
class TaggedClip(Clip):
    """Its `label` stands for its whole set of tags, and is empty if they are not known."""

    tags: tuple[str, ...] = ()
    events: tuple[Event, ...] = ()
    fold: str = ""
    tags_known: bool = True

    def with_tags(self, tags: Iterable[str]) -> TaggedClip:
        ordered = tuple(sorted(set(tags)))
        return replace(self, tags=ordered, label=", ".join(ordered) or NO_TAG * self.tags_known)

    def stretches(self) -> list[TaggedClip]:
        """The parts between its events' edges, each with the tags that sound all through it."""
        changes = defaultdict[float, Counter[str]](Counter, {0.0: Counter()})
        for onset, offset, tag in self.events:
            changes[onset][tag] += 1
            changes[offset][tag] -= 1
        parts, sounding = [], Counter[str]()
        for start, end in pairwise(sorted(changes)):
            sounding += changes[start]
            parts.append(replace(self, span=(start, end), events=()).with_tags(sounding))
        return parts or [self]


def stretches(clips: Iterable[TaggedClip]) -> list[TaggedClip]:
    return [stretch for clip in clips for stretch in clip.stretches()]


def tag_key(tag: str) -> str:
    """The same for all spellings of one tag."""
    return unicodedata.normalize("NFKC", tag).casefold()


def _audio_folders(table: Path, audio: Sequence[Path]) -> list[Path]:
    """Beside the table, and where ESC-50 and DCASE keep their audio."""
    folder = table.resolve().parent
    mirrored = Path(*("audio" if part in ("meta", "metadata") else part for part in folder.parts))
    return [*audio, table.parent, folder / "audio", mirrored, mirrored / table.stem]


def _tag_column(row: Row) -> str:
    return next(name for name in _NAME_COLUMNS + _LIST_COLUMNS if name in row.cells)


def _states_tags(row: Row) -> bool:
    return bool(row[_tag_column(row)]) or not is_gathered(row)


def _tags_of(row: Row) -> list[str]:
    column = _tag_column(row)
    cell = " ".join(row[column].split())
    names = re.findall(_LISTED_NAME, cell) if column in _LIST_COLUMNS else [cell]
    return [
        name for name in (name.strip(' "') for name in names) if tag_key(name) not in ("", NO_TAG)
    ]


def tags_cell(tags: Iterable[str]) -> str:
    """As a table lists them: a name that holds a separator is in quotation marks."""
    return ",".join(f'"{tag}"' if set(tag) & set(_SEPARATORS) else tag for tag in tags)


def _tagged(rows: Sequence[Row], path: Path) -> TaggedClip:
    """One clip from all its rows: an event table has one for each event."""
    events, base = [], clip_of(rows[0], path, "")
    for row in rows:
        if clip_of(row, path, "") != base:
            raise row.error(f"{row['file']} is listed twice, with different values")
        if row["offset"] and not any(row[name] for name in _NAME_COLUMNS + _LIST_COLUMNS):
            raise row.error("this event has no label")
        for tag in _tags_of(row) if "onset" in row.cells else ():
            events.append((row.number("onset"), row.number("offset"), tag))
            if events[-1][0] > events[-1][1]:
                raise row.error("its offset comes before its onset")
    known = any(map(_states_tags, rows))
    clip = TaggedClip(**vars(base), events=tuple(events), fold=rows[0]["fold"], tags_known=known)
    return clip.with_tags(tag for row in rows for tag in _tags_of(row))


def _from_table(
    table: Path, audio: Sequence[Path], with_unlabelled: bool, encoding: str | None
) -> list[TaggedClip]:
    by_name = defaultdict[str, list[Row]](list)
    for row in read_table(table, ("file", _LIST_COLUMNS + _NAME_COLUMNS), encoding):
        row.cells.setdefault("group", row["src_file"])  # ESC-50's name for it
        if with_unlabelled or _states_tags(row):
            by_name[row["file"]].append(row)
    folders = [folder for folder in _audio_folders(table, audio) if folder.is_dir()]
    clips, missing = [], []
    for name, rows in by_name.items():
        path = next(filter(None, (find_file(folder, name) for folder in folders)), None)
        if path is None:
            missing.append(name or f"no name at {rows[0].where}")
        else:
            clips.append(_tagged(rows, path))
    count = f"{table}: {len(missing)} of its {len(by_name)} clips are missing"
    if missing and not clips:
        raise EdgeError(f"{count}, such as {missing[0]}; name their folder with --audio")
    for name in missing:
        warn(f"missing: {name}", "edge-train")
    if missing:
        warn(f"{count}, and left out", "edge-train")
    return clips


def _from_folder(folder: Path) -> list[TaggedClip]:
    """A recording that lies, or is linked, in several folders has all their tags."""
    tags = defaultdict[Path, list[str]](list)
    for child in label_folders(folder):
        for path in media_files(child):
            tags[path.resolve()] += [] if tag_key(child.name) == NO_TAG else [child.name]
    for path in sorted(folder.iterdir()):
        if tags and is_media(path) and not path.name.startswith("."):
            warn(f"{path}: left out, as it is in no tag's folder", "edge-train")
    return [TaggedClip(path, "", str(path)).with_tags(names) for path, names in tags.items()]


def read_tagged(
    sources: Sequence[Path],
    audio: Sequence[Path] = (),
    with_unlabelled: bool = False,
    encoding: str | None = None,
) -> list[TaggedClip]:
    """Tags that differ only in letter case or width are one, under their commonest spelling.

    A gathered table's rows with an empty cell of tags are for a teacher, or else are left out.
    """
    found: list[TaggedClip] = []
    for source in sources:
        clips = (
            _from_folder(source)
            if source.is_dir()
            else _from_table(source, audio, with_unlabelled, encoding)
        )
        if not clips:
            raise EdgeError(f"{source}: no audio; give a table, or a folder with a folder a tag")
        found += clips
    spellings = Counter(unicodedata.normalize("NFC", tag) for clip in found for tag in clip.tags)
    names = {tag_key(tag): tag for tag, _ in reversed(spellings.most_common())}
    by_path: dict[Path, TaggedClip] = {}
    for clip in found:
        events = tuple((onset, offset, names[tag_key(tag)]) for onset, offset, tag in clip.events)
        spelt = replace(clip, events=events).with_tags(names[tag_key(tag)] for tag in clip.tags)
        if by_path.setdefault(clip.path, spelt) != spelt:
            raise EdgeError(f"{clip.path} is listed twice, with different values")
    return list(by_path.values())


def spelt_as(clips: Sequence[TaggedClip], names: Sequence[str]) -> list[TaggedClip]:
    """The clips, with each tag that is among `names` in their letter case."""
    known = {tag_key(name): name for name in names}
    return [clip.with_tags(known.get(tag_key(tag), tag) for tag in clip.tags) for clip in clips]


def choose_tags(clips: Sequence[TaggedClip], wanted: Sequence[str] = ()) -> tuple[str, ...]:
    """The wanted tags as the data spells them, or else all of them."""
    known = {tag_key(tag): tag for tag in sorted({tag for clip in clips for tag in clip.tags})}
    for name in wanted:
        if tag_key(name) not in known:
            raise unknown_name("tag", name, known.values())
    tags = tuple(dict.fromkeys(known[tag_key(name)] for name in wanted) or known.values())
    check_tags(tags, [0.5] * len(tags))  # now, and not after the training
    return tags


@dataclass(frozen=True)
class Split:
    tags: tuple[str, ...]
    training: list[TaggedClip]
    validation: list[TaggedClip]
    test: list[TaggedClip]

    def __str__(self) -> str:
        return (
            f"{len(self.tags)} tags; {len(self.training)} recordings to train on, "
            f"{len(self.validation)} to validate on and {len(self.test)} to test on"
        )


def split_tagged(
    clips: Sequence[TaggedClip],
    tags: tuple[str, ...],
    allowed_use: str,
    seed: int,
    hold_out: bool = True,
) -> Split:
    """Groups with no side of their own go 80 to 20 into training and validation.

    Without `hold_out`, they all go into training.
    """
    stated = {clip.group for clip in clips if clip.split}
    if not hold_out:
        clips = [c if c.group in stated else replace(c, split="train") for c in clips]
    split = Split(tags, *deal_out(clips, VALIDATION_SHARE, allowed_use, seed))
    sides = {"training": split.training}
    if hold_out and any(clip.group not in stated for clip in clips):
        sides["validation"] = split.validation
    for side, chosen in sides.items():
        present = {tag for clip in chosen for tag in clip.tags}
        for tag in tags:
            if tag not in present:
                raise EdgeError(
                    f"no {tag} is left for {side}: each tag needs at least two recordings or "
                    "groups with a licence that --use allows, one for each side"
                )
    return split
