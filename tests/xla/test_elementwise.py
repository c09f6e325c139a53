"""Elementwise ops and casts, on ordinary values and at the edges of their domains."""

import numpy as np
import tensorflow as tf
from harness import (
    BF16,
    COMPLEX,
    FLOATS,
    INTS,
    Const,
    Fn,
    Op,
    bools,
    normal,
    sample,
    table,
    uniform,
)

INF, NAN = np.inf, np.nan
EDGES = [NAN, INF, -INF, 0.0, -0.0, 1, -1]
SMALL = [1e-20, -1e-12, 3e-8, -2e-5, 1e-3, 0.5, -0.5, 0.999, 1.001, 2.5, -3.5, 7]
LARGE = [19, -25, 80, -80, 89, -89, 1e4, 8388609, -3e9, 1e25, -3e38]
WIDE = ("float32", "float64")
RELATIVE = {"atol": 1e-36}


def hard(dtype, values=EDGES + SMALL + LARGE):
    return np.array(values, dtype)


def crossed(values, dtype):
    """Two operands that broadcast to every pair of the values."""
    values = np.array(values, dtype)
    return values[:, None], values


def extremes(dtype, *more):
    info = np.iinfo(dtype)
    return [info.min, info.max, *(value for value in more if value >= info.min)]


def with_signs(*results):
    """Tells the two zeros apart."""
    return [*results, *(np.signbit(result) & (result == 0) for result in results)]


ANALYTIC = [
    "Exp",
    "Expm1",
    "Log",
    "Log1p",
    "Sqrt",
    "Rsqrt",
    "Inv",
    "Reciprocal",
    "Square",
    "Sigmoid",
    "Sin",
    "Cos",
    "Tan",
    "Tanh",
]
COMPOSED = ["Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"]
STEPS = ["Abs", "Neg", "Sign", "Ceil", "Floor", "Round", "Rint"]
ACTIVATIONS = ["Relu", "Relu6", "LeakyRelu", "Softplus", "Softsign"]
# Both sides of each branch cut.
CUTS = [complex(x, y) for x in (-2, -0.5, 0.5, 2) for y in (0.0, -0.0)]
CUTS += [complex(z.imag, z.real) for z in CUTS]

test_unary = table(
    [
        *(Op(op, hard("float32"), **RELATIVE) for op in ANALYTIC + COMPOSED + ACTIVATIONS),
        *(Op(op, hard("float64"), **RELATIVE) for op in COMPOSED + ["Softplus", "Tanh", "Sigmoid"]),
        *(Op(op, uniform(9, dtype=t)) for op, t in zip(COMPOSED, FLOATS[2:] * 4, strict=True)),
        *(Op(op, normal(9, dtype="complex64")) for op in ANALYTIC + ["Sign", "Neg", "Conj"]),
        *(Op(op, np.append(normal(9, dtype="complex128", scale=2), CUTS)) for op in COMPOSED),
        *(Op(op, hard("float32"), tol=0) for op in STEPS + ["IsNan", "IsInf", "IsFinite"]),
        *(Op(op, hard("float32", [0.0, -0.0]), view=with_signs) for op in ("Sinh", "Asinh", "Abs")),
        *(Op(op, hard("int32", extremes("int32", -1, 0))) for op in ("Abs", "Sign", "Relu6")),
        Op("Round", hard("int32", extremes("int32", -1)), oracle=lambda x: x),
        *(Op(op, hard("float32")) for op in ("Elu", "Selu")),
        Op("LeakyRelu", normal(9, dtype="float16"), alpha=-1.5),
        Op("Sinh", normal(0, 3)),
        Op("LogicalNot", bools(5)),
        *(
            Op(op, hard(t, extremes(t, -1, 0, 90)))
            for op in ("Invert", "PopulationCount")
            for t in ("int8", "uint64")
        ),
        *(
            Op(op, hard("complex64", [*CUTS, 0, 3e25 + 4e25j, 3e-25j, complex(INF, 1)]), **RELATIVE)
            for op in ("Real", "Imag", "Angle", "ComplexAbs")
        ),
        Op("_UnaryOpsComposition", normal(9), op_names=["Selu", "Cosh", "Log", "Neg", "Atan"]),
        Op("_UnaryOpsComposition", normal(9), op_names=["Erf"], refused="Erf"),
    ]
)

FROM_INPUT = ["Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"]
FROM_OUTPUT = ["Sigmoid", "Tanh", "Reciprocal", "Inv", "Sqrt", "Rsqrt"]
# A whole number of vectors, since TensorFlow's scalar code treats some of these differently.
PAIRS = np.broadcast_arrays(*crossed([NAN, INF, -INF, 0, 6, -0.5, 2, -100], "float32"))

test_gradients = table(
    [
        *(Op(f"{op}Grad", *PAIRS) for op in FROM_INPUT + FROM_OUTPUT),
        *(Op(f"{op}Grad", *normal(2, 9, dtype="complex64")) for op in FROM_OUTPUT),
        Op("ReluGrad", *sample(2, 9, dtype="int32")),
        Op("TanhGrad", normal(3), normal(1), refused=r"\[3\]"),
    ]
)

ARITHMETIC = ["Add", "AddV2", "Sub", "Mul", "Div", "RealDiv", "SquaredDifference", "Pow"]
GUARDED = ["DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py"]
WHOLE = ["FloorDiv", "FloorMod", "TruncateDiv", "TruncateMod", "Mod"]
ORDER = ["Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual", "Maximum", "Minimum"]
BITS = ["BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift"]
FLOAT_PAIRS = crossed(EDGES + [2, -3, 0.5, -2.5, 1e25], "float32")


