"""Bridged TPU graphs compute what their originals do, with host and device running together."""

import collections
import contextlib
import pathlib
import random
import tempfile

import numpy as np
import pytest
import tensorflow as tf
from harness import Refusal, assert_close, normal, trestle
from tensorflow.compiler.tf2xla.python import xla as xla_ops
from tensorflow.python.compiler.xla.experimental import xla_sharding
from tensorflow.python.framework import op_def_registry
from tensorflow.python.tpu import device_assignment, topology
from tpu_simulator import Simulator

v1, raw = tf.compat.v1, tf.raw_ops
host = v1.tpu.outside_compilation


def device(kind, index=0):
    return f"/job:worker/replica:0/task:0/device:{kind}:{index}"


def after(*ops):
    return tf.control_dependencies(ops)


def log(value):
    return raw.PrintV2(input=tf.strings.as_string(tf.reduce_sum(value), precision=2))


def repeat(times, step, x):
    return tf.while_loop(lambda i, _: i < times, lambda i, y: (i + 1, step(i, y)), (0, x))[1]


class Model:
    """A graph under construction, with the values of its feeds and variables."""

    def __init__(self):
        self.feeds, self.variables, self.tpus = {}, {}, 1

    def feed(self, value=None, shape=None):
        value = normal(2, 4) if value is None else np.asarray(value)
        name = f"feed{len(self.feeds)}"
        self.feeds[name] = value
        return v1.placeholder(value.dtype, shape or value.shape, name)

    def variable(self, value=None, on="", shape=None):
        value = normal(2, 4) if value is None else value
        name = f"variable{len(self.variables)}"
        self.variables[name] = value
        with tf.device(on):
            return raw.VarHandleOp(dtype=value.dtype, shape=shape or value.shape, shared_name=name)

    def replicate(self, step, *rows, cores=1):
        """The results of each replica in turn."""
        self.tpus = len(rows) * cores
        places = np.array([[[x, 0, 0, 0] for x in range(self.tpus)]])
        mesh = topology.Topology(mesh_shape=[self.tpus, 1, 1, 1], device_coordinates=places)
        assignment = device_assignment.DeviceAssignment(mesh, places.reshape(len(rows), cores, 4))
        return tf.nest.flatten(v1.tpu.replicate(step, list(rows), device_assignment=assignment))

    def rewrite(self, step, *inputs):
        return self.replicate(step, list(inputs))


class Bridged:
    """The graph that `describe` builds, before and after `trestle bridge`."""

    def __init__(self, describe, soft=False, hlo=True):
        self.model = Model()
        tf.config.set_soft_device_placement(soft)
        try:
            with tf.Graph().as_default() as graph:
                self.fetches = [
                    tf.identity(each).name for each in tf.nest.flatten(describe(self.model))
                ]
        finally:
            tf.config.set_soft_device_placement(True)
        self.original = graph.as_graph_def()
        devices = [device("CPU"), device("TPU_SYSTEM")]
        devices += [device("TPU", index) for index in range(self.model.tpus)]
        with tempfile.TemporaryDirectory() as scratch:
            given, out = pathlib.Path(scratch, "in.pb"), pathlib.Path(scratch, "out.pb")
            given.write_bytes(self.original.SerializeToString())
            flags = [f"--fetch={fetch}" for fetch in self.fetches] + [f"--hlo-dir={scratch}"] * hlo
            run = trestle("bridge", given, "--devices", ",".join(devices), *flags, "-o", out)
            self.summary = run.stderr
            self.graph_def = v1.GraphDef.FromString(out.read_bytes())
            self.modules = {
                path.name.removesuffix(".hlo.pb"): path.read_bytes()
                for path in pathlib.Path(scratch).glob("*.hlo.pb")
            }
        with tf.Graph().as_default():
            tf.import_graph_def(self.graph_def)

    def nodes(self, op):
        bodies = [self.graph_def.node, *(f.node_def for f in self.graph_def.library.function)]
        return [node for body in bodies for node in body if node.op == op]

    def transfers(self):
        """How many values go to the host, and how many come back."""
        nodes = self.nodes("XlaHostCompute")
        return tuple(
            sum(len(n.attr[key].list.type) for n in nodes) for key in ("Tinputs", "Toutputs")
        )

    def outcome(self, graph_def, steps=1, **options):
        simulator = Simulator(graph_def, self.model.variables, **options)
        results = [simulator.run(self.fetches, self.model.feeds) for _ in range(steps)][-1]
        return results + [v.numpy() for v in simulator.variables.values()], simulator.log

    def expect(self, values, log=(), steps=1):
        """The fetches and the final variables, under several orders of execution."""
        for seed in range(3):
            on_xla = seed == 0 or self.model.tpus > 1
            got, printed = self.outcome(
                self.graph_def, steps, seed=seed, modules=self.modules if on_xla else {}
            )
            texts = [i for i, value in enumerate(values) if np.asarray(value).dtype.kind in "OS"]
            assert all(np.array_equal(got[i], values[i]) for i in texts)
            assert_close(
                *([v for i, v in enumerate(side) if i not in texts] for side in (got, values)), 1e-4
            )
            assert printed == list(log)
        return self

    def like_original(self, steps=1):
        return self.expect(*self.outcome(self.original, steps), steps)


