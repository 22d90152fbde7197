"""Replaying from a trace, resuming and explaining, with each kind of control flow."""

import threading

import pytest

import gap
from gap.errors import GraspFailed
from gap_core.tools import tool
from gap_trace.cause import cause_of
from gap_trace.reader import open_trace
from tests.gap_debug.bench import Faulty, Winch, addresses, broken, lift, resumed
from tests.graphs import ABORT, WAIT_S, by, call, ref, subgraph, tools_of, use, workflow, write

CHECK = call("t.check")


class Rig(Winch):
    """It raises or sticks on its first calls."""

    def __init__(self, faults=0, **options):
        super().__init__(**options)
        self.faults, self.moving = faults, threading.Event()

    @tool(name="robot.stick")
    def stick(self, ctx):
        if (faults := self.faults) > 0:
            self.faults -= 1
            ctx.cancel_token.wait(WAIT_S)
        return {"faults": faults}

    @tool(name="robot.travel", tags=("sim_step",))
    def travel(self, ctx):
        """It moves until it is cancelled, or for five steps."""
        self.moving.set()
        for _ in range(5):
            self.height += 1
            ctx.stepped(0.02, dict, 0.0)
            ctx.cancel_token.raise_if_set()

    @tool(name="robot.holding")
    def holding(self):
        if self.faults and self.height >= 3:
            raise GraspFailed("It fell.")


def cause():
    found = cause_of(open_trace("first"))
    return found.visit.address, found.why


def replays(graph, result, folder, *tools, fixed):
    for workers in (1, 8):
        tools_now = [Faulty(fixed), *tools]
        again = gap.execute(graph, replay=folder, tools=tools_now, trace=False, max_node_workers=workers)
        assert (again.outputs, str(again.error)) == (result.outputs, str(result.error))
        assert list(map(str, again.caught_errors)) == list(map(str, result.caught_errors))


def fail_and_resume(graph, first, second, *tools, live=None):
    """The resumed run's result, once both runs have been replayed from their traces."""
    replays(graph, broken(graph, first, *tools, **(live or {})), "first", *tools, fixed=False)
    result = resumed(graph, second, *tools)
    assert result.success, result.error
    replays(graph, result, "second", *tools, fixed=True)
    return result


def test_an_earlier_timeout_retry_race_and_answer_are_replayed_and_not_waited_for_again():
    graph = workflow(
        {
            "stuck": call("robot.stick") | {"timeout_s": 0.1, "retry": {"attempts": 2, "wait_s": 0.05}},
            "ok": {"type": "ask", "question": "Go on?"},
            "first": {"type": "race", "branches": ["slow", "quick"]},
            "slow": call("t.slow"),
            "quick": lift(1),
            "check": CHECK,
            "last": lift(10),
        },
        "START stuck ok first check last done",
    )
    tools = tools_of(slow=lambda ctx: ctx.sleep(WAIT_S))
    result = fail_and_resume(graph, Rig(1), rig := Rig(), *tools, live={"ask": lambda *_: "yes"})
    assert result.outputs["ok"] == {"answer": "yes"} and result.outputs["first"]["winner"] == "quick"
    assert rig.log == [10] and rig.height == 11 and len(result.caught_errors) == 1
    assert cause() == ("check@0", "ToolError: t.check: It is broken.")


def test_a_node_that_timed_out_in_every_attempt_gets_them_all_again():
    graph = workflow(
        {"a": lift(1), "stuck": call("robot.stick") | {"timeout_s": 0.1, "retry": {"attempts": 2}}}
    )
    assert fail_and_resume(graph, Rig(2), Rig(1)).outputs["stuck"] == {"faults": 0}
    assert cause()[0] == "stuck@0" and cause()[1].startswith("NodeTimeout")


def test_the_time_limit_around_the_resume_point_counts_from_going_live():
    inner = subgraph({"a": lift(1), "check": CHECK, "stuck": call("robot.stick")})
    graph = workflow({"s": use("s") | {"timeout_s": 0.3}}, subgraphs={"s": inner})
    broken(graph, Rig())
    assert "NodeTimeout" in str(resumed(graph, Rig(1)).error)


