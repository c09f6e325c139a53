"""Writes src/analysis/stock_kernels.inc from the kernel registry of the TensorFlow that runs it.

python scripts/write_stock_kernels.py > src/analysis/stock_kernels.inc
"""

import os

# Only the kernels of the XLA_CPU device show which inputs are compile-time constants: they keep
# them in host memory.
os.environ["TF_XLA_FLAGS"] = "--tf_xla_enable_xla_devices"

import tensorflow as tf
from tensorflow.core.framework import kernel_def_pb2
from tensorflow.python.framework import kernels, op_def_registry


def constant_arguments(kernel: kernel_def_pb2.KernelDef) -> int:
    return sum(
        1 << position
        for position, argument in enumerate(op_def_registry.get(kernel.op).input_arg)
        if argument.name in kernel.host_memory_arg and argument.type != tf.resource
    )


def constraints(kernel: kernel_def_pb2.KernelDef) -> str:
    masks: dict[str, int] = {}
    for constraint in kernel.constraint:
        mask = sum(1 << number for number in set(constraint.allowed_values.list.type))
        masks[constraint.name] = masks.get(constraint.name, mask) & mask
    return " ".join(f"{name}={mask:x}" for name, mask in sorted(masks.items()))


def main() -> None:
    tf.function(tf.identity, jit_compile=True)(1.0)  # Registers the kernels.
    known = [
        kernel
        for kernel in kernels.get_all_registered_kernels().kernel
        if not kernel.label and op_def_registry.get(kernel.op)
    ]
    constants = {k.op: constant_arguments(k) for k in known if k.device_type == "XLA_CPU"}
    rows = {(k.op, constraints(k)) for k in known if k.device_type == "XLA_CPU_JIT"}
    print(f"// Written by scripts/write_stock_kernels.py from TensorFlow {tf.__version__}.")
    for op, types in sorted(rows):
        print(f'{{"{op}", {constants.get(op, 0):#x}, "{types}"}},')


if __name__ == "__main__":
    main()
