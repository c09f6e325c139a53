"""infer-shapes is never wrong about a run, and never less precise than TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from harness import ints, normal, trestle

v1 = tf.compat.v1
WORDS = np.array([["a b", "c"], ["d", "e f g"], ["12", "3"]], dtype=object)


def flatten(x):
    return tf.reshape(x, tf.stack([tf.shape(x)[0], 4, tf.shape(x)[2] // 2, 2]))


def attention(x):
    scores = tf.nn.softmax(tf.einsum("bqd,bkd->bqk", x, x))
    return tf.gradients(tf.reduce_mean(tf.matmul(scores, x)), x)


def convolution(x):
    y = tf.nn.conv2d(x[..., None], tf.ones([3, 3, 1, 5]), 2, "SAME")
    return tf.gradients(tf.nn.max_pool2d(y, 2, 1, "VALID"), x)


def growing_loop(x):
    def body(i, y):
        return i + 1, tf.concat([y, x], 0)

    invariants = [tf.TensorShape([]), tf.TensorShape(None)]
    return tf.while_loop(lambda i, _: i < 2, body, [0, x], invariants)


def branches(x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: x[:1], lambda: tf.tile(x, [2, 1, 1]))


def called(x):
    return tf.function(lambda y, sizes: tf.reshape(y, sizes))(x, tf.constant([-1, 8]))


def listed(x):
    return tf.map_fn(lambda row: row[:2] * 2, x)


def variable(x):
    handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[5, 2], shared_name="v")
    with tf.control_dependencies(
        [tf.raw_ops.AssignVariableOp(resource=handle, value=tf.ones([5, 2]))]
    ):
        rows = tf.raw_ops.ResourceGather(resource=handle, indices=x, dtype=tf.float32)
        return rows, tf.zeros(tf.raw_ops.VariableShape(input=handle))


def strings(x):
    joined = tf.strings.join([x, "!"])
    return [
        tf.strings.reduce_join(joined, 1),
        tf.strings.substr(joined, 0, 1),
        tf.strings.to_hash_bucket_fast(x, 7),
        tf.raw_ops.StringSplitV2(input=tf.reshape(x, [-1]), sep=" "),
        tf.raw_ops.UnicodeDecode(input=x, input_encoding="UTF-8"),
        tf.io.decode_raw(x, tf.int16, fixed_length=4),
        tf.fingerprint(x),
        tf.strings.format("{}", x),
    ]


def parsing(x):
    features = {
        "dense": tf.io.FixedLenFeature([2], tf.float32, [0, 0]),
        "sparse": tf.io.VarLenFeature(tf.int64),
        "ragged": tf.io.RaggedFeature(tf.int64),
    }
    steps = {**features, "dense": tf.io.FixedLenSequenceFeature([2], tf.float32, True)}
    empty = tf.strings.substr(tf.reshape(x, [-1]), 0, 0)
    return [
        tf.io.parse_example(empty, features),
        tf.io.parse_single_example(empty[0], features),
        tf.io.parse_sequence_example(empty, features, steps),
        tf.io.parse_single_sequence_example(empty[0], None, {"dense": steps["dense"]}),
    ]


def lookup(x):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, [1.0, 2.0, 3.0])
    return table.lookup(x), table.export(), table.size()


def queue(x):
    fifo = tf.queue.FIFOQueue(10, [tf.float32], [[4, 6]])
    with tf.control_dependencies([fifo.enqueue_many([x])]):
        return fifo.dequeue_many(2), fifo.dequeue(), fifo.size()


CASES = {
    **dict.fromkeys(
        (flatten, attention, convolution, growing_loop, branches, called, listed, queue),
        lambda: normal(3, 4, 6),
    ),
    variable: lambda: np.abs(ints(3, 2)) % 5,
    **dict.fromkeys((strings, parsing, lookup), lambda: WORDS),
}
ERASURES = {
    "static": lambda shape: shape,
    "batch": lambda shape: (None, *shape[1:]),
    "rank": lambda _: None,
}


def infer(graph_def, folder, *flags):
    """The inferred shape of each tensor, by name."""
    (folder / "in.pb").write_bytes(graph_def.SerializeToString())
    trestle("opt", folder / "in.pb", "--passes", "infer-shapes", *flags, "-o", folder / "out.pb")
    return {
        f"{node.name}:{index}": tf.TensorShape(shape)
        for node in v1.GraphDef.FromString((folder / "out.pb").read_bytes()).node
        for index, shape in enumerate(node.attr["_xla_inferred_shapes"].list.shape)
    }


@pytest.fixture(params=["v2", "v1"])
def control_flow(request):
    if request.param == "v1":
        v1.disable_control_flow_v2()
    yield request.param
    v1.enable_control_flow_v2()


@pytest.mark.parametrize("erasure", ERASURES)
def test_shapes_hold_in_a_run_and_are_as_precise_as_tensorflows(erasure, control_flow, tmp_path):
    feeds = {}
    with tf.Graph().as_default() as graph:
        for build, draw in CASES.items():
            if control_flow == "v1" and build not in (growing_loop, branches, listed):
                continue
            value = draw()
            with tf.name_scope(build.__name__):
                x = v1.placeholder(tf.as_dtype(value.dtype), ERASURES[erasure](value.shape))
                build(x)
            feeds[x.name] = value
    ours = infer(graph.as_graph_def(), tmp_path)

    tensors = [
        tensor
        for op in graph.get_operations()
        if graph.is_fetchable(op) and op.type not in ("Switch", "Enter")
        for tensor in op.outputs
        if tensor.dtype not in (tf.resource, tf.variant)
    ]
    with v1.Session(graph=graph) as session:
        for tensor, value in zip(tensors, session.run(tensors, feeds), strict=True):
            assert ours[tensor.name].is_compatible_with(np.shape(value)), tensor.name

    # A fresh import has only TensorFlow's inference, and none of what Python knew besides.
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(graph.as_graph_def(), name="")
    for op in imported.get_operations():
        # There, a V1 loop's Merge keeps the shape of its first iteration.
        if control_flow == "v2" or not op.name.startswith("growing_loop"):
            for tensor in op.outputs:
                assert ours[tensor.name].is_subtype_of(tensor.shape), tensor.name


def test_feed_shapes_reach_through_calls_and_lists(tmp_path):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, None, "x")
        results = [called(x), listed(x), flatten(x)]
    ours = infer(graph.as_graph_def(), tmp_path, "--feed-shape", "x=?,4,6")
    assert [ours[result.name].as_list() for result in results] == [
        [None, 8],
        [None, 2, 6],
        [None, 4, 3, 2],
    ]
