import csv

import pytest

import gap
from gap.testing import ConnectorContract, ReplayTransportContract, TraceSinkContract
from gap_rehearsal import gap_replay_transports

POSE = {"position": {"x": 0.4, "y": 0.0, "z": 0.2}, "rotation": {"w": 0.0, "x": 1.0, "y": 0.0, "z": 0.0}}


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def starting_at(first, **nodes):
    done = {"type": "end", "status": "success"}
    return {"version": 3, "nodes": {**nodes, "done": done}, "edges": [["START", first], [first, "done"]]}


def move_to(z):
    pose = {**POSE, "position": {**POSE["position"], "z": z}}
    return {"type": "tool", "tool": "robot.go_to_pose", "inputs": {"pose": pose}}


def test_a_fallback_goes_on_to_its_next_option_and_no_further():
    options = {
        "low": move_to(-1),
        "wait": {"type": "tool", "tool": "rehearsal.wait", "inputs": {"seconds": 0}},
    }
    workflow = starting_at(
        "any", any={"type": "fallback", "options": [*options, "high"]}, high=move_to(1), **options
    )
    with gap.connector.sim("paper") as arm:
        assert gap.execute(workflow, arm, timings="times.csv").success
    with open("times.csv", newline="") as file:  # noqa: PTH123
        rows = {row["node"]: row["ok"] for row in csv.DictReader(file)}
    assert rows == {"low": "False", "wait": "True", "any": "True", "done": "True"}


def test_the_last_failure_of_a_fallback_is_the_runs():
    workflow = starting_at(
        "any", any={"type": "fallback", "options": ["a", "b"]}, a=move_to(-1), b=move_to(-2)
    )
    with gap.connector.sim("paper") as arm:
        result = gap.execute(workflow, arm)
    assert (result.error.node_id, len(result.caught_errors)) == ("b", 1)


def test_a_misspelt_option_is_refused_before_the_run():
    workflow = starting_at("any", any={"type": "fallback", "options": ["mvoe"]}, move={"type": "noop"})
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