def read(handle, dtype=tf.float32):
    return raw.ReadVariableOp(resource=handle, dtype=dtype)


# ---- Outside compilation. Each case gives its results, then the transfers that it needs.


def value_used_twice(m):
    def step(x):
        y = tf.tanh(x)
        p, q = host(tf.sin, y), host(tf.cos, y)
        return p * 2 + host(lambda: p * q) * p

    return m.rewrite(step, m.feed()), (1, 2)


def arguments_and_constants_do_not_cross(m):
    def step(x):
        scale, y = tf.constant(normal(4)), tf.tanh(x)
        return tf.reshape(
            host(lambda: y * x * scale) + scale, host(lambda: tf.reverse(raw.Shape(input=y), [0]))
        )

    return m.rewrite(step, m.feed()), (1, 1)


def head_and_tail(m):
    def step(x):
        with after(host(log, x)):
            y = tf.tanh(host(tf.sin, x))
        with after(y):
            return (
                host(tf.cos, y),
                host(tf.strings.as_string, tf.cast(y * 9, tf.int32)),
                host(log, y),
            )

    return m.rewrite(step, m.feed()), (0, 0)


def group_that_leaves_and_returns(m):
    def step(x):
        y = host(tf.sin, tf.tanh(x))
        z = host(tf.cos, tf.exp(y))
        z.op._set_attr("_xla_outside_compilation", y.op.node_def.attr["_xla_outside_compilation"])
        return -z

    return m.rewrite(step, m.feed()), (2, 2)


def host_result_of_a_middle_group(m):
    def step(x):
        y = host(tf.sin, tf.tanh(x))
        return host(lambda: tf.boolean_mask(y, y > 0)), y * 2

    return m.rewrite(step, m.feed()), (1, 1)


def case_with_host_branches(m):
    def step(x, n):
        y = tf.tanh(x)
        branches = [lambda: -y, lambda: host(tf.sin, y * 2) + x, lambda: tf.exp(host(tf.cos, y))]
        return [tf.switch_case(n + k, branches) * 2 for k in (0, 5)]

    return m.rewrite(step, m.feed(), m.feed(np.int32(1))), (5, 4)


def known_branch(m):
    def step(x):
        chosen = raw.Size(input=x) > 1
        return -tf.cond(chosen, lambda: host(tf.sin, x * 2) + 1, lambda: host(tf.cos, x * 3) + 1)

    return m.rewrite(step, m.feed()), (1, 1)


def string_through_a_loop(m):
    def step(x, n):
        def body(i, text, y):
            longer = host(lambda: tf.strings.join([text, tf.strings.as_string(tf.argmax(y[0]))]))
            return i + 1, longer, tf.tanh(y * 3)

        _, text, y = tf.while_loop(lambda i, *_: i < n, body, (0, tf.constant("at "), x))
        return text, y * tf.cast(host(tf.strings.length, text), tf.float32)

    return m.rewrite(step, m.feed(), m.feed(np.int32(3))), (2, 1)


def growing_value_through_a_loop(m):
    def step(x, n):
        def body(i, kept, y):
            return i + 1, host(lambda: tf.concat([kept, tf.boolean_mask(y, y > 0)], 0)), -tf.tanh(y)

        shapes = tf.TensorShape([]), tf.TensorShape([None]), x.shape
        _, kept, y = tf.while_loop(lambda i, *_: i < n, body, (0, tf.zeros([1]), x), shapes)
        return y * tf.reduce_sum(kept)

    return m.rewrite(step, m.feed(), m.feed(np.int32(3))), (2, 1)


