import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gap
from gap_core.errors import NodeExecutionError, PlanningFailed
from gap_core.events import NodeStarted
from gap_core.tools import tool
from tests.graphs import by, ref, subgraph, workflow
from tests.listener import Listener

WORK = {"type": "tool", "tool": "t.work"}


@pytest.fixture(autouse=True)
def route_script(tmp_path):
    (tmp_path / "route.py").write_text(
        "def run(ctx, route):\n    return {'route': route(ctx) if callable(route) else route}\n"
    )


def router(route=None, **fields):
    inputs = {} if route is None else {"route": route}
    return {"type": "router", "script": "route.py", "inputs": inputs, **fields}


def to(target, values, key="x"):
    return [{"to": target, "inputs": {key: value}} for value in values]


def fan(route, **fields):
    return workflow({"fan": router(route, **{"sends": ["work"], **fields}), "work": WORK}, "START fan done")


def run(graph, work=lambda x: x * 2, **options):
    """Runs with `work` as the tool t.work, and returns the result and the ids of the nodes that started."""
    listener, tools = Listener(), [tool("t.work")(work), tool("t.echo")(lambda value=None: value)]
    result = gap.execute(graph, tools=tools, plugins=[listener], trace=False, **options)
    return result, [event.ctx.node_id for event in listener.of(NodeStarted)]


def echo(path=None):
    return {"type": "tool", "tool": "t.echo", "inputs": {"value": ref(path)} if path else {}}


def findings(graph):
    return [(f.code, f.severity) for f in gap.validate(graph, structure_only=True).findings]


def test_results_keep_the_order_of_the_list_when_copies_finish_in_reverse():
    finished = [threading.Event() for _ in range(5)]
    finished[4].set()

    def work(x):
        assert finished[x + 1].wait(10)
        finished[x].set()
        return x

    result, started = run(fan(to("work", range(4))), work)
    assert result.outputs == {"fan": [0, 1, 2, 3], "work": [0, 1, 2, 3]}
    assert sorted(started) == ["done", "fan", "work#0", "work#1", "work#2", "work#3"]


def test_entry_inputs_lie_over_the_declared_ones_which_read_the_routers_scope():
    work = {**WORK, "inputs": {"x": ref("in.absent.field"), "y": ref("before"), "bag": []}}
    nodes = {"before": echo("in.y"), "fan": router(to("work", [1, 2]), sends=["work"]), "work": work}

    def add(x, y, bag):
        bag.append(x)
        return x + y, bag

    result, _ = run(workflow(nodes, "START before fan done"), add, inputs={"y": 10, "absent": None})
    assert result.outputs["fan"] == [(11, [1]), (12, [2])]


def test_the_run_goes_on_along_the_edges_of_the_router_and_its_targets_each_node_once():
    route = [*to("work", [1]), *to("other", ["a"], "value"), *to("work", [2])]
    nodes = {"fan": router(route, sends=["work", "other"]), "work": WORK, "other": echo()}
    nodes |= {"all": echo("fan"), "own": echo("work")}
    result, started = run(
        workflow(nodes, "START fan work; fan all; work all; other all; work own; all done; own done")
    )
    assert (result.outputs["all"], result.outputs["own"]) == ([2, "a", 4], [2, 4])
    assert sorted(started) == ["all", "done", "fan", "other#1", "own", "work#0", "work#2"]


def test_an_empty_list_completes_the_declared_targets_without_running_them():
    nodes = {"fan": router([], sends=["work"]), "work": WORK, "after": echo("work")}
    result, started = run(workflow(nodes, "START fan work after done"))
    assert result.outputs == {"fan": [], "work": [], "after": []}
    assert started == ["fan", "after", "done"]


