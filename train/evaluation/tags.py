"""Scores any tagger on tagged clips, through the same path as `edge tag`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge.engines.clip_features import SECONDS as CLIP_SECONDS
from edge.engines.clip_tagger import ClipTagger
from edge.errors import naming, require, unknown_name
from edge.media.finding import is_media, media_files
from edge.media.running import classify_file, load_for_files
from edge.model import Model
from train.console import progress
from train.data.clips import read_clips
from train.data.tables import read_table
from train.data.tagged_clips import NO_TAG, Split, TaggedClip, read_tagged, spelt_as, tag_key
from train.evaluation.events import COOLDOWN_SECONDS, FalseEvents, count_events
from train.evaluation.selection import Selection
from train.evaluation.tag_scores import TagScore, Truth, truth_of

AnyTagger = Model | ClipTagger


@dataclass(frozen=True)
class TaggedAudio:
    """The clips of one table or folder, with their tags as a model spells them."""

    name: str
    scored: list[TaggedClip]
    validation: list[TaggedClip]
    files: list[Path]  # all that it names


def _truth_with_tags(clips: Sequence[TaggedClip], tags: Sequence[str]) -> Truth:
    truth = truth_of(clips, tags)
    require(bool(truth.any()), f"no clip to score has any of the model's tags: {', '.join(tags)}")
    return truth


def _mapped(
    clips: Sequence[TaggedClip], tags: Sequence[str], table: Path, encoding: str | None
) -> list[TaggedClip]:
    """A label that the table leaves out stays as it is."""
    labels = {tag_key(label): label for clip in clips for label in clip.tags}
    known, meanings = {tag_key(tag): tag for tag in tags}, defaultdict[str, list[str]](list)
    for row in read_table(table, (("label", "category"), "tag"), encoding):
        label, tag = row["label"] or row["category"], tag_key(row["tag"])
        if tag_key(label) not in labels:
            raise row.error(unknown_name("label", label, sorted(labels.values())))
        if tag not in (*known, "", NO_TAG):
            raise row.error(unknown_name("tag", row["tag"], tags))
        meanings[tag_key(label)] += [known[tag]] if tag in known else []
    return [
        clip.with_tags(tag for label in clip.tags for tag in meanings.get(tag_key(label), [label]))
        for clip in clips
    ]


def tagged_audio(source: Path, tags: Sequence[str], selection: Selection) -> TaggedAudio:
    """Validation clips chose the thresholds, so test clips are scored alone where there are any."""
    listed = read_tagged([source], selection.audio, encoding=selection.encoding)
    if selection.tag_map:
        listed = _mapped(listed, tags, selection.tag_map, selection.encoding)
    clips = list(filter(selection.takes, spelt_as(listed, tags)))
    scored = [c for c in clips if c.split == "test" or selection.with_training] or clips
    with naming(source):
        require(bool(scored), selection.no_rows)
        _truth_with_tags(scored, tags)
    validation = [clip for clip in clips if clip.split == "validation"]
    return TaggedAudio(source.name, scored, validation, [source, *(clip.path for clip in listed)])


def background_audio(source: Path, selection: Selection) -> Iterator[tuple[str, list[Path]]]:
    """Names and recordings: one recording, all in a folder, or each class of a genre table."""
    source.stat()  # raises if it is missing
    if source.is_dir() or is_media(source):
        yield source.name, media_files(source) if source.is_dir() else [source]
        return
    by_class = defaultdict[str, list[Path]](list)
    for clip in filter(selection.takes, read_clips([source], encoding=selection.encoding)):
        by_class[f"{source.name}, {clip.label}"].append(clip.path)
    require(bool(by_class), f"{source}: {selection.no_rows}")
    yield from by_class.items()


@dataclass(frozen=True)
class Heard:
    """What a tagger made of one recording."""

    scores: NDArray[np.float64]  # [result, tag]; zeros if it is too short for any result
    events: NDArray[np.int64]  # [tag]
    hours: float

    @classmethod
    def of(cls, model: AnyTagger, path: Path) -> Heard:
        results, thresholds = classify_file(model, path), list(model.thresholds.values())
        rows = [list(result.scores.values()) for result in results]
        scores = np.array(rows or [[0.0] * len(thresholds)])
        cooldown = COOLDOWN_SECONDS // (1 if isinstance(model, Model) else CLIP_SECONDS)
        seconds = sum(result.end - result.start for result in results)
        return cls(scores, count_events(scores > thresholds, cooldown), seconds / 3_600)


def events_an_hour(
    tags: Sequence[str], heard: Sequence[Heard], counted: NDArray[np.bool_]
) -> dict[str, float]:
    """Over the recordings that are `counted`, as [recording, tag], for each tag that has any."""
    events = (np.array([one.events for one in heard]) * counted).sum(axis=0)
    hours = np.array([one.hours for one in heard]) @ counted
    return {tag: float(events[at] / hours[at]) for at, tag in enumerate(tags) if hours[at]}


def score_tagger(model: AnyTagger, clips: Sequence[TaggedClip]) -> TagScore:
    """A clip's score for a tag is its highest. Clips with other tags count as having none."""
    tags = list(model.thresholds)
    truth = _truth_with_tags(spelt_as(clips, tags), tags)
    heard = [Heard.of(model, clip.path) for clip in progress(clips, "Clips")]
    peaks = np.array([one.scores.max(axis=0) for one in heard])
    score = TagScore.of(tags, truth, peaks, list(model.thresholds.values()))
    return replace(score, false_events_an_hour=events_an_hour(tags, heard, ~truth))


def score_background(model: AnyTagger, name: str, paths: Sequence[Path]) -> FalseEvents:
    tags, heard = list(model.thresholds), [Heard.of(model, p) for p in progress(paths, name)]
    hours = sum(one.hours for one in heard)
    require(hours > 0, f"{name}: it holds no audio")
    counted = np.ones((len(heard), len(tags)), bool)
    return FalseEvents(name, hours, events_an_hour(tags, heard, counted))


def show_held_out(model: Path, split: Split) -> None:
    loaded = load_for_files(str(model), None)
    for name, clips in (("validation", split.validation), ("test", split.test)):
        if clips:
            score_tagger(loaded, clips).show(name)
