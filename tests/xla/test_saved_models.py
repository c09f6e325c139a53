"""Models as TensorFlow saves them, through the command, with the weights fed by the manifest."""

import json
import os
import resource
import signal
import subprocess

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import Refusal, assert_close, normal, trestle, xla
from harness.command import EXECUTABLE


def run_by_manifest(module, checkpoint, **inputs):
    manifest = json.loads(module.with_name(module.name + ".json").read_text())
    weights = tf.train.load_checkpoint(str(checkpoint))
    arguments = [
        weights.get_tensor(each["name"]) if each["kind"] == "variable" else inputs[each["name"]]
        for each in manifest["parameters"]
    ]
    hlo = xla.from_text(module.read_text()) if module.suffix == ".txt" else module.read_bytes()
    names = [each["name"] for each in manifest["results"]]
    return dict(zip(names, xla.run(hlo, arguments), strict=True))


@pytest.mark.parametrize("ending", ["pb", "txt"])
def test_keras_model(keras_model, tmp_path, ending):
    folder, images, expected = keras_model
    module = tmp_path / f"model.hlo.{ending}"
    trestle("compile", folder, "--batch-size", len(images), "-o", module)
    results = run_by_manifest(module, folder / "variables/variables", image=images)
    assert_close(list(results.values()), [expected])


@pytest.fixture(scope="module")
def keras_model(tmp_path_factory):
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((8, 8, 3), name="image"),
            layers.Conv2D(4, 3),
            layers.BatchNormalization(),
            layers.ReLU(),
            layers.MaxPool2D(),
            layers.Reshape((9, 4)),
            layers.GRU(5),
            layers.Dropout(0.5),
            layers.Dense(3, activation="softmax"),
        ]
    )
    model.set_weights([np.abs(normal(*each.shape, scale=0.3)) for each in model.get_weights()])
    folder = tmp_path_factory.mktemp("keras")
    model.export(str(folder), verbose=False)
    images = normal(2, 8, 8, 3)
    return folder, images, model(images).numpy()


def test_an_unknown_size_is_asked_for(keras_model, tmp_path):
    with pytest.raises(Refusal, match=r"(?s)\[\?,8,8,3\].*--batch-size"):
        trestle("compile", keras_model[0], "-o", tmp_path / "model.hlo.pb")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("as_text", [False, True])
def test_session_model_with_reference_variables(tmp_path, as_text):
    v1, x, weights = tf.compat.v1, normal(4, 3), normal(3, 2)
    with tf.Graph().as_default(), v1.Session() as session:
        feed = v1.placeholder(tf.float32, [None, 3])
        variable = v1.Variable(weights, use_resource=False, name="in_the_graph")
        signature = v1.saved_model.predict_signature_def({"x": feed}, {"y": feed @ variable})
        session.run(variable.initializer)
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        saver = v1.train.Saver({"in_the_checkpoint": variable})
        builder.add_meta_graph_and_variables(session, ["train"], saver=saver)
        builder.add_meta_graph(["serve"], {"predict": signature}, saver=saver)
        builder.save(as_text)
    module = tmp_path / "model.hlo.pb"
    trestle("compile", tmp_path / "model", "--feed", "x=4,3", "-o", module)
    results = run_by_manifest(module, tmp_path / "model/variables/variables", x=x)
    assert list(results) == ["y"]
    assert_close([results["y"]], [x @ weights])


def round_trip_through_text(x):
    return tf.strings.to_number(tf.as_string(x))


def test_check_gives_source_lines(tmp_path):
    module = tf.Module()
    module.run = tf.function(round_trip_through_text, input_signature=[tf.TensorSpec([2])])
    options = tf.saved_model.SaveOptions(save_debug_info=True)
    tf.saved_model.save(module, str(tmp_path), module.run, options)
    run = subprocess.run([EXECUTABLE, "check", tmp_path, "--json"], capture_output=True)
    report = json.loads(run.stdout)
    assert (run.returncode, report["compiles"]) == (1, False)
    line = round_trip_through_text.__code__.co_firstlineno + 1
    assert [(each["op"], each["source"]) for each in report["obstacles"]] == [
        (op, f"{__file__}:{line} in round_trip_through_text")
        for op in ("AsString", "StringToNumber")
    ]


def test_a_failed_write_keeps_the_old_file(keras_model, tmp_path):
    def shrink_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    module = tmp_path / "model.hlo.pb"
    module.write_text("old")
    command = [EXECUTABLE, "compile", keras_model[0], "--batch-size=1", "-o", module]
    run = subprocess.run(command, preexec_fn=shrink_the_disk, capture_output=True, text=True)
    assert run.returncode == 1 and "cannot write" in run.stderr
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(module, "old")]


def test_names_from_the_manifest_can_be_given(keras_model, tmp_path):
    def parameters(*flags):
        trestle("compile", keras_model[0], "--batch-size=1", *flags, "-o", tmp_path / "hlo")
        return json.loads((tmp_path / "hlo.json").read_text())["parameters"]

    last = parameters()[-1]
    assert last["name"] != last["node"]
    assert parameters("--read-only", last["name"])[1] == last
    flags = ["--auto-cluster", "--devices=/device:CPU:0", "--fetch=output_0", "-o", os.devnull]
    trestle("bridge", keras_model[0], *flags)


def test_the_prefix_of_a_checkpoint_is_recognized(keras_model):
    with pytest.raises(Refusal, match="the index of a checkpoint"):
        trestle("show", keras_model[0] / "variables/variables")
