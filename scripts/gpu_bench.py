"""Runs commands for scripts/gpu, each in a scratch folder and with a time limit."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]
Json = dict[str, Any]

FINDINGS_STATUS = 66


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

    @contextmanager
    def process(
        self, command: Command, folder: Path, variables: Mapping[str, str], stdin: int, stderr: int | None
    ) -> Iterator[subprocess.Popen[str]]:
        """Starts a command in a group of its own, which is killed if the caller gives up on it."""
        with subprocess.Popen(
            command,
            cwd=folder,
            env={**os.environ, **self.environment, **variables},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                yield process
            except BaseException as problem:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                if isinstance(problem, subprocess.TimeoutExpired):
                    raise Failure(f"not done after {self.timeout:.0f} s: {' '.join(map(str, command))}") from None
                raise

    def run(self, command: Command, folder: Path, **variables: str) -> subprocess.CompletedProcess[str]:
        with self.process(command, folder, variables, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            output, errors = process.communicate(timeout=self.timeout)
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    @contextmanager
    def started(self, command: Command, folder: Path) -> Iterator[subprocess.Popen[str]]:
        """Runs a command that reads requests and ends with its input, which must be with status 0."""
        with self.process(command, folder, {}, stdin=subprocess.PIPE, stderr=None) as process:
            yield process
            process.communicate(timeout=self.timeout)
        require(process.returncode == 0, f"exit status {process.returncode}: {' '.join(map(str, command))}")

    def output(self, command: Command, folder: Path, status: int = 0, **variables: str) -> str:
        """Runs a command that must end with this status."""
        done = self.run(command, folder, **variables)
        require(done.returncode == status, f"exit status {done.returncode}: {done.stdout[-300:]}{done.stderr[-2500:]}")
        return done.stdout

    def traced(self, *options: str) -> list[str | Path]:
        return [self.cutrace, "run", "-o", "traces", *options, "--"]

    def report(self, folder: Path, form: str) -> str:
        return self.run([self.cutrace, "report", "--format", form, "traces"], folder).stdout

    def findings(self, folder: Path) -> list[Json]:
        return list(json.loads(self.report(folder, "json"))["findings"])


@dataclass(frozen=True)
class Test:
    name: str
    needs: Sequence[str]
    """Programs and Python modules."""
    run: Callable[[Bench, Path], str | None]
    """Is given a scratch folder, and may return something to print."""
    fills_device: bool = False
    """No other test may run beside it."""
