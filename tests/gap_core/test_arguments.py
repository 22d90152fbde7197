import asyncio
import functools
import threading
from collections import namedtuple
from dataclasses import make_dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gap
from gap.builder import Ref
from gap.errors import GraphValidationError, TaskCancelled, ToolError
from gap_core import hookimpl
from gap_core.errors import PipelineError
from gap_core.extensions import Extension
from gap_core.tools import ToolPack, tool
from gap_core.values.secrets import Secrets
from tests.arms import LoggingArm
from tests.graphs import WAIT_S, by, call, ref, run, tools_of, workflow

SOURCE = {
    "list": [{"x": 1}, {"x": 2}],
    "array": np.arange(6).reshape(2, 3),
    "object": SimpleNamespace(shown=5, _hidden=6),
    "keys": {"0": "text", 1: "number", "items": "a key"},
    "none": None,
}


def read(value):
    graph = workflow({"a": call("t.source"), "b": call("t.echo", value=value)})
    return run(graph, source=lambda: SOURCE, echo=lambda value: value)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("a.list.0.x", 1),
        ("a.list.-1.x", 2),
        ("a.list[1].x", 2),
        ("a.array.1.2", 5),
        ("a.array.shape.0", 2),
        ("a.object.shown", 5),
        ("a.keys.0", "text"),
        ("a.keys.1", "number"),
        ("a.keys.items", "a key"),
        ("a.none", None),
    ],
)
def test_each_part_of_a_reference_is_an_index_a_key_or_an_attribute(path, expected):
    assert read(ref(path)).outputs["b"] == expected


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("a.lsit", "Did you mean 'list'"),
        ("a.list.2", "no item 2 among 2"),
        ("a.object._hidden", "no public field"),
        ("a.object.__class__", "no public field"),
        ("a.none.x", "None has no"),
        ("a.keys.values", "no key 'values'"),
        ("a.list.count", "'count' is a method of the list"),
        ("a.array.max", "'max' is a method of the ndarray"),
    ],
)
def test_a_reference_that_leads_nowhere_says_where_it_stopped(path, said):
    error = read(ref(path)).error
    assert error.node_id == "b" and path in str(error) and said in str(error)


PARTS = [
    "list",
    "array",
    "object",
    "keys",
    "none",
    "x",
    "shown",
    "_hidden",
    "items",
    "shape",
    "T",
    "__class__",
]
PARTS += ["0", "1", "-1", "-0", "7", "9" * 5000, "\u0661", "\u00b2", "", " "]


@settings(max_examples=500)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([".{}"] * 6 + ["[{}]", "[{}", "]{}"]),
            st.sampled_from(PARTS) | st.text(max_size=2),
        ),
        max_size=4,
    )
)
def test_any_reference_gives_a_plain_value_or_one_of_our_errors(parts):
    result = read(ref("a" + "".join(form.format(part) for form, part in parts)))
    if result.success:
        assert not callable(result.outputs["b"]) and not any(part.startswith("_") for _, part in parts)
    else:
        assert isinstance(result.error, GraphValidationError) or isinstance(result.error.cause, PipelineError)


def test_references_resolve_at_any_depth_inside_literals():
    assert read({"k": [0, {"deep": (ref("a.list.0.x"),)}]}).outputs["b"] == {"k": [0, {"deep": (1,)}]}


def test_literals_are_fresh_for_each_visit_and_the_callers_dict_is_untouched():
    seen = []

    def spoil(nested, array):
        seen.append((list(nested["items"]), array.tolist()))
        nested["items"].append(9)
        array += 1
        return {"again": len(seen) % 2 == 1}

    node = call("t.spoil", nested={"items": [1]}, array=np.zeros(1))
    graph = workflow({"a": node}, "START a", {"a": by("again", true="a", false="done")})
    executor = gap.WorkflowExecutor(graph, tools=tools_of(spoil=spoil), trace=False)
    executor.execute()
    executor.execute()
    assert seen == [([1], [0.0])] * 4
    assert node["inputs"]["nested"] == {"items": [1]}


def move(pose, tolerance=0.1):
    return {"pose": pose, "tolerance": tolerance}


def calling(**arguments):
    return run(workflow({"a": call("t.outer")}), outer=lambda ctx: ctx.tool("t.move", **arguments), move=move)


def test_dispatch_drops_unknown_keywords_with_one_warning(caplog):
    def outer(ctx):
        return [ctx.tool("t.move", pose=index, colour="red")["pose"] for index in range(3)]

    assert run(workflow({"a": call("t.outer")}), outer=outer, move=move).outputs["a"] == [0, 1, 2]
    assert caplog.text.count("'colour'") == 1


def test_a_nodes_unknown_input_is_dropped_with_one_warning(caplog):
    assert run(workflow({"a": call("t.move", pose=1, colour="red")}), move=move).success
    assert caplog.text.count("does not take 'colour'") == 1


