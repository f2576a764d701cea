"""One training run: clips → tapes → a fitted network → an int8 model file."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from edge.arrays import Floats
from edge.errors import require
from edge.modelfile.layers import Description, FrontEnd, Settings
from edge.modelfile.reading import read_description
from export.package import save_model
from export.quantise import quantise
from train.augment.methods import Variant
from train.data.clips import Clip, fingerprint
from train.data.feature_cache import Studio, Tape
from train.data.features import Extractor
from train.evaluation.confusion import Confusion
from train.fitting import checkpoints
from train.fitting.architectures import DEFAULT, PAPER
from train.fitting.networks import Classifier, as_input, from_description
from train.genre import fit_default, fit_paper
from train.genre.mixer import Mixer

_CALIBRATION_SECONDS = 1_000


@dataclass(frozen=True)
class Data:
    training: list[Clip]
    validation: list[Clip]
    variants: int  # degraded copies of each clip
    augment: tuple[Variant, ...]  # of the training clips alone
    cache: Path
    jobs: int

    def studio(self, front_end: FrontEnd, seed: int) -> Studio:
        return Studio(front_end, seed, self.cache, self.jobs)

    def tapes(self, studio: Studio) -> tuple[list[Tape], list[Tape]]:
        training = studio.tapes(self.training, self.variants, self.augment)
        return training, studio.tapes(self.validation, self.variants)


def save(classifier: Classifier, calibration: Floats, path: Path, notice: str = "") -> None:
    settings = Settings(classifier.architecture.front_end)
    save_model(Description(settings, quantise(classifier.folded(), calibration), notice), path)


def train_paper(data: Data, recipe: fit_paper.Recipe, out: Path) -> Confusion:
    training, validation = data.tapes(data.studio(PAPER.front_end, recipe.seed))
    random = np.random.default_rng(recipe.seed)
    front_end, examples = fit_paper.standardised(
        fit_paper.draw_examples(training, PAPER.front_end, random)
    )
    classifier = fit_paper.fit(front_end, examples, recipe)
    save(classifier, examples.features, out)
    held_out = fit_paper.draw_examples(validation, front_end, random)
    with torch.inference_mode():
        return Confusion.of(held_out.labels, classifier(as_input(held_out.features)).argmax(dim=1))


def train_default(
    data: Data, recipe: fit_default.Recipe, start: str | None, out: Path
) -> Confusion:
    """`start` is a model to fine-tune."""
    torch.manual_seed(recipe.seed)
    if start is None:
        classifier, notice = Classifier(DEFAULT), ""
    else:
        description = read_description(start)
        require(
            description.settings.task == "genre",
            f"{start}: it is a tagger; see `edge-train tagger`",
        )
        classifier, notice = from_description(description), description.notice
        require(bool(classifier.architecture.head), f"{start}: a paper model cannot be fine-tuned")
        recipe = replace(recipe, single_share=0.0)  # or the encoder would drift away from its head
    extractor = Extractor(classifier.architecture.front_end)
    studio = data.studio(extractor.front_end, recipe.seed)
    training, validation = data.tapes(studio)
    mixer = Mixer(training, extractor, studio.sung_tape(data.training))
    run = recipe, classifier.architecture, data.variants, data.augment, fingerprint(data.training)
    checkpoint = checkpoints.path_for(data.cache, __name__, classifier, run)
    classifier = fit_default.fit(classifier, mixer, recipe, checkpoint)
    random = np.random.default_rng(recipe.seed)
    calibration = mixer.draw(random, _CALIBRATION_SECONDS, fit_default.PROGRAMMES).features
    save(classifier, calibration, out, notice)
    checkpoint.unlink(missing_ok=True)
    programmes = fit_default.draw_validation(Mixer(validation, extractor), recipe)
    confusions, _ = fit_default.validate(classifier, programmes)
    return Confusion(sum((confusion.counts for confusion in confusions[1:]), confusions[0].counts))
