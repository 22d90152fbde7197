import collections
import threading

import numpy as np
import pytest

import gap
from gap.errors import PerceptionFailed, StreamUnavailable, TaskCancelled
from gap.tools import tool
from gap_core.events import NodeFinished, NodeStarted, StreamRead
from gap_streaming import producer
from tests.graphs import call, ref, subgraph, workflow
from tests.listener import Listener

FEED = {**call("t.feed"), "streaming": True}
READ = call("t.read", value=ref("feed"))
SIDE_BY_SIDE = workflow({"feed": FEED, "read": READ}, "START feed; START read done")
PAUSED = {"feed": FEED, "pause": call("t.pause"), "read": READ}
AFTER_A_PAUSE = workflow(PAUSED, "START feed; START pause read done")


def run(graph, feed, read=lambda value: value, pause=lambda: None, tools=(), **options):
    own = [tool("t.feed", streaming=True)(feed), tool("t.read")(read), tool("t.pause")(pause)]
    return gap.execute(graph, tools=[*own, *tools], trace=False, **options)


def publishing(value):
    def feed(ctx):
        ctx.publish(value)
        ctx.cancel_token.wait(10)
        ctx.cancel_token.raise_if_set()

    return feed


def in_subgraph(inner):
    nodes = {"sg": {"type": "subgraph", "ref": "sg"}, "after": call("t.read", value=ref("sg"))}
    return workflow(nodes, "START sg after done", subgraphs={"sg": inner})


def test_a_reader_in_the_same_step_waits_for_the_first_value():
    listener = Listener()

    def feed(ctx):
        while not any(event.ctx.node_id == "read" for event in listener.of(NodeStarted)):
            ctx.cancel_token.wait(0.001)
        publishing(7)(ctx)

    result = run(SIDE_BY_SIDE, feed, plugins=[listener])
    assert (result.success, result.outputs) == (True, {"read": 7})
    assert [event.error for event in listener.of(NodeFinished)] == [None] * 3
    assert [(e.ctx.node_id, e.seq, e.stream, e.value) for e in listener.of(StreamRead)] == [
        ("read", 0, "feed", 7)
    ]


def test_a_stream_holds_up_no_other_node_and_takes_no_worker():
    published = threading.Event()

    def feed(ctx):
        for value in range(3):
            ctx.publish(value)
        published.set()
        ctx.cancel_token.wait(10)

    result = run(AFTER_A_PAUSE, feed, pause=lambda: published.wait(10), max_node_workers=1)
    assert result.outputs == {"pause": True, "read": 2}


@pytest.mark.parametrize("prefix", ["", "async "])
def test_a_script_streams_whatever_it_says_it_returns(prefix, tmp_path):
    (tmp_path / "feed.py").write_text(
        "from typing import TypedDict\n"
        "class Last(TypedDict):\n    count: int\n"
        f"{prefix}def run(ctx, x) -> Last:\n    ctx.publish({{'seen': [x]}})\n"
    )
    feed = {"type": "script", "script": "feed.py", "streaming": True, "inputs": {"x": ref("in.x")}}
    nodes = {"feed": feed, "read": call("t.read", value=ref("feed.seen.0"))}
    result = run(workflow(nodes, "START feed; START read done"), lambda: None, inputs={"x": 4})
    assert (result.outputs, result.caught_errors) == ({"read": 4}, [])


def test_a_reader_gives_up_after_the_timeout(monkeypatch):
    assert producer.FIRST_VALUE_TIMEOUT_S == 60
    monkeypatch.setattr(producer, "FIRST_VALUE_TIMEOUT_S", 0.01)
    result = run(SIDE_BY_SIDE, lambda ctx: ctx.cancel_token.wait(10))
    assert isinstance(result.error.cause, StreamUnavailable)
    assert "'feed' gave no value within 0.01 s" in str(result.error)


def test_a_producer_that_returns_without_publishing_fails_its_readers_at_once():
    assert "returned without calling ctx.publish" in str(run(SIDE_BY_SIDE, lambda: 3).error)


def failing_after(values, failure):
    """A producer that raises, and a pause that lasts until it is cancelled."""

    def feed(ctx):
        for value in values:
            ctx.publish(value)
        raise failure

    def pause(ctx):
        assert ctx.cancel_token.wait(10)

    return {"feed": feed, "pause": pause}


@pytest.mark.parametrize(
    ("graph", "values"),
    [
        (SIDE_BY_SIDE, []),
        (AFTER_A_PAUSE, ["stale"]),
        (workflow({"feed": FEED, "pause": call("t.pause")}, "START feed; START pause done"), []),
    ],
)
def test_a_producer_that_raises_fails_its_scope_whether_it_is_read_or_not(graph, values):
    failure = PerceptionFailed("lost it")
    result = run(graph, **failing_after(values, failure))
    assert (result.error.node_id, result.error.cause, result.caught_errors) == ("feed", failure, [])
    assert result.outputs == {}


