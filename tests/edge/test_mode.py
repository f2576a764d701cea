"""The steady mode."""

import numpy as np
import pytest
from helpers import RATE, decide, seconds
from hypothesis import given
from hypothesis import strategies as st

from edge.engines.stages import Stages
from edge.native.abi import CLASSES


def modes_for(model, foregrounds, hold_seconds=2.2):
    """The kernel's modes for made-up network outputs; None is a silent second."""
    stages, modes = Stages(model._program, RATE, 1, hold_seconds=hold_seconds), []
    for foreground in foregrounds:
        stages.state.heard = foreground is not None
        stages.outputs[:3] = foreground or 0
        modes.append(stages.decide().mode)
    return modes


SPEECH, MUSIC = (1, 0, 0), (0, 1, 0)


@pytest.mark.parametrize(("hold_seconds", "delay"), [(0, 1), (1.5, 2), (2.2, 3), (5.5, 6)])
def test_the_hold_sets_the_delay(model, hold_seconds, delay):
    assert modes_for(model, [SPEECH] + [MUSIC] * 9, hold_seconds).index("music") == delay


def test_doubt_takes_longer_than_certainty(model):
    assert modes_for(model, [SPEECH] + [(0.25, 0.75, 0)] * 9).index("music") == 8
    assert "music" not in modes_for(model, [SPEECH] + [(0.4, 0.6, 0)] * 99)


def test_the_first_sound_sets_the_mode_at_once(model):
    assert modes_for(model, [None, None, MUSIC]) == ["speech", "speech", "music"]


@given(
    st.lists(
        st.none() | st.tuples(*[st.integers(0, 255).map(lambda n: n / 256)] * 3),
        min_size=1,
        max_size=60,
    )
)
def test_silence_changes_nothing_and_a_switch_takes_three_seconds(model, foregrounds):
    modes = modes_for(model, foregrounds)
    heard = [mode for mode, found in zip(modes, foregrounds, strict=True) if found]
    assert set(modes) <= set(CLASSES)
    assert heard == modes_for(model, filter(None, foregrounds))
    switches = np.flatnonzero(np.diff([CLASSES.index(mode) for mode in heard]))
    assert (np.diff(switches) >= 3).all()


@pytest.mark.parametrize("start", [4.0, 4.25, 4.5, 4.75])
def test_a_one_second_jingle_is_ignored(model, clip, start):
    parts = [seconds(clip, 0, start), 3 * seconds(clip, 9, 10), seconds(clip, 1, 7)]
    found = decide(model, np.concatenate(parts))
    assert "music" in {d.label for d in found}
    assert {d.mode for d in found} == {"speech"}
