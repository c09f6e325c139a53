"""Sizes that depend on data: the ops that make them, and the ops that take them."""

import numpy as np
import tensorflow as tf
from harness import Const, Fn, Op, bools, ints, normal, table

SPECIAL = np.array([0.0, np.nan, 2.0, -0.0, np.nan, 2.0, np.inf], "float32")
KEEP = np.array([1, 0, 1, 1, 0, 0, 1, 0], bool)


def spelled_out(x):
    """The shape, and the elements followed by zeros. jaxlib returns only arrays of static size."""
    flat = tf.cast(tf.reshape(x, [-1]), "float32")
    return tf.shape(x), tf.scatter_nd(tf.range(tf.size(flat))[:, None], flat, [80])


def dynamic(row):
    function = row.function
    row.function = lambda *inputs: tf.nest.flatten(
        [spelled_out(x) for x in tf.nest.flatten(function(*inputs))]
    )
    return row


def kept(label, function, *others, keep=KEEP, **options):
    """A row that applies `function` to some of the rows of a matrix."""

    def build(x, mask, *rest):
        return function(tf.boolean_mask(x, tf.reshape(mask, [8])), *rest)

    return Fn(build, normal(8, 3), keep, *others, label=label, **options)


def with_size(x, axis, size):
    return Op("XlaSetDynamicDimensionSize", x, axis, size).function(x, axis, size)


def set_bound(size, bound):
    return Op("XlaSetBound", size, bound).function(size, bound)


def restored(x, size):
    return Op("XlaRemoveDynamicDimensionSize", x, 0).function(with_size(x, 0, size), 0)


def doubled_three_times(x):
    invariants = (tf.TensorShape([]), tf.TensorShape([None, 3]))
    return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * 2), (0, x), invariants)[1]


test_selections = table(
    dynamic(row)
    for row in [
        *(Op("Where", bools(*shape)) for shape in [(7,), (3, 4), (2, 3, 2), (0, 3)]),
        Op("Where", bools(3, 5), target="tpu"),
        Op("Where", SPECIAL),
        Op("Where", np.zeros(4, "int32")),
        Fn(lambda x: tf.reshape(x, tf.where([False, True, True])[:, 0]), normal(2)),
        Op("Unique", ints(20, high=6)),
        Op("Unique", SPECIAL, out_idx=tf.int64),
        Op("Unique", bools(5)),
        Op("Unique", ints(0)),
        Op("UniqueWithCounts", ints(9, high=4, dtype="int64")),
        Op("UniqueV2", ints(3, 12, high=2), [-1]),
        Op("UniqueV2", ints(6, high=3), Const(ints(0))),
        Op("UniqueWithCountsV2", ints(9, 2, 1, high=2, dtype="float32"), [0]),
        Op("DynamicPartition", normal(3, 4, 2), ints(3, 4, high=3), num_partitions=4),
        Op("DynamicPartition", normal(2), np.int32(1), num_partitions=2),
        Fn(with_size, normal(2, 5), 1, np.int32(3), oracle="xla"),
        Fn(restored, normal(4), np.int32(2), check=lambda shape, _: shape == [4]),
        Fn(
            lambda n: tf.range(1, set_bound(n, 9), 2),
            np.int32(6),
            check=lambda shape, y: shape == [3] and list(y[:4]) == [1, 3, 5, 0],
        ),
        Fn(lambda x, n: [x[:n], x[n:], x[n::-2]], normal(7), np.int32(-3)),
        Fn(lambda x, n: tf.slice(x, [1, n], [n, -1]), normal(4, 5), np.int32(2)),
    ]
)

test_users = table(
    dynamic(row)
    for row in [
        kept("elementwise", lambda y: tf.where(y > 0, tf.exp(y), tf.ones_like(y)) + [1, 2, 3]),
        kept("sizes", lambda y: [tf.shape(y), tf.size(y)]),
        kept(
            "reduce", lambda y: [tf.reduce_mean(y), tf.reduce_max(y, 0), tf.reduce_prod(y, 1, True)]
        ),
        kept("none", lambda y: [tf.reduce_sum(y), tf.reduce_mean(y), y], keep=np.zeros(8, bool)),
        kept("argmin", lambda y: tf.argmin(tf.abs(y), 0)),
        kept("scan", lambda y: [tf.cumsum(y), tf.cumsum(y, exclusive=True, reverse=True)]),
        kept("softmax", lambda y: tf.nn.softmax(tf.transpose(y))),
        kept("matmul", lambda y: [tf.matmul(y, y, True), tf.matmul(y, y, False, True)]),
        kept("batch_matmul", lambda y, w: tf.matmul(y[:, None], w), normal(1, 3, 2)),
        kept("concat", lambda y, z: [tf.concat([y, z, y], 0), tf.concat([y, y], 1)], normal(2, 3)),
        kept("stack", lambda y: tf.stack(tf.unstack(y, axis=1))),
        kept("pad", lambda y: tf.pad(y, [[1, 2], [0, 1]], constant_values=7)),
        kept("reverse", lambda y: tf.reverse(y, [0])),
        kept("slices", lambda y: [y[1:] - y[:-1], y[-1], y[::-2, None, 1:], y[-3:2], y[..., 0]]),
        kept("slice", lambda y: [tf.slice(y, [1, 0], [-1, 2]), tf.slice(y, [1, 0], [2, -1])]),
        kept("flatten", lambda y: [tf.reshape(y, [-1]), tf.reshape(tf.transpose(y), [-1, 2])]),
        kept(
            "reshape",
            lambda y: [
                tf.reshape(y, [tf.shape(y)[0], -1, 1]),
                tf.reshape(y, tf.reverse(tf.shape(y), [0])),
            ],
        ),
        kept("fill", lambda y: [tf.fill(tf.shape(y), 2.0), tf.broadcast_to(y[0], tf.shape(y))]),
        kept("range", lambda y: tf.one_hot(tf.range(tf.size(y) - 1), 3)),
        kept("gather", lambda y: [tf.gather_nd(y, tf.where(y > 0)), tf.gather(y, [2, 0], axis=1)]),
        kept("scatter", lambda y: tf.scatter_nd(tf.where(y > 0), y[y > 0], [4, 3])),
        kept(
            "segments", lambda y: tf.math.unsorted_segment_sum(y, tf.cast(y[:, 0] > 0, "int32"), 2)
        ),
        kept("unique", lambda y: list(tf.unique_with_counts(tf.sign(y[:, 0])))),
        kept("partition", lambda y: tf.dynamic_partition(y, tf.cast(y > 0, "int32"), 2)),
        kept("loop", doubled_three_times),
        kept("branch", lambda y, p: tf.cond(p, lambda: y * 2, lambda: -y), np.True_),
        kept("sort", lambda y: tf.math.top_k(y, 2)[0], refused="run time"),
    ]
)
