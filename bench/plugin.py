"""Times Keras training under the plug-in, beside TensorFlow's own ways, as a Markdown table.

    python bench/plugin.py build/libtrestle_tensorflow.so

Each run is a fresh process, and the best of a few counts. The first step includes tracing.
"""

import argparse
import json
import os
import pathlib
import statistics
import subprocess
import sys

EXAMPLE = pathlib.Path(__file__).parents[1] / "examples/train_keras.py"
AUTO_CLUSTERING = "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit"


def step_times(model: str, flags: list[str], xla_flags: str) -> list[float]:
    command = [sys.executable, str(EXAMPLE), "--json", "--steps=200", f"--models={model}", *flags]
    environment = os.environ | {"TF_XLA_FLAGS": xla_flags, "TF_CPP_MIN_LOG_LEVEL": "3"}
    run = subprocess.run(command, env=environment, capture_output=True, check=True)
    seconds: list[float] = json.loads(run.stdout)[model]["seconds"]
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description="Times Keras training under the plug-in.")
    parser.add_argument("plugin", help="the path of libtrestle_tensorflow.so")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    ways = {
        "No XLA": ([], ""),
        "TensorFlow's auto-clustering": ([], AUTO_CLUSTERING),
        "`jit_compile=True`": (["--jit-compile"], ""),
        "Trestle's plug-in": (["--plugin", args.plugin], ""),
    }
    print("| Model | Run with | First step | Each later step |\n|---|---|---|---|")
    for model in ("cnn", "transformer"):
        for way, (flags, xla_flags) in ways.items():
            runs = [step_times(model, flags, xla_flags) for _ in range(args.runs)]
            first = min(run[0] for run in runs)
            later = min(statistics.median(run[1:]) for run in runs)
            print(f"| {model} | {way} | {first:.2f} s | {1e3 * later:.2f} ms |", flush=True)


if __name__ == "__main__":
    main()
