import contextlib
import itertools
import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

import gap
from gap_core.errors import GuardLimitExceeded, PlanningFailed, ReplayExhausted, ReplayMismatch, TaskCancelled
from gap_core.tools import tool
from tests.gap_cassette.helpers import echo, external, files, replay, run
from tests.graphs import WAIT_S, by, call, ref, router, subgraph, use, workflow


@pytest.fixture(autouse=True)
def _eager_threads():
    Path("fan.py").write_text(
        "def run(ctx, count):\n    return {'route': [{'to': 'copy', 'inputs': {}} for _ in range(count)]}\n"
    )
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def jitter():
    time.sleep(random.choice([0, 0, 0.0005]))


def replays(graph, work, path, times, **options):
    local = tool("t.work")(lambda ctx: work(ctx))
    with gap.WorkflowExecutor(graph, tools=[local], replay=path, trace=False, **options) as executor:
        return [executor.attempt() for _ in range(times)]


def test_parallel_branches_and_a_send_replay_identically_200_times():
    def work(ctx):
        jitter()
        return [ctx.tool("ext.next") for _ in range(3)]

    def next_number():
        jitter()
        return next(count)

    nodes = {name: call("t.work") for name in ("left", "right", "copy")}
    nodes |= {
        "fan": router("fan.py", count=8) | {"sends": ["copy"]},
        "join": call("ext.echo", value=ref("copy")),
    }
    graph = workflow(nodes, "START left join; START right join; START fan; copy join done")
    count = itertools.count()
    recorded = run(work, external(next=next_number, echo=echo), graph, record="run.mcap")
    assert recorded.success and next(count) == 30
    results = replays(graph, work, "run.mcap", 200)
    assert [(result.error, result.outputs) for result in results] == [(None, recorded.outputs)] * 200


def caught(inner, after="ext.echo"):
    return workflow(
        {"try": use("sg"), "after": call(after, value=1)},
        "START try; after done",
        {"try": by("exit", ok="after", failed="after")},
        subgraphs={"sg": subgraph(*inner, on_error="failed")},
    )


BRANCHES = (
    {name: call("t.work") for name in ("busy", "bad", "quick")},
    "START busy {0}; START bad {0}; START quick {0}",
)
# `after` has a tool of its own, as by order a cancelled `quick` could take its answer.
CAUGHT = caught((BRANCHES[0], BRANCHES[1].format("ok")), after="ext.last")
UNCAUGHT = workflow(BRANCHES[0], BRANCHES[1].format("done"))


class Race:
    """`busy` calls until it is cancelled. Live, `bad` fails after five of those calls; on replay, at any moment."""

    def __init__(self):
        self.count, self.fifth = itertools.count(), threading.Event()
        self.seen = []
        self.tools = external(
            next=lambda: self.next(), fail=lambda: self.fail(), echo=echo, last=lambda value: value
        )

    def __call__(self, ctx):
        jitter()
        if ctx.node.name == "bad":
            return ctx.tool("ext.fail")
        if ctx.node.name == "quick":
            return ctx.tool("ext.echo", value=0)
        self.seen.append(seen := [])
        while True:
            seen.append(ctx.tool("ext.next"))

    def next(self):
        time.sleep(0.001)
        if (number := next(self.count)) == 5:
            self.fifth.set()
        return number

    def fail(self):
        assert self.fifth.wait(WAIT_S)
        raise PlanningFailed("out of reach")


def outcome(result):
    return result.success, str(result.error), result.outputs, [str(error) for error in result.caught_errors]


@pytest.mark.parametrize(("graph", "path"), [(CAUGHT, "run.mcap"), (UNCAUGHT, "run.failed.mcap")])
@pytest.mark.parametrize("options", [{}, {"max_node_workers": 1}, {"match": "order"}])
def test_a_branch_that_a_failure_cancelled_comes_exactly_as_far_on_replay(graph, path, options):
    race = Race()
    recorded = run(race, race.tools, graph, record="run.mcap", keep_failed=True)
    assert "out of reach" in str(outcome(recorded))
    assert [outcome(result) for result in replays(graph, race, path, 40, **options)] == [
        outcome(recorded)
    ] * 40
    assert race.seen == [race.seen[0]] * 41


def test_a_send_whose_copy_failed_replays_that_failure_and_no_other():
    def work(ctx):
        jitter()
        if ctx.tool("ext.echo", value=ctx.copy) % 10 == 9 or ctx.copy > 40:
            raise PlanningFailed(f"copy {ctx.copy}")

    graph = caught(
        (
            {"fan": router("fan.py", count=60) | {"sends": ["copy"]}, "copy": call("t.work")},
            "START fan; copy ok",
        )
    )
    recorded = run(work, external(echo=echo), graph, record="run.mcap")
    assert recorded.success and recorded.caught_errors
    assert [outcome(result) for result in replays(graph, work, "run.mcap", 40)] == [outcome(recorded)] * 40


def shrugging(ctx):
    with contextlib.suppress(PlanningFailed):
        ctx.tool("ext.fail")


@pytest.mark.parametrize(
    ("node", "instead", "fault"),
    [
        ("busy", lambda ctx: ctx.tool("ext.next"), ReplayMismatch),
        ("bad", shrugging, ReplayExhausted),
        ("quick", lambda ctx: [ctx.tool("ext.echo", value=0) for _ in "ab"], ReplayExhausted),
    ],
)
def test_a_change_to_a_cancelled_fork_is_still_a_departure(node, instead, fault):
    race, ended = Race(), threading.Event()

    def quick_first(ctx):
        if ctx.node.name == "busy":
            assert ended.wait(WAIT_S)
        output = race(ctx)
        ended.set()
        return output

    assert run(quick_first, race.tools, CAUGHT, record="run.mcap").success
    result = replay(lambda ctx: (instead if ctx.node.name == node else race)(ctx), graph=CAUGHT)
    assert type(result.error) is fault


def polling(seen):
    def work(ctx):
        while True:
            seen.append(ctx.tool("ext.next"))

    return work


@pytest.mark.parametrize("graph", [workflow({"work": call("t.work")}), UNCAUGHT])
def test_a_run_that_ctrl_c_ended_replays_to_the_same_place(graph):
    count, live, again = itertools.count(), [], []

    def next_number(ctx):
        if (number := next(count)) == 9:
            os.kill(os.getpid(), signal.SIGINT)
            assert ctx.cancel_token.wait(WAIT_S)
            ctx.cancel_token.raise_if_set()
        return number

    with pytest.raises(KeyboardInterrupt):
        run(polling(live), external(next=next_number), graph, record="run.mcap", keep_failed=True)
    assert files() == ["fan.py", "run.failed.mcap"]
    error = replay(polling(again), "run.failed.mcap", graph).error
    assert isinstance(error, TaskCancelled) and "interrupted" in str(error)
    assert sorted(again) == sorted(live)


def test_a_tripped_guard_replays_with_or_without_its_limit(monkeypatch):
    monkeypatch.setattr("gap_cassette.replay.cancellations._STALL_S", 0.05)
    limit = {"max_calls": {"perception": 6}}
    see = tool("ext.next", external=True, tags=("perception",))(lambda: 0)
    recorded = run(polling([]), [see], UNCAUGHT, record="run.mcap", keep_failed=True, **limit)
    assert isinstance(recorded.error, GuardLimitExceeded)
    for options in (limit, {}):
        results = replays(UNCAUGHT, polling([]), "run.failed.mcap", 10, **options)
        assert {type(result.error) for result in results} == {GuardLimitExceeded}
