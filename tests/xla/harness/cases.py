"""The rows of a table: what to build, from which inputs, and how to judge it."""

import dataclasses
import pathlib
import sys
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_library, op_def_registry


@dataclasses.dataclass
class Const:
    """An array that is a Const node and not a feed."""

    value: object


@dataclasses.dataclass
class Var:
    """A resource variable with this value. Unless read-only, its final value is a last result."""

    value: object
    read_only: bool = False


@dataclasses.dataclass
class Options:
    tol: float | None = None
    atol: float | None = None
    oracle: str | Callable = "cpu"
    view: Callable | None = None
    check: Callable | None = None
    refused: str | None = None
    target: str = "cpu"
    label: str = ""


def map_inputs(convert, value):
    """Converts each array, Const and Var in nested lists, and leaves Python values as they are."""
    if isinstance(value, list | tuple):
        return [map_inputs(convert, item) for item in value]
    return convert(value) if isinstance(value, np.ndarray | np.generic | Const | Var) else value


def value_of(given):
    return np.asarray(given.value if isinstance(given, Const | Var) else given)


class Fn:
    """Any Python function of tensors, or a tf.function. A Var arrives as a tf.Variable."""

    def __init__(self, function, *inputs, **options):
        self.function = function
        self.inputs = inputs
        self.options = Options(**options)
        self.title = getattr(function, "__name__", "function").strip("<>")
        frame = sys._getframe()
        while frame.f_code.co_filename == __file__:
            frame = frame.f_back
        self.origin = f"{pathlib.Path(frame.f_code.co_filename).name}:{frame.f_lineno}"

    def arrays(self):
        found = []
        map_inputs(lambda given: found.append(value_of(given)), self.inputs)
        return found

    @property
    def name(self):
        shapes = [
            f"{tf.as_dtype(array.dtype).name}_{'x'.join(map(str, array.shape))}".rstrip("_")
            for array in self.arrays()[:2]
        ]
        return "-".join([self.title, *([self.options.label] if self.options.label else shapes)])


class Op(Fn):
    """One node. Inputs come in the signature's order; keywords are its attributes, or Options."""

    def __init__(self, op, /, *inputs, **attrs):
        options = {key: attrs.pop(key) for key in Options.__annotations__ if key in attrs}
        signature = op_def_registry.get(op)
        assert signature, f"TensorFlow has no op {op}"
        names = [arg.name for arg in signature.input_arg]
        inputs += tuple(attrs.pop(name) for name in names[len(inputs) :])
        inferred = {
            attr
            for arg in signature.input_arg
            for attr in (arg.type_attr, arg.type_list_attr, arg.number_attr)
        }
        for attr in signature.attr:
            if attr.HasField("default_value") and attr.name not in inferred:
                attrs.setdefault(attr.name, None)  # Asks for the default.

        def build(*values):
            values = [each.handle if isinstance(each, tf.Variable) else each for each in values]
            return op_def_library.apply_op(op, **dict(zip(names, values, strict=True)), **attrs)

        super().__init__(build, *inputs, **options)
        self.title = op
