"""Switch and Merge graphs compute on XLA what they compute in a Session."""

import numpy as np
import pytest
import tensorflow as tf
from harness import Refusal, assert_close, normal, run_graph

v1 = tf.compat.v1


@pytest.fixture(autouse=True)
def _v1_control_flow():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


def repeat(times, step, x):
    def body(i, y):
        return i + 1, step(i, y)

    return tf.while_loop(lambda i, _: i < times, body, (0, x), maximum_iterations=times)[1]


def with_gradient(y, x):
    return [y, *tf.gradients(y, x)]


def nested_conditionals(x, p):
    def inner():
        return tf.cond(x[0] > x[1], lambda: [x * 2, x[0]], lambda: [-x, tf.constant(3.0)])

    return tf.cond(p, inner, lambda: [x + 1, x[2]])


def conditionals_in_a_row(x, p):
    y = tf.cond(p, lambda: tf.tanh(x), lambda: x * x)
    return with_gradient(tf.cond(p, lambda: y * x, lambda: tf.exp(y)), x)


def nested_loops(x, _):
    return [repeat(3, lambda _, y: repeat(2, lambda _, z: z * 0.5 + x, y), x)]


def loop_gradient(x, _):
    return with_gradient(repeat(3, lambda _, y: tf.tanh(y * x), x), x)


def conditional_in_loop(x, _):
    def step(i, y):
        return tf.cond(tf.equal(i % 2, 0), lambda: y * x, lambda: tf.sin(y))

    return with_gradient(repeat(4, step, x), x)


def loop_in_conditional(x, p):
    return [tf.cond(p, lambda: repeat(3, lambda _, y: y + x, x), lambda: x)]


def raw_merge(x, p):
    otherwise, then = tf.raw_ops.Switch(data=x, pred=p)
    return [
        *tf.raw_ops.Merge(inputs=[then * 2, otherwise]),
        *tf.raw_ops.Merge(inputs=[otherwise, then]),
    ]


def side_effects(x, p):
    total = v1.get_variable("total", [3], use_resource=True)

    def add(value):
        with tf.control_dependencies([total.assign_add(value, read_value=False)]):
            return tf.identity(value)

    done = repeat(3, lambda _, y: tf.cond(p, lambda: add(y), lambda: y * 2), x)
    with tf.control_dependencies([done]):
        return [total.read_value()]


def random_draw_and_its_gradient(x, p):
    y = tf.cond(p, lambda: x * tf.random.uniform([3]), lambda: x)
    return [tf.gradients(y, x)[0] * x - y]


CASES = [
    random_draw_and_its_gradient,
    nested_conditionals,
    conditionals_in_a_row,
    nested_loops,
    loop_gradient,
    conditional_in_loop,
    loop_in_conditional,
    raw_merge,
    side_effects,
]


@pytest.mark.parametrize("build", CASES)
def test_both_branches_agree_with_tensorflow(build):
    with tf.Graph().as_default() as graph:
        results = build(v1.placeholder(tf.float32, [3], "x"), v1.placeholder(tf.bool, [], "p"))
        variables = {variable: normal(3) for variable in v1.global_variables()}
    names = {variable.op.name: value for variable, value in variables.items()}
    for taken in (False, True):
        feeds = {"x:0": normal(3), "p:0": np.bool_(taken)}
        with v1.Session(graph=graph) as session:
            for variable, value in variables.items():
                session.run(variable.initializer, {variable.initial_value: value})
            want = session.run(results, feeds)
        got = run_graph(graph.as_graph_def(), feeds, [result.name for result in results], names)
        assert_close(got[: len(want)], want, 1e-4)


def test_a_fetch_inside_a_branch_is_refused():
    with tf.Graph().as_default() as graph:
        x, p = v1.placeholder(tf.float32, [3], "x"), v1.placeholder(tf.bool, [], "p")
        tf.negative(tf.raw_ops.Switch(data=x, pred=p)[1], "y")
    with pytest.raises(Refusal, match="cannot be fetched"):
        run_graph(graph.as_graph_def(), {"x": normal(3), "p": np.True_}, ["y"])


def test_an_output_that_a_switch_lacks_is_refused():
    with tf.Graph().as_default() as graph:
        x, p = v1.placeholder(tf.float32, [3], "x"), v1.placeholder(tf.bool, [], "p")
        otherwise, then = tf.raw_ops.Switch(data=x, pred=p, name="gate")
        tf.raw_ops.Merge(inputs=[otherwise, tf.negative(then, "negated")], name="y")
    graph_def = graph.as_graph_def()
    next(node for node in graph_def.node if node.name == "negated").input[0] = "gate:2"
    with pytest.raises(Refusal, match=r"negated.*output 2 of gate, which has only 2"):
        run_graph(graph_def, {"x": normal(3), "p": np.True_}, ["y"])
