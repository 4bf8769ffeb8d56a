#!/usr/bin/env python3
"""Allocates blocks of distinct sizes from all kinds of frames, and prints the interpreter's own stack for each."""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import itertools
import json
import os
import sys
import threading
from collections.abc import Generator, Iterator
from types import FrameType

libc = ctypes.CDLL(None)
sizes = itertools.count(700_001)


def probe() -> int:
    size = next(sizes)
    libc.malloc(size)
    frame: FrameType | None = sys._getframe()
    stack = []
    while frame:
        code = frame.f_code
        stack.append([getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno])
        frame = frame.f_back
    stack[0][2] = probe.__code__.co_firstlineno + 2
    os.write(1, json.dumps({"size": size, "stack": stack}).encode() + b"\n")
    return size


class Model:
    depth = probe()

    def __init__(self) -> None:
        probe()

    def __getitem__(self, index: int) -> int:
        return probe()

    @property
    def weight(self) -> int:
        return probe()

    def __del__(self) -> None:
        probe()


def inner() -> Generator[int, None, None]:
    try:
        yield probe()
        yield probe()
    except KeyError:
        yield probe()


def outer() -> Generator[int, None, None]:
    yield from inner()


@contextlib.contextmanager
def managed() -> Iterator[int]:
    yield probe()
    probe()


async def step() -> None:
    await asyncio.sleep(0)
    probe()


async def task() -> None:
    await asyncio.gather(step(), step())
    await step()


def recurse(depth: int) -> int:
    return recurse(depth - 1) if depth else probe()


def recurse_through_c(depth: int) -> int:
    return max(map(recurse_through_c, [depth - 1])) if depth else probe()


# Often enough for the interpreter to specialise these calls.
for _ in range(70):
    Model()[0] + Model().weight
list(outer())
thrown = outer()
next(thrown)
thrown.throw(KeyError())
with managed():
    sorted(
        [probe() for _ in range(2)],
        key=lambda _: probe(),
    )
asyncio.run(task())
recurse(100)
recurse_through_c(60)

# Each code object may take the address of the one before.
for distance in [*range(20), 127, 128, 300, 70_000]:
    exec(compile("\n" * distance + "probe()", "generated.py", "exec"))
for name in ["a", "b", "café", "λ", "𠀀"]:
    exec(compile(f"def {name}():\n probe()\n{name}()", f"{name}.py", "exec"), {"probe": probe})
exec("max(\n" + "\n" * 200 + "probe(),\n" + "1,\n" * 200 + "key=lambda _: 1 if _ == 1 else probe())\nprobe()")

threads = [threading.Thread(target=recurse, args=[depth]) for depth in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
if os.fork() == 0:
    recurse(2)
    os._exit(0)
os.wait()
