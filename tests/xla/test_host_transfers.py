"""XLA's CPU backend cannot run host transfers, so here it only reads them.

test_tpu_bridge.py runs them for their values, in a simulator.
"""

import re

import tensorflow as tf
from harness import compile_graph, make_config, normal, xla


def test_each_transfer_has_its_channel_and_type():
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [2], "x")
        with tf.control_dependencies([tf.raw_ops.XlaSendToHost(input=x, key="a_dtoh_0")]):
            y = tf.raw_ops.XlaRecvFromHost(Toutput=tf.int32, shape=[3], key="b_htod_0")
    graph_def = graph.as_graph_def()
    attrs = {
        "Tinputs": {"list": {"type": ["DT_INT32"]}},
        "Toutputs": {"list": {"type": ["DT_BOOL"]}},
        "shapes": {"list": {"shape": [{}]}},
        "ancestors": {"list": {}},
        "shape_inference_graph": {"func": {}},
        "key": {"s": b"c"},
    }
    graph_def.node.add(name="z", op="XlaHostCompute", input=[y.op.name], attr=attrs)

    text = xla.to_text(compile_graph(graph_def, make_config({"x": normal(2)}, ["z"]), "tpu"))
    assert re.findall(r'= \((\w+\[\d*\]).* (send|recv)\(.*rendezvous="(\w+)"', text) == [
        ("f32[2]", "send", "a_dtoh_0"),
        ("s32[3]", "recv", "b_htod_0"),
        ("s32[3]", "send", "c_dtoh_0"),
        ("pred[]", "recv", "c_htod_0"),
    ]
