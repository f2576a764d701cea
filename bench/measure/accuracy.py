"""The models beside their peers on labelled audio. Ours are scored as `edge-train evaluate` does.

Each peer gets the smoothing and thresholds that suit it best on this very audio. Ours get none.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, product

import numpy as np
from scipy import signal

from bench.measure.models import Setup
from bench.measure.peers import Peer
from bench.measure.timing import Row
from edge.arrays import Array
from edge.errors import require
from edge.native.abi import CLASS_COUNT, CLASSES
from train.console import progress
from train.data.clips import Clip
from train.data.features import read_pieces
from train.evaluation.confusion import Confusion
from train.evaluation.genre import LabelledAudio, Truth, label_codes, music_heard
from train.evaluation.tag_scores import TagScore, truth_of
from train.evaluation.tags import TaggedAudio, score_tagger
from train.evaluation.thresholds import best_threshold
from train.fitting.teacher import grouped

SPEECH, MUSIC, EFFECT = range(3)
_SMOOTHINGS = (0, 0.2, 0.3, 0.4, 0.5, 0.7)  # how much of the last second's scores stays
_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7)
_PIECE_SECONDS = 60


def _peer_scores(peer: Peer, clip: Clip, count: int | None = None) -> Array:
    """[result, class], with a last part of half a second or more; or `count` results."""
    score, size, rows = peer.new_scorer(), peer.seconds * peer.rate, []
    for piece in read_pieces(clip, peer.rate, _PIECE_SECONDS):
        for part in np.split(piece, range(size, len(piece), size)):
            if 2 * len(part) >= peer.rate:
                rows.append(np.array(score(np.pad(part, (0, size - len(part))))))
    count = max(len(rows), 1) if count is None else count
    scores = np.zeros((count, len(peer.classes)))
    scores[: len(rows)] = np.reshape(rows[:count], (-1, len(peer.classes)))
    return scores


def _genre_figures(truth: Truth, labels: Array, music: Array | None) -> Row:
    """`music` is None for a peer that knows only speech."""
    confusion = truth.confusion(labels)
    is_other = truth.labels[truth.labels >= 0] != SPEECH, labels[truth.labels >= 0] != SPEECH
    return {
        "balanced_accuracy": None if music is None else confusion.balanced_accuracy,
        "speech_or_not": Confusion.of(*is_other).balanced_accuracy,
        "music_f1": None if music is None else truth.music_f1(music),
    }


def _peer_settings(
    peer: Peer, recordings: Sequence[Array], truth: Truth
) -> Iterator[tuple[Array, Array | None]]:
    """Its labels under each setting, and where it hears music."""
    known = truth.music >= 0
    for kept in _SMOOTHINGS:
        scores = np.concatenate([_smoothed(scores, kept) for scores in recordings if len(scores)])
        has_our_classes = peer.classes[:CLASS_COUNT] == CLASSES  # then the last three say presence
        music = (
            scores[:, MUSIC - CLASS_COUNT]
            if has_our_classes
            else grouped(scores, peer.classes, "music")
        )
        heard = music > best_threshold(truth.music[known] == 1, music[known])
        if has_our_classes:
            yield scores[:, :CLASS_COUNT].argmax(axis=1), heard
            continue
        speech = grouped(scores, peer.classes, "speech")
        for speech_from, music_from in product(_THRESHOLDS, repeat=2):
            labels = np.select([speech > speech_from, music > music_from], [SPEECH, MUSIC], EFFECT)
            yield labels, heard if len(peer.classes) > 1 else None


def _smoothed(scores: Array, kept: float) -> Array:
    smooth: Array = signal.lfilter([1 - kept], [1, -kept], scores, axis=0)
    return smooth


def _peer_figures(peer: Peer, recordings: Sequence[Array], truth: Truth) -> Row:
    tries = [_genre_figures(truth, *given) for given in _peer_settings(peer, recordings, truth)]
    return {
        key: max((row[key] for row in tries if row[key] is not None), default=None)
        for key in tries[0]
    }


def genre_accuracy(
    data: Sequence[LabelledAudio], setups: Sequence[Setup], peers: Sequence[Peer]
) -> dict[str, list[Row]]:
    """Rows for all of the audio, and for each programme if there are several."""
    setups = [s for s in setups if s.parts[-1].task == "genre"]
    require(bool(setups), "--data is for genre models; give a tagger --tag-data")
    ours = {setup: [audio.decisions(setup.model) for audio in data] for setup in setups}
    first = ours[setups[0]]
    truths = [audio.truth(decisions) for audio, decisions in zip(data, first, strict=True)]
    theirs = {
        peer: [
            [_peer_scores(peer, c, len(found)) for c, found in zip(audio.clips, each, strict=True)]
            for audio, each in zip(data, first, strict=True)
        ]
        for peer in progress([peer for peer in peers if peer.seconds == 1], "Peers")
    }

    def rows(part: slice) -> Iterator[Row]:
        truth = Truth.join(truths[part])
        for setup, found in ours.items():
            decisions = [*chain(*chain(*found[part]))]
            music = music_heard(decisions, setup.model.thresholds["music"])
            yield setup.row | _genre_figures(truth, label_codes(decisions), music)
        for peer, scores in theirs.items():
            yield peer.row | _peer_figures(peer, [*chain(*scores[part])], truth)

    each = [
        {"programme": audio.name} | row
        for at, audio in enumerate(data if len(data) > 1 else ())
        for row in rows(slice(at, at + 1))
    ]
    return {"accuracy": list(rows(slice(None))), "programmes": each}


def _peer_tag_score(peer: Peer, data: TaggedAudio, tags: Sequence[str]) -> TagScore:
    """Its thresholds come from the validation clips, if there are any."""
    tuning, peaks = data.validation or data.scored, {}
    for clip in progress(list(dict.fromkeys(data.scored + tuning)), peer.name):
        scores = _peer_scores(peer, clip)
        peaks[clip] = [grouped(scores, peer.classes, tag).max() for tag in tags]
    columns = zip(truth_of(tuning, tags).T, np.array([peaks[c] for c in tuning]).T, strict=True)
    thresholds = [best_threshold(*column) for column in columns]
    scored = np.array([peaks[clip] for clip in data.scored])
    return TagScore.of(tags, truth_of(data.scored, tags), scored, thresholds)


def taggers_among(setups: Sequence[Setup]) -> list[Setup]:
    taggers = [setup for setup in setups if setup.model.task == "tags"]
    require(bool(taggers), "--tag-data is for taggers; give a genre model --data")
    require(len({s.model.labels for s in taggers}) == 1, "the taggers must have the same tags")
    return taggers


def tag_accuracy(
    data: TaggedAudio, taggers: Sequence[Setup], peers: Sequence[Peer]
) -> dict[str, list[Row]]:
    """Rows for all the tags that the clips have, and for each."""
    scores = [(setup.row, score_tagger(setup.model, data.scored)) for setup in taggers]
    tags = taggers[0].model.labels
    scores += [(peer.row, _peer_tag_score(peer, data, tags)) for peer in peers if peer.tags]
    overall = [
        row
        | {"macro_f1": score.macro["f1"], "micro_f1": score.micro["f1"]}
        | {"mean_average_precision": score.macro["average_precision"]}
        for row, score in scores
    ]
    each = [
        {"tag": tag, "clips": count} | row | score.tags[tag]
        for tag, count in scores[0][1].clips.items()
        for row, score in scores
    ]
    return {"tags": overall, "each_tag": each}
