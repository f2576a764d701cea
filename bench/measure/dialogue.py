"""How far the equaliser lifts dialogue above its background, and whether it leaves music alone.

`python -m bench.measure.dialogue LABELS` prints both as JSON lines, from the validation clips.

A scene is a background alone, and then dialogue over it, in the centre. Each channel has the
background at another delay, so that they are uncorrelated. The scene is processed twice, the
second time with the background inverted: the sum of the outputs is then the dialogue and the
difference is the background (Hagerman and Olofsson's method), whatever the equaliser chose to do.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy import signal

from bench.measure.timing import Row
from edge import Equalizer, Model, load
from edge.arrays import Floats
from edge.cli.command import new_parser, run
from edge.errors import require
from train.data.clips import Clip, read_clips
from train.data.features import first_piece

RATE = 24_000
RATIOS_DB = (10, 5, 0, -5)  # of the dialogue to its background
_LEAD_SECONDS, _DIALOGUE_SECONDS, _MUSIC_SECONDS = 5, 25, 60
_DELAY_FRAMES = round(0.137 * RATE)  # from one channel's background to the next
_LEVEL = 10 ** (-24 / 10)  # a broadcast's loudness
# layout: each channel's gain for dialogue and for the background, and its weight in loudness
LAYOUTS = {
    "stereo": np.array([[1, 1], [1, 1], [1, 1]], np.float32),
    "5.1": np.array([[0, 0, 1, 0, 0, 0], [1, 1, 0, 0, 0.7, 0.7], [1, 1, 1, 0, 1.41, 1.41]], "f"),
}


def k_weighted(samples: Floats, rate: int) -> Floats:
    """By the analogue prototypes of ITU-R BS.1770's two filters."""
    shelf, middle = 10 ** (4 / 20), 10 ** (2 / 20)
    stages = (
        ([shelf, middle / 0.7072, 1], [1, 1 / 0.7072, 1], 1_682),
        ([1, 0, 0], [1, 1 / 0.5003, 1], 38.135),
    )
    sections = [
        np.concatenate(signal.bilinear(top, bottom, 0.5 / np.tan(np.pi * hz / rate)))
        for top, bottom, hz in stages
    ]
    return np.asarray(signal.sosfilt(sections, samples, axis=0), np.float32)


def _power(samples: Floats, layout: str) -> float:
    """Loudness while there is dialogue, with no gate."""
    weighted = k_weighted(samples[_LEAD_SECONDS * RATE :], RATE)
    return float(np.einsum("fc,fc->c", weighted, weighted) @ LAYOUTS[layout][2]) / len(weighted)


def _decibels(ratio: float) -> float:
    return float(10 * np.log10(ratio))


def _processed(pcm: Floats, model: Model, presets: Path | None) -> tuple[Floats, list[Row]]:
    """The output in time with the input, and the mode and the preset after each second."""
    equalizer = Equalizer(RATE, pcm.shape[1], model=model, presets=presets)
    parts, choices = [], []
    for start in range(0, len(pcm), RATE):
        parts.append(equalizer.process(pcm[start : start + RATE]))
        choices.append({"mode": equalizer.mode, "preset": equalizer.preset})
    parts.append(equalizer.process(np.zeros_like(pcm[: equalizer.latency_frames])))
    return np.concatenate(parts)[equalizer.latency_frames :], choices


def _speech_percent(choices: Sequence[Row], key: str) -> float:
    return 100 * float(np.mean([choice[key] == "speech" for choice in choices]))


def _spread(background: Floats, layout: str) -> Floats:
    gains = LAYOUTS[layout][1]
    delayed = [np.roll(background, channel * _DELAY_FRAMES) for channel in range(len(gains))]
    return np.asarray(np.column_stack(delayed) * gains, np.float32)