def host_value_through_a_branch(m):
    def step(x, n):
        y = tf.tanh(x)
        z = tf.cond(n > 0, lambda: host(tf.sin, y), lambda: host(tf.cos, y))
        return -host(tf.exp, z)

    return m.rewrite(step, m.feed(), m.feed(np.int32(0))), (2, 1)


def list_on_the_host(m):
    def step(x):
        rows = raw.TensorListFromTensor(tensor=tf.tanh(x), element_shape=[4])
        first = host(
            lambda: raw.TensorListGetItem(
                input_handle=rows, index=0, element_shape=[4], element_dtype=tf.float32
            )
        )
        last = raw.TensorListGetItem(
            input_handle=rows, index=1, element_shape=[4], element_dtype=tf.float32
        )
        return first * last

    return m.rewrite(step, m.feed()), (1, 2)


def variable_on_both_sides(m):
    shared, own = m.variable(on=device("TPU")), m.variable()

    def step(x):
        with after(raw.AssignAddVariableOp(resource=shared, value=x)):
            y = host(lambda: tf.sin(read(shared)))
        with after(host(lambda: raw.AssignSubVariableOp(resource=own, value=y))):
            return -host(lambda: read(own))

    return m.rewrite(step, m.feed()), (1, 1)


def gradient_of_a_host_op(m):
    def step(x):
        y = tf.reduce_sum(tf.square(host(tf.sin, tf.tanh(x))))
        return y, tf.gradients(y, x)[0]

    return m.rewrite(step, m.feed()), (2, 2)


def cluster_in_a_host_loop(m):
    total = m.variable()

    def step(x):
        with after(raw.AssignAddVariableOp(resource=total, value=host(tf.sin, x * read(total)))):
            return read(total) - x

    return repeat(m.feed(np.int32(3)), lambda _, y: m.rewrite(step, y)[0], m.feed()), (1, 1)


@pytest.mark.parametrize(
    "case",
    [
        value_used_twice,
        arguments_and_constants_do_not_cross,
        head_and_tail,
        group_that_leaves_and_returns,
        host_result_of_a_middle_group,
        case_with_host_branches,
        known_branch,
        string_through_a_loop,
        growing_value_through_a_loop,
        host_value_through_a_branch,
        list_on_the_host,
        variable_on_both_sides,
        gradient_of_a_host_op,
        cluster_in_a_host_loop,
    ],
)
def test_outside_compilation(case):
    expected = []

    def describe(m):
        results, transfers = case(m)
        expected.append(transfers)
        return results

    bridged = Bridged(describe).like_original(steps=2)
    assert bridged.modules
    assert [bridged.transfers()] == expected


def random_program(m, seed):
    """Arithmetic, variables, logs and control flow, any of it on the host, in a few groups."""
    draw = random.Random(seed)
    handles = [m.variable(on=draw.choice(["", device("TPU")])) for _ in range(2)]

    def somewhere(function, *arguments):
        if draw.random() < 0.6:
            return function(*arguments)
        mark = v1.AttrValue(s=draw.choice([b"a", b"b", b"c"]))
        with v1.get_default_graph()._attr_scope({"_xla_outside_compilation": mark}):
            return function(*arguments)

    def block(values, depth):
        values, effect = list(values), []
        for _ in range(draw.randint(2, 12 >> depth)):
            a, b, handle = draw.choice(values), draw.choice(values), draw.choice(handles)
            kind = draw.choice("mmmsslrwif" if depth < 2 else "mmslrw")
            with after(*effect) if kind in "lrwif" else contextlib.nullcontext():
                if kind == "m":
                    new = somewhere(lambda: tf.tanh(a * 2 - b))
                elif kind == "s":
                    new = a + somewhere(lambda: tf.reduce_sum(host_mask(b)))
                elif kind == "l":
                    new = log(a)
                elif kind == "r":
                    new = somewhere(read, handle)
                elif kind == "w":
                    new = somewhere(lambda: raw.AssignAddVariableOp(resource=handle, value=a))
                elif kind == "i":
                    choice = somewhere(lambda: tf.reduce_sum(a) > 0)
                    new = tf.cond(
                        choice, lambda: block([a, b], depth + 1), lambda: block([b], depth + 1)
                    )
                else:
                    times = somewhere(lambda: tf.cast(tf.abs(a[0, 0]) * 2 + 1, tf.int32) % 3)
                    new = repeat(times, lambda _, y: block([y, b], depth + 1), a)
            if isinstance(new, tf.Tensor):
                values.append(tf.ensure_shape(new, [2, 4]))
            if kind in "lrwif":
                # Half of the time, the order runs through a device op.
                with after(new):
                    effect = [new if draw.random() < 0.5 else tf.negative(a)]
        with after(*effect):
            return tf.tanh(tf.add_n(values[-3:]))

    def host_mask(x):
        mark = v1.AttrValue(s=b"mask")
        with v1.get_default_graph()._attr_scope({"_xla_outside_compilation": mark}):
            return tf.gather_nd(x, tf.where(x > 0)) * 0.25

    return m.rewrite(lambda x, y: block([x, y], 0), m.feed(), m.feed())


