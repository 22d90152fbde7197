import json
import os
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import gap
from gap_core import errors
from gap_core.tools import tool
from tests.gap_nodeset.helpers import PACK, Caller, Notes, command, fifo
from tests.graphs import WAIT_S, call, codes, ref, workflow


@tool(name="here.plan")
def plan(goal):
    if goal is None:
        raise errors.PlanningFailed("no goal")
    return [goal]


@pytest.fixture(scope="module")
def served():
    with Caller(PACK, tools=[plan]) as caller:
        yield caller


def test_a_tool_runs_in_one_other_process_for_all_runs(served):
    assert served("p.add", a=2) == {"total": 3}
    assert served("p.pid") == served("p.pid") != os.getpid()
    assert not [name for name, module in sys.modules.items() if vars(module).get("__file__") == str(PACK)]


def test_a_proxy_describes_itself_as_its_tool_does(served):
    proxy = served.executor.setup.tools.find("p.add")
    assert (proxy.tags, proxy.summary, proxy.external) == (("perception",), "Add two numbers.", True)
    assert [(name, p.shape.name, p.required) for name, p in proxy.signature.parameters.items()] == [
        ("a", "float", True),
        ("b", "float", False),
    ]
    assert "Returns {total: float}" in command("tools", "show", "p.add", "--nodeset", PACK).stdout


def test_validation_finds_the_same_faults_as_in_process():
    from tests.gap_nodeset import pack

    graph = workflow(
        {"a": call("p.add", a="one"), "b": call("p.add"), "c": call("p.echo", value=ref("a.sum"))}
    )
    found = codes(graph, tools=[pack])
    del sys.modules[pack.__name__]
    assert len(found) == 3
    assert codes(graph, nodesets=[PACK]) == found


def test_guards_count_served_calls():
    graph = workflow({"a": call("p.add", a=1), "b": call("p.add", a=1)})
    result = gap.execute(graph, nodesets=[PACK], max_calls={"perception": 1}, trace=False)
    assert isinstance(result.error, errors.GuardLimitExceeded)


@settings(max_examples=40)
@given(
    arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0, max_side=40)), st.text()
)
def test_values_come_back_unchanged(served, array, text):
    back = served("p.echo", value={1: (array, text)})[1]
    assert (type(back), back[1], back[0].dtype, back[0].shape) == (tuple, text, array.dtype, array.shape)
    assert back[0].tobytes() == array.tobytes()


def test_large_values_come_back_whole_and_writable_and_stay_so(served):
    frames = [np.random.default_rng(seed).random((480, 640)) for seed in range(5)]
    back, blob = served("p.echo", value=[frames, b"x" * 300_000])
    assert not served("p.relay", name="p.echo", arguments={"value": np.zeros((480, 640))}).any()
    assert np.array_equal(back, frames) and back[0].flags.writeable and blob == b"x" * 300_000


def test_arrays_that_are_published_faster_than_they_are_read_stay_apart(served):
    def collect(ctx):
        ctx.publisher = published.append
        return ctx.tool("p.burst", values=frames)

    frames, published = [np.full(20_000, n) for n in range(50)], []
    assert np.array_equal(served("here.forward", job=collect), frames[0])
    assert np.array_equal(published, frames)


@pytest.mark.parametrize(
    ("how", "base", "described"),
    [
        ("gap", errors.PlanningFailed, "PlanningFailed: no path"),
        ("tool", errors.ToolError, "ToolError: p.fail: bad box"),
        ("subclass", errors.GraspFailed, "NoGrip: slipped"),
        ("key", KeyError, "KeyError: 'cube'"),
        ("file", FileNotFoundError, "FileNotFoundError: [Errno 2] No such file: 'weights.pt'"),
        ("library", RuntimeError, "OutOfMemory: of 8 GiB"),
        ("stdlib", json.JSONDecodeError, "JSONDecodeError: bad: line 1 column 2 (char 1)"),
        ("odd", Exception, "Odd: {1, 2}"),
        ("mute", errors.ToolError, "ToolError: p.fail: Mute"),
        ("exit", errors.ToolError, "ToolError: p.fail: SystemExit: 3"),
    ],
)
def test_an_exception_keeps_its_class_message_and_traceback(served, how, base, described):
    before = served("p.pid")
    with pytest.raises(base) as caught:
        served("p.fail", how=how)
    assert errors.describe(caught.value) == described
    assert f'File "{PACK}"' in "".join(traceback.format_exception(caught.value))
    assert served("p.pid") == before


