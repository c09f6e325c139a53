"""Ops that measure, make, reshape, join, slice and pad tensors."""

import numpy as np
import tensorflow as tf
from harness import Const, Fn, Op, Var, bools, ints, normal, sample, table

i32, i64, f32 = np.int32, np.int64, np.float32

test_measure = table(
    [
        Op("Shape", normal(2, 0, 3), out_type=tf.int64),
        Op("Shape", normal()),
        Op("ShapeN", [normal(2), normal(3, 4)]),
        Op("Size", normal(2, 3)),
        Op("Rank", normal(2, 3)),
        Op("BroadcastArgs", i32([5, 1, 0]), i32([3, 1])),
        Op("BroadcastArgs", [2, 3], [4, 3], refused="broadcast"),
        Op("BroadcastGradientArgs", [2, 1, 3, 1], [5, 1, 1]),
        Op("BroadcastGradientArgs", [1, 2], [1, 2]),
        Op("BroadcastGradientArgs", [0, 1], [1]),
        Op("ConcatOffset", -1, [i32([2, 3]), i32([2, 0]), i32([2, 4])]),
        Op("InvertPermutation", i64([2, 0, 3, 1])),
        Op("InvertPermutation", [0, 0], refused="not a permutation"),
        Op("DataFormatDimMap", ints(9, low=-5, high=5), src_format="NDHWC", dst_format="NCDHW"),
        Op("DataFormatVecPermute", ints(4, 2), src_format="NHWC", dst_format="WCNH"),
        Op("DataFormatVecPermute", i32([4, 9]), src_format="NHWC", dst_format="NCWH"),
        Op("DataFormatDimMap", ints(2), src_format="NHHC", refused="distinct"),
        Op("UnravelIndex", ints(5, high=60), i32([3, 4, 5])),
        Op("UnravelIndex", i64(2**40 + 5), i64([2**21, 2**20])),
    ]
)

test_fill = table(
    [
        Op("ZerosLike", f32([np.nan, 1])),
        *(Op("OnesLike", sample(2, dtype=t)) for t in ("bool", "complex64")),
        Op("Fill", [2, 0, 3], normal()),
        Op("Fill", [2, 3], sample(dtype="int8")),
        Op("Empty", [2, 3], dtype=tf.int64, init=True),
        Op("Range", 9, -2, -3),
        Op("Range", 4, 4, 1),
        Op("Range", -(2**31), 2**31 - 1, 2**30, oracle=lambda *_: i32([-2, -1, 0, 1]) * 2**30),
        Op("Range", *(Const(i64(n)) for n in (2**60 + 1, 2**60 + 8, 2))),
        Op("Range", 0.0, 0.3, 0.1),
        Op("Range", 1.0, 1.3, 0.1),
        Op("Range", *(Const(np.float64(n)) for n in (1, 1.3, 0.1))),
        Fn(lambda i: tf.range(i, i + 7, 3), i32(5)),
        Op("Range", 0, i32(3), 1, refused="limit"),
        *(Op("LinSpace", normal(), normal(), n, label=str(n)) for n in (1, 2, 7)),
        Op("OneHot", i32([[0, -1], [3, 2]]), 3, normal(), normal(), axis=1),
        Op("OneHot", np.uint8([0, 44, 255]), 301, True, False),
        Op("OneHot", i64([2**32 + 1, 1]), 2, f32(np.nan), f32(np.inf), axis=0),
        Op("OneHot", ints(2), 0, 1, 0),
    ]
)

test_reshape = table(
    [
        Op("Reshape", normal(2, 6), [3, -1, 2]),
        Op("Reshape", normal(0, 6), [0, -1, 2]),
        Op("Reshape", normal(0, 6), [4, -1]),
        Op("Reshape", normal(2, 3), [4, -1], refused=r"6 elements .* \[4,-1\]"),
        Op("Reshape", normal(2, 3), i32([3, 2]), refused="not-constant|compile time"),
        Fn(lambda x, n: tf.reshape(x, [2, n]), normal(3, 4), i32(6)),
        Op("Squeeze", normal(1, 2, 1)),
        Op("Squeeze", normal(1, 2, 1), squeeze_dims=[-1, 2]),
        Op("Squeeze", normal(1, 2), squeeze_dims=[1], refused="size 1"),
        Op("ExpandDims", normal(2, 3), -2),
        Op("DeepCopy", normal(2)),
        Op("Transpose", normal(2, 3, 4), [2, 0, 1]),
        Op("Transpose", normal(2, 3), [1, 1], refused="not a permutation"),
        *(Op("ConjugateTranspose", normal(2, 3, dtype=t), [1, 0]) for t in (f32, "complex64")),
        Op("BroadcastTo", normal(3, 1), [2, 3, 4]),
        Op("BroadcastTo", normal(1), [0]),
        Op("BroadcastTo", normal(3), [1], refused="cannot broadcast"),
        Op("Tile", normal(2, 1, 3), [2, 3, 1]),
        Op("Tile", bools(2, 1), [0, 0]),
        Op("Reverse", normal(2, 3), [False, True]),
        Op("ReverseV2", normal(2, 3, 2), [-1, 0]),
        Op("ReverseV2", normal(2, 3), [-1, 1], refused="twice"),
        Op("ReverseSequence", normal(4, 2, 3), i64([0, 4, 2]), seq_dim=0, batch_dim=2),
        Op("Roll", normal(3, 5), i32([-7, 2**30, 4]), [1, -1, 0]),
        Op("Roll", normal(3, 5), [3, -1], [0, 1]),
        Op("Roll", normal(0, 5), i64(1), 0),
    ]
)

