"""A recording's evidence → its segments, its overlapping spans and its shares."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from edge.arrays import Array
from edge.errors import require
from edge.media.stepping import Audio
from edge.model import Model
from edge.native.abi import CLASSES, LABELS
from edge.segmenting.evidence import LEVELS, WINDOWS_A_SECOND, gather
from edge.segmenting.paths import best_runs
from edge.spans import OVERLAPPING, SHARES, Segment

_DOUBT = 0.01  # added to each probability, so that no one window can outvote many
_CHANGE_COST = 10.0  # in natural logs of probability, summed over windows
_PAUSE_COST = 1.9  # of silence taken for sound: 2.75 s of it pays for two changes, 1.5 s for one
_LOSS_COST = 40.0  # of sound taken for silence
_STEP_FRAMES = 10  # of LEVELS, on each side of a step in the spectrum
_REACH_SECONDS, _SPREAD_SECONDS = 0.5, 0.25  # of the search for that step


def check_settings(model: Model, min_seconds: float) -> None:
    require(model.task == "genre", f"{model.name}: it is a tagger, and segments follow the genre")
    require(0 <= min_seconds < math.inf, f"min_seconds must be 0 or more, not {min_seconds}")


class Timeline:
    def __init__(self, audio: Audio, model: Model, min_seconds: float) -> None:
        check_settings(model, min_seconds)
        self._thresholds = model.thresholds
        self.evidence = gather(audio, model)
        self._min_seconds = min(min_seconds, self.evidence.seconds)
        # A window speaks for its middle, but a silent one shows that all of it is silent.
        reach, is_silent = WINDOWS_A_SECOND // 2, self.evidence.is_silent
        near = np.convolve(np.append(is_silent, False), np.ones(2 * reach + 1, bool))
        self._is_quiet = near[reach:][: len(is_silent)]

    def edges(self) -> Array:
        """The times between which each window speaks, from 0 to the end."""
        times = (np.arange(len(self._is_quiet) + 1) - 0.5) / WINDOWS_A_SECOND + 0.5
        times[0], times[-1] = 0, self.evidence.seconds
        return times

    def _sharpened(self, time: float, earliest: float, latest: float) -> float:
        """The largest step in the spectrum near `time`, with a preference for the nearest."""
        levels, rate = self.evidence.levels, LEVELS.frames
        first = max(math.ceil(rate * max(time - _REACH_SECONDS, earliest)), _STEP_FRAMES)
        last = min(int(rate * min(time + _REACH_SECONDS, latest)), len(levels) - _STEP_FRAMES)
        if first > last:
            return time
        near = levels[first - _STEP_FRAMES : last + _STEP_FRAMES]
        sums = np.lib.stride_tricks.sliding_window_view(near, _STEP_FRAMES, 0).sum(2, dtype=float)
        steps = np.linalg.norm(sums[_STEP_FRAMES:] - sums[:-_STEP_FRAMES], axis=1)
        times = np.arange(first, last + 1) / rate
        nearness = np.exp(-0.5 * ((times - time) / _SPREAD_SECONDS) ** 2)
        return float(times[np.argmax((steps + 1) * nearness)])

    def _best(self, scores: Array, labels: Sequence[str]) -> list[Segment]:
        if not len(scores):
            return []
        runs = best_runs(scores, _CHANGE_COST, math.ceil(self._min_seconds * WINDOWS_A_SECOND))
        times = self.edges()[[*(first for first, _ in runs), -1]].tolist()
        least = max(self._min_seconds, 1 / WINDOWS_A_SECOND / 2)
        for at in range(1, len(runs)):
            time = self._sharpened(times[at], times[at - 1] + least, times[at + 1] - least)
            times[at] = round(time, 3)
        times[-1] = round(times[-1], 3)
        spans = zip(pairwise(times), runs, strict=True)
        return [Segment(start, end, labels[state]) for (start, end), (_, state) in spans]

    def segments(self) -> list[Segment]:
        """What is in the foreground, from the recording's start to its end."""
        logs = np.log(self.evidence.foreground.astype(np.float32) + _DOUBT)
        sounds = logs - logs.max(axis=1, keepdims=True) - _PAUSE_COST * self._is_quiet[:, None]
        return self._best(np.column_stack([sounds, -_LOSS_COST * ~self._is_quiet]), LABELS)

    def spans(self, label: str) -> list[Segment]:
        """Where one class is present at all, in the foreground or not."""

        def log_odds(chance: Array | float) -> Array:
            return np.asarray(np.log((chance + _DOUBT) / (1 - chance + _DOUBT)))

        presence = self.evidence.presence[:, CLASSES.index(label)].astype(np.float32)
        lead = log_odds(presence) - log_odds(self._thresholds[label])
        lead[self._is_quiet] = -_PAUSE_COST
        found = self._best(np.column_stack([np.zeros_like(lead), lead]), ("", label))
        return [span for span in found if span.label]

    def overlapping(self) -> list[Segment]:
        return sorted((span for label in OVERLAPPING for span in self.spans(label)), key=tuple)

    def shares(self) -> dict[str, float]:
        """The seconds of each of SHARES."""
        seconds, music, at = dict.fromkeys(SHARES, 0.0), self.spans("music"), 0
        for start, end, label in self.segments():
            seconds[label] += end - start
            while label == "speech" and at < len(music) and music[at].start < end:
                shared = min(end, music[at].end) - max(start, music[at].start)
                seconds["speech_over_music"] += max(shared, 0)
                if music[at].end > end:
                    break
                at += 1
        return seconds
