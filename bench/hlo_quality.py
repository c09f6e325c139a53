"""Compares Trestle's HLO with TensorFlow's: instructions, and XLA's time to compile and to run.

    $TRESTLE_REFERENCES/tf/bin/python bench/hlo_quality.py build/trestle FOLDER...

Each folder holds graph.pb and config.pbtxt. Both modules go to the same XLA, jaxlib's, on the CPU.
Times are CPU times, and the least of several tries, so a busy machine disturbs them little.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow as tf
from google.protobuf import text_format
from tensorflow.compiler.tf2xla import tf2xla_pb2
from tensorflow.compiler.xla.service import hlo_pb2
from tensorflow.python.eager import context


def trestle_module(trestle: Path, folder: Path) -> bytes:
    with tempfile.NamedTemporaryFile(suffix=".pb") as out:
        files = [folder / "graph.pb", "--config", folder / "config.pbtxt", "-o", out.name]
        subprocess.run([trestle.resolve(), "compile", "--target=cpu", *map(str, files)], check=True)
        return Path(out.name).read_bytes()


def tensorflow_module(folder: Path) -> bytes:
    """What jit_compile makes of the graph, as a function of its feeds and variables."""
    config = text_format.Parse((folder / "config.pbtxt").read_text(), tf2xla_pb2.Config())
    graph = tf.compat.v1.graph_util.extract_sub_graph(
        tf.compat.v1.GraphDef.FromString((folder / "graph.pb").read_bytes()),
        [fetch.id.node_name for fetch in config.fetch],
    )
    needed = {node.name for node in graph.node}

    def tensor_name(entry: Any) -> str:
        return f"{entry.id.node_name}:{entry.id.output_index}"

    def zeros(entry: Any) -> Any:
        return tf.zeros(tf.TensorShape(entry.shape), tf.as_dtype(entry.type))

    feeds = {tensor_name(feed): zeros(feed) for feed in config.feed if feed.id.node_name in needed}
    variables = {
        f"{variable.node_name}:0": tf.Variable(zeros(variable))
        for variable in config.variable
        if variable.node_name in needed
    }

    replaced = {*feeds, *variables}
    for node in graph.node:  # Replaced nodes stay in the function, where XLA would refuse them.
        if f"{node.name}:0" in replaced and not node.input:
            node.op = "NoOp"
            node.ClearField("attr")

    def run(fed: dict[str, Any]) -> Any:
        handles = {name: tf.identity(variable.handle) for name, variable in variables.items()}
        return tf.import_graph_def(graph, fed | handles, list(map(tensor_name, config.fetch)))

    compiled = tf.function(run, jit_compile=True, autograph=False)
    with contextlib.ExitStack() as cleanup:  # The next graph may use the same function names.
        for function in graph.library.function:
            context.context().add_function_def(function)
            cleanup.callback(context.remove_function, function.signature.name)
        return bytes(compiled.experimental_get_compiler_ir(feeds)(stage="hlo_serialized"))


def measure(modules: list[bytes], tries: int) -> list[list[float]]:
    """For each module: its instructions, then milliseconds to compile and to run."""
    references = os.environ.get("TRESTLE_REFERENCES") or Path(sys.prefix).parent
    command = [Path(references, "jax/bin/python"), Path(__file__).with_name("xla_times.py")]
    counts = []
    with tempfile.TemporaryDirectory() as scratch:
        for index, serialized in enumerate(modules):
            module = hlo_pb2.HloModuleProto.FromString(serialized)
            module.ClearField("input_output_alias")  # So that the arguments can be used again.
            counts.append(sum(len(each.instructions) for each in module.computations))
            command.append(Path(scratch, f"{index}.pb"))
            command[-1].write_bytes(module.SerializeToString())
        times = json.loads(subprocess.check_output([*command, f"--tries={tries}"]))
    return [[count, *pair] for count, pair in zip(counts, times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("trestle", type=Path)
    parser.add_argument("folders", type=Path, nargs="+", metavar="folder")
    parser.add_argument("--tries", type=int, default=3, help="compilations of each module")
    args = parser.parse_args()
    tf.get_logger().setLevel("ERROR")

    print("Each cell is Trestle / TensorFlow.\n")
    print("| Graph | Instructions | XLA compile, ms | Run, ms |\n|---|---|---|---|")
    for folder in args.folders:
        modules = [trestle_module(args.trestle, folder)]
        try:
            modules.append(tensorflow_module(folder))
        except (ValueError, tf.errors.OpError) as error:
            print(f"TensorFlow cannot compile {folder}: {str(error)[:300]}", file=sys.stderr)
        columns = zip(*measure(modules, args.tries), strict=True)
        cells = [
            " / ".join([*(f"{figure:,.{digits}f}" for figure in column), "none"][:2])
            for column, digits in zip(columns, (0, 0, 2), strict=True)
        ]
        print("|", " | ".join([folder.name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