test_join = table(
    [
        Op("Concat", 1, [normal(2, 1), normal(2, 3)]),
        Op("ConcatV2", [normal(2, 1), normal(2, 0), normal(2, 3)], -1),
        Op("ConcatV2", [normal(2, 1), normal(3, 2)], 1, refused="size 2 on axis 0"),
        Op("ParallelConcat", [normal(1, 2)] * 2, shape=[2, 2], oracle=np.concatenate),
        Op("Pack", [normal(2, 3), normal(2, 3)], axis=-2),
        Op("Unpack", normal(2, 3), num=3, axis=-1),
        Op("Split", -1, normal(2, 6), num_split=3),
        Op("Split", 0, normal(5), num_split=2, refused="divided evenly"),
        Op("SplitV", normal(6, 2), [1, -1, 0], 0, num_split=3),
        Op("SplitV", normal(6), [1, 2], 0, num_split=2, refused="add up to 3"),
        Op("DynamicStitch", [[[2, 0], [1, 2]], 0], [normal(2, 2, 3), normal(3)]),
        Op("DynamicStitch", [[2]], [f32([5])], oracle=lambda *_: f32([0, 0, 5])),
        Op("ParallelDynamicStitch", [[1], [2, 0]], [normal(1), normal(2)]),
    ]
)

INDEXES = [
    np.s_[1:, ::2],
    np.s_[::-1, -2:0:-3],
    np.s_[..., None, -1],
    np.s_[None, 2, ..., 9:-9:-2],
    np.s_[3:1],
    np.s_[-99 : 99 : 2**31 - 1, :: -(2**31)],
]


def written(x, index):
    read = x[index].op
    masks = {name: read.get_attr(name) for name in read.node_def.attr if name.endswith("_mask")}
    names = "input", "begin", "end", "strides"
    operands = dict(zip(names, read.inputs, strict=True))
    return tf.raw_ops.TensorStridedSliceUpdate(**operands, value=-read.outputs[0], **masks)


def gradient(x, index):
    return tf.gradients(x[index], x, x[index])


def moving(function, *starts):
    """Rows that apply `function` to windows whose place is known only at run time."""
    windows = [
        lambda i: np.s_[i, 1:],
        lambda i: np.s_[::2, i : i + 3],
        lambda i: np.s_[1, i + 2 : i - 1 : -2],
    ]
    return [
        Fn(lambda x, i, at=at: function(x, at(i)), normal(5, 7), i32(start), label=f"{n}_{start}")
        for n, at in enumerate(windows)
        for start in starts
    ]


test_slice = table(
    [
        Op("Slice", normal(4, 5), [1, 2], [-1, 2]),
        Op("Slice", normal(4, 5), [4, 0], [0, -1]),
        Op("Slice", normal(4, 5), i64([1, 3]), Const(i64([3, 2]))),
        Fn(lambda x, i: tf.slice(x, [i, 1], [2, -1]), normal(4, 5), i32(2)),
        Op("Slice", normal(4), [3], [2], refused="room for 1"),
        *(
            Fn(lambda x, f=f, at=at: f(x, at), normal(5, 7), label=f"{n}")
            for n, at in enumerate(INDEXES)
            for f in (tf.Tensor.__getitem__, written, gradient)
        ),
        *moving(tf.Tensor.__getitem__, 2, -5),
        *moving(written, 3, -4),
        *moving(gradient, 4),
        Op("StridedSlice", normal(300), *(Const(np.int16([n])) for n in (-3, 5, -100))),
        Op("StridedSlice", normal(4), [1], [3], i32([1]), refused="strides"),
        Op("StridedSlice", normal(4), [4], [5], [1], shrink_axis_mask=1, refused="outside"),
        Op("StridedSlice", normal(4), [0], [4], [0], refused="stride of 0"),
        Op("TensorStridedSliceUpdate", normal(4, 3), [3], [0], [-2], normal(1, 1, 3)),
        Op("ResourceStridedSliceAssign", Var(normal(6, 2)), [1], [6], [2], normal(3, 2)),
        Op("TensorStridedSliceUpdate", normal(4), [0], [2], [1], normal(2, 2), refused="not fit"),
    ]
)


