"""The command's conduct: its files, its streams, and its hints."""

import os
import pty
import re
import subprocess

import pytest
from harness import Refusal, trestle
from harness.command import EXECUTABLE, ROOT

EXAMPLE = ROOT / "examples/outside.pbtxt"
HIDDEN = ["--fetch=hidden", "--feed=input=8,2"]


def test_draw_through_graphviz(tmp_path):
    trestle("draw", EXAMPLE, "-o", tmp_path / "graph.svg")
    assert "host group 0</text>" in (tmp_path / "graph.svg").read_text()


def test_a_cluster_name_stays_inside_the_hlo_folder(tmp_path):
    graph = tmp_path / "graph.pbtxt"
    graph.write_text(EXAMPLE.read_text().replace('"step"', '"../step"'))
    devices = "/device:CPU:0,/device:TPU_SYSTEM:0,/device:TPU:0"
    trestle("bridge", graph, "--devices", devices, "-o", os.devnull, "--hlo-dir", tmp_path / "hlo")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["graph.pbtxt", "hlo"]
    assert sorted(file.suffix for file in (tmp_path / "hlo").iterdir()) == [".json", ".pb"]


def test_a_drawn_cluster_is_joined_to_the_node_that_runs_it(tmp_path):
    devices = "/device:CPU:0,/device:TPU_SYSTEM:0,/device:TPU:0"
    trestle("bridge", EXAMPLE, "--devices", devices, "-o", tmp_path / "bridged.pb")
    dot = trestle("draw", tmp_path / "bridged.pb").stdout
    shape = {name: shape for shape, name in re.findall(r'(n\d+) \[label="(.*?)\\n', dot)}
    assert f"{shape['step/execute']} -> {shape['input_0_arg']}\n" in dot
    assert f"{shape['sum_0_result']} -> {shape['step/execute']}\n" in dot


@pytest.mark.parametrize(
    "words",
    [
        ["compile", *HIDDEN, "-o", "graph"],
        ["compile", *HIDDEN, "-o", "out", "--manifest", "./graph"],
        ["compile", *HIDDEN, "-o", "out", "--manifest", "./out"],
        ["draw", "-o", "graph"],
    ],
)
def test_an_output_takes_no_other_file_s_place(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "graph").write_bytes(EXAMPLE.read_bytes())
    with pytest.raises(Refusal, match="would overwrite"):
        trestle(*words, tmp_path / "graph")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [EXAMPLE.read_bytes()]


@pytest.mark.parametrize("words", [["compile", *HIDDEN], ["opt"], ["draw"]])
@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1"])
def test_standard_output_is_appended_to(words, name, tmp_path, monkeypatch):
    trestle(*words, EXAMPLE, "-o", tmp_path / "expected")
    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    (folder / "log").write_bytes(b"before")
    with open("log", "ab") as log:
        subprocess.run([EXECUTABLE, *words, EXAMPLE, "-o", name], stdout=log, check=True)
    expected = b"before" + (tmp_path / "expected").read_bytes()
    assert [file.read_bytes() for file in folder.iterdir()] == [expected]


@pytest.mark.parametrize("words", [["draw", EXAMPLE], ["check", EXAMPLE, *HIDDEN], ["ops"]])
def test_a_full_standard_output_is_a_failure(words):
    with open("/dev/full", "w") as full:
        run = subprocess.run([EXECUTABLE, *words], stdout=full, stderr=subprocess.PIPE, text=True)
    assert run.returncode == 1 and "error[file]" in run.stderr


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["compil", EXAMPLE], "did you mean compile"),
        (["check", EXAMPLE, "--fech", "hidden"], "did you mean --fetch"),
        (["check", EXAMPLE, "--config", EXAMPLE], "outside.pbtxt: "),
    ],
)
def test_a_mistake_gets_a_hint(words, hint):
    with pytest.raises(Refusal, match=hint):
        trestle(*words)


def test_a_slow_run_shows_progress_on_a_terminal():
    screen, terminal = pty.openpty()
    command = [EXECUTABLE, "show", "/dev/stdin"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=terminal) as process:
        assert b"Reading /dev/stdin... 0.5 s" in os.read(screen, 100)
        assert b"MatMul" in process.communicate(EXAMPLE.read_bytes())[0]
