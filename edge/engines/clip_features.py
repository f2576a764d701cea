"""The log-mel spectrogram of ten seconds that the CRNN of Kim et al. (2018) takes."""

from __future__ import annotations

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edge.arrays import Floats

RATE, SECONDS, FRAMES, BANDS = 44_100, 10, 500, 64
_WINDOW, _HOP, _FFT_SIZE = 1_764, 882, 2_048  # 40 ms and 20 ms
_FLOOR = 1e-3  # of a band's magnitude: about the noise of 16-bit audio


@functools.cache
def _filters(highest_hz: float) -> Floats:
    """[bin, band] triangles of height 1 on Slaney's mel scale, without bins past `highest_hz`."""
    step = np.log(6.4) / 27  # linear up to mel 15, which is 1 kHz, and logarithmic above
    mels = np.linspace(0, 15 + np.log(RATE / 2_000) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1_000 * np.exp(step * (mels - 15)))
    hz = np.fft.rfftfreq(_FFT_SIZE, 1 / RATE)
    hz = hz[hz <= highest_hz]
    triangles = [np.interp(hz, edges[band : band + 3], (0, 1, 0)) for band in range(BANDS)]
    return np.column_stack(triangles).astype(np.float32)


def clip_features(samples: Floats, highest_hz: float) -> Floats:
    """[frame, band] for mono audio at `RATE`, which is cut or padded to ten seconds.

    Sound above `highest_hz` is left out: a network that never heard any would be misled by it.
    """
    padded = np.zeros(SECONDS * RATE + _WINDOW, np.float32)
    kept = samples[: SECONDS * RATE]
    padded[_WINDOW // 2 :][: len(kept)] = kept
    window = np.hamming(_WINDOW + 1)[:-1].astype(np.float32)
    frames = sliding_window_view(padded, _WINDOW)[::_HOP][:FRAMES] * window
    filters = _filters(highest_hz)
    magnitudes = np.abs(np.fft.rfft(frames, _FFT_SIZE)[:, : len(filters)])
    features: Floats = np.log(magnitudes @ filters + np.float32(_FLOOR))
    return features