def channels_first(op, x):
    """A row for the layout that the CPU has no kernel for."""

    def oracle(x):
        result = getattr(tf.raw_ops, op)(input=x.transpose(0, 2, 3, 1), block_size=2)
        return result.numpy().transpose(0, 3, 1, 2)

    return Op(op, x, block_size=2, data_format="NCHW", oracle=oracle)


test_pad = table(
    [
        Op("Pad", bools(2, 0), [[1, 0], [2, 1]]),
        Op("PadV2", normal(2, 3), [[1, 0], [2, 1]], normal()),
        Op("MirrorPad", normal(3, 4), [[2, 0], [1, 3]], mode="REFLECT"),
        Op("MirrorPad", normal(3, 1), [[0, 3], [1, 1]], mode="SYMMETRIC"),
        Op("MirrorPad", normal(3), [[3, 0]], mode="REFLECT", refused="cannot add 3"),
        Op("MirrorPadGrad", normal(5, 8), [[2, 0], [1, 3]], mode="REFLECT"),
        Op("MirrorPadGrad", normal(6, 3), [[0, 3], [1, 1]], mode="SYMMETRIC"),
        Op("SpaceToBatch", normal(2, 3, 4, 2), [[1, 0], [0, 2]], block_size=2),
        Op("BatchToSpace", normal(8, 2, 3, 2), [[1, 0], [0, 2]], block_size=2),
        Op("SpaceToBatchND", normal(2, 5, 4, 2, 3), [3, 2], [[1, 0], [2, 2]]),
        Op("BatchToSpaceND", normal(12, 2, 3), [3, 2], [[1, 2], [0, 6]]),
        Op("BatchToSpaceND", normal(5, 2), [2], [[0, 0]], refused="divided evenly"),
        Op("SpaceToDepth", normal(2, 6, 3, 2), block_size=3),
        Op("DepthToSpace", normal(2, 2, 3, 8), block_size=2),
        channels_first("SpaceToDepth", normal(2, 3, 4, 6)),
        channels_first("DepthToSpace", normal(2, 8, 3, 2)),
        Op("SpaceToDepth", normal(1, 2, 2, 4, 4), block_size=2, data_format="NCHW_VECT_C"),
        Op("DepthToSpace", normal(1, 8, 2, 3, 4), block_size=2, data_format="NCHW_VECT_C"),
    ]
)

ALIGNMENTS = "LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"

test_diagonal = table(
    [
        Op("Diag", f32([[np.inf, 1], [np.nan, 2]])),
        Op("DiagPart", normal(2, 3, 2, 3)),
        Op("MatrixDiag", bools(2, 3)),
        Op("MatrixDiagPart", normal(2, 4, 3)),
        Op("MatrixDiagPart", normal(2, 0, 3)),
        Op("MatrixSetDiag", normal(2, 4, 3), normal(2, 3)),
        Op("MatrixDiagV2", normal(2, 3), -2, -1, -1, normal()),
        Op("MatrixDiagV2", normal(2, 3), [1, 2], 5, -1, normal()),
        Op("MatrixDiagPartV2", normal(4, 3), -2, normal()),
        Op("MatrixSetDiagV2", normal(3, 5), normal(2), 3),
        *(Op("MatrixDiagV3", normal(4, 3), [-2, 1], 3, 4, normal(), align=a) for a in ALIGNMENTS),
        *(Op("MatrixDiagPartV3", normal(2, 3, 4), [-2, 3], normal(), align=a) for a in ALIGNMENTS),
        *(Op("MatrixSetDiagV3", normal(4, 3), normal(5, 3), [-3, 1], align=a) for a in ALIGNMENTS),
        Op("MatrixDiagPartV3", normal(2, 3), 3, normal(), refused="no diagonal 3"),
        Op("MatrixBandPart", np.full([2, 3, 4], np.inf, f32), -1, 0),
        Op("MatrixBandPart", normal(4, 3), i64(1), i64(-2)),
    ]
)
