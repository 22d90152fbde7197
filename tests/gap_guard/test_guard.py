import contextlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gap
from gap.errors import BadInput, GuardLimitExceeded
from gap.tools import tool
from gap.tools.guards import set_limits
from tests.graphs import call, subgraph, workflow

VARIABLES = {
    "perception": "GAP_MAX_PERCEPTION_CALLS",
    "planning": "GAP_MAX_PLANNING_CALLS",
    "sim_step": "GAP_MAX_SIM_STEPS",
}
ONE_NODE = workflow({"body": call("t.body")})


@pytest.fixture(autouse=True)
def no_limits():
    yield
    set_limits()


class Rig(gap.connector.Connector):
    """Has a tool for each tag, named after it, and logs their calls and each stop."""

    def __init__(self):
        self.log = []

    def tools(self):
        tags = {tag: [tag] for tag in (*VARIABLES, "vlm")} | {"free": [], "both": ["perception", "planning"]}
        return [self._tool(name, tags[name]) for name in tags]

    def _tool(self, name, tags):
        return tool(f"t.{name}", tags=tags)(lambda: self.log.append(name))

    def stop(self):
        self.log.append("stop")


def run(body, graph=ONE_NODE, tools=(), **options):
    rig = Rig()
    tools = [tool("t.body")(lambda ctx: body(ctx)), *tools]
    return gap.execute(graph, rig, tools=tools, trace=False, **options), rig.log


def calling(name, times=100):
    return lambda ctx: [ctx.tool(f"t.{name}") for _ in range(times)]


def allowed(name="perception", **options):
    """How many of 100 calls get through."""
    return run(calling(name), **options)[1].count(name)


def test_calls_are_unlimited_by_default():
    assert allowed() == 100


@pytest.mark.parametrize("tag", VARIABLES)
def test_each_variable_limits_its_own_tag_alone(tag, monkeypatch):
    monkeypatch.setenv(VARIABLES[tag], " 3 ")
    assert {name: allowed(name) for name in (*VARIABLES, "free")} == {
        **dict.fromkeys((*VARIABLES, "free"), 100),
        tag: 3,
    }


def test_a_trip_stops_the_arm_and_says_which_limit_it_was(monkeypatch):
    monkeypatch.setenv("GAP_MAX_SIM_STEPS", "1")
    result, log = run(calling("sim_step"))
    assert log == ["sim_step", "stop"]
    assert (result.success, type(result.error)) == (False, GuardLimitExceeded)
    assert "'body' was stopped at t.sim_step" in str(result.error)
    assert "GAP_MAX_SIM_STEPS allows 1" in str(result.error)
    assert not isinstance(result.error, Exception)


def test_set_limits_goes_over_the_environment_until_it_is_taken_back(monkeypatch):
    monkeypatch.setenv("GAP_MAX_PERCEPTION_CALLS", "3")
    set_limits(perception=7)
    set_limits(planning=0)
    assert (allowed(), allowed("planning")) == (7, 0)
    set_limits(perception=None)
    assert (allowed(), allowed("planning")) == (3, 0)
    set_limits()
    assert allowed("planning") == 100


def test_max_calls_replaces_the_environment_and_no_script_can_raise_it(monkeypatch):
    monkeypatch.setenv("GAP_MAX_PERCEPTION_CALLS", "3")
    assert allowed(max_calls={"perception": 5}) == 5
    for own, expected in (50, 5), (2, 2):
        set_limits(perception=own)
        assert allowed(max_calls={"perception": 5}) == expected


def test_max_calls_takes_any_tag_and_a_tool_counts_under_each_of_its_tags():
    assert allowed("vlm", max_calls={"vlm": 4}) == 4
    assert allowed("both", max_calls=["planning=6", "perception=9"]) == 6


def test_set_limits_holds_only_for_the_thread_that_called_it():
    set_limits(perception=2)
    with ThreadPoolExecutor(1) as other:
        assert other.submit(allowed).result() == 100
    assert allowed() == 2


