"""Streams must equal the CPU kernels'. Other draws are judged by their distribution."""

import math

import numpy as np
import tensorflow as tf
from harness import FLOATS, Const, Fn, Op, Var, compile_graph, make_config, normal, table, xla

i32, i64, u32, u64, f32 = np.int32, np.int64, np.uint32, np.uint64, np.float32
PHILOX, THREEFRY, AUTOMATIC = 1, 2, 3
SEED = i32([-5, 77])
KEY = u64([0x9234567890ABCDEF])
COUNTER = u64([2**64 - 300, 7])  # The low word soon carries into the high one.
KEYED = KEY, COUNTER, PHILOX
# Means, deviations and bounds that call for each of the CPU kernel's samplers.
BOUNDED = f32([[0, 1, 0, 0, 5], [1, 2, 1, 1, 1], [-2, 0, 3, -np.inf, 1], [2, 2, np.inf, -1, 1.1]])
LOGITS = f32([[0, -np.inf, 1, np.nan, -1], [100, 101, np.inf, 99, 100]])


def generator(algorithm=PHILOX, dtype=i64):
    return Var(i64([-300, 7, -99])), Const(dtype(algorithm))


def twice(state):
    source = tf.random.Generator(state=state, alg="philox")
    first = source.normal([5])
    with tf.control_dependencies([first]):
        return first, source.uniform([3], maxval=100, dtype=tf.int32)


test_streams = table(
    [
        *(Op("StatelessRandomUniformV2", [3, 5], *KEYED, dtype=t, tol=0, label=t) for t in FLOATS),
        *(Op("StatelessRandomNormalV2", [3, 5], *KEYED, dtype=t, label=t) for t in FLOATS),
        *(Op("StatelessTruncatedNormalV2", [499], *KEYED, dtype=t, label=t) for t in FLOATS),
        *(Op("StatelessRandomUniformFullIntV2", [7], *KEYED, dtype=t) for t in (i32, u64)),
        Op("StatelessRandomUniformIntV2", [9], *KEYED, i32(-(2**31)), i32(2**31 - 5)),
        Op("StatelessRandomUniformIntV2", [9], KEY, COUNTER, AUTOMATIC, i64(-3), i64(2**40)),
        Op("StatelessRandomUniformIntV2", [2], *KEYED, 3, 3, refused="less than maxval"),
        Op("StatelessRandomUniformV2", [2], KEY, COUNTER, 4, refused="algorithm is 4"),
        Op("StatelessTruncatedNormalV2", [0, 2], *KEYED),
        Op("StatelessShuffle", normal(20, 2), *KEYED),
        Op("StatelessRandomUniform", [5], SEED, tol=0),
        Op("StatelessRandomUniform", [], i64([2**40, -1]), tol=0, target="gpu"),
        Op("StatelessRandomUniformInt", [5], SEED, i32(-4), i32(9)),
        Op("StatelessRandomUniformFullInt", [5], SEED, dtype=u32),
        Op("StatelessRandomNormal", [5], SEED),
        Op("StatelessTruncatedNormal", [2, 25], SEED),
        *(
            Op("StatelessParameterizedTruncatedNormal", [9, 5], SEED, *BOUNDED.astype(t))
            for t in ("float32", "float64")
        ),
        Op("StatelessParameterizedTruncatedNormal", [3000], SEED, *BOUNDED[:, 1]),
        Op(
            "StatelessParameterizedTruncatedNormal",
            [2],
            SEED,
            *f32([0, np.nan, 1, 2]),
            check=lambda draws: np.isnan(draws).all(),
        ),
        Op("StatelessMultinomial", LOGITS, 21, SEED),
        Op("StatelessRandomGetKeyCounter", SEED),
        Op("StatelessRandomGetKeyCounterAlg", i64([1, 2**35])),
        Op("StatelessRandomGetAlg"),
        Op("StatelessRandomGetAlg", target="tpu", oracle=lambda: i32(AUTOMATIC)),
        Op(
            "StatelessRandomGetKeyCounter",
            i32([1, 2]),
            target="tpu",
            oracle=lambda _: (u64([2**33 + 1]), u64([0, 0])),
        ),
        Op("StatefulUniform", *generator(), [5], tol=0),
        Op("StatefulStandardNormalV2", *generator(), [5], dtype=tf.float64),
        Op("StatefulTruncatedNormal", *generator(), [30]),
        Op("StatefulUniformInt", *generator(), [5], i64(-7), i64(7)),
        Op("StatefulUniformFullInt", *generator(), [5]),
        Op("RngSkip", *generator(), i64(9)),
        Op("RngReadAndSkip", *generator(dtype=i32), u64(9)),
        Op("RngReadAndSkip", Var(i64([-300, 7])), THREEFRY, u64(9), oracle="xla"),
        Op("RngSkip", Var(i64([1, 2])), Const(i64(PHILOX)), i64(1), refused="at least 3"),
        Fn(twice, generator()[0]),
        Op("XlaRngBitGenerator", PHILOX, u64([1, 2, 3]), [2, 3], dtype=u32),
        Op("XlaRngBitGenerator", THREEFRY, u64([1, 2]), [4], dtype=u64),
    ]
)

