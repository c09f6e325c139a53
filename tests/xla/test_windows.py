"""Convolutions, pools and patches."""

import numpy as np
import tensorflow as tf
from harness import FLOATS, Fn, Op, assert_close, ints, normal, rng, run_graph, sample, table


def spatial(*values):
    return [1, *values, 1]


def convolution(op, image, weights, dtype="float32", **attrs):
    """The op and its two gradients."""
    x, w = normal(*image, dtype=dtype), normal(*weights, dtype=dtype)
    oracle = attrs.pop("oracle", "cpu")
    with tf.Graph().as_default():
        dy = normal(*getattr(tf.raw_ops, op)(input=x, filter=w, **attrs).shape, dtype=dtype)
    version = "V2" if op == "Conv3D" else ""
    return [
        Op(op, x, w, oracle=oracle, **attrs),
        Op(f"{op}BackpropInput{version}", image, w, dy, oracle=oracle, **attrs),
        Op(f"{op}BackpropFilter{version}", x, weights, dy, oracle=oracle, **attrs),
    ]


PLAIN = {"strides": spatial(1, 1), "padding": "VALID"}
STRIDED = {"strides": spatial(2, 2), "padding": "SAME"}
EDGES = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 2, 1, 0, 0]}
VOLUME = {"strides": spatial(1, 2, 2), "padding": "SAME"}
# TensorFlow's CPU kernels lack channels-first layouts, and dilations and groups in gradients.
FIRST = {"strides": [1, 1, 2, 2], "padding": "SAME", "data_format": "NCHW", "oracle": "xla"}


def as_sized(op, position, x, w, dy, **attrs):
    """A gradient that takes a tensor, judged by the one that takes that tensor's sizes."""
    twin = op.removesuffix("V2") if op.endswith("V2") else f"{op}V2"

    def oracle(*inputs):
        inputs = [each.shape if i == position else each for i, each in enumerate(inputs)]
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            return session.run(Op(twin, *inputs, **attrs).function(*inputs))

    return Op(op, x, w, dy, oracle=oracle, **attrs)


test_convolutions = table(
    [
        *(
            row
            for t in FLOATS
            for row in convolution("Conv2D", [2, 5, 6, 2], [3, 2, 2, 3], t, **STRIDED)
        ),
        *convolution("Conv2D", [1, 7, 8, 2], [2, 1, 2, 3], strides=spatial(3, 3), padding="VALID"),
        *convolution("Conv2D", [1, 4, 5, 2], [2, 2, 2, 1], strides=spatial(1, 2), **EDGES),
        *convolution("Conv2D", [2, 6, 5, 6], [2, 3, 2, 6], dilations=[1, 1, 2, 1], **FIRST),
        *convolution("Conv2D", [0, 4, 4, 2], [2, 2, 2, 3], **PLAIN),
        *convolution("DepthwiseConv2dNative", [2, 5, 6, 3], [3, 2, 3, 2], **STRIDED),
        *convolution(
            "DepthwiseConv2dNative", [2, 3, 6, 6], [2, 2, 3, 1], dilations=[1, 1, 2, 2], **FIRST
        ),
        *convolution("Conv3D", [1, 3, 4, 5, 2], [2, 2, 3, 2, 2], **VOLUME),
        Op("Conv2D", ints(1, 4, 4, 4), ints(2, 2, 4, 2), **PLAIN),
        Op("Conv2DBackpropInput", [4, 4], normal(2, 2, 3, 2), normal(2, 3, 3, 2), **PLAIN),
        *(
            as_sized(op, i, normal(1, 4, 4, 2), normal(2, 2, 2, 3), normal(1, 3, 3, 3), **PLAIN)
            for i, op in enumerate(("Conv2DBackpropInputV2", "Conv2DBackpropFilterV2"))
        ),
        Op("Conv", normal(2, 2, 4, 5, 2), normal(2, 2, 2, 3), batch_dims=2, **STRIDED),
        Op("Conv", normal(1, 3, 4, 5, 2), normal(2, 2, 2, 2, 3), **VOLUME),
        *(
            Op(
                "_FusedConv2D",
                normal(1, 4, 4, 2),
                normal(2, 2, 2, 3),
                [np.abs(normal(3)) for _ in range(count)],
                [],
                num_args=count,
                fused_ops=ops,
                **STRIDED,
            )
            for count, ops in [(1, ["BiasAdd", "LeakyRelu"]), (4, ["FusedBatchNorm", "Relu6"])]
        ),
        Op(
            "_FusedDepthwiseConv2dNative",
            normal(1, 2, 2, 3),
            normal(1, 1, 3, 1),
            [normal(3)],
            fused_ops=["BiasAdd", "GeluExact"],
            oracle=lambda x, w, bias: tf.nn.gelu(x * w[..., 0] + bias[0]).numpy(),
            **PLAIN,
        ),
        Op(
            "_FusedConv3D",
            normal(1, 2, 2, 2, 3),
            normal(1, 1, 1, 3, 2),
            [normal(2), normal(1, 2, 2, 2, 2)],
            fused_ops=["BiasAdd", "Add", "GeluApproximate"],
            strides=[1] * 5,
            padding="VALID",
            oracle=lambda x, w, more: tf.nn.gelu(x @ w + more[0] + more[1], True).numpy(),
        ),
        Op("Conv2D", normal(1, 4, 4, 3), normal(2, 2, 2, 2), **PLAIN, refused="no multiple"),
        Op("Conv2D", normal(1, 2, 2, 1), normal(5, 5, 1, 1), **PLAIN, refused="does not fit"),
        Op(
            "Conv2D",
            normal(1, 4, 4, 1),
            normal(2, 2, 1, 1),
            strides=[2, 1, 1, 1],
            padding="SAME",
            refused="batch",
        ),
        Op(
            "Conv2DBackpropInput",
            [1, 9, 9, 1],
            normal(2, 2, 1, 1),
            normal(1, 3, 3, 1),
            **PLAIN,
            refused="gives",
        ),
    ]
)

