import threading

import numpy as np
import pytest

import gap
from gap.errors import NodeExecutionError, PipelineError, StepLimitExceeded, TaskCancelled
from tests.graphs import (
    ABORT,
    NOOP,
    WAIT_S,
    Bench,
    by,
    call,
    ref,
    router,
    run,
    steps,
    tools_of,
    workflow,
    write,
)


def test_a_chain_passes_each_output_to_the_next_node():
    graph = workflow({"a": call("t.add", x=ref("in.x")), "b": call("t.add", x=ref("a.x")), "rest": NOOP})
    result = run(graph, options={"inputs": {"x": 1}}, add=lambda x: {"x": x + 1})
    assert (result.success, result.exit_status, result.error) == (True, "success", None)
    assert result.outputs == {"a": {"x": 2}, "b": {"x": 3}}
    assert result.duration_s > 0


def test_a_single_ready_node_runs_on_the_callers_thread():
    result = run(workflow({"a": call("t.who")}), who=lambda: threading.get_ident())
    assert result.outputs["a"] == threading.get_ident()


def test_the_nodes_of_a_super_step_run_at_once_eight_by_default():
    names = [f"n{index}" for index in range(8)]
    together = threading.Barrier(8, timeout=WAIT_S)
    graph = workflow(
        {name: call("t.meet") for name in names}, ";".join(f"START {name} done" for name in names)
    )
    assert sorted(run(graph, meet=lambda: together.wait()).outputs.values()) == list(range(8))


def test_no_more_nodes_work_at_once_than_max_node_workers():
    names = [f"n{index}" for index in range(12)]
    slots, together = threading.Semaphore(3), threading.Barrier(3, timeout=WAIT_S)

    def work():
        assert slots.acquire(blocking=False)
        together.wait()
        slots.release()

    graph = workflow(
        {name: call("t.work") for name in names}, ";".join(f"START {name} done" for name in names)
    )
    assert run(graph, options={"max_node_workers": 3}, work=work).error is None


def test_the_next_super_step_waits_for_the_slowest_node():
    bench = Bench()
    bench.run(workflow(steps("a b a2 b2"), "START a a2 done; START b b2 done"))
    assert set(bench.ran[:2]) == {"a", "b"}


def test_the_first_exception_cancels_siblings_that_have_not_started():
    bench = Bench(a=[ValueError("boom")])
    result = bench.run(
        workflow(steps("a b c"), "START a done; START b done; START c done"), max_node_workers=1
    )
    assert bench.ran == ["a"]
    assert isinstance(result.error, NodeExecutionError)
    assert (result.error.node_id, repr(result.error.cause)) == ("a", "ValueError('boom')")
    assert result.error.__cause__ is result.error.cause


def test_the_first_exception_cancels_running_siblings_and_is_the_one_reported():
    started, seen = threading.Event(), []

    def slow(ctx):
        started.set()
        seen.append(ctx.cancel_token.wait(WAIT_S))
        ctx.cancel_token.raise_if_set()

    def fail():
        started.wait(WAIT_S)
        raise ValueError

    graph = workflow({"slow": call("t.slow"), "fail": call("t.fail")}, "START slow done; START fail done")
    assert run(graph, slow=slow, fail=fail).error.node_id == "fail"
    assert seen == [True]


@pytest.mark.parametrize(
    ("value", "key"),
    [
        ("left", "left"),
        (True, "true"),
        (True, "True"),
        (False, "false"),
        (3, "3"),
        (3.0, "3"),
        (np.bool_(1), "true"),
    ],
)
def test_a_conditional_edge_looks_up_the_field(value, key):
    bench = Bench(a=[value])
    bench.run(
        workflow(
            steps("a hit miss"), "START a; hit done; miss done", {"a": by("go", **{key: "hit", "1": "miss"})}
        )
    )
    assert bench.ran == ["a", "hit"]


def test_a_value_outside_the_mapping_is_an_error_that_names_it():
    result = Bench(a=["sideways"]).run(workflow(steps("a"), "START a", {"a": by("go", up="done")}))
    assert type(result.error) is PipelineError
    assert "'sideways'" in str(result.error) and "'up'" in str(result.error)


def test_a_router_dispatches_on_its_route():
    graph = workflow(
        {"pick": router("scripts/pick.py", to=ref("in.to")), "abort": ABORT},
        "START pick",
        {"pick": by(None, yes="done", no="abort")},
    )
    folder = write("w", graph, pick="def run(ctx, to): return {'route': to}")
    assert gap.execute(folder, inputs={"to": "yes"}).outputs == {"pick": {"route": "yes"}}
    assert gap.execute(folder, inputs={"to": "no"}).exit_status == "failure"


def test_a_join_runs_once_after_branches_of_different_lengths():
    bench = Bench()
    bench.run(
        workflow(steps("short long1 long2 long3 join"), "START short join done; START long1 long2 long3 join")
    )
    assert bench.ran[2:] == ["long2", "long3", "join"]


