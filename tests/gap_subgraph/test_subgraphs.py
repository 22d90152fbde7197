import gc
import itertools
import sys
import threading
import traceback
import weakref

import numpy as np
import pytest

import gap
from gap.errors import (
    GraphValidationError,
    GuardLimitExceeded,
    NodeExecutionError,
    PerceptionFailed,
    ReplayExhausted,
    ReplayMismatch,
    StepLimitExceeded,
    TaskCancelled,
)
from tests.graphs import (
    ABORT,
    WAIT_S,
    Bench,
    by,
    call,
    ref,
    router,
    run,
    steps,
    subgraph,
    tools_of,
    use,
    workflow,
    write,
)


def producing(value):
    return subgraph({"make": call("t.step", value=value)}, outputs={"x": ref("make.value")})


CONSUMER = subgraph(
    {"take": call("t.step", value=ref("in.x"))}, inputs={"x": "Any"}, outputs={"got": ref("take.value")}
)


def test_a_subgraph_nodes_result_is_its_bound_outputs_and_its_exit():
    graph = workflow(
        {"s": use("sg"), "after": call("t.step", value=ref("s"))}, subgraphs={"sg": producing(5)}
    )
    bench = Bench()
    outputs = bench.run(graph).outputs
    assert outputs["after"]["value"] == {"x": 5, "_exit": "ok"}
    assert outputs["sg"] == {"x": 5} and "s" not in outputs
    assert bench.ran == ["sg.make", "after"]


def test_the_exit_is_the_terminal_nodes_name_and_the_call_site_dispatches_on_it():
    inner = subgraph(
        steps("look"), "START look", {"look": by("go", a="found", b="none")}, exits=("found", "none")
    )
    graph = workflow(
        {"s": use("sg"), "abort": ABORT},
        "START s",
        {"s": by("exit", found="done", none="abort")},
        subgraphs={"sg": inner},
    )
    assert [Bench(look=[answer]).run(graph).exit_status for answer in "ab"] == ["success", "failure"]


def test_with_a_router_field_the_exit_is_that_field_and_must_be_declared():
    inner = {
        "nodes": steps("look"),
        "edges": [["START", "look"], ["look", "END"]],
        "exit": {"router_field": "go", "success_values": ["true"]},
        "on_error": "failed",
    }
    graph = workflow(
        {"s": use("sg"), "abort": ABORT},
        "START s",
        {"s": by("exit", true="done", failed="abort")},
        subgraphs={"sg": inner},
    )
    assert Bench(look=[True]).run(graph).success
    assert Bench(look=["failed"]).run(graph).exit_status == "failure"
    assert "'odd', which is not among its exits" in str(Bench(look=["odd"]).run(graph).error)


def test_a_side_branch_that_reaches_end_later_does_not_replace_the_exit():
    inner = subgraph(steps("a b c"), "START ok; START a b c END")
    bench = Bench()
    assert bench.run(
        workflow({"s": use("sg")}, "START s", {"s": by("exit", ok="done")}, subgraphs={"sg": inner})
    ).success
    assert bench.ran == ["sg.a", "sg.b", "sg.c"]


@pytest.mark.parametrize("wiring", ["START bad; START a ok", "START ok; START a bad"])
def test_branches_that_reach_two_exits_fail_the_run(wiring):
    inner = subgraph(steps("a"), wiring, exits=("ok", "bad"))
    graph = workflow(
        {"s": use("sg")}, "START s", {"s": by("exit", ok="done", bad="done")}, subgraphs={"sg": inner}
    )
    assert "reached both of the exits" in str(Bench().run(graph).error)


def test_an_input_comes_from_the_call_site_then_the_last_producer_then_the_run():
    subgraphs = {"one": producing("one"), "two": producing(None), "use": CONSUMER}

    def got(nodes):
        return Bench().run(workflow(nodes, subgraphs=subgraphs), inputs={"x": "run"}).outputs["use"]["got"]

    assert got({"u": use("use")}) == "run"
    assert got({"a": use("two"), "b": use("one"), "u": use("use")}) == "one"
    assert got({"a": use("one"), "b": use("two"), "u": use("use")}) is None
    assert got({"a": use("one"), "b": use("two"), "c": use("one"), "u": use("use")}) == "one"
    assert got({"a": use("one"), "u": use("use", x="site")}) == "site"
    assert got({"a": use("one"), "u": use("use", x=None)}) is None