def test_a_near_miss_of_an_unsupplied_parameter_is_an_error():
    cause = calling(pose=1, tolerence=0.5).error.cause
    assert isinstance(cause, ToolError) and "Did you mean 'tolerance'" in str(cause)
    assert calling(pose=1, tolerance=0.5, tolerence=9).outputs["a"]["tolerance"] == 0.5
    before_the_run = run(workflow({"a": call("t.move", pose=1, tolerence=2)}), move=move).error
    assert isinstance(before_the_run, GraphValidationError)


def test_a_missing_argument_and_an_unknown_tool_are_tool_errors():
    assert "needs 'pose'" in str(calling().error)
    cause = run(workflow({"a": call("t.outer")}), outer=lambda ctx: ctx.tool("t.mvoe"), move=move).error.cause
    assert (type(cause), cause.tool) == (ToolError, "t.mvoe") and "'t.move'" in cause.detail


def test_a_connector_is_advised_only_when_there_is_none():
    graph = workflow({"a": call("sim.check_success")})
    assert "give --sim SCENE" in str(run(graph).error)
    message = str(run(graph, LoggingArm()).error)
    assert "The connector that was given has no such tool." in message and "--sim" not in message
    assert "Did you mean 'robot.nudge'?" in str(run(workflow({"a": call("robot.nugde")}), LoggingArm()).error)


def test_ctx_is_injected_only_where_it_is_declared_and_name_is_an_ordinary_keyword():
    def outer(ctx):
        return ctx.tool("t.plain", name="n"), ctx.tool("t.aware") is ctx, isinstance(ctx, gap.NodeContext)

    result = run(
        workflow({"a": call("t.outer")}), outer=outer, plain=lambda **kwargs: kwargs, aware=lambda ctx: ctx
    )
    assert result.outputs["a"] == ({"name": "n"}, True, True)


def test_publishing_from_a_node_that_is_not_streaming_raises():
    result = run(workflow({"a": call("t.say")}), say=lambda ctx: ctx.publish(1))
    assert isinstance(result.error.cause, RuntimeError)


def test_a_marked_function_can_still_be_called_and_scope_changes_nothing():
    @tool(name="t.double", summary="Twice.", tags=("planning",), scope="runtime")
    def double(x):
        return 2 * x

    assert double(2) == 4
    assert gap.execute(workflow({"a": call("t.double", x=3)}), tools=[double], trace=False).outputs == {
        "a": 6
    }


def test_async_tools_work_also_from_one_another_and_under_a_running_loop():
    async def inner(x):
        await asyncio.sleep(0)
        return x + 1

    async def outer(ctx):
        return ctx.tool("t.inner", x=1)

    async def from_a_loop():
        return run(workflow({"a": call("t.outer")}), inner=inner, outer=outer)

    assert asyncio.run(from_a_loop()).outputs == {"a": 2}


def test_a_stop_cancels_an_async_tool_at_its_await():
    started, unwound = threading.Event(), threading.Event()

    async def hang():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            unwound.set()

    executor = gap.WorkflowExecutor(workflow({"a": call("t.hang")}), tools=tools_of(hang=hang), trace=False)
    threading.Thread(target=lambda: started.wait(WAIT_S) and executor.cancel()).start()
    assert isinstance(executor.attempt().error, TaskCancelled)
    assert unwound.is_set()


def test_a_secret_that_turns_up_in_an_error_is_hidden():
    def login(api_key):
        raise PermissionError(f"bad key {api_key}")

    def outer(ctx):
        ctx.tool("t.greet", password="made-up-at-run-time")
        raise ValueError("after made-up-at-run-time")

    literal = run(workflow({"a": call("t.login", api_key="sk-12345")}), login=login).error
    dynamic = run(workflow({"a": call("t.outer")}), outer=outer, greet=lambda password: None).error
    assert str(literal) == "Node 'a' failed: PermissionError: bad key <redacted>"
    assert "made-up" not in str(dynamic) + repr(dynamic)


def test_a_secret_from_a_result_is_hidden_though_it_goes_on_under_another_name():
    def fetch(url):
        raise OSError(f"cannot fetch {url}")

    tools = {
        "login": lambda: (200, {"session": {"access_token": "sk-12345678"}}),
        "fetch": fetch,
        "both": lambda ctx: fetch("/?k=" + ctx.tool("t.login")[1]["session"]["access_token"]),
    }
    by_reference = workflow({"a": call("t.login"), "b": call("t.fetch", url=ref("a.1.session.access_token"))})
    for graph in (by_reference, workflow({"b": call("t.both")})):
        assert str(run(graph, **tools).error).endswith("<redacted>")


def test_redacting_keeps_a_flag_and_reaches_into_a_text_array():
    kept = Secrets().redact({"has_token": False, "api_key": "hunter22", "lines": np.array(["k hunter22"])})
    assert kept["has_token"] is False and kept["lines"].tolist() == ["k <redacted>"]


def test_a_coroutine_is_run_once_whichever_function_makes_or_runs_it():
    async def measure():
        return 5

    blocking = functools.wraps(measure)(lambda: asyncio.run(measure()))
    graph = workflow({"a": call("t.handing_on"), "b": call("t.blocking")})
    assert run(graph, handing_on=lambda: measure(), blocking=blocking).outputs == {"a": 5, "b": 5}


