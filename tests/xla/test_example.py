"""One row of each kind, to copy from, and checks that the harness can fail."""

import numpy as np
import pytest
import tensorflow as tf
from harness import FLOATS, Const, Fn, Op, Var, check, ints, normal, table


@tf.function
def swap(variable, value):
    before = variable.read_value()
    variable.assign(value)
    return before


test_rows = table(
    [
        *(Op("Identity", normal(2, 3, dtype=dtype)) for dtype in FLOATS),
        Op("IdentityN", [normal(2), Const(ints(3)), 1.5], tol=0),
        Op("AssignVariableOp", Var(normal(3)), normal(3)),
        Op("ReadVariableOp", Var(normal(3), read_only=True), dtype=tf.float32),
        Op("StopGradient", normal(3), oracle="xla", target="tpu"),
        Op("Snapshot", normal(3), oracle=lambda x: -x, view=np.abs),
        Fn(swap, Var(normal(2)), normal(2)),
        Fn(lambda x: tf.strings.length(tf.as_string(x)), normal(2), refused="AsString"),
    ]
)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"oracle": lambda x: x + 1}, "3 of 3 differ"),
        ({"oracle": lambda x: x[:2]}, r"expected float32\[2\]"),
        ({"check": lambda y: y.size == 4}, "own check fails"),
        ({"refused": "anything"}, "should have been refused"),
    ],
)
def test_a_wrong_row_fails_and_is_named(options, complaint):
    with pytest.raises(pytest.fail.Exception, match=f"^[^\n]*Identity-wrong: .*{complaint}"):
        check(Op("Identity", normal(3)), Op("Identity", normal(3), label="wrong", **options))