def test_one_subgraph_can_be_called_from_several_sites_at_once():
    nodes = {
        "a": use("sg", x=1),
        "b": use("sg", x=2),
        "both": call("t.step", value=[ref("a.got"), ref("b.got")]),
    }
    graph = workflow(nodes, "START a both done; START b both", subgraphs={"sg": CONSUMER})
    assert Bench().run(graph).outputs["both"]["value"] == [1, 2]


def looking_loop():
    look = subgraph(
        steps("look make"),
        "START look; make ok",
        {"look": by("go", seen="make", unseen="ok")},
        outputs={"x": ref("make.count")},
    )
    return workflow(
        {"look": use("look"), "use": use("use"), "more": call("t.step")},
        "START look use more",
        {"more": by("go", yes="look", no="done")},
        subgraphs={"look": look, "use": CONSUMER},
    )


def test_each_visit_has_a_fresh_scope_and_the_latest_visit_wins():
    result = Bench(look=["seen"] * 3, more=["yes", "yes", "no"]).run(looking_loop())
    assert (result.outputs["look"], result.outputs["use"]) == ({"x": 3}, {"got": 3})


def test_a_visit_that_does_not_bind_an_output_clears_the_stale_one():
    bench = Bench(look=["seen", "unseen"], more=["yes"])
    result = bench.run(looking_loop())
    assert "needs the input 'x'" in str(result.error)
    assert result.outputs["look"] == {} and bench.ran.count("use.take") == 1
    with_default = Bench(look=["seen", "unseen"], more=["yes", "no"]).run(looking_loop(), inputs={"x": "run"})
    assert with_default.outputs["use"] == {"got": "run"}


def test_an_input_that_nothing_gives_is_refused_before_the_run():
    bench = Bench()
    error = bench.run(workflow({"a": call("t.step"), "u": use("use")}, subgraphs={"use": CONSUMER})).error
    assert isinstance(error, GraphValidationError) and error.issues[0].code == "W8" and bench.ran == []


def test_nothing_runs_twice_inside_a_subgraph():
    inner = subgraph(steps("a b"), "START a b", {"b": by("go", again="a", stop="ok")}, on_error="failed")
    bench = Bench(b=["again"])
    error = bench.run(workflow({"s": use("sg")}, subgraphs={"sg": inner})).error
    assert bench.ran == ["sg.a", "sg.b"] and "'b' -> 'a' was skipped" in str(error)


def guarded(inner_nodes=None, wiring=None):
    inner = subgraph(
        inner_nodes or steps("a b"),
        wiring,
        outputs={"early": ref("a.count"), "late": ref("b.count")},
        on_error="failed",
    )
    branches = {"s": by("exit", ok="done", failed="recover")}
    return workflow(
        {"s": use("sg"), "recover": call("t.step")},
        "START s; recover done",
        branches,
        subgraphs={"sg": inner},
    )


def test_on_error_routes_a_nodes_exception_and_the_result_lists_it():
    bench = Bench(b=[PerceptionFailed("dark")])
    result = bench.run(guarded())
    assert result.success and bench.ran[-1] == "recover"
    assert [(error.node_id, type(error.cause)) for error in result.caught_errors] == [
        ("sg.b", PerceptionFailed)
    ]
    assert result.outputs["sg"] == {"early": 1}


def test_without_on_error_the_run_aborts_with_the_inner_nodes_error():
    error = (
        Bench(a=[KeyError("k")]).run(workflow({"s": use("sg")}, subgraphs={"sg": subgraph(steps("a"))})).error
    )
    assert (type(error), error.node_id, type(error.cause)) == (NodeExecutionError, "sg.a", KeyError)


@pytest.mark.parametrize("halt", [GuardLimitExceeded, TaskCancelled, ReplayExhausted, ReplayMismatch])
def test_neither_on_error_nor_except_exception_catches_a_halt(halt):
    assert not issubclass(halt, Exception)
    result = Bench(a=[halt("no")]).run(guarded())
    assert type(result.error) is halt and result.caught_errors == []


def test_each_scope_counts_its_own_steps_and_on_error_does_not_catch_the_cap():
    assert Bench().run(guarded(), node_visit_cap=3).success
    assert isinstance(Bench().run(guarded(), node_visit_cap=2).error, StepLimitExceeded)


