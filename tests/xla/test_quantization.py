"""Simulated and real quantization."""

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from harness import (
    BF16,
    Const,
    Op,
    assert_close,
    ints,
    normal,
    quantized,
    run_graph,
    table,
    uniform,
)
from tensorflow.core.util.quantization import uniform_quant_ops_attr_pb2

X = normal(5, 8, 4, scale=2)
# Around zero, above it, below it, and unset.
LOWS, HIGHS = np.float32([[-1.1, 0.3, -4, 0], [2.3, 3, -0.5, 0]])
HALVES = np.arange(-4, 4, 0.5, dtype="float32")

test_simulated = table(
    [
        Op("FakeQuantWithMinMaxArgs", X, min=-1.3, max=2.0, num_bits=4, narrow_range=True),
        Op("FakeQuantWithMinMaxArgs", HALVES, min=-2.5, max=252.5),
        Op("FakeQuantWithMinMaxArgs", X, min=1.0, max=1.0, refused="less than"),
        Op("FakeQuantWithMinMaxArgs", X, num_bits=17, refused="num_bits"),
        Op("FakeQuantWithMinMaxArgsGradient", normal(5, 8, 4), X, min=-1.0, max=2.0),
        *(Op("FakeQuantWithMinMaxVars", X, *pair) for pair in zip(LOWS, HIGHS, strict=True)),
        Op("FakeQuantWithMinMaxVarsGradient", normal(5, 8, 4), X, LOWS[0], HIGHS[0], num_bits=3),
        Op("FakeQuantWithMinMaxVarsPerChannel", X, LOWS, HIGHS, num_bits=5),
        Op("FakeQuantWithMinMaxVarsPerChannel", X, LOWS[:3], HIGHS[:3], refused="3"),
        Op("FakeQuantWithMinMaxVarsPerChannelGradient", normal(5, 8, 4), X, LOWS, HIGHS),
        Op("QuantizeAndDequantizeV2", X, 0.0, 0.0, num_bits=4, narrow_range=True),
        Op("QuantizeAndDequantizeV2", X * 0, 0.0, 0.0, label="zeros"),
        Op("QuantizeAndDequantizeV2", X, 0.0, 2.0, signed_input=False, range_given=True),
        Op("QuantizeAndDequantizeV2", X, LOWS, HIGHS, axis=3, refused="3"),
        *(
            Op("QuantizeAndDequantizeV4", HALVES, -128.0, 127.0, range_given=True, round_mode=mode)
            for mode in ("HALF_UP", "HALF_TO_EVEN")
        ),
        Op("QuantizeAndDequantizeV3", X, LOWS, HIGHS, np.int32(5), axis=2),
        Op("QuantizeAndDequantizeV3", X, *normal(2, 8), 6, axis=1, range_given=False),
        Op("QuantizeAndDequantizeV4Grad", normal(5, 8, 4), X, LOWS, HIGHS, axis=2),
    ]
)


def test_the_retired_round_trip_takes_its_range_from_attributes():
    """TensorFlow no longer builds this op, but old graphs hold it."""
    graph = text_format.Parse(
        """
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "y" op: "QuantizeAndDequantize" input: "x"
               attr { key: "T" value { type: DT_FLOAT } }
               attr { key: "range_given" value { b: true } }
               attr { key: "input_min" value { f: -1 } }
               attr { key: "input_max" value { f: 2 } } }
        """,
        tf.compat.v1.GraphDef(),
    )
    want = tf.raw_ops.QuantizeAndDequantizeV2(input=X, input_min=-1, input_max=2, range_given=True)
    assert_close(run_graph(graph, {"x": X}, ["y"]), [want.numpy()])


def levels(*shape, dtype=tf.qint8):
    info = np.iinfo(dtype.name.removeprefix("q"))
    return quantized(ints(*shape, low=max(info.min, -9000), high=min(info.max, 9000)), dtype)


def unpacked(words):
    return (words.astype(">u4").view("uint8").T * (5 / 255) - 2).astype(BF16)


MODES = ("MIN_COMBINED", "MIN_FIRST", "SCALED")

