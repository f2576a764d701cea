"""A file's seconds one by one, for their samples and features."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from edge.engines.stages import Stages
from edge.media.decode import AudioFile
from edge.modelfile.layers import FrontEnd


def each_second(
    audio: AudioFile, front_end: FrontEnd, frames: int | None = None
) -> Iterator[tuple[Stages, int]]:
    """The stages at the end of each second, with its count of frames. Silence completes the last.

    With `frames`, that many count as a second, whatever the file's rate.
    """
    stages = Stages.of(front_end, frames or audio.sample_rate, audio.channels, audio.layout)
    for chunk in audio.chunks():
        for _ in stages.seconds(chunk):
            yield stages, stages.sample_rate
            stages.decide()
    if waiting := stages.state.position:
        silence = np.zeros((stages.sample_rate - waiting, audio.channels), np.int16)
        for _ in stages.seconds(silence):
            yield stages, waiting