@pytest.mark.parametrize("fields", [{"sends": ["work"]}, {}])
def test_one_router_sends_on_some_visits_and_routes_on_another(fields):
    routes = [to("work", [1, 2]), to("work", [3]), "stop"]
    nodes = {"fan": router(lambda ctx: routes[ctx.visit], **fields), "work": WORK, "again": router("yes")}
    mappings = {"fan": by(None, stop="done"), "again": by(None, yes="fan")}
    result, started = run(workflow(nodes, "START fan; work again", mappings), max_node_workers=1)
    assert result.success
    assert started == ["fan", "work#0", "work#1", "again", "fan", "work#0", "again", "fan", "done"]


@pytest.mark.parametrize("edges", ["START fan work after done", "START fan after done"])
def test_without_sends_the_targets_are_guessed_and_sends_is_suggested(edges):
    graph = workflow({"fan": router(to("work", [1, 2])), "work": WORK, "after": echo("fan")}, edges)
    assert findings(graph) == [("implicit-sends", "warning")]
    result, started = run(graph)
    assert result.outputs["after"] == [2, 4]
    assert "work" not in started


def test_a_router_that_only_routes_is_validated_as_strictly_as_ever():
    graph = workflow({"fan": router("a"), "work": WORK}, "START fan", {"fan": by(None, a="work", b="done")})
    assert findings(graph) == [("W5", "error")]


@pytest.mark.parametrize("target", ["wrok", "done", "fan"])
def test_sends_must_name_nodes_that_can_run_as_copies(target):
    assert findings(fan([], sends=["work", target]))[-1] == ("bad-send-target", "error")


def test_a_send_that_leads_nowhere_is_refused():
    graph = workflow({"fan": router([], sends=["work"]), "work": WORK}, "START fan")
    assert findings(graph) == [("W5", "error")]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("work", "Entry 1 of its route is a str"),
        ({"inputs": {}}, "names no node under 'to'"),
        ({"to": ["work"]}, "names no node under 'to'"),
        ({"to": "work", "input": {}}, "unknown key 'input'"),
        ({"to": "work", "inputs": [1]}, "has a list as inputs"),
        ({"to": "wrok"}, "not among its \"sends\". Did you mean 'work'?"),
    ],
)
def test_a_bad_entry_fails_the_router_before_any_copy_runs(entry, message):
    result, started = run(fan([*to("work", [1]), entry]))
    assert result.error.node_id == "fan"
    assert message in str(result.error)
    assert started == ["fan"]


def test_an_overlong_list_is_refused():
    result, _ = run(fan(lambda ctx: to("work", [1]) * 100_001))
    assert "at most 100,000" in str(result.error)


def test_a_name_from_a_router_with_no_mapping_is_an_error():
    result, _ = run(fan("work"))
    assert "it has no mapping" in str(result.error)


@pytest.mark.parametrize(
    ("inputs", "message"), [({}, "It needs 'value'"), ({"valeu": 1}, "Did you mean 'value'")]
)
def test_a_targets_parameters_are_checked_at_dispatch(inputs, message):
    result, _ = run(fan([{"to": "work", "inputs": inputs}]), lambda value: value)
    assert result.error.node_id == "work#0"
    assert message in str(result.error)


def test_a_failing_copy_is_named_and_cancels_the_others():
    both, cancelled = threading.Barrier(2), []

    def work(ctx, x):
        both.wait(10)
        if x == 1:
            raise PlanningFailed("no grasp")
        cancelled.append(ctx.cancel_token.wait(10))

    result, started = run(fan(to("work", range(50))), work, max_node_workers=2)
    assert (result.error.node_id, type(result.error.cause)) == ("work#1", PlanningFailed)
    assert cancelled == [True]
    assert sorted(started) == ["fan", "work#0", "work#1"]


def fail(*_, x=None):
    raise PlanningFailed("no grasp")


