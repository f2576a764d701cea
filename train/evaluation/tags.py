"""Scores any tagger on tagged clips, through the same path as `edge tag`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge.engines.clip_tagger import ClipTagger
from edge.errors import EdgeError
from edge.media.running import classify_file, load_for_files
from edge.model import Model
from train.console import progress
from train.data.tagged_clips import Split, TaggedClip, spelt_as
from train.evaluation.tag_scores import TagScore, truth_of


def clips_to_score(clips: Sequence[TaggedClip]) -> list[TaggedClip]:
    """Validation clips chose the thresholds, so test clips are scored alone where there are any."""
    return [c for c in clips if c.split == "test"] or [c for c in clips if c.split != "train"]


def scores_in(model: Model | ClipTagger, clip: TaggedClip) -> NDArray[np.float64]:
    """[result, tag]. A clip too short for any result has one of zeros."""
    rows = [list(result.scores.values()) for result in classify_file(model, clip.path)]
    return np.array(rows or [[0.0] * len(model.thresholds)])


def score_tagger(model: Model | ClipTagger, clips: Sequence[TaggedClip]) -> TagScore:
    """A clip's score for a tag is its highest. Clips with other tags count as having none."""
    tags = list(model.thresholds)
    truth = truth_of(spelt_as(clips, tags), tags)
    if not truth.any():
        raise EdgeError(f"no clip to score has any of the model's tags: {', '.join(tags)}")
    scores = np.array([scores_in(model, clip).max(axis=0) for clip in progress(clips, "Clips")])
    return TagScore.of(tags, truth, scores, list(model.thresholds.values()))


def show_held_out(model: Path, split: Split) -> None:
    loaded = load_for_files(str(model), None)
    for name, clips in (("validation", split.validation), ("test", split.test)):
        if clips:
            score_tagger(loaded, clips).show(name)
