"""The shipped examples of streams and Send, on the simulator. Its true state is only used to judge them."""

import json
from pathlib import Path

import numpy as np
import pytest

import gap
from gap_core.events import NodeFinished, StreamRead
from gap_robot_connector import example
from tests.gap_robot_connector.helpers import position_of, put
from tests.graphs import cli
from tests.listener import Listener

SCENES = {"track-and-reach": "conveyor", "score-grasps": "tabletop"}


@pytest.mark.parametrize("name", SCENES)
def test_an_example_is_valid_and_replays_with_no_simulator(name):
    assert gap.validate(example(name)).findings == []
    recorded = cli("run", example(name), "--sim", SCENES[name], "--record", "run.mpk", "--trace-dir", "trace")
    assert recorded.returncode == 0, recorded.stderr
    nodes = json.loads(Path("trace/dag_trace.json").read_text())["nodes"]
    assert {node["name"] for node in nodes if node["status"] != "ok"} == {"abort"}
    assert gap.execute(example(name), replay="run.mpk", trace=False).error is None


@pytest.mark.parametrize("name", ["pack-bin", "track-and-reach"])
def test_with_no_connector_one_message_says_how_to_give_one(name):
    (issue,) = gap.execute(example(name), trace=False).error.issues
    assert "It needs a connector" in issue.fix and "--sim SCENE" in issue.fix


@pytest.mark.parametrize("seed", [1, 2])
def test_the_tracker_follows_the_box_and_the_arm_catches_it(seed):
    listener = Listener()
    with gap.connector.sim("conveyor", seed=seed) as sim:
        start = position_of(sim, "object_0")
        result = gap.execute(example("track-and-reach"), sim, plugins=[listener], trace=False)
        assert (result.error, sim.check_success()["problems"]) == (None, [])
    assert [each.passed for each in result.checkpoint_results] == [True]
    centres = [read.value["box"]["center"] for read in listener.of(StreamRead) if read.stream == "track"]
    first, last = ([centre["x"], centre["y"]] for centre in (centres[0], centres[-1]))
    assert first == pytest.approx(start[:2], abs=0.005)
    assert np.linalg.norm(np.subtract(last, first)) > 0.025  # More than the open fingers have to spare.


def test_with_no_box_in_sight_the_arm_gives_up():
    with gap.connector.sim("conveyor") as sim:
        put(sim, "object_0", (-1.5, 0, -0.7))
        result = gap.execute(example("track-and-reach"), sim, trace=False)
    assert (result.exit_status, result.outputs["reach"]) == ("failure", {"route": "lost"})


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_grasps_are_scored_as_copies_and_the_best_lifts_an_object(seed):
    listener = Listener()
    with gap.connector.sim("tabletop", seed=seed) as sim:
        result = gap.execute(example("score-grasps"), sim, plugins=[listener], trace=False)
        episode = sim.arm.episode
        lifted = [name for name in episode.task.to_pack if position_of(sim, name)[2] > 0.15]
        assert (result.error, len(lifted), episode.disturbed, episode.table_contacts) == (None, 1, set(), 0)
    copies = {event.ctx.node_id for event in listener.of(NodeFinished) if event.ctx.node.name == "score"}
    assert copies == {f"score#{index}" for index in range(12)}
    best = max(
        (each for each in result.outputs["propose"] if each["possible"]), key=lambda each: each["score"]
    )
    assert result.outputs["choose"]["pose"] == best["pose"]
