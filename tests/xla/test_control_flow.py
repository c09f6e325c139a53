"""Calls, branches, loops, symbolic gradients, and the ops that only forward or check."""

import numpy as np
import tensorflow as tf
from harness import Const, Fn, Op, Var, assert_close, ints, normal, run_graph, table, uniform
from tensorflow.python.framework import func_graph, op_def_library, op_def_registry
from tensorflow.python.ops import control_flow_util_v2

raw = tf.raw_ops
YES, NO = np.True_, np.False_


def define(body, *examples):
    """Adds `body` to the library, for arguments like `examples`."""
    specs = [tf.TensorSpec(each.shape, each.dtype) for each in examples]
    name = control_flow_util_v2.unique_fn_name("", "body")
    traced = func_graph.func_graph_from_py_func(name, body, None, None, signature=specs)
    return control_flow_util_v2.create_new_tf_function(traced)


def apply(op, **arguments):
    attrs = op_def_registry.get(op).attr
    defaults = {attr.name: None for attr in attrs if attr.HasField("default_value")}
    return op_def_library.apply_op(op, **defaults | arguments)


def read(variable):
    return raw.ReadVariableOp(resource=variable.handle, dtype=tf.float32)


def add_and_read(variable, x):
    with tf.control_dependencies([raw.AssignAddVariableOp(resource=variable.handle, value=x)]):
        return read(variable)


def branch(op):
    def run(p, x):
        key = "inputs" if op == "XlaIf" else "input"
        sides = {"then_branch": define(tf.sin, x), "else_branch": define(tf.exp, x)}
        return apply(op, cond=p, Tout=[x.dtype], **{key: [x]}, **sides)

    return run


def case(op, count):
    def run(index, x):
        bodies = [define(lambda y, k=k: y * k, x) for k in range(2, 2 + count)]
        return apply(op, branch_index=index, input=[x], Tout=[x.dtype], branches=bodies)

    return run


def loop(op):
    def run(n, x):
        condition, body = (
            define(lambda i, _: i > 0, n, x),
            define(lambda i, y: [i - 1, y * 2], n, x),
        )
        return apply(op, input=[n, x], cond=condition, body=body)

    return run


def repeat(times, step, *state):
    def body(i, *values):
        return i + 1, *step(i, *values)

    return tf.while_loop(lambda i, *_: i < times, body, (0, *state))[1:]


def sizes_through_a_call(x):
    sizes = tf.function(lambda y: tf.shape(y)[::-1], autograph=False)(x)
    return tf.reshape(x, sizes)


def legacy_call(x):
    return tf.compat.v1.get_default_graph().create_op(define(tf.sin, x), [x], [x.dtype]).outputs


def invariant_by_way_of_a_call(n, x):
    same = tf.function(lambda sizes: sizes, autograph=False)

    def step(_, y, sizes):
        return tf.reshape(tf.transpose(tf.reshape(y, sizes)), [2, 3]), same(sizes)

    return repeat(n, step, x, tf.constant([3, 2]))[0]


def growing_tensor(x):
    invariants = (tf.TensorShape([]), tf.TensorShape([None]))

    def body(i, y):
        return i + 1, tf.concat([y, x[: i + 1]], 0)

    return tf.while_loop(lambda i, _: i < 3, body, (0, x), shape_invariants=invariants)[1]


def doubling(condition, step):
    """A loop whose trips depend on the size of a tensor that it doubles."""

    def body(i, y):
        return i + step(tf.size(y)), tf.concat([y, -y], 0)

    invariants = (tf.TensorShape([]), tf.TensorShape([None]))
    return lambda x: tf.while_loop(
        lambda i, y: condition(i, tf.size(y)), body, (0, x), shape_invariants=invariants
    )


def condition_that_writes(variable, x):
    def condition(_):
        return add_and_read(variable, 1.0) < 4

    return tf.while_loop(condition, lambda y: [y + read(variable)], [x])


def write_in_one_branch_of_a_loop(variable, n, x):
    def step(i, y):
        return [tf.cond(i % 2 > 0, lambda: add_and_read(variable, y), lambda: y * read(variable))]

    return repeat(n, step, x)