def test_set_limits_inside_a_run_holds_for_that_run_alone_and_counts_earlier_calls():
    def body(ctx):
        calling("perception", 2)(ctx)
        set_limits(perception=5)
        calling("perception")(ctx)

    set_limits(perception=9)
    beside = workflow(
        {"body": call("t.body"), "free": call("t.free")}, "START body; START free; body done; free done"
    )
    for graph in ONE_NODE, beside:
        assert run(body, graph)[1].count("perception") == 5
    assert allowed() == 9


def test_counters_start_afresh_on_each_execute_and_the_executor_raises_a_trip():
    graph = workflow({"a": call("t.planning"), "b": call("t.planning")}, "START a b done")
    with gap.WorkflowExecutor(graph, Rig(), trace=False) as executor:
        set_limits(planning=2)
        assert all(executor.execute().success for _ in range(3))
        set_limits(planning=1)
        with pytest.raises(GuardLimitExceeded):
            executor.execute()


def swallowing(ctx):
    for name in ("perception", "perception", "sim_step", "free"):
        with contextlib.suppress(BaseException):
            ctx.tool(f"t.{name}")


def test_a_trip_holds_when_a_script_catches_base_exception():
    result, log = run(swallowing, max_calls={"perception": 1})
    assert (type(result.error), log) == (GuardLimitExceeded, ["perception", "stop"])


def test_on_error_does_not_catch_a_trip_and_no_recovery_runs():
    inner = subgraph({"body": call("t.body")}, "START body ok", on_error="failed")
    done = {"type": "end", "status": "failure", "recovery": [{"tool": "t.free"}]}
    nodes = {"sg": {"type": "subgraph", "ref": "sg"}, "done": done}
    graph = workflow(nodes, "START sg done", subgraphs={"sg": inner})
    result, log = run(calling("planning"), graph, max_calls={"planning": 0})
    assert (type(result.error), result.caught_errors, log) == (GuardLimitExceeded, [], ["stop"])


def test_recovery_calls_are_not_counted():
    done = {"type": "end", "status": "success", "recovery": [{"tool": "t.sim_step"}] * 2}
    graph = workflow({"a": call("t.sim_step"), "done": done})
    result, log = run(None, graph, max_calls={"sim_step": 1})
    assert (result.success, log) == (True, ["sim_step"] * 3)


@pytest.mark.parametrize("producer", [calling("perception"), swallowing])
def test_a_trip_in_a_streaming_node_stops_the_run(producer):
    nodes = {
        "stream": {**call("t.stream"), "streaming": True},
        "body": call("t.body"),
        "free": call("t.free"),
    }
    graph = workflow(nodes, "START stream; START body free done")
    stream = tool("t.stream", streaming=True)(lambda ctx: producer(ctx))
    result, log = run(lambda ctx: ctx.cancel_token.wait(10), graph, [stream], max_calls={"perception": 1})
    assert (type(result.error), log) == (GuardLimitExceeded, ["perception", "stop"])


def fan_out(folder, copies):
    (folder / "fan.py").write_text(f"def run(ctx):\n    return {{'route': [{{'to': 'body'}}] * {copies}}}\n")
    nodes = {"fan": {"type": "router", "script": "fan.py", "sends": ["body"]}, "body": call("t.body")}
    return workflow(nodes, "START fan done")


@pytest.fixture
def eager_switching():
    usual_s = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(usual_s)


@pytest.mark.parametrize(("limit", "success"), [(4000, True), (3999, False)])
def test_counts_are_exact_across_send_copies(limit, success, tmp_path, eager_switching):
    together = threading.Barrier(8)

    def body(ctx):
        together.wait(10)
        calling("planning", 500)(ctx)

    result, log = run(body, fan_out(tmp_path, 8), max_calls={"planning": limit})
    assert result.success == success
    assert log.count("planning") <= limit
    assert success or (type(result.error), log.count("stop")) == (GuardLimitExceeded, 1)