def test_a_join_does_not_wait_for_a_branch_that_turned_away():
    bench = Bench(b=["away"])
    graph = workflow(
        steps("a b x join"), "START a join done; START b; x done", {"b": by("go", away="x", on="join")}
    )
    assert bench.run(graph, max_node_workers=1).success
    assert bench.ran == ["a", "b", "join", "x"]


def test_a_success_end_waits_for_every_branch_that_can_reach_it():
    bench = Bench()
    assert bench.run(workflow(steps("a b b2 b3"), "START a done; START b b2 b3 done")).success
    assert bench.ran[-1] == "b3"


def test_a_failure_end_waits_for_nothing_and_starts_nothing_more():
    bench = Bench()
    result = bench.run(workflow({**steps("a b b2"), "abort": ABORT}, "START a abort; START b b2 abort"))
    assert (sorted(bench.ran), result.exit_status) == (["a", "b"], "failure")


def test_a_failure_end_wins_over_a_success_in_the_same_step():
    result = Bench().run(workflow({**steps("a b"), "abort": ABORT}, "START a done; START b abort"))
    assert (result.success, result.exit_status) == (False, "failure")


@pytest.mark.parametrize("to_done", ["START done", "START a done", "START a a2 done"])
@pytest.mark.parametrize(("verdict", "status"), [("good", "success"), ("bad", "failure")])
def test_a_check_that_has_chosen_a_way_to_failure_beats_a_success_end(to_done, verdict, status):
    bench = Bench(check=[verdict])
    nodes = {**steps(" ".join(["check park open", *to_done.split()[1:-1]])), "abort": ABORT}
    graph = workflow(
        nodes, f"{to_done}; START check; park open abort", {"check": by("go", good="END", bad="park")}
    )
    assert bench.run(graph).exit_status == status
    assert ("open" in bench.ran) == (status == "failure")


def test_a_chosen_failure_stands_through_retries_and_through_another_branchs_new_pass():
    nodes = {**steps("head check wait retry retreat"), "abort": ABORT}
    branches = {
        "check": by("go", good="done", bad="retreat"),
        "retry": by("go", again="head", ok="done", bad="retreat"),
        "retreat": by("go", again="retreat", ok="abort"),
    }
    bench = Bench(check=["bad", "good"], retry=["again", "ok"], retreat=["again", "ok"])
    result = bench.run(workflow(nodes, "START head check; head wait retry", branches))
    assert (result.exit_status, bench.ran[-2:]) == ("failure", ["retreat", "retreat"])


def test_a_success_end_waits_for_a_branch_that_is_on_its_way_to_failure():
    nodes = {**steps("work side park"), "abort": ABORT}
    graph = workflow(nodes, "START work; START side park abort", {"work": by("go", ok="done", bad="park")})
    assert Bench(work=["ok"]).run(graph).exit_status == "failure"


def test_a_success_end_does_not_wait_for_a_loop_that_watches_for_failure():
    graph = workflow(
        {**steps("a b watch"), "abort": ABORT},
        "START a b done; START watch",
        {"watch": by("go", fine="watch", bad="abort")},
    )
    assert Bench(watch=["fine"] * 9).run(graph).success
    assert Bench(watch=["fine", "fine", "bad"]).run(graph).exit_status == "failure"


def test_a_conditional_edge_into_a_completed_node_starts_a_new_pass():
    bench = Bench(check=["again", "again", "stop"])
    nodes = {**steps("first work"), "check": call("t.step", value=[ref("first.count"), ref("work.count")])}
    result = bench.run(
        workflow(nodes, "START first work check", {"check": by("go", again="work", stop="done")})
    )
    assert bench.ran == ["first", *["work", "check"] * 3]
    assert result.outputs["check"]["value"] == [1, 3]


def test_a_new_pass_never_reads_an_output_of_the_last():
    bench = Bench(look=["seen", "unseen"], act=["again"])
    nodes = {**steps("look measure"), "act": call("t.step", value=ref("measure.count"))}
    branches = {"look": by("go", seen="measure", unseen="act"), "act": by("go", again="look", stop="done")}
    result = bench.run(workflow(nodes, "START look; measure act", branches))
    assert "'measure' has not run" in str(result.error)


def test_an_inner_loop_keeps_the_outputs_of_the_outer_one():
    bench = Bench(inner=["again", "out", "out"], tail=["again", "stop"])
    nodes = {"head": call("t.step"), "inner": call("t.step", value=ref("head.count")), "tail": call("t.step")}
    branches = {"inner": by("go", again="inner", out="tail"), "tail": by("go", again="head", stop="done")}
    assert bench.run(workflow(nodes, "START head inner", branches)).outputs["inner"]["value"] == 2
    assert bench.ran == ["head", "inner", "inner", "tail", "head", "inner", "tail"]


def test_a_new_pass_lets_the_old_ones_other_branches_finish_first():
    bench = Bench(check=["again", "stop"])
    nodes = {**steps("head check side"), "log": call("t.step", value=ref("side.count"))}
    graph = workflow(
        nodes, "START head check; head side log done", {"check": by("go", again="head", stop="done")}
    )
    assert bench.run(graph, max_node_workers=1).success
    assert bench.ran == ["head", "check", "side", "log"] * 2


