"""The shipped architectures."""

from __future__ import annotations

from dataclasses import dataclass

from edge.modelfile.layers import FrontEnd, MeanPool


@dataclass(frozen=True)
class Block:
    """A convolution yet to be trained. Kernels and strides are (band, time)."""

    outputs: int
    kernel: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    activation: str = "relu"
    dropout: float = 0.0  # of its output


@dataclass(frozen=True)
class Architecture:
    front_end: FrontEnd
    encoder: tuple[Block | MeanPool, ...]
    head: tuple[Block, ...] = ()

    @property
    def context(self) -> int:
        return 1 + sum(block.kernel[1] - 1 for block in self.head)


PAPER = Architecture(
    FrontEnd(
        window="hamming",
        window_seconds=512 / 22_050,
        hop_seconds=512 / 22_050,
        frames=43,
        bands=23,
        lowest_hz=64,
        highest_hz=7_000,
        floor=1e-5,  # about the noise of 16-bit audio
        magnitudes=True,
        statistics=True,
        centres=(0.0,) * 46,
        gains=(1.0,) * 46,
    ),
    encoder=(
        Block(120, activation="sigmoid"),
        Block(45, activation="sigmoid"),
        Block(30, activation="sigmoid", dropout=0.1),
        Block(3, activation="sigmoid"),
    ),
)

DEFAULT = Architecture(
    FrontEnd(
        window="hann",
        window_seconds=0.04,
        hop_seconds=0.02,
        frames=48,
        bands=80,
        lowest_hz=40,
        highest_hz=7_000,
        floor=3e-5,
    ),
    # Shapes are [band, time, channel], from [80, 48, 1].
    encoder=(
        Block(16, (4, 8), (2, 2)),  # [39, 21, 16]
        Block(32, (3, 3), (2, 1)),  # [19, 19, 32]
        Block(48, (3, 3), (2, 2)),  # [9, 9, 48]
        Block(96, (9, 1)),  # [1, 9, 96]
        Block(96, (1, 3)),  # [1, 7, 96]
        Block(128, (1, 3)),  # [1, 5, 128]
        MeanPool(),
        Block(64),
    ),
    head=(
        Block(64, (1, 2)),
        Block(64, (1, 3)),
        Block(64, (1, 5)),
        Block(6, activation="sigmoid"),
    ),
)


def tagger(tag_count: int) -> Architecture:
    """On the default model's features, so that a device computes them once for both."""
    return Architecture(
        DEFAULT.front_end,
        encoder=(
            Block(16, (4, 8), (2, 2)),  # [39, 21, 16]
            Block(32, (3, 3), (2, 2)),  # [19, 10, 32]
            Block(64, (3, 3), (2, 1)),  # [9, 8, 64]
            Block(64, (3, 3), (2, 1)),  # [4, 6, 64]
            Block(160, (4, 1)),  # [1, 6, 160]
            Block(160, (1, 3)),  # [1, 4, 160]
            MeanPool(),
            Block(112),
        ),
        head=(Block(96, (1, 4)), Block(tag_count, activation="sigmoid")),
    )
