"""The models against their peers, on the same audio in the same run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bench.measure.models import Setup
from bench.measure.peers import PAPER_RATE, Peer
from bench.measure.timing import CHANNELS, RATE, Job, Row, medians, seconds_of_audio


def _costs(
    setups: Sequence[Setup], peers: Sequence[Peer], rate: int, channels: int, calls: int
) -> dict[str, float]:
    """Median microseconds for a second of audio."""
    audio = seconds_of_audio(rate, channels)
    jobs: dict[str, tuple[Job, Sequence[Any]]] = {
        setup.name: (setup.stream(rate, channels).push, audio) for setup in setups
    }
    for peer in peers:
        joined = [
            np.concatenate((audio * peer.seconds)[at:][: peer.seconds]) for at in range(len(audio))
        ]
        jobs[peer.name] = (peer.stream(rate), joined)
    with threadpool_limits(1):
        found = medians(jobs, calls)
    return found | {peer.name: found[peer.name] / peer.seconds for peer in peers}


def _is_rival(setup: Setup, peer: Peer) -> bool:
    if peer.rate == PAPER_RATE:  # it computes the paper model
        return setup.name == "paper"
    if peer.seconds > 1:
        return setup.model.task == "tags"
    return peer.tags or setup.parts[-1].task == "genre"


def compare(
    setups: Sequence[Setup], peers: Sequence[Peer], calls: int
) -> tuple[list[Row], dict[str, float]]:
    """The rows, and everyone's cost from 48 kHz stereo."""

    def rows(name: str, costs: dict[str, float]) -> Iterator[Row]:
        for setup in setups:
            for peer in peers:
                if {setup.name, peer.name} <= costs.keys() and _is_rival(setup, peer):
                    ours, theirs = costs[setup.name], costs[peer.name]
                    figures = {"ours_us": ours, "peer_us": theirs, "times_faster": theirs / ours}
                    yield {"model": setup.name, "peer": peer.name, "input": name, **figures}

    usual = _costs(setups, [peer for peer in peers if not peer.timed_as], RATE, CHANNELS, calls)
    # The paper's peers also get the input that spares them a resampler.
    papers = [setup for setup in setups if setup.name == "paper"]
    own = _costs(
        papers, [p for p in peers if papers and p.rate == PAPER_RATE], PAPER_RATE, 1, calls
    )
    untimed = {peer.name: usual[peer.timed_as] for peer in peers if peer.timed_as}
    return [*rows("48 kHz stereo", usual), *rows("22.05 kHz mono", own)], usual | untimed
