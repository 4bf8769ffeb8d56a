"""Tests that pass without cutrace."""

import ctypes
import subprocess
import sys

import pytest

kept = []


def store_past(block):
    ctypes.c_char.from_address(ctypes.addressof(block) + len(block)).value = 1


# One stack, so each error after the first is only a repeat.
@pytest.mark.parametrize("size", [999, 1004, 1000, 1008])
def test_copy(size):
    block = ctypes.create_string_buffer(1000)
    ctypes.memmove(block, bytes(size), size)


def test_store():
    kept.append(ctypes.create_string_buffer(2001))
    store_past(kept[-1])


def test_allocates():
    kept.append(ctypes.create_string_buffer(3001))


def test_damages_anothers_block():
    store_past(kept[-1])


@pytest.mark.xfail
def test_expected_failure():
    ctypes.memset(ctypes.create_string_buffer(1000), 0, 1001)
    raise ValueError


def test_child():
    program = "import ctypes; ctypes.memset(ctypes.create_string_buffer(1000), 0, 1002)"
    subprocess.run(["sh", "-c", '"$0" -c "$1"; true', sys.executable, program], check=True)


def test_last(monkeypatch):
    for name in "socket.socket", "builtins.open", "json.loads":
        monkeypatch.setattr(name, None)
    kept.clear()
