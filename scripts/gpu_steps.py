"""The time per step of whole programs, against bare, for scripts/gpu."""

import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from gpu_bench import Bench, Command, Test, require
from intervals import with_interval

WORKLOADS = Path(__file__).resolve().parent / "workloads"
MODELS = {"resnet": "torchvision", "gpt": "transformers"}
BARE, TRACED, WITHOUT_PYTHON = "bare", "cutrace", "--no-python-frames"
OPTIONS = (WITHOUT_PYTHON, "--record findings", "--unpool")

Launchers = Mapping[str, Command]
Times = dict[str, list[float]]


def step_in(printed: str) -> float:
    return float(printed.split(" step ")[1].split()[0])


def in_turns(timers: Mapping[str, Callable[[], float]], rounds: int) -> Times:
    times: Times = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            times[name].append(timer())
    return times


def summary(times: Times, unit: str) -> str:
    def line(label: str, name: str, base: str) -> str:
        ratios = [time / other for time, other in zip(times[name], times[base], strict=True)]
        return f"\n          {label:32}{with_interval(ratios)}"

    lines = [line(name, name, BARE) for name in times if name != BARE]
    if WITHOUT_PYTHON in times:
        lines.append(line("Python's frames", TRACED, WITHOUT_PYTHON))
    return f"bare {statistics.median(times[BARE]):g} {unit}{''.join(lines)}"


def time_stencil(side: int, steps: int, launchers: Launchers, rounds: int, bench: Bench, folder: Path) -> str:
    def step(launcher: Command) -> float:
        return step_in(bench.output([*launcher, "./stencil", str(side), str(steps)], folder))

    bench.output(["nvcc", "-arch=native", "-O2", WORKLOADS / "stencil.cu", "-o", "stencil"], folder)
    timers = {name: partial(step, launcher) for name, launcher in {BARE: [], **launchers}.items()}
    return summary(in_turns(timers, rounds), "us")


class Trainer:
    """A running train.py. Starting one takes far longer than its steps, so each round uses the same."""

    def __init__(self, process: subprocess.Popen[str], timeout: float) -> None:
        self.process, self.timeout, self.reader = process, timeout, ThreadPoolExecutor(1)

    def ask(self, steps: int) -> None:
        print(steps, file=self.process.stdin, flush=True)

    def answer(self) -> float:
        # compute-sanitizer prints lines of its own.
        lines = (line for line in self.process.stdout or [] if " step " in line)
        line = self.reader.submit(lambda: next(lines, "")).result(self.timeout)
        require(line, f"{self.process.args!r} has ended")
        return step_in(line)

    def time(self, steps: int) -> float:
        self.ask(steps)
        return self.answer()


def time_training(model: str, steps: int, launchers: Launchers, rounds: int, bench: Bench, folder: Path) -> str:
    with ExitStack() as running:
        trainers: dict[str, Trainer] = {}
        for name, launcher in {BARE: [], **launchers}.items():
            command: Command = [*launcher, sys.executable, WORKLOADS / "train.py", model, "-"]
            trainers[name] = Trainer(running.enter_context(bench.started(command, folder)), bench.timeout)
            trainers[name].ask(steps)
        for trainer in trainers.values():
            trainer.answer()
        timers = {name: partial(trainer.time, steps) for name, trainer in trainers.items()}
        return summary(in_turns(timers, rounds), "s")


def under_cutrace(bench: Bench, rounds: int) -> Iterator[Test]:
    for side, steps in (4096, 5000), (64, 50000):
        yield Test(f"stencil {side}", ["nvcc"], partial(time_stencil, side, steps, {TRACED: bench.traced()}, rounds))
    launchers = {TRACED: bench.traced()} | {option: bench.traced(*option.split()) for option in OPTIONS}
    for model, package in MODELS.items():
        yield Test(f"train.py {model}", [package], partial(time_training, model, 6, launchers, rounds))


def under_sanitizer() -> Iterator[Test]:
    tool = {"compute-sanitizer": ["compute-sanitizer"]}
    for side, steps in (4096, 200), (64, 5000):
        yield Test(f"stencil {side}", ["nvcc", *tool], partial(time_stencil, side, steps, tool, 1))
    for model, package in MODELS.items():
        yield Test(f"train.py {model}", [package, *tool], partial(time_training, model, 2, tool, 1))
