"""That the benchmark measures like against like. No time is asserted."""

import json

import pytest
from helpers import run

import edge
from bench import peers
from bench.cli import main
from bench.timing import seconds_of_audio
from train.networks import load_float


@pytest.mark.parametrize("peer", ["librosa", "NumPy and scipy.fft"])
def test_each_peer_computes_the_paper_model(peer):
    stream, job = load_float("paper").stream(peers.PAPER_RATE), peers.paper_peers()[peer]
    for pcm in seconds_of_audio(peers.PAPER_RATE, 1):
        assert job(pcm).tolist() == pytest.approx(
            list(stream.push(pcm)[0].scores.values()), abs=0.02
        )


def test_the_timed_audio_is_never_silent():
    stream = edge.load().stream(48_000, 2)
    assert {stream.push(pcm)[0].label for pcm in seconds_of_audio(48_000, 2)} == {
        "speech",
        "music",
        "effect",
    }


def test_the_report_covers_every_model_engine_and_stage(tmp_path, capfd):
    status, out, _ = run(main, capfd, "--calls", 3, "--json", path := tmp_path / "report.json")
    report = json.loads(path.read_text())
    assert (status, len({(r["model"], r["engine"], r["stage"]) for r in report["latency"]})) == (
        0,
        2 * 3 * 5,
    )
    assert all(0 < row["p50_us"] <= row["p99_us"] <= row["worst_us"] for row in report["latency"])
    assert [row["peer"] for row in report["peers"]] == ["librosa", "NumPy and scipy.fft"]
    assert "against the native one" in out