def gradient_of(function):
    def run(x, *others):
        return tf.gradients(function(x, *others), x)

    return run


def conditional_with_intermediates(x, p):
    return tf.cond(p, lambda: tf.tanh(x * x) * x, lambda: tf.exp(tf.sin(x)))


def fake_parameter(p, x):
    sides = [lambda y: [y, y * y], lambda y: [-y, raw.FakeParam(dtype=y.dtype, shape=[None])]]
    then, otherwise = (define(side, x) for side in sides)
    return apply(
        "If", cond=p, input=[x], Tout=[x.dtype] * 2, then_branch=then, else_branch=otherwise
    )


def after(op, x):
    with tf.control_dependencies([op]):
        return -x


def list_conversions(x):
    items = apply("_ListToArray", name="array", input=[x, -x], T=x.dtype, N=2)
    return apply("_ArrayToList", name="list", input=items, out_types=[x.dtype] * 2)


FORWARDING = "Identity StopGradient PreventGradient Snapshot GuaranteeConst DebugGradientIdentity"

test_control_flow = table(
    [
        *(Fn(branch(op), p, normal(3)) for op in ("If", "StatelessIf") for p in (YES, NO, True)),
        Fn(branch("If"), np.int32(0), normal(3)),
        Fn(branch("If"), normal(0), normal(3)),
        Fn(branch("XlaIf"), NO, normal(3), oracle=lambda _, x: np.exp(x)),
        *(
            Fn(case(op, count), np.int32(index), normal(2))
            for op, count, index in [("Case", 3, 1), ("Case", 1, 0), ("StatelessCase", 3, -1)]
        ),
        *(Fn(loop(op), np.int32(n), normal(2)) for op, n in [("While", 3), ("StatelessWhile", 0)]),
        Fn(loop("XlaWhile"), np.int32(2), normal(2), oracle=lambda n, x: [n * 0, x * 4]),
        Fn(sizes_through_a_call, normal(2, 3)),
        Fn(legacy_call, normal(2)),
        Fn(tf.function(add_and_read, autograph=False), Var(normal(2)), normal(2)),
        Fn(invariant_by_way_of_a_call, np.int32(3), normal(2, 3)),
        Fn(growing_tensor, normal(3)),
        Fn(doubling(lambda i, size: (i < 5) & (size < 8), lambda _: 1), normal(2)),
        Fn(doubling(lambda i, _: i < 10, lambda size: size), normal(2)),
        Fn(doubling(lambda _, size: size < 8, lambda _: 1), normal(2)),
        Fn(condition_that_writes, Var(np.float32(0)), np.float32(1)),
        Fn(write_in_one_branch_of_a_loop, Var(normal(2)), np.int32(4), normal(2)),
        *(Fn(gradient_of(conditional_with_intermediates), normal(3), p) for p in (YES, NO)),
        Fn(fake_parameter, YES, normal(3)),
        Fn(lambda p, x: tf.cond(p, lambda: x, lambda: x[1:]), YES, normal(3), refused="one path"),
        *(Op(op, normal(2)) for op in FORWARDING.split()),
        Op("_EagerConst", normal(2), oracle=lambda x: x),
        Op("IdentityN", [normal(2), ints(3)]),
        Op("HostConst", value=tf.make_tensor_proto([1, 2]), dtype=tf.int32),
        Fn(list_conversions, normal(2), oracle=lambda x: [x, -x]),
        Op("PlaceholderWithDefault", Const(normal(2)), shape=[None]),
        Fn(lambda: raw.Placeholder(dtype=tf.float32, shape=[2]), refused="not fed"),
        *(Op("ToBool", x) for x in (np.float32(0), normal(2), normal(0))),
        Op("DeviceIndex", device_names=["GPU", "CPU"], oracle=lambda: np.int32(1)),
        Fn(lambda x: after(raw.ControlTrigger(), after(tf.no_op(), x)), normal(2)),
        Fn(lambda x: after(raw.Assert(condition=x[0] < 9, data=["x is", x]), x), normal(2)),
        *(Op(op, normal(2), message="m") for op in ("CheckNumerics", "CheckNumericsV2")),
        Op("CheckNumerics", [1.0, float("nan")], message="m", refused="NaN"),
        Op("EnsureShape", normal(2, 3), shape=[None, 3]),
        Op("EnsureShape", normal(2, 3), shape=[None, 4], refused=r"\[2,3\].*\[\?,4\]"),
    ]
)


