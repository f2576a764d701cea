"""A source's wanted files, from git or from a Debian package, checked against its version."""

from __future__ import annotations

import hashlib
import io
import os
import shutil
import subprocess
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from edge.errors import EdgeError, require
from train.data.sources import Source

_ZIP_ENDINGS = (".pk3", ".wz", ".zip")  # games keep their files in these
_GIT = ("git", "--git-dir=.")

Files = Iterator[tuple[str, bytes]]


def _run(folder: Path, *command: str, feed: bytes = b"") -> bytes:
    require(bool(shutil.which(command[0])), f"it needs {command[0]}, which is not installed")
    # A repository that has gone would ask for a password.
    environment = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
    done = subprocess.run(command, cwd=folder, input=feed, env=environment, capture_output=True)
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines() or ["no reason given"]
        errors = [line for line in lines if line.startswith(("fatal:", "E:"))]
        raise EdgeError(f"{command[0]} failed ({(errors or lines)[0]})")
    return done.stdout


def _from_git(source: Source, folder: Path) -> Files:
    """The commit's listing comes first, and then only the files that are wanted."""
    _run(folder, *_GIT, "init", "--bare")
    _run(folder, *_GIT, "remote", "add", "--", "origin", source.address)
    fetch = ("-c", "fetch.negotiationAlgorithm=noop", "fetch", "--no-tags", "--filter=blob:none")
    _run(folder, *_GIT, *fetch, "--depth=1", "origin", source.version)
    blobs = {}
    for entry in _run(folder, *_GIT, "ls-tree", "-rz", source.version).split(b"\0")[:-1]:
        details, name = entry.split(b"\t", 1)
        mode, _kind, blob = details.split()
        path = name.decode(errors="replace")
        if mode.startswith(b"100") and source.rule_for(path):  # not a link or a submodule
            blobs[path] = blob + b"\n"
    if blobs:
        _run(folder, *_GIT, *fetch, "--stdin", "origin", feed=b"".join(blobs.values()))
    contents = io.BytesIO(_run(folder, *_GIT, "cat-file", "--batch", feed=b"".join(blobs.values())))
    for path in blobs:
        size = contents.readline().split()[-1]
        require(size.isdigit(), f"{path} did not arrive")
        yield path, contents.read(int(size) + 1)[:-1]


def _package_file(source: Source, folder: Path, packages: Path | None) -> Path:
    at_hand = sorted(packages.glob(f"{source.package}_*.deb")) if packages else []
    if not at_hand:
        _run(folder, "apt-get", "download", "--", f"{source.package}={source.version}")
    for path in at_hand or folder.glob("*.deb"):
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == source.sha256:
                return path
    raise EdgeError(f"the package's SHA-256 is not that of version {source.version}")


def _from_package(source: Source, package: Path) -> Files:
    require(bool(shutil.which("dpkg-deb")), "it needs dpkg-deb, which is not installed")
    command = ["dpkg-deb", "--fsys-tarfile", str(package.resolve())]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as unpacking,
        tarfile.open(fileobj=unpacking.stdout, mode="r|", bufsize=1 << 16) as archive,
    ):
        for member in archive:
            path = member.name.removeprefix("./")
            wanted = member.isfile() and (path.endswith(_ZIP_ENDINGS) or source.rule_for(path))
            if not (file := archive.extractfile(member) if wanted else None):
                continue
            if source.rule_for(path):
                yield path, file.read()
            elif zipfile.is_zipfile(data := io.BytesIO(file.read())):
                with zipfile.ZipFile(data) as inner:
                    for name in inner.namelist():
                        if source.rule_for(f"{path}/{name}"):
                            yield f"{path}/{name}", inner.read(name)


def wanted_files(source: Source, folder: Path, packages: Path | None = None) -> Files:
    """Each file's path and content. `folder` is empty, for downloads; `packages` may spare one."""
    if source.package:
        return _from_package(source, _package_file(source, folder, packages))
    return _from_git(source, folder)
