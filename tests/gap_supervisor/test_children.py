import os
import signal
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from gap_supervisor import Child, Watchdog
from tests.graphs import WAIT_S

# It starts a process of its own, says so, and does as its parent says.
PROGRAM = """
import subprocess
from gap_supervisor import parent_socket

parent = parent_socket()
subprocess.Popen(["sleep", "600"], pass_fds=[parent.fileno()])
parent.send(b"ready")
exec(parent.recv(1000))
"""

# Its child writes to standard output. Its fork lives until standard input ends, and holds all else open.
FORKING_PARENT = f"""
import os, sys
from gap_supervisor import Child

child = Child([sys.executable, "-c", {PROGRAM!r}], environment=os.environ, output=1)
child.socket.recv(5)
child.socket.send(b"import ctypes; ctypes.PyDLL(None).sleep(600)")
if os.fork() == 0:
    os.close(1)
    os.write(2, b"forked\\n")
sys.stdin.read()
"""


@contextmanager
def started(**options):
    """A child, and its output, which ends only when it and its own child both have."""
    reading, writing = os.pipe()
    child = Child([sys.executable, "-c", PROGRAM], environment=os.environ, output=writing, **options)
    os.close(writing)
    with closing(child.socket), os.fdopen(reading, "rb") as output:
        try:
            assert child.socket.recv(5) == b"ready"
            yield child, output
        finally:
            child.kill()
            child.wait()


@pytest.mark.parametrize(
    ("code", "description"),
    [
        (b"print('bye'); exit(3)", "exited with status 3"),
        (b"print('bye', flush=True); import os; os.kill(os.getpid(), 15)", "was killed by signal 15 (Term"),
    ],
)
def test_a_child_that_ends_is_described_and_takes_its_own_children_along(code, description):
    exited = threading.Event()
    with started(on_exit=exited.set) as (child, output):
        assert child.alive and not child.wait(0)
        child.socket.send(code)
        assert child.socket.recv(1) == b"" and exited.wait(WAIT_S)
        assert not child.alive and child.describe_exit().startswith(description)
        assert output.read() == b"bye\n"


def test_a_child_has_a_session_of_its_own():
    with started() as (child, output):
        child.socket.send(b"import os; print(os.getsid(0))")
        assert int(output.read()) != os.getsid(0)


def test_a_program_that_cannot_start_is_an_os_error():
    with pytest.raises(FileNotFoundError):
        Child(["./missing"], environment={}, output=2)


def test_a_stuck_child_dies_with_its_killed_parent_though_a_fork_lives_on():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-W", "ignore", "-c", FORKING_PARENT], **pipes) as parent:
        assert parent.stderr.readline() == b"forked\n"
        parent.send_signal(signal.SIGKILL)
        assert parent.stdout.read() == b""


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_can_neither_reach_nor_kill_nor_wait_for_the_child():
    watchdog = Watchdog('touch "$1"', str(Path("triggered").absolute()))
    with started() as (child, output):
        if (pid := os.fork()) == 0:
            try:
                with suppress(OSError):
                    child.socket.send(b"print('the fork')")
                child.kill()
                child.wait()
                watchdog.trigger()
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        child.socket.send(b"print('the parent')")
        assert output.read() == b"the parent\n"
    assert not Path("triggered").exists()
    watchdog.trigger()
    assert Path("triggered").exists()
