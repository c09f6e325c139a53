"""The ops that mirror HLO instructions, the sharding ops, and the collectives."""

import numpy as np
import pytest
import tensorflow as tf
from harness import Op, Var, assert_close, compile_graph, ints, make_config, normal, table, xla
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.compiler.xla.service import hlo_pb2


def packed(kind, **fields):
    return getattr(xla_data_pb2, kind)(**fields).SerializeToString()


def on_scalars(body, *dtypes):
    specs = [tf.TensorSpec([], dtype) for dtype in dtypes or ("float32", "float32")]
    return tf.function(body, autograph=False).get_concrete_function(*specs)


def mirror(op, *inputs, **attrs):
    return Op(op, *inputs, oracle="xla", **attrs)


def node(op, *inputs, **attrs):
    return Op(op, *inputs, **attrs).function(*inputs)


ADD = on_scalars(lambda a, b: a + b)
SUM_AND_MAX = on_scalars(lambda a, b, c, d: [a + c, tf.maximum(b, d)], *["float32"] * 4)
ZERO = np.float32(0)
DOT = {
    "dimension_numbers": packed(
        "DotDimensionNumbers",
        lhs_contracting_dimensions=[0],
        rhs_contracting_dimensions=[2],
        lhs_batch_dimensions=[1],
        rhs_batch_dimensions=[0],
    ),
    "precision_config": packed("PrecisionConfig", operand_precision=["HIGH", "HIGHEST"]),
}
CONV = {
    "dimension_numbers": packed(
        "ConvolutionDimensionNumbers",
        input_feature_dimension=2,
        input_spatial_dimensions=[1],
        kernel_input_feature_dimension=1,
        kernel_output_feature_dimension=2,
        kernel_spatial_dimensions=[0],
        output_feature_dimension=1,
        output_spatial_dimensions=[2],
    ),
    "precision_config": b"",
}
ROWS = {"index_vector_dim": 1}
GATHER = packed(
    "GatherDimensionNumbers", offset_dims=[1], collapsed_slice_dims=[0], start_index_map=[0], **ROWS
)
SCATTER = packed(
    "ScatterDimensionNumbers",
    update_window_dims=[1],
    inserted_window_dims=[0],
    scatter_dims_to_operand_dims=[0],
    **ROWS,
)
TILES = [normal(2, 3) for _ in range(4)]

test_instructions = table(
    [
        mirror("XlaBroadcastHelper", normal(3), normal(2, 3, 4), [1]),
        mirror("XlaDynamicSlice", normal(4, 5), np.int32([-1, 4]), [2, 3]),
        mirror("XlaDynamicUpdateSlice", normal(4, 5), normal(2, 2), np.int64([1, 9])),
        mirror("XlaPad", normal(3, 4), ZERO, [-1, 2], [1, -2], [1, 0]),
        mirror(
            "XlaGather",
            normal(5, 3),
            ints(4, 1),
            [1, 2],
            dimension_numbers=GATHER,
            indices_are_sorted=False,
        ),
        mirror(
            "XlaScatter",
            normal(5, 3),
            ints(6, 1),
            normal(6, 3),
            update_computation=ADD,
            dimension_numbers=SCATTER,
            indices_are_sorted=False,
        ),
        mirror("XlaOptimizationBarrier", [normal(2), ints(3)]),
        mirror("XlaDot", normal(4, 2, 3), normal(2, 5, 4), **DOT),
        mirror(
            "XlaDotV2",
            ints(4, 2, high=99, dtype="int8"),
            ints(2, 5, 4, high=99, dtype="int8"),
            preferred_element_type=tf.int32,
            **DOT,
        ),
        mirror("XlaConv", normal(2, 7, 4), normal(3, 2, 6), [2], [[-1, 2]], [2], [1], 2, **CONV),
        mirror(
            "XlaConvV2",
            normal(2, 7, 2),
            normal(3, 2, 4),
            [1],
            [[0, 1]],
            [1],
            [2],
            1,
            batch_group_count=2,
            preferred_element_type=tf.float32,
            **CONV,
        ),
        mirror("XlaReduce", normal(2, 3, 4), ZERO, dimensions_to_reduce=[0, 2], reducer=ADD),
        *(
            mirror(
                op, TILES[:2], [ZERO, np.float32(-9)], dimensions_to_reduce=[1], reducer=SUM_AND_MAX
            )
            for op in ("XlaVariadicReduce", "XlaVariadicReduceV2")
        ),
        mirror("XlaReduceWindow", normal(7), ZERO, [3], [2], [2], [1], [[1, 0]], computation=ADD),
        mirror(
            "XlaSelectAndScatter",
            normal(7),
            [3],
            [2],
            [[1, 1]],
            normal(4),
            ZERO,
            select=on_scalars(lambda a, b: a >= b),
            scatter=ADD,
        ),
        mirror("XlaSort", np.float32([2, np.nan, -np.inf, 1])),
        mirror("XlaKeyValueSort", normal(2, 6), ints(2, 6)),
        mirror(
            "XlaVariadicSort",
            [ints(9, 2, high=3, dtype="float32"), normal(9, 2)],
            0,
            comparator=on_scalars(lambda a, b, c, d: a > b, *["float32"] * 4),
            is_stable=True,
        ),
        mirror("XlaReducePrecision", normal(9, scale=200), exponent_bits=4, mantissa_bits=2, tol=0),
        Op("XlaSplitND", normal(3, 6), N=4, num_splits=[2, 2], paddings=[1, 0]),
        Op(
            "ReadVariableXlaSplitND",
            Var(normal(4, 3), read_only=True),
            T=tf.float32,
            N=6,
            num_splits=[2, 3],
        ),
        Op("XlaConcatND", TILES, num_concats=[2, 2], paddings=[1, 2]),
        Op("AssignVariableXlaConcatND", Var(normal(2, 12)), TILES, num_concats=[1, 4]),
        Op("XlaSharding", normal(3), oracle=lambda x: x),
        Op(
            "TPUEmbeddingActivations",
            ZERO,
            normal(3),
            table_id=0,
            lookup_id=0,
            oracle=lambda _, x: x,
        ),
        Op("XlaDot", normal(3, 2), normal(2, 5, 4), refused="3.*4", **DOT),
        Op(
            "XlaDot",
            normal(2),
            normal(2),
            dimension_numbers=b"\xff",
            precision_config=b"",
            refused="not a serialized",
        ),
        Op("XlaDynamicSlice", normal(4), ints(1), [5], refused="larger than the operand"),
        Op("XlaSplitND", normal(5), N=2, num_splits=[2], refused="evenly"),
        Op("CrossReplicaSum", normal(2), [[0, 0]], refused="twice"),
    ]
)


