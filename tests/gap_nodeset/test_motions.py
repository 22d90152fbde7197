"""No other route runs while a nodeset's motion may be under way."""

from pathlib import Path

import pytest

import gap
from gap_core.errors import ToolError
from gap_core.tools import tool
from tests.gap_nodeset.helpers import PACK, fifo, serving
from tests.graphs import WAIT_S, by, call, subgraph, use, workflow


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    key_file = tmp_path_factory.mktemp("keys") / "nodeset.key"
    with serving(key_file) as (_, address):
        yield f"{address},key_file={key_file}"


@pytest.fixture(params=["local", "remote"])
def nodeset(request):
    return PACK if request.param == "local" else request.getfixturevalue("remote")


def interrupt_motion(nodeset, how, fails=True):
    """Run a motion beside a node that fails. It gives the result, and whether the handler found it halted."""
    started, halted, found = fifo("started"), Path("halted").absolute(), []

    @tool(name="here.watch")
    def watch():
        started.read_text()
        assert not fails

    @tool(name="here.idle")
    def idle(ctx):
        ctx.sleep(WAIT_S)

    @tool(name="here.handle")
    def handle():
        found.append(halted.exists())

    nodes = {
        "move": call("p.move", started=str(started), halted=str(halted), how=how),
        "watch": call("here.watch"),
    }
    graph = workflow(
        {"s": use("sg"), "handle": call("here.handle")},
        "START s; handle done",
        {"s": by("exit", ok="done", failed="handle")},
        subgraphs={"sg": subgraph(nodes, "START move ok; START watch ok", on_error="failed")},
    )
    return gap.execute(graph, tools=[watch, idle, handle], nodesets=[nodeset], trace=False), found


@pytest.mark.parametrize("how", ["brakes", "asks"])
def test_a_cancelled_motion_has_halted_before_the_error_route_runs(nodeset, how):
    result, found = interrupt_motion(nodeset, how)
    assert result.success and found == [True]


def test_a_motion_that_outlasts_the_grace_time_stops_the_run(nodeset, monkeypatch):
    monkeypatch.setenv("GAP_PARALLEL_CANCEL_GRACE_S", "0.1")
    result, found = interrupt_motion(nodeset, "stuck")
    assert not found and isinstance(result.error.cause, ToolError)
    assert "did not end a cancelled motion within the grace time" in str(result.error)


def test_a_remote_motion_that_gives_no_answer_stops_the_run(remote):
    result, found = interrupt_motion(f"{remote},timeout_s=0.5", "stuck", fails=False)
    assert not found and "no answer within" in str(result.error)
    assert "may still be moving" in str(result.error)
