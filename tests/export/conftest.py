import functools

import pytest
from bundles import TRIPLES, emulator, need_programs

from export.cli import main


@pytest.fixture(scope="session")
def bundle_for(tmp_path_factory):
    @functools.cache
    def export(target):
        need_programs("cmake", f"{TRIPLES[target]}-gcc", *emulator(target)[:1])
        folder = tmp_path_factory.mktemp(target)
        assert main(["--int8", "--target", target, "--out", str(folder)]) == 0
        return folder

    return export


@pytest.fixture
def bundle(target, bundle_for):
    return bundle_for(target)
