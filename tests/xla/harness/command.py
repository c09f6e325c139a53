"""The trestle command, as the tests call it."""

import os
import pathlib
import subprocess
import tempfile

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla import tf2xla_pb2

from . import xla

ROOT = pathlib.Path(__file__).parents[3]
EXECUTABLE = pathlib.Path(os.environ.get("TRESTLE", ROOT / "build/trestle")).resolve()

# Every op that a graph needed in order to compile, in this run.
compiled_ops = set()


class Refusal(Exception):
    """The command failed in an orderly way. The message is what it printed."""


def trestle(*arguments):
    """Runs the command. Returns the finished process, or raises Refusal."""
    command = [EXECUTABLE, *map(str, arguments)]
    run = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300)
    if run.returncode < 0 or "Sanitizer" in run.stderr or "error[internal]" in run.stderr:
        raise RuntimeError(f"trestle broke down, with status {run.returncode}:\n{run.stderr}")
    if run.returncode > 0:
        raise Refusal(run.stderr)
    return run


def make_config(feeds, fetches, variables=(), read_only=()):
    """A tf2xla.Config. `feeds` and `variables` map names to values, for their types and shapes."""
    config = tf2xla_pb2.Config()

    def name(entry, tensor):
        entry.id.node_name, _, output = tensor.partition(":")
        entry.id.output_index = int(output or 0)
        return entry

    def describe(entry, value):
        value = np.asarray(value)
        entry.type = tf.as_dtype(value.dtype).as_datatype_enum
        entry.shape.CopyFrom(tf.TensorShape(value.shape).as_proto())

    for tensor, value in feeds.items():
        describe(name(config.feed.add(), tensor), value)
    for tensor in fetches:
        name(config.fetch.add(), tensor)
    for node, value in dict(variables).items():
        describe(config.variable.add(node_name=node, readonly=node in read_only), value)
    return config


def _ops_needed(graph_def, config):
    nodes = {node.name: node for node in graph_def.node}
    functions = {function.signature.name: function for function in graph_def.library.function}
    names = [fetch.id.node_name for fetch in config.fetch]
    needed = []
    while names:
        if node := nodes.pop(names.pop(), None):
            needed.append(node)
            names += [source.lstrip("^").partition(":")[0] for source in node.input]
    for node in needed if functions else ():  # Grows while it is walked.
        attrs = node.attr.values()
        for callee in [node.op, *(f.name for attr in attrs for f in (attr.func, *attr.list.func))]:
            if callee in functions:
                needed += functions.pop(callee).node_def
    library = {function.signature.name for function in graph_def.library.function}
    return {"LegacyCall" if node.op in library else node.op for node in needed}


def compile_graph(graph_def, config, target="cpu", flags=(), folder=None):
    """The serialized module that `trestle compile` makes. The files go in `folder`, if given."""
    with tempfile.TemporaryDirectory() as scratch:
        graph, interface, module = (
            pathlib.Path(folder or scratch, name) for name in ("graph.pb", "config.pbtxt", "hlo.pb")
        )
        graph.write_bytes(graph_def.SerializeToString())
        interface.write_text(str(config))
        trestle("compile", graph, "--config", interface, "--target", target, *flags, "-o", module)
        compiled_ops.update(_ops_needed(graph_def, config))
        return module.read_bytes()


def run_graph(graph_def, feeds, fetches, variables=(), read_only=(), **options):
    """Compiles and runs a graph. Returns the fetches, then the variables that are not read-only."""
    hlo = compile_graph(graph_def, make_config(feeds, fetches, variables, read_only), **options)
    return xla.run(hlo, [*feeds.values(), *dict(variables).values()])
