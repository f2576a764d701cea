"""The spectrogram, the scores and the mode of one file, on one time axis."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from edge.arrays import Array
from edge.cli.files.curves import Curves
from edge.engines.stages import Stages
from edge.errors import unknown_name
from edge.media.decode import AudioFile
from edge.modelfile.layers import FrontEnd
from edge.system.messages import printable
from edge.system.outputs import is_standard_output

_COLOURS = {"speech": "#0072b2", "music": "#e69f00", "effect": "#009e73", "silence": "#d0d0d0"}
_FRONT_END = FrontEnd("hann", 0.04, 0.02, 48, 80, 40, 7_000, floor=1e-5)
_MAX_COLUMNS = 4_800


class Spectrogram:
    """Gathered while the audio passes, and averaged down to what a picture can show."""

    def __init__(self, audio: AudioFile) -> None:
        self._stages = Stages.of(_FRONT_END, audio.sample_rate, audio.channels, audio.layout)
        self._sums = np.zeros((_MAX_COLUMNS, _FRONT_END.bands))
        self._frames, self._frames_a_column = 0, 1

    def add(self, chunk: Array) -> None:
        for _ in self._stages.seconds(chunk):
            frames = np.arange(self._frames, self._frames + _FRONT_END.frames)
            self._frames += _FRONT_END.frames
            if self._frames > _MAX_COLUMNS * self._frames_a_column:
                pairs = self._sums[::2] + self._sums[1::2]
                self._sums = np.concatenate([pairs, np.zeros_like(pairs)])
                self._frames_a_column *= 2
            if self._stages.compute_features() is not None:
                np.add.at(self._sums, frames // self._frames_a_column, self._stages.energies.T)
            self._stages.decide()

    def finish(self) -> tuple[Array, float]:
        """Band energies in dB as [band, column], and the seconds that they span."""
        self.add(self._stages.rest_of_second())
        columns = -(-self._frames // self._frames_a_column)
        decibels = 10 * np.log10(self._sums[:columns].T / self._frames_a_column + 1e-12)
        return decibels, columns * self._frames_a_column / _FRONT_END.frames


def picture_format(name: str) -> str:
    ending = ".png" if is_standard_output(name) else Path(name).suffix
    if ending[1:].lower() not in (kinds := FigureCanvasBase.get_supported_filetypes()):
        raise unknown_name("picture ending", ending, kinds)
    return ending[1:].lower()


def plot(name: str, spectrogram: Spectrogram, curves: Curves, path: Path, kind: str) -> None:
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    top, middle, bottom = figure.subplots(3, sharex=True, height_ratios=(5, 3, 1.3))
    top.set_title(printable(Path(name).name), parse_math=False)

    (decibels, seconds), edges_hz = spectrogram.finish(), _FRONT_END.band_edges_hz
    extent = (0, seconds, 0.5, _FRONT_END.bands + 0.5)
    top.imshow(
        decibels, "magma", origin="lower", aspect="auto", extent=extent, vmin=decibels.max() - 70
    )
    ticks_hz = [250, 500, 1_000, 2_000, 4_000]
    top.set_yticks(np.interp(ticks_hz, edges_hz, range(len(edges_hz))), map(str, ticks_hz))
    top.set_ylabel("Hz")

    for label, scores in curves.scores.items():
        middle.stairs(scores, curves.edges, baseline=None, color=_COLOURS[label], linewidth=1.8)
    for threshold in set(curves.thresholds.values()):
        middle.axhline(threshold, color="grey", linestyle=":", linewidth=1)
    middle.set(ylabel="score", ylim=(-0.05, 1.05))

    for row, found in enumerate(curves.rows.values()):
        for label, colour in _COLOURS.items():
            spans = [(start, end - start) for start, end, heard in found if heard == label]
            bottom.broken_barh(spans, (row - 0.4, 0.8), color=colour)
    bottom.set_yticks(range(len(curves.rows)), curves.rows)
    bottom.set(xlabel="seconds", xlim=(0, curves.edges[-1]))
    keys = [Patch(color=colour, label=label) for label, colour in _COLOURS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a title in a script the font lacks
        figure.savefig(path, dpi=100, format=kind)
