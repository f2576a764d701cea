"""`edge classify` and `edge tag`: files in, labels out, several at a time."""

from __future__ import annotations

import argparse
import os
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from edge.cli.command import load_models
from edge.cli.formats import FORMATS, Source
from edge.errors import EdgeError
from edge.media.decode import AudioFile, open_audio, reading
from edge.media.finding import is_media, media_files
from edge.media.running import load_for_files, results_of
from edge.native.abi import LABELS, MIN_SAMPLE_RATE
from edge.results import Decision, Tags
from edge.system.files import replacing, same_file
from edge.system.messages import warn


def _find_files(names: list[str]) -> tuple[list[str], list[EdgeError]]:
    files, problems = [], []
    for name in names:
        found = [str(path) for path in media_files(Path(name))] if os.path.isdir(name) else [name]
        files += found
        if not found:
            problems.append(EdgeError(f"{name}: this folder holds no audio or video files"))
    return files, problems


@contextmanager
def _writing(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    with (
        replacing(path) as partial,
        partial.open("w", encoding="utf-8", errors="surrogateescape") as file,
    ):
        yield file


def _classifying(options: argparse.Namespace) -> Callable[[AudioFile], Iterator[Any]]:
    model, tagger = load_models(options)
    if model.task != "genre":
        raise EdgeError(f"{model.name}: it is a tagger; run it with `edge tag`")
    if tagger and options.format not in ("table", "jsonl"):
        raise EdgeError(f"{options.format} has no place for tags beside labels; use `edge tag`")
    settings: dict[str, Any] = {"hold_seconds": options.hold, "tagger": tagger}
    model.stream(MIN_SAMPLE_RATE, **settings)  # a bad setting fails once
    return lambda audio: results_of(audio, model, **settings)


def _tagging(options: argparse.Namespace) -> Callable[[AudioFile], Iterator[Any]]:
    model = load_for_files(options.model, options.engine)
    if model.task == "genre":
        raise EdgeError(f"{model.name}: it is not a tagger; run it with `edge classify`")
    return lambda audio: results_of(audio, model)


class Batch:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._format = options, FORMATS[options.format]
        self._files, self._problems = _find_files(options.files)
        self._many = len(options.files) > 1 or os.path.isdir(options.files[0])
        self._output = Path(options.output) if options.output else None
        self._check_outputs()
        self._results_of = _tagging(options) if options.merge == "tags" else _classifying(options)
        self._seconds: Counter[str] = Counter()
        self._with_tags = bool(options.tags or options.tagger)
        self._total = 0
        self._stopped = threading.Event()

    def _check_outputs(self) -> None:
        options = self._options
        if self._many and options.plot:
            raise EdgeError("--plot draws one file at a time")
        if self._many and self._format.ending and not self._output:
            raise EdgeError(f"{options.format} describes one recording; give --output FOLDER")
        for path in map(Path, filter(None, (options.output, options.plot))):
            if is_media(path) or any(
                same_file(path, name)
                for name in (*self._files, options.model, options.tagger or "")
            ):
                raise EdgeError(
                    f"{path}: that would replace a recording or a model; choose another name"
                )

    def _decisions(self, name: str) -> Iterator[Decision]:
        options, heard = self._options, False
        with reading(name), open_audio(name, options.track) as audio:
            for decision in self._results_of(audio):
                if self._stopped.is_set():
                    return
                heard = True
                yield decision
        audio.report_damage(name)
        if not heard:
            warn(f"{name}: no decision, as it lasts under half a second")

    def _in_order(self) -> Generator[tuple[str, Iterable[Decision]], None, None]:
        """Each file's decisions, which raise its error when read. Workers run a little ahead."""
        jobs = min(self._options.jobs, len(self._files))
        if jobs <= 1:
            yield from ((name, self._decisions(name)) for name in self._files)
            return

        def awaited(future: Future[list[Decision]]) -> Iterator[Decision]:
            yield from future.result()

        pool, ahead = ThreadPoolExecutor(jobs), deque[tuple[str, Iterable[Decision]]]()
        try:
            for name in self._files:
                ahead.append((name, awaited(pool.submit(list, self._decisions(name)))))
                if len(ahead) > 2 * jobs:
                    yield ahead.popleft()
            yield from ahead
        except BaseException:
            self._stopped.set()
            raise
        finally:
            pool.shutdown(cancel_futures=self._stopped.is_set())

    def _own_path(self, name: str) -> Path:
        """Its place in the output folder, which mirrors the inputs so that no two collide."""
        assert self._output is not None
        path = self._output / (os.path.relpath(name, self._root) + self._format.ending)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    @cached_property
    def _root(self) -> str:
        return os.path.commonpath([os.path.dirname(os.path.abspath(name)) for name in self._files])

    def _write(self, name: str, decisions: Iterable[Decision], shared: TextIO | None) -> None:
        def counted(result: Any) -> Any:
            self._total += 1
            self._seconds.update(result.tags if isinstance(result, Tags) else (result.label,))
            return result

        rest = map(counted, decisions)
        first = list(islice(rest, 1))  # so that a file that cannot be opened prints no header
        if self._options.plot:
            from edge.cli.files.plot import plot

            first += rest
            plot(name, self._options.track, first, Path(self._options.plot))
        source = Source(name, self._many, self._options.merge, self._with_tags)
        with nullcontext(shared) if shared else _writing(self._own_path(name)) as out:
            out.writelines(f"{line}\n" for line in self._format.lines(source, chain(first, rest)))

    def _summarise(self) -> None:
        is_for_reading = self._options.format == "table" or self._output
        if self._total and (is_for_reading or sys.stderr.isatty()):
            are_tags = self._options.merge == "tags"
            names = [name for name, _ in self._seconds.most_common()] if are_tags else LABELS
            shares = ", ".join(f"{n} {100 * self._seconds[n] / self._total:.1f} %" for n in names)
            summary = f"Heard: {shares or 'no tag'}" if are_tags else f"{self._total} s: {shares}"
            print(summary, file=sys.stdout if is_for_reading else sys.stderr)

    def run(self) -> int:
        for problem in self._problems:
            warn(problem)
        failed = bool(self._problems)
        with ExitStack() as stack:
            shared = None
            if not (self._many and self._format.ending):
                shared = stack.enter_context(_writing(self._output))
                shared.write(self._format.header)
            results: Iterable[tuple[str, Iterable[Decision]]]
            results = stack.enter_context(closing(self._in_order()))
            # Lines that scroll by on the same terminal show the progress themselves.
            if self._many and sys.stderr.isatty() and (self._output or not sys.stdout.isatty()):
                from rich.console import Console
                from rich.progress import Progress

                bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                results = stack.enter_context(bar).track(
                    results, len(self._files), description="Files"
                )
            for name, decisions in results:
                try:
                    self._write(name, decisions, shared)
                except EdgeError as error:
                    if not self._many:
                        raise
                    warn(error)
                    failed = True
            if failed and not self._total and shared and self._output:
                raise EdgeError(f"{self._output}: not written, as no file could be read")
        self._summarise()
        return int(failed)


def classify(options: argparse.Namespace) -> int:
    return Batch(options).run()
