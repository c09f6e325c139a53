"""Variables, optimizers, TensorLists, TensorArrays and stacks."""

import itertools

import numpy as np
import tensorflow as tf
from harness import Fn, Op, Var, ints, normal, table, uniform
from tensorflow.python.eager import context
from tensorflow.python.framework import op_def_registry

raw = tf.raw_ops
F32 = {"element_dtype": tf.float32}


def optimizer_steps(name):
    """One row for each setting of the op's flags."""
    signature = op_def_registry.get(f"ResourceApply{name}")
    flags = [
        attr.name for attr in signature.attr if attr.type == "bool" and attr.name != "use_locking"
    ]

    def draw(arg):
        if arg.type == tf.resource.as_datatype_enum:
            positive = arg.name not in ("var", "m", "mg", "linear", "gradient_accumulator")
            return Var(uniform(2, 3, low=1, high=2) if positive else normal(2, 3, scale=0.3))
        special = {"global_step": np.int64(2), "lr_power": np.float32(-0.3)}
        if arg.name in ("grad", "delta"):
            return uniform(2, 3, low=-1)
        return special.get(arg.name, uniform(low=0.2, high=0.8))

    for setting in itertools.product((False, True), repeat=len(flags)):
        yield Op(
            signature.name,
            *map(draw, signature.input_arg),
            **dict(zip(flags, setting, strict=True)),
        )


OPTIMIZERS = """
    GradientDescent Momentum KerasMomentum Adagrad AdagradV2 AdagradDA Adadelta Adam AdaMax
    AdamWithAmsgrad RMSProp CenteredRMSProp Ftrl FtrlV2 ProximalGradientDescent ProximalAdagrad
    AddSign PowerSign
"""

test_variables = table(
    [
        Op("ReadVariableOp", Var(normal(2), read_only=True), dtype=tf.float32),
        *(Op(f"Assign{kind}VariableOp", Var(ints(3)), ints(3)) for kind in ("", "Add", "Sub")),
        Op("AssignAddVariableOp", Var(normal(2)), normal(3), refused="must be equal"),
        *(
            Op(op, Var(normal(2, 3)))
            for op in ("VariableShape", "VarIsInitializedOp", "DisableCopyOnRead")
        ),
        *(row for name in OPTIMIZERS.split() for row in optimizer_steps(name)),
    ]
)


def is_set_after(assign):
    """Whether a fresh variable is set, once `assign` has had the chance to set it."""

    def function(flag):
        handle = raw.VarHandleOp(shape=[], shared_name=context.anonymous_name(), dtype=tf.float32)
        assign(flag, lambda: raw.AssignVariableOp(resource=handle, value=0.0))
        return raw.VarIsInitializedOp(resource=handle)

    return tf.function(function, autograph=False)


def on_one_branch(flag, assign):
    tf.cond(flag, lambda: (assign(), 0)[1], lambda: 1)


def in_a_loop(flag, assign):
    tf.while_loop(lambda go: go, lambda _: [(assign(), False)[1]], [flag])


test_whether_a_variable_is_set = table(
    [
        Fn(is_set_after(assign), np.bool_(False), **options)
        for assign, options in [
            (lambda *_: None, {}),
            (lambda *given: (on_one_branch(*given), given[1]()), {}),
            (on_one_branch, {"refused": "only running could tell"}),
            (in_a_loop, {"refused": "only running could tell"}),
        ]
    ]
)


def from_rows(rows):
    return raw.TensorListFromTensor(tensor=rows, element_shape=rows.shape[1:])


def stack(items, element=-1):
    return raw.TensorListStack(input_handle=items, element_shape=element, **F32)


def pop(items, dtype=tf.float32):
    return raw.TensorListPopBack(input_handle=items, element_shape=-1, element_dtype=dtype)


def push(items, item):
    return raw.TensorListPushBack(input_handle=items, tensor=item)


