"""`python -m train.data.sources_page docs/sources.md` writes that page's tables anew."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from train.data.sources import Source, read_sources

MARK = "<!-- The rest is made by `python -m train.data.sources_page docs/sources.md`. -->\n"
_LABELS = ("speech", "music", "effect", "unlabelled")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |\n" for row in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|\n")
    return "".join(lines)


def _totals(title: str, sources: Sequence[Source]) -> list[str]:
    hours = (sum(source.minutes.get(label, 0) for source in sources) / 60 for label in _LABELS)
    clips = sum(source.clips or 0 for source in sources)
    return [title, str(len(sources)), f"{clips:,}", *(f"{value:.1f}" for value in hours)]


def _row(source: Source) -> list[str]:
    if source.package:
        place = f"Debian `{source.package}` {source.version}"
    else:
        repository = source.address.removeprefix("https://github.com/")
        place = f"[{repository}]({source.address}/tree/{source.version}) {source.version[:7]}"
    minutes = ", ".join(f"{label} {value:g}" for label, value in source.minutes.items())
    return [f"`{source.name}`", source.credit, source.licence, place, minutes]


def tables() -> str:
    parts: dict[str, list[Source]] = {}
    for source in sorted(read_sources(), key=lambda s: (s.table, s.use, s.split)):
        title = f"`{source.table}.tsv`: {source.use}, {source.split}"
        parts.setdefault(title, []).append(source)
    header = ["", "Sources", "Clips", *(f"{label.capitalize()}, hours" for label in _LABELS)]
    text = "\n## Totals\n\n" + _table(header, map(_totals, parts, parts.values()))
    for title, part in parts.items():
        columns = ("Name", "Credit", "Licence", "Address and version", "Minutes")
        text += f"\n## {title}\n\n" + _table(columns, map(_row, part))
    return text


if __name__ == "__main__":
    page = Path(sys.argv[1])
    introduction = page.read_text(encoding="utf-8").partition(MARK)[0]
    page.write_text(introduction + MARK + tables(), encoding="utf-8")
