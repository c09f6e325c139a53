"""XLA's CPU backend cannot run host transfers, so here it only reads them.

test_tpu_bridge.py runs them for their values, in a simulator.
"""

import re

import tensorflow as tf
from harness import compile_graph, make_config, normal, xla


def test_each_transfer_has_its_channel_and_type():
    graph_def = tf.compat.v1.GraphDef()
    add = graph_def.node.add
    add(name="x", op="Placeholder", attr={"dtype": {"type": "DT_FLOAT"}})
    sent = {"Tinput": {"type": "DT_FLOAT"}, "key": {"s": b"a_dtoh_0"}}
    add(name="send", op="XlaSendToHost", input=["x"], attr=sent)
    shape = {"shape": {"dim": [{"size": 3}]}}
    received = {"Toutput": {"type": "DT_INT32"}, "shape": shape, "key": {"s": b"b_htod_0"}}
    add(name="y", op="XlaRecvFromHost", input=["^send"], attr=received)
    attrs = {
        "Tinputs": {"list": {"type": ["DT_INT32"]}},
        "Toutputs": {"list": {"type": ["DT_BOOL"]}},
        "shapes": {"list": {"shape": [{}]}},
        "ancestors": {"list": {}},
        "shape_inference_graph": {"func": {}},
        "key": {"s": b"c"},
    }
    add(name="z", op="XlaHostCompute", input=["y"], attr=attrs)

    text = xla.to_text(compile_graph(graph_def, make_config({"x": normal(2)}, ["z"]), "tpu"))
    assert re.findall(r'= \((\w+\[\d*\]).* (send|recv)\(.*rendezvous="(\w+)"', text) == [
        ("f32[2]", "send", "a_dtoh_0"),
        ("s32[3]", "recv", "b_htod_0"),
        ("s32[3]", "send", "c_dtoh_0"),
        ("pred[]", "recv", "c_htod_0"),
    ]
