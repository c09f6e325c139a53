"""Real XLA, with four CPU devices, in a worker that starts on first use and after a crash."""

import functools
import os
import pathlib
import pickle
import select
import subprocess
import sys
import threading

from .data import plain

_PATIENCE_SECONDS = 300
_lock = threading.Lock()


class XlaError(Exception):
    """XLA rejected the module, crashed on it, or never finished it."""


@functools.cache
def _worker():
    references = os.environ.get("TRESTLE_REFERENCES") or pathlib.Path(sys.prefix).parent
    command = [
        pathlib.Path(references, "jax/bin/python"),
        "-P",
        pathlib.Path(__file__).with_name("xla_worker.py"),
    ]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def stop():
    if _worker.cache_info().currsize:
        _worker().kill()
        _worker().wait()
        _worker.cache_clear()


def _ask(verb, *arguments):
    with _lock:
        worker = _worker()
        try:
            pickle.dump((verb, arguments), worker.stdin)
            worker.stdin.flush()
            if not select.select([worker.stdout], [], [], _PATIENCE_SECONDS)[0]:
                raise TimeoutError(f"no answer in {_PATIENCE_SECONDS} s")
            succeeded, answer = pickle.load(worker.stdout)
        except (EOFError, OSError) as error:
            stop()
            raise XlaError(f"XLA crashed or hung: {error}") from None
    if not succeeded:
        raise XlaError(f"XLA rejects the module: {answer[:2000]}")
    return answer


def run(hlo, arguments):
    """The results of a serialized HloModuleProto. Tuples of both kinds are flattened."""
    return run_replicas(hlo, [arguments])[0]


def run_replicas(hlo, arguments_by_replica):
    """The same for up to four replicas at once: a list of results for each list of arguments."""
    return _ask("run", hlo, [list(map(plain, arguments)) for arguments in arguments_by_replica])


def run_partitions(hlo, arguments_by_core):
    """The same for the cores of one replica, each with its own tiles, after XLA has partitioned."""
    return _ask("run", hlo, [list(map(plain, arguments)) for arguments in arguments_by_core], True)


def to_text(hlo):
    """Loads a serialized module without running it, and prints it as XLA does."""
    return _ask("to_text", hlo)


def from_text(text):
    """Reads HLO text with XLA's parser, and returns the serialized module."""
    return _ask("from_text", text)