def scene_lifts(
    speech: Floats, background: Floats, layout: str, model: Model, presets: Path | None = None
) -> Iterator[Row]:
    """A row for each ratio. Both sounds are mono at `RATE`, and are looped to length."""
    frames, lead = _DIALOGUE_SECONDS * RATE, _LEAD_SECONDS * RATE
    dialogue = np.pad(np.resize(speech, frames), (lead, 0))[:, None] * LAYOUTS[layout][0]
    bed = _spread(np.resize(background, lead + frames), layout)
    dialogue, bed = (part * (_LEVEL / _power(part, layout)) ** 0.5 for part in (dialogue, bed))
    for ratio_db in RATIOS_DB:
        share = 1 / (1 + 10 ** (-ratio_db / 10))
        front, back = dialogue * share**0.5, bed * (1 - share) ** 0.5
        first, choices = _processed(front + back, model, presets)
        second, _ = _processed(front - back, model, presets)
        front_power, back_power = (_power(first + sign * second, layout) / 4 for sign in (1, -1))
        yield {
            "lift_db": _decibels(front_power / back_power) - ratio_db,
            "loudness_change_db": _decibels((front_power + back_power) / _LEVEL),
            "mode_is_speech_percent": _speech_percent(choices[_LEAD_SECONDS:], "mode"),
            "preset_is_speech_percent": _speech_percent(choices[_LEAD_SECONDS:], "preset"),
        }


def _joined(clips: Sequence[Clip], random: np.random.Generator) -> Floats:
    """Clips in a random order, each at one level, for as long as a scene lasts."""
    parts: list[Floats] = []
    for index in random.permutation(len(clips)):
        piece = first_piece(clips[index], RATE, _LEAD_SECONDS + _DIALOGUE_SECONDS)
        if piece.any():
            parts.append(piece / piece.std())
        if sum(map(len, parts)) >= (_LEAD_SECONDS + _DIALOGUE_SECONDS) * RATE:
            break
    return np.concatenate(parts)


def _dialogue_rows(
    clips: dict[str, list[Clip]], model: Model, presets: Path | None, scenes: int
) -> Iterator[Row]:
    random, backgrounds = np.random.default_rng(0), (clips["music"], clips["effect"])
    sounds = [
        (_joined(clips["speech"], random), _joined(backgrounds[scene % 2], random))
        for scene in range(scenes)
    ]
    for layout in LAYOUTS:
        lifts = zip(*(scene_lifts(*two, layout, model, presets) for two in sounds), strict=True)
        for ratio_db, rows in zip(RATIOS_DB, lifts, strict=True):
            means = {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}
            yield {
                "layout": layout,
                "ratio_db": ratio_db,
                **means,
                "least_lift_db": min(row["lift_db"] for row in rows),
                "most_loudness_change_db": max(abs(row["loudness_change_db"]) for row in rows),
            }


def _music_row(clips: Sequence[Clip], model: Model, presets: Path | None) -> Row:
    choices, changes = [], []
    for clip in clips:
        pcm = _spread(first_piece(clip, RATE, _MUSIC_SECONDS), "stereo")
        out, chosen = _processed(pcm, model, presets)
        before, after = ((x @ [1, -1]).var() / (x @ [1, 1]).var() for x in (pcm, out))
        choices += chosen
        changes.append(_decibels(after / before))
    return {
        "recordings": len(clips),
        "mode_is_speech_percent": _speech_percent(choices, "mode"),
        "preset_is_speech_percent": _speech_percent(choices, "preset"),
        "median_width_change_db": float(np.median(changes)),
        "most_narrowing_db": -min(changes),
    }


def measure(
    labels: Path, model: Model, presets: Path | None = None, scenes: int = 20
) -> dict[str, list[Row]]:
    held_out = [clip for clip in read_clips([labels]) if clip.split == "validation"]
    clips = {name: [clip for clip in held_out if clip.label == name] for name in model.labels}
    require(all(clips.values()), f"{labels}: each class needs clips whose split is validation")
    return {
        "dialogue": list(_dialogue_rows(clips, model, presets, scenes)),
        "music": [_music_row(clips["music"], model, presets)],
    }


def _print_figures(options: argparse.Namespace) -> None:
    for rows in measure(options.labels, load(options.model), options.presets).values():
        for row in rows:
            shown = {k: round(v, 2) if isinstance(v, float) else v for k, v in row.items()}
            print(json.dumps(shown))


if __name__ == "__main__":
    parser = new_parser("edge-bench", "Measures how far the equaliser lifts dialogue.")
    parser.add_argument("labels", type=Path, help="a label table with a split column")
    parser.add_argument("--model", default="default", metavar="NAME|PATH")
    parser.add_argument("--presets", type=Path, metavar="FILE")
    parser.set_defaults(action=_print_figures)
    sys.exit(run(parser, None, extra="bench"))
