"""Starting ROS programs, which only tests under with-ros may do."""

import json
import os
import queue
import socket
import subprocess
import sys
import threading
from pathlib import Path

from tests.graphs import WAIT_S

HERE = Path(__file__).parent


def require_isolation():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run this under tests/gap_ros2/with-ros."


def tell(event, **more):
    print(json.dumps({"event": event, **more}), flush=True)


class Program:
    """A module of this folder, which prints a line of JSON for each thing that happens to it."""

    def __init__(self, module, *arguments):
        require_isolation()
        command = [sys.executable, "-m", f"tests.gap_ros2.{module}", *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(command, cwd=HERE.parents[1], **pipes)
        self.events = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            if line.startswith("{"):
                self.events.put(json.loads(line))

    def expect(self, event, timeout_s=3 * WAIT_S):
        while (found := self.events.get(timeout=timeout_s))["event"] != event:
            pass
        return found

    def so_far(self):
        return [self.events.get()["event"] for _ in range(self.events.qsize())]

    def order(self, line):
        print(line, file=self.process.stdin, flush=True)

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.process.kill()
        self.process.wait()


def without_ros():
    """The environment of a machine that has none."""
    return {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")
    }


def cell_file(**changes):
    """The sample, with some keys changed or, if None, removed."""
    cell = json.loads((HERE / "samples/cell.json").read_text()) | changes
    Path("cell.json").write_text(json.dumps({key: value for key, value in cell.items() if value is not None}))
    return "cell.json"