DRAWS = 1 << 14


def follows(cdf):
    """Kolmogorov and Smirnov's test, which a right sampler fails once in a billion runs."""

    def check(draws):
        shares = np.array([cdf(x) for x in np.sort(draws.astype(np.float64), None)])
        gap = np.abs(shares - np.linspace(0, 1, shares.size)).max()
        return gap < 3.3 / math.sqrt(shares.size) and shares[0] >= 0 and shares[-1] <= 1

    return check


def cut_normal(low=-math.inf, high=math.inf):
    def above(z):
        return math.erfc(z / math.sqrt(2))

    return follows(lambda z: (above(low) - above(z)) / (above(low) - above(high)))


def is_uniform(draws):
    return follows(lambda x: x)(draws) and draws.max() < 1


def has_shares(*shares):
    def check(draws):
        counts = np.bincount(draws.ravel(), minlength=len(shares))
        np.testing.assert_allclose(counts / draws.size, shares, atol=0.025)
        np.testing.assert_array_equal(counts == 0, np.equal(shares, 0))

    return check


def is_shuffled(rows):
    is_permutation = np.array_equal(np.sort(rows), np.arange(DRAWS))
    return is_permutation and abs(np.corrcoef(rows, np.arange(DRAWS))[0, 1]) < 0.05


test_distributions = table(
    [
        *(Op("RandomUniform", [DRAWS], dtype=t, check=is_uniform, label=t) for t in FLOATS),
        Op("RandomStandardNormal", [DRAWS], dtype=tf.float16, check=cut_normal()),
        Op("TruncatedNormal", [DRAWS], dtype=tf.float32, check=cut_normal(-2, 2)),
        Op("RandomUniformInt", [DRAWS], i64(1), i64(3), check=has_shares(0, 0.5, 0.5, 0)),
        Op("Multinomial", np.log(f32([[1, 3, 1e-45]])), DRAWS, check=has_shares(0.25, 0.75, 0)),
        Op("RandomShuffle", np.arange(DRAWS, dtype=f32), check=is_shuffled),
        *(
            Op(
                "ParameterizedTruncatedNormal",
                [1, DRAWS],
                0.0,
                1.0,
                *f32(at),
                check=cut_normal(*at),
            )
            for at in ((-1, 0.5), (-np.inf, -3), (6, np.inf), (20, 20.125))
        ),
        Op(
            "ParameterizedTruncatedNormal",
            [2, DRAWS],
            *f32([[0, 10], [1, 2], [-1, 8], [2, 14]]),
            check=lambda x: cut_normal(-1, 2)(x[0]) and cut_normal(-1, 2)((x[1] - 10) / 2),
        ),
        Op(
            "StatelessParameterizedTruncatedNormal",
            [DRAWS, 2],
            SEED,
            *f32([[0, 10], [1, 2], [-1, 8], [2, 14]]),
            target="tpu",
            check=lambda x: cut_normal(-1, 2)((x - [0, 10]) / [1, 2]),
        ),
        Op("StatelessRandomUniform", [DRAWS], SEED, target="tpu", check=is_uniform),
        Op("StatelessTruncatedNormal", [DRAWS], SEED, target="tpu", check=cut_normal(-2, 2)),
        Op("StatelessRandomNormalV2", [DRAWS], KEY, u64([4]), THREEFRY, check=cut_normal()),
        Op("StatelessShuffle", np.arange(DRAWS), KEY, COUNTER, THREEFRY, check=is_shuffled),
        Op(
            "StochasticCastToInt",
            np.full(DRAWS, -1.25, f32),
            *KEYED,
            Tout=tf.int8,
            check=lambda x: has_shares(0, 0.75, 0.25)(-x),
        ),
        Op("StochasticCastToInt", f32([np.nan, np.inf, -300, 5]), *KEYED, Tout=tf.int8),
    ]
)


def test_unseeded_streams_differ_between_nodes_and_between_runs():
    with tf.Graph().as_default() as graph:
        draws = [
            draw
            for _ in range(2)
            for draw in (
                tf.random.uniform([64], seed=1),
                tf.random.uniform([64], maxval=1000, dtype=tf.int32),
                tf.random.normal([64]),
                tf.random.truncated_normal([64]),
                tf.random.categorical([[0.0] * 9], 64),
                tf.random.shuffle(tf.range(64)),
                tf.raw_ops.ParameterizedTruncatedNormal(
                    shape=[64], means=0.0, stdevs=1.0, minvals=-1.0, maxvals=1.0
                ),
            )
        ]
    module = compile_graph(graph.as_graph_def(), make_config({}, [draw.name for draw in draws]))
    results = xla.run(module, []) + xla.run(module, [])
    assert len({result.tobytes() for result in results}) == len(results)
