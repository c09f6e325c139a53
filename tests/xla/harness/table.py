"""Judges many rows at the price of one graph, one session and one module.

A step that fails for a batch is tried on each half, until the failure belongs to one row.
"""

import functools
import re
import tempfile

import pytest
import tensorflow as tf
from tensorflow.python.ops.resource_variable_ops import BaseResourceVariable

from .cases import Const, Var, map_inputs, value_of
from .command import EXECUTABLE, Refusal, compile_graph, make_config, run_graph
from .compare import assert_close, default_tolerance

_BATCH_SIZE = 100
_NO_KERNEL = re.compile("No OpKernel was registered|No registered '|Could not find device for node")


class _Row:
    """A case as nodes of the default graph, and what has become of it."""

    def __init__(self, case):
        self.case = case
        self.options = case.options
        self.feeds = {}  # By placeholder name.
        self.variables = {}  # (Var, tf.Variable) by node name.
        self.got = self.want = self.failure = None

    def build(self):
        graph = tf.compat.v1.get_default_graph()
        with graph.name_scope("row"):
            self.arguments = map_inputs(self._make_input, self.case.inputs)
            self.fetches = self._call(self._apply)

    def _make_input(self, given):
        if isinstance(given, Const):
            return given
        value = value_of(given)
        dtype = tf.as_dtype(value.dtype)
        # Without shapes, TensorFlow lets a graph be built that Trestle has to refuse.
        shape = None if self.options.refused else value.shape
        if not isinstance(given, Var):
            feed = tf.compat.v1.placeholder(dtype, shape, "feed")
            self.feeds[feed.op.name] = value
            return feed
        name = tf.compat.v1.get_default_graph().unique_name("variable", mark_as_used=False)
        handle = tf.raw_ops.VarHandleOp(dtype=dtype, shape=shape, shared_name=name, name="variable")
        variable = BaseResourceVariable(
            trainable=True, shape=shape, dtype=dtype, handle=handle, unique_id=name
        )
        self.variables[handle.op.name] = given, variable
        return variable

    def _apply(self):
        arguments = map_inputs(lambda given: tf.constant(given.value), self.arguments)
        results = tf.nest.flatten(self.case.function(*arguments))
        return [
            tf.convert_to_tensor(result)
            for result in results
            if result is not None and not isinstance(result, tf.Operation)
        ]

    def _call(self, function):
        """The names of the results, then of a tensor that waits for all the side effects."""
        graph = tf.compat.v1.get_default_graph()
        first = len(graph.get_operations())
        results = function()
        effects = [node for node in graph.get_operations()[first:] if node._is_stateful]
        with tf.control_dependencies(effects):
            return [tensor.name for tensor in [*results, tf.constant(0, name="done")]]

    def written(self):
        return [variable for given, variable in self.variables.values() if not given.read_only]

    def use_xla_as_oracle(self):
        compiled = tf.function(self._apply, jit_compile=True, autograph=False)
        self.oracle_fetches = self._call(compiled)


def _interface(rows):
    variables = {name: given for row in rows for name, (given, _) in row.variables.items()}
    return {
        "feeds": {name: value for row in rows for name, value in row.feeds.items()},
        "fetches": [name for row in rows for name in row.fetches],
        "variables": {name: value_of(given) for name, given in variables.items()},
        "read_only": {name for name, given in variables.items() if given.read_only},
    }


