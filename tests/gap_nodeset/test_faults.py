import os
import signal
import socket
import struct
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gap_codec import CodecError, pack
from gap_core.errors import TaskCancelled, ToolError
from gap_nodeset.protocol.wire import Channel
from tests.gap_nodeset.helpers import PACK, Caller, ends, fifo
from tests.graphs import WAIT_S, call, workflow, write


@pytest.fixture(scope="module")
def served():
    with Caller(PACK) as caller:
        yield caller


def header(body_bytes, buffers=0, version=2):
    return struct.pack(">3sBII", b"gap", version, body_bytes, buffers)


@pytest.mark.parametrize(
    ("number", "status"), [(None, "exited with status 7"), (int(signal.SIGKILL), "killed by signal 9")]
)
def test_a_crash_fails_that_call_once_and_the_next_run_has_a_new_server(served, number, status):
    before, log = served("p.pid"), Path("log").absolute()
    served("p.say", text="an earlier run's key:", api_key="hunter22")
    served("p.say", text="and another:", headers={"Authorization": "Bearer sesame"})
    with pytest.raises(
        ToolError, match=rf"(?s){status}.*key: <redacted>.*: '<redacted>'.*CUDA error: device lost"
    ):
        served("p.crash", log=str(log), signal=number)
    assert served("p.pid") != before
    assert log.read_text() == "called\n"


def test_a_server_that_died_between_runs_costs_no_call(served):
    before = served("p.pid")
    os.kill(before, signal.SIGKILL)
    assert ends(before)
    assert served("p.pid") != before


def test_a_hung_server_is_replaced_after_the_timeout():
    with Caller(f"{PACK},timeout_s=1") as served:
        before = served("p.pid")
        with pytest.raises(ToolError, match=r"no answer within timeout_s=1, so it was stopped"):
            served("p.hang")
        assert served("p.pid") != before
        assert ends(before)
        with pytest.raises(ToolError, match="no answer within"):
            served("p.babble", data=header(100) + b"half an answer")


def test_a_hung_call_can_be_cancelled_and_its_server_closed():
    started = fifo("started")
    with Caller(PACK) as served:
        hanging = served.later("p.hang", started=str(started))
        pids = started.read_text().split()
        served.executor.cancel()
        assert isinstance(hanging.exception(WAIT_S), TaskCancelled)
    assert all(map(ends, pids))


def test_a_stuck_server_and_its_children_die_with_a_killed_parent():
    started = fifo("started")
    folder = write("flow", workflow({"stuck": call("p.hang", started=str(started))}))
    with subprocess.Popen(["gap", "run", folder, "--no-trace", "--nodeset", PACK]) as parent:
        pids = started.read_text().split()
        parent.kill()
    assert all(map(ends, pids))


FORKING_USER = """
import multiprocessing, os, sys, threading
from tests.gap_nodeset.helpers import Caller

with Caller(sys.argv[1]) as served:
    pid = served("p.pid")
    # It lives until this program's standard input ends.
    multiprocessing.get_context("fork").Process(target=os.read, args=(os.dup(0), 1)).start()
    print(pid, flush=True)
    if sys.argv[2] == "killed":
        threading.Event().wait()
"""


@pytest.mark.parametrize("fate", ["closed", "killed"])
def test_a_fork_of_the_caller_keeps_no_server_alive(fate):
    command = [sys.executable, "-c", FORKING_USER, PACK, fate]
    with subprocess.Popen(
        command, cwd=PACK.parents[2], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as user:
        pid = int(user.stdout.readline())
        if fate == "killed":
            user.kill()
        assert ends(pid)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"HTTP/1.1 200 OK\r\n\r\n", "sent bytes that are not a message"),
        (header(1, 1) + struct.pack(">Q", 1 << 60), "sent too much"),
        (header(1, version=1), "version 1 of the protocol, not 2"),
        (header(1) + pack(5), "sent a message that is not an answer"),
        (header(1) + b"\xc1", "Cannot decode corrupt"),
    ],
)
def test_a_protocol_error_fails_one_call(served, data, complaint):
    with pytest.raises(ToolError, match=complaint):
        served("p.babble", data=data)
    assert served("p.add", a=1) == {"total": 2}


@given(
    st.sampled_from([b"", b"gap\2", b"gap\2\0\0\0", header(9), header(9, 1), header(1 << 30)]), st.binary()
)
def test_any_bytes_give_a_message_or_an_error_that_calls_expect(start, rest):
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.sendall(start + rest)
    with closing(Channel(ours)) as channel, pytest.raises((ConnectionError, CodecError)):
        while True:
            channel.receive()


def test_version_two_of_the_protocol_stays_readable():
    ours, theirs = socket.socketpair()
    with theirs, closing(Channel(ours)) as channel:
        theirs.sendall(b"gap\2\0\0\0\x09\0\0\0\0\x92\xa6result\x05")
        assert channel.receive() == ["result", 5]


@pytest.mark.parametrize("name", ["builtins:SystemExit", "builtins:KeyboardInterrupt", None])
def test_a_peer_can_name_only_ordinary_exceptions(served, name):
    raised = {"classes": [name, "builtins:BaseException"], "message": ""}
    body = pack(["error", {"raised": raised, "traceback": ""}])
    with pytest.raises(ToolError, match=r"sent .*an error"):
        served("p.babble", data=header(len(body)) + body)
