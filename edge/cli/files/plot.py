"""The spectrogram, the scores and the mode of one file, on one time axis."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from numpy.typing import NDArray

from edge.cli.formats import segments
from edge.errors import EdgeError, unknown_name
from edge.media.decode import open_audio, reading
from edge.media.stepping import each_second
from edge.modelfile.layers import FrontEnd
from edge.native.abi import CLASSES
from edge.results import Decision
from edge.system.files import replacing
from edge.system.messages import printable

_COLOURS = {"speech": "#0072b2", "music": "#e69f00", "effect": "#009e73", "silence": "#d0d0d0"}
_FRONT_END = FrontEnd("hann", 0.04, 0.02, 48, 80, 40, 7_000, floor=1e-5)
_MAX_COLUMNS = 4_000


def _spectrogram(name: str, track: int | None, seconds: int) -> NDArray[np.float64]:
    """Band energies in dB as [band, column], averaged down to what a picture can show."""
    frames = seconds * _FRONT_END.frames
    columns = min(frames, _MAX_COLUMNS)
    sums = np.zeros((columns, _FRONT_END.bands))
    owners = np.arange(_FRONT_END.frames)
    with reading(name), open_audio(name, track) as audio:
        for stages, _ in each_second(audio, _FRONT_END):
            if owners[0] < frames and stages.compute_features() is not None:
                np.add.at(sums, owners * columns // frames, stages.energies.T)
            owners += _FRONT_END.frames
    decibels: NDArray[np.float64] = 10 * np.log10(sums.T * columns / frames + 1e-12)
    return decibels


def plot(name: str, track: int | None, decisions: list[Decision], path: Path) -> None:
    kinds = FigureCanvasBase.get_supported_filetypes()
    if path.suffix[1:].lower() not in kinds:
        raise unknown_name("picture ending", path.suffix, kinds)
    if not decisions:
        raise EdgeError(f"{name}: too short to plot")
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    top, middle, bottom = figure.subplots(3, sharex=True, height_ratios=(5, 3, 1.3))
    top.set_title(printable(Path(name).name), parse_math=False)

    decibels, edges_hz = _spectrogram(name, track, len(decisions)), _FRONT_END.band_edges_hz
    extent = (0, len(decisions), 0.5, _FRONT_END.bands + 0.5)
    top.imshow(
        decibels, "magma", origin="lower", aspect="auto", extent=extent, vmin=decibels.max() - 70
    )
    ticks_hz = [250, 500, 1_000, 2_000, 4_000]
    top.set_yticks(np.interp(ticks_hz, edges_hz, range(len(edges_hz))), map(str, ticks_hz))
    top.set_ylabel("Hz")

    times = [decision.start for decision in decisions] + [decisions[-1].end]
    for label in CLASSES:
        scores = [decision.scores[label] for decision in decisions]
        middle.stairs(scores, times, baseline=None, color=_COLOURS[label], linewidth=1.8)
    middle.axhline(0.5, color="grey", linestyle=":", linewidth=1)
    middle.set(ylabel="score", ylim=(-0.05, 1.05))

    for row, merge in enumerate(("mode", "label")):
        found = list(segments(decisions, merge))
        for label, colour in _COLOURS.items():
            spans = [(start, end - start) for start, end, heard in found if heard == label]
            bottom.broken_barh(spans, (row - 0.4, 0.8), color=colour, label=None if row else label)
    bottom.set_yticks([0, 1], ["mode", "label"])
    bottom.set(xlabel="seconds", xlim=(0, times[-1]))
    figure.legend(loc="outside lower center", ncols=len(_COLOURS), frameon=False)
    with replacing(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a title in a script the font lacks
        figure.savefig(partial, dpi=100)
