"""Seeded sequences of C calls, good and bad, against guard pages on every target."""

from pathlib import Path

from bundles import HOST, TRIPLES, emulator, on_targets
from helpers import output


@on_targets()
def test_a_call_is_refused_just_when_it_is_bad_and_then_changes_nothing(bundle, target, tmp_path):
    source, program = Path(__file__).with_name("fuzz_calls.c"), tmp_path / "fuzz"
    compiler = (f"{TRIPLES[target]}-gcc", "-O1", "-Wall", "-Werror", f"-I{bundle}")
    output(*compiler, source, bundle / "libedge.a", "-o", program)
    sequences = 150 if target == HOST else 6
    accepted, refused = map(int, output(*emulator(target), program, sequences).split())
    assert min(accepted, refused) > 3 * sequences