POOL = {"ksize": spatial(3, 2), **STRIDED}
POOL_3D = {"ksize": spatial(2, 3, 2), **VOLUME}


def tied(*shape, dtype="float32"):
    """Negative, so that padding must not count as zero, and with many equal elements."""
    return ints(*shape, low=-4, high=0, dtype=dtype)


def unusual(*shape):
    return rng.choice(np.float32([np.nan, -np.inf, -np.inf, np.inf, 1, 2]), shape)


def pool_gradients(op, x, second=True, **attrs):
    y = getattr(tf.raw_ops, op)(input=tf.constant(x), **attrs).numpy()
    rows = [Op(op, x, **attrs), Op(f"{op}Grad", x, y, sample(*y.shape, dtype=x.dtype), **attrs)]
    return rows + [Op(f"{op}GradGrad", x, y, sample(*x.shape, dtype=x.dtype), **attrs)] * second


def with_argmax(x, **attrs):
    y, argmax = (each.numpy() for each in tf.raw_ops.MaxPoolWithArgmax(input=x, **attrs))
    offsets = np.arange(len(x)).reshape(-1, 1, 1, 1) * x[0].size
    places = argmax + offsets * (not attrs["include_batch_in_index"])
    return [
        Op("MaxPoolWithArgmax", x, **attrs),
        Op("MaxPoolGradWithArgmax", x, normal(*y.shape), argmax, **attrs),
        Op(
            "MaxPoolGradGradWithArgmax",
            x,
            normal(*x.shape),
            argmax,
            oracle=lambda x, grad, _: grad.flat[places],
            **attrs,
        ),
    ]


def window_as_inputs(x):
    window = spatial(2, 3), spatial(2, 1)
    y = tf.raw_ops.MaxPoolV2(input=x, ksize=window[0], strides=window[1], padding="SAME")
    return (
        y,
        tf.raw_ops.MaxPoolGradV2(
            orig_input=x, orig_output=y, grad=y, ksize=window[0], strides=window[1], padding="SAME"
        ),
        tf.raw_ops.MaxPoolGradGradV2(
            orig_input=x,
            orig_output=y,
            grad=x * x,
            ksize=window[0],
            strides=window[1],
            padding="SAME",
        ),
    )


