"""Gathers, scatters, segments, searching and ordering."""

import numpy as np
import tensorflow as tf
from harness import Const, Op, Var, assert_close, bools, ints, normal, rng, run_graph, sample, table

i16, i32, i64, f32 = np.int16, np.int32, np.int64, np.float32
inf, nan = np.inf, np.nan
REPEATED = i32([[1, 0], [2, 2], [1, 0]])

test_gather = table(
    [
        Op("Gather", normal(4, 2), ints(2, 3, high=4)),
        Op("GatherV2", normal(2, 4, 3), i64(3), -2),
        Op("GatherV2", ints(40000, high=1000), i16([32767, 5]), 0, oracle=np.take),
        Op("GatherV2", normal(2, 3, 2, 4, 2), ints(2, 3, 5, high=4), 3, batch_dims=2),
        Op("GatherV2", normal(2, 4), ints(2, 3, high=4), 1, batch_dims=-1),
        Op("GatherV2", normal(0, 2), ints(0, 3), 0),
        Op("GatherV2", normal(2, 3), ints(2), 0, batch_dims=1, refused="batch axes"),
        Op("ResourceGather", Var(normal(2, 4)), ints(2, 3, high=4), dtype=f32, batch_dims=1),
        Op("GatherNd", normal(3, 4, 2), ints(2, 5, 2, high=3)),
        Op("GatherNd", normal(3), ints(2, 0)),
        Op("GatherNd", normal(3, 2), i32([[-1], [2], [3]]), bad_indices_policy="IGNORE"),
        Op("GatherNd", normal(3), ints(2, 2), refused="too many"),
        Op("ResourceGatherNd", Var(normal(3, 3)), REPEATED, dtype=f32),
        *(
            Op(op, normal(3, 3, 2), REPEATED, normal(3, 2))
            for op in (
                *(f"TensorScatter{how}" for how in ("Update", "Add", "Sub", "Min", "Max")),
                "ScatterNdNonAliasingAdd",
            )
        ),
        Op("TensorScatterUpdate", bools(3, 3), REPEATED, bools(3)),
        Op("TensorScatterAdd", normal(3), ints(0, 1), normal(0)),
        Op(
            "TensorScatterAdd",
            normal(3),
            ints(2, 0),
            normal(2, 3),
            oracle=lambda x, _, u: x + sum(u),
        ),
        Op(
            "TensorScatterAdd",
            normal(3),
            i64([[-1], [2**32]]),
            normal(2),
            bad_indices_policy="IGNORE",
        ),
        Op("TensorScatterAdd", normal(3, 3), REPEATED, normal(2), refused="updates have shape"),
        *(
            Op(f"ResourceScatterNd{how}", Var(normal(3, 3)), REPEATED, normal(3))
            for how in ("Update", "Add", "Sub", "Min", "Max")
        ),
        *(
            Op(f"ResourceScatter{how}", Var(normal(3, 2)), REPEATED, normal(3, 2, 2))
            for how in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max")
        ),
        Op("ResourceScatterDiv", Var(i32([-99, 50, 7])), i32([0, 0, 1]), i32(-4)),
        *(
            Op(f"Inplace{how}", normal(4, 2), i32([-1, 6]), normal(2, 2))
            for how in ("Update", "Add", "Sub")
        ),
        *(Op("ScatterNd", REPEATED, sample(3, dtype=t), [3, 4]) for t in ("complex64", "bool")),
        Op("SparseToDense", i32([[0, 1], [2, 0]]), [3, 2], normal(2), normal()),
        Op("SparseToDense", i32([1, 3]), [5], normal(), normal()),
        Op("SparseToDense", i32(1), [3], normal(), normal()),
    ]
)

REDUCTIONS = "Sum", "Prod", "Min", "Max"
SCALES = "Sum", "Mean", "SqrtN"
SORTED_IDS = [0, 0, 2, 2, 2]
PICKS = i32([3, 1, 1, 0, 3])

test_segment = table(
    [
        *(
            Op(f"UnsortedSegment{how}", sample(2, 2, 3, dtype=t), i64([[2, -1], [0, 2]]), 4)
            for how in REDUCTIONS
            for t in ("float32", "int32")
        ),
        Op("UnsortedSegmentMax", f32([-inf, inf]), i32([0, 1]), 2),
        Op("UnsortedSegmentMin", normal(0, 2, dtype="bfloat16"), ints(0), 2),
        Op("UnsortedSegmentSum", normal(3), i16(1), 300),
        Op("UnsortedSegmentSum", normal(3), ints(2), 4, refused="does not start with"),
        *(Op(f"Segment{how}V2", normal(5, 2), i32(SORTED_IDS), 4) for how in REDUCTIONS),
        *(Op(f"Segment{how}", normal(5, 2), SORTED_IDS) for how in (*REDUCTIONS, "Mean")),
        Op("SegmentMean", i32([-7, 0, 1, 2, 2]), SORTED_IDS),
        Op("SegmentMax", f32([-inf]), [1]),
        Op("SegmentSum", normal(2), [1, 0], refused="sorted"),
        *(Op(f"SparseSegment{how}", normal(4, 2), PICKS, SORTED_IDS) for how in SCALES),
        *(
            Op(f"SparseSegment{how}WithNumSegments", normal(4, 2), PICKS, i32(SORTED_IDS), 5)
            for how in SCALES
        ),
        *(Op(f"SparseSegment{how}Grad", normal(3, 2), PICKS, i32(SORTED_IDS), 5) for how in SCALES),
        Op("Bincount", ints(3, 4), 6, normal(3, 4)),
        Op("Bincount", ints(9), 6, ints(0)),
        Op("DenseBincount", ints(3, 8), 6, normal(3, 8)),
        Op("DenseBincount", ints(20, dtype=i64), Const(i64(6)), ints(0), binary_output=True),
        Op("HistogramFixedWidth", f32([-inf, 0, 0.3, 0.6, 0.9, 3, inf]), f32([0, 3]), 10),
        Op("HistogramFixedWidth", ints(4, 9), i32([2, 9]), 3),
    ]
)

