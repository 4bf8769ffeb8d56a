"""Starts pytest again under `cutrace run`, since the library has to be there from a process's start."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from .link import is_under_run

# Keeps a Python that the library does not load into from restarting for ever.
RESTARTED = "PYTEST_CUTRACE_RESTARTED"


def find_command() -> str:
    """The wheel's own command comes first: its environment need not be the active one."""
    folders = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user"), os.environ.get("PATH", "")]
    command = shutil.which("cutrace", path=os.pathsep.join(folders))
    if command is None:
        raise pytest.UsageError("--cutrace needs the cutrace command, which is not beside Python or on PATH")
    return command


def is_the_whole_program(config: pytest.Config) -> bool:
    """A script that calls pytest.main() must not be run a second time."""
    program = Path(sys.argv[0])
    is_pytest = program.name in ("pytest", "py.test", "pytest-3") or program.parts[-2:] == ("pytest", "__main__.py")
    return is_pytest and list(config.invocation_params.args) == sys.argv[1:]


def restart_under_cutrace(config: pytest.Config, options: str) -> None:
    """Returns only in a process that is under `cutrace run` already."""
    if is_under_run():
        return
    if RESTARTED in os.environ:
        raise pytest.UsageError(
            "--cutrace cannot reach `cutrace run` from this process: is it an xdist worker under --no-follow, "
            "or does a sandbox forbid Unix sockets?"
        )
    if not is_the_whole_program(config):
        raise pytest.UsageError("with pytest.main(), --cutrace needs the program to be started by `cutrace run --`")
    try:
        words = shlex.split(options)
    except ValueError as error:
        raise pytest.UsageError(f"cannot read --cutrace-options: {error}") from None
    command = find_command()
    # A flag among the options wins over its variable.
    variables = {"CUTRACE_RECORD": "findings", **os.environ, RESTARTED: "1"}
    if "CUTRACE_OUTPUT" not in variables and not any(word.startswith(("-o", "--output")) for word in words):
        variables["CUTRACE_OUTPUT"] = tempfile.mkdtemp(prefix="pytest-cutrace-")
    # Unlike sys.argv, this has the interpreter's own flags.
    arguments = map(os.fsdecode, Path("/proc/self/cmdline").read_bytes().split(b"\0")[1:-1])
    os.execve(command, [command, "run", *words, "--", sys.executable, *arguments], variables)
