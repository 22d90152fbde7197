import json
import signal
import subprocess
import sys

import pytest

import gap
from gap_core.errors import PerceptionFailed, TaskCancelled
from gap_robot_connector import example
from gap_robot_connector.sim.description import PANDA
from tests.gap_robot_connector.helpers import after_each_tick, fingertips, position_of, put

DEMO = example("pack-bin")


def run_demo(sim, **options):
    return gap.execute(DEMO, sim, trace=False, **options)


def count_grasps(sim):
    grip, grasps = sim.arm.grip, []
    sim.arm.grip = lambda fraction: (grip(fraction), fraction == 0 and grasps.append(fingertips(sim)))
    return grasps


def gap_command(*arguments, cwd):
    return subprocess.run([sys.executable, "-m", "gap", *arguments], cwd=cwd, capture_output=True, text=True)


def test_gap_demo_shows_its_progress_and_succeeds(tmp_path):
    done = gap_command("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("place -> placed") == 2
    assert done.stdout.startswith("Succeeded")


def test_a_refused_run_leaves_an_earlier_film_alone(tmp_path):
    (tmp_path / "film.mp4").write_text("earlier")
    done = gap_command("run", "missing", "--sim", "tabletop", "--video", "film.mp4", cwd=tmp_path)
    assert done.returncode == 2
    assert (tmp_path / "film.mp4").read_text() == "earlier"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_ends_without_drawing_its_film(tmp_path, number):
    (tmp_path / "film.mp4").write_text("earlier")
    command = [sys.executable, "-m", "gap", "demo", "--seed", "60", "--video", "film.mp4", "--no-trace"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert "look -> found" in process.stderr.readline()
        process.send_signal(number)
        assert "film.mp4 was not rendered" in process.stderr.read()
    assert process.returncode == 130
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_run_that_fails_still_gets_its_film(tmp_path):
    with gap.connector.sim(video=tmp_path / "film.mp4") as sim:
        sim.close_gripper(settle_steps=5)
        assert not run_demo(sim, max_calls={"sim_step": 0}).success
    assert (tmp_path / "film.mp4").stat().st_size


def test_the_demo_validates_cleanly_with_no_simulator_installed(tmp_path):
    for name in ("mujoco", "numba"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    done = gap_command("validate", str(DEMO), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "Valid: 0 errors, 0 warnings.\n")


def test_every_error_in_the_demo_leads_to_abort():
    workflow = json.loads((DEMO / "workflow.json").read_text())
    sites = {name: node["ref"] for name, node in workflow["nodes"].items() if node["type"] == "subgraph"}
    targets = {
        workflow["conditional_edges"][site]["mapping"][workflow["subgraphs"][ref]["on_error"]]
        for site, ref in sites.items()
    }
    assert targets == {"abort"}


@pytest.mark.parametrize("seed", [60, 96])
def test_the_demo_packs_a_crowded_table_with_one_grasp_each(seed):
    with gap.connector.sim("tabletop", seed=seed) as sim:
        grasps = count_grasps(sim)
        result = run_demo(sim, checkpoints="raise")
        assert result.success
        assert len(grasps) == len(sim.arm.episode.task.to_pack) >= 4
        checked = [(each.name, each.passed) for each in result.checkpoint_results]
        assert checked == [("held", True), ("in_the_bin", True)] * len(grasps)


def test_three_large_boxes_all_reach_the_floor_of_the_bin():
    with gap.connector.sim("tabletop", seed=30046) as sim:
        assert run_demo(sim).success
        assert max(sim.world().body(name).bottom_z for name in sim.arm.episode.task.to_pack) < 0.005


@pytest.mark.parametrize("when", ["lifting", "carrying"])
def test_an_object_knocked_out_of_the_hand_is_picked_up_again(sim, when):
    box, knocks = sim.arm.episode.data.body("object_1"), []

    def knock_once():
        due = box.xpos[2] > 0.05 if when == "lifting" else box.xpos[2] > 0.1 and box.xpos[1] > -0.2
        pushing = due and len(grasps) == 1 and sim.world().body("object_1").is_grasped()
        box.xfrc_applied[2] = -4 * pushing
        # A grip of 1 N cannot hold against that.
        sim.arm.episode.model.actuator("arm/gripper").forcerange = (-1, 1) if pushing else (-70, 70)
        knocks.append(pushing)

    grasps = count_grasps(sim)
    after_each_tick(sim, knock_once)
    result = run_demo(sim)
    assert result.success, result.caught_errors
    assert any(knocks)
    assert len(grasps) == 3
    assert [each.node_id for each in result.caught_errors] == ([] if when == "lifting" else ["place.carry"])
    assert [each.passed for each in result.checkpoint_results] == [True] * (4 if when == "lifting" else 5)


def test_the_demo_gives_up_on_objects_too_heavy_to_lift_and_goes_home(sim):
    for name in sim.arm.episode.task.to_pack:
        sim.arm.episode.data.body(name).xfrc_applied[2] = -10
    sim.arm.episode.model.actuator("arm/gripper").forcerange = (-6, 70)
    grasps = count_grasps(sim)
    result = run_demo(sim)
    assert (result.exit_status, result.caught_errors, len(grasps)) == ("failure", [], 4)
    assert sim.arm.joints() == pytest.approx(PANDA.home, abs=0.005)


def test_a_dead_camera_aborts_rather_than_reading_as_a_clear_table(sim):
    frames = sim.arm.episode.frames
    sim.arm.episode.frames = lambda *moment: [
        {**each, "depth": each["depth"] * 0} for each in frames(*moment)
    ]
    result = run_demo(sim)
    assert result.exit_status == "failure"
    assert isinstance(result.caught_errors[0].cause, PerceptionFailed)
    assert sim.arm.joints() == pytest.approx(PANDA.home, abs=0.005)


def test_the_demo_goes_by_colour_and_fails_when_the_simulator_disagrees(sim):
    # The task still wants this ball packed, but the cameras now see it as red.
    model, start = sim.arm.episode.model, position_of(sim, "object_0")
    model.geom_rgba[model.body("object_0").geomadr[0]] = (0.9, 0.1, 0.1, 1)
    result = run_demo(sim)
    assert result.exit_status == "failure"
    assert result.outputs["verify"]["problems"] == ["object_0 is not in the bin"]
    assert result.outputs["verify"]["judged_by"] == "simulator"
    assert position_of(sim, "object_0") == pytest.approx(start, abs=1e-3)


def test_the_demo_turns_the_hand_to_keep_clear_of_the_red_object(sim):
    x, y, _ = position_of(sim, "keep")
    put(sim, "object_0", (x, y + 0.075, 0.027))
    sim.open_gripper()
    assert run_demo(sim).success


def test_cancelling_a_run_leaves_the_object_in_the_hand(sim):
    with gap.WorkflowExecutor(DEMO, sim, trace=False) as executor:
        after_each_tick(sim, lambda: position_of(sim, "object_1")[2] > 0.12 and executor.cancel())
        with pytest.raises(TaskCancelled):
            executor.execute()
    for _ in range(50):
        sim.arm.tick()
    assert 0.11 < position_of(sim, "object_1")[2] < 0.14