def test_a_monitor_that_raised_is_the_cause_and_its_node_is_where_the_run_goes_on():
    graph = workflow({"a": lift(1), "carry": call("robot.travel") | {"monitors": [call("robot.holding")]}})
    fail_and_resume(graph, Rig(1), rig := Rig())
    assert rig.height == 6 and cause()[0].startswith("carry@0/") and cause()[1] == "GraspFailed: It fell."
    assert [note.data["at"] for note in open_trace("second").notes if note.kind == "resumed"] == ["carry@0"]


def test_a_branch_that_waits_in_a_race_does_not_win_it_because_the_rest_is_replayed():
    graph = workflow(
        {"first": {"type": "race", "branches": ["slow", "s"]}, "slow": call("t.slow"), "s": use("s")},
        "START first done",
        subgraphs={"s": subgraph({"a": lift(1), "check": CHECK, "b": lift(10)})},
    )
    result = fail_and_resume(graph, Rig(), rig := Rig(), *tools_of(slow=lambda ctx: ctx.sleep(WAIT_S)))
    assert result.outputs["first"]["winner"] == "s" and rig.log == [10]


@pytest.mark.parametrize("simulated", [True, False])
def test_a_run_resumes_inside_a_retry_inside_a_nested_workflow(simulated):
    retried = use("s") | {"retry": {"attempts": 2}}
    steps = subgraph({"a": lift(10), "check": CHECK, "b": lift(100)})
    write("inner", workflow({"s": retried}, subgraphs={"s": steps}))
    outer = write("outer", workflow({"a": lift(1), "pick": {"type": "workflow", "use": "../inner"}}))
    if simulated:  # It goes back to the first attempt, which the fix changes too.
        fail_and_resume(outer, Rig(), rig := Rig())
        assert rig.log == [100] and rig.height == 111
        for address in addresses("second"):
            assert resumed(outer, rig := Rig(), resume="second", resume_from=address, trace=False).success
            assert rig.height == 111
    else:  # The first attempt must fail again, as the arm has made the second's motion.
        broken(outer, Rig(simulated=False))
        assert "departs" in str(resumed(outer, rig := Rig(simulated=False, height=21)).error) and not rig.log
    assert cause()[0] == "pick@0/s@0/check@1"


def test_the_cause_of_a_nested_failure_end_is_the_choice_that_led_there():
    nodes = {"check": call("t.echo", value=ref("in.go")), "abort": ABORT}
    write("inner", workflow(nodes, "START check", {"check": by("go", yes="done", no="abort")}))
    pick = {"type": "workflow", "use": "../inner", "inputs": {"go": "no"}}
    outer, tools = (
        write("outer", workflow({"a": lift(1), "pick": pick})),
        tools_of(echo=lambda value: {"go": value}),
    )
    broken(outer, Rig(), *tools)
    assert cause() == ("pick@0/check@0", "It gave 'no', which leads to 'abort'.")
    assert (
        resumed(outer, rig := Rig(), *tools_of(echo=lambda value: {"go": "yes"})).success and rig.height == 1
    )


@pytest.mark.parametrize("simulated", [True, False])
def test_a_run_that_was_changed_at_one_breakpoint_and_stopped_at_another_is_stepped_on_from_there(simulated):
    def change_then_stop(pause):
        pause.inputs["by"] = 2
        return "stop" if pause.node == "c" else None

    graph, paused = workflow({"a": lift(1), "b": lift(10), "c": lift(100), "d": lift(1000)}), []
    stopped = broken(graph, Rig(simulated=simulated), breakpoints=["a", "c"], on_break=change_then_stop)
    assert gap.execute(graph, replay="first", trace=False).outputs == stopped.outputs
    rig = Rig(simulated=simulated, height=12)
    result = resumed(graph, rig, step=True, on_break=lambda pause: paused.append(pause.address) or "step")
    assert result.success and paused[:2] == ["c@0", "d@0"] and rig.log == [100, 1000] and rig.height == 1112
    replays(graph, result, "second", fixed=True)


def test_a_question_that_nobody_answered_is_asked_on_resuming():
    graph = workflow({"a": lift(1), "ok": {"type": "ask", "question": "Go on?"}, "b": lift(10)})
    broken(graph, Rig())
    result = resumed(graph, rig := Rig(), ask=lambda *_: "yes")
    assert result.outputs["ok"] == {"answer": "yes"} and rig.log == [10]
