"""Which of the data is scored, and the options that say so to `edge-train` and `edge-bench`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from train import options as shared
from train.data.clips import USES, Clip


@dataclass(frozen=True)
class Selection:
    audio: Sequence[Path] = ()
    encoding: str | None = None
    with_training: bool = False
    only_use: str | None = None
    tag_map: Path | None = None

    @classmethod
    def of(cls, options: argparse.Namespace) -> Selection:
        return cls(*(getattr(options, field.name) for field in fields(cls)))

    def takes(self, clip: Clip) -> bool:
        return self.only_use in (None, clip.use) and (self.with_training or clip.split != "train")

    @property
    def no_rows(self) -> str:
        """Why nothing may be left."""
        use = f" with the use {self.only_use}" if self.only_use else ""
        return f"no sound{use} to score; rows marked train need --with-training"


def add_selection(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--with-training", action="store_true", help="score rows marked train too")
    add("--only-use", choices=USES, help="score only the rows with this in their use column")
    add(
        "--tag-map",
        type=Path,
        metavar="TABLE",
        help="with the columns label and tag: the model's tag for each of the data's own labels",
    )
    shared.add_audio(parser)
    shared.add_encoding(parser)
