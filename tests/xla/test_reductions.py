"""Reductions, scans and histograms."""

import itertools

import numpy as np
import tensorflow as tf
from harness import BF16, Const, Fn, Op, bools, normal, sample, table, uniform

INF, NAN = np.inf, np.nan
ROWS = np.float32([[1, NAN, 3], [NAN, NAN, NAN], [INF, -INF, 0], [-INF, -INF, -INF], [2, 5, 5]])
NUMERIC = ("Sum", "Prod", "Mean", "Min", "Max", "EuclideanNorm")
LONG = uniform(5000, low=0.5, high=1.5, dtype="float16")

test_reductions = table(
    [
        *(Op(op, normal(2, 3, 4), [-1, 0], keep_dims=True) for op in NUMERIC),
        *(Op(op, ROWS, 1) for op in NUMERIC),
        *(Op(op, sample(2, 0, dtype=t), 1) for op in NUMERIC for t in ("float32", "int32")),
        *(Op(op, sample(3, 4, dtype="int16"), Const(np.int64([0]))) for op in NUMERIC),
        *(Op(op, normal(3), Const(np.int32([]))) for op in NUMERIC),
        *(
            Op(op, normal(3, n, dtype="complex64"), 1)
            for op in ("Sum", "Prod", "Mean", "EuclideanNorm")
            for n in (0, 4)
        ),
        *(Op("Mean", np.full(5, np.iinfo(t).max - 1, t), 0) for t in ("int8", "int32", "uint32")),
        Op("Mean", np.int32([-7, 2]), 0),
        Op("Sum", LONG.astype(BF16), 0),
        Op("Mean", LONG * 100, 0, oracle=lambda x, _: x.mean(dtype="f8").astype(x.dtype)),
        *(Op(op, bools(6, n), 1) for op in ("All", "Any") for n in (0, 2)),
        *(Op("L2Loss", x) for x in (normal(2, 3), normal(0), normal(dtype="float16"))),
        Op("Sum", normal(2, 3), 2, refused="2"),
        Op("Sum", normal(2, 3), [1, -1], refused="twice"),
        Op("Sum", normal(2, 3), np.int32(1), refused="compile time"),
        *(
            Op(op, x, -1, output_type=index)
            for op in ("ArgMax", "ArgMin")
            for x, index in (
                (ROWS, "int64"),
                (bools(6, 2), "int32"),
                (sample(40, dtype="uint8"), "int32"),
            )
        ),
        Op("ArgMax", normal(2, 0), 1, refused="empty"),
        Op("HistogramFixedWidth", np.float32([[-9, 0, 1], [4.9, 5, INF]]), np.float32([0, 5]), 5),
        Op("HistogramFixedWidth", sample(30, dtype="int32"), [-4, 5], 3, dtype="int64"),
        Op("HistogramFixedWidth", normal(3), normal(3), 4, refused=r"\[2\]"),
    ]
)

SCANS = ("Cumsum", "Cumprod", "CumulativeLogsumexp")

test_scans = table(
    [
        *(
            Op(op, normal(2, 5, 3), -2, exclusive=a, reverse=b, label=f"{a}-{b}")
            for op, a, b in itertools.product(SCANS, (False, True), (False, True))
        ),
        *(Op(op, x, 1) for op in SCANS for x in (ROWS[2:], normal(2, 0), normal(2, 1))),
        *(Op(op, sample(7, dtype=t), 0) for op in SCANS[:2] for t in ("complex64", "int8")),
        Op("CumulativeLogsumexp", normal(70, scale=300), 0),
        Op("Cumsum", LONG, 0, oracle=lambda x, _: x.cumsum(dtype="f8").astype(x.dtype)),
        Op("Cumsum", normal(3), 1, refused="1"),
    ]
)


def on_positives(name, function):
    """Applies the function to a vector whose length is known only at run time."""
    return Fn(lambda x: function(tf.gather_nd(x, tf.where(x > 0))), normal(12), label=name)


test_dynamic_sizes = table(
    [
        on_positives("mean", lambda x: tf.reduce_mean(tf.math.lgamma(x) + 1)),
        on_positives("prod", lambda x: tf.reduce_prod(x + 1, keepdims=True)),
        on_positives("min", lambda x: tf.reduce_min(tf.where(x > 1, x, 2 * x))),
        on_positives("softmax", lambda x: tf.nn.l2_loss(tf.nn.softmax(x))),
    ]
)