def _by_halves(step, rows):
    rows = [row for row in rows if row.failure is None]
    try:
        if rows:
            step(rows)
    except Exception as error:
        if len(rows) == 1:
            rows[0].failure = f"{type(error).__name__}: {error}"
        else:
            _by_halves(step, rows[: len(rows) // 2])
            _by_halves(step, rows[len(rows) // 2 :])


def _run_trestle(graph_def, rows):
    results = iter(run_graph(graph_def, **_interface(rows), target=rows[0].options.target))
    for row in rows:
        row.got = [next(results) for _ in row.fetches][:-1]
    for row in rows:
        row.got += [next(results) for _ in row.written()]


def _expect_refusal(graph_def, rows):
    (row,) = rows
    try:
        compile_graph(graph_def, make_config(**_interface(rows)), row.options.target)
    except Refusal as refusal:
        assert re.search(row.options.refused, str(refusal)), f"another refusal: {refusal}"
    else:
        raise AssertionError("it compiles, and should have been refused")


def _run_tensorflow(session, rows):
    for row in rows:
        if not hasattr(row, "oracle_fetches"):
            row.oracle_fetches = row.fetches
            if row.options.oracle == "xla":
                row.use_xla_as_oracle()
    resets = [
        tf.raw_ops.AssignVariableOp(resource=variable.handle, value=value_of(given))
        for row in rows
        for given, variable in row.variables.values()
    ]
    reads = [[variable.read_value() for variable in row.written()] for row in rows]
    # A kernel may write its result over a feed.
    feeds = {f"{name}:0": value.copy() for name, value in _interface(rows)["feeds"].items()}
    session.run(resets)
    try:
        results = session.run([row.oracle_fetches for row in rows], feeds)
    except tf.errors.OpError as error:
        row = rows[0]
        if len(rows) > 1 or row.oracle_fetches != row.fetches or not _NO_KERNEL.search(str(error)):
            raise RuntimeError(f"TensorFlow fails: {error.message[-1000:]}") from None
        row.use_xla_as_oracle()
        return _run_tensorflow(session, rows)
    for row, fetched, final in zip(rows, results, session.run(reads), strict=True):
        row.want = fetched[:-1] + final


def _as_list(results):
    return list(results) if isinstance(results, list | tuple) else [results]


def _compare(rows):
    (row,) = rows
    options = row.options
    if options.check:
        verdict = options.check(*row.got)
        assert verdict is None or verdict, "the row's own check fails"
        return
    if callable(options.oracle):
        row.want = _as_list(options.oracle(*map_inputs(value_of, row.case.inputs)))
    tol = default_tolerance(row.case.arrays() + row.got) if options.tol is None else options.tol
    view = options.view or (lambda *results: results)
    assert row.got or row.want, "there is nothing to compare"
    assert_close(_as_list(view(*row.got)), _as_list(view(*row.want)), tol, options.atol)


def _unoptimized():
    config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1)
    config.intra_op_parallelism_threads = 1
    config.graph_options.place_pruned_graph = True
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    return config


def _explain(graph_def, row):
    """The row's failure, with a command that repeats it on files that stay."""
    lines = [f"{row.case.origin}: {row.case.name}: {row.failure}"]
    if hasattr(row, "fetches"):
        folder = tempfile.mkdtemp(prefix="trestle-test-")
        with open(f"{folder}/graph.pb", "wb") as file:
            file.write(graph_def.SerializeToString())
        with open(f"{folder}/config.pbtxt", "w") as file:
            file.write(str(make_config(**_interface([row]))))
        lines.append(
            f"To repeat: cd {folder} && {EXECUTABLE} compile graph.pb --config config.pbtxt "
            f"--target {row.options.target} -o hlo.txt"
        )
    return "\n".join(lines)


def _judge(cases):
    """For each case, why it fails, or None."""
    rows = list(map(_Row, cases))
    with tf.Graph().as_default() as graph:
        for row in rows:
            _by_halves(lambda one: one[0].build(), [row])
        graph_def = graph.as_graph_def()
        valid = [row for row in rows if not row.options.refused]
        for row in rows:
            if row.options.refused:
                _by_halves(functools.partial(_expect_refusal, graph_def), [row])
        for target in sorted({row.options.target for row in valid}):
            alike = [row for row in valid if row.options.target == target]
            _by_halves(functools.partial(_run_trestle, graph_def), alike)
        asked = [row for row in valid if not (row.options.check or callable(row.options.oracle))]
        with tf.compat.v1.Session(config=_unoptimized()) as session:
            for oracle in "cpu", "xla":
                alike = [row for row in asked if row.options.oracle == oracle]
                _by_halves(functools.partial(_run_tensorflow, session), alike)
    for row in valid:
        _by_halves(_compare, [row])
    return [row.failure and _explain(graph_def, row) for row in rows]


def check(*cases):
    """Judges some rows from inside a test of your own."""
    if failures := [failure for failure in _judge(cases) if failure]:
        pytest.fail("\n".join(failures), pytrace=False)


def table(cases):
    """A pytest test for each row: `test_name = table([...])`. Only the selected rows are built."""
    verdicts = {}

    @pytest.mark.parametrize("case", list(cases), ids=lambda case: case.name)
    def test(case, request):
        if case not in verdicts:
            items = request.session.items
            selected = [each.callspec.params["case"] for each in items if each.function is test]
            batch = selected[selected.index(case) :][:_BATCH_SIZE]
            verdicts.update(zip(batch, _judge(batch), strict=True))
        if verdicts[case]:
            pytest.fail(verdicts[case], pytrace=False)

    return test
