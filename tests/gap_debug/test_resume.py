import threading
from pathlib import Path

import numpy as np
import pytest

import gap
import gap_codec as codec
from gap.errors import BadInput, GuardLimitExceeded
from gap_core.tools import tool
from tests.gap_debug.bench import Faulty, Winch, addresses, broken, lift, resumed
from tests.graphs import (
    ABORT,
    WAIT_S,
    by,
    call,
    ref,
    router,
    script,
    subgraph,
    tools_of,
    use,
    workflow,
    write,
)

CHECK, READ = call("t.check"), call("robot.read")
LINE = workflow({"a": lift(1), "b": lift(10), "check": CHECK, "c": lift(100)})


def refusal(result):
    assert isinstance(result.error, BadInput), result.error
    return str(result.error)


@pytest.mark.parametrize("simulated", [True, False])
def test_a_run_goes_on_from_the_visit_that_failed_and_repeats_no_motion(simulated):
    broken(LINE, Winch(simulated))
    winch = Winch(simulated, height=0 if simulated else 11)
    result = resumed(LINE, winch)
    assert result.success and winch.log == [100] and winch.height == 111
    assert result.outputs["a"] == {"height": 1}


def test_the_resumed_runs_trace_replays_and_resumes_from_any_visit():
    broken(LINE, Winch(height=1000))
    whole = resumed(LINE, Winch())
    again = gap.execute(LINE, replay="second", tools=[Faulty(fixed=True)], trace_dir="replayed")
    assert again.outputs == whole.outputs
    for number, address in enumerate(addresses("second")):
        winch = Winch()
        assert resumed(LINE, winch, resume="second", resume_from=address, trace=False).success
        assert winch.height == 1111 and winch.log == [1, 10, 100][number - (number > 2) :]
    assert "trace of a replay" in refusal(resumed(LINE, Winch(), resume="replayed", resume_from="a"))


def test_a_state_of_any_arrays_passes_exactly_through_the_replayed_part_of_a_resumed_run():
    class Mapping(Winch):
        @tool(name="robot.lift", tags=("sim_step",))
        def lift(self, by: int):
            return {**super().lift(by), "frame": np.full((40, 40), float(by))}

        def snapshot(self):
            cloud = {"points": np.full((500, 3), self.height / 7), "colors": np.ones((500, 3), np.uint8)}
            arrays = [np.eye(40, dtype=bool), np.arange(1200.0).reshape(30, 40).T, b"x" * 5000, cloud]
            return {"height": self.height, "arrays": arrays}

        def restore(self, snapshot):
            super().restore(snapshot)
            assert codec.pack(snapshot) == codec.pack(self.snapshot())

    broken(LINE, Mapping())
    assert resumed(LINE, Mapping()).success
    result = resumed(LINE, winch := Mapping(), resume="second", resume_from="b", trace=False)
    assert result.success and winch.height == 111, result.error


def test_a_trace_in_the_workflows_own_folder_stays_there_while_it_is_resumed():
    folder = write("w", LINE)
    broken(folder, Winch(), trace_dir=None)
    for _ in range(2):
        result = resumed(folder, Winch(), resume=folder, trace_dir=None)
        assert result.success and result.trace_path.parent == folder


def test_the_inputs_and_options_are_the_recorded_runs_and_guards_go_on_counting():
    graph = workflow({"a": lift(ref("in.by")), "check": CHECK, "b": lift(ref("in.by")), "c": lift(1)})
    broken(graph, Winch(), inputs={"by": 3}, max_calls={"sim_step": 2})
    assert isinstance(resumed(graph, winch := Winch()).error, GuardLimitExceeded) and winch.log == [3]
    assert resumed(graph, winch := Winch(), max_calls={"sim_step": 3}).success and winch.height == 7
    assert "by = 4, where first has 3" in refusal(resumed(graph, Winch(), inputs={"by": 4}))


def test_an_input_that_the_trace_could_not_hold_is_asked_for():
    graph = workflow({"a": lift(1), "check": call("t.check", value=[ref("in.api_key"), ref("in.lock")])})
    inputs = {"api_key": "sk-9fQ2xLm7Zr41TbW8", "lock": threading.Lock()}
    broken(graph, Winch(), inputs=inputs)
    assert "'api_key': it holds a secret. Give it again" in refusal(resumed(graph, Winch()))
    assert "'lock'" in refusal(resumed(graph, Winch(), inputs={"api_key": inputs["api_key"]}))
    assert resumed(graph, Winch(), inputs=inputs).success