def test_tools_must_be_a_list():
    result = gap.execute(workflow({"a": call("t.f")}), tools=tools_of(f=lambda: 1)[0], trace=False)
    assert "Give a list" in str(result.error)


def test_a_pack_is_prepared_again_after_a_failure():
    attempts = []

    def prepare(name):
        attempts.append(name)
        if len(attempts) == 1:
            raise ToolError(name, "Not ready.")

    class Late:
        @hookimpl
        def gap_extensions(self):
            pack = ToolPack("late", lambda: [tool(name="late.f")(lambda: 1)], prepare)
            return [Extension("late", lambda setup: setup.tools.add([pack], "late"))]

    def twice(ctx):
        with pytest.raises(ToolError, match="Not ready"):
            ctx.tool("late.f")
        return ctx.tool("late.f")

    result = run(workflow({"a": call("t.twice")}), options={"plugins": [Late()]}, twice=twice)
    assert result.outputs == {"a": 1} and attempts == ["late.f"] * 2


def test_a_builders_ref_works_in_a_dict_too():
    assert read(Ref("a.list.1.x")).outputs["b"] == 2


def test_a_password_or_key_inside_an_address_reaches_no_trace_or_error():
    def connect(url):
        raise ConnectionError(f"cannot reach {url}")

    graph = workflow({"a": call("t.connect", url="wss://me:hunter22@host/x?model=pi0&api_key=sk-98765")})
    result = run(graph, options={"trace": True}, connect=connect)
    written = b"".join(file.read_bytes() for file in result.trace_path.rglob("*") if file.is_file())
    assert "wss://me:<redacted>@host/x?model=pi0&api_key=<redacted>" in str(result.error)
    assert b"model=pi0" in written and b"hunter22" not in written and b"sk-98765" not in written


def test_a_secret_in_an_address_is_hidden_in_its_decoded_form_too():
    secrets = Secrets()
    secrets.learn("wss://me:p%40ss@word@host/?api%5Fkey=a%2Fb+cd")
    assert secrets.scrub("p@ss@word, a/b cd, a/b+cd, host") == "<redacted>, <redacted>, <redacted>, host"


@given(
    st.lists(st.text("a1", min_size=6, max_size=8).map("{}b2".format), max_size=150),
    st.text("a1b2 ", max_size=25),
)
def test_scrubbing_leaves_no_secret_however_many_there_are(tokens, text):
    secrets = Secrets()
    secrets.learn([{"api_key": token} for token in tokens])
    text = text.replace(" ", "".join(tokens[-1:]), 1)
    scrubbed = secrets.scrub(text)
    assert not any(token in part for token in tokens for part in scrubbed.split("<redacted>"))
    assert (scrubbed == text) == all(token not in text for token in tokens)


Login = namedtuple("Login", "user password")


@pytest.mark.parametrize(
    "value",
    [
        "rtsp://admin:hunter22@camera/1",
        {"url": "https://host/?api_key=hunter22"},
        Login("me", "hunter22"),
        make_dataclass("Settings", ["access_token"])("hunter22"),
        {"APIToken": "hunter22"},
        {"AWSSecretKey": "hunter22"},
    ],
    ids=range(6),
)
@pytest.mark.parametrize("way", ["returned", "passed", "raised"])
def test_a_secret_that_is_made_at_run_time_reaches_no_trace(value, way):
    def make(ctx):
        if way == "raised":
            raise ValueError(ctx.tool("t.give"))
        return value if way == "returned" else ctx.tool("t.take", value=value)

    tools = {"make": make, "give": lambda: value, "take": lambda value: None}
    result = run(workflow({"a": call("t.make")}), options={"trace": True}, **tools)
    written = b"".join(file.read_bytes() for file in result.trace_path.rglob("*") if file.is_file())
    assert b"<redacted>" in written and b"hunter22" not in written + str(result.error).encode()


def test_a_mapping_that_loads_its_values_is_not_read_for_secrets():
    np.savez("data.npz", good=[1, 2], bad=np.array([None], object))
    with np.load("data.npz") as arrays:
        tools = {"load": lambda: arrays, "use": lambda ctx: ctx.tool("t.load")["good"].sum()}
        assert run(workflow({"a": call("t.use")}), **tools).outputs == {"a": 3}


@pytest.mark.parametrize(
    ("address", "secret"),
    [
        ("rtsp://me:{9x-hunter22@host", "{9x-hunter22"),
        ("https://host/?token=ab'hunter22", "ab'hunter22"),
        ("('https://host/?token=hunter22', 1)", "hunter22"),
    ],
)
def test_a_secret_in_an_address_may_hold_a_brace_or_an_apostrophe(address, secret):
    secrets = Secrets()
    secrets.learn([address, "f'https://host/?token={token}')"])
    assert secrets.scrub(f"got {secret} for {{token}}") == "got <redacted> for {token}"
