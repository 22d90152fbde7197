"""Samples in which a failure cancelled a branch. They are never made again."""

import threading

import pytest

from gap_core.errors import PlanningFailed
from gap_core.tools import tool
from tests.gap_cassette.helpers import SAMPLES, external, run
from tests.graphs import WAIT_S, by, call, subgraph, use, workflow

NODES = {"busy": call("t.work"), "bad": call("t.work"), "feed": {**call("t.feed"), "streaming": True}}
GRAPH = workflow(
    {"try": use("sg"), "after": call("ext.next")},
    "START try; after done",
    {"try": by("exit", ok="after", failed="after")},
    subgraphs={"sg": subgraph(NODES, "START busy ok; START bad ok; START feed", on_error="failed")},
)
FEED = tool("t.feed", streaming=True)(lambda ctx: ctx.cancel_token.wait())


def working(seen):
    def work(ctx):
        while ctx.node.name == "busy":
            seen.append(ctx.tool("ext.next"))
        ctx.tool("ext.fail")

    return work


def record_sample(path):
    """`bad` fails while the fourth call of `busy` is under way."""
    numbers, fourth = iter(range(9)), threading.Event()

    def next_number(ctx):
        if (number := next(numbers)) == 3:
            fourth.set()
            ctx.sleep(WAIT_S)
        return number

    def fail():
        assert fourth.wait(WAIT_S)
        raise PlanningFailed("out of reach")

    assert run(working([]), [FEED, *external(next=next_number, fail=fail)], GRAPH, record=path).success


@pytest.mark.parametrize("name", ["version-2-cancelled.mcap", "version-3.mcap", None])
def test_a_cancelled_branch_comes_as_far_as_it_did(name):
    if name is None:
        record_sample("run.mcap")
    seen = []
    result = run(working(seen), [FEED], GRAPH, replay=SAMPLES / name if name else "run.mcap")
    assert (result.error, result.outputs["after"], seen) == (None, 4, [0, 1, 2])
    assert [error.node_id for error in result.caught_errors] == ["sg.bad"]
