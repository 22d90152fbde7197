"""The connector on LIBERO's own scenes. Only initial states 0 to 9 are used, as the rest are for results."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from websockets.sync.server import serve

import gap
import gap_codec as codec
from gap.errors import BadInput, ToolError
from gap_core.types import pose_to_matrix
from gap_policy import wire
from gap_robot_connector import paths
from tests.gap_robot_connector.helpers import down
from tests.graphs import call, workflow, write

pytestmark = pytest.mark.libero

SOUP = "libero_object/0"
DRAWER = "libero_goal/0"


def command(*arguments, **variables):
    environment = {**os.environ, **variables}
    return subprocess.run(
        [sys.executable, "-m", "gap", *arguments], capture_output=True, text=True, env=environment
    )


def cloud(frame):
    rows, columns = np.indices(frame["depth"].shape)
    rays = np.dstack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(frame["intrinsics"]).T
    pose = pose_to_matrix(frame["pose"])
    return (rays * frame["depth"][..., None]) @ pose[:3, :3].T + pose[:3, 3]


def lift_the_soup(sim):
    soup = sim.world().body("alphabet_soup_1_main")
    sim.go_to_pose(down(soup.x, soup.y, soup.top_z - 0.025), z_approach=0.1)
    assert sim.close_gripper(settle_steps=1)["width_m"] > 0.05
    sim.go_to_pose(down(soup.x, soup.y, 0.28))


def drop_it_in_the_basket(sim):
    basket = sim.world().body("basket_1_main")
    sim.go_to_pose(down(basket.x, basket.y, 0.24))
    sim.open_gripper()


def test_frames_are_upright_and_put_things_where_they_are():
    with gap.connector.sim("libero", task=SOUP, seed=1) as sim:
        scene, wrist = sim.get_observation()["cameras"]
        assert (scene["name"], wrist["name"]) == ("agentview", "robot0_eye_in_hand")
        assert scene["rgb"].shape == (512, 512, 3) and scene["depth"].dtype == np.float32
        assert pose_to_matrix(scene["pose"])[2, 1] < 0  # Down the image is down in the world.
        cheese = sim.world().body("cream_cheese_1_main")
        for frame in scene, wrist:
            points = cloud(frame).reshape(-1, 3)
            top = points[(np.abs(points - [*cheese.xy, cheese.top_z]) < [0.06, 0.04, 0.003]).all(axis=1)]
            assert np.linalg.norm((top.min(axis=0) + top.max(axis=0))[:2] / 2 - cheese.xy) < 0.003
        scene["rgb"][:] = 0
        assert sim.get_observation()["cameras"][0]["rgb"].any()
        tips = sim.arm.kinematics.fingertip(sim.arm.joints())
        assert np.allclose(tips[:3, 3], sim.world().robot().ee_position, atol=1e-4)


def test_a_grasp_by_contact_completes_the_task_briskly():
    with gap.connector.sim(SOUP) as sim:
        assert sim.get_task() == {"instruction": "pick up the alphabet soup and place it in the basket"}
        assert sim.check_success()["problems"] == ["alphabet_soup_1 is not in basket_1_contain_region"]
        lift_the_soup(sim)
        assert sim.world().body("alphabet_soup_1_main").is_grasped()
        assert sim.get_wrench()["force"]["z"] < -0.05
        drop_it_in_the_basket(sim)
        assert sim.check_success()["task_completed"]
        assert sim.verdict() == {"problems": [], "within_step_limit": True} and sim.arm.episode.done_at < 100


def test_the_arm_keeps_to_its_path_at_full_speed_however_the_hand_turns():
    rng, lags = np.random.default_rng(0), []
    with gap.connector.sim(SOUP) as sim:
        start = sim.arm.joints()
        sim.open_gripper()
        assert np.abs(sim.arm.joints() - start).max() < 0.001
        for _ in range(12):
            goal = (
                sim.arm.home
                + [0, -0.3, 0, 0.5, 0, 0, 0]
                + rng.uniform(-1, 1, 7) * [1, 0.3, 0.5, 0.4, 1, 1, 1.5]
            )
            sim.arm.follow(paths.through_joints(sim.arm, np.array([sim.arm.joints(), goal])))
            while sim.arm.following():
                sim.arm.tick()
                lags.append(sim.arm.lag().max())
    assert max(lags) < 0.02


def test_the_gripper_opens_to_a_width_and_reads_empty_when_it_is():
    with gap.connector.sim(SOUP) as sim:
        assert sim.close_gripper(settle_steps=1)["position"] < 0.02
        for width_m in 0.03, 0.06, 0.02:
            assert sim.open_gripper(1, width_m=width_m)["width_m"] == pytest.approx(width_m, abs=0.0015)
        assert sim.open_gripper(1)["position"] > 0.99


def test_the_planner_refuses_what_only_the_cameras_show_and_a_force_halts_the_arm():
    with gap.connector.sim(SOUP) as sim:
        milk = sim.world().body("milk_1_main")
        sim.close_gripper(1)
        inside = down(milk.x, milk.y, 0.04)
        with pytest.raises(ToolError, match="would hit"):
            sim.go_to_pose(inside)
        sim.go_to_pose(down(milk.x, milk.y, milk.top_z + 0.04))
        with pytest.raises(ToolError, match="hit something"):
            sim.go_to_pose_cartesian(inside, touch="anything", speed=0.1, max_force_n=2)


def test_a_restored_task_goes_on_to_the_last_bit_as_the_original_does():
    def go_on(sim):
        seen = [sim.get_observation(), sim.check_success(), sim.step(), sim.world().to_data()]
        seen += sim.apply_policy_action([0, 0, 0.2, 0, 0, 0, 1]), sim.go_home()
        return codec.pack([*seen, sim.snapshot()])

    with gap.connector.sim(SOUP, seed=2) as sim:
        lift_the_soup(sim)
        sim.go_to_pose(down(0.45, 0, 0.3), nonblocking=True)
        sim.step()
        stored, expected = codec.pack(sim.snapshot()), go_on(sim)
    with gap.connector.sim(SOUP, seed=2) as sim:
        sim.reset(3)
        sim.restore(codec.unpack(stored))
        assert go_on(sim) == expected
        with gap.connector.sim("tabletop") as other, pytest.raises(BadInput, match="not of libero_object/0"):
            sim.restore(other.snapshot())


def test_a_closed_connector_cannot_move_the_scene_that_another_now_has():
    with gap.connector.sim(SOUP) as first:
        pass
    with gap.connector.sim(SOUP) as second, pytest.raises(ToolError, match="closed"):
        assert second.arm.episode.scene is first.arm.episode.scene
        first.close_gripper()


def test_a_reused_scene_gives_just_what_a_fresh_one_does():
    def episode(sim):
        sim.apply_policy_action([0.5, 0, 0, 0.1, 0, 0, 1])
        sim.go_to_pose(down(0.5, 0.1, 0.3))
        return codec.pack([sim.get_observation(), sim.world().to_data(), sim.snapshot()])

    np.random.seed(5)
    with gap.connector.sim(DRAWER, seed=3) as sim:
        episode(sim)
        cabinet = sim.world().body("wooden_cabinet_1_base").xy
    with gap.connector.sim(DRAWER, seed=4) as reused, gap.connector.sim(DRAWER, seed=4) as fresh:
        assert sim.arm.episode.scene is reused.arm.episode.scene is not fresh.arm.episode.scene
        assert episode(reused) == episode(fresh)
        assert (fresh.world().body("wooden_cabinet_1_base").xy != cabinet).all()
    assert np.random.random() == np.random.RandomState(5).random()


def test_the_compliant_mode_opens_a_drawer_whose_axis_is_not_quite_known():
    def sideways(x, y, z):
        return {"position": {"x": x, "y": y, "z": z}, "rotation": {"w": 0.7071, "x": 0.7071, "y": 0, "z": 0}}

    with gap.connector.sim(DRAWER) as sim:
        assert sim.arm.table_z == pytest.approx(-0.012, abs=0.001)
        drawer = sim.world().body("wooden_cabinet_1_cabinet_middle")
        x, y, z = drawer.x, drawer.aabb_upper[1] - 0.008, drawer.z + 0.005
        sim.open_gripper(1, width_m=0.04)
        sim.go_to_pose(sideways(x, y + 0.05, z))
        sim.go_to_pose_cartesian(sideways(x, y, z), touch="anything")
        assert sim.close_gripper(1)["width_m"] > 0.005
        sim.move_compliantly(sideways(x + 0.02, y + 0.155, z), touch="anything")
        assert sim.check_success()["task_completed"]


def test_a_changed_task_gives_its_own_instruction_and_not_its_files():
    with gap.connector.sim("libero_goal_task/0", video="run.mp4", pixels=128) as sim:
        assert sim.get_task()["instruction"] == "open the bottom drawer of the cabinet"
        assert sim.get_observation()["cameras"][1]["depth"].shape == (128, 128)
        sim.close_gripper(10)
    assert Path("run.mp4").stat().st_size > 10_000


# The loop of openpi's evaluation, on LIBERO's own environment.
REFERENCE = """
import sys, numpy as np
from PIL import Image
from libero.libero import benchmark
from libero.libero.envs import OffScreenRenderEnv
from robosuite.utils.transform_utils import quat2axisangle

