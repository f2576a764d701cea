"""The device tagger's recipe, from tagged clips to an int8 model with a threshold for each tag."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from edge.errors import require
from edge.modelfile.layers import Description, Settings
from edge.modelfile.reading import read_description
from export.quantise import quantise
from train.data.feature_cache import BLOCK_SECONDS, Examples
from train.data.mixing import UNKNOWN
from train.data.training_set import TrainingSet
from train.fitting import architectures, student
from train.fitting.networks import Classifier, architecture_of
from train.fitting.student import Imitation, Schedule, Targets
from train.fitting.teacher import Teacher, TeacherHead
from train.tagging.mixer import LENGTHS, TagMixer
from train.tagging.tuning import tuned

_BOUNDS = (0.002, 0.98)  # tags are sometimes wrong, and an int8 sigmoid cannot show more
_TEACHER_PENALTY, _SCORES_WEIGHT, _EMBEDDING_WEIGHT = 0.3, 0.5, 10
_HEAD_RATE, _HEAD_NOISE, _HEAD_STEPS = 4e-3, 0.1, (100, 6_000)  # least and most


@dataclass(frozen=True)
class Recipe:
    steps: int = 12_000
    learning_rate: float = 4e-3
    start: str | None = None  # a tagger whose encoder to start from
    seed: int = 0


def _starting_point(tag_count: int, start: str | None) -> tuple[Classifier, str]:
    """With the notice of the model that it starts from."""
    architecture = architectures.tagger(tag_count)
    if start is None:
        return Classifier(architecture), ""
    description = read_description(start)
    require(description.settings.task == "tags", f"{start}: it is not a tagger")
    trained = replace(architecture_of(description), head=architecture.head)
    return Classifier(trained), description.notice


def targets_for(examples: Examples, tags: Sequence[str], teacher: Teacher | None) -> Targets:
    if teacher is None:
        return Targets.of(examples, None, _BOUNDS)
    known = examples.trust > UNKNOWN
    head = TeacherHead.fit(teacher, examples.heard, examples.labels, known, tags, _TEACHER_PENALTY)
    return Targets.of(examples, head.probabilities(teacher, examples.heard), _BOUNDS)


def _fit(
    classifier: Classifier,
    examples: Examples,
    tags: Sequence[str],
    teacher: Teacher | None,
    recipe: Recipe,
    checkpoints: tuple[Path, Path],
) -> None:
    targets = targets_for(examples, tags, teacher)
    imitation = Imitation(teacher, examples, _SCORES_WEIGHT, _EMBEDDING_WEIGHT) if teacher else None
    schedule = Schedule(recipe.steps, recipe.learning_rate, recipe.seed)
    student.fit_encoder(classifier, examples, targets, imitation, schedule, checkpoints[0])
    seconds = np.arange(len(examples))
    starts = seconds[seconds // BLOCK_SECONDS % len(LENGTHS) > 0]
    schedule = Schedule(int(np.clip(recipe.steps, *_HEAD_STEPS)), _HEAD_RATE, recipe.seed)
    last_bias = classifier.head[-1].get_parameter("convolution.bias")
    last_bias.data = targets.usual_logits[: len(tags)].float()
    embeddings = student.embed(classifier, examples)
    student.fit_head(classifier, embeddings, targets, starts, schedule, _HEAD_NOISE, checkpoints[1])


def train_tagger(
    data: TrainingSet, tags: tuple[str, ...], recipe: Recipe
) -> tuple[Description, Examples]:
    """With what it learnt from. With no validation clips, every threshold is 0.5."""
    torch.manual_seed(recipe.seed)
    classifier, notice = _starting_point(len(tags), recipe.start)
    front_end = classifier.architecture.front_end
    held_out = data.validation_sounds() if data.validation else None
    mixer = TagMixer(data.training_sounds(recipe.seed), tags, True, data.teacher is not None)
    seconds = data.seconds_to_mix(mixer.sounds, recipe.steps)
    examples = data.pool(front_end, taught=True).examples(mixer, seconds, recipe.seed)
    del mixer  # with its audio
    with student.resuming(data.cache, __name__, classifier, recipe, examples) as checkpoints:
        _fit(classifier, examples, tags, data.teacher, recipe, checkpoints)
        settings = Settings(front_end, tags, (0.5,) * len(tags), "tags")
        network = quantise(classifier.folded(), examples.calibration)
        description = Description(settings, network, data.notice(notice))
        return tuned(description, held_out) if held_out else description, examples
