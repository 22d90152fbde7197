"""A server that restarts has lost its state, so a run that has called it may not call its successor."""

import os
import signal
from contextlib import ExitStack

import pytest

from gap_core.errors import ToolError
from tests.gap_nodeset.helpers import PACK, Caller, ends, serving
from tests.graphs import WAIT_S

LOST = "What this run's earlier calls set up there is lost"


@pytest.fixture(scope="module", params=["local", "remote"])
def served(request, tmp_path_factory):
    with ExitStack() as stack:
        nodeset, key_file = PACK, tmp_path_factory.mktemp("keys") / "key"
        if request.param == "remote":
            nodeset = f"{stack.enter_context(serving(key_file))[1]},key_file={key_file}"
        yield stack.enter_context(Caller(nodeset))


def kill_server(ctx):
    os.kill(pid := ctx.tool("p.pid"), signal.SIGKILL)
    assert ends(pid)


def test_a_run_whose_server_dies_between_calls_fails_and_the_next_run_is_served(served, caplog):
    def job(ctx):
        ctx.tool("p.append", value="offset")
        kill_server(ctx)
        return ctx.tool("p.append", value="aim")

    with pytest.raises(ToolError, match=f"(?s)killed by signal 9.*{LOST}"):
        served("here.forward", job=job)
    assert served("p.append", value="next") == ["next"]
    assert "without its earlier state" in caplog.text


def test_a_run_cannot_retry_on_the_server_that_another_run_started(served):
    def job(ctx):
        with pytest.raises(ToolError, match="exited with status 7"):
            ctx.tool("p.crash", log=os.devnull)
        assert served.later("p.append", value="other").result(WAIT_S) == ["other"]
        return ctx.tool("p.append", value="retry")

    with pytest.raises(ToolError, match=f"has restarted. {LOST}"):
        served("here.forward", job=job)
    assert served("p.append", value="next") == ["other", "next"]


def test_a_child_run_cannot_call_the_successor_of_its_parents_server(served):
    def job(ctx):
        kill_server(ctx)
        return served("p.append", value="child")

    with pytest.raises(ToolError, match=LOST):
        served("here.forward", job=job)


def test_a_run_cannot_go_on_with_a_new_command_at_the_same_address():
    def job(ctx):
        ctx.tool("p.append", value="offset")
        first.kill()
        first.wait()
        stack.enter_context(serving("key", address.rpartition(":")[2]))
        return ctx.tool("p.append", value="aim")

    with ExitStack() as stack:
        first, address = stack.enter_context(serving("key"))
        served = stack.enter_context(Caller(f"{address},key_file=key"))
        with pytest.raises(ToolError, match=f"has restarted. {LOST}"):
            served("here.forward", job=job)
        assert served("p.append", value="next") == ["next"]
