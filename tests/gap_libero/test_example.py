"""The example `libero`."""

import json
import re
from pathlib import Path

import pytest

import gap
import gap_libero
import gap_manipulation

EXAMPLE = Path(gap_libero.__file__).with_name("examples") / "libero"


def test_the_workflow_and_its_skills_ask_the_simulator_for_nothing_but_the_instruction():
    """Nodes reach a connector only through tools, and the `robot.*` and `motion.*` ones are a real arm's too."""
    folders = EXAMPLE, Path(gap_manipulation.__file__).parent
    files = [file for folder in folders for kind in ("*.py", "workflow.json") for file in folder.rglob(kind)]
    text = "\n".join(file.read_text() for file in files if file.name != "teach.py")
    assert set(re.findall(r'"(sim\.\w+)', text)) == {"sim.get_task"}
    assert not re.search(
        r"mujoco|gap_libero|gap_robot_connector|import libero|from libero|\.connector|\.world\(", text
    )


def test_every_step_of_the_table_names_taught_items_and_parts():
    items = json.loads((EXAMPLE / "catalogue/catalogue.json").read_text())["items"]
    for row in json.loads((EXAMPLE / "instructions.json").read_text()):
        for meant in (step[key] for step in row["steps"] for key in ("item", "target") if key in step):
            meant = {"item": meant} if isinstance(meant, str) else meant
            assert meant.get("part") in (None, *items[meant["item"]]["parts"])


@pytest.mark.parametrize("task", ["libero_spatial_swap/2", "libero_goal/0"])
def test_a_recorded_episode_asks_for_the_same_motions_from_its_frames_alone(gap_cassette, task):
    """No simulator is open, so its state cannot count. After a change to the skills, give pytest --gap-record."""
    result = gap_cassette.execute(EXAMPLE, connect=lambda: gap.connector.sim(task, pixels=320), trace=False)
    assert (result.success, result.caught_errors) == (True, [])


@pytest.mark.libero
@pytest.mark.parametrize("task", ["libero_object_task/3", "libero_spatial_swap/3", "libero_goal/3"])
def test_a_task_is_done(task):
    with gap.connector.sim(task, seed=1) as sim:
        gap.execute(EXAMPLE, sim, trace=False)
        assert sim.check_success()["problems"] == []


@pytest.mark.libero
def test_an_unknown_instruction_is_refused_and_steps_can_be_given_instead():
    with gap.connector.sim("libero_goal/8", seed=1) as sim:
        sim.arm.episode.scene.instruction, known = "put the bowl on the moon", sim.get_task()["instruction"]
        try:
            assert "instructions.json lacks" in str(gap.execute(EXAMPLE, sim, trace=False).error)
            steps = [{"skill": "move", "item": "black bowl", "target": "plate"}]
            assert gap.execute(EXAMPLE, sim, inputs={"steps": steps}, trace=False).success
        finally:
            sim.arm.episode.scene.instruction = known
        assert sim.check_success()["task_completed"]