@pytest.mark.parametrize(
    ("nodes", "named", "earlier"),
    [
        (
            {"a": lift(1), "b": lift(11)},
            "(visit b@0) called robot.lift with by = 11, where first has 10",
            "b@0",
        ),
        ({"a": lift(1), "b": READ}, "(visit b@0) called robot.read, which the recorded run did not", "b@0"),
        ({"a": lift(1), "new": lift(5), "b": lift(10)}, "(visit new@0) called robot.lift, which", "a@0"),
        ({"a": lift(1)}, "b@0 no longer calls robot.lift", "b@0"),
        ({"a": lift(1), "b": call("t.check", value=ref("a.absent"))}, "Node 'b' failed", "b@0"),
    ],
)
def test_a_departure_before_the_resume_point_is_refused_by_its_visit(nodes, named, earlier):
    broken(LINE, Winch())
    changed, winch = workflow({**nodes, "check": CHECK, "c": lift(100)}), Winch()
    message = refusal(resumed(changed, winch))
    assert named in message and message.endswith(f"--from {earlier}.") and winch.log == []


def test_a_run_that_no_longer_comes_to_the_resume_point_is_refused_and_recovers_nothing():
    broken(LINE, Winch())
    assert "without coming to it" in refusal(resumed(workflow({"a": lift(1), "b": lift(10)}), Winch()))
    abort = ABORT | {"recovery": [{"tool": "robot.lift", "inputs": {"by": -1}}]}
    aborting = workflow({"a": lift(1), "b": lift(10), "done": abort})
    assert "visit done@0" in refusal(resumed(aborting, winch := Winch())) and winch.log == []


def test_what_cannot_be_resumed_says_why():
    assert gap.execute(LINE, Winch(), tools=[Faulty(fixed=True)], trace_dir="first").success
    assert "succeeded" in refusal(resumed(LINE, Winch()))
    assert "Did you mean 'check@0'" in refusal(resumed(LINE, Winch(), resume_from="chek@0"))
    assert "had a Winch that its program made" in refusal(resumed(LINE, None, resume_from="b"))
    assert "There is no" in refusal(resumed(LINE, Winch(), resume="absent"))
    assert "not both" in refusal(resumed(LINE, None, replay="first"))
    assert "resume is ''" in refusal(resumed(LINE, Winch(), resume=""))

    class Forgetful(Winch):
        snapshot = gap.connector.Connector.snapshot

    broken(LINE, Forgetful())
    assert "takes no snapshots" in refusal(resumed(LINE, Forgetful()))


HALF_WAY = """
def run(ctx):
    ctx.tool("robot.lift", by={first})
    ctx.tool("robot.lift", by=20)
    seen = ctx.tool("robot.read")
    ctx.tool("t.check")
    return ctx.tool("robot.lift", by=300)
"""


def half_way(first=2):
    return write("w", workflow({"a": lift(1), "s": script("scripts/s.py")}), s=HALF_WAY.format(first=first))


def test_a_simulator_goes_back_to_the_start_of_a_visit_that_failed_half_way():
    broken(half_way(), Winch())
    assert resumed(half_way(first=3), winch := Winch()).success
    assert winch.log == [3, 20, "read", 300] and winch.height == 324


def test_a_real_arm_goes_on_after_that_visits_last_motion_and_looks_again():
    broken(half_way(), Winch(simulated=False))
    assert resumed(half_way(), winch := Winch(simulated=False, height=23)).success
    assert winch.log == ["read", 300]
    assert "by = 3, where first has 2" in refusal(resumed(half_way(3), winch := Winch(False, height=23)))
    assert "It must be at 1." in refusal(resumed(half_way(3), winch, resume_from="s@0")) and winch.log == []
    assert resumed(half_way(3), Winch(simulated=False, height=1), resume_from="s@0").success


def test_a_real_arm_must_be_where_the_failed_motion_began_or_ended_and_not_where_a_recovery_left_it():
    abort = ABORT | {"recovery": [{"tool": "robot.lift", "inputs": {"by": -1}}]}
    graph = workflow(
        {"s": use("s"), "abort": abort},
        "START s",
        {"s": by("exit", ok="done", failed="abort")},
        subgraphs={"s": subgraph({"a": lift(5), "b": lift(10)}, on_error="failed")},
    )
    broken(graph, winch := Winch(simulated=False, jams_at=10))
    assert "Cannot resume first at s@0/b@0. It must be at 5." in refusal(resumed(graph, winch))
    assert winch.log == [5, 10, -1]
    for height in (5, 5.5):
        assert resumed(graph, winch := Winch(simulated=False, height=height)).success and winch.log == [10]


