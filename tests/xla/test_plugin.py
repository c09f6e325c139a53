"""The plug-in inside TensorFlow. Loading it changes a process for good, so each run has its own."""

import collections
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from harness.command import EXECUTABLE, ROOT
from tensorflow.compiler.xla.service import hlo_pb2

PLUGIN = EXECUTABLE.parent / "libtrestle_tensorflow.so"
pytestmark = pytest.mark.skipif(not PLUGIN.exists(), reason="built without the plug-in")


def python(*arguments, **environment):
    settings = {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_CPP_MIN_LOG_LEVEL": "1", **environment}
    command = [sys.executable, *map(str, arguments)]
    run = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-4000:]
    return run


def outline(computation):
    return sorted((step.opcode, *step.shape.dimensions) for step in computation.instructions)


def test_training_agrees_and_runs_trestles_hlo(tmp_path):
    ours, theirs = tmp_path / "trestle", tmp_path / "xla"
    ours.mkdir()
    example = ROOT / "examples/train_keras.py"
    plain = json.loads(python(example, "--json").stdout)
    run = python(
        *(example, "--json", "--plugin", PLUGIN),
        TRESTLE_DUMP_DIR=str(ours),
        XLA_FLAGS=f"--xla_dump_to={theirs} --xla_dump_hlo_as_proto",
    )
    assert "Trestle leaves" not in run.stderr
    for model, result in json.loads(run.stdout).items():
        assert len(result["losses"]) == 20
        assert result["losses"][-1] < 0.9 * result["losses"][0]
        np.testing.assert_allclose(result["losses"], plain[model]["losses"], rtol=2e-3)

    # Every program that XLA compiled holds one of Trestle's, instruction for instruction, and
    # the heavy ops are in those rather than on the host.
    lowered = [
        hlo_pb2.HloModuleProto.FromString(path.read_bytes()) for path in ours.glob("*.hlo.pb")
    ]
    entries = [outline(module.computations[-1]) for module in lowered]
    opcodes = collections.Counter()
    for path in theirs.glob("*.before_optimizations.hlo.pb"):
        compiled = hlo_pb2.HloProto.FromString(path.read_bytes()).hlo_module
        found = [entry for entry in map(outline, compiled.computations) if entry in entries]
        assert found, compiled.name
        opcodes.update(step[0] for step in max(found, key=len))
    assert opcodes["convolution"] >= 2 * 5  # For two batch sizes.
    assert opcodes["dot"] >= 2 * 50
    reports = "".join(path.read_text() for path in ours.glob("report.*"))
    assert not any(op in reports for op in ("Conv2D", "MatMul", "Einsum"))


FUNCTIONS = """
import os, pathlib, sys
import numpy as np, tensorflow as tf
tf.load_library(sys.argv[1])

def modules():
    return len(list(pathlib.Path(os.environ["TRESTLE_DUMP_DIR"]).glob("*.hlo.pb")))

def agree(function, *calls):
    traced = tf.function(function, input_signature=[tf.TensorSpec([None])])
    for values in calls:
        x = tf.constant(values, tf.float32)
        np.testing.assert_allclose(traced(x), function(x), rtol=1e-5, atol=1e-6)

# TensorFlow's own bridge has no Bessel function of this kind.
agree(lambda x: tf.math.special.bessel_j0(tf.exp(x) * 2 + 1), [1, 2], [0, 1, 2], [2, 1])
assert modules() == 2, "one for each size"
agree(lambda x: tf.math.special.bessel_j1(tf.exp(x) * 2 + 1), [1, 2])
assert modules() == 3, "another function must not get the first one's program"

total = tf.Variable([1.0, 2.0])
add = tf.function(lambda x: total.assign_add(tf.square(x) * 2 - x))
for _ in range(2):
    add(tf.constant([1.0, 2.0]))
np.testing.assert_allclose(total, [3, 14])
assert modules() == 4

checked = tf.function(lambda x: tf.debugging.check_numerics(tf.math.log(x * 2 - x * x), "bad"))
try:
    checked(tf.constant([3.0]))
    sys.exit("the check was lost")
except tf.errors.InvalidArgumentError:
    pass

# Nobody can compile this, so the graph is TensorFlow's to refuse.
hopeless = tf.function(lambda x: tf.strings.length(tf.as_string(x)), jit_compile=True)
for _ in range(2):
    try:
        tf.function(lambda x: hopeless(x + 1) * 2)(tf.constant([3.0]))
    except tf.errors.InvalidArgumentError:
        pass
"""


def test_functions(tmp_path):
    run = python("-c", FUNCTIONS, PLUGIN, TRESTLE_DUMP_DIR=str(tmp_path))
    assert run.stderr.count("Trestle leaves a graph to TensorFlow") == 1
