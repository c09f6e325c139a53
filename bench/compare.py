"""Runs the same work through Trestle and TensorFlow, and prints the ratios as Markdown tables.

    scripts/compare [--only REGEX] [--model FOLDER]...

A case is a folder with graph.pb, a tf2xla.Config in config.pbtxt and, to be bridged, the session's
devices in devices.txt. Generated ones, and TensorFlow's times, are kept in BUILD/bench/cases.
"""

import argparse
import functools
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

MEGABYTE = 1e6
PLAIN = ("deep", "reversed", "wide", "calls", "functions", "nested")
MARKED = ("deep", "reversed", "wide", "groups", "clusters")

# job: (what both programs call it, its marks, its layouts)
JOBS = {
    "compile": ("compile", "none", PLAIN),
    "bridge": ("bridge", "tpu", (*PLAIN, "groups", "clusters", "replicas")),
    "round-trip": ("", "none", PLAIN),
    "infer-shapes": ("infer-shapes", "none", PLAIN),
    "outside-edges": ("preprocess-outside,postprocess-outside", "tpu", MARKED),
    "extract": ("encapsulate,extract-outside", "tpu", MARKED),
    "auto-cluster": ("auto-cluster", "none", (*PLAIN, "clusters")),
}


@dataclass(frozen=True)
class Cost:
    seconds: float  # Of the fastest run.
    peak_bytes: float
    first_seconds: float = 0  # Of the first run in a process.


def fastest(costs: Iterable[Cost]) -> Cost:
    return min(costs, key=lambda cost: cost.seconds)


def run_process(command: Sequence[str | Path], output: Path | None = None, runs: int = 3) -> Cost:
    """The fastest of several runs, from start to exit."""
    costs: list[Cost] = []
    quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    while len(costs) < runs or sum(cost.seconds for cost in costs) < 0.3:
        if output:
            output.unlink(missing_ok=True)  # Freeing an old file's pages is no part of the job.
        start = time.perf_counter()
        child = os.posix_spawn(command[0], tuple(command), os.environ, file_actions=quiet)
        _, status, usage = os.wait4(child, 0)
        costs.append(Cost(time.perf_counter() - start, usage.ru_maxrss * 1024))
        if status:
            sys.exit(f"failed: {' '.join(map(str, command))}")
    return fastest(costs)


def read_costs(lines: str) -> dict[str, Cost]:
    rows = map(str.split, lines.splitlines())
    return {name: Cost(*map(float, figures)) for name, *figures in rows}


@dataclass
class Case:
    build: Path
    job: str
    layout: str
    nodes: int = 0
    model: Path | None = None
    text: bool = False

    @property
    def name(self) -> str:
        size = f"/{self.nodes}" if self.nodes else ""
        return f"{self.job}/{self.layout}{size}{'/text' if self.text else ''}"

    @property
    def scratch(self) -> Path:
        return self.build / "bench/cases"

    @property
    def output(self) -> Path:
        return self.scratch / "output.pb"

    @functools.cached_property
    def folder(self) -> Path:
        if self.model:
            return self.model
        marks = JOBS[self.job][1]
        folder = self.scratch / f"{self.layout}-{self.nodes}-{marks}"
        if not (folder / "graph.pb").exists():
            folder.mkdir(exist_ok=True)
            maker = self.build / "bench/make_case"
            subprocess.run([maker, self.layout, str(self.nodes), marks, folder], check=True)
        return folder

    @functools.cached_property
    def graph(self) -> Path:
        binary, text = self.folder / "graph.pb", self.folder / "graph.pbtxt"
        if self.text:
            subprocess.run([self.build / "trestle", "opt", binary, "-o", text], check=True)
        return text if self.text else binary

    def in_process(self, *interfaces: str) -> dict[str, Cost]:
        command = [self.build / "bench/trestle_jobs", JOBS[self.job][0], self.folder, *interfaces]
        return read_costs(subprocess.check_output(list(map(str, command)), text=True))

    def command(self, runs: int = 3) -> Cost:
        flags: list[str | Path] = ["opt", "--passes", JOBS[self.job][0]]
        if self.job in ("compile", "bridge"):
            flags = [self.job, "--config", self.folder / "config.pbtxt"]
        if self.job == "bridge":
            flags += ["--quiet", "--devices", (self.folder / "devices.txt").read_text()]
        command = [self.build / "trestle", *flags, self.graph, "-o", self.output]
        return run_process(command, self.output, runs)

    def floor(self) -> Cost:
        """Of reading the input, and writing as many bytes as the command just has."""
        size = str(self.output.stat().st_size)
        return run_process([self.build / "bench/floor", self.graph, self.output, size], self.output)

    def tensorflow(self, patience: float) -> dict[str, Cost] | str:
        """Its stages, or why there are none."""
        kept = self.scratch / f"{self.name.replace('/', '-')}.tensorflow"
        if not kept.exists():
            program = self.build / "bench/tensorflow_jobs"
            command = list(map(str, [program, JOBS[self.job][0], self.folder, self.graph]))
            try:
                done = subprocess.run(command, capture_output=True, text=True, timeout=patience)
                if done.returncode:
                    print(f"TensorFlow, on {self.name}: {done.stderr[-500:]}", file=sys.stderr)
                    return "fails"
                kept.write_text(done.stdout)
            except subprocess.TimeoutExpired:
                kept.write_text(f"over {patience:.0f} s")
        lines = kept.read_text()
        return read_costs(lines) if lines.startswith("parse") else lines


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 20 else f"{ratio:.1f}×"


