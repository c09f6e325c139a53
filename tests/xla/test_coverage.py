"""Runs after all the other tests, and looks at what they compiled."""

from harness import trestle
from harness.command import compiled_ops


def test_every_lowering_has_a_case():
    lowered = {line.split()[0] for line in trestle("ops").stdout.splitlines()[1:]}
    assert len(lowered) > 500
    assert sorted(lowered - compiled_ops) == []