def test_eight_threads_with_different_graphs_and_limits_do_not_affect_one_another(eager_switching):
    together = threading.Barrier(8)

    def one_thread(number):
        tag, limit = list(VARIABLES)[number % 3], 10 + number

        def body(ctx):
            if number % 2:
                set_limits(**{tag: limit})
            together.wait(10)

        if not number % 2:
            set_limits(**{tag: limit})
        # Every other pair of threads fits within its limit.
        names = [f"n{index}" for index in range(limit + number // 2 % 2)]
        graph = workflow({"body": call("t.body"), **dict.fromkeys(names, call(f"t.{tag}"))})
        runs = [run(body, graph) for _ in range(5)]
        return {(result.success, log.count(tag), log.count("stop")) for result, log in runs}

    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(one_thread, range(8)))
    assert outcomes == [{(n // 2 % 2 == 0, 10 + n, n // 2 % 2)} for n in range(8)]


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([*VARIABLES, "vlm", "free"]), max_size=20),
    st.dictionaries(st.sampled_from([*VARIABLES, "vlm"]), st.integers(0, 5)),
)
def test_a_run_makes_exactly_the_calls_before_the_first_one_too_many(names, limits):
    over = (i for i, name in enumerate(names) if names[: i + 1].count(name) > limits.get(name, 99))
    first = next(over, None)
    _, log = run(lambda ctx: [ctx.tool(f"t.{name}") for name in names], max_calls=limits)
    assert log == (names if first is None else [*names[:first], "stop"])


@pytest.mark.parametrize("value", ["ten", "-1", "2.5", "nan", "inf", True, [3]])
def test_a_limit_that_is_not_a_whole_number_is_refused_before_the_run(value, monkeypatch):
    with pytest.raises(BadInput, match=r"set_limits\(planning=\)"):
        set_limits(perception=1, planning=value)
    assert allowed() == 100
    result, log = run(calling("free"), max_calls={"planning": value})
    assert (type(result.error), log) == (BadInput, [])
    monkeypatch.setenv("GAP_MAX_PLANNING_CALLS", str(value))
    result, log = run(calling("free"))
    assert (type(result.error), log) == (BadInput, [])
    assert "GAP_MAX_PLANNING_CALLS" in str(result.error)


@pytest.mark.parametrize(
    ("max_calls", "message"),
    [
        (5, "Give each tag a number"),
        (["perception"], "Give each tag a number"),
        ({"percepton": 3}, "which no tool has. Did you mean 'perception'"),
    ],
)
def test_max_calls_that_would_limit_nothing_is_refused(max_calls, message):
    result, log = run(calling("free"), max_calls=max_calls)
    assert (type(result.error), log) == (BadInput, [])
    assert message in str(result.error)


@pytest.mark.parametrize(("flag", "status"), [("planning=1", 0), ("planning=0", 1), ("planning=few", 2)])
def test_the_command_line_takes_max_calls(flag, status, tmp_path):
    (tmp_path / "workflow.json").write_text(
        """{"version": 3, "edges": [["START", "ik"], ["ik", "done"]], "nodes": {
            "ik": {"type": "tool", "tool": "geometry.compute_drop_position", "inputs": {"container_obb": {
                "center": {"x": 0, "y": 0, "z": 0}, "extent": {"x": 1, "y": 1, "z": 1},
                "orientation": {"w": 1, "x": 0, "y": 0, "z": 0}}}},
            "done": {"type": "end", "status": "success"}}}"""
    )
    command = [sys.executable, "-m", "gap", "run", ".", "--max-calls", flag, "--max-calls", "perception=9"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == status, ended.stderr
    assert "Traceback" not in ended.stderr


def test_set_limits_is_refused_while_the_plugin_is_switched_off(monkeypatch):
    monkeypatch.setenv("GAP_DISABLE_PLUGINS", "guard")
    with pytest.raises(BadInput, match="gap-guard"):
        set_limits(perception=1)


@pytest.mark.parametrize("name", ["GAP_MAX_SIM_STEP", "GAP_MAX_PERCEPTON_CALLS"])
def test_a_misspelt_variable_is_refused_as_it_would_limit_nothing(name, monkeypatch):
    monkeypatch.setenv(name, "5")
    assert f"{name} is set, but would limit nothing" in str(gap.execute(workflow({}), trace=False).error)
