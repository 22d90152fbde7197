"""The pick-named example, live and from a cassette.

To record the cassette again, run the `model` test with GAP_TEST_RECORD=1.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import gap
from gap_core.errors import PerceptionFailed, ReplayMismatch
from gap_core.tools import tool
from gap_core.values.plain import PlainWalker
from gap_core.values.secrets import Secrets
from gap_robot_connector import example
from tests.graphs import cli

EXAMPLE = example("pick-named")
CASSETTE = Path(__file__).with_name("data") / "pick-named.mcap"
VISION = Path(__file__).parents[1] / "nodesets" / "gap-vision"
NODESET = f"vision,python={VISION / '.venv'}"
QUERY = {"query": "blue ball"}
BALL, BALL_XY = "object_0", (0.356, -0.150)


def lifted(sim):
    task, data = sim.arm.episode.task, sim.arm.episode.data
    return [name for name in task.to_pack + task.to_leave if data.body(name).xpos[2] > 0.1]


@pytest.mark.model
def test_the_named_object_is_lifted_and_the_recording_replays():
    if not (VISION / ".venv").exists():
        subprocess.run([VISION / "make-env"], check=True)
    with gap.connector.sim("tabletop", seed=0) as sim:
        live = gap.execute(EXAMPLE, sim, QUERY, nodesets=[NODESET], record="pick.mcap", trace=False)
        assert live.success, live.error
        assert lifted(sim) == [BALL]
    replayed = gap.execute(EXAMPLE, inputs=QUERY, replay="pick.mcap", trace=False)
    assert PlainWalker(Secrets()).convert(replayed.outputs) == PlainWalker(Secrets()).convert(live.outputs)
    if os.environ.get("GAP_TEST_RECORD") == "1":
        shutil.copy("pick.mcap", CASSETTE)


def test_the_cassette_replays_without_torch_mujoco_or_a_server():
    for name in ("torch", "mujoco", "transformers"):
        Path(f"{name}.py").write_text("import os; os._exit(99)")
    flags = ["--nodeset", "vision,python=nowhere", "--inputs", "query=blue ball"]
    environment = {**os.environ, "PYTHONPATH": str(Path.cwd())}
    done = cli("run", EXAMPLE, *flags, "--replay", CASSETTE, "--no-trace", "--json", env=environment)
    assert done.returncode == 0, done.stderr
    centre = json.loads(done.stdout)["outputs"]["locate"]["target"]["center"]
    assert [centre["x"], centre["y"]] == pytest.approx(BALL_XY, abs=0.005)
    assert CASSETTE.stat().st_size < 1_500_000


def test_moving_the_grasp_by_5_mm_fails_the_replay_and_says_where():
    script = Path(shutil.copytree(EXAMPLE, "moved"), "scripts", "plan_grasp.py")
    script.write_text(script.read_text().replace("DEPTH_M = 0.025", "DEPTH_M = 0.020"))
    error = gap.execute("moved", inputs=QUERY, replay=CASSETTE, trace=False).error
    assert isinstance(error, ReplayMismatch)
    assert "reach" in str(error) and "position" in str(error)


def test_lifting_before_closing_fails_the_replay():
    path = Path(shutil.copytree(EXAMPLE, "swapped"), "workflow.json")
    workflow, other = json.loads(path.read_text()), {"close": "lift", "lift": "close"}
    workflow["edges"] = [[other.get(name, name) for name in edge] for edge in workflow["edges"]]
    path.write_text(json.dumps(workflow))
    assert isinstance(
        gap.execute("swapped", inputs=QUERY, replay=CASSETTE, trace=False).error, ReplayMismatch
    )


@pytest.mark.parametrize(
    ("query", "corners"),
    [
        *((query, (92, 70, 116, 92)) for query in ("green ball", "white ball", "blue box", "a blue can")),
        ("box", (200, 65, 285, 160)),
        ("ball", (0, 0, 9, 9)),
    ],
)
def test_a_wrong_colour_or_shape_the_bin_or_a_bare_spot_is_not_picked(query, corners):
    assert isinstance(pick(query, corners).error.cause, PerceptionFailed)


def test_the_same_detection_is_picked_when_it_is_what_was_asked_for():
    assert pick("the Blue sphere", (92, 70, 116, 92)).success


def pick(query, corners):
    @tool(name="vision.detect")
    def detect(image, query):
        return {"detections": [{"box": dict(zip(("x1", "y1", "x2", "y2"), corners, strict=True))}]}

    with gap.connector.sim("tabletop", seed=0) as sim:
        return gap.execute(EXAMPLE, sim, {"query": query}, tools=[detect], trace=False)
