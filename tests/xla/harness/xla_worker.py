"""Serves jaxlib's XLA to xla.py. It is a process of its own, since TensorFlow has another XLA."""

import os
import pickle
import sys

import jax
import numpy as np
from jax._src.lib import _jax, xla_client

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 4)


def run(hlo, arguments_by_replica, partitioned=False):
    devices = jax.devices()[: len(arguments_by_replica)]
    options = xla_client.CompileOptions()
    if partitioned:
        options.num_partitions = len(devices)
        options.executable_build_options.use_spmd_partitioning = True
    else:
        options.num_replicas = len(devices)
    # Each module runs once on small inputs, so LLVM's optimizer would take most of the time.
    options.env_option_overrides = [("xla_backend_optimization_level", 0)]
    program = devices[0].client.compile_and_load(
        _jax.mlir.hlo_to_stablehlo(hlo), xla_client.DeviceList(tuple(devices)), options
    )
    everywhere = jax.NamedSharding(jax.sharding.Mesh(devices, "replica"), jax.P())
    arguments = [
        jax.make_array_from_single_device_arrays(
            values[0].shape, everywhere, list(map(jax.device_put, values, devices))
        )
        for values in zip(*arguments_by_replica, strict=True)
    ]
    results = program.execute_sharded(arguments).disassemble_into_single_device_arrays()
    return [[np.array(result[replica]) for result in results] for replica in range(len(devices))]


def to_text(hlo):
    return xla_client.XlaComputation(hlo).as_hlo_text()


def from_text(text):
    return xla_client.hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()


def main():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever XLA prints must not end up among the replies.
    verbs = {verb.__name__: verb for verb in (run, to_text, from_text)}
    while sys.stdin.buffer.peek(1):
        verb, arguments = pickle.load(sys.stdin.buffer)
        try:
            reply = True, verbs[verb](*arguments)
        except Exception as error:
            reply = False, str(error)
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()