@pytest.mark.parametrize("seed", range(12))
def test_randomly_marked_graphs(seed):
    Bridged(lambda m: random_program(m, seed), soft=True, hlo=seed < 6).like_original()


def test_a_loop_that_never_runs_keeps_its_channels():
    def step(x):
        return repeat(0, lambda _, y: host(tf.sin, y * 2) + x, -x)

    bridged = Bridged(lambda m: m.rewrite(step, m.feed())).like_original()
    for node in bridged.nodes("XlaHostCompute"):
        assert node.attr["key"].s in bridged.modules["cluster"]


def test_unsupported_ops_are_listed_together():
    def step(x):
        text = tf.strings.as_string(x)
        return tf.strings.to_number(text), repeat(
            3, lambda _, y: raw.MatrixLogarithm(input=y), tf.eye(2, dtype=tf.complex64)
        )

    with pytest.raises(Refusal, match=r"(?s)AsString.*StringToNumber.*MatrixLogarithm.*soft"):
        Bridged(lambda m: m.rewrite(step, m.feed()))


@pytest.mark.parametrize("scale", [1.0, -1.0, 0.0])
def test_checks_still_fire_and_protect_variables(scale):
    def describe(m):
        total = m.variable(np.float32([1, 2]), on=device("TPU"))

        def step(x):
            static = tf.debugging.Assert(raw.Size(input=x) > 1, ["never"])
            with after(static, tf.debugging.assert_non_negative(x * 2, message="negative")):
                y = tf.debugging.check_numerics(1 / x, "infinite")
            with after(raw.AssignAddVariableOp(resource=total, value=y)):
                return -y

        return m.rewrite(step, m.feed(np.float32([scale, 2])))

    bridged = Bridged(describe)
    assert bridged.transfers()[1] == 0
    if scale > 0:
        bridged.like_original()
        return
    for seed in range(3):
        simulator = Simulator(bridged.graph_def, bridged.model.variables, seed=seed)
        with pytest.raises(
            tf.errors.InvalidArgumentError, match="negative" if scale else "infinite"
        ):
            simulator.run(bridged.fetches, bridged.model.feeds)
        assert simulator.variables["variable0"].numpy().tolist() == [1, 2]


# ---- Variables.


def test_every_kind_of_variable_op():
    def describe(m):
        rows, pairs = np.int32([2, 0, 2]), np.int32([[0, 1], [2, 3]])
        operands = collections.defaultdict(lambda: 0.3, lr_power=-0.5)
        steps = [
            lambda x, v: raw.ResourceGather(resource=v(), indices=rows, dtype=tf.float32),
            lambda x, v: raw.ResourceGatherNd(resource=v(), indices=pairs, dtype=tf.float32),
            lambda x, v: raw.VariableShape(input=v()),
            lambda x, v: raw.VarIsInitializedOp(resource=v()),
            lambda x, v: raw.ResourceScatterUpdate(resource=v(), indices=rows[:2], updates=7.0),
            lambda x, v: raw.ResourceStridedSliceAssign(
                ref=v(), begin=[1], end=[3], strides=[1], value=x[:2]
            ),
        ]
        for kind in ("Add", "Sub", "Mul", "Div", "Min", "Max"):
            op = getattr(raw, f"ResourceScatter{kind}")
            steps.append(lambda x, v, op=op: op(resource=v(), indices=rows, updates=x))
        for kind in ("Update", "Add", "Sub", "Min", "Max"):
            op = getattr(raw, f"ResourceScatterNd{kind}")
            steps.append(lambda x, v, op=op: op(ref=v(), indices=pairs, updates=x[0, :2]))

        def optimize(x, v, name):
            known = {"grad": x, "delta": x, "global_step": np.int64(3)}
            inputs = op_def_registry.get(name).input_arg
            return getattr(raw, name)(
                **{
                    a.name: v() if a.type == tf.resource else known.get(a.name, operands[a.name])
                    for a in inputs
                }
            )

        for name in OPTIMIZERS:
            steps.append(lambda x, v, name=name: optimize(x, v, f"ResourceApply{name}"))

        def fresh():
            return m.variable(np.abs(normal(3, 4)) + 1)

        def step(x):
            state = m.variable(np.int64([-5, 7, 11]))
            results = [each(x, fresh) for each in steps]
            results.append(raw.RngReadAndSkip(resource=state, alg=1, delta=np.uint64(3)))
            return sorted(results, key=lambda result: isinstance(result, tf.Operation))

        return m.rewrite(step, m.feed(np.abs(normal(3, 4)) + 0.5))

    bridged = Bridged(describe).like_original()
    assert "on the host" not in bridged.summary


