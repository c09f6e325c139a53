"""What the GPU and CPU bridge writes runs in stock TensorFlow, and its HLO runs on XLA."""

import collections

import numpy as np
import pytest
import tensorflow as tf
from harness import Refusal, assert_close, normal, trestle, xla
from tensorflow.python.compiler.xla import xla as xla_ops

v1 = tf.compat.v1


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def on_host():
    mark = v1.AttrValue(s=b"0")
    return v1.get_default_graph()._attr_scope({"_xla_outside_compilation": mark})


def variable(name):
    return tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[2, 3], shared_name=name)


def read(handle):
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)


def run(graph_def, feeds, fetches, variables):
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        tf.import_graph_def(graph_def, name="")
        for name in variables:
            session.run(tf.raw_ops.AssignVariableOp(resource=variable(name), value=tf.ones([2, 3])))
        steps = [value for _ in range(2) for value in session.run(fetches, feeds)]
        return [
            np.asarray(value)
            for value in steps + session.run([read(variable(name)) for name in variables])
        ]


def unmarked(graph_def):
    plain = v1.GraphDef()
    plain.CopyFrom(graph_def)
    functions = plain.library.function
    for holder in [*plain.node, *functions, *(node for f in functions for node in f.node_def)]:
        if "_XlaMustCompile" in holder.attr:
            del holder.attr["_XlaMustCompile"]
    return plain


Bridged = collections.namedtuple("Bridged", "graph_def ops launches modules results")


@pytest.fixture
def bridge(graph, tmp_path):
    """Bridges the default graph, and compares two steps of the result with two of the original."""

    def check(feeds, fetches, *flags, variables=()):
        feeds = {tensor.name: value for tensor, value in feeds.items()}
        fetches = [tensor.name for tensor in fetches]
        before = graph.as_graph_def()
        (tmp_path / "in.pb").write_bytes(before.SerializeToString())
        trestle(
            *("bridge", tmp_path / "in.pb", "--devices", "/device:CPU:0", *flags),
            *(f"--fetch={fetch}" for fetch in fetches),
            *("-o", tmp_path / "out.pb", "--hlo-dir", tmp_path / "hlo"),
        )
        after = v1.GraphDef.FromString((tmp_path / "out.pb").read_bytes())
        results = run(after, feeds, fetches, variables)
        assert_close(results, run(unmarked(before), feeds, fetches, variables), 1e-5)
        nodes = [*after.node, *(node for f in after.library.function for node in f.node_def)]
        return Bridged(
            after,
            collections.Counter(node.op for node in after.node),
            [node for node in nodes if node.op in ("XlaLaunch", "_XlaCompile")],
            [path.read_bytes() for path in sorted((tmp_path / "hlo").glob("*.hlo.pb"))],
            results,
        )

    return check


@pytest.mark.parametrize("flags", [[], ["--compile-and-run"]])
def test_constants_then_arguments_then_resources(bridge, flags):
    x = v1.placeholder(tf.float32, [6])
    sizes = v1.placeholder(tf.int32, [2])
    reshape = tf.function(lambda x, sizes: tf.reshape(x, sizes))

    @tf.function(jit_compile=True)
    def step(handle, x, sizes):
        y = reshape(tf.tanh(x), sizes) * read(handle)
        tf.raw_ops.AssignAddVariableOp(resource=handle, value=y)
        return y

    y = step(variable("v"), x, sizes)
    bridged = bridge({x: normal(6), sizes: [2, 3]}, [y], *flags, variables=["v"])
    (node,) = bridged.launches
    assert node.input[:2] == [sizes.op.name, x.op.name]
    assert (len(node.attr["Tconstants"].list.type), node.attr["Nresources"].i) == (1, 1)
    assert bridged.ops["_XlaRun"] == len(flags)
    assert not bridged.modules  # The sizes are known only at run time.


def test_the_module_of_a_cluster(bridge):
    x = v1.placeholder(tf.float32, [2, 3])
    y = tf.reshape(tf.exp(x * read(variable("v"))) + 1, [3, -1])
    value = normal(2, 3)
    bridged = bridge({x: value}, [y], "--auto-cluster", variables=["v"])
    (module,) = bridged.modules
    assert_close(xla.run(module, [value, np.ones((2, 3), np.float32)]), bridged.results[:1], 1e-5)


