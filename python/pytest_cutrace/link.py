"""Asks the library in this process to check its heap, and `cutrace run` for what has been found.

The other side is reader/src/cli/run/questions.rs.
"""

from __future__ import annotations

import ctypes
import os
import socket
from dataclasses import dataclass
from json import dumps, loads
from secrets import token_hex
from time import perf_counter

ALARM_VARIABLE = "CUTRACE_ALARM"
# Looking for damage visits the whole heap. After an allowance, it gets this share of the session.
HEAP_CHECK_SHARE = 0.05
HEAP_CHECK_ALLOWANCE_SECONDS = 2.0
# The first answer may have to load, or download, debug information.
PATIENCE_SECONDS = 300


@dataclass
class Finding:
    text: str
    # If it came to light only afterwards: the file and function of each Python frame that allocated or launched.
    earlier_frames: list[list[str]]


def is_under_run() -> bool:
    return ":" in os.environ.get(ALARM_VARIABLE, "") and hasattr(ctypes.CDLL(None), "cutrace_checkpoint")


class Link:
    def __init__(self) -> None:
        name, _, self._password = os.environ[ALARM_VARIABLE].partition(":")
        self._address = f"\0{name}"
        self._checkpoint = ctypes.CDLL(None).cutrace_checkpoint
        self._checkpoint.argtypes, self._checkpoint.restype = [ctypes.c_int], ctypes.c_size_t
        self._occurrences = 0
        self._began = perf_counter()
        self._checking_seconds = 0.0
        # Tests replace `socket.socket` to forbid the network, and `accept` would call their replacement.
        self._socket = socket.socket
        self.pid = os.getpid()

    def check_heap(self, *, whatever_it_costs: bool) -> None:
        start = perf_counter()
        budget = HEAP_CHECK_ALLOWANCE_SECONDS + HEAP_CHECK_SHARE * (start - self._began)
        if whatever_it_costs or self._checking_seconds < budget:
            self._checkpoint(True)
            self._checking_seconds += perf_counter() - start

    def take_findings(self) -> list[Finding]:
        """What is new in this process and those that it started. It is now ours to show."""
        return self._ask(self.pid, shows=True, has_more=self._has_more())

    def pass_over_findings(self) -> None:
        """Leaves what has happened outside any test for `cutrace run` to print at the end."""
        self._ask(self.pid, shows=False, has_more=self._has_more())

    def take_findings_of_dead(self, pid: int) -> list[Finding]:
        return self._ask(pid, shows=True, has_more=True)

    def _has_more(self) -> bool:
        before, self._occurrences = self._occurrences, self._checkpoint(False)
        return before != self._occurrences

    def _ask(self, pid: int, *, shows: bool, has_more: bool) -> list[Finding]:
        reply_to = f"cutrace.{token_hex(16)}"
        question = dumps({"pid": pid, "reply_to": reply_to, "shows": shows, "has_more": has_more})
        with self._socket(socket.AF_UNIX) as listener, self._socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            listener.bind(f"\0{reply_to}")
            listener.listen()
            listener.settimeout(PATIENCE_SECONDS)
            sender.sendto(f"{self._password}{question}".encode(), self._address)
            descriptor, _ = listener._accept()  # type: ignore[attr-defined]
        with self._socket(fileno=descriptor) as connection:
            connection.settimeout(PATIENCE_SECONDS)
            answer = b"".join(iter(lambda: connection.recv(1 << 16), b""))
        return [Finding(**finding) for finding in loads(answer)]