OPTIMIZERS = [
    *("AdaMax", "Adadelta", "Adagrad", "AdagradDA", "AdagradV2", "Adam", "AddSign"),
    *("CenteredRMSProp", "Ftrl", "FtrlV2", "GradientDescent", "KerasMomentum", "Momentum"),
    *("PowerSign", "ProximalAdagrad", "ProximalGradientDescent", "RMSProp"),
]


def test_variables_through_calls_branches_and_aliases():
    def describe(m):
        first, second = m.variable(on=device("TPU")), m.variable()
        alias = raw.VarHandleOp(dtype=tf.float32, shape=[2, 4], shared_name="variable1")

        @tf.function(autograph=False)
        def add(handle, x):
            with after(raw.AssignAddVariableOp(resource=handle, value=x)):
                return read(handle)

        def step(x, n):
            def body(i, y):
                return tf.cond(i % 2 > 0, lambda: add(first, y), lambda: add(second, -y)) * 0.5

            with after(y := repeat(n, body, x)):
                return y + read(alias)

        return m.rewrite(step, m.feed(), m.feed(np.int32(3)))

    bridged = Bridged(describe).like_original(steps=2)
    (execute,) = bridged.nodes("TPUExecuteAndUpdateVariables")
    assert len(execute.attr["device_var_reads_indices"].list.i) == 1


def test_a_variable_that_cannot_be_lifted():
    def describe(m):
        first, second = m.variable(), m.variable()
        return m.rewrite(
            lambda n: -read(tf.cond(n > 0, lambda: first, lambda: second)), m.feed(np.int32(1))
        )

    with pytest.raises(Refusal, match="chooses at run time"):
        Bridged(describe)


# ---- Arguments.


def test_shapes_known_only_at_run_time():
    def describe(m):
        weights = m.variable(normal(5, 4), on=device("TPU"), shape=[None, 4])

        def step(x):
            y = host(lambda: tf.sin(tf.tanh(x)) + x) * host(tf.cos, -x)
            return y * host(lambda: tf.reduce_sum(tf.boolean_mask(y, y > 0))) + read(weights)[:1]

        return m.rewrite(step, m.feed(normal(3, 4), shape=[None, 4]))

    bridged = Bridged(describe).like_original()
    assert not bridged.modules
    assert "completed at run time" in bridged.summary
    assert bridged.nodes("TPUCompile")[0].attr["NumDynamicShapes"].i == 3
    assert len(bridged.nodes("VariableShape")) == 1
    functions = [n.attr["shape_inference_graph"].func.name for n in bridged.nodes("XlaHostCompute")]
    (body,) = (
        f.node_def for f in bridged.graph_def.library.function if f.signature.name in functions
    )
    assert sorted(node.op for node in body) == [
        "Cos",
        "Placeholder",
        "_XlaRecvAtHost",
        "_XlaSendFromHost",
    ]


@pytest.mark.parametrize("known", [True, False])
def test_guaranteed_constants(known):
    def describe(m):
        axis = tf.guarantee_const(tf.constant(1) if known else m.feed(np.int32(1)))
        return m.rewrite(lambda x: tf.cumsum(x, axis), m.feed())

    bridged = Bridged(describe).like_original()
    assert list(bridged.nodes("TPUCompile")[0].attr["Tguaranteed_constants"].list.type) == [
        tf.int32
    ]
    assert list(bridged.nodes("TPUExecute")[0].attr["Targs"].list.type) == [tf.float32]
    assert bool(bridged.modules) == known


def test_shapes_from_outside_become_constants():
    def describe(m):
        x = m.feed()
        sizes = tf.reverse(raw.Shape(input=x), [0])
        return m.rewrite(lambda y, axis: tf.cumsum(tf.reshape(y, sizes), axis), x, tf.constant(1))

    assert Bridged(describe).like_original().modules


