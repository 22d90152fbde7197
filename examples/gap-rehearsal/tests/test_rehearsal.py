import csv

import pytest

import gap
from gap.testing import ConnectorContract, ReplayTransportContract, TraceSinkContract
from gap_core.tools import tool
from gap_rehearsal import gap_replay_transports

POSE = {"position": {"x": 0.4, "y": 0.0, "z": 0.2}, "rotation": {"w": 0.0, "x": 1.0, "y": 0.0, "z": 0.0}}


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def starting_at(first, **nodes):
    done = {"type": "end", "status": "success"}
    return {"version": 3, "nodes": {**nodes, "done": done}, "edges": [["START", first], [first, "done"]]}


def test_a_retry_around_a_timeout_outlasts_a_tool_that_hangs_twice():
    attempts = []

    @tool(name="test.sticky")
    def sticky(ctx):
        attempts.append(ctx.address)
        ctx.tool("rehearsal.wait", seconds=600 if len(attempts) < 3 else 0)
        return "through"

    workflow = starting_at(
        "persist",
        persist={"type": "retry", "target": "limit", "times": 30},
        limit={"type": "timeout", "target": "work", "seconds": 0.05},
        work={"type": "tool", "tool": "test.sticky"},
    )
    result = gap.execute(workflow, tools=[sticky], timings="times.csv")
    assert result.outputs == {"persist": "through"}
    assert [type(caught.cause) for caught in result.caught_errors[:2]] == [TimeoutError] * 2
    with open("times.csv", newline="") as file:  # noqa: PTH123
        assert [row["ok"] for row in csv.DictReader(file) if row["node"] == "limit#0"] == ["False"]


def test_the_last_failure_of_a_retry_is_the_runs():
    move = {"type": "tool", "tool": "robot.go_to_pose", "inputs": {"pose": {**POSE, "position": {"z": -1}}}}
    workflow = starting_at("persist", persist={"type": "retry", "target": "move", "times": 2}, move=move)
    with gap.connector.sim("paper") as arm:
        result = gap.execute(workflow, arm)
    assert (result.error.node_id, len(result.caught_errors)) == ("move#1", 1)


def test_a_misspelt_target_is_refused_before_the_run():
    workflow = starting_at("persist", persist={"type": "retry", "target": "mvoe"}, move={"type": "noop"})
    assert "Did you mean 'move'" in str(gap.execute(workflow).error)


def test_a_run_on_the_paper_arm_replays_from_a_zip():
    pytest.importorskip("gap_cassette")
    workflow = starting_at("where", where={"type": "tool", "tool": "robot.get_gripper_pose"})
    with gap.connector.sim("paper") as arm:
        live = gap.execute(workflow, arm, record="run.zip")
    assert live.success
    assert gap.execute(workflow, replay="run.zip").outputs == live.outputs


class TestPaperArm(ConnectorContract):
    motion = "robot.go_to_pose", {"pose": POSE}

    def open(self):
        return gap.connector.sim("paper")


class TestTimings(TraceSinkContract):
    def options(self, folder):
        return {"timings": folder / "times.csv"}


class TestZip(ReplayTransportContract):
    (transport,) = gap_replay_transports()