def test_on_error_catches_a_producers_failure_and_the_stream_is_left_unbound():
    edges = "START feed; START pause read ok"
    inner = subgraph(PAUSED, edges, outputs={"last": ref("feed")}, on_error="lost")
    result = run(in_subgraph(inner), **failing_after([1], OSError("unplugged")))
    assert result.outputs["after"] == {"_exit": "lost"}
    assert [error.node_id for error in result.caught_errors] == ["sg.feed"]


def test_a_subgraph_ends_its_streams_and_binds_their_last_values_without_waiting():
    ended = []

    def feed(ctx, value):
        if value:
            ctx.publish(value)
        else:
            silent_began.set()
        ended.append(ctx.cancel_token.wait(10))

    silent_began = threading.Event()
    nodes = {
        "feed": {**FEED, "inputs": {"value": 5}},
        "silent": {**FEED, "inputs": {"value": None}},
        "read": READ,
    }
    edges = "START feed; START silent; START read ok"
    inner = subgraph(nodes, edges, outputs={"last": ref("feed"), "none": ref("silent")})
    result = run(in_subgraph(inner), feed, lambda value: (silent_began.wait(10), value, ended.copy())[1:])
    assert result.outputs["after"] == ({"last": 5, "_exit": "ok"}, [True, True])


def test_a_scope_that_fails_cancels_its_streams():
    ended = []

    def feed(ctx):
        ctx.publish(0)
        ended.append(ctx.cancel_token.wait(10))

    result = run(SIDE_BY_SIDE, feed, lambda value: 1 / value)
    assert (type(result.error.cause), ended) == (ZeroDivisionError, [True])


def test_a_straggler_is_left_behind_and_can_neither_call_nor_publish_nor_trip_a_guard(monkeypatch, caplog):
    monkeypatch.setenv("GAP_PARALLEL_CANCEL_GRACE_S", "0.01")
    scope_ended, tried, refused = threading.Event(), threading.Event(), []

    def feed(ctx):
        ctx.publish(1)
        scope_ended.wait(10)
        for attempt in (lambda: ctx.tool("t.pause"), lambda: ctx.tool("t.move"), lambda: ctx.publish(2)):
            try:
                attempt()
            except TaskCancelled:
                refused.append(threading.current_thread().daemon)
        tried.set()

    def read(value):
        if value != 1:
            scope_ended.set()
            tried.wait(10)

    inner = subgraph({"feed": FEED, "read": READ}, "START feed; START read ok")
    move = tool("t.move", tags="sim_step")(lambda: None)
    result = run(in_subgraph(inner), feed, read, tools=[move], max_calls={"sim_step": 0})
    assert (result.success, refused) == (True, [True] * 3)
    assert "'sg.feed' did not stop within the grace time" in caplog.text


def test_cancelling_the_run_wakes_a_reader_that_waits():
    feed = tool("t.feed", streaming=True)(lambda: executor.cancel())
    executor = gap.WorkflowExecutor(SIDE_BY_SIDE, tools=[feed, tool("t.read")(lambda value: 0)], trace=False)
    with executor, pytest.raises(TaskCancelled):
        executor.execute()


def test_a_new_pass_ends_the_streams_in_its_loop_and_starts_them_with_its_own_inputs():
    running, seen = set(), []

    def feed(ctx, gate, lap):
        running.add(lap)
        try:
            publishing(lap)(ctx)
        finally:
            running.remove(lap)

    def lap(ctx):
        assert not running
        return {"number": ctx.visit, "last": ctx.visit == 3}

    def turn(lap, fed):
        seen.append(fed)
        return lap

    nodes = {
        "gate": {**call("t.gate"), "streaming": True},
        "feed": {**FEED, "inputs": {"gate": ref("gate"), "lap": ref("lap.number")}},
        "lap": call("t.lap"),
        "turn": call("t.turn", lap=ref("lap"), fed=ref("feed")),
        "read": READ,
    }
    graph = workflow(nodes, "START lap feed; lap gate; lap turn; read done")
    graph["conditional_edges"]["turn"] = {
        "router_field": "last",
        "mapping": {"false": "lap", "true": "read"},
    }
    gate = tool("t.gate", streaming=True)(publishing("open"))
    result = run(graph, feed, tools=[gate, tool("t.lap")(lap), tool("t.turn")(turn)])
    assert (result.error, result.outputs["read"], seen) == (None, 3, [0, 1, 2, 3])