def test_leaving_through_on_error_first_cancels_and_waits_for_the_other_nodes(monkeypatch):
    monkeypatch.setenv("GAP_PARALLEL_CANCEL_GRACE_S", "0")
    started, order = threading.Event(), []

    def slow(ctx):
        started.set()
        assert ctx.cancel_token.wait(WAIT_S)
        threading.Event().wait(0.2)  # It is slow to wind down, and the run must not go on without it.
        order.append("slow ended")

    graph = guarded({"a": call("t.slow"), "b": call("t.fail")}, "START a ok; START b ok")
    result = run(
        graph, slow=slow, fail=lambda: started.wait(WAIT_S) / 0, step=lambda: order.append("recover")
    )
    assert result.success and order == ["slow ended", "recover"]


def test_the_exit_hook_sees_every_visit_and_its_exceptions_are_only_logged(caplog):
    events = []

    def hook(event):
        events.append(event)
        raise RuntimeError("harness bug")

    graph = guarded()
    graph["edges"].remove(["recover", "done"])
    graph["conditional_edges"]["recover"] = by("go", retry="s")
    assert Bench(a=[ValueError()], recover=["retry"]).run(graph, subgraph_exit_hook=hook).success
    assert [(e.sg_name, e.visit_index, e.bound_outputs, e.exit_value, e.error_path) for e in events] == [
        ("sg", 0, {}, "failed", True),
        ("sg", 1, {"early": 2, "late": 1}, "ok", False),
    ]
    assert all(event.elapsed_s > 0 for event in events) and "harness bug" in caplog.text


@pytest.mark.parametrize("traced", [False, True])
def test_on_error_catches_a_routers_input_that_does_not_resolve(traced):
    nodes = {**steps("look"), "pick": router("scripts/pick.py", x=ref("look.absent"))}
    inner = subgraph(nodes, "START look pick", {"pick": by(None, ok="ok")}, on_error="lost")
    graph = workflow({"s": use("s"), **steps("recover")}, subgraphs={"s": inner})
    folder = write("w", graph, pick="def run(ctx, x): return {'route': 'ok'}")
    result = gap.execute(folder, tools=[Bench()], trace=traced)
    assert result.success and [error.node_id for error in result.caught_errors] == ["s.pick"]


def test_a_call_sites_input_that_does_not_resolve_names_the_site():
    nodes = {**steps("look"), "site": use("s", x=ref("look.absent"))}
    result = Bench().run(workflow(nodes, subgraphs={"s": subgraph({}, inputs={"x": "Any"})}))
    assert isinstance(result.error, NodeExecutionError) and result.error.node_id == "site"


def test_caught_errors_do_not_keep_each_failed_attempts_values():
    made = []

    def look():
        return np.zeros(3)

    def judge(image):
        made.append(weakref.ref(image))
        if len(made) < 40:
            raise PerceptionFailed("Nothing is there.")
        return sum(each() is not None for each in made)

    nodes = {"look": call("t.look"), "judge": call("t.judge", image=ref("look"))}
    inner = subgraph(nodes, on_error="lost", outputs={"alive": ref("judge")})
    graph = workflow(
        {"s": use("s")}, "START s", {"s": by("exit", ok="done", lost="s")}, subgraphs={"s": inner}
    )
    result = run(graph, look=look, judge=judge)
    assert result.outputs["s"]["alive"] == 11  # This attempt's, and those of the last ten errors.
    assert traceback.extract_tb(result.caught_errors[0].cause.__traceback__)[-1].name == "judge"


def test_memory_is_flat_over_100_000_visits_of_a_loop_with_caught_errors():
    visits, blocks = itertools.count(1), {}

    def attempt():
        number = next(visits)
        if number in (20_000, 100_000):
            gc.collect()
            blocks[number] = sys.getallocatedblocks()
        if number % 10 == 1:
            raise ValueError("Try again.")
        return {"state": "enough" if number == 100_000 else "more", "bulk": [number] * 10}

    inner = {
        **subgraph({"a": call("t.attempt")}, "START a END", exits=(), on_error="failed"),
        "exit": {"router_field": "state", "success_values": ["more", "enough"]},
        "outputs": {"bulk": ref("a.bulk")},
    }
    branches = {"s": by("exit", more="s", failed="s", enough="done")}
    graph = workflow({"s": use("sg")}, "START s", branches, subgraphs={"sg": inner})
    result = gap.execute(graph, tools=tools_of(attempt=attempt), trace=False, node_visit_cap=100_000)
    assert result.success and len(result.caught_errors) == 1000
    assert blocks[100_000] - blocks[20_000] < 1000
