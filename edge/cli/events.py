"""Which tags a user asked for, and when a mode or a sound counts as new."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from edge.errors import require, unknown_name
from edge.results import Tags, over_thresholds

if TYPE_CHECKING:
    from edge.cli.hook import Hook


def _plain(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def _tag_named(name: str, tags: Sequence[str]) -> str | None:
    """Letter case, and a space for an underscore, count only where they tell two tags apart."""
    alike = [tag for tag in tags if _plain(tag) == _plain(name)]
    return name if name in tags else alike[0] if len(alike) == 1 else None


def chosen_thresholds(choices: Sequence[str], shipped: dict[str, float]) -> dict[str, float]:
    """For each `NAME` or `NAME=THRESHOLD`."""
    chosen, tags = dict[str, float](), list(shipped)
    for choice in choices:
        if tag := _tag_named(choice, tags):  # which may itself hold an equals sign
            chosen[tag] = shipped[tag]
            continue
        name, _, text = choice.rpartition("=") if "=" in choice else (choice, "", "")
        if not (tag := _tag_named(name, tags)):
            raise unknown_name("tag", name, tags)
        try:
            chosen[tag] = float(text)
        except ValueError:
            chosen[tag] = math.nan
        require(0 <= chosen[tag] <= 1, f"--tag {name}: a threshold is from 0 to 1, not {text!r}")
    return chosen


def _scores_of(result: Any) -> dict[str, float]:
    scores: dict[str, float] = result.scores if isinstance(result, Tags) else result.tag_scores
    return scores


def with_chosen_tags(results: Iterable[Any], thresholds: dict[str, float]) -> Iterator[Any]:
    """With no thresholds, every tag stays as it is."""
    for result in results:
        if thresholds:
            scores = {tag: _scores_of(result)[tag] for tag in thresholds}
            result.tags = over_thresholds(scores, thresholds)
            setattr(result, "scores" if isinstance(result, Tags) else "tag_scores", scores)
        yield result


def firing_on_modes(decisions: Iterable[Any], hook: Hook) -> Iterator[Any]:
    """The first sound counts as a change."""
    mode = None
    for decision in decisions:
        if decision.label != "silence" and decision.mode != mode:
            mode = decision.mode
            hook.fire(mode, time=decision.end)
        yield decision


def firing_on_tags(results: Iterable[Any], hook: Hook, cooldown: float) -> Iterator[Any]:
    """A sound is new once it has been gone for `cooldown` seconds. Each tag has its own."""
    last_heard = dict[str, float]()
    for result in results:
        for tag in result.tags:
            gone = result.start - last_heard.get(tag, -math.inf)
            if gone > 0 and gone >= cooldown:
                hook.fire(tag, time=result.end, score=round(_scores_of(result)[tag], 3))
            last_heard[tag] = result.end
        yield result
