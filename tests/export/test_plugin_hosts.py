"""The manual's recipes for edge-ladspa.so, in the real hosts. Servers are private to each test."""

import contextlib
import os
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soundfile
from bundles import HOST, manual_code, need_programs
from helpers import RATE, output, seconds, spawn

import edge

pytestmark = pytest.mark.xdist_group(HOST)
_, FFMPEG, GSTREAMER, PULSEAUDIO = manual_code("plugin.md", "sh")
ALSA, PIPEWIRE = manual_code("plugin.md", "text")
INSTALLED = "/usr/local/lib/ladspa"
LATENCY = edge.Equalizer.latency_frames


class Home:
    """A user's folder, outside which no program finds a server, a bus, a device or a setting."""

    def __init__(self, folder, plugins, stack):
        self.folder, self.plugins, self._stack = folder, str(plugins), stack
        places = ("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "PULSE_RUNTIME_PATH")
        variables = dict.fromkeys(places, str(folder)) | {
            "PATH": os.environ["PATH"],
            "LADSPA_PATH": self.plugins,
            "ALSA_CONFIG_PATH": f"{folder}/asoundrc",
            "PULSE_SERVER": f"unix:{folder}/native",
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/no-bus",
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={folder}/no-bus",
        }
        self._where = {"cwd": folder, "env": variables}

    def set(self, **variables):
        self._where["env"] |= variables

    def run(self, lines):
        for line in lines.strip().splitlines():
            need_programs(line.split()[0])
            output(*shlex.split(line), **self._where)

    def start(self, line):
        need_programs(line.split()[0])
        child = subprocess.Popen(shlex.split(line), stdin=subprocess.DEVNULL, **self._where)
        self._stack.callback(child.wait, 30)
        self._stack.callback(child.terminate)
        return child

    def wait_for(self, text, line):
        deadline = time.monotonic() + 30
        while text not in (shown := spawn(*line.split(), text=True, **self._where).stdout):
            assert time.monotonic() < deadline, f"{line} never showed {text}: {shown}"
            time.sleep(0.1)

    def heard(self):
        return soundfile.read(self.folder / "out.wav", dtype="float32")[0]


@pytest.fixture(scope="module")
def music(clip):
    return np.float32(np.column_stack([seconds(clip, 8, 13), seconds(clip, 9, 14)]) / 4)


@pytest.fixture
def home(bundle_for, music):
    # pytest's folders are too deep for a socket's name.
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        soundfile.write(f"{folder}/in.wav", music, RATE, "FLOAT")
        yield Home(Path(folder), bundle_for(HOST), stack)


def assert_equalised(found, music):
    """A server starts at any time and may drop a buffer, so this looks for a piece of the end."""

    def error_db(piece):
        start = scipy.signal.correlate(found[:, 0], piece[:, 0], "valid").argmax()
        return 10 * np.log10(
            np.mean((found[start:][: len(piece)] - piece) ** 2) / np.mean(piece**2) + 1e-20
        )

    expected = edge.Equalizer(RATE, 2).process(music)
    ours, plain = (
        min(error_db(seconds(sound, at, at + 0.2)) for at in (3.5, 3.9, 4.3))
        for sound in (expected, music)
    )
    assert ours < -45 < -30 < plain


def test_ffmpeg_gives_python_s_samples_in_time(home, music):
    home.run(FFMPEG)
    expected = edge.Equalizer(RATE, 2).process(np.pad(music, ((0, LATENCY), (0, 0))))[LATENCY:]
    np.testing.assert_allclose(home.heard(), expected, atol=1e-4)
    assert_equalised(home.heard(), music)


def test_gstreamer(home, music):
    # Its registry would otherwise load every plug-in, and some of those look for devices.
    (chosen := home.folder / "elements").mkdir()
    for name in ("coreelements", "wavparse", "wavenc", "audioconvert", "ladspa"):
        for library in Path("/usr/lib").glob(f"*/gstreamer-1.0/libgst{name}.so"):
            (chosen / library.name).symlink_to(library)
    home.set(GST_PLUGIN_SYSTEM_PATH=str(chosen))
    home.run(GSTREAMER.replace("autoaudiosink", "wavenc ! filesink location=out.wav"))
    assert_equalised(home.heard(), music)


def test_alsa(home, music):
    card = """pcm.sysdefault { type plug  slave.format S32_LE
        slave.pcm { type file  file "out.wav"  format wav  slave.pcm { type null } } }"""
    (home.folder / "asoundrc").write_text(ALSA.replace(INSTALLED, home.plugins) + card)
    home.run("aplay -D edge in.wav")
    assert_equalised(home.heard(), music)


def play_and_record(home, player, recorder, *is_recording):
    child = home.start(f"{recorder} out.wav")
    home.wait_for(*is_recording)
    home.run(f"{player} in.wav")
    child.terminate()
    child.wait()
    return home.heard()


def through_pulse(home, recipe, player):
    home.wait_for("card", "pactl list short sinks")
    home.run(recipe.replace(INSTALLED, home.plugins))
    recorder = "parecord -d card.monitor --rate=48000 --latency-msec=100"
    player += " --latency-msec=200"
    return play_and_record(home, player, recorder, "48000", "pactl list short source-outputs")


def test_pulseaudio(home, music):
    home.start(
        "pulseaudio -n --exit-idle-time=-1 --realtime=no --high-priority=no --disable-shm"
        " -L module-native-protocol-unix"
        " -L 'module-null-sink sink_name=card rate=48000 format=float32le'"
    )
    assert_equalised(through_pulse(home, PULSEAUDIO, "paplay"), music)


def start_pipewire(home, modules):
    (settings := home.folder / "pipewire/pipewire.conf.d").mkdir(parents=True)
    (settings / "edge.conf").write_text(modules)
    (settings / "card.conf").write_text("""
        context.properties = { support.dbus = false  default.clock.min-quantum = 2048 }
        context.objects = [
            { factory = metadata  args = { metadata.name = default } }
            { factory = adapter  args = { factory.name = support.null-audio-sink
              node.name = card  media.class = Audio/Sink  audio.position = [ FL FR ] } } ]""")
    home.start("pipewire")
    home.wait_for('"card"', "pw-cli ls Node")
    home.start("wireplumber -c policy.conf")  # it links, but finds no devices and picks no default


def test_pipewire(home, music):
    recipe = PIPEWIRE.replace("node.passive", "target.object = card  node.passive")
    start_pipewire(home, recipe.replace(INSTALLED, home.plugins))
    home.wait_for("|-> card:playback_FR", "pw-link -l")
    recorder = "pw-record --target card -P {stream.capture.sink=true}"
    found = play_and_record(
        home, "pw-play --target edge", recorder, "|<- card:monitor_FR", "pw-link -l"
    )
    assert_equalised(found, music)


def test_pulseaudio_s_recipe_in_pipewire(home, music):
    server = f'server.address = [ "unix:{home.folder}/native" ]'
    module = f"name = libpipewire-module-protocol-pulse  args = {{ {server} }}"
    start_pipewire(home, f"context.modules = [ {{ {module} }} ]")
    recipe = PULSEAUDIO.replace("sink_name=", "master=card sink_name=")
    assert_equalised(through_pulse(home, recipe, "paplay -d edge"), music)
