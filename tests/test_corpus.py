"""Workflows that GaP's authors wrote, run with stand-in tools and scripts. They skip where the files are absent."""

import json
from collections import Counter
from pathlib import Path

import pytest

import gap
from gap_core.connector import Connector
from gap_core.tools import tool
from gap_core.types import Observation

CORPUS = Path(__file__).parents[2] / "shared" / "corpus"
pytestmark = pytest.mark.skipif(
    not CORPUS.is_dir(), reason="GaP's example workflows are not beside the checkout."
)

POSE = {"position": {"x": 0.4, "y": 0.0, "z": 0.1}, "rotation": {"w": 0.0, "x": 1.0, "y": 0.0, "z": 0.0}}
SCRIPT = """
import numpy as np
from gap.errors import PerceptionFailed

def run(ctx, **inputs):
    pose = ctx.tool("robot.get_observation")["arms"][0]["ee_pose"]
    more = ctx.tool("robot.visits", node=ctx.node_id) <= 3
    if not more and ctx.node_id == "perceive_target_sg.perceive_vlm":
        raise PerceptionFailed("The table is clean.")
    cloud = {"points": (np.random.default_rng(0).random((2000, 3)) * 0.03 + 0.2).astype("float32")}
    box = ctx.tool("geometry.compute_obb", points=cloud)["obb"]
    poses = dict.fromkeys(["align_pose", "above_pose", "drop_pose"], pose)
    places = dict.fromkeys(["drop_position", "place_position"], pose["position"])
    seen = {"cloud": cloud, "obb": box, "mask": None, "cameras": [], "found": more}
    return {**poses, **places, **seen, "route": "found" if more else "none"}
"""


class StandIn(Connector):
    def __init__(self):
        self.calls = Counter()

    def tools(self):
        def motion(name):
            return tool(name=f"robot.{name}")(lambda **_: self.calls.update([name]))

        names = ["open_gripper", "close_gripper", "go_home", "go_to_pose", "move_to_joints"]
        return [*super().tools(), *map(motion, names)]

    def observer(self):
        return self.observe

    @tool(name="robot.get_observation")
    def observe(self) -> Observation:
        return {"cameras": [{"name": "scene"}], "arms": [{"ee_pose": POSE}]}

    @tool(name="robot.visits")
    def visits(self, node):
        self.calls[node] += 1
        return self.calls[node]


def with_stand_in_scripts(name, folder):
    for subgraph in json.loads((CORPUS / name).read_text())["subgraphs"].values():
        for node in subgraph["nodes"].values():
            if "script" in node:
                (folder / node["script"]).parent.mkdir(parents=True, exist_ok=True)
                (folder / node["script"]).write_text(SCRIPT)
    return CORPUS / name


def test_all_five_load_with_sound_structure():
    checks = [gap.validate(file, structure_only=True) for file in sorted(CORPUS.glob("*.json"))]
    assert [check.errors for check in checks] == [[]] * 5


@pytest.mark.parametrize(
    ("name", "grasps", "caught"),
    [
        ("cable_ur.json", 0, 0),
        ("libero_quickstart.json", 1, 0),
        ("grocery_packing.json", 3, 0),
        ("real_franka_pick_place.json", 3, 1),
    ],
)
def test_the_sound_ones_run_to_their_ends(name, grasps, caught, tmp_path):
    robot = StandIn()
    result = gap.execute(with_stand_in_scripts(name, tmp_path), robot, folder=tmp_path)
    assert (result.error, result.exit_status) == (None, "success")
    assert (robot.calls["close_gripper"], len(result.caught_errors)) == (grasps, caught)


def test_the_faults_of_the_steered_policy_loop_are_reported_before_the_run(tmp_path):
    robot, file = StandIn(), with_stand_in_scripts("steered_policy_loop.json", tmp_path)
    error = gap.execute(file, robot, folder=tmp_path).error
    assert sorted((issue.code, issue.path) for issue in error.issues) == [
        ("unknown-field", "$.subgraphs.capture_sg.outputs.initial_joints"),
        ("unknown-tool", "$.subgraphs.run_sg.nodes.run_policy.tool"),
    ]
    assert not robot.calls
