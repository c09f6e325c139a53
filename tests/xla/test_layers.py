"""Bias, softmax, cross entropy and normalization."""

import numpy as np
import tensorflow as tf
from harness import Fn, Op, ints, normal, table, uniform

LOGITS = np.float32([[1e4, 1e4 + 1, -1e4], [0, -np.inf, 2], [np.nan, 1, 2], [np.inf, 1, 2]])

test_classifiers = table(
    [
        Op("BiasAdd", normal(2, 3, 4), normal(4)),
        Op("BiasAdd", normal(2, 3, 4, 5), normal(3), data_format="NCHW"),
        Op("BiasAdd", normal(2, 3), normal(2), refused="bias has 2"),
        Op("BiasAddV1", ints(2, 3), ints(3)),
        Op("BiasAddGrad", normal(2, 3, 4, dtype="float16")),
        Op("BiasAddGrad", normal(2, 3, 4), data_format="NCHW"),
        Op("BiasAddGrad", normal(0, 3)),
        *(
            Op(op, x)
            for op in ("Softmax", "LogSoftmax")
            for x in (
                LOGITS,
                normal(5, dtype="float64"),
                normal(2, 2, 9, dtype="bfloat16"),
                normal(2, 0),
            )
        ),
        Op("SoftmaxCrossEntropyWithLogits", LOGITS, uniform(4, 3)),
        Op("SoftmaxCrossEntropyWithLogits", normal(1, 4), uniform(3, 1)),
        Op("SoftmaxCrossEntropyWithLogits", *uniform(2, 3, 4, dtype="float16")),
        Op("SoftmaxCrossEntropyWithLogits", normal(4), normal(4), refused="matrix"),
        Op("SparseSoftmaxCrossEntropyWithLogits", LOGITS, np.int64([0, 2, 1, 1])),
        Op("SparseSoftmaxCrossEntropyWithLogits", normal(0, 3), ints(0)),
        Op(
            "SparseSoftmaxCrossEntropyWithLogits",
            normal(3, 2),
            np.int32([-1, 1, 2]),
            check=lambda loss, gradient: np.isnan([loss, *gradient.T]).tolist() == [[1, 0, 1]] * 3,
            label="labels_out_of_range",
        ),
    ]
)


def statistics(channels=3):
    """A scale, an offset, a mean and a variance."""
    return [*normal(3, channels), uniform(channels, low=0.3, high=2)]


def batch_norm(op, x, **attrs):
    """TensorFlow leaves the outputs that are meant for the gradient unset, unless it trains."""
    defined = 5 if x.size and attrs.get("is_training", True) else 3
    return Op(op, x, *statistics(), view=lambda *results: results[:defined], **attrs)


def batch_norm_gradient(op, shape, dtype="float32", **attrs):
    scale, _, mean, variance = statistics()
    scratch = [np.float32(0)] * op.endswith("V3")
    dy, x = normal(2, *shape, dtype=dtype)
    return Op(op, dy, x, scale, mean, variance, *scratch, **attrs)


def with_side_input(x, scale, offset, mean, variance, side):
    y = (x - mean) / np.sqrt(variance + 1e-4) * scale + offset
    return np.maximum(y + side[0], 0)


def lrn_gradient(dy, x):
    attrs = {"depth_radius": 2, "bias": 1.5, "alpha": 0.3, "beta": 0.8}
    y = tf.raw_ops.LRN(input=x, **attrs)
    return tf.raw_ops.LRNGrad(input_grads=dy, input_image=x, output_image=y, **attrs)


test_normalization = table(
    [
        batch_norm(
            "FusedBatchNorm", normal(2, 4, 2, 3) + 50, exponential_avg_factor=0.25, tol=1e-4
        ),
        batch_norm("FusedBatchNorm", normal(2, 3, 2, 4), data_format="NCHW", is_training=False),
        batch_norm("FusedBatchNormV2", normal(2, 4, 2, 3, dtype="float16"), epsilon=0.1),
        batch_norm("FusedBatchNormV3", normal(2, 3, 2, 2, 2), data_format="NCDHW"),
        batch_norm("FusedBatchNormV3", normal(1, 1, 1, 3)),
        batch_norm("FusedBatchNormV3", normal(0, 2, 2, 3)),
        Op(
            "FusedBatchNorm", normal(2, 2, 2, 3), *normal(2, 3), *normal(2, 0), label="no_estimates"
        ),
        Op("FusedBatchNorm", normal(2, 2, 2, 4), *statistics(), refused="4 channels"),
        Op(
            "_FusedBatchNormEx",
            normal(2, 2, 2, 4),
            *statistics(4),
            [normal(2, 2, 2, 4)],
            activation_mode="Relu",
            is_training=False,
            oracle=with_side_input,
            view=lambda y, *_: y,
        ),
        batch_norm_gradient("FusedBatchNormGrad", [2, 4, 2, 3]),
        batch_norm_gradient("FusedBatchNormGradV2", [2, 4, 2, 3], "float16", is_training=False),
        batch_norm_gradient("FusedBatchNormGradV3", [2, 3, 2, 2, 2], data_format="NCDHW"),
        batch_norm_gradient("FusedBatchNormGradV3", [0, 2, 2, 3]),
        Op("LRN", normal(1, 2, 2, 3)),
        Op("LRN", normal(1, 2, 2, 9), depth_radius=1, bias=2.0, alpha=0.5, beta=0.75),
        Op("LRN", normal(1, 2, 2, 9), depth_radius=-1, refused="depth_radius"),
        Fn(lrn_gradient, *normal(2, 1, 2, 2, 7)),
    ]
)
