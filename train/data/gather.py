"""Sources → a folder of clips with their training table."""

from __future__ import annotations

import hashlib
import io
import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath

import av
import numpy as np

from edge.arrays import Floats
from edge.errors import EdgeError, require
from edge.media.decode import reading
from edge.system.files import replacing
from edge.system.outputs import Outputs
from edge.system.stopping import raise_if_stopped
from train.console import console
from train.data.fetching import wanted_files
from train.data.sources import Source, checksum
from train.data.writing import write_audio, write_table

RATE = 16_000
COLUMNS = ("file", "label", "tags", "group", "weight", "split", "use", "source", "seconds")
_SHORTEST_SECONDS = 0.3
_SILENT_PEAK = 0.001
_RECORDS = ".gathered"  # says which files are our own, and what they were made from


@dataclass(frozen=True)
class _Clip:
    origin: str  # its path in the source
    file: str
    seconds: float
    size: int


def excerpt(path: str, content: bytes, seconds: float) -> Floats:
    """At most `seconds` from the middle of a file, in mono. The rest is not decoded."""
    pieces, wanted, count = [np.zeros(0, np.float32)], round(seconds * RATE), 0
    resampler = av.AudioResampler("flt", "mono", RATE, frame_size=RATE)
    headerless = "g722" if path.endswith(".g722") else None
    with (
        reading(path),
        av.open(io.BytesIO(content), "r", headerless, metadata_errors="replace") as container,
    ):
        require(bool(container.streams.audio), "it has no audio")
        start = ((container.duration or 0) / av.time_base - seconds) / 2
        if start > 0:
            container.seek(round(start * av.time_base))
        for packet in container.demux(audio=0):
            with suppress(av.FFmpegError):  # a tag, an empty packet, or a frame cut by the seek
                for frame in packet.decode():
                    assert isinstance(frame, av.AudioFrame)
                    if start > 0 and frame.time is not None and frame.time < start:
                        continue  # a seek lands on the page before
                    frame.pts = None
                    for piece in resampler.resample(frame):
                        pieces.append(piece.to_ndarray()[0])
                        count += piece.samples
            if count >= wanted:
                break
        pieces += [piece.to_ndarray()[0] for piece in resampler.resample(None)]
    samples = np.concatenate(pieces)[:wanted]
    return samples / max(1.0, float(np.abs(samples).max(initial=0)))


def _make_clips(source: Source, work: Path, packages: Path | None) -> Iterator[_Clip]:
    """Write the clips under `work`, less copies, clicks and silence."""
    (download := work / ".download").mkdir()
    seen = set()
    for path, content in wanted_files(source, download, packages):
        raise_if_stopped()
        rule, digest = source.rule_for(path), hashlib.sha256(content).digest()
        if rule is None or digest in seen:
            continue
        seen.add(digest)
        samples = excerpt(path, content, rule.seconds)
        if len(samples) >= _SHORTEST_SECONDS * RATE and np.abs(samples).max() > _SILENT_PEAK:
            stem = re.sub("[^a-z0-9]+", "-", PurePosixPath(path).stem.lower())[-48:].strip("-")
            file = f"{source.name}/{checksum(path):08x}-{stem}.flac"
            write_audio(work / file, samples, RATE)
            yield _Clip(path, file, len(samples) / RATE, (work / file).stat().st_size)


def _selection(source: Source) -> str:
    """All that decides the audio. Labels and tags can change without fetching it again."""
    rules = [(rule.files, rule.seconds, rule.share) for rule in source.rules]
    return repr((source.version, source.sha256, source.skip, rules))


def _is_whole(out: Path, clip: _Clip) -> bool:
    return (out / clip.file).is_file() and (out / clip.file).stat().st_size == clip.size


def _gather_source(source: Source, out: Path, packages: Path | None, force: bool) -> list[_Clip]:
    record, before = out / _RECORDS / f"{source.name}.json", []
    with suppress(FileNotFoundError, ValueError):
        stored = json.loads(record.read_bytes())
        before = [_Clip(**clip) for clip in stored["clips"]]
        same = stored["selection"] == _selection(source) and source.clips in (None, len(before))
        if same and all(_is_whole(out, clip) for clip in before):
            return before
    with tempfile.TemporaryDirectory(prefix="partial-", dir=out / _RECORDS) as work:
        clips = sorted(_make_clips(source, Path(work), packages), key=lambda clip: clip.origin)
        require(bool(clips), "none of its files matches a rule")
        require(
            source.clips in (None, len(clips)), f"it gave {len(clips)} clips, not {source.clips}"
        )
        own = {clip.file for clip in before if _is_whole(out, clip)}
        others = [out / clip.file for clip in clips if clip.file not in own]
        Outputs(force).claim(*others, new_folders=True)
        for file in own:
            (out / file).unlink()
        # The record goes first, so that the clips are known as ours even if only some arrive.
        with replacing(record) as partial:
            stored = {"selection": _selection(source), "clips": [asdict(clip) for clip in clips]}
            partial.write_text(json.dumps(stored))
        (out / source.name).mkdir(exist_ok=True)
        for clip in clips:
            Path(work, clip.file).replace(out / clip.file)
    return clips


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def gather(
    sources: Sequence[Source], out: Path, packages: Path | None = None, force: bool = False
) -> list[str]:
    """Write the tables of the sources that can be had, and return the names of the rest."""
    written = out / _RECORDS / "tables.txt"
    known = written.read_text() if written.is_file() else ""
    outputs = {}
    for table in {out / f"{source.table}.tsv" for source in sources}:
        outputs[table] = Outputs(force or (table.is_file() and _digest(table) in known))
        outputs[table].claim(table, new_folders=True)
    written.parent.mkdir(parents=True, exist_ok=True)
    tables: dict[Path, list[tuple[str, ...]]] = {}
    missing = []
    for source in sources:
        try:
            clips = _gather_source(source, out, packages, force)
        except EdgeError as error:
            console.print(f"{source.name}: missing: {source.address} {source.version}: {error}")
            missing.append(source.name)
            continue
        minutes = sum(clip.seconds for clip in clips) / 60
        console.print(f"{source.name}: {len(clips)} clips, {minutes:.1f} minutes")
        shared = (source.split, source.use, source.name)
        rows = tables.setdefault(out / f"{source.table}.tsv", [])
        rows += [(c.file, *source.describe(c.origin), *shared, f"{c.seconds:.2f}") for c in clips]
    for table, rows in tables.items():
        with outputs[table].writing(table) as partial, written.open("a") as digests:
            write_table(partial, COLUMNS, rows)
            print(_digest(partial), file=digests)
    return missing
