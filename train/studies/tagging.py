"""The augmentation study of Kim, Moon, Park and Park (2018)."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path

from matplotlib.figure import Figure

from edge.errors import require
from train.augment.methods import parse_combination
from train.crnn.fit_crnn import Recipe, fit
from train.data.clips import fingerprint
from train.data.tagged_clips import Split
from train.studies.figures import (
    PAPERS,
    Spread,
    draw_spreads,
    markdown_table,
    new_figure,
    verdict,
    write_study,
)
from train.studies.runs import Lab, Result, Run

NONE, BEST = "none", "PS(-3.5)+DRC(1,3)+BM1"
STRETCH, SHIFT, COMPRESSION, MIX = "TS(0.8)", "PS(-3.5)", "DRC(3)", "BM1"  # each at its best
REDUCED = (NONE, STRETCH, SHIFT, COMPRESSION, MIX, BEST)
GRIDS = {
    "Time stretch": [f"TS({step / 5:g})" for step in range(3, 18) if step != 5],
    "Pitch shift": [f"PS({step / 2:g})" for step in range(-8, 9) if step],
    "Compression": [f"DRC({curve})" for curve in range(1, 4)],
    "Block mixing": [f"BM{mix}" for mix in range(1, 6)],
}
TABLE_3 = {  # with the paper's test F1
    "TS(0.8,1.2)": 68.19,
    "PS(-3.5,-3)": 68.60,
    "DRC(1,3)": 69.92,
    "TS(0.8)+DRC(3)": 66.32,
    "TS(0.8)+DRC(1,3)": 65.20,
    "TS(0.8,1.2)+DRC(3)": 66.62,
    "PS(-3.5)+DRC(3)": 67.65,
    "PS(-3.5)+DRC(1,3)": 71.48,
    "PS(-3.5,-3)+DRC(3)": 71.30,
    "TS(0.8)+PS(-3.5)": 72.90,
    "TS(0.8,1.2)+PS(-3.5)": 71.26,
    "TS(0.8)+PS(-3.5,-3)": 75.28,
    "TS(0.8)+PS(-3.5)+DRC(3)": 70.52,
    "TS(0.8,1.2)+PS(-3.5,-3)+DRC(1,3)": 67.88,
    "TS(0.8,1.2)+DRC(3)+BM1": 76.83,
    BEST: 79.16,
    "TS(0.8)+PS(-3.5,-3)+BM1": 77.32,
    "TS(0.8)+PS(-3.5)+DRC(3)+BM1": 77.37,
}
FULL = (NONE, *(name for grid in GRIDS.values() for name in grid), *TABLE_3)
_PAPER_F1 = TABLE_3 | {
    NONE: 65.45,
    STRETCH: 71.61,
    SHIFT: 74.31,
    COMPRESSION: 70.50,
    MIX: 75.75,
    "BM2": 73.59,
}


def fit_and_test(split: Split, cache: Path, recipe: Recipe) -> Result:
    fitted = fit(split, recipe, cache)
    score = fitted.score(fitted.maker.examples(split.test))
    return asdict(score) | {"validation_losses": fitted.validation_losses}


def _claims(f1: dict[str, Spread]) -> list[tuple[str, str, Spread, str]]:
    rival = max((STRETCH, SHIFT, COMPRESSION), key=lambda name: f1[name].mean)
    claims = (
        ("Block mixing helps most", MIX, rival, 0),
        ("Pitch shift beats time stretch", SHIFT, STRETCH, 0),
        ("The best combination helps", BEST, NONE, 0),
        ("It gains 13.7 points", BEST, NONE, 13.7),
    )
    return [
        (claim, f"{a} − {b}", f1[a] - f1[b], verdict(f1[a] - f1[b], lead))
        for claim, a, b, lead in claims
    ]


def _plot(f1: dict[str, Spread], panels: dict[str, list[str]]) -> Figure:
    figure = new_figure(max(7, 0.3 * sum(map(len, panels.values()))), 4.5)
    widths = [len(names) for names in panels.values()]
    (row,) = figure.subplots(1, len(panels), sharey=True, squeeze=False, width_ratios=widths)
    for axes, (title, names) in zip(row, panels.items(), strict=True):
        draw_spreads(axes, names, [f1[name] for name in names], linestyle="", label="here")
        known = [name for name in names if name in _PAPER_F1]
        paper = [_PAPER_F1[name] for name in known]
        axes.plot(known, paper, "x", color=PAPERS, label="the paper, on its own data")
        axes.axhline(f1[NONE].mean, color="grey", linestyle=":", label="no augmentation")
        axes.set_title(title)
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    row[0].set_ylabel("test macro F1, %")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def study(lab: Lab, split: Split, recipe: Recipe, seeds: int, reduced: bool) -> str:
    require(bool(split.test), "there is nothing to test on: mark rows as test, or give --test")
    names = REDUCED if reduced else FULL
    runs = {
        (name, seed): Run(
            fit_and_test,
            (split, lab.cache),
            replace(recipe, augment=parse_combination(name), seed=seed),
        )
        for seed in range(seeds)
        for name in names
    }
    data = f"{split.tags} {fingerprint(split.training + split.validation + split.test)}"
    results = lab.perform(runs, data)
    by_name = {name: [results[name, seed] for seed in range(seeds)] for name in names}

    def spreads(average: str, measure: str) -> dict[str, Spread]:
        return {n: Spread.of(run[average][measure] for run in by_name[n]) for n in names}

    f1 = spreads("macro", "f1")
    columns = {
        "Macro F1": f1,
        "Gain": {name: f1[name] - f1[NONE] for name in names[1:]},
        "Micro F1": spreads("micro", "f1"),
        "Macro precision": spreads("macro", "precision"),
        "Macro recall": spreads("macro", "recall"),
        "Mean AP": spreads("macro", "average_precision"),
    }
    rows = [(n, *(column.get(n) for column in columns.values()), _PAPER_F1.get(n)) for n in names]
    tag_rows = [
        (tag, *(Spread.of(run["tags"][tag]["f1"] for run in by_name[name]) for name in REDUCED))
        for tag in by_name[NONE][0]["tags"]
    ]
    claims = _claims(f1)
    sections = [
        "# Augmentation for tagging",
        f"{split}. At most {recipe.epochs} epochs"
        + ", each of as many clips as there are originals" * recipe.equal_updates
        + f", with {recipe.pooled_frames} frames averaged into one" * (recipe.pooled_frames > 1)
        + f". Figures are percentages on the test clips: mean ± standard deviation of {seeds} "
        "seeds. The paper's come from its own clips, and cannot be compared with others.",
        markdown_table(("Augmentation", *columns, "The paper's F1"), rows),
        "## The paper's claims\n\nEach verdict is a one-sided t-test at 5 %, paired by seed.",
        markdown_table(("Claim", "Difference", "Macro F1", "Verdict"), claims),
        "## F1 by tag",
        markdown_table(("Tag", *REDUCED), tag_rows),
    ]
    figures = {"best-settings": _plot(f1, {"Each method at the paper's best": list(REDUCED)})}
    if not reduced:
        figures["grid"] = _plot(f1, GRIDS)
        figures["combinations"] = _plot(f1, {"Table 3": list(TABLE_3)})
    summary = {"recipe": recipe, "macro_f1": f1, "claims": claims, "runs": by_name}
    return write_study(lab, summary, sections, figures)
