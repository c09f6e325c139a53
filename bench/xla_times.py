"""Prints, as JSON, the CPU milliseconds that XLA takes to compile and to run each HLO module.

hlo_quality.py runs this in jaxlib's Python, since TensorFlow brings another XLA.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax._src.lib import _jax, xla_client

RUNS_FOR_EACH_TRY = 5


def timed(times: list[float], function: Callable[..., Any], *arguments: Any) -> Any:
    start = time.process_time()
    result = jax.block_until_ready(function(*arguments))
    times.append(1000 * (time.process_time() - start))
    return result


def made_up(shape: Any) -> Any:
    """Depends on the shape alone, so that modules get equal inputs whatever their order."""
    dtype, dims = shape.numpy_dtype(), shape.dimensions()
    values = np.ones(dims) if dtype.kind in "biu" else np.random.default_rng(0).random(dims) / 50
    return jax.device_put(np.asarray(values, dtype))


class Subject:
    def __init__(self, file: Path) -> None:
        self.hlo = file.read_bytes()
        shapes = xla_client.XlaComputation(self.hlo).program_shape().parameter_shapes()
        self.arguments = list(map(made_up, shapes))
        self.compile_times: list[float] = []
        self.run_times: list[float] = []

    def compile(self) -> Any:
        device = jax.devices("cpu")[0]
        module = _jax.mlir.hlo_to_stablehlo(self.hlo)
        where = xla_client.DeviceList((device,)), xla_client.CompileOptions()
        return timed(self.compile_times, device.client.compile_and_load, module, *where)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--tries", type=int, default=3)
    args = parser.parse_args()

    jax.config.update("jax_enable_x64", True)
    jax.jit(lambda x: x @ x + 1)(np.eye(2))  # The first compilation also starts LLVM.
    subjects = list(map(Subject, args.files))
    # The modules take turns, so that a change in the machine's load reaches all of them.
    for _ in range(args.tries):
        programs = [subject.compile() for subject in subjects]
        for _ in range(RUNS_FOR_EACH_TRY):
            for subject, program in zip(subjects, programs, strict=True):
                timed(subject.run_times, program.execute, subject.arguments)
    print(json.dumps([[min(each.compile_times), min(each.run_times)] for each in subjects]))


if __name__ == "__main__":
    main()
