"""The one rule for writing."""

import os
import stat

import pytest

from edge import EdgeError
from edge.media.finding import media_files
from edge.system.outputs import Outputs


@pytest.fixture
def kept(tmp_path):
    (path := tmp_path / "kept.csv").write_text("precious")
    return path


def write(path, force=False):
    with Outputs(force).text(path) as file:
        file.write("new")


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_refused_under_any_name_and_in_either_order(kept, link):
    link(kept, alias := kept.with_name("alias"))
    early, late = Outputs(force=True), Outputs(force=True)
    early.protect([None, kept])
    late.claim(alias)
    for refused in (lambda: early.claim(alias), lambda: late.protect([kept])):
        with pytest.raises(EdgeError, match="alias: it is an input"):
            refused()


def test_a_forced_file_keeps_its_mode_and_its_link_and_is_never_public(kept):
    kept.chmod(0o640)
    (link := kept.with_name("link")).symlink_to(kept)
    with pytest.raises(EdgeError, match="give --force"):
        write(link)
    with Outputs(force=True).writing(link) as partial:
        partial.write_text("new")
        assert not partial.stat().st_mode & 0o077
    assert (kept.read_text(), stat.S_IMODE(kept.stat().st_mode)) == ("new", 0o640)
    assert link.is_symlink()


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    path = tmp_path / "out"
    with pytest.raises(EdgeError, match="give --force"), Outputs().text(path):
        path.write_text("theirs")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("theirs", [path])


def test_what_holds_nothing_needs_no_force(tmp_path, capfd):
    (empty := tmp_path / "empty").touch()
    for path in (empty, longest := tmp_path / f"a.{'b' * 253}", os.devnull, "-"):
        Outputs().claim(path)
        write(path)
    with Outputs().writing("-") as partial:
        partial.write_text("er")
    assert (empty.read_text(), longest.read_text(), capfd.readouterr()[0]) == (
        "new",
        "new",
        "newer",
    )


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["."], "it is a folder"),
        (["missing/a"], "its folder does not exist"),
        (["a", "./a"], "a file of its own"),
        (["-", "/dev/stdout"], "a file of its own"),
        (["a" * 256], "too long"),
    ],
)
def test_what_cannot_be_written_is_refused_before_the_work(tmp_path, monkeypatch, names, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(EdgeError, match=cause):
        Outputs(force=True).claim(*names)


def test_a_linked_folder_is_followed_once(tmp_path):
    for name in ("in/real/a.wav", "elsewhere/b.wav", "unrelated.wav"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    root = tmp_path / "in"
    links = {"again": "real", "far": "../elsewhere", "twice": "../elsewhere", "up": "..", "o": "o"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    assert media_files(root) == [root / "far/b.wav", root / "real/a.wav"]
