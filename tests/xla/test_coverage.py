"""Runs after all the other tests, and looks at what they compiled."""

import pathlib

from harness import trestle
from harness.command import compiled_ops


def test_every_lowering_has_a_case():
    lowered = {line.split()[0] for line in trestle("ops").stdout.splitlines()[1:]}
    assert len(lowered) > 500
    assert sorted(lowered - compiled_ops) == []


def test_the_table_in_the_docs_is_current():
    page = (pathlib.Path(__file__).parents[2] / "docs/ops.md").read_text()
    assert page.partition("## The table\n\n")[2] == trestle("ops", "--markdown").stdout
