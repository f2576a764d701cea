"""Turns a fuzzer's bytes into choices, so that one harness serves atheris and the seeded tests."""

import sys
from functools import partial
from itertools import chain
from random import Random


class Choices:
    """Past the end of the bytes they are random, or a short input would change little."""

    def __init__(self, data):
        self._bytes = chain(data, iter(partial(Random(data).getrandbits, 8), None))

    def below(self, count):
        value = next(self._bytes)
        return (value if count <= 256 else value << 8 | next(self._bytes)) % count

    def of(self, values):
        return values[self.below(len(values))]

    def bytes(self, most):
        return bytes(self.below(256) for _ in range(self.below(most + 1)))


def fuzz(harness):
    """Run under atheris. Arguments are libFuzzer's, such as -max_total_time=600."""
    import atheris

    for name, module in list(sys.modules.items()):
        if name.startswith(("edge.modelfile", "edge.engines", "edge.presets", "train.data")):
            for value in list(vars(module).values()):
                members = vars(value).values() if isinstance(value, type) else [value]
                for member in members:
                    if hasattr(member, "__code__") and member.__module__ == name:
                        atheris.instrument_func(member)
    caps = ["-timeout=10", "-rss_limit_mb=1500", "-max_len=96", "-len_control=0"]
    atheris.Setup([sys.argv[0], *caps, *sys.argv[1:]], harness)
    atheris.Fuzz()