def test_a_placeholder_of_an_old_graph():
    graph_def = tf.compat.v1.GraphDef()
    attrs = {"dtype": {"type": "DT_FLOAT"}, "shape": {"shape": {"unknown_rank": True}}}
    graph_def.node.add(name="x", op="PlaceholderV2", attr=attrs)
    x = normal(2)
    assert_close(run_graph(graph_def, {"x": x}, ["x"]), [x])


def symbolic(function):
    """Its SymbolicGradient, less what a gradient tape gives: TensorFlow lacks many of the rules."""

    def run(x, y):
        result = function(x, y)
        weight = tf.cos(tf.reshape(tf.range(tf.size(result), dtype=x.dtype), result.shape))
        types = [x.dtype, y.dtype]
        ours = apply("SymbolicGradient", input=[x, y, weight], Tout=types, f=define(function, x, y))
        theirs = tf.gradients(result, [x, y], weight, unconnected_gradients="zero")
        return [a - b for a, b in zip(ours, theirs, strict=True)]

    x, y = (uniform(*shape, low=0.2, high=0.8) for shape in ((3, 3), (3,)))
    return Fn(run, x, y, oracle=lambda x, y: [x * 0, y * 0], atol=1e-4)


UNARY = """
    Tanh Sigmoid Sqrt Rsqrt Reciprocal Relu Relu6 Softplus Softsign Elu Selu Neg Abs Square Exp
    Expm1 Log Log1p Sin Cos Tan Sinh Cosh Asin Acos Atanh Atan Asinh Erf Lgamma Softmax
    LogSoftmax
"""
BINARY = "AddV2 Sub Mul RealDiv Pow Maximum Minimum SquaredDifference BiasAdd"


def unary_chain(x, y):
    graph = tf.compat.v1.get_default_graph()
    terms = [
        graph.create_op(op, [x], attrs={"T": x.op.node_def.attr["dtype"]}) for op in UNARY.split()
    ]
    return tf.add_n([term.outputs[0] for term in terms]) + tf.acosh(y + 1)


def binary_chain(x, y):
    graph = tf.compat.v1.get_default_graph()
    terms = [
        graph.create_op(op, [x, y], attrs={"T": x.op.node_def.attr["dtype"]})
        for op in BINARY.split()
    ]
    return tf.add_n([term.outputs[0] for term in terms])


def products(x, y):
    z = x * y
    turns = [(a, b) for a in (False, True) for b in (False, True)]
    return tf.add_n([tf.matmul(x, z, *turn) + tf.matmul(x[None], z, *turn)[0] for turn in turns])


def reductions(x, y):
    extremes = tf.reduce_max(x, 0) * tf.reduce_min(x, -1)
    return tf.reduce_mean(x * y, 1) * extremes + tf.reduce_sum(x) * tf.nn.l2_loss(y)


def movements(x, y):
    rows = tf.concat([tf.transpose(x), tf.stack([y, y[::-1]]), tf.fill([1, 3], y[0])], -2)
    chosen = tf.where(rows > 0.5, tf.reverse(rows, [0]), tf.broadcast_to(y, [6, 3]))
    return tf.reshape(tf.cast(tf.cast(chosen, tf.float64), tf.float32), [-1])


def through_a_call(x, y):
    return tf.function(lambda a, b: tf.sin(a) * tf.stop_gradient(b) + b, autograph=False)(x, y)


test_symbolic_gradients = table(
    [
        symbolic(f)
        for f in (unary_chain, binary_chain, products, reductions, movements, through_a_call)
    ]
)