test_ranges = table(
    [
        *(
            Op("Dequantize", levels(30, dtype=t), LOWS[0], HIGHS[0], mode=mode, tol=1e-4)
            for mode in MODES
            for t in (tf.qint8, tf.quint8, tf.qint32)
        ),
        Op("Dequantize", levels(4, 3), LOWS, HIGHS, mode="SCALED", axis=0, narrow_range=True),
        Op("Dequantize", levels(9), -1.0, 2.0, dtype="bfloat16"),
        *(
            Op("QuantizeV2", X, LOWS[i], HIGHS[i], T=t, mode=mode)
            for mode in MODES
            for i, t in enumerate((tf.qint8, tf.quint8))
        ),
        Op("QuantizeV2", X, LOWS, HIGHS, T=tf.qint8, mode="SCALED", axis=2, narrow_range=True),
        Op("QuantizeV2", X, LOWS, HIGHS, T=tf.quint8, axis=2),
        Op(
            "QuantizeV2",
            HALVES,
            -128.0,
            127.0,
            T=tf.qint8,
            mode="SCALED",
            round_mode="HALF_TO_EVEN",
        ),
        Op(
            "XlaDequantize",
            ints(3, 2, high=2**32, dtype="uint32"),
            min_range=-2.0,
            max_range=3.0,
            mode="MIN_COMBINED",
            transpose_output=True,
            oracle=unpacked,
        ),
    ]
)


def scheme(prefix="", bits=8, axis=-1, channels=()):
    """The inputs and attributes that describe one uniformly quantized tensor."""
    return {
        f"{prefix}scales": Const(uniform(*channels, low=0.02, high=0.3)),
        f"{prefix}zero_points": ints(*channels, low=-9),
        f"{prefix}quantization_axis": axis,
        f"{prefix}quantization_min_val": -(2 ** (bits - 1)),
        f"{prefix}quantization_max_val": 2 ** (bits - 1) - 1,
    }


def product(op, lhs, rhs, rhs_axis=-1, output_axis=-1, **attrs):
    channels = [rhs[rhs_axis]]
    attrs |= scheme("lhs_") | scheme("rhs_", 8, rhs_axis, channels * (rhs_axis >= 0))
    attrs |= scheme("output_", 32, output_axis, channels * (output_axis >= 0))
    return Op(f"UniformQuantized{op}", levels(*lhs), levels(*rhs), Tout=tf.qint32, **attrs)


CHANNELS_LAST = uniform_quant_ops_attr_pb2.UniformQuantizedConvolutionDimensionNumbersAttr(
    input_feature_dimension=2,
    input_spatial_dimensions=[1],
    kernel_input_feature_dimension=1,
    kernel_output_feature_dimension=2,
    kernel_spatial_dimensions=[0],
    output_feature_dimension=2,
    output_spatial_dimensions=[1],
).SerializeToString()
WIDE_LEVELS = levels(3, 4, dtype=tf.qint32)

test_uniform = table(
    [
        Op("UniformQuantize", X * 9, Tout=tf.qint8, **scheme()),
        Op("UniformQuantize", X, Tout=tf.qint32, **scheme("", 32, 1, [8])),
        Op("UniformQuantize", X, Tout=tf.qint8, **scheme("", 8, 1, [3]), refused="scales"),
        Op("UniformDequantize", levels(3, 4), Tout="float32", **scheme("", 8, 0, [3])),
        Op("UniformRequantize", levels(40), Tout=tf.qint8, **scheme("input_"), **scheme("output_")),
        Op(
            "UniformRequantize",
            WIDE_LEVELS,
            Tout=tf.qint32,
            **scheme("input_", 32),
            **scheme("output_", 32, 1, [4]),
        ),
        Op(
            "UniformQuantizedClipByValue",
            WIDE_LEVELS,
            quantized([-50, 0, 9], tf.qint32),
            quantized([50, 4000, 9], tf.qint32),
            **scheme("", 32, 0, [3]),
        ),
        Op(
            "UniformQuantizedAdd",
            WIDE_LEVELS,
            levels(4, dtype=tf.qint32),
            **scheme("lhs_", 32, 1, [4]),
            **scheme("rhs_", 32, 0, [4]),
            **scheme("output_", 32, 1, [4]),
        ),
        product("Dot", [3, 5], [5, 4]),
        product("Dot", [3, 5], [5, 4], 1, 1),
        product("Convolution", [2, 3, 6, 5], [4, 3, 2, 3], padding="SAME", window_strides=[2, 1]),
        product("Convolution", [4, 3, 6, 5], [4, 3, 2, 3], padding="VALID", batch_group_count=2),
        product(
            "Convolution",
            [2, 5, 4],
            [3, 2, 6],
            2,
            2,
            padding="EXPLICIT",
            explicit_padding=[1, 2],
            lhs_dilation=[2],
            rhs_dilation=[3],
            feature_group_count=2,
            dimension_numbers=CHANNELS_LAST,
        ),
        product(
            "Convolution",
            [1, 1, 2],
            [1, 1, 2],
            padding="VALID",
            dimension_numbers=b"\x1a\x7f",
            refused="dimension_numbers",
        ),
    ]
)