def test_a_fixed_script_resumes_in_the_pass_of_the_loop_that_broke_it():
    graph = workflow(
        {"up": lift(1), "more": router("scripts/more.py", height=ref("up.height"))},
        "START up more",
        {"more": by(None, yes="up", no="done")},
    )
    more = "def run(ctx, height): return {{'route': 'yes' if height < 5 else 'no', 'x': 1 / (height - {})}}"
    broken(write("w", graph, more=more.format(3)), Winch())
    assert resumed(write("w", graph, more=more.format(30)), winch := Winch()).success
    assert winch.log == [1, 1] and winch.height == 5


@pytest.mark.parametrize("simulated", [True, False])
def test_a_branch_beside_the_failed_visit_is_neither_lost_nor_done_twice(simulated):
    begun, moved = threading.Event(), threading.Event()

    def side(ctx):
        ctx.tool("robot.lift", by=1)
        begun.set()
        assert checking.wait(WAIT_S)
        ctx.tool("robot.lift", by=10)
        moved.set()
        if not fixed:
            ctx.cancel_token.wait(WAIT_S)
        return ctx.tool("robot.lift", by=100)

    def check(ctx):
        checking.set()
        assert moved.wait(WAIT_S)
        return ctx.tool("t.check")

    checking, fixed = threading.Event(), False
    tools = tools_of(side=side, slow=check, wait=lambda: {"begun": begun.wait(WAIT_S)})
    graph = workflow(
        {"side": call("t.side"), "s": use("s")},
        "START side done; START s done",
        subgraphs={"s": subgraph({"wait": call("t.wait"), "slow": call("t.slow")})},
    )
    broken(graph, Winch(simulated), *tools)
    fixed, winch = True, Winch(simulated, height=0 if simulated else 11)
    assert resumed(graph, winch, *tools).success
    assert winch.height == 111 and winch.log == ([10, 100] if simulated else [100])


@pytest.mark.parametrize("workers", [1, 8])
def test_a_send_goes_on_with_the_copies_that_had_not_ended(workers):
    graph = workflow(
        {"fan": router("scripts/fan.py") | {"sends": ["each"]}, "each": call("t.each")},
        "START fan; each done",
    )
    fan = "def run(ctx): return {'route': [{'to': 'each', 'inputs': {'n': n}} for n in range(20)]}"
    asked = []

    @tool(name="t.ask", external=True)
    def ask(n):
        asked.append(n)
        return {"n": n}

    def each(ctx, n=0):
        return (n == 15 and ctx.tool("t.check"), ctx.tool("t.ask", n=n))[1]

    folder, tools = write("w", graph, fan=fan), [ask, *tools_of(each=each)]
    broken(folder, None, *tools, max_node_workers=workers)
    asked.clear()
    result = resumed(folder, None, *tools)
    assert result.outputs["each"] == [{"n": n} for n in range(20)], result.error
    assert 15 in asked and len(asked) == len(set(asked)) and (workers > 1 or asked == [15, 16, 17, 18, 19])


def test_streams_start_again_on_the_restored_scene_and_earlier_reads_are_replayed():
    @tool(name="t.watch", streaming=True)
    def watch(ctx):
        ctx.publish(ctx.tool("robot.read"))

    seen = {"polled": ref("in.observation_stream.height"), "watched": ref("watch.height")}
    graph = workflow(
        {
            "watch": call("t.watch") | {"streaming": True},
            "early": call("t.echo", value=seen),
            "a": lift(7),
            "check": call("t.check"),
            "late": call("t.echo", value=seen),
        },
        "START watch; START early a check late done",
    )
    tools = [watch, *tools_of(echo=lambda value: value)]
    broken(graph, Winch(), *tools)
    outputs = resumed(graph, Winch(height=-1), *tools).outputs
    assert (outputs["early"], outputs["late"]) == ({"polled": 0, "watched": 0}, {"polled": 7, "watched": 7})
    assert gap.execute(graph, replay="second", tools=[*tools, Faulty(True)], trace=False).outputs == outputs


def test_a_resumed_run_can_be_recorded_whole():
    broken(LINE, Winch())
    live = resumed(LINE, Winch(), record="run.mcap")
    assert Path("run.mcap").exists()
    assert gap.execute(LINE, replay="run.mcap", tools=[Faulty(True)], trace=False).outputs == live.outputs


def test_a_tool_of_your_own_that_moves_is_repeated_by_no_resume_or_replay():
    turns = []
    turn = tool("t.turn", tags="sim_step")(lambda: turns.append(1))
    graph = workflow({"turn": call("t.turn"), "check": call("t.check")})
    broken(graph, None, turn)
    assert resumed(graph, None, turn).success
    assert gap.execute(graph, tools=[Faulty(fixed=True), turn], replay="second", trace=False).success
    assert turns == [1]