TIES = f32([[0.0, -0.0, 2, -inf, 2, -0.0, inf, 0.0], [-0.0, -1, 0.0, -1, -1, -3, -3, -inf]])
SPREAD = f32(rng.permutation(600).reshape(2, 300))


def with_signs(values, *rest):
    return values, np.signbit(values), *rest


def best_three(x, axis=1):
    order = np.argsort(-x, axis).take(range(3), axis)
    return np.take_along_axis(x, order, axis), i32(order)


test_order = table(
    [
        *(
            Op(op, table_, values)
            for op in ("LowerBound", "UpperBound")
            for table_, values in (
                (f32([[-inf, 0, 0, 1, inf]]), f32([[nan, -inf, -0.0, 0.5, inf]])),
                (f32([[1, 2, nan, nan]]), f32([[nan, 0, 1.5, 2, 3]])),
                (np.sort(ints(3, 17)), ints(3, 9, low=-1, high=11)),
                (i64([[2**60, 2**60 + 1]]), i64([[2**60 + 1]])),
                (normal(2, 0), normal(2, 3)),
            )
        ),
        Op("Bucketize", f32([nan, -inf, 0, 0.5, 1, inf]), boundaries=[0, 1, 1]),
        Op("Bucketize", np.float64([0.1, 0.2]), boundaries=[0.1]),
        Op("Bucketize", ints(2, 3), boundaries=[2.5, 6]),
        Op("Bucketize", ints(2), boundaries=[]),
        Op("ListDiff", [nan, 0.0, 1.0, 2.0, 1.0], [nan, -0.0, 2.0]),
        Op("ListDiff", Const(i64([2**60, 2**60 + 1])), Const(i64([2**60])), out_idx=tf.int64),
        *(Op("TopKV2", TIES, k, view=with_signs, label=f"ties_{k}") for k in (0, 1, 5, 8)),
        Op("TopKV2", np.uint64([1, 2**63, 7]), 2, index_type=tf.int16),
        Op("TopKV2", normal(2, 3, 9, dtype="bfloat16"), 4),
        Op(
            "TopKV2",
            f32([1, -nan, inf, nan]),
            3,
            oracle=lambda x, _: (x[[1, 3, 2]], i32([1, 3, 2])),
        ),
        Op("TopKV2", normal(3), 4, refused="cannot be picked"),
        *(Op("NthElement", TIES, 2, reverse=reverse) for reverse in (False, True)),
        Op("ApproxTopK", SPREAD, k=3, oracle=best_three),
        Op("ApproxTopK", SPREAD.T, k=3, reduction_dimension=0, oracle=lambda x: best_three(x, 0)),
        Op("ApproxTopK", SPREAD, k=3, is_max_k=False, aggregate_to_topk=False, oracle="xla"),
        Op("InTopKV2", f32([[1, 1, 0]] * 4 + [[9, 0, nan]]), i32([1, 2, -1, 3, 0]), i32(1)),
        Op("InTopK", normal(9, 4), ints(9, high=4, dtype=i64), k=2),
        Op("KthOrderStatistic", TIES, k=3, oracle=lambda _: f32([2, -1])),
        Op(
            "TopKUnique",
            f32([[2, nan, 5, 2], [-inf, 1, 1, 1]]),
            k=3,
            oracle=lambda _: (f32([[5, 2, -inf], [1, -inf, -inf]]), i32([[2, 3, -1], [3, 0, 0]])),
        ),
        Op("TopKWithUnique", SPREAD + 1, k=3, tol=1e-4, oracle=best_three),
        Op("MakeUnique", normal(2, 5), oracle=lambda x: x),
        Op(
            "MakeUnique",
            np.zeros([1, 7], f32),
            check=lambda y: len(set(y[0])) == 7 and np.all(y >= np.finfo(f32).tiny),
        ),
    ]
)


def test_top_k_of_old_graphs():
    """TensorFlow no longer builds the op that has k as an attribute."""
    with tf.Graph().as_default() as graph:
        tf.raw_ops.TopKV2(input=tf.compat.v1.placeholder(f32, SPREAD.shape, "x"), k=3, name="top")
    graph_def = graph.as_graph_def()
    node = graph_def.node[-1]
    node.op, node.attr["k"].i = "TopK", 3
    del node.input[1], node.attr["Tk"], node.attr["index_type"]
    assert_close(run_graph(graph_def, {"x": SPREAD}, ["top:0", "top:1"]), best_three(SPREAD))
