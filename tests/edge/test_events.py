"""Chosen tags, the hook for them, and the wall clock."""

import json
import shlex
import shutil
import subprocess
import time
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
from helpers import EDGE, int16, need, output, rows, run, seconds, spawn

from edge import EdgeError, Tags
from edge.cli.events import chosen_thresholds, firing_on_tags
from edge.cli.main import main
from export.probe import DEMO_CLIP

LISTEN = [*EDGE, "listen", "--channels", "1"]
SHIPPED = {"Dog": 0.4, "dog": 0.3, "Smoke_alarm": 0.6, "a=b": 0.7}


@pytest.mark.parametrize(
    ("cooldown", "expected"),
    [
        (0, "a1 b2 a5 a8 b8 a12"),
        (2, "a1 b2 a5 a8 b8 a12"),
        (3, "a1 b2 b8 a12"),
        (10, "a1 b2"),
    ],
)
def test_a_sound_fires_once_and_again_only_when_it_has_been_gone_long_enough(cooldown, expected):
    fired, heard = [], ["a", "ab", "", "", "a", "", "", "ab", "", "", "", "a", "a"]
    hook = SimpleNamespace(fire=lambda tag, time, score: fired.append(f"{tag}{time}"))
    results = [Tags(at, at + 1, list(tags), {"a": 1, "b": 1}) for at, tags in enumerate(heard)]
    assert list(firing_on_tags(results, hook, cooldown)) == results
    assert fired == expected.split()


def test_tags_are_chosen_as_users_type_them():
    found = chosen_thresholds(["smoke alarm", "dog=1", "a=b", "Dog"], SHIPPED)
    assert found == {"Smoke_alarm": 0.6, "dog": 1, "a=b": 0.7, "Dog": 0.4}


@pytest.mark.parametrize(
    ("choice", "cause"),
    [("Dgo", "choose from: Dog"), ("DOG", "unknown"), ("Dog=70", "0 to 1"), ("Dog=", "0 to 1")],
)
def test_a_bad_choice_names_its_cause(choice, cause):
    with pytest.raises(EdgeError, match=cause):
        chosen_thresholds([choice], SHIPPED)


def test_a_file_gives_only_the_chosen_tags_at_their_thresholds(capfd):
    def tagged(action, *options):
        return rows(run(main, capfd, action, DEMO_CLIP, "--format=jsonl", *options)[1])

    choice = ("--tag", "Dog=1", "--tag", "Speech=0.001")
    pairs = zip(tagged("tag"), tagged("tag", *choice), tagged("classify", *choice), strict=True)
    for every, alone, beside in pairs:
        scores = {name: every["scores"][name] for name in ("Dog", "Speech")}
        assert alone["scores"] == beside["tag_scores"] == scores
        assert alone["tags"] == beside["tags"] == ["Speech"] * (scores["Speech"] > 0.001)


@pytest.fixture(scope="module")
def talks(clip):
    """Speech from 0, 5 and 19 s."""
    talk, second = int16(seconds(clip, 1, 3)).tobytes(), bytes(96_000)
    return talk + 3 * second + talk + 12 * second + talk


@pytest.mark.parametrize("model", ["default", "tagger"])
def test_the_hook_runs_as_each_sound_starts(talks, model):
    hook = "sh -c 'echo $0 $EDGE_TAG $EDGE_TIME' <{tag}>"
    words = ("--model", model, "--tag", "Speech=0.2", "--on-tag", hook, "--format=jsonl")
    done = spawn(*LISTEN, *words, input=talks)
    assert done.stderr.decode().splitlines() == ["<Speech> Speech 1.0", "<Speech> Speech 20.0"]
    assert (done.returncode, len(rows(done.stdout))) == (0, 21)


@pytest.mark.parametrize("form", ["jsonl", "table"])
def test_a_line_can_say_when_its_second_began(form):
    before = datetime.now().astimezone()
    line = output(*LISTEN, "--wall-clock", "--format", form, input=bytes(96_000)).splitlines()[-1]
    text = json.loads(line)["time"] if form == "jsonl" else line.split()[0].decode()
    ended = datetime.fromisoformat(text) + timedelta(seconds=1)
    assert before - timedelta(seconds=1) < ended <= datetime.now().astimezone()


def test_events_reach_an_mqtt_broker(talks, tmp_path):
    broker = shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")
    need(broker, "mosquitto")
    socket = tmp_path / "s"
    (settings := tmp_path / "conf").write_text(
        f"listener 0 {socket}\nallow_anonymous true\nuser root\n"
    )
    with subprocess.Popen([broker, "-c", settings], stderr=subprocess.DEVNULL) as server:
        try:
            while not socket.exists() and server.poll() is None:
                time.sleep(0.01)
            # A session that persists keeps what is published until its subscriber returns.
            session = (
                "mosquitto_sub",
                "--unix",
                socket,
                "-t",
                "edge/tag",
                "-c",
                "-i",
                "t",
                "-q",
                1,
            )
            output(*session, "-E")
            publish = shlex.join(
                ["mosquitto_pub", "--unix", str(socket), "-q", "1", "-t", "edge/tag"]
            )
            hook = publish + """ -m '{"event_type": "{tag}"}'"""
            output(*LISTEN, "--tag", "Speech=0.2", "--on-tag", hook, input=talks)
            assert rows(output(*session, "-C", 2, "-W", 20)) == [{"event_type": "Speech"}] * 2
        finally:
            server.terminate()