def table(title: str, columns: Sequence[str], rows: Iterator[Sequence[str]]) -> None:
    for index, row in enumerate(rows):
        if index == 0:
            print(f"\n{title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        print(f"| {' | '.join(row)} |", flush=True)


def beside_tensorflow(case: Case, patience: float) -> list[str]:
    ours = {} if case.text else case.in_process("bytes", "message", "c")
    ours["command"] = case.command()
    over_floor = times(ours["command"].seconds / case.floor().seconds)
    theirs = case.tensorflow(patience)
    whole = 0 if isinstance(theirs, str) else sum(stage.seconds for stage in theirs.values())
    cells = [case.name, theirs if isinstance(theirs, str) else duration(whole)]
    for interface in ("bytes", "message", "c", "command"):
        cell = duration(ours[interface].seconds) if interface in ours else ""
        if cell and not isinstance(theirs, str):
            baseline = theirs["message"].seconds if interface == "message" else whole
            cell += f", {times(baseline / ours[interface].seconds)}"
        cells.append(cell)
    return [*cells, over_floor]


def growth(build: Path, job: str, layout: str) -> list[str]:
    """The sizes take turns, and the median counts, as a shared machine has slow spells."""
    cases = [Case(build, job, layout, nodes) for nodes in (13_000, 130_000, 1_300_000)]
    calls: list[list[Cost]] = [[] for _ in cases]
    commands: list[list[Cost]] = [[] for _ in cases]
    for _ in range(3):
        for case, call, command in zip(cases, calls, commands, strict=True):
            call.append(case.in_process("bytes")["bytes"])
            command.append(case.command(runs=1))

    def steps(costs: list[list[Cost]], measure: str) -> str:
        small, medium, large = (
            statistics.median(getattr(cost, measure) for cost in runs) for runs in costs
        )
        last = f"{large / MEGABYTE:,.0f} MB" if measure == "peak_bytes" else duration(large)
        return f"{medium / small:.1f}×, {large / medium:.1f}×: {last}"

    return [
        f"{job}/{layout}",
        *(steps(calls, measure) for measure in ("first_seconds", "seconds", "peak_bytes")),
        *(steps(commands, measure) for measure in ("seconds", "peak_bytes")),
    ]


def weights(case: Case) -> list[str]:
    # A virtual machine's first use of some gigabytes can take all of one program's seconds.
    rounds = [case.in_process("bytes", "message", "c") for _ in range(3)]
    ours = {interface: fastest(costs[interface] for costs in rounds) for interface in rounds[0]}
    ours["command"] = case.command()
    given, written = case.graph.stat().st_size, case.output.stat().st_size
    copy = run_process(["/bin/cp", case.graph, case.output], case.output).seconds
    cells = [case.name, duration(copy)]
    for interface in ("bytes", "message", "c", "command"):
        cost = ours.get(interface)
        held = 0 if interface == "command" else given  # A caller has the input in memory already.
        memory = cost and (cost.peak_bytes + held) / (given + written)
        cells.append(f"{times(cost.seconds / copy)}, {memory:.2f}×" if cost else "")
    return cells


def start_up(case: Case) -> list[str]:
    turns = [(case.command(), run_process([case.build / "bench/floor"])) for _ in range(10)]
    ours, empty = map(fastest, zip(*turns, strict=True))
    return [case.name, *map(duration, (ours.seconds, empty.seconds, ours.seconds - empty.seconds))]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path)
    parser.add_argument("--only", default="", help="the rows whose TABLE/CASE matches")
    parser.add_argument("--model", type=Path, nargs="+", default=[], help="more cases to compile")
    parser.add_argument(
        "--patience", type=float, default=60, help="TensorFlow's seconds for a case"
    )
    args = parser.parse_args()
    build = args.build.resolve()
    (build / "bench/cases").mkdir(exist_ok=True)

    def chosen(table_name: str, cases: list[Case]) -> list[Case]:
        return [case for case in cases if re.search(args.only, f"{table_name}/{case.name}")]

    every = [(job, layout) for job, (_, _, layouts) in JOBS.items() for layout in layouts]
    tiny = [Case(build, job, "deep", 10) for job in JOBS]
    cases = [
        *tiny,
        *(Case(build, job, layout, 13_000) for job, layout in every),
        *(Case(build, job, "deep", 130_000) for job in JOBS),
        *(Case(build, job, "deep", 13_000, text=True) for job in ("compile", "round-trip")),
        *(Case(build, "compile", model.name, model=model) for model in args.model),
    ]
    interfaces = ["C++, bytes", "C++, message", "C", "Command"]
    table(
        "Time, and how many times faster than TensorFlow:",
        ["Case", "TensorFlow", *interfaces, "Command over the floor"],
        (beside_tensorflow(case, args.patience) for case in chosen("ratios", cases)),
    )
    table(
        "Growth from 13,000 to 130,000 to 1,300,000 nodes, and the cost of the last:",
        ["Case", "First call on bytes", "Fastest call", "Its memory", "Command", "Its memory"],
        (
            growth(build, case.job, case.layout)
            for case in chosen("growth", [Case(build, job, layout) for job, layout in every])
        ),
    )
    table(
        "With 1 GiB of constants: time over that of `cp`, and memory over input plus output:",
        ["Case", "`cp`", *interfaces],
        map(weights, chosen("weights", [Case(build, job, "weights", 1280) for job in JOBS])),
    )
    table(
        "Start-up:",
        ["Case", "Command", "An empty program", "Difference"],
        map(start_up, chosen("start-up", tiny)),
    )


if __name__ == "__main__":
    main()
