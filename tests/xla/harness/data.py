"""Seeded inputs. The stream restarts for each test file and for each test."""

import zlib

import ml_dtypes
import numpy as np
import tensorflow as tf

BF16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = ("float32", "float64", "float16", "bfloat16")
COMPLEX = ("complex64", "complex128")
INTS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")

rng = np.random.default_rng(0)


def reseed(name):
    rng.bit_generator.state = np.random.PCG64(zlib.crc32(name.encode())).state


def _drawn(draw, dtype):
    dtype = np.dtype(tf.as_dtype(dtype).as_numpy_dtype)
    return np.asarray(draw() + 1j * draw() if dtype.kind == "c" else draw()).astype(dtype)


def normal(*shape, dtype="float32", scale=1.0):
    return _drawn(lambda: rng.normal(0, scale, shape), dtype)


def uniform(*shape, low=0.0, high=1.0, dtype="float32"):
    return _drawn(lambda: rng.uniform(low, high, shape), dtype)


def ints(*shape, low=0, high=10, dtype="int32"):
    """Whole numbers from `low` up to, but without, `high`."""
    return _drawn(lambda: rng.integers(low, high, shape), dtype)


def bools(*shape):
    return ints(*shape, high=2, dtype="bool")


def sample(*shape, dtype="float32"):
    """Ordinary values of any element type, negative ones too where it has them."""
    dtype = tf.as_dtype(dtype)
    if dtype.is_bool:
        return bools(*shape)
    if dtype.is_floating or dtype.is_complex:
        return normal(*shape, dtype=dtype)
    return ints(*shape, low=0 if "uint" in dtype.name else -7, high=8, dtype=dtype)


def quantized(values, dtype):
    """Whole numbers as a tensor of a type such as tf.qint8."""
    return np.asarray(values).astype(tf.as_dtype(dtype).as_numpy_dtype)


def plain(array):
    """A quantized array as the integers that XLA knows it by; any other as it is."""
    array = np.asarray(array)
    return array.view(array.dtype[0]) if array.dtype.names else array