def test_one_variable_through_two_handles(bridge):
    x = v1.placeholder(tf.float32, [2, 3])
    y = tf.tanh(read(variable("v")) * x) + read(tf.identity(variable("v")))
    bridged = bridge({x: normal(2, 3)}, [y], "--auto-cluster", variables=["v"])
    assert [node.attr["Nresources"].i for node in bridged.launches] == [1]


def test_xla_compile(bridge):
    x = v1.placeholder(tf.float32, [3])
    outputs = xla_ops.compile(lambda x: [tf.sin(x) * 2, tf.reduce_sum(x)], [x])
    bridged = bridge({x: normal(3)}, outputs)
    assert len(bridged.launches) == len(bridged.modules) == 1
    assert not bridged.ops["XlaClusterOutput"]


def test_scopes_are_compiled_apart(bridge):
    y = x = v1.placeholder(tf.float32, [3])
    for scope in (b"a", b"b"):
        marks = {"_XlaCompile": v1.AttrValue(b=True), "_XlaScope": v1.AttrValue(s=scope)}
        with v1.get_default_graph()._attr_scope(marks):
            y = tf.tanh(y) + x
    bridged = bridge({x: normal(3)}, [tf.cos(y)])
    assert (len(bridged.launches), bridged.ops["Cos"]) == (2, 1)


def through_text(x):
    with on_host():
        return tf.strings.to_number(tf.as_string(x, precision=1))


def test_a_cluster_is_split_around_its_host_ops(bridge):
    x = v1.placeholder(tf.float32, [3])
    y = tf.function(lambda x: tf.sin(through_text(tf.exp(x))) * x, jit_compile=True)(x)
    bridged = bridge({x: normal(3)}, [y])
    assert (len(bridged.launches), bridged.ops["AsString"]) == (2, 1)
    assert not bridged.ops["Exp"] + bridged.ops["Sin"]


def test_host_ops_inside_a_loop(bridge):
    @tf.function(jit_compile=True)
    def loop(x):
        def body(i, x):
            return i + 1, tf.sin(through_text(tf.exp(x)))

        return tf.cos(tf.while_loop(lambda i, _: i < 3, body, [0, x * 2])[1])

    x = v1.placeholder(tf.float32, [3])
    bridged = bridge({x: normal(3)}, [loop(x)])
    functions = {f.signature.name: f for f in bridged.graph_def.library.function}
    (node,) = (node for node in bridged.graph_def.node if node.op.endswith("While"))
    ops = {node.op for node in functions[node.attr["body"].func.name].node_def}
    assert ops >= {"XlaLaunch", "AsString"} and not ops & {"Exp", "Sin"}


@pytest.mark.parametrize("flag", [False, True])
def test_v1_control_flow(bridge, flag):
    def work(x):
        return tf.tanh(x * x + tf.sin(x))

    x, p = v1.placeholder(tf.float32, [3]), v1.placeholder(tf.bool, [])
    v1.disable_control_flow_v2()
    try:
        first = work(x)

        def body(i, y):
            return i + 1, v1.cond(p, lambda: work(y) + first, lambda: work(-y))

        y = work(v1.while_loop(lambda i, _: i < 3, body, [0, x])[1] + first)
    finally:
        v1.enable_control_flow_v2()
    assert len(bridge({x: normal(3), p: flag}, [y], "--auto-cluster").launches) == 4


def test_seeded_draws_are_as_before(bridge):
    x = v1.placeholder(tf.float32, [3])
    noise = tf.random.uniform([3], seed=1) + tf.random.stateless_normal([3], [1, 2])
    assert bridge({x: normal(3)}, [tf.tanh(x * noise) + x], "--auto-cluster").launches


def test_every_op_that_cannot_be_compiled_is_listed(bridge):
    x = v1.placeholder(tf.float32, [3])
    y = tf.function(lambda x: tf.strings.to_number(tf.as_string(x)), jit_compile=True)(x)
    with pytest.raises(Refusal, match=r"(?s)AsString.*StringToNumber"):
        bridge({x: normal(3)}, [y])
