"""How right the models are: against their float networks, and beside peers on labelled audio.

Each peer gets the smoothing and thresholds that suit it best on this very audio. Ours get none.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal
from sklearn.metrics import precision_recall_curve

from bench.measure.models import Setup
from bench.measure.peers import Peer
from bench.measure.timing import RATE, Pcm, Row
from edge.arrays import Array
from edge.errors import require
from edge.model import Model
from edge.modelfile.reading import engine_of, read_description
from edge.native.abi import CLASSES, LABELS
from export.parity import Parity, float_reference
from export.probe import probe_samples
from train.data.clips import Clip, read_clips
from train.data.features import read_pieces
from train.data.tagged_clips import read_tagged, spelt_as
from train.evaluation.confusion import Confusion
from train.evaluation.genre import find_programmes, read_seconds
from train.evaluation.tag_scores import TagScore, truth_of
from train.evaluation.tags import clips_to_score

SPEECH, MUSIC, EFFECT = range(3)
_SMOOTHINGS = (0, 0.3, 0.5, 0.7)  # how much of the last second's scores stays
_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7)
_YAMNET_GROUPS = {
    "speech": "Speech|Child speech, kid speaking|Conversation|Narration, monologue",
    "music": "Music|Singing|Musical instrument|Choir|Rapping",
    "Alarm_bell_ringing": "Alarm|Alarm clock|Doorbell|Ding-dong|Telephone bell ringing|Ringtone|"
    "Buzzer|Smoke detector, smoke alarm|Fire alarm|Beep, bleep",
    "Cat": "Cat|Purr|Meow|Caterwaul",
    "Dishes": "Dishes, pots, and pans|Cutlery, silverware",
    "Dog": "Dog|Bark|Yip|Howl|Bow-wow|Whimper (dog)",
    "Electric_shaver_toothbrush": "Electric shaver, electric razor|Electric toothbrush",
    "Frying": "Frying (food)|Sizzle",
    "Running_water": "Water tap, faucet|Sink (filling or washing)|Bathtub (filling or washing)",
    "Vacuum_cleaner": "Vacuum cleaner",
}
_YAMNET_GROUPS["Speech"] = _YAMNET_GROUPS["speech"]


def parity(setup: Setup) -> Iterator[Row]:
    """An exported file holds no float network to compare with."""
    if setup.tagger is None and engine_of(setup.name) == "native":
        found = Parity.between(_probed(setup.model), _float_results(setup.name))
        yield setup.row | asdict(found)


def _probed(model: Model) -> list[Any]:
    return model.stream(RATE).push(probe_samples())


@functools.cache
def _float_results(name: str) -> list[Any]:
    return _probed(float_reference(read_description(name)))


def _group(peer: Peer, scores: Array, name: str) -> Array:
    """The highest of a peer's classes that mean `name`; 0 if none does."""
    wanted = {name, *_YAMNET_GROUPS.get(name, "").split("|")}
    highest: Array = scores[:, [known in wanted for known in peer.classes]].max(axis=1, initial=0)
    return highest


def _pieces(path: Path, seconds: int) -> Iterator[Pcm]:
    """48 kHz int16, with a last part of half a second or more."""
    for piece in read_pieces(Clip(path, "", ""), RATE, seconds):
        if 2 * len(piece) >= RATE:
            whole = np.pad(piece, (0, -len(piece) % RATE))
            yield np.rint(whole.clip(-1, 1) * 32_767).astype(np.int16)[:, None]


def _results(path: Path, setups: Sequence[Setup], peers: Sequence[Peer]) -> dict[Any, list[Any]]:
    """Everyone's results on one recording, which is decoded once."""
    ours: dict[Any, Callable[[Pcm], list[Any]]] = {s: s.stream(RATE, 1).push for s in setups}
    theirs = {peer: peer.stream() for peer in peers}
    results: dict[Any, list[Any]] = {system: [] for system in (*ours, *theirs)}
    for piece in _pieces(path, max((peer.seconds for peer in peers), default=1)):
        for setup, push in ours.items():
            results[setup] += push(piece)
        for peer, push in theirs.items():
            step = peer.seconds * RATE
            results[peer] += [push(piece[at : at + step]) for at in range(0, len(piece), step)]
    return results


def _genre_figures(truth: Array, given: Array, knows_music: bool = True) -> Row:
    is_speech = truth == SPEECH
    recalls = [
        np.mean((given == SPEECH)[side] == want)
        for side, want in ((is_speech, True), (~is_speech, False))
        if side.any()
    ]
    balanced = Confusion.of(truth, given).balanced_accuracy if knows_music else None
    return {"balanced_accuracy": balanced, "speech_or_not": 100 * float(np.mean(recalls))}


