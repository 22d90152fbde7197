import threading

import pytest

import gap
from gap.errors import BadInput, TaskCancelled
from gap_core.tools import tool
from gap_trace.reader import open_trace
from tests.arms import LoggingArm
from tests.graphs import (
    NOOP,
    WAIT_S,
    Bench,
    by,
    call,
    cli,
    ref,
    script,
    steps,
    subgraph,
    use,
    workflow,
    write,
)

NUDGES = workflow({"a": call("robot.nudge", by="a"), "b": call("robot.nudge", by=ref("a.count"))})


def paused_at(graph, actions=(), **options):
    pauses, actions = [], list(actions)

    def on_break(pause):
        pauses.append(pause.address)
        return actions.pop(0) if actions else None

    assert Bench(again=["yes", "no"]).run(graph, on_break=on_break, **options).success
    return pauses


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"breakpoints": ["s.x"]}, ["s@0/x@0", "s@1/x@0"]),
        ({"breakpoints": "x"}, ["s@0/x@0", "s@1/x@0"]),
        ({"breakpoints": ["s@1/x@0"], "actions": ["step"]}, ["s@1/x@0", "again@1"]),
        ({"step": True, "actions": ["step", "step"]}, ["s@0", "s@0/x@0", "again@0"]),
    ],
)
def test_it_pauses_at_names_ids_and_addresses_and_steps_over_noops(options, expected):
    graph = workflow(
        {"nothing": NOOP, "s": use("s"), **steps("again")},
        "START nothing s again",
        {"again": by("go", yes="s", no="done")},
        subgraphs={"s": subgraph(steps("x"))},
    )
    assert paused_at(graph, **options) == expected


def test_a_breakpoint_that_names_no_node_is_refused():
    error = Bench().run(workflow(steps("grasp")), breakpoints=["grsap"]).error
    assert isinstance(error, BadInput) and "Did you mean 'grasp'?" in str(error)


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("s/x", "'s' is not NODE@NUMBER"),
        ("s@0/x", "'x' is not NODE@NUMBER"),
        ("s@0/x@first", "'x@first' is not NODE@NUMBER"),
        ("x@0", "no node 'x' at that level"),
        ("t@0/x@0", "no node 't' at that level"),
        ("s@0/y@0", "no node 'y' at that level"),
    ],
)
def test_an_address_that_no_visit_can_have_is_refused_before_anything_runs(place, message):
    graph = workflow({"s": use("s"), **steps("y")}, subgraphs={"s": subgraph(steps("x"))})
    error = (bench := Bench()).run(graph, breakpoints=[place]).error
    assert isinstance(error, BadInput) and message in str(error) and not bench.ran


def test_a_breakpoint_that_is_never_reached_is_refused_or_reported(caplog):
    assert "runs only once" in str(Bench().run(workflow(steps("b")), breakpoints=["b@1"]).error)
    loop = workflow(steps("b"), "START b", {"b": by("go", yes="b", no="done")})
    assert Bench(b=["no"]).run(loop, breakpoints=["b@1"]).success
    assert "without reaching the breakpoint 'b@1'" in caplog.text


def test_it_pauses_at_an_address_in_a_race_in_a_used_workflow():
    write("inner", workflow({"r": {"type": "race", "branches": ["a", "b"]}, **steps("a b")}, "START r done"))
    graph = workflow({"u": {"type": "workflow", "use": "inner"}})
    assert paused_at(graph, breakpoints=["u@0/r@0/a@0"]) == ["u@0/r@0/a@0"]


def test_a_callback_that_answers_false_lets_nothing_move():
    result = gap.execute(
        NUDGES, arm := LoggingArm(), breakpoints=["a"], on_break=lambda pause: False, trace=False
    )
    assert "on_break returned False" in str(result.error) and "a" not in arm.log


def change_b(pause):
    assert (pause.inputs, pause.outputs["a"]) == ({"by": 1}, {"count": 1})
    pause.inputs["by"] = "changed"


def test_a_changed_input_is_used_noted_and_replayed():
    arm = LoggingArm()
    result = gap.execute(NUDGES, arm, breakpoints=["b"], on_break=change_b, record="run.mcap")
    assert arm.log == ["a", "changed"]
    assert [note.data for note in open_trace(result.trace_path).nodes["b"].visits[0].notes] == [
        {"paused": True},
        {"paused": False, "action": "continue", "changed": {"by": "changed"}},
    ]
    assert gap.execute(NUDGES, replay="run.mcap").outputs == result.outputs


