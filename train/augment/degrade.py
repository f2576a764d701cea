"""What happens to audio on its way to a TV, applied to the waveform: speed, rooms, clipping,
band limits and real codecs. Drawing a degradation is apart from applying it, so it can be replayed.
"""

from __future__ import annotations

from dataclasses import dataclass

import av
import numpy as np
from scipy import signal

from edge.arrays import Floats
from edge.media.mono import resample
from train.data.features import RATE

# encoder: its lowest and highest bit rates, for mono at 16 kHz
_CODECS = {"libopus": (8_000, 20_000), "libmp3lame": (16_000, 32_000), "aac": (12_000, 28_000)}
_SPEEDS = np.arange(40, 63) / 50  # simple ratios resample fastest


@dataclass(frozen=True)
class Degradation:
    speed: float = 1.0  # pitch follows, as on a tape
    reverb_seconds: float = 0.0  # to fall by 60 dB
    reverb_db: float = 0.0  # against the direct sound
    clip_db: float | None = None  # where the waveform is cut, above its RMS
    band_limit_rate: int = RATE  # the sample rate that it passes through
    codec: str | None = None
    bit_rate: int = 0
    seed: int = 0


def draw(random: np.random.Generator) -> Degradation:
    codec = str(random.choice(list(_CODECS)))
    return Degradation(
        speed=float(random.choice(_SPEEDS)),
        reverb_seconds=random.uniform(0.15, 1.3) if random.random() < 0.45 else 0.0,
        reverb_db=random.uniform(-15, 3),
        clip_db=random.uniform(0, 12) if random.random() < 0.15 else None,
        band_limit_rate=int(random.choice([8_000, 11_025, RATE], p=[0.08, 0.07, 0.85])),
        codec=codec if random.random() < 0.15 else None,
        bit_rate=int(random.integers(*_CODECS[codec])),
        seed=int(random.integers(2**32)),
    )


def _room(seconds: float, level_db: float, seed: int) -> Floats:
    """An impulse response: the direct sound, then decaying noise whose treble dies first."""
    time = np.arange(round(seconds * RATE)) / RATE
    noise = np.random.default_rng(seed).standard_normal(len(time))
    bass = signal.lfilter([0.4], [1, -0.6], noise)
    tail = bass * 10 ** (-3 * time / seconds) + (noise - bass) * 10 ** (-5 * time / seconds)
    tail[time < 0.003] = 0
    response: Floats = (tail * 10 ** (level_db / 20) / np.linalg.norm(tail)).astype(np.float32)
    response[0] = 1
    return response


def _through_codec(samples: Floats, codec: str, bit_rate: int) -> Floats:
    encoder = av.CodecContext.create(codec, "w")
    assert isinstance(encoder, av.AudioCodecContext)
    encoder.sample_rate, encoder.layout, encoder.bit_rate = RATE, "mono", bit_rate
    encoder.format = "flt" if codec == "libopus" else "fltp"
    # The quickest settings, which are also the coarsest.
    quick = {"libopus": "0", "libmp3lame": "7"}
    encoder.options = (
        {"compression_level": quick[codec]} if codec in quick else {"aac_coder": "fast"}
    )
    frame = av.AudioFrame.from_ndarray(samples[None], encoder.format.name, "mono")
    frame.sample_rate, frame.pts = RATE, 0
    packets = encoder.encode(frame) + encoder.encode(None)

    decoder = av.CodecContext.create(encoder.codec.canonical_name, "r")
    assert isinstance(decoder, av.AudioCodecContext)
    decoder.extradata = encoder.extradata
    frames = [frame for packet in packets for frame in decoder.decode(packet)]
    decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames], dtype=np.float32)
    return resample(decoded, frames[0].sample_rate, RATE)


def apply(degradation: Degradation, samples: Floats) -> Floats:
    samples = resample(samples, round(RATE * degradation.speed), RATE)
    if degradation.reverb_seconds:
        room = _room(degradation.reverb_seconds, degradation.reverb_db, degradation.seed)
        samples = signal.oaconvolve(samples, room)[: len(samples)]
    if degradation.clip_db is not None:
        limit = float(samples.std()) * 10 ** (degradation.clip_db / 20)
        samples = samples.clip(-limit, limit)
    narrow = resample(samples, RATE, degradation.band_limit_rate)
    samples = resample(narrow, degradation.band_limit_rate, RATE)
    if degradation.codec:
        scaled = samples * np.float32(0.7 / (np.abs(samples).max() + 1e-9))
        samples = _through_codec(scaled, degradation.codec, degradation.bit_rate)
    return samples
