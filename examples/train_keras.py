"""Trains two small Keras models on made-up data, and prints each one's losses and step times.

    python examples/train_keras.py --plugin build/libtrestle_tensorflow.so

The one line that concerns Trestle is the call of tf.load_library.
"""

import argparse
import json
import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

BATCH, CLASSES = 32, 10


def cnn(count: int) -> tuple[keras.Model, Any, Any]:
    model = keras.Sequential(
        [
            keras.Input((16, 16, 3)),
            layers.Conv2D(8, 3, use_bias=False),
            layers.BatchNormalization(),
            layers.ReLU(),
            layers.MaxPooling2D(),
            layers.Conv2D(16, 3, activation="relu"),
            layers.Flatten(),
            layers.Dense(CLASSES),
        ]
    )
    random = np.random.default_rng(0)
    labels = random.integers(CLASSES, size=count)
    images = random.normal(size=(CLASSES, 16, 16, 3))[labels] + random.normal(
        size=(count, 16, 16, 3)
    )
    return model, images.astype("float32"), labels


def transformer(count: int) -> tuple[keras.Model, Any, Any]:
    tokens = keras.Input((16,), dtype="int32")
    x = layers.Embedding(CLASSES, 32)(tokens)
    for _ in range(2):
        y = layers.LayerNormalization()(x)
        x += layers.MultiHeadAttention(4, 8)(y, y, use_causal_mask=True)
        y = layers.Dense(64, activation="gelu")(layers.LayerNormalization()(x))
        x += layers.Dropout(0.1)(layers.Dense(32)(y))
    text = (np.random.default_rng(0).integers(CLASSES, size=(count, 1)) + np.arange(17)) % CLASSES
    return keras.Model(tokens, layers.Dense(CLASSES)(x)), text[:, :-1].astype("int32"), text[:, 1:]


MODELS = {"cnn": cnn, "transformer": transformer}


def train(name: str, steps: int, jit_compile: bool) -> dict[str, list[float]]:
    keras.utils.set_random_seed(0)
    model, inputs, labels = MODELS[name](BATCH * steps - 5)  # The last batch is a short one.
    model.compile(
        keras.optimizers.Adam(2e-3),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        jit_compile=jit_compile,
    )
    losses: list[float] = []
    starts: list[float] = []
    seconds: list[float] = []

    def note(_step: int, logs: dict[str, float]) -> None:
        losses.append(float(logs["loss"]))
        seconds.append(time.perf_counter() - starts[-1])

    watch = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda *_, **__: starts.append(time.perf_counter()),
        on_train_batch_end=note,
    )
    model.fit(inputs, labels, BATCH, shuffle=False, verbose=0, callbacks=[watch])
    return {"losses": losses, "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains two small Keras models.")
    parser.add_argument("--plugin", help="the path of libtrestle_tensorflow.so")
    parser.add_argument("--jit-compile", action="store_true", help="have Keras ask for XLA")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--json", action="store_true", help="print every step, as JSON")
    args = parser.parse_args()

    if args.plugin:
        tf.load_library(args.plugin)

    runs = {name: train(name, args.steps, args.jit_compile) for name in args.models}
    if args.json:
        print(json.dumps(runs))
        return
    for name, run in runs.items():
        losses, seconds = run["losses"], run["seconds"]
        print(
            f"{name}: mean loss {losses[0]:.4f} -> {losses[-1]:.4f};"
            f" first step {seconds[0]:.2f} s, then {1e3 * np.median(seconds[1:]):.1f} ms each"
        )


if __name__ == "__main__":
    main()