def test_a_static_edge_into_a_completed_node_is_skipped_and_named_if_the_scope_runs_dry():
    bench = Bench(a=["on"])
    result = bench.run(workflow(steps("a b"), "START a; b a", {"a": by("go", on="b", off="done")}))
    assert bench.ran == ["a", "b"]
    assert "'b' -> 'a' was skipped" in str(result.error)


def test_ending_on_a_node_that_is_not_an_end_node_is_an_error():
    result = Bench(a=["x"]).run(workflow(steps("a"), "START a", {"a": by("go", x="END", y="done")}))
    assert type(result.error) is PipelineError and "'a'" in str(result.error)
    assert result.exit_status is None


def spinning():
    graph = workflow(steps("before a b"), "START before a b", {"b": by("go", again="a", stop="done")})
    return Bench(b=["again"] * 20_000), graph


def test_the_step_cap_names_the_cycle_and_its_visit_counts():
    bench, graph = spinning()
    error = bench.run(graph, node_visit_cap=8).error
    assert isinstance(error, StepLimitExceeded)
    assert "'a x4', 'b x3'" in str(error) and "before" not in str(error)
    assert len(bench.ran) == 8


def test_the_step_cap_is_the_argument_else_the_variable_else_ten_thousand(monkeypatch):
    graph = workflow({"a": call("t.go")}, "START a", {"a": by("go", again="a", stop="done")})

    def visits(**options):
        made = []
        run(graph, options=options, go=lambda: made.append(1) or {"go": "again"})
        return len(made)

    assert visits() == 10_000
    monkeypatch.setenv("GAP_ITERATION_CAP", "7")
    assert (visits(), visits(node_visit_cap=5)) == (7, 5)


def test_an_executor_runs_again_and_again_and_raises_on_failure():
    graph = workflow({"a": call("t.invert", x=ref("in.x"))})
    with gap.WorkflowExecutor(graph, tools=tools_of(invert=lambda x: 1 / x), trace=False) as executor:
        assert executor.execute(inputs={"x": 2}).outputs == {"a": 0.5}
        with pytest.raises(NodeExecutionError, match="ZeroDivisionError"):
            executor.execute(inputs={"x": 0})
        assert executor.execute(inputs={"x": 4}).outputs == {"a": 0.25}


def test_a_failure_end_makes_the_executor_raise_after_recovery_and_each_recovery_call_is_tried(caplog):
    made = []

    def broken():
        made.append("broken")
        raise OSError("jammed")

    recovery = [{"tool": "t.broken"}, {"tool": "t.home", "inputs": {"speed": 2}}]
    graph = workflow({"done": {**ABORT, "recovery": recovery}})
    executor = gap.WorkflowExecutor(
        graph, tools=tools_of(broken=broken, home=lambda speed: made.append(speed))
    )
    with pytest.raises(PipelineError, match="failure"):
        executor.execute()
    assert made == ["broken", 2]
    assert "jammed" in caplog.text


def test_recovery_runs_only_at_an_end_node():
    bench = Bench(a=[ValueError()])
    bench.run(workflow({**steps("a"), "done": {**ABORT, "recovery": [{"tool": "t.step"}]}}))
    assert bench.ran == ["a"]


@pytest.mark.parametrize("raised", [SystemExit(3), TaskCancelled("x"), MemoryError(), GeneratorExit()])
def test_the_facade_returns_a_result_for_everything_else(raised):
    result = Bench(a=[raised]).run(workflow(steps("a")))
    assert not result.success
    assert getattr(result.error, "cause", result.error) is raised


def test_the_facade_lets_keyboard_interrupt_through():
    with pytest.raises(KeyboardInterrupt):
        Bench(a=[KeyboardInterrupt()]).run(workflow(steps("a")))


def test_a_wide_join_that_waits_for_a_long_branch_runs_once():
    wide, long = ([f"{letter}{index}" for index in range(2000)] for letter in "wl")
    wiring = ";".join([*(f"START {name} join" for name in wide), f"START {' '.join(long)} join done"])
    ran = []
    graph = workflow(dict.fromkeys([*wide, *long], NOOP) | {"join": call("t.join")}, wiring)
    assert run(graph, join=lambda: ran.append("join")).success and ran == ["join"]


def test_recovery_runs_even_if_the_end_node_has_an_input_that_does_not_resolve():
    bench = Bench()
    abort = {**ABORT, "inputs": {"why": ref("a.absent")}, "recovery": [{"tool": "t.step"}]}
    result = bench.run(workflow({**steps("a"), "abort": abort}, "START a abort"))
    assert result.exit_status == "failure" and bench.ran == ["a", "abort"]


def test_a_stop_ends_a_sleep_without_limit():
    def nap(ctx):
        threading.Timer(0.01, ctx.cancel_token.cancel).start()
        ctx.sleep(float("inf"))

    assert isinstance(run(workflow({"a": call("t.nap")}), nap=nap).error, TaskCancelled)
