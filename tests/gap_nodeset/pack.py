"""The nodeset that these tests serve. Tools tell the test where they are by writing to a FIFO or a file."""

import asyncio
import fcntl
import functools
import json
import os
import re
import stat
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from gap_core import errors
from gap_core.tools import tool

print("loading the pack")
MEETING = threading.Barrier(4)
APPENDED = []


class Total(TypedDict):
    total: float


class NoGrip(errors.GraspFailed):
    pass


class OutOfMemory(RuntimeError):
    pass


class Odd(Exception):
    pass


class Mute(Exception):
    __str__ = None


@tool(name="p.add", tags=("perception",))
def add(a: float, b: float = 1.0) -> Total:
    """Add two numbers."""
    return {"total": a + b}


@tool(name="p.echo")
def echo(value):
    return value


@tool(name="p.pid")
def pid():
    return os.getpid()


@tool(name="p.append")
def append(value):
    APPENDED.append(value)
    return APPENDED


@tool(name="p.versions")
def versions():
    import numpy

    return {"python": sys.version_info[:2], "numpy": numpy.__version__}


@tool(name="p.say")
def say(text, api_key=None, headers=None):
    print(text, api_key or headers)
    os.write(2, b"from C, with no end \xff")


@tool(name="p.fail")
def fail(how):
    raise {
        "gap": errors.PlanningFailed("no path"),
        "tool": errors.ToolError("p.fail", "bad box"),
        "subclass": NoGrip("slipped"),
        "key": KeyError("cube"),
        "file": FileNotFoundError(2, "No such file", "weights.pt"),
        "library": OutOfMemory("of 8 GiB"),
        "stdlib": json.JSONDecodeError("bad", "{", 1),
        "mute": Mute(),
        "odd": Odd({1, 2}),
        "exit": SystemExit(3),
    }[how]


@tool(name="p.unsendable")
def unsendable():
    return {"labels": {"cube"}}


@tool(name="p.meet")
def meet():
    return MEETING.wait(20)


@tool(name="p.thread", tags=("serial",))
def thread():
    return threading.current_thread() is threading.main_thread()


@tool(name="p.block", tags=("serial",))
def block(started, release):
    Path(started).write_text("started")
    Path(release).read_text()


@tool(name="p.touch", tags=("serial",))
def touch(path):
    Path(path).touch()


@tool(name="p.crash")
def crash(log, signal=None):
    with Path(log).open("a") as file:
        file.write("called\n")
    print("CUDA error: device lost")
    if os.fork() == 0:  # A worker that outlives it, and holds the connection open.
        threading.Event().wait()
    if signal:
        os.kill(os.getpid(), signal)
    os._exit(7)


@tool(name="p.hang")
def hang(started=None):
    if started:
        worker = subprocess.Popen(["sleep", "600"])
        Path(started).write_text(f"{os.getpid()} {worker.pid}")
    re.match("(a*)*b", "a" * 100)  # It holds the GIL.


@tool(name="p.wait")
def wait(ctx, started, stopped):
    Path(started).write_text(ctx.node_id)
    ctx.cancel_token.wait()
    Path(stopped).write_text("cancelled")


@tool(name="p.move", tags=("sim_step",))
def move(ctx, started, halted, how="brakes"):
    Path(started).write_text("started")
    if how == "stuck":
        threading.Event().wait()
    try:
        ctx.tool("here.idle") if how == "asks" else ctx.sleep(600)
    finally:
        time.sleep(0.1)  # Braking takes a while.
        Path(halted).touch()


@tool(name="p.wait_async")
async def wait_async(started, stopped):
    Path(started).write_text("waiter")
    try:
        await asyncio.Event().wait()
    except asyncio.CancelledError:
        Path(stopped).write_text("cancelled")


@tool(name="p.sleep")
def sleep(ctx, started, stopped):
    Path(started).write_text(ctx.node_id)
    try:
        ctx.sleep(600)
    except errors.TaskCancelled:
        Path(stopped).write_text("cancelled")


@tool(name="p.add_async")
async def add_async(a, b):
    await asyncio.sleep(0)
    return a + b


@tool(name="p.show")
def show(ctx, name):
    print(ctx.tool(name))


@tool(name="p.hand_on")
def hand_on(a, b):
    return add_async(a, b)


@tool(name="p.run_async")
@functools.wraps(add_async)
def run_async(a, b):
    return asyncio.run(add_async(a, b))


class Request:
    """An awaitable that is not a coroutine, like aiohttp's `session.post(...)`."""

    def __init__(self, coroutine):
        self.coroutine = coroutine

    def __await__(self):
        return self.coroutine.__await__()


@tool(name="p.request")
def request(a, b):
    return Request(add_async(a, b))


@tool(name="p.request_async")
async def request_async(a, b):
    return request(a, b)


@tool(name="p.wait_request")
def wait_request(started, stopped):
    return Request(wait_async(started, stopped))


@tool(name="p.generate")
def generate(kind):
    def plain():
        yield

    async def asynchronous():
        yield

    async def awaited():
        return plain()

    return {"plain": plain, "async": asynchronous, "awaited": awaited}[kind]()


@tool(name="p.chatter")
def chatter(ctx):
    while not ctx.cancel_token.wait(0.01):
        print("still here")


@tool(name="p.shout")
def shout(lines):
    for _ in range(lines):
        print("a" * 9999)


@tool(name="p.count", streaming=True)
def count(ctx, stopped):
    ctx.publish({"count": 1})
    ctx.cancel_token.wait()
    Path(stopped).write_text("cancelled")


@tool(name="p.burst", streaming=True)
def burst(ctx, values):
    for value in values:
        ctx.publish(value)
    return values[0]


@tool(name="p.relay")
def relay(ctx, name, arguments):
    try:
        return ctx.tool(name, **arguments)
    except errors.PlanningFailed as fault:
        return f"caught {fault}"


@tool(name="p.babble")
def babble(ctx, data):
    """Write to this call's connection, as a library that mistakes a descriptor would."""
    sockets = []
    for descriptor in set(range(3, 32)) - {int(sys.argv[2])}:
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                sockets.append(fcntl.fcntl(descriptor, fcntl.F_DUPFD, 32))
    for descriptor in sockets:
        with suppress(OSError), os.fdopen(descriptor, "wb", buffering=0) as connection:
            connection.write(data)
    ctx.cancel_token.wait()
