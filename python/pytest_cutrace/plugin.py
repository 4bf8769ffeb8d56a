"""Turns findings into failed reports.

Findings are asked for after each phase of each test, by the process that ran it. One that belongs to an earlier
test travels on the current report, since an xdist worker may report on no other, and the process that prints
makes an error of that test from it.
"""

from __future__ import annotations

from collections.abc import Generator
from os import getpid
from typing import Any

import pytest

from .link import Finding, Link

# A test's id, and its file, line and name.
Test = tuple[str, tuple[str, "int | None", str]]


def fail(report: pytest.TestReport, texts: list[str]) -> None:
    """A memory error fails a test whatever else became of it, even a skip or an expected failure."""
    text = "\n\n".join(texts)
    if report.failed and hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("cutrace", text)  # type: ignore[union-attr]
    elif report.failed:
        report.longrepr = f"{text}\n\n{report.longrepr}"
    else:
        report.outcome, report.longrepr = "failed", text
    vars(report).pop("wasxfail", None)


class Plugin:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._link = Link()
        # The latest test that ran each function, by the function's file and name.
        self._tests: dict[tuple[str, str], Test] = {}
        self._is_last_test = False
        self._worker_pids: dict[object, int] = {}
        # From the first question on, `cutrace run` keeps findings back for us.
        self._link.pass_over_findings()

    def pytest_report_header(self) -> str:
        return "cutrace: a memory error fails the test in which it happens"

    def pytest_collection_finish(self) -> None:
        self._link.check_heap(whatever_it_costs=True)
        self._link.pass_over_findings()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> Generator[None, Any, None]:
        self._is_last_test = nextitem is None
        function = getattr(item, "function", None)
        while code := getattr(function, "__code__", None):
            name = getattr(code, "co_qualname", code.co_name)
            function = getattr(function, "__wrapped__", None)
            # A decorator's wrapper serves many tests.
            if function is None:
                self._tests[code.co_filename, name] = (item.nodeid, item.location)
        yield

    # Outermost, so that it has the last word after xfail.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if getpid() != self._link.pid:
            # As under pytest-forked. The parent asks for this process too.
            return
        is_the_end = report.when == "teardown" and self._is_last_test
        if report.when == "call" or is_the_end:
            self._link.check_heap(whatever_it_costs=is_the_end)
        own, of_earlier_tests = [], []
        for finding in self._link.take_findings():
            culprit = self._earlier_culprit(finding)
            if culprit is None or culprit[0] == item.nodeid:
                own.append(finding.text)
            else:
                of_earlier_tests.append((*culprit, f"{finding.text}\n  note:  it came to light during {item.nodeid}"))
        if own:
            fail(report, own)
        report.cutrace_pid, report.cutrace_earlier = self._link.pid, of_earlier_tests

    def _earlier_culprit(self, finding: Finding) -> Test | None:
        """The outermost test function among the frames, since one test may call another."""
        frames = ((file, function) for file, function in reversed(finding.earlier_frames))
        return next((self._tests[frame] for frame in frames if frame in self._tests), None)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(self._config, "workerinput") or not hasattr(report, "cutrace_pid"):
            return
        node = getattr(report, "node", None)
        self._worker_pids[node] = report.cutrace_pid
        for nodeid, location, text in report.cutrace_earlier:
            late = pytest.TestReport(nodeid, tuple(location), {}, "failed", text, "teardown")
            if node is not None:
                late.node = node  # type: ignore[attr-defined]
            self._config.hook.pytest_runtest_logreport(report=late)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, report: pytest.TestReport) -> None:
        """xdist has lost a worker."""
        pid = self._worker_pids.get(getattr(report, "node", None))
        if pid is not None and (findings := self._link.take_findings_of_dead(pid)):
            fail(report, [finding.text for finding in findings])
