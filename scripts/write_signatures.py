"""Writes src/graph/signatures.inc from the op registry of the TensorFlow that runs this script."""

import pathlib
import textwrap

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session

TABLE = pathlib.Path(__file__).resolve().parents[1] / "src/graph/signatures.inc"


def essentials(op: op_def_pb2.OpDef) -> bytes:
    """The parts of a signature that Trestle reads. The name is the table's key."""
    kept = op_def_pb2.OpDef(
        input_arg=op.input_arg, output_arg=op.output_arg, attr=op.attr, is_stateful=op.is_stateful
    )
    for argument in (*kept.input_arg, *kept.output_arg):
        argument.ClearField("description")
        argument.ClearField("experimental_full_type")
    for attribute in kept.attr:
        attribute.ClearField("description")
    return bytes(kept.SerializeToString(deterministic=True))


def literal(data: bytes) -> str:
    plain = range(ord("A"), ord("z") + 1)
    return "".join(
        chr(byte) if byte in plain and chr(byte) != "\\" else f"\\{byte:o}" for byte in data
    )


def main() -> None:
    registry = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    ops = sorted(op_def_pb2.OpList.FromString(registry).op, key=lambda op: op.name)
    rows, entries, start = [], [], 0
    for op in ops:
        op_def = essentials(op)
        rows.append(f'"{op.name}" "{literal(op_def)}"')
        entries.append(f"{{{start},{len(op.name)},{len(op_def)}}},")
        start += len(op.name) + len(op_def)
    lines = [
        f"// Written by scripts/write_signatures.py from TensorFlow {tf.__version__}'s registry:",
        "// each op's name and its serialized OpDef, sorted by name, and then where they lie.",
        "constexpr char kRows[] =",
        *rows,
        ";",
        "constexpr Entry kBuiltIn[] = {",
        *textwrap.wrap(" ".join(entries), 100),
        "};",
    ]
    TABLE.write_text("\n".join(lines) + "\n")
    print(f"{len(ops)} signatures")


if __name__ == "__main__":
    main()