suite, sent = benchmark.get_benchmark("libero_goal")(), []
env = OffScreenRenderEnv(bddl_file_name=suite.get_task_bddl_file_path(0), camera_heights=256, camera_widths=256, hard_reset=False)
env.seed(1)
env.reset()
env.set_init_state(suite.get_task_init_states(0)[1])
for action in [[0] * 6 + [-1]] * 10 + np.load("actions.npy").tolist():
    seen = env.step(action)[0]
    images = [Image.fromarray(seen[f"{name}_image"][::-1, ::-1]).resize((224, 224), Image.BILINEAR) for name in ("agentview", "robot0_eye_in_hand")]
    sent.append((np.array(images), [*seen["robot0_eef_pos"], *quat2axisangle(seen["robot0_eef_quat"]), *seen["robot0_gripper_qpos"]]))
np.savez("sent.npz", images=[each[0] for each in sent[9:-1:5]], states=[each[1] for each in sent[9:-1:5]], end=env.sim.data.qpos)
"""


def test_a_policy_gets_and_does_exactly_what_it_would_in_liberos_own_loop():
    actions = np.random.default_rng(0).uniform(-1, 1, (15, 7))
    np.save("actions.npy", actions)
    subprocess.run(
        [sys.executable, "-c", REFERENCE],
        check=True,
        capture_output=True,
        env={**os.environ, "MUJOCO_GL": "egl"},
    )
    requests = []

    def policy(websocket):
        websocket.send(wire.pack({}))
        for message in websocket:
            requests.append(wire.unpack(message))
            websocket.send(wire.pack({"actions": actions[5 * (len(requests) - 1) :]}))

    with serve(policy, "127.0.0.1", 0, max_size=None) as server, gap.connector.sim(DRAWER, seed=1) as sim:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        node = call("policy.run", url=f"ws://127.0.0.1:{server.socket.getsockname()[1]}", max_steps=15)
        assert gap.execute(workflow({"steer": node}), sim).success
        expected = np.load("sent.npz")
        np.testing.assert_array_equal(sim.arm.episode.data.qpos, expected["end"])
    np.testing.assert_array_equal([each["observation/state"] for each in requests], expected["states"])
    images = [[each["observation/image"], each["observation/wrist_image"]] for each in requests]
    np.testing.assert_array_equal(images, expected["images"])
    assert requests[0]["prompt"] == "open the middle drawer of the cabinet"


def test_an_evaluation_is_judged_by_libero_and_leaves_no_noise_or_settings(tmp_path):
    graph = write("idle", workflow({"task": call("sim.get_task")}))
    (home := tmp_path / "home").mkdir()
    caches = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    done = command("run", str(graph), "--sim", SOUP, "--no-progress", HOME=str(home), XDG_CACHE_HOME=caches)
    assert (done.returncode, done.stderr, list(home.iterdir())) == (0, "", [])
    done = command("eval", str(graph), "--sim", "libero_object/[01]", "--seeds", "0..1", "-j1", "--json")
    report = json.loads(done.stdout)
    assert list(report["tasks"]) == [SOUP, "libero_object/1"]
    assert (report["false_successes"], report["within_step_limit"]) == (4, 0)


def test_gl_that_does_not_start_is_one_clear_message():
    done = command("run", str(write("idle", workflow({}))), "--sim", SOUP, MUJOCO_GL="none")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "install EGL" in done.stderr