def test_each_visit_of_a_subgraph_has_its_own_stream():
    counter = iter(range(9))
    inner = subgraph({"feed": FEED, "read": READ}, "START feed; START read ok", outputs={"n": ref("read")})
    visit = {"type": "subgraph", "ref": "sg"}
    nodes = {"a": visit, "b": visit, "both": call("t.read", value=[ref("a.n"), ref("b.n")])}
    graph = workflow(nodes, "START a b both done", subgraphs={"sg": inner})
    assert run(graph, lambda ctx: publishing(next(counter))(ctx)).outputs["both"] == [0, 1]


def test_the_references_of_one_visit_read_one_snapshot():
    asked, answered = threading.Event(), threading.Event()

    class Slow:
        @property
        def field(self):
            asked.set()
            return answered.wait(10)

    def feed(ctx):
        ctx.publish({"rgb": 1, "depth": 1})
        asked.wait(10)
        ctx.publish({"rgb": 2, "depth": 2})
        answered.set()

    read = call("t.read", value=[ref("feed.rgb"), ref("in.slow.field"), ref("feed.depth")])
    graph = workflow({"feed": FEED, "read": read}, "START feed; START read done")
    assert run(graph, feed, inputs={"slow": Slow()}).outputs["read"] == [1, True, 1]


def test_neither_the_producer_nor_a_reader_can_change_a_published_value():
    reused = threading.Event()

    def feed(ctx):
        frame = {"depth": np.ones(3)}
        ctx.publish(frame)
        frame["depth"][:] = 2
        reused.set()

    def spoil(value):
        reused.wait(10)
        value["depth"][:] = 3

    nodes = {**PAUSED, "pause": call("t.pause", value=ref("feed"))}
    result = run(workflow(nodes, "START feed; START pause read done"), feed, pause=spoil)
    assert result.outputs["read"]["depth"].tolist() == [1, 1, 1]


def test_only_a_streaming_node_can_publish():
    graph = workflow({"pause": call("t.pause")})
    result = run(graph, lambda: None, pause=lambda ctx: ctx.publish(1))
    assert isinstance(result.error.cause, RuntimeError)


def test_runs_with_streams_leave_no_thread_behind():
    before = set(threading.enumerate())
    for _ in range(50):
        assert run(SIDE_BY_SIDE, publishing(1)).success
    for thread in set(threading.enumerate()) - before:
        thread.join(2)
    assert set(threading.enumerate()) <= before


def codes(graph, **options):
    tools = [tool("t.feed", streaming=True)(lambda: None), tool("t.pause")(lambda: None)]
    return [(each.code, each.path) for each in gap.validate(graph, tools=tools, **options).findings]


def test_s3_a_streaming_node_has_no_outgoing_edge_in_any_scope():
    assert codes(workflow({"feed": FEED})) == [("S3", "$.edges[1]")]
    graph = workflow({"feed": FEED}, "START feed")
    graph["conditional_edges"]["feed"] = {"router_field": "x", "mapping": {"a": "done"}}
    assert codes(graph) == [("S3", "$.conditional_edges.feed")]
    inner = subgraph({"feed": FEED})
    graph = workflow({"sg": {"type": "subgraph", "ref": "sg"}}, "START sg done", subgraphs={"sg": inner})
    assert codes(graph) == [("S3", "$.subgraphs.sg.edges[1]")]


def test_s4_a_tool_node_streams_exactly_when_its_tool_does():
    unmarked = workflow({"feed": {**FEED, "streaming": False}})
    assert codes(unmarked) == [("S4", "$.nodes.feed")]
    assert codes(unmarked, structure_only=True) == []
    marked = workflow({"feed": {**call("t.pause"), "streaming": True}}, "START feed; START done")
    assert codes(marked) == [("S4", "$.nodes.feed.streaming")]


def test_a_streaming_node_cannot_be_sent_to():
    fan = {"type": "router", "script": "fan.py", "sends": ["feed"]}
    graph = workflow({"fan": fan, "feed": FEED}, "START fan done")
    assert codes(graph, structure_only=True) == [("bad-send-target", "$.nodes.fan.sends[0]")]


def test_a_buffer_inside_a_named_tuple_or_an_ordered_dict_is_copied_too():
    Sighting, reused = collections.namedtuple("Sighting", "depth"), threading.Event()

    @tool("t.feed", streaming=True)
    def feed(ctx):
        buffer = np.zeros(1)
        ctx.publish(collections.OrderedDict(seen=Sighting(buffer)))
        buffer[0] = 9
        reused.set()

    @tool("t.read")
    def read(value):
        assert reused.wait(10)
        return type(value), value["seen"].depth[0]

    nodes = {
        "feed": {"type": "tool", "tool": "t.feed", "streaming": True},
        "read": {"type": "tool", "tool": "t.read", "inputs": {"value": {"$ref": "feed"}}},
    }
    result = gap.execute(workflow(nodes, "START feed; START read done"), tools=[feed, read], trace=False)
    assert result.outputs["read"] == (collections.OrderedDict, 0)
