"""The genre study's results → its tables, plots and verdicts, beside the paper's figures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from edge.native.abi import CLASS_COUNT, CLASSES
from train.evaluation.confusion import Confusion
from train.studies.figures import (
    PAPERS,
    Spread,
    draw_spreads,
    markdown_table,
    new_figure,
    verdict,
    write_study,
)
from train.studies.genre_runs import BY_RECORDING, BY_SECOND, PROGRAMMES
from train.studies.runs import Lab

Shares = NDArray[np.float64]  # [seed, true class, label given], in percent
_PAPER_SHARES = {
    "gmm": np.array([[[95.31, 3.13, 1.56], [3.13, 89.06, 7.81], [2.60, 13.02, 84.38]]]),
    "dnn": np.array([[[97.40, 1.04, 1.56], [1.56, 94.27, 4.17], [0.52, 4.17, 95.31]]]),
}
_PAPER_SWEEPS = {
    "First hidden layer": {"60": 93.40, "90": 93.57, "120": 93.75, "150": 93.23, "180": 93.40},
    "Epochs": {"300": 91.66, "400": 93.23, "500": 94.60, "1000": 95.66, "1500": 95.48},
}
_CLAIMED_LEAD = 6


def _shares(counts: Any) -> Shares:
    values = np.array(counts)
    shares: Shares = 100 * values / np.maximum(values.sum(axis=2, keepdims=True), 1)
    return shares[:, :, :CLASS_COUNT]


def _accuracy(shares: Shares) -> Spread:
    """The mean recall of the classes that occur."""
    recalls = shares.trace(axis1=1, axis2=2) / shares.any(axis=2).sum(axis=1)
    return Spread.of(recalls.tolist())


def _mixed_up(shares: Shares) -> Spread:
    """The mean of music taken for effects and effects taken for music."""
    return Spread.of(((shares[:, 1, 2] + shares[:, 2, 1]) / 2).tolist())


@dataclass(frozen=True)
class Findings:
    runs: dict[tuple[str, str], list[Any]]  # (model, split) or (sweep, setting): a result a seed
    sweeps: dict[str, list[str]]
    epochs: int
    class_seconds: int
    default: Confusion | None  # on the programmes

    @property
    def tests(self) -> list[str]:
        splits = [split for split in (BY_SECOND, BY_RECORDING) if ("gmm", split) in self.runs]
        return splits + [PROGRAMMES] * (self.default is not None)

    def headline(self, model: str, test: str) -> Shares:
        runs = self.runs[model, BY_SECOND if test == PROGRAMMES else test]
        return _shares([(run if model == "gmm" else run[str(self.epochs)])[test] for run in runs])

    def swept(self, test: str) -> dict[str, dict[str, Spread]]:
        def accuracy(runs: list[Any], epoch: object) -> Spread:
            return _accuracy(_shares([run[str(epoch)][test] for run in runs]))

        longest = self.runs["dnn", BY_SECOND]
        return {"Epochs": {epoch: accuracy(longest, epoch) for epoch in longest[0]}} | {
            sweep: {name: accuracy(self.runs[sweep, name], self.epochs) for name in names}
            for sweep, names in self.sweeps.items()
        }


def _plot_confusions(matrices: dict[str, dict[str, Shares]]) -> Figure:
    figure = new_figure(3 * len(matrices["gmm"]), 5.6)
    for row, (model, tests) in zip(
        figure.subplots(2, len(matrices["gmm"])), matrices.items(), strict=True
    ):
        for axes, (test, shares) in zip(row, tests.items(), strict=True):
            axes.imshow(mean := shares.mean(axis=0), "Blues", vmin=0, vmax=100)
            for (truth, given), value in np.ndenumerate(mean):
                colour = "white" if value > 55 else "black"
                axes.text(given, truth, f"{value:.1f}", ha="center", va="center", color=colour)
            axes.set_xticks(range(CLASS_COUNT), CLASSES)
            axes.set_yticks(range(CLASS_COUNT), CLASSES)
            axes.set_title(f"{model.upper()}, {test}")
    figure.supylabel("true class")
    figure.supxlabel("class given, %")
    return figure


def _plot_sweeps(sweeps: dict[str, dict[str, Spread]]) -> Figure:
    figure = new_figure(11, 6)
    for axes, (sweep, found) in zip(
        figure.subplots(2, 3, sharey=True).flat, sweeps.items(), strict=True
    ):
        draw_spreads(axes, list(found), list(found.values()), label="here")
        paper = _PAPER_SWEEPS.get(sweep, {})
        if paper.keys() == found.keys():
            axes.plot(list(paper), list(paper.values()), "x:", color=PAPERS, label="the paper")
            axes.legend()
        axes.set_xlabel(sweep)
        axes.margins(x=0.15)
    figure.supylabel("accuracy on the split by second, %")
    return figure


def _claims(findings: Findings) -> list[tuple[str, str, Spread, str]]:
    claims = []
    for test in findings.tests:
        gmm, dnn = (findings.headline(model, test) for model in ("gmm", "dnn"))
        lead, fewer = _accuracy(dnn) - _accuracy(gmm), _mixed_up(gmm) - _mixed_up(dnn)
        claims += [
            ("The DNN beats the GMM", test, lead, verdict(lead)),
            ("It does so by six points", test, lead, verdict(lead, _CLAIMED_LEAD)),
            ("It confuses music and effects less", test, fewer, verdict(fewer)),
        ]
        if test != BY_RECORDING:
            starts = findings.swept(test)["Initialisation"]
            gain = starts["RBM"] - starts["random"]
            claims.append(("RBM initialisation helps", test, gain, verdict(gain)))
    order = [claim[0] for claim in claims]
    return sorted(claims, key=lambda claim: order.index(claim[0]))


def report(lab: Lab, findings: Findings) -> str:
    matrices = {
        model: {"the paper": paper}
        | {test: findings.headline(model, test) for test in findings.tests}
        for model, paper in _PAPER_SHARES.items()
    }
    accuracy, mixed_up = (
        {
            model: {test: measure(shares) for test, shares in tests.items()}
            for model, tests in matrices.items()
        }
        for measure in (_accuracy, _mixed_up)
    )
    if findings.default:
        accuracy["default"] = {PROGRAMMES: Spread.of([findings.default.balanced_accuracy])}
        mixed_up["default"] = {PROGRAMMES: _mixed_up(_shares([findings.default.counts]))}
    columns = list(matrices["gmm"])

    def by_test(figures: dict[str, dict[str, Spread]]) -> str:
        names = {"gmm": "GMM", "dnn": "DNN", "default": "The default model"}
        rows = [(names[model], *map(found.get, columns)) for model, found in figures.items()]
        return markdown_table(("Model", *columns), rows)

    confusion_rows = [
        (model.upper(), test, name, *(Spread.of(cell.tolist()) for cell in shares[:, truth].T))
        for model, tests in matrices.items()
        for test, shares in tests.items()
        for truth, name in enumerate(CLASSES)
    ]
    sweeps = {test: findings.swept(test) for test in findings.tests if test != BY_RECORDING}
    sweep_rows = [
        (
            sweep,
            name,
            _PAPER_SWEEPS.get(sweep, {}).get(name),
            *(s[sweep][name] for s in sweeps.values()),
        )
        for sweep, found in sweeps[BY_SECOND].items()
        for name in found
    ]
    longest = findings.runs["dnn", BY_SECOND]
    seconds = Spread.of(run[str(findings.epochs)]["seconds"] for run in longest)
    claims = _claims(findings)
    sections = [
        "# Speech, music or effects: a DNN against a GMM",
        f"{findings.class_seconds} seconds a class, limited to 7 kHz. {findings.epochs} epochs of "
        f"the DNN took {seconds} s. Figures are percentages: mean ± standard deviation of "
        f"{len(longest)} seeds. The paper's come from its own recordings, split by second."
        + " No programmes were given, so none was tested on."
        * (findings.default is None),
        "## Accuracy\n\nThe mean recall of the classes.",
        by_test(accuracy),
        "## Music and effects taken for each other",
        by_test(mixed_up),
        "## Claims\n\nEach verdict is a one-sided t-test at 5 %, paired by seed.",
        markdown_table(("Claim", "Test", "Lead, points", "Verdict"), claims),
        "## Confusion matrices",
        markdown_table(("Model", "Test", "True class", *CLASSES), confusion_rows),
        "## Sweeps\n\nThe first hidden layer is swept with no dropout or L2, as in the paper.",
        markdown_table(("Sweep", "Setting", "the paper", *sweeps), sweep_rows),
    ]
    results = {
        "dnn_accuracy": accuracy["dnn"][BY_SECOND].mean,
        "gmm_accuracy": accuracy["gmm"][BY_SECOND].mean,
        "seconds_a_class": findings.class_seconds,
        "epochs": findings.epochs,
        "run_seconds": seconds,
        "accuracy": accuracy,
        "music_and_effects_confused": mixed_up,
        "confusion": {
            model: {test: shares.mean(axis=0).tolist() for test, shares in tests.items()}
            for model, tests in matrices.items()
        },
        "claims": claims,
        "sweeps": sweeps,
    }
    figures = {"confusion": _plot_confusions(matrices), "sweeps": _plot_sweeps(sweeps[BY_SECOND])}
    return write_study(lab, results, sections, figures)
