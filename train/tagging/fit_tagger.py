"""The device tagger's recipe, from tagged clips to an int8 model with a threshold for each tag."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage, special
from torch import Tensor, nn
from torch.nn import functional

from edge.errors import require
from edge.modelfile.layers import Description, Settings
from edge.modelfile.reading import read_description
from export.package import save_model
from export.quantise import quantise
from train.augment.methods import Variant
from train.data.clips import fingerprint
from train.data.feature_cache import Studio
from train.data.features import Extractor
from train.data.tagged_clips import Split, TaggedClip
from train.fitting import architectures, checkpoints
from train.fitting.loop import run_steps
from train.fitting.networks import Classifier, architecture_of, as_input
from train.fitting.optimisers import Muon, adam
from train.tagging.mixer import Scene, TagMixer

_LONGEST_SECONDS = 8  # of a segment, once the head learns too
_TARGETS = (0.004, 0.98)  # tags are sometimes wrong, and an int8 sigmoid cannot show more
_CALIBRATION_SECONDS = 1_000
_SCENE_SECONDS, _THRESHOLD_SCENES = 10, 1_500
_THRESHOLD_LOGITS = np.linspace(-1, 3, 41)  # 0.27 to 0.95


@dataclass(frozen=True)
class Recipe:
    steps: int = 12_000
    batch_seconds: int = 128
    learning_rate: float = 0.03  # of Muon; the rest learn by Adam at a tenth of it
    weight_decay: float = 0.03
    single_share: float = 0.8  # of the steps, spent on single seconds
    copies: int = 2  # degraded, of each clip
    augment: tuple[Variant, ...] = ()
    start: str | None = None  # a tagger whose encoder to start from
    seed: int = 0


def _tag_loss(logits: Tensor, scene: Scene, counted: Tensor | bool = True) -> Tensor:
    targets = torch.from_numpy(np.where(scene.heard, _TARGETS[1], _TARGETS[0])).float()
    losses = functional.binary_cross_entropy_with_logits(logits.float(), targets, reduction="none")
    return (losses * torch.from_numpy(scene.known) * counted).sum(dim=1).mean()


class _Learner(nn.Module):
    """The tagger, and probes that ask its encoder for each second's tags and labels.

    Labels that are not among the tags teach it to tell those sounds apart too.
    """

    def __init__(self, classifier: Classifier, tag_count: int, label_count: int) -> None:
        super().__init__()
        self.classifier = classifier
        self.tag_probe = nn.Linear(classifier.embedding_size, tag_count)
        self.label_probe = nn.Linear(classifier.embedding_size, label_count)
        for last in (self.tag_probe, classifier.head[-1].get_submodule("convolution")):
            nn.init.constant_(last.get_parameter("bias"), -np.log(tag_count))

    def forward(self, scene: Scene, with_context: bool) -> Tensor:
        embeddings = self.classifier.encoder(as_input(scene.features)).flatten(1)
        shares = torch.from_numpy(scene.shares)
        loss = functional.cross_entropy(self.label_probe(embeddings).float(), shares)
        loss = loss + 0.5 * _tag_loss(self.tag_probe(embeddings), scene)
        # Until then the head learns from unrelated seconds, and leaves the encoder alone.
        past = embeddings if with_context else embeddings.detach()
        logits, remembered = self.classifier.forgetful_logits(past)
        return loss + 0.5 * _tag_loss(logits, scene, remembered[:, None])


def _new_classifier(tag_count: int, start: str | None) -> tuple[Classifier, str]:
    """With the notice of the model that it starts from."""
    architecture = architectures.tagger(tag_count)
    if start is None:
        return Classifier(architecture), ""
    description = read_description(start)
    require(description.settings.task == "tags", f"{start}: it is not a tagger")
    trained = replace(architecture_of(description), head=architecture.head)
    return Classifier(trained), description.notice


def fit(classifier: Classifier, mixer: TagMixer, recipe: Recipe, checkpoint: Path) -> Classifier:
    learner = _Learner(classifier, classifier.architecture.head[-1].outputs, mixer.label_count)
    learner.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    hidden = [weight for weight in classifier.parameters() if weight.ndim > 1][1:-1]
    rest = [weight for weight in learner.parameters() if all(weight is not h for h in hidden)]
    optimisers = [
        Muon(hidden, recipe.learning_rate, recipe.weight_decay),
        adam(rest, recipe.learning_rate / 10, recipe.weight_decay),
    ]

    def loss_at(step: int, random: np.random.Generator) -> Tensor:
        with_context = step >= recipe.single_share * recipe.steps
        scene = mixer.draw(random, recipe.batch_seconds, _LONGEST_SECONDS if with_context else 1)
        loss: Tensor = learner(scene, with_context)
        return loss

    return run_steps(learner, optimisers, loss_at, recipe.steps, recipe.seed, checkpoint)


@torch.inference_mode()
def tune_thresholds(classifier: Classifier, mixer: TagMixer, scenes: int) -> tuple[float, ...]:
    """The best F1 on ten-second scenes, where a tag counts if any second passes its threshold."""
    classifier.eval()
    peaks, heard, known = [], [], []
    for index in range(scenes):
        scene = mixer.draw(np.random.default_rng(index), _SCENE_SECONDS, 16, bool(index % 2))
        peaks.append(classifier(as_input(scene.features)).numpy().max(axis=0))
        heard.append(scene.heard.any(axis=0))
        known.append(heard[-1] | scene.known.all(axis=0))
    given = (np.array(peaks) > _THRESHOLD_LOGITS[:, None, None]) & np.array(known)
    truth = np.array(heard)
    f1 = 2 * (given & truth).sum(axis=1) / (given.sum(axis=1) + truth.sum(axis=0) + 1e-9)
    # Smoothed, since a few recordings make a ragged curve; of equal ones, the nearest to a half.
    smooth = ndimage.gaussian_filter1d(f1, 4, axis=0) - 1e-3 * np.abs(_THRESHOLD_LOGITS)[:, None]
    return tuple(special.expit(_THRESHOLD_LOGITS[smooth.argmax(axis=0)]).round(2).tolist())


def train_tagger(split: Split, recipe: Recipe, cache: Path, jobs: int, out: Path) -> None:
    """With no validation clips, every threshold is 0.5."""
    torch.manual_seed(recipe.seed)
    classifier, notice = _new_classifier(len(split.tags), recipe.start)
    extractor = Extractor(classifier.architecture.front_end)
    studio = Studio(extractor.front_end, recipe.seed, cache, jobs)

    def stretches(clips: list[TaggedClip]) -> list[TaggedClip]:
        return [stretch for clip in clips for stretch in clip.stretches()]

    tape = studio.tape(stretches(split.training), recipe.copies, recipe.augment)
    held_out = studio.tape(stretches(split.validation), 0) if split.validation else None
    mixer = TagMixer(tape, split.tags, extractor)
    run = recipe, classifier.architecture, split.tags, fingerprint(split.training)
    checkpoint = checkpoints.path_for(cache, __name__, classifier, run)
    classifier = fit(classifier, mixer, recipe, checkpoint)
    thresholds = (0.5,) * len(split.tags)
    if held_out:
        scenes = min(_THRESHOLD_SCENES, recipe.steps)
        thresholds = tune_thresholds(classifier, TagMixer(held_out, split.tags, extractor), scenes)
    scene = mixer.draw(np.random.default_rng(recipe.seed), _CALIBRATION_SECONDS, _LONGEST_SECONDS)
    settings = Settings(extractor.front_end, split.tags, thresholds, "tags")
    save_model(Description(settings, quantise(classifier.folded(), scene.features), notice), out)
    checkpoint.unlink(missing_ok=True)