def _peer_labels(peer: Peer, recordings: Sequence[Array], scored: Array) -> Iterator[Array]:
    """Its labels under each setting."""
    for kept in _SMOOTHINGS:
        smooth = [signal.lfilter([1 - kept], [1, -kept], scores, axis=0) for scores in recordings]
        scores = np.concatenate(smooth)[scored]
        if peer.classes == CLASSES:
            yield scores.argmax(axis=1)
            continue
        speech, music = (_group(peer, scores, name) for name in CLASSES[:2])
        for speech_from, music_from in product(_THRESHOLDS, repeat=2):
            yield np.select([speech > speech_from, music > music_from], [SPEECH, MUSIC], EFFECT)


def _labelled_recordings(source: Path) -> Iterator[tuple[Path, dict[int, str] | str]]:
    """Each with the labels of its scored seconds, or one label for all its seconds with sound."""
    source.stat()  # raises if it is missing
    programmes = find_programmes(source)
    for audio, table in programmes:
        yield audio, {row.index: row.label for row in read_seconds(table) if row.scored}
    for clip in [] if programmes else read_clips([source]):
        if clip.split != "train":
            yield clip.path, clip.label


def genre_accuracy(source: Path, setups: Sequence[Setup], peers: Sequence[Peer]) -> Iterator[Row]:
    setups = [s for s in setups if s.parts[-1].task == "genre"]
    require(bool(setups), "--data is for genre models; give a tagger --tag-data")
    peers = [peer for peer in peers if peer.seconds == 1]
    truth, heard = list[int](), dict[Any, list[Any]]()
    for path, labels in _labelled_recordings(source):
        results = _results(path, setups, peers)
        for at, decision in enumerate(results[setups[0]]):
            is_clip = isinstance(labels, str) and decision.label != "silence"
            label = labels.get(at) if isinstance(labels, dict) else labels if is_clip else None
            truth.append(CLASSES.index(label) if label else -1)
        for system, found in results.items():
            heard.setdefault(system, []).extend([found] if found else [])
    scored = np.array(truth) >= 0
    require(bool(scored.any()), f"{source}: it has no sound to score, outside rows marked train")
    expected = np.array(truth)[scored]
    for setup in setups:
        given = np.array([LABELS.index(d.label) for found in heard[setup] for d in found])
        yield setup.row | _genre_figures(expected, given[scored])
    for peer in peers:
        settings = _peer_labels(peer, list(map(np.array, heard[peer])), scored)
        tries = [_genre_figures(expected, given, len(peer.classes) > 1) for given in settings]
        best = {key: value and max(row[key] for row in tries) for key, value in tries[0].items()}
        yield {"model": peer.name, "engine": "peer", **best}


def _best_threshold(truth: Array, scores: Array) -> float:
    if not truth.any():
        return 0.5
    precision, recall, thresholds = precision_recall_curve(truth, scores)
    f1 = precision * recall / (precision + recall + 1e-12)
    return float(thresholds[f1[:-1].argmax()]) - 1e-6


def tag_accuracy(source: Path, setups: Sequence[Setup], peers: Sequence[Peer]) -> Iterator[Row]:
    """A clip's score is its highest. YAMNet's thresholds come from the validation clips, if any."""
    setups = [setup for setup in setups if setup.model.task == "tags"]
    require(bool(setups), "--tag-data is for taggers; give a genre model --data")
    tags = setups[0].model.labels
    require(all(s.model.labels == tags for s in setups), "the taggers must have the same tags")
    peers = [peer for peer in peers if len(peer.classes) > len(CLASSES) or peer.seconds > 1]
    clips = spelt_as(read_tagged([source]), tags)
    test = clips_to_score(clips)
    require(bool(truth_of(test, tags).any()), f"{source}: no clip to score has the tagger's tags")
    tuning = [clip for clip in clips if clip.split == "validation"] or test
    results = {clip: _results(clip.path, setups, peers) for clip in dict.fromkeys(test + tuning)}

    def peaks(system: Setup | Peer, chosen: Sequence[Any]) -> Array:
        rows = np.zeros((len(chosen), len(tags)))
        for row, found in zip(rows, (results[clip][system] for clip in chosen), strict=True):
            if found and isinstance(system, Peer):
                row[:] = [_group(system, np.array(found), tag).max() for tag in tags]
            elif found:
                row[:] = np.max([list(result.scores.values()) for result in found], axis=0)
        return rows

    systems: list[Setup | Peer] = [*setups, *peers]
    for system in systems:
        if isinstance(system, Setup):
            row, thresholds = system.row, list(system.model.thresholds.values())
        else:
            row = {"model": system.name, "engine": "peer"}
            columns = zip(truth_of(tuning, tags).T, peaks(system, tuning).T, strict=True)
            thresholds = [_best_threshold(*column) for column in columns]
        score = TagScore.of(tags, truth_of(test, tags), peaks(system, test), thresholds)
        figures = {"macro_f1": score.macro["f1"], "micro_f1": score.micro["f1"]}
        yield row | figures | {"mean_average_precision": score.macro["average_precision"]}