def module_of(build, x):
    with tf.Graph().as_default() as graph:
        tf.identity(build(tf.compat.v1.placeholder(x.dtype, x.shape, "x")), "y")
    return compile_graph(graph.as_graph_def(), make_config({"x": x}, ["y"]))


GROUPS = [[0, 2], [3, 1]]
PARTNER = [2, 3, 0, 1]
PLACE = [0, 1, 1, 0]  # Of each replica in its group.


def reduce_in_assigned_group(x):
    size, key = node("CollectiveAssignGroupV2", GROUPS, node("XlaReplicaId"), 7)
    return node("CollectiveReduceV2", x, size, key, 1, [], merge_op="Max", final_op="Id")


def exchanged(xs, replica):
    pieces = [np.split(xs[member], 2, 1)[PLACE[replica]] for member in GROUPS[replica % 2]]
    return np.concatenate(pieces, 0)


COLLECTIVES = {
    "sum": (lambda x: node("CrossReplicaSum", x, GROUPS), lambda xs, r: xs[r] + xs[PARTNER[r]]),
    "mean": (
        lambda x: node("XlaAllReduce", x, GROUPS, reduce_op="Mean", mode="CrossReplica"),
        lambda xs, r: (xs[r] + xs[PARTNER[r]]) / 2,
    ),
    "mean_of_all": (
        lambda x: node(
            "XlaAllReduce",
            x,
            np.zeros((0, 0), "int32"),
            reduce_op="Mean",
            mode="CrossReplicaAndPartition",
        ),
        lambda xs, r: xs.mean(0),
    ),
    "scatter": (
        lambda x: node("XlaReduceScatter", x, GROUPS, 1, reduce_op="Mul"),
        lambda xs, r: np.split(xs[r] * xs[PARTNER[r]], 2, 1)[PLACE[r]],
    ),
    "all_to_all": (
        lambda x: node("AllToAll", x, GROUPS, concat_dimension=0, split_dimension=1, split_count=2),
        exchanged,
    ),
    "permute": (
        lambda x: node("CollectivePermute", x, [[0, 1], [1, 2], [2, 3]]),
        lambda xs, r: xs[r - 1] * (r > 0),
    ),
    "fixed_key": (
        lambda x: node("CollectiveReduceV2", x, 4, 1, 1, [], merge_op="Add", final_op="Div"),
        lambda xs, r: xs.mean(0),
    ),
    "assigned_key": (reduce_in_assigned_group, lambda xs, r: np.maximum(xs[r], xs[PARTNER[r]])),
    "replica_id": (lambda x: x + tf.cast(node("XlaReplicaId"), x.dtype), lambda xs, r: xs[r] + r),
}


@pytest.mark.parametrize("name", COLLECTIVES)
def test_collective_on_four_replicas(name):
    build, expected = COLLECTIVES[name]
    xs = normal(4, 3, 4)
    results = xla.run_replicas(module_of(build, xs[0]), [[x] for x in xs])
    for replica, result in enumerate(results):
        assert_close(result, [expected(xs, replica)], 1e-5)


def test_manual_partitioning_is_annotated():
    tiled = packed(
        "OpSharding",
        type="OTHER",
        tile_assignment_dimensions=[2, 2],
        tile_assignment_devices=[0, 1, 2, 3],
    )

    def build(x):
        x = node("XlaSharding", x, sharding=tiled, unspecified_dims=[1])
        shard = node("XlaSpmdFullToShardShape", x, manual_sharding=tiled, dim=0)
        return node(
            "XlaSpmdShardToFullShape", -shard, manual_sharding=tiled, dim=0, full_shape=[5, 4]
        )

    module = module_of(build, normal(5, 4))
    instructions = hlo_pb2.HloModuleProto.FromString(module).computations[-1].instructions
    calls = [call for call in instructions if call.opcode == "custom-call"]
    assert [(call.custom_call_target, call.shape.dimensions[0]) for call in calls] == [
        ("Sharding", 5),
        ("Sharding", 5),
        ("SPMDFullToShardShape", 3),
        ("Sharding", 3),
        ("SPMDShardToFullShape", 5),
    ]
    assert calls[0].backend_config == b"unspecified_dims=[1]"
    assert "devices=[1,2,2]0,2,1,3 last_tile_dims={manual}" in xla.to_text(module)
