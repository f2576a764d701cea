"""Which audio track a player would play."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from av.audio.stream import AudioStream
from av.stream import Disposition

_FOR_SOME_LISTENERS = (
    Disposition.visual_impaired
    | Disposition.hearing_impaired
    | Disposition.descriptions
    | Disposition.comment
    | Disposition.dependent
)


def _has_audio(track: AudioStream) -> bool:
    """A broadcast may list a track that it does not send, and then its format is unknown."""
    return track.codec_context is not None and track.codec_context.sample_rate > 0


def by_preference(tracks: Sequence[AudioStream]) -> list[AudioStream]:
    """The main sound before descriptions and commentary, then the default one, then the first."""
    return sorted(
        tracks,
        key=lambda track: (
            not _has_audio(track),
            bool(track.disposition & _FOR_SOME_LISTENERS),
            not track.disposition & Disposition.default,
        ),
    )


def successor(
    tracks: Sequence[AudioStream], pid: int, earlier_pids: Collection[int], number: int | None
) -> AudioStream | None:
    """The track that goes on from `pid` in a broadcast. `number` is the user's choice, if any."""
    same = next((track for track in tracks if track.id == pid), None)
    if same and _has_audio(same):
        return same
    new = [track for track in tracks if track.id not in earlier_pids and _has_audio(track)]
    if number:
        return new[number - 1] if number <= len(new) else same
    return next(iter(by_preference(new) or ([same] if same else by_preference(tracks))), None)