def dividends(dtype):
    return hard(dtype, [max(extremes(dtype)), *extremes(dtype, 0, 6, 7, -6, -7)[1:]])[:, None]


def divisors(dtype):
    return hard(dtype, extremes(dtype, 1, 3, -1, -3)[1:])


test_binary = table(
    [
        *(Op(op, *FLOAT_PAIRS, **RELATIVE) for op in ARITHMETIC + GUARDED + WHOLE + ORDER),
        *(Op(op, *FLOAT_PAIRS) for op in ("Atan2", "Complex")),
        *(Op(op, *np.complex64([[0, 0, 2j, -3], [0, 1j, 1 + 2j, 4]])) for op in GUARDED),
        *(Op(op, *normal(2, 5, dtype="complex128")) for op in ARITHMETIC + ["Equal"]),
        *(Op(op, dividends("int64"), divisors("int64")) for op in WHOLE + ["Div"]),
        *(Op(op, dividends(t), divisors(t)) for op in WHOLE[:3] for t in ("int8", "uint32")),
        *(Op(op, hard("float64", [49, -98]), Const(np.float64(49))) for op in WHOLE[:3]),
        *(
            Op(op, *crossed(extremes(t, -1, 0, 3, 7, 70), t))
            for op in BITS
            for t in ("int8", "uint64")
        ),
        *(
            Op("Pow", hard(t, [-3, -1, 0, 1, 2, 7])[:, None], hard(t, [0, 1, 5, 64, 67, 127]))
            for t in ("int8", "int64")
        ),
        Op("Pow", hard("int32", [-3, 0, 5]), 3),
        *(Op("NextAfter", *crossed(EDGES + [np.finfo(t).max], t), tol=0) for t in WIDE),
        *(Op(op, bools(4, 1), bools(4)) for op in ("LogicalAnd", "LogicalOr", "Equal")),
        Op("Mul", normal(2, 0, 1), normal(3)),
        Op("Equal", normal(2), normal(3), incompatible_shape_error=False),
        Op("NotEqual", normal(2), normal(3), incompatible_shape_error=False),
        Op("Equal", normal(2), normal(3), refused="broadcast"),
        Op("ApproximateEqual", *np.broadcast_arrays(*FLOAT_PAIRS), tolerance=0.5),
    ]
)


def sum_of_lists(x, y):
    lists = [tf.raw_ops.TensorListFromTensor(tensor=each, element_shape=[3]) for each in (x, y)]
    blank = tf.raw_ops.TensorListReserve(element_shape=[3], num_elements=2, element_dtype=x.dtype)
    total = tf.raw_ops.AddN(inputs=[blank, *lists])
    return tf.raw_ops.TensorListStack(input_handle=total, element_shape=[3], element_dtype=x.dtype)


test_many_operands = table(
    [
        *(Op("Select", bools(*shape), *normal(2, 3, 3)) for shape in ([], [3], [3, 3])),
        Op("Select", bools(2), *normal(2, 3, 2), refused="2"),
        Op("SelectV2", bools(2, 1, 1), hard("float32", EDGES), normal(3, 1)),
        Op("ClipByValue", hard("float32"), np.float32(-2), np.float32(3)),
        Op("ClipByValue", *sample(3, 20, dtype="int32")),
        *(Op("AddN", list(sample(n, 2, 3, dtype=t))) for n, t in ((1, "int8"), (9, "float16"))),
        Fn(sum_of_lists, *normal(2, 2, 3)),
        Op("AccumulateNV2", list(normal(3, 4)), shape=[4]),
        *(Op("Cross", *sample(2, 2, 3, dtype=t)) for t in ("float32", "int32")),
        Op("Cross", *normal(2, 4), refused="size 3"),
    ]
)

TYPES = (*FLOATS, *INTS, *COMPLEX, "bool")


def cast_to_all(x):
    return [tf.raw_ops.Cast(x=x, DstT=dtype) for dtype in TYPES]


test_casts = table(
    [
        *(Fn(cast_to_all, uniform(6, high=3, dtype=t)) for t in ("float32", "int8", "complex128")),
        Fn(cast_to_all, bools(4)),
        Op("Cast", hard("int64", extremes("int64", -1, 300)), DstT="uint8"),
        *(Op("Cast", hard("float32"), DstT=t, tol=0) for t in ("bool", "float16", BF16)),
        Op("Cast", hard("complex64", [0, 1j, 1]), DstT="bool"),
        *(
            Op(
                "Cast",
                np.append(normal(20), NAN).astype(a),
                DstT=b,
                Truncate=True,
                tol=0,
                label=a + b,
            )
            for a, b in (
                ("float32", "bfloat16"),
                ("float64", "float16"),
                ("complex128", "complex64"),
                ("float32", "float64"),
            )
        ),
        Op("Cast", normal(5, scale=9), DstT="int16", Truncate=True),
        *(
            Op("Bitcast", sample(*shape, dtype=a), type=b, tol=0, label=f"{a}-{b}")
            for a, b, shape in (
                ("float32", "uint8", [2]),
                ("int16", "int64", [3, 4]),
                ("float16", "int16", []),
                ("complex64", "int64", [3]),
                ("complex128", "uint16", [2]),
                ("float32", "complex64", [3, 2]),
                ("complex64", "complex128", [0, 2]),
            )
        ),
        Op("Bitcast", sample(3, dtype="int8"), type="int32", refused="last axis"),
    ]
)