def empty(most=-1, dtype=tf.float32):
    return raw.EmptyTensorList(element_shape=-1, max_num_elements=most, element_dtype=dtype)


def repeat(times, step, state):
    return tf.while_loop(lambda i, _: i < times, lambda i, x: (i + 1, step(i, x)), (0, state))[1]


def reads(rows, index):
    items = {"input_handle": from_rows(rows)}
    return [
        raw.TensorListGetItem(**items, index=index, element_shape=-1, **F32),
        raw.TensorListGather(**items, indices=[index, 0], element_shape=-1, **F32),
        raw.TensorListLength(**items),
        raw.TensorListElementShape(**items, shape_type=tf.int64),
        *raw.TensorListConcat(**items, element_shape=[2, 2], **F32),
        *raw.TensorListConcatV2(
            **items, element_shape=[2, 2], leading_dims=tf.zeros([0], tf.int64), **F32
        ),
    ]


def writes(rows, index):
    reserved = raw.TensorListReserve(element_shape=-1, num_elements=4, **F32)
    scatter = {"tensor": rows, "indices": [4, 0, 2]}
    lists = [
        raw.TensorListSetItem(input_handle=reserved, index=index, item=rows[0]),
        raw.TensorListSplit(tensor=rows, element_shape=[1, 2], lengths=[1, 1, 1]),
        raw.TensorListScatter(**scatter, element_shape=[2]),
        raw.TensorListScatterV2(**scatter, element_shape=[2], num_elements=6),
        raw.TensorListScatterIntoExistingList(
            input_handle=from_rows(-rows), tensor=rows, indices=[3, 0, 2]
        ),
        raw.TensorListResize(input_handle=pop(from_rows(rows))[0], size=4),
        push(from_rows(rows), rows[1]),
        raw.TensorListSetItem(
            input_handle=pop(pop(from_rows(rows))[0])[0],
            index=2,
            item=rows[0],
            resize_if_index_out_of_bounds=True,
        ),
        tf.add_n([from_rows(rows), from_rows(rows * rows), raw.ZerosLike(x=from_rows(rows))]),
    ]
    return [stack(items) for items in lists]


def pushes_without_a_bound(x):
    def step(i, items):
        return push(push(items, x * tf.cast(i, tf.float32)), x)

    return stack(repeat(3, step, push(empty(), -x)))


def pushes_a_known_number_at_most(x, n):
    items = repeat(n, lambda i, items: push(items, x + tf.cast(i, tf.float32)), empty(5))
    return tf.reduce_mean(stack(items), 0)


def pushes_constants(p):
    def step(_, items):
        return tf.cond(p, lambda: push(items, 7), lambda: push(push(items, 7), 8))

    rest, last = pop(repeat(2, step, push(empty(9, tf.int32), 7)), tf.int32)
    return last, pop(rest, tf.int32)[1]


def pushes_more_on_later_trips(x):
    def step(_, lists):
        log, items = lists
        items = push(items, x)
        is_late = raw.TensorListLength(input_handle=log) > 1
        return push(log, x), tf.cond(is_late, lambda: push(items, -x), lambda: items)

    rest, last = pop(repeat(3, step, (push(empty(), x), empty()))[1])
    return last, pop(rest)[1]


def pushes_after_a_resize(x):
    return stack(push(raw.TensorListResize(input_handle=push(empty(4), x), size=2), -x))


def replaces_a_list(rows, n):
    items = repeat(n, lambda i, _: from_rows(rows * tf.cast(i, tf.float32)), empty())
    return pop(items)[1]


def optional_sizes(p, x):
    held = tf.cond(p, lambda: raw.OptionalFromValue(components=[[3, 2]]), raw.OptionalNone)
    (sizes,) = raw.OptionalGetValue(optional=held, output_types=[tf.int32], output_shapes=[[2]])
    return tf.reshape(x, sizes)


