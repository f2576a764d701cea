"""The CRNN of Kim et al. (2018), with the sizes of the DCASE 2018 task 4 baseline."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from edge.engines.clip_features import BANDS
from train.fitting.networks import Convolution2d

WIDTH, POOLING, DROPOUT = 64, 4, 0.3


class _Dropout(nn.Module):
    """Torch's own spends longer on drawing its mask than the convolution before it takes."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        random = np.random.default_rng(int(torch.randint(2**62, ())))
        draws = random.bit_generator.random_raw(values.numel() // 4).view(np.uint16)
        mask = np.multiply(draws >= DROPOUT * 2**16, np.float32(1 / (1 - DROPOUT)))
        return values * torch.from_numpy(mask).as_strided(values.shape, values.stride())


def _block(convolution: nn.Conv2d) -> nn.Sequential:
    # Pooling before the ReLU gives the same values for a quarter of its work.
    pooling = nn.MaxPool2d((1, POOLING))
    return nn.Sequential(convolution, nn.BatchNorm2d(WIDTH), pooling, nn.ReLU(), _Dropout())


class Crnn(nn.Module):
    """[clip, frame, band] log-mel features → [clip, tag] probabilities."""

    centres: Tensor
    gains: Tensor

    def __init__(self, tag_count: int, pooled_frames: int = 1) -> None:
        """Averaging `pooled_frames` into one is not the paper's, but is that many times quicker."""
        super().__init__()
        self.pooled_frames = pooled_frames
        self.register_buffer("centres", torch.zeros(BANDS))
        self.register_buffer("gains", torch.ones(BANDS))
        self.blocks = nn.Sequential(
            _block(Convolution2d(1, WIDTH, 3, padding=1, bias=False)),
            *(_block(nn.Conv2d(WIDTH, WIDTH, 3, padding=1, bias=False)) for _ in range(2)),
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.recurrent = nn.GRU(WIDTH, WIDTH, batch_first=True, bidirectional=True)
        self.dropout = nn.Dropout(DROPOUT)
        self.dense = nn.Linear(2 * WIDTH, tag_count)

    def forward(self, features: Tensor) -> Tensor:
        scaled = ((features - self.centres) * self.gains)[:, None]
        maps = self.blocks(nn.functional.avg_pool2d(scaled, (self.pooled_frames, 1)))
        states, _ = self.recurrent(maps[:, :, :, 0].transpose(1, 2))
        probabilities: Tensor = self.dense(self.dropout(states)).sigmoid().mean(dim=1)
        return probabilities
