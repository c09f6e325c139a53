"""XLA reads the same module from Trestle's text as from its protocol buffer."""

import numpy as np
import tensorflow as tf
from harness import compile_graph, make_config, normal, trestle, xla


def many_instructions(x):
    count = tf.cast(x[0, 0], "int32")
    image = tf.nn.conv2d(x[None, :, :, None], normal(2, 2, 1, 3), 2, "SAME")
    pooled = tf.nn.max_pool2d(image, 2, 1, "SAME")
    return [
        *tf.gradients(pooled, x),
        tf.linalg.triangular_solve(tf.linalg.cholesky(x), x, adjoint=True),
        tf.signal.irfft(tf.signal.rfft(x) * (1 - 2j)),
        tf.math.top_k(x @ x, 2).values,
        tf.tensor_scatter_nd_add(x, tf.where(x > 0), x[x > 0]),
        tf.pad(x[::2, count], [[1, 2]], constant_values=np.nan),
        tf.random.normal([2]) + tf.random.stateless_uniform([2], [count, 1]),
        tf.while_loop(lambda i: i < 9, lambda i: [i + count], [0])[0],
        tf.switch_case(
            count, [lambda: x, lambda: -x, lambda: tf.cond(count > 4, lambda: x, lambda: x * x)]
        ),
        tf.raw_ops.CrossReplicaSum(input=x, group_assignment=[[0, 1], [2, 3]]),
    ]


def test_text_and_proto_agree(tmp_path):
    with tf.Graph().as_default() as graph:
        results = many_instructions(tf.compat.v1.placeholder("float32", [4, 4], "x"))
    config = make_config({"x": normal(4, 4)}, [result.name for result in results])
    module = compile_graph(graph.as_graph_def(), config, folder=tmp_path)
    text = tmp_path / "hlo.txt"
    trestle(
        "compile",
        tmp_path / "graph.pb",
        "--config",
        tmp_path / "config.pbtxt",
        "--target",
        "cpu",
        "-o",
        text,
    )
    assert xla.to_text(xla.from_text(text.read_text())) == xla.to_text(module)
