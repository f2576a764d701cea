"""`edge-train gather`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from edge.cli.command import add_force_option
from edge.errors import require


def _gather(options: argparse.Namespace) -> None:
    from train.data.gather import gather
    from train.data.sources import TABLE, read_sources

    if options.packages:
        require(options.packages.is_dir(), f"{options.packages}: it is not a folder")
    sources = [s for s in read_sources(options.sources or TABLE) if s.use in ("open", options.use)]
    require(bool(sources), "every source is unverified; leave out --use open to gather them")
    missing = gather(sources, options.out, options.packages, options.force)
    require(
        not missing,
        f"{len(missing)} of {len(sources)} sources are missing: {', '.join(missing)}. "
        "Run it again to get only these",
    )


def add_actions(actions: Any) -> None:
    parser = actions.add_parser(
        "gather", help="get the shipped models' training audio; run it again to resume"
    )
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="for the clips and their tables")
    add(
        "--use",
        choices=("open", "unverified"),
        default="unverified",
        help="the most restricted licence to gather (%(default)s)",
    )
    add("--sources", type=Path, metavar="FILE", help="a table of your own sources instead")
    add("--packages", type=Path, metavar="DIR", help="holds .deb files that need no download")
    add_force_option(parser)
    parser.set_defaults(action=_gather)
