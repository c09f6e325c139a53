"""Runs a GraphDef, bridged or not, with Python in place of TensorFlow's executor and of the TPUs.

Ordinary ops run on TensorFlow's CPU kernels. Every running node is a generator that yields whether
it got anywhere, so a seed fixes the interleaving, and a deadlock is found at once, without a timer.
A core interprets its FunctionDef, one node at a time, and its HLO then runs on real XLA with the
values that it received. A program with collectives or several cores runs on real XLA alone.
"""

import collections
import copy
import functools
import random

import numpy as np
import tensorflow as tf
from harness import assert_close, xla
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.compiler.xla.service import hlo_pb2
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_def_registry

FORWARDING = {
    "Identity",
    "IdentityN",
    "TPUReplicatedInput",
    "TPUReplicatedOutput",
    "GuaranteeConst",
}
COLLECTIVES = {"all-reduce", "all-to-all", "collective-permute", "replica-id"}


class Deadlock(AssertionError):
    pass


def _python_value(value):
    kind = value.WhichOneof("value")
    if kind == "list":
        fields = value.list.ListFields()
        items = list(fields[0][1]) if fields else []
        return list(map(tf.TensorShape, items)) if value.list.shape else items
    return tf.TensorShape(value.shape) if kind == "shape" else getattr(value, kind)


def _outputs(node):
    """The name of each output, as a function's body spells it."""
    names = []
    for arg in op_def_registry.get(node.op).output_arg:
        count = node.attr[arg.number_attr].i if arg.number_attr else 1
        count = len(node.attr[arg.type_list_attr].list.type) if arg.type_list_attr else count
        names += [f"{node.name}:{arg.name}:{index}" for index in range(count)]
    return names


def _run_kernel(node, inputs):
    attrs = []
    for rule in op_def_registry.get(node.op).attr:
        attrs += [rule.name, _python_value(node.attr.get(rule.name, rule.default_value))]
    return execute.execute(node.op, len(_outputs(node)), inputs, tuple(attrs), context.context())


def _producer(reference):
    return reference.lstrip("^").partition(":")[0]


def _replay(module, received):
    """The module without transfers. Tokens count exchanges, and index tables of what came in."""
    module = hlo_pb2.HloModuleProto.FromString(module.SerializeToString())
    ids = iter(range(1 << 20, 1 << 21))
    scalar = xla_data_pb2.ShapeProto(element_type=xla_data_pb2.S32, layout={})

    def retype(shape):
        if shape.element_type == xla_data_pb2.TOKEN:
            shape.CopyFrom(scalar)
        for part in shape.tuple_shapes:
            retype(part)

    def add(opcode, shape, *operands, **fields):
        new = fields.pop("id", None) or next(ids)
        fields |= {"name": f"replay.{new}", "id": new, "operand_ids": operands}
        computation.instructions.add(opcode=opcode, shape=shape, **fields)
        return new

    def number(value, **fields):
        return add("constant", scalar, literal={"shape": scalar, "s32s": [value]}, **fields)

    def shaped(like, *dims):
        layout = {"minor_to_major": range(len(dims))[::-1]}
        return {"element_type": like.element_type, "dimensions": dims, "layout": layout}

    def receive(old, clock):
        value = old.shape.tuple_shapes[0]
        rows = received[old.frontend_attributes.map["_xla_host_transfer_rendezvous"]]
        table = np.zeros([max(rows, default=0) + 1, int(np.prod(value.dimensions))])
        for time, row in rows.items():
            table[time] = np.ravel(row)
        wide = xla_data_pb2.ShapeProto(element_type=xla_data_pb2.F64)
        whole, row = shaped(wide, *table.shape), shaped(wide, 1, table.shape[1])
        new = add("constant", whole, literal={"shape": whole, "f64s": table.ravel()})
        new = add(
            "dynamic-slice", row, new, clock, number(0), dynamic_slice_sizes=row["dimensions"]
        )
        new = add("convert", value, add("reshape", shaped(wide, *value.dimensions), new))
        add("tuple", old.shape, new, add("add", scalar, clock, number(1)), id=old.id)

    for computation in module.computations:
        originals = list(computation.instructions)
        computation.ClearField("instructions")
        computation.ClearField("program_shape")
        for old in originals:
            retype(old.shape)
            if old.opcode == "recv-done":
                receive(old, old.operand_ids[0])
            elif old.opcode == "after-all" and not old.operand_ids:
                number(0, id=old.id)
            elif old.opcode in ("after-all", "send", "send-done", "recv"):
                add("copy", scalar, old.operand_ids[-1], id=old.id)
            else:
                computation.instructions.append(old)
    return module.SerializeToString()


