"""`pytest --cutrace` fails the tests in which cutrace finds a memory error.

pytest loads this module in every session once the wheel is installed, so it only declares the options.
"""

from __future__ import annotations

from collections.abc import Generator

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cutrace", "memory errors on the host and the GPU")
    group.addoption("--cutrace", action="store_true", help="fail the tests in which cutrace finds a memory error")
    group.addoption(
        "--cutrace-options",
        default="",
        metavar="OPTIONS",
        help="options of `cutrace run`, as in --cutrace-options='--unpool --guard'",
    )


# Before output is captured, and before any conftest.py has been imported.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    options = early_config.known_args_namespace
    if options.cutrace and not options.help:
        from .launch import restart_under_cutrace

        restart_under_cutrace(early_config, options.cutrace_options)
    yield


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("cutrace") and not config.getoption("help"):
        from .plugin import Plugin

        config.pluginmanager.register(Plugin(config), "cutrace-session")
    elif config.getoption("cutrace_options") and not config.getoption("help"):
        raise pytest.UsageError("--cutrace-options does nothing without --cutrace")
