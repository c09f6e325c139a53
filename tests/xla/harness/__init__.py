"""Runs Trestle's output on real XLA and compares it with TensorFlow. See tests/README.md."""

import os

# Some CPU kernels draw other random numbers when their work is split among threads.
os.environ["TF_NUM_INTRAOP_THREADS"] = "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # The plain CPU kernels are the oracle.

from . import xla
from .cases import Const, Fn, Op, Var
from .command import Refusal, compile_graph, make_config, run_graph, trestle
from .compare import assert_close
from .data import BF16, COMPLEX, FLOATS, INTS, bools, ints, normal, quantized, rng, sample, uniform
from .table import check, table

__all__ = [
    "BF16",
    "COMPLEX",
    "FLOATS",
    "INTS",
    "Const",
    "Fn",
    "Op",
    "Refusal",
    "Var",
    "assert_close",
    "bools",
    "check",
    "compile_graph",
    "ints",
    "make_config",
    "normal",
    "quantized",
    "rng",
    "run_graph",
    "sample",
    "table",
    "trestle",
    "uniform",
    "xla",
]