def test_it_pauses_in_a_replay_where_a_changed_input_is_a_departure():
    gap.execute(NUDGES, LoggingArm(), record="run.mcap")
    result = gap.execute(NUDGES, replay="run.mcap", breakpoints=["b"], on_break=change_b)
    assert "with by = 'changed'" in str(result.error)


@pytest.mark.parametrize(
    ("answer", "error"), [("stop", TaskCancelled), ("sotp", BadInput), (KeyError(), KeyError)]
)
def test_a_stop_or_a_faulty_callback_ends_the_run_past_any_on_error(answer, error):
    def on_break(pause):
        if isinstance(answer, Exception):
            raise answer
        return answer

    graph = workflow(
        {"s": use("s"), "b": call("robot.nudge")},
        subgraphs={"s": subgraph({"a": call("robot.nudge")}, on_error="bad")},
    )
    result = gap.execute(graph, arm := LoggingArm(), breakpoints=["a"], on_break=on_break, trace=False)
    assert type(result.error) is error and "nudge" not in arm.log


def test_a_pause_waits_for_the_motions_beside_it_and_lets_no_other_begin():
    class Arm(LoggingArm):
        polls = 0

        @tool(name="robot.slide", tags=("sim_step",))
        def slide(self, ctx):
            self.moving.set()
            while not ctx.run.state.get("reached"):
                ctx.cancel_token.wait(0.01)
            ctx.cancel_token.wait(0.1)
            self.log.append("slid")

        def is_moving(self):
            self.polls += 1
            return self.polls < 3

    def reach(ctx):
        assert arm.moving.wait(WAIT_S)
        ctx.run.state["reached"] = True

    def on_break(pause):
        pause.ctx.cancel_token.wait(0.1)
        arm.log.append(f"paused after {arm.polls} polls")

    graph = workflow(
        {"move": use("move"), "think": use("think")},
        "START move done; START think done",
        subgraphs={
            "move": subgraph({"slide": call("robot.slide"), "nudge": call("robot.nudge")}),
            "think": subgraph({"reach": call("t.reach"), "here": NOOP}),
        },
    )
    arm = Arm()
    tools = [tool(name="t.reach")(reach)]
    assert gap.execute(graph, arm, tools=tools, breakpoints=["here"], on_break=on_break, trace=False).success
    assert arm.log == ["slid", "paused after 3 polls", "nudge"]


def test_time_limits_are_paused_at_a_pause():
    def on_break(pause):
        before = pause.ctx.run.clock.now()
        threading.Event().wait(0.6)
        assert pause.ctx.run.clock.now() == before

    graph = workflow({"s": use("s") | {"timeout_s": 0.5}}, subgraphs={"s": subgraph(steps("x"))})
    assert Bench().run(graph, breakpoints=["x"], on_break=on_break).success


def test_the_prompt_shows_changes_steps_and_opens_pdb_in_a_script_that_has_a_time_limit():
    nodes = {
        "first": script("scripts/add.py", pose={"z": [1, 2]}),
        "second": script("scripts/add.py", pose=ref("first.pose")) | {"timeout_s": 60},
    }
    source = """
    def run(ctx, pose, more: int = 0):
        total = sum(pose["z"]) + more
        return {"pose": pose, "total": total}
    """
    typed = 'nonsense\nset pose.x 1\nset pose.z.1 five\nset pose.z.1 5\nset more 10\nset more "1"\ns\noutputs first.total\npdb\nn\np total * 7\nc\n'
    done = cli("run", write("w", workflow(nodes), add=source), "--step", "--no-progress", input=typed)
    for text in (
        "Paused before first@0 (scripts/add.py).",
        "set PATH JSON     change an input",
        "There is no 'x' there.",
        "Write set PATH JSON",
        'more must be int, which "1" is not.',
        'pose = {"z": [1, 5]}',
        "(gap) 16\n",
        "Paused before done@0 (end).",
        "The run was stopped at the breakpoint before done@0.",
    ):
        assert text in done.stderr
    assert "add.py(3)run()" in done.stdout and "(Pdb) 42\n" in done.stdout
    assert done.returncode == 1 and "Stopped after" in done.stdout
