"""Builds a CUDA case, runs it under cutrace, and holds the report against its header (tests/cases/README.md)."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]
Json = dict[str, Any]

COMPILERS = {
    ".c": ["gcc", "-O1", "-g", "-w", "-fno-builtin", "-U_FORTIFY_SOURCE"],
    ".cu": ["nvcc", "-arch=native", "-O1", "-g", "-w"],
}
FINDINGS_STATUS = 66
OF_OBJECT = {"region": "region", "object": "size", "name": "name"}


class Failure(Exception):
    """A test did not get what it expected."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Failure(problem)


@dataclass(frozen=True)
class Bench:
    """Where and how tests run."""

    cutrace: Path
    timeout: float
    keep: Path | None
    environment: Mapping[str, str]

    @contextmanager
    def folder(self, name: str) -> Iterator[Path]:
        """A scratch folder, whose traces are kept if that was asked for."""
        with tempfile.TemporaryDirectory() as scratch:
            try:
                yield Path(scratch)
            finally:
                if self.keep and (traces := Path(scratch, "traces")).exists():
                    shutil.copytree(traces, self.keep / re.sub(r"[^\w.]+", "-", name), dirs_exist_ok=True)

    def run(self, command: Command, folder: Path, **variables: str) -> subprocess.CompletedProcess[str]:
        environment = {**os.environ, **self.environment, **variables}
        with subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                output, errors = process.communicate(timeout=self.timeout)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise Failure(f"not done after {self.timeout:.0f} s: {' '.join(map(str, command))}") from None
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def output(self, command: Command, folder: Path, status: int = 0, **variables: str) -> str:
        """Runs a command that must end with this status."""
        done = self.run(command, folder, **variables)
        require(done.returncode == status, f"exit status {done.returncode}: {done.stdout[-300:]}{done.stderr[-2500:]}")
        return done.stdout

    def traced(self, *options: str) -> list[str | Path]:
        return [self.cutrace, "run", "-o", "traces", *options, "--"]

    def preloaded(self, folder: Path) -> list[str | Path]:
        library = self.output([self.cutrace, "lib-path"], folder).strip()
        return ["env", f"LD_PRELOAD={library}", "CUTRACE_OUTPUT=traces"]

    def report(self, folder: Path, form: str) -> str:
        return self.run([self.cutrace, "report", "--format", form, "traces"], folder).stdout

    def findings(self, folder: Path) -> list[Json]:
        return list(json.loads(self.report(folder, "json"))["findings"])


def holds(finding: Json, key: str, wanted: str) -> bool:
    if key == "kernel":
        return bool((finding.get("kernel") or "").split("(")[0] == wanted)
    return str((finding.get("object") or {}).get(OF_OBJECT[key]) if key in OF_OBJECT else finding.get(key)) == wanted


def summary(finding: Json) -> str:
    fields = {key: finding.get(key) for key in ("kind", "access", "call", "size", "offset", "kernel", "count")}
    fields |= {key: (finding.get("object") or {}).get(name) for key, name in OF_OBJECT.items()}
    return " ".join(f"{key}={value}" for key, value in fields.items() if value is not None)


def match(expectations: Sequence[str], findings: Sequence[Json]) -> list[Json]:
    """Returns one finding for each expectation. Any other is a failure, except a crash that follows from them."""
    rest, matched = list(findings), []
    for expected in expectations:
        pairs = [pair.split("=", 1) for pair in expected.split()]
        found = [finding for finding in rest if all(holds(finding, key, value) for key, value in pairs)]
        require(found, f"no finding with {expected}; saw {[summary(finding) for finding in findings]}")
        matched.append(found[0])
        rest.remove(found[0])
    extra = [summary(finding) for finding in rest if not expectations or finding["kind"] != "crash"]
    require(not extra, f"unexpected findings: {extra}")
    return matched


@dataclass(frozen=True)
class Case:
    path: Path

    def header(self, key: str) -> list[str]:
        return re.findall(rf"^// {key}: (.*)$", self.path.read_text(), re.MULTILINE)

    def words(self, key: str) -> list[str]:
        return " ".join(self.header(key)).split()

    def expectations(self) -> list[str]:
        return [line for line in self.header("expect") if line != "clean"]

    def build(self, bench: Bench, folder: Path) -> None:
        command: Command = [*COMPILERS[self.path.suffix], self.path, *self.words("flags"), "-ldl"]
        if self.header("plugin"):
            bench.output([*command, "-DPLUGIN", "-shared", "-fPIC", "-o", "plugin.so"], folder)
        bench.output([*command, "-o", "case"], folder)

    def judge(self, findings: Sequence[Json]) -> None:
        lines = self.path.read_text().splitlines()
        for finding in match(self.expectations(), findings):
            for mark in "here", "allocated", "freed":
                stack = finding.get("stack") if mark == "here" else (finding.get("object") or {}).get(mark)
                places = [(Path(frame.get("file") or "").name, frame.get("line")) for frame in stack or []]
                marked = [
                    (self.path.name, number) for number, line in enumerate(lines, 1) if line.endswith(f"// {mark}")
                ]
                require(set(marked) <= set(places), f"the line marked '{mark}' is not in its stack: {places[:8]}")

    def check(self, bench: Bench, folder: Path) -> None:
        self.build(bench, folder)
        status = FINDINGS_STATUS if self.expectations() else 0
        printed = bench.output([*bench.traced(*self.words("options")), "./case"], folder, status)
        if not self.expectations():
            bare = bench.output(["./case"], folder)
            require(printed == bare, f"printed {printed!r} instead of {bare!r}")
        for text in self.header("prints"):
            require(text in printed, f"printed {printed!r} without {text!r}")
        self.judge(bench.findings(folder))


def cases_in(*folders: Path) -> list[Case]:
    return [Case(path) for folder in folders for path in sorted(folder.iterdir()) if path.suffix in COMPILERS]