@pytest.mark.parametrize(
    ("route", "culprit"), [(to("work", [1, 2]), "sg.work#0"), (fail, "sg.fan"), ([1], "sg.fan")]
)
def test_on_error_catches_a_failure_of_a_copy_or_of_the_router(route, culprit):
    inner = subgraph({"fan": router(route, sends=["work"]), "work": WORK}, "START fan ok", on_error="failed")
    nodes = {"call": {"type": "subgraph", "ref": "sg"}, "after": echo("call._exit")}
    graph = workflow(nodes, "START call after done", subgraphs={"sg": inner})
    result, _ = run(graph, fail, max_node_workers=1)
    assert result.outputs["after"] == "failed"
    assert [(type(error), error.node_id) for error in result.caught_errors] == [(NodeExecutionError, culprit)]


def test_a_subgraph_can_be_sent_to():
    work = {**WORK, "inputs": {"x": ref("in.x")}}
    inner = subgraph({"work": work}, "START work ok", inputs={"x": "int"}, outputs={"y": ref("work")})
    nodes = {"fan": router(to("call", [1, 2]), sends=["call"]), "call": {"type": "subgraph", "ref": "sg"}}
    result, _ = run(workflow(nodes, "START fan done", subgraphs={"sg": inner}))
    assert result.error is None
    assert result.outputs["fan"] == [{"y": 2, "_exit": "ok"}, {"y": 4, "_exit": "ok"}]


def nested(route):
    nodes = {"left": router(route, sends=["inner"]), "right": router(to("other", range(6)), sends=["other"])}
    nodes |= {"inner": router(sends=["work"]), "work": WORK, "other": WORK, "after": echo("work")}
    return workflow(nodes, "START left; START right; work after done; right done")


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_sends_in_parallel_branches_and_inside_copies_fill_the_workers_and_no_more(workers):
    lock, full, busy, most = threading.Lock(), threading.Event(), [], []

    def work(x):
        with lock:
            busy.append(x)
            most.append(len(busy))
            if len(busy) == workers:
                full.set()
        assert full.wait(10)
        with lock:
            busy.remove(x)
        return x

    route = to("inner", [to("work", range(start, start + 3)) for start in (0, 3, 6)], "route")
    result, _ = run(nested(route), work, max_node_workers=workers)
    assert result.outputs["left"] == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
    assert max(most) == workers


@settings(max_examples=40)
@given(st.lists(st.lists(st.integers(), max_size=5), min_size=1, max_size=5), st.integers(1, 8))
def test_nested_sends_gather_in_the_order_of_their_lists(rows, workers):
    route = to("inner", [to("work", row) for row in rows], "route")
    result, started = run(nested(route), max_node_workers=workers)
    assert result.outputs["left"] == [[x * 2 for x in row] for row in rows]
    assert result.outputs["after"] == [x * 2 for row in rows for x in row]
    assert started.count("after") == 1


def test_router_copies_may_each_route_or_send():
    nodes = {"fan": router(to("inner", [to("work", [1]), "aside"], "route"), sends=["inner"])}
    nodes |= {"inner": router(sends=["work"]), "work": WORK, "aside": echo("fan")}
    result, _ = run(workflow(nodes, "START fan; work done; aside done", {"inner": by(None, aside="aside")}))
    assert result.error is None
    assert result.outputs["aside"] == [[2], {"route": "aside"}]


def test_routers_cannot_send_to_each_other_without_end():
    nodes = {"ping": router([{"to": "pong"}] * 2, sends=["pong"])}
    nodes |= {"pong": router([{"to": "ping"}] * 2, sends=["ping"])}
    result, _ = run(workflow(nodes, "START ping done"))
    assert "It is itself a copy that 'ping' sent" in str(result.error)


@pytest.mark.parametrize("wiring", ["START second", "START a b second"])
def test_a_target_of_two_routers_holds_the_copies_of_both_before_the_run_goes_on(wiring):
    nodes = {
        "first": router(to("work", [1]), sends=["work"]),
        "second": router(to("work", [2, 3]), sends=["work"]),
        **{name: echo() for name in wiring.split()[1:-1]},
        "work": WORK,
        "use": echo("work"),
    }
    result, _ = run(workflow(nodes, f"START first; {wiring}; work use done"))
    assert result.outputs["use"] == [2, 4, 6]