test_pools = table(
    [
        *(Op("AvgPool", normal(2, 5, 6, 2, dtype=t), **POOL) for t in FLOATS),
        Op("AvgPool", normal(1, 2, 5, 6), ksize=[1, 1, 3, 2], **FIRST),
        Op(
            "AvgPool",
            np.full([1, 4, 4, 1], 6e4, "float16"),
            ksize=spatial(4, 4),
            **PLAIN,
            oracle=lambda x: x[:, :1, :1],
        ),
        Op("AvgPool", normal(0, 5, 6, 2), **POOL),
        Op("AvgPool3D", normal(1, 3, 5, 4, 2), **POOL_3D),
        Op("AvgPoolGrad", [2, 5, 6, 2], normal(2, 3, 3, 2), **POOL),
        Op(
            "AvgPoolGrad",
            [1, 8, 7, 1],
            normal(1, 3, 2, 1),
            ksize=spatial(1, 2),
            strides=spatial(3, 3),
            padding="VALID",
        ),
        Op("AvgPool3DGrad", [1, 3, 5, 4, 2], normal(1, 3, 3, 2, 2), **POOL_3D),
        *(
            row
            for t in ("float32", "float16", "int32")
            for row in pool_gradients("MaxPool", tied(2, 5, 6, 2, dtype=t), **POOL)
        ),
        *pool_gradients(
            "MaxPool", tied(1, 5, 6, 2), False, ksize=spatial(2, 3), strides=spatial(1, 2), **EDGES
        ),
        *pool_gradients("MaxPool", normal(0, 5, 6, 2), **POOL),
        *pool_gradients("MaxPool", unusual(2, 5, 6, 9), **POOL),
        *with_argmax(unusual(2, 5, 6, 9), include_batch_in_index=True, **POOL),
        *pool_gradients("MaxPool3D", tied(1, 3, 5, 4, 2), **POOL_3D),
        Op(
            "MaxPool", normal(1, 2, 2, 6), ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID"
        ),
        Fn(window_as_inputs, normal(2, 5, 4, 2)),
        *with_argmax(tied(2, 5, 6, 2), include_batch_in_index=True, **POOL),
        *with_argmax(tied(2, 5, 6, 2), include_batch_in_index=False, **POOL),
        Op("MaxPool", normal(1, 4, 4, 1), ksize=spatial(-1, 2), **PLAIN, refused="positive"),
        Op("AvgPoolGrad", [1, 9, 9, 1], normal(1, 2, 2, 1), **POOL, refused="the pool needs"),
    ]
)


def with_infinity(x):
    x[0, 1, 1] = np.inf
    return x


DILATION = {"strides": spatial(2, 1), "rates": spatial(1, 2), "padding": "SAME"}

test_patches = table(
    [
        *(
            Op("ExtractImagePatches", sample(2, 5, 6, 2, dtype=t), ksizes=spatial(3, 2), **DILATION)
            for t in ("int64", "complex64")
        ),
        Op(
            "ExtractImagePatches",
            with_infinity(normal(1, 4, 4, 2)),
            ksizes=spatial(2, 2),
            rates=[1] * 4,
            **PLAIN,
        ),
        Op("ExtractImagePatches", normal(0, 5, 6, 2), ksizes=spatial(3, 2), **DILATION),
        Op("ExtractVolumePatches", normal(1, 3, 4, 5, 2), ksizes=spatial(2, 1, 3), **VOLUME),
        *(
            Op("Dilation2D", tied(2, 5, 6, 2, dtype=t), tied(3, 2, 2, dtype=t), **DILATION)
            for t in ("float32", "int8")
        ),
        *(
            Op(op, tied(2, 5, 6, 2), tied(3, 2, 2), normal(2, 3, 6, 2), **DILATION)
            for op in ("Dilation2DBackpropInput", "Dilation2DBackpropFilter")
        ),
    ]
)


def test_3d_gradients_of_old_graphs():
    """TensorFlow no longer builds the ops that take a tensor in place of its sizes."""
    feeds = {"x": normal(1, 3, 3, 3, 2), "w": normal(2, 2, 2, 2, 3), "g": normal(1, 2, 2, 2, 3)}
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        x, w, g = (tf.compat.v1.placeholder(tf.float32, v.shape, k) for k, v in feeds.items())
        common = {"out_backprop": g, "strides": [1] * 5, "padding": "VALID"}
        results = [
            tf.raw_ops.Conv3DBackpropInputV2(input_sizes=x.shape, filter=w, **common),
            tf.raw_ops.Conv3DBackpropFilterV2(input=x, filter_sizes=w.shape, **common),
        ]
        want = session.run(results, {f"{name}:0": value for name, value in feeds.items()})
    graph_def = graph.as_graph_def()
    for node in graph_def.node:
        if node.op.endswith("V2"):
            node.op = node.op.removesuffix("V2")
            node.input[:] = feeds
            del node.attr["data_format"]
    assert_close(run_graph(graph_def, feeds, [result.name for result in results]), want)
