import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from click.testing import CliRunner

import gap
from gap_core import hookimpl
from gap_core.cli import cli
from gap_core.events import Note, TraceSink
from gap_core.tools import tool
from tests.graphs import WAIT_S, call, ref, workflow

PACK = Path(__file__).with_name("pack.py")


@tool(name="here.forward")
def forward(ctx, job):
    return job(ctx)


def command(*arguments):
    """Run `gap` in this process, for the tests that need no process of their own."""
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


class Caller:
    """An executor whose one node calls whichever tool the test names."""

    def __init__(self, *nodesets, **options):
        graph = workflow({"waiter": call("here.forward", job=ref("in.job"))})
        tools = [forward, *options.pop("tools", ())]
        self.executor = gap.WorkflowExecutor(graph, tools=tools, nodesets=nodesets, trace=False, **options)

    def __call__(self, name, /, **arguments):
        result = self.executor.attempt({"job": lambda ctx: ctx.tool(name, **arguments)})
        if result.error:
            raise getattr(result.error, "cause", result.error)
        return result.outputs["waiter"]

    def later(self, name, /, **arguments):
        pool = ThreadPoolExecutor()
        future = pool.submit(self, name, **arguments)
        pool.shutdown(wait=False)
        return future

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.executor.close()


class Notes:
    """A plugin that keeps the servers' output."""

    text = ""

    @hookimpl
    def gap_trace_sinks(self):
        return [TraceSink("notes", lambda setup: lambda run: self)]

    def handle(self, event):
        if isinstance(event, Note) and event.kind == "nodeset_output":
            self.text += event.data["text"]

    def close(self, result):
        pass


def fifo(name):
    """Reading it waits until a tool writes to it."""
    os.mkfifo(name)
    return Path(name).absolute()


def ends(pid):
    """Whether a process that is not our child, and so cannot be waited for, ends soon."""
    deadline = time.monotonic() + WAIT_S
    while time.monotonic() < deadline:
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
        # A zombie with "l" still has threads, which hold its sockets open.
        if state.strip()[:1] in ("", "Z") and "l" not in state:
            return True
    return False


@contextmanager
def serving(key_file, port=0, gap_command="gap", stderr=None):
    command = [gap_command, "nodeset", "serve", PACK, "--port", str(port), "--key-file", key_file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        try:
            line = next(line for line in process.stdout if line.startswith("Serving"))
            yield process, line.split()[-1]
        finally:
            process.kill()