class _Core:
    """One run of a program on one TPU."""

    def __init__(self, program, tpu):
        self.address = program, tpu
        self.clock = 0
        self.received = collections.defaultdict(dict)


class Simulator:
    """`variables` maps the names of VarHandleOp nodes to values, and `modules` functions to HLO.

    With no seed, nodes run in the order that they are listed in. What PrintV2 prints is in `log`.
    """

    def __init__(self, graph_def, variables=(), modules=(), seed=None):
        self.graph_def, self.modules, self.log = graph_def, dict(modules), []
        self.variables = {name: tf.Variable(value) for name, value in dict(variables).items()}
        self._random = None if seed is None else random.Random(seed)
        self._library = {f.signature.name: f for f in graph_def.library.function}
        self._body = functools.cache(self._read_body)
        self._channels = collections.defaultdict(collections.deque)
        self._compiles = {}
        self._waiting = collections.defaultdict(dict)
        self._finished = {}

    def run(self, fetches, feeds):
        """The fetches of one step, as arrays."""
        fed = {name: [tf.constant(value)] for name, value in feeds.items()}
        step = self._graph(self.graph_def.node, fed, fetches, "")
        try:
            while next(step):
                pass
        except StopIteration as end:
            assert not any(self._channels.values()), "a value was sent and never received"
            return [value.numpy() for value in end.value]
        raise Deadlock

    def _graph(self, nodes, values, wanted, place):
        by_name, needed, names = {node.name: node for node in nodes}, set(), list(wanted)
        for name in map(_producer, names):  # Grows while it is walked.
            if name not in needed and name not in values:
                needed.add(name)
                names += by_name[name].input

        def tensors(references):
            data = (each.partition(":") for each in references if each[0] != "^")
            return [values[name][int(index or 0)] for name, _, index in data]

        waits = {n.name: set(map(_producer, n.input)) for n in nodes if n.name in needed}
        running = {}
        while waits or running:
            ready = [name for name, inputs in waits.items() if inputs <= values.keys()]
            one_at_a_time = isinstance(place, _Core) or self._random is None
            candidates = list(running) if running and one_at_a_time else [*running, *ready]
            if self._random:
                self._random.shuffle(candidates)
            for name in candidates[: 1 if one_at_a_time else None]:
                if waits.pop(name, None) is not None:
                    running[name] = self._node(by_name[name], tensors(by_name[name].input), place)
                try:
                    if next(running[name]):
                        break
                except StopIteration as end:
                    values[name] = end.value or []
                    del running[name]
                    break
            else:
                yield False
                continue
            yield True
        return tensors(wanted)

    def _read_body(self, name):
        function = self._library[name]
        nodes = copy.deepcopy(list(function.node_def))
        flat = {
            name: f"{node.name}:{index}"
            for node in nodes
            for index, name in enumerate(_outputs(node))
        }
        for node in nodes:
            node.input[:] = [flat.get(name, name) for name in node.input]
        results = [function.ret[arg.name] for arg in function.signature.output_arg]
        results = [flat.get(name, name) for name in results]
        effects = function.control_ret.values() or [
            node.name for node in function.node_def if op_def_registry.get(node.op).is_stateful
        ]
        return nodes, results + [f"^{effect}" for effect in effects]

    def _call(self, name, inputs, place):
        arguments = self._library[name].signature.input_arg
        assert [arg.type for arg in arguments] == [each.dtype for each in inputs], name
        nodes, wanted = self._body(name)
        values = {arg.name: [value] for arg, value in zip(arguments, inputs, strict=True)}
        return (yield from self._graph(nodes, values, wanted, place))

    def _node(self, node, inputs, place):
        def call(key, arguments):
            return self._call(node.attr[key].func.name, arguments, place)

        if not isinstance(place, _Core):
            place = node.device or place
        match node.op.removeprefix("Stateless").removeprefix("Stateful"):
            case "PartitionedCall":
                return (yield from call("f", inputs))
            case "If":
                return (yield from call("then_branch" if inputs[0] else "else_branch", inputs[1:]))
            case "Case":
                branches, index = node.attr["branches"].list.func, int(inputs[0])
                branch = branches[index if 0 <= index < len(branches) else -1]
                return (yield from self._call(branch.name, inputs[1:], place))
            case "While":
                while (yield from call("cond", inputs))[0]:
                    inputs = yield from call("body", inputs)
                return inputs
            case "XlaHostCompute":
                return (yield from self._host_compute(node, inputs, place))
            case "_XlaRecvAtHostV2":
                address = self._address(place, *inputs)
                return (yield from self._take(address, node, "dtoh", "Toutputs"))
            case "_XlaSendFromHostV2":
                return self._put(self._address(place, *inputs[-2:]), node, "htod", inputs[:-2])
            case "TPUExecute" | "TPUExecuteAndUpdateVariables":
                return (yield from self._execute(node, inputs))
            case "TPUCompile":
                name, cores = node.attr["function"].func.name, node.attr["num_computations"].i
                shapes = [
                    each.numpy().tolist() for each in inputs[: node.attr["NumDynamicShapes"].i]
                ]
                self._compiles[name] = cores > 1, shapes, inputs[len(shapes) :]
                keys = [tf.constant([name, "rendezvous", str(core)]) for core in range(cores)]
                return [tf.constant(""), *keys]
            case "Const":
                return [
                    tf.constant(tf.make_ndarray(node.attr["value"].tensor), node.attr["dtype"].type)
                ]
            case "VarHandleOp":
                return [self.variables[node.attr["shared_name"].s.decode()].handle]
            case "PrintV2":
                return self.log.append(inputs[0].numpy().decode())
            case "NoOp" | "TPUReplicateMetadata" | "TPUCompileSucceededAssert":
                return []
        return inputs if node.op in FORWARDING else _run_kernel(node, inputs)

    @staticmethod
    def _address(host, key, ordinal):
        return key[0].numpy().decode(), host.replace("CPU:0", f"TPU:{int(ordinal)}")

    def _put(self, address, node, direction, values):
        for index, value in enumerate(values):
            self._channels[address, node.attr["key"].s, direction, index].append(value)

    def _take(self, address, node, direction, types):
        values = []
        for index, dtype in enumerate(node.attr[types].list.type):
            channel = self._channels[address, node.attr["key"].s, direction, index]
            while not channel:
                yield False
            values.append(channel.popleft())
            assert values[-1].dtype == dtype
            yield True
        return values

    def _host_compute(self, node, inputs, core):
        self._put(core.address, node, "dtoh", inputs)
        yield True
        values = yield from self._take(core.address, node, "htod", "Toutputs")
        for index, value in enumerate(values):
            core.received[f"{node.attr['key'].s.decode()}_htod_{index}"][core.clock] = value
        for value, shape in zip(values, node.attr["shapes"].list.shape, strict=False):
            assert value.shape == tf.TensorShape(shape)
        core.clock += bool(values)
        return values

    def _execute(self, node, inputs):
        *arguments, key = inputs
        name = key[0].numpy().decode()
        reads, updates = (
            list(node.attr[f"device_var_{kind}_indices"].list.i) for kind in ("reads", "updates")
        )
        types = [arg.type for arg in self._library[name].signature.input_arg]
        for read in reads:
            arguments[read] = tf.raw_ops.ReadVariableOp(resource=inputs[read], dtype=types[read])
        results = yield from self._program(name, node, arguments)
        for read, update in zip(reads, updates, strict=True):
            if update >= 0:
                tf.raw_ops.AssignVariableOp(resource=inputs[read], value=results[update])
        return [result for index, result in enumerate(results) if index not in updates]

    def _program(self, name, node, arguments):
        hlo = self.modules.get(name)
        module = hlo_pb2.HloModuleProto.FromString(hlo or b"")
        opcodes = {each.opcode for part in module.computations for each in part.instructions}
        sharded, shapes, constants = self._compiles[name]
        arrays = [each.numpy() for each in arguments]
        if sharded or opcodes & COLLECTIVES:
            results = yield from self._together(name, node, arrays, sharded)
            return list(map(tf.constant, results))
        sizes = [list(each.shape) for each in arrays]
        assert all(shape in sizes for shape in shapes), "compiled for a shape that no input has"
        core = _Core(name, node.device)
        results = yield from self._call(name, arguments + constants, core)
        if hlo and results:
            on_xla = xla.run(_replay(module, core.received), arrays)
            assert_close(on_xla, [result.numpy() for result in results], 1e-4)
        return results

    def _together(self, name, node, arrays, sharded):
        """Waits for every execute of the program. They are listed by replica, then by core."""
        prefix = f"{name}/"
        bodies = [self.graph_def.node, *(each.node_def for each in self._library.values())]
        peers = [
            each.name
            for body in bodies
            for each in body
            if each.op.startswith("TPUExecute") and each.name.startswith(prefix)
        ]
        waiting = self._waiting[name]
        waiting[node.name] = arrays
        if len(waiting) == len(peers):
            run = xla.run_partitions if sharded else xla.run_replicas
            results = run(self.modules[name], [waiting.pop(peer) for peer in peers])
            self._finished.update(zip(peers, results, strict=True))
        yield True
        while node.name not in self._finished:
            yield False
        return self._finished.pop(node.name)
