import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gap
from gap_core.errors import ReplayMismatch
from gap_core.values.plain import PlainWalker
from gap_core.values.secrets import Secrets
from gap_robot_connector import example
from tests.graphs import call, workflow

WITHOUT_A_SIMULATOR = """
import sys

class Absent:
    def find_spec(self, name, *rest):
        if name in ("mujoco", "numba", "torch"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
from gap_core.cli import main
main()
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder, runs = tmp_path_factory.mktemp("cassettes"), {}
    for name, scene in (("pack-bin", "tabletop"), ("track-and-reach", "conveyor")):
        with gap.connector.sim(scene) as connector:
            result = gap.execute(example(name), connector, record=folder / f"{name}.mcap", trace=False)
        assert result.success, result.error
        runs[name] = folder / f"{name}.mcap", result
    return runs


@pytest.mark.parametrize(
    ("name", "command"), [("pack-bin", ["demo"]), ("track-and-reach", ["run", example("track-and-reach")])]
)
def test_an_example_replays_to_the_same_outputs_where_no_simulator_can_be_imported(recorded, name, command):
    path, live = recorded[name]
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_A_SIMULATOR, *command, "--replay", path, "--no-trace", "--json"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    replayed = json.loads(done.stdout)
    assert replayed["outputs"] == PlainWalker(Secrets()).convert(live.outputs)
    assert [each["passed"] for each in replayed["checkpoint_results"]] == [True] * len(
        live.checkpoint_results
    )


@pytest.mark.parametrize(
    ("name", "script", "constant", "node"),
    [
        ("pack-bin", "plan_grasp.py", "DEPTH_M", "grasp"),
        ("track-and-reach", "find_bin.py", "CLEARANCE_M", "carry"),
    ],
)
def test_a_move_of_5_mm_fails_the_replay_and_says_where(recorded, name, script, constant, node):
    path = Path(shutil.copytree(example(name), "changed")) / "scripts" / script
    path.write_text(path.read_text().replace(f"\n{constant} = ", f"\n{constant} = 0.005 + "))
    error = gap.execute("changed", replay=recorded[name][0], trace=False).error
    assert isinstance(error, ReplayMismatch)
    assert f"(visit {node}@0" in str(error) and "robot.go_to_pose with pose.position.z = " in str(error)


def test_checkpoints_may_be_on_in_only_one_of_the_runs(recorded):
    path, live = recorded["pack-bin"]
    assert live.checkpoint_results
    assert gap.execute(example("pack-bin"), replay=path, checkpoints="off", trace=False).success
    with gap.connector.sim("tabletop") as connector:
        assert gap.execute(
            example("pack-bin"), connector, record="off.mcap", checkpoints="off", trace=False
        ).success
    assert gap.execute(example("pack-bin"), replay="off.mcap", checkpoints="warn", trace=False).success


def test_a_nodesets_calls_replay_with_no_server():
    Path("pack.py").write_text(
        "import os\nfrom gap_core.tools import tool\n\n@tool('far.pid')\ndef pid() -> int:\n    return os.getpid()\n"
    )
    graph = workflow({"a": call("far.pid")})
    live = gap.execute(graph, nodesets=["pack.py"], record="run.mcap", trace=False)
    Path("pack.py").unlink()
    assert live.success
    assert gap.execute(graph, nodesets=["pack.py"], replay="run.mcap", trace=False).outputs == live.outputs