def test_a_value_that_cannot_be_sent_is_named(served):
    with pytest.raises(errors.ToolError, match=r"arguments\['value'\]\[0\]: its type is set"):
        served("p.echo", value=[{1}])
    with pytest.raises(errors.ToolError, match=r"result\['labels'\]: its type is set"):
        served("p.unsendable")


def test_calls_run_at_the_same_time(served):
    meetings = [served.later("p.meet") for _ in range(4)]
    assert sorted(meeting.result(WAIT_S) for meeting in meetings) == [0, 1, 2, 3]


def test_serial_tools_run_on_the_main_thread(served):
    assert served("p.thread") is True


def test_a_serial_call_that_is_cancelled_in_the_queue_never_runs(served):
    started, release = fifo("started"), fifo("release")
    blocked = served.later("p.block", started=str(started), release=str(release))
    started.read_text()
    (first_run,) = served.executor._running
    queued = served.later("p.touch", path=str(Path("touched").absolute()))
    while not (others := served.executor._running - {first_run}):
        pass
    served("p.pid")
    others.pop().stop(errors.TaskCancelled("enough"))
    assert isinstance(queued.exception(WAIT_S), errors.TaskCancelled)
    served("p.pid")
    release.write_text("go")
    blocked.result(WAIT_S)
    served("p.thread")
    assert not Path("touched").exists()


@pytest.mark.parametrize("name", ["p.add_async", "p.hand_on", "p.run_async", "p.request", "p.request_async"])
def test_an_async_tool_is_awaited_once(served, name):
    assert served(name, a=1, b=2) == 3


@pytest.mark.parametrize("kind", ["plain", "async", "awaited"])
def test_a_generator_is_refused_as_its_body_would_never_run(served, kind):
    with pytest.raises(errors.ToolError, match="generator, whose body would never run"):
        served("p.generate", kind=kind)


@pytest.mark.parametrize("name", ["p.wait", "p.wait_async", "p.wait_request", "p.sleep"])
def test_cancelling_reaches_the_tool_and_spares_the_server(served, name):
    before, started, stopped = served("p.pid"), fifo("started"), fifo("stopped")
    waiting = served.later(name, started=str(started), stopped=str(stopped))
    assert started.read_text() == "waiter"
    served.executor.cancel()
    assert isinstance(waiting.exception(WAIT_S), errors.TaskCancelled)
    assert stopped.read_text() == "cancelled"
    assert served("p.pid") == before


def test_a_served_tool_can_call_the_tools_of_the_run(served):
    assert served("p.relay", name="here.plan", arguments={"goal": 4}) == [4]
    assert served("p.relay", name="here.plan", arguments={"goal": None}) == "caught no goal"
    assert served("p.relay", name="p.add", arguments={"a": 4}) == {"total": 5}
    with pytest.raises(FileNotFoundError):  # Not taken for a fault of the connection.
        served("p.relay", name="p.fail", arguments={"how": "file"})


def test_a_streaming_tool_publishes_until_its_scope_ends():
    stopped = Path("stopped").absolute()
    nodes = {
        "counter": {**call("p.count", stopped=str(stopped)), "streaming": True},
        "read": call("p.echo", value=ref("counter.count")),
    }
    os.mkfifo(stopped)
    graph = workflow(nodes, "START counter; START read done")
    with gap.WorkflowExecutor(graph, nodesets=[PACK], trace=False) as executor:
        assert executor.execute().outputs["read"] == 1
        assert stopped.read_text() == "cancelled"


def test_output_reaches_the_trace_without_secrets():
    notes = Notes()
    with Caller(PACK, plugins=[notes]) as served:
        served("p.say", text="héllo", api_key="hunter22")
    assert notes.text == "loading the pack\nhéllo <redacted>\nfrom C, with no end \ufffd"


def test_served_calls_replay_with_no_server():
    nodes = {"a": call("p.add", a=1), "b": call("p.relay", name="p.add", arguments={"a": ref("a.total")})}
    live = gap.execute(workflow(nodes), nodesets=[PACK], record="run.mcap", trace=False)
    replayed = gap.execute(workflow(nodes), nodesets=["gone.py"], replay="run.mcap", trace=False)
    assert replayed.error is None
    assert replayed.outputs == live.outputs == {"a": {"total": 2}, "b": {"total": 3}}