def test_v1_control_flow_inside_a_cluster():
    x = normal(2, 4)

    def step(y, n):
        def body(i, z):
            return tf.cond(i > 0, lambda: host(tf.sin, z * 2) + 1, lambda: -z)

        return repeat(n, body, y)

    v1.disable_control_flow_v2()
    try:
        bridged = Bridged(lambda m: m.rewrite(step, m.feed(x), m.feed(np.int32(3))))
    finally:
        v1.enable_control_flow_v2()
    assert not bridged.nodes("Switch")
    bridged.expect([np.sin(2 * np.sin(-2 * x) + 2) + 1])


# ---- Replicas and cores.


def test_collectives_over_four_replicas():
    x = normal(4, 4, 2)

    def step(y):
        swapped = raw.AllToAll(
            input=y,
            group_assignment=[[0, 1, 2, 3]],
            concat_dimension=1,
            split_dimension=0,
            split_count=4,
        )
        ring = raw.CollectivePermute(input=y, source_target_pairs=[[0, 1], [1, 2], [2, 3], [3, 0]])
        largest = xla_ops.gen_xla_ops.xla_all_reduce(y, [[0, 3], [1, 2]], "Max", "CrossReplica")
        return v1.tpu.cross_replica_sum(y), swapped, ring, largest, xla_ops.replica_id()

    expected = [
        [x.sum(0), x[:, r].reshape(1, 8), x[r - 1], np.maximum(x[r], x[3 - r]), np.int32(r)]
        for r in range(4)
    ]
    Bridged(lambda m: m.replicate(step, *([m.feed(row)] for row in x))).expect(
        tf.nest.flatten(expected)
    )


def test_two_clusters_with_collectives_do_not_interleave():
    def describe(m):
        return [m.replicate(v1.tpu.cross_replica_sum, [m.feed()], [m.feed()]) for _ in range(2)]

    bridged = Bridged(describe, hlo=False)
    starts = [node for node in bridged.graph_def.node if node.name.endswith("/start")]
    assert "^cluster" in starts[1].input


def test_head_and_tail_of_each_replica():
    x = normal(2, 2, 4)

    def step(y):
        return host(tf.cos, v1.tpu.cross_replica_sum(host(tf.sin, y)) + y)

    bridged = Bridged(lambda m: m.replicate(step, *([m.feed(row)] for row in x)))
    assert bridged.transfers() == (0, 0)
    bridged.expect(list(np.cos(np.sin(x).sum(0) + x)))


def test_sharded_arguments_results_and_variables():
    x, w, total = normal(6, 4), normal(4, 5), normal(6, 5)

    def describe(m):
        handle = m.variable(total)

        def shard(value, axes):
            return xla_sharding.mesh_split(
                value, np.array([[0, 2], [3, 1]]), axes, use_sharding_op=True
            )

        def step(a, b):
            y = tf.tanh(shard(a, [0, 1]) @ shard(b, [-1, 1]))
            with after(
                raw.AssignVariableOp(resource=handle, value=shard(read(handle), [1, -1]) + y)
            ):
                return shard(y, [0, 1]), tf.reduce_sum(y)

        return m.replicate(step, [m.feed(x), m.feed(w)], cores=4)

    bridged = Bridged(describe)
    assert len(bridged.nodes("TPUExecute")) == 4
    assert bridged.nodes("Pad") and bridged.nodes("Slice")
    y = np.tanh(x @ w)
    bridged.expect([y, y.sum(), total + y])


def test_partitioned_inputs_and_outputs():
    x, w = normal(2, 3, 4), normal(2, 3, 4)

    def describe(m):
        pieces = [m.variable(piece, on=device("TPU", core)) for core, piece in enumerate(w)]
        handle = raw.TPUPartitionedInputV2(inputs=pieces, partition_dims=[2, 1])
        whole = raw.TPUPartitionedInput(inputs=list(map(m.feed, x)), partition_dim=0)

        def step(y):
            with after(raw.AssignAddVariableOp(resource=handle, value=y)):
                return tf.reverse(read(handle), [0])

        (result,) = m.replicate(step, [whole], cores=2)
        return raw.TPUPartitionedOutputV2(inputs=result, num_splits=2, partition_dims=[2, 1])

    bridged = Bridged(describe)
    assert len(bridged.nodes("TPUExecuteAndUpdateVariables")) == 2
    assert not bridged.nodes("Split") + bridged.nodes("ConcatV2")
    bridged.expect([*(x + w)[::-1, ::-1], *(x + w)])
