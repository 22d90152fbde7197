import os
import pty
import subprocess
import threading

import pytest

import gap
from gap.errors import NodeTimeout, PlanningFailed
from gap_core.tools import tool
from tests.gap_control.rig import Rig, run_and_replay
from tests.graphs import ABORT, WAIT_S, by, call, findings, ref, run, subgraph, use, workflow, write

workers = pytest.mark.parametrize("workers", [1, 8])
LID = {"type": "ask", "question": "Is the lid on?", "choices": ["yes", "no"]}


def race(*branches):
    return {"type": "race", "branches": list(branches)}


def racing(**branches):
    return workflow({"first": race(*branches), **branches}, "START first done")


def asking(node=LID):
    return workflow({"ok": node, "abort": ABORT}, "START ok", {"ok": by("answer", yes="done", no="abort")})


@workers
def test_the_first_to_finish_wins_and_the_loser_halts_before_the_next_node(workers):
    graph = workflow(
        {
            "first": race("reach", "button"),
            "reach": use("reach"),
            "button": call("robot.button"),
            "next": call("robot.nudge", by=ref("first.winner")),
        },
        "START first; next done",
        {"first": by("winner", reach="done", button="next")},
        subgraphs={"reach": subgraph({"go": call("robot.travel"), "never": call("robot.nudge")})},
    )
    result = run_and_replay(graph, rig := Rig(), workers)
    assert result.outputs["first"] == {"winner": "button", "output": {"pressed": True}}
    assert rig.log == ["halted", "button"]


@workers
def test_a_loser_that_is_stuck_is_left_behind(workers):
    class Pressed(Rig):
        def count(self, name):
            self.moving.set()
            return super().count(name)

    result = run_and_replay(
        racing(stuck=call("robot.sticky"), button=call("robot.button")), Pressed(), workers
    )
    assert result.outputs["first"]["winner"] == "button"


def test_a_dead_heat_replays_to_the_same_winner():
    class Level(Rig):
        both = threading.Barrier(2)

        @tool(name="robot.level")
        def level(self):
            self.both.wait(WAIT_S)

    for _ in range(5):
        assert run_and_replay(racing(a=call("robot.level"), b=call("robot.level")), Level()).success


@workers
def test_a_branch_that_fails_first_fails_the_race_and_cancels_the_rest(workers):
    class Failing(Rig):
        def count(self, name):
            assert self.moving.wait(WAIT_S)
            return super().count(name)

    result = run_and_replay(
        racing(go=call("robot.travel"), plan=call("robot.flaky")), rig := Failing(), workers
    )
    assert (result.error.node_id, type(result.error.cause)) == ("plan", PlanningFailed)
    assert "halted" in rig.log


@pytest.mark.parametrize(
    ("nodes", "wiring", "message"),
    [
        ({"r": race("a")}, "START r a done; START b done", "Name 2 to 64 nodes"),
        ({"r": race("a", "b", "c")}, "START r done", "There is no node 'c'."),
        ({"r": race("a", "b", "done")}, "START r done", "'done' never finishes"),
        ({"r": race("a", "b", "r")}, "START r done", "leads back to this race"),
        ({"r": race("a", "b")}, "START r done; a done", "would never be followed"),
        ({"r": race("a", "b")}, "START r a done", "'a' would run twice"),
        ({"r": race("a", "b")}, "START r done; START a done", "'a' would run twice"),
        ({"r": race("a", "b")}, "START r; START done", "'r' has no way out."),
        ({"r": race("a", "b"), "c": call("t.step", value=ref("a.count"))}, "START r c done", "Read 'r'."),
        ({"r": race("a", "b"), "a": call("robot.go_to_pose")}, "START r done", "needs 'pose'"),
    ],
)
def test_a_mistake_in_a_race_is_one_finding(nodes, wiring, message):
    (finding,) = findings(workflow({"a": call("t.step"), "b": call("t.step"), **nodes}, wiring))
    assert message in str(finding)


def test_a_winner_that_is_routed_to_itself_is_a_finding():
    nodes = {"r": race("a", "b"), "a": call("t.step"), "b": call("t.step")}
    (finding,) = findings(workflow(nodes, "START r; a done", {"r": by("winner", a="a", b="done")}))
    assert "'a' would run twice" in str(finding)
    assert not findings(workflow(nodes, "START r; a done", {"r": by("winner", a="done", b="a")}))


def test_a_question_after_which_no_would_go_on_as_yes_does_is_a_finding():
    (finding,) = findings(workflow({"ok": LID, "go": call("t.step")}))
    assert finding.code == "ignored-answer"
    assert not findings(workflow({"ok": LID, "go": call("t.step", value=ref("ok.answer"))}))
    assert not findings(workflow({"ok": LID | {"choices": ["ready"]}, "go": call("t.step")}))
    assert not findings(workflow({"go": call("t.step"), "ok": LID}))


@workers
def test_a_callback_answers_and_a_replay_asks_nobody(workers):
    asked = []

    def operator(question, choices):
        asked.append((question, choices))
        return "yes"

    graph = asking(LID | {"inputs": {"bin": "left"}})
    assert run_and_replay(graph, Rig(), workers, live={"ask": operator}).outputs == {"ok": {"answer": "yes"}}
    assert asked == [('Is the lid on?\n  bin: "left"', ["yes", "no"])]


def test_with_nobody_to_ask_it_fails():
    assert "There is nobody to ask 'Is the lid on?'." in str(run(asking()).error)


def test_an_answer_that_is_no_choice_fails():
    result = run(asking(), options={"ask": lambda question, choices: True})
    assert "It must return one of 'yes', 'no'." in str(result.error)


def test_a_question_can_time_out():
    answered = threading.Event()
    result = gap.execute(asking(LID | {"timeout_s": 0.1}), ask=lambda *_: answered.wait(WAIT_S), trace=False)
    answered.set()
    assert isinstance(result.error.cause, NodeTimeout)


def test_a_mapping_must_fit_the_choices():
    graph = workflow({"ok": LID}, "START ok", {"ok": by("answer", yes="done", noo="done")})
    assert [(each.code, each.fix) for each in findings(graph)] == [
        ("unknown-exit", "Did you mean 'no'?"),
        ("unmapped-exit", "Map each to a node."),
    ]


def test_at_a_terminal_it_asks_again_until_it_gets_a_choice():
    ours, theirs = pty.openpty()
    command = ["gap", "run", write("w", asking()), "--no-trace"]
    with subprocess.Popen(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, text=True) as process:
        for prompt, typed in (
            (b"Is the lid on?\r\n[yes/no] ", b"maybe\n"),
            (b"Type one of [yes/no] ", b"Y\n"),
        ):
            shown = b""
            while prompt not in shown:
                shown += os.read(ours, 4096)
            os.write(ours, typed)
        process.communicate(timeout=WAIT_S)
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 0