def lists_of_lists(rows):
    def step(i, outer):
        return push(outer, from_rows(rows * tf.cast(i + 1, tf.float32)))

    rest, last = pop(repeat(3, step, empty(dtype=tf.variant)), tf.variant)
    return stack(last), stack(pop(rest, tf.variant)[1])


def recurrent_gradient(rows):
    states = tf.scan(lambda state, row: tf.tanh(state * row + 1), rows)
    return states, *tf.gradients(states, rows)


def growing_array(x):
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    return repeat(3, lambda i, items: items.write(i, x * tf.cast(i, tf.float32)), array).stack()


def optionals(p, x):
    held = tf.cond(p, lambda: raw.OptionalFromValue(components=[x]), raw.OptionalNone)
    value = raw.OptionalGetValue(optional=held, output_types=[x.dtype], output_shapes=[x.shape])
    return raw.OptionalHasValue(optional=held), *value


def tensor_array(rows, index):
    handle, flow = raw.TensorArrayV3(size=3, dtype=tf.float32, clear_after_read=False)
    flow = raw.TensorArrayScatterV3(handle=handle, indices=[2, 0, 1], value=rows, flow_in=flow)
    full = {"handle": handle, "flow_in": flow}
    gradient, flow = raw.TensorArrayGradV3(**full, source="g")
    for row in (rows[0], rows[1]):
        flow = raw.TensorArrayWriteV3(handle=gradient, index=index, value=row, flow_in=flow)
    results = [
        raw.TensorArrayReadV3(handle=gradient, index=index, flow_in=flow, dtype=tf.float32),
        raw.TensorArrayGatherV3(**full, indices=[index, 0], dtype=tf.float32),
        raw.TensorArraySizeV3(**full),
    ]
    with (
        tf.control_dependencies(results),
        tf.control_dependencies([raw.TensorArrayCloseV3(handle=handle)]),
    ):
        return [tf.identity(result) for result in results]


def split_array(rows):
    handle, flow = raw.TensorArrayV3(size=2, dtype=tf.float32)
    flow = raw.TensorArraySplitV3(handle=handle, value=rows, lengths=[2, 2], flow_in=flow)
    return list(raw.TensorArrayConcatV3(handle=handle, flow_in=flow, dtype=tf.float32))


def stack_resource(x):
    handle, results = raw.StackV2(max_size=-1, elem_type=tf.float32), []
    for item in (x, -x, None, x * x, None, None):
        with tf.control_dependencies(results[-1:]):
            if item is None:
                results.append(raw.StackPopV2(handle=handle, elem_type=tf.float32))
            else:
                results.append(raw.StackPushV2(handle=handle, elem=item))
    with (
        tf.control_dependencies(results),
        tf.control_dependencies([raw.StackCloseV2(handle=handle)]),
    ):
        return [tf.identity(result) for result in results]


test_containers = table(
    [
        Fn(reads, normal(3, 2, 2), np.int32(1)),
        Fn(writes, normal(3, 2), np.int32(2)),
        Fn(pushes_without_a_bound, normal(2)),
        Fn(pushes_a_known_number_at_most, normal(2), np.int32(3)),
        *(Fn(pushes_constants, p) for p in (np.True_, np.False_)),
        Fn(pushes_more_on_later_trips, normal(2)),
        Fn(pushes_after_a_resize, normal(2)),
        Fn(replaces_a_list, normal(3, 2), np.int32(3)),
        Fn(optional_sizes, np.True_, normal(2, 3)),
        Fn(lists_of_lists, normal(3, 2)),
        Fn(recurrent_gradient, normal(4, 2)),
        Fn(growing_array, normal(2)),
        Fn(optionals, np.True_, normal(2)),
        Fn(tensor_array, normal(3, 2), np.int32(1)),
        Fn(split_array, normal(4, 2)),
        Fn(stack_resource, normal(2)),
        Fn(
            lambda n, x: stack(repeat(n, lambda _, items: push(items, x), empty())),
            np.int32(2),
            normal(2),
            refused="number of trips is not known",
        ),
    ]
)
