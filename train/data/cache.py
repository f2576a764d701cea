"""Arrays kept on disk between runs, under a name that changes with the code that made them."""

from __future__ import annotations

import ast
import functools
import hashlib
import importlib.metadata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge.arrays import Array
from edge.system.files import replacing

_ROOT = Path(__file__).parents[2]
# The kernels are compiled in another process, so no import leads to them.
_KERNELS = "edge/kernels"
_LIBRARIES = ("av", "librosa", "numpy", "scipy", "soxr")  # that decode, resample or synthesise


@functools.cache
def _imports(source: Path) -> list[Path]:
    names = []
    for node in ast.walk(ast.parse(source.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            names += [f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    return list(map(_source_of, names))


def _source_of(module: str) -> Path:
    return _ROOT / f"{module.replace('.', '/')}.py"


def _library_versions() -> Iterator[str]:
    for name in _LIBRARIES:
        yield from (found.version for found in importlib.metadata.distributions(name=name))


@functools.cache
def code_key(module: str) -> str:
    """A digest of this module, of all that it imports from the project, and of the kernels."""
    sources, waiting = set((_ROOT / _KERNELS).rglob("*.py")), [_source_of(module)]
    while waiting:
        if (source := waiting.pop()) not in sources and source.is_file():
            sources.add(source)
            waiting += _imports(source)
    return digest([*_library_versions(), *(source.read_bytes() for source in sorted(sources))])


def digest(key: object) -> str:
    """Of a value whose `repr` says all about it, as that of a long array does not."""
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Cache:
    """Each entry is a list of arrays. A damaged one counts as missing, so it is made again."""

    folder: Path

    @classmethod
    def of(cls, root: Path, module: str) -> Cache:
        """For what this module makes: pass its `__name__`."""
        return cls(root / f"{module.removeprefix('train.')}-{code_key(module)}")

    def path(self, key: object, ending: str = ".npz") -> Path:
        return self.folder / f"{digest(key)}{ending}"

    def load(self, key: object) -> list[Array] | None:
        try:
            with self.path(key).open("rb") as file, np.load(file) as stored:
                count, *arrays = stored.values()
        except MemoryError:
            raise
        except Exception:  # damage raises half a dozen kinds, in NumPy, zipfile and zlib
            return None
        return arrays if count == len(arrays) else None

    def store(self, key: object, arrays: Sequence[Array]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.path(key)) as partial:
            np.savez(partial, len(arrays), *arrays)  # no checksum covers the list of members

    def get(self, key: object, make: Callable[[], Sequence[Array]]) -> list[Array]:
        if (arrays := self.load(key)) is None:
            self.store(key, arrays := list(make()))
        return arrays
