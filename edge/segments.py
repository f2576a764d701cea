"""Segments of a recording that is all there."""

from __future__ import annotations

import os

from edge.errors import EdgeError, require
from edge.loading import load
from edge.model import Model
from edge.spans import DEFAULT_MIN_SECONDS, Segment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from edge.arrays import Array


def segment(
    source: str | os.PathLike[str] | Array,
    sample_rate: int | None = None,
    *,
    model: Model | str | os.PathLike[str] = "default",
    min_seconds: float = DEFAULT_MIN_SECONDS,
    overlap: bool = False,
    track: int | None = None,
    layout: str | Sequence[str] = "wav",
) -> list[Segment]:
    """Cut a media file, or an array at `sample_rate`, into speech, music, effect and silence.

    The segments run end to end, and each lasts `min_seconds` or more. With `overlap` they are the
    spans of speech and of music instead, each found alone. `track` is for a file, and `layout`
    for an array, which is shaped as for `Stream.push`.
    """
    from edge.media.decode import open_audio, reading
    from edge.media.stepping import AudioArray
    from edge.segmenting.timeline import Timeline, check_settings

    model = model if isinstance(model, Model) else load(model)
    check_settings(model, min_seconds)
    if isinstance(source, str | os.PathLike):
        require(
            sample_rate is None, "a file states its own sample rate; give one only for an array"
        )
        with reading(source), open_audio(source, track) as audio:
            timeline = Timeline(audio, model, min_seconds)
    elif sample_rate is None:
        raise EdgeError("an array needs its sample_rate")
    else:
        timeline = Timeline(AudioArray(source, sample_rate, layout), model, min_seconds)
    return timeline.overlapping() if overlap else timeline.segments()
