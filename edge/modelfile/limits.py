"""The limits on a model's size and work, the same in every format. `docs/models.md` states them.

Each is far above real use. They let a small file take neither minutes nor gigabytes.
"""

from __future__ import annotations

from edge.errors import require
from edge.native.abi import BLOCK_LANES

MAX_MODEL_BYTES = 64 << 20  # of a file, and of an archive's members together
MAX_JSON_BYTES = 4 << 20
MAX_TAGS = 1_000
MAX_LAYERS = 100
MAX_OPERATORS = 5 * MAX_LAYERS  # of a graph
MAX_STRIDE = 1_024  # and the side of a kernel
MAX_FAN_IN = 1 << 15  # more products could overflow a 32-bit sum
MAX_WEIGHTS = 8_000_000
MAX_TENSOR_VALUES = 4_000_000
MAX_VALUES = 32_000_000  # of all layers' outputs
MAX_WORK = 250_000_000  # multiply-adds for a second of audio


def padded(channels: int) -> int:
    """Every engine works on whole blocks of channels, so that a narrow layer is mostly padding."""
    return channels + -channels % BLOCK_LANES


class Cost:
    """Adds up one run of a network, and raises as soon as it passes a limit."""

    def __init__(self, seconds: int = 1) -> None:
        """`seconds` is how much audio a run takes."""
        self._seconds, self.weights, self.values, self.work = seconds, 0, 0, 0

    def add_work(self, steps: int) -> None:
        self.work += steps
        quick = self.work <= MAX_WORK * self._seconds
        require(quick, f"a model may take {MAX_WORK:,} multiply-adds a second at most")

    def add_output(self, values: int) -> None:
        self.values += values
        require(values > 0, "a layer is empty")
        small = values <= MAX_TENSOR_VALUES
        require(small, f"a layer may give {MAX_TENSOR_VALUES:,} values at most, with padding")
        require(self.values <= MAX_VALUES, f"all layers may give {MAX_VALUES:,} values at most")

    def add_product(self, positions: int, outputs: int, taps: int, inputs: int) -> None:
        """A convolution or a dense layer, whose kernel covers `taps` positions."""
        weights = padded(outputs) * taps * padded(inputs)
        self.weights += weights
        small = self.weights <= MAX_WEIGHTS
        require(small, f"a model may have {MAX_WEIGHTS:,} weights at most, with padding")
        require(taps * inputs <= MAX_FAN_IN, f"an output may sum {MAX_FAN_IN:,} inputs at most")
        self.add_work(positions * weights)


def check_strides(*sizes: int) -> None:
    valid = all(1 <= size <= MAX_STRIDE for size in sizes)
    require(valid, f"kernels and strides must be 1 to {MAX_STRIDE:,}")
