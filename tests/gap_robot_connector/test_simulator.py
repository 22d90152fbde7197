import subprocess
import sys
import threading

import attrs
import imageio_ffmpeg
import numpy as np
import pytest

from gap_core.errors import BadInput, ToolError
from gap_robot_connector.sim.connector import SimConnector
from tests.gap_robot_connector.helpers import (
    after_each_tick,
    down,
    pick_up,
    position_of,
    put,
    world_points,
)


def pack_by_hand(sim):
    for name, shift in zip(sim.arm.episode.task.to_pack, (-0.06, 0.06), strict=True):
        put(sim, name, position_of(sim, "bin") + np.array([shift, 0, 0.05]))
    sim.open_gripper()


def test_seeds_vary_the_objects_and_leave_them_at_rest():
    counts, shapes, masses = set(), set(), set()
    for seed in range(16):
        sim = SimConnector(seed=seed)
        episode = sim.arm.episode
        bodies = [episode.model.body(name) for name in episode.task.to_pack]
        counts.add(len(bodies))
        shapes.update(episode.model.geom_type[body.geomadr[0]] for body in bodies)
        masses.update(body.mass[0] for body in bodies)
        before = episode.data.xpos.copy()
        sim.open_gripper(settle_steps=20)
        assert episode.data.xpos == pytest.approx(before, abs=2e-4)
    assert (counts, len(shapes)) == ({2, 3, 4, 5}, 3)
    assert min(masses) < 0.06 and max(masses) > 0.27


def test_depth_intrinsics_and_pose_put_pixels_where_things_are(sim):
    sim.go_to_pose(down(0.44, -0.05, 0.35, yaw=0.3))
    cameras = sim.get_observation()["cameras"]
    assert [frame["name"] for frame in cameras] == ["scene", "wrist"]
    for frame in cameras:
        assert (frame["rgb"].dtype, frame["depth"].dtype) == (np.uint8, np.float32)
        assert sim.get_camera_pose(frame["name"])["pose"] == frame["pose"]
        points, (red, green, blue) = world_points(frame), np.moveaxis(frame["rgb"].astype(int), 2, 0)
        table = points[(red > green) & (green > blue) & (3 * blue > 2 * red) & (points[..., 0] < 0.8)]
        assert abs(np.median(table[:, 2])) < 1e-4
        assert 2e-4 < table[:, 2].std() < 2e-3
        ball = sim.arm.episode.model.body("object_0")
        radii = np.linalg.norm(points[blue > 2 * red] - position_of(sim, "object_0"), axis=1)
        assert radii.mean() == pytest.approx(sim.arm.episode.model.geom_size[ball.geomadr[0], 0], abs=4e-4)


def test_a_seed_gives_the_same_run_however_it_is_watched():
    def run(sim):
        pick_up(sim)
        return sim.arm.episode.data.qpos.copy(), sim.get_observation()

    watched, finished, looked, seen = SimConnector(), threading.Event(), threading.Semaphore(0), []

    def watch():
        while not finished.is_set():
            seen.append(watched.observer()()["arms"][0]["ee_pose"]["position"]["z"])
            looked.release()

    after_each_tick(watched, lambda: watched.arm.episode.ticks % 30 or looked.acquire())
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        outcome = run(watched)
    finally:
        finished.set()
        watcher.join()
    assert len(set(seen)) > 2
    np.testing.assert_equal(outcome, run(SimConnector()))


def test_the_arm_moves_on_while_a_camera_is_drawing(sim):
    frames, drawing, moved = sim.arm.episode.frames, threading.Event(), threading.Event()
    sim.arm.episode.frames = lambda *moment: (drawing.set(), moved.wait(), frames(*moment))[-1]
    seen = []
    watcher = threading.Thread(target=lambda: seen.append(sim.observer()()))
    watcher.start()
    drawing.wait()
    sim.go_to_pose(down(0.5, 0, 0.3))
    moved.set()
    watcher.join()
    np.testing.assert_equal(seen[0], SimConnector().get_observation())


def test_reset_lays_out_the_same_seed_or_another(sim):
    first = sim.get_observation()
    pick_up(sim)
    np.testing.assert_equal(sim.reset()["observation"], first)
    np.testing.assert_equal(sim.reset(seed=7)["observation"], SimConnector(seed=7).get_observation())


def test_the_task_is_complete_once_all_is_in_the_bin(sim):
    assert sim.check_success()["problems"] == ["object_0 is not in the bin", "object_1 is not in the bin"]
    assert not sim.step()["terminated"]
    pack_by_hand(sim)
    assert sim.check_success() == {"task_completed": True, "reward": 1.0, "problems": []}
    assert sim.step()["terminated"]


def test_an_object_still_in_the_hand_is_not_packed(sim):
    pick_up(sim)
    sim.go_to_pose(down(*position_of(sim, "bin")[:2], 0.07), z_approach=0.13)
    assert "object_0 is not in the bin" in sim.check_success()["problems"]
    sim.open_gripper()
    assert "object_0 is not in the bin" not in sim.check_success()["problems"]


def test_moving_the_red_object_fails_the_task_even_if_it_is_put_back(sim):
    place = position_of(sim, "keep")
    pick_up(sim, "keep")
    sim.go_to_pose(down(*place))
    pack_by_hand(sim)
    assert sim.check_success()["problems"] == ["keep had to be left alone, and was moved"]


def test_touching_the_table_fails_the_task(sim):
    pack_by_hand(sim)
    sim.go_to_pose(down(0.55, 0.05, 0.01), z_approach=0.1)
    assert sim.check_success()["task_completed"]
    sim.arm.limits = attrs.evolve(sim.arm.limits, workspace=((-1, 1),) * 3)
    sim.go_to_pose(down(0.55, 0.05, 0.007), tolerance=0.01, max_force_n=1000, touch="table")
    sim.go_home()
    assert sim.check_success()["problems"] == ["the arm touched the table"]


def test_the_world_is_a_snapshot_of_the_true_state(sim):
    before = sim.world()
    pick_up(sim)
    holding = sim.world()
    sim.open_gripper(settle_steps=18)
    assert set(before.body_names()) == {"table", "bin", "keep", "object_0", "object_1"}
    assert (before.body("table").top_z, before.body("bin").top_z) == pytest.approx((0, 0.07))
    assert before.held_body() is None and before.robot().gripper_is_open()
    for name in ("keep", "object_0", "object_1"):
        assert before.body(name).is_on("table") and before.body(name).is_settled()
        assert before.body(name).bottom_z == pytest.approx(0, abs=1e-4)
    assert holding.body("object_0").shape == "sphere"
    assert holding.robot().ee_position[2] == pytest.approx(0.2, abs=0.002)
    assert holding.held_body().name == "object_0"
    assert sim.world().body("object_0").linear_velocity[2] < -0.3


def test_step_passes_one_tick_and_sets_the_gripper(sim):
    sim.step(gripper_fraction=0.5)
    for _ in range(15):
        state = sim.step()["observation"]["arms"][0]
    assert sim.arm.episode.ticks == 16
    assert state["gripper_fraction"] == pytest.approx(0.5, abs=0.02)


def test_the_conveyor_carries_its_box_while_simulated_time_passes():
    sim = SimConnector("conveyor")
    start = position_of(sim, "object_0")
    sim.open_gripper(settle_steps=100)
    assert np.linalg.norm(position_of(sim, "object_0") - start) == pytest.approx(0.04, abs=0.003)
    assert sim.check_success()["problems"] == ["object_0 is not in the bin"]


@pytest.mark.parametrize("name", ["a film é.mp4", "-film.GIF"])
def test_a_video_is_saved_on_closing(tmp_path, name, capfd):
    with SimConnector(video=tmp_path / name) as sim:
        sim.close_gripper(settle_steps=15)
    sim.close()
    assert capfd.readouterr().err == ""
    assert [path.name for path in tmp_path.iterdir()] == [name]
    _, *frames = imageio_ffmpeg.read_frames(str(tmp_path / name))
    assert len(frames) == 4
    assert frames[0] != frames[-1]


def test_a_film_that_the_disk_cuts_short_is_an_error_and_leaves_the_earlier_one(tmp_path, monkeypatch):
    cramped = tmp_path / "ffmpeg"
    cramped.write_text(
        f'#!/bin/sh\nulimit -f 4\nulimit -c 0\nexec "{imageio_ffmpeg.get_ffmpeg_exe()}" "$@"\n'
    )
    cramped.chmod(0o700)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(cramped))
    (tmp_path / "film.gif").write_text("earlier")
    with pytest.raises(ToolError, match="Cannot save the video"), SimConnector(video="film.gif") as sim:
        sim.close_gripper(settle_steps=5)
    assert (tmp_path / "film.gif").read_text() == "earlier"


def test_a_tilde_that_names_no_user_is_part_of_a_films_path(tmp_path):
    SimConnector(video="~no-such-user/film.mp4").close()
    assert (tmp_path / "~no-such-user").is_dir()


def test_the_video_tools_film_only_while_enabled(sim, tmp_path):
    path = str(tmp_path / "film.mp4")
    sim.enable_video()
    sim.close_gripper(settle_steps=10)
    sim.enable_video(enabled=False)
    sim.open_gripper()
    with pytest.raises(ToolError, match="fps is 1e-09"):
        sim.save_video(path, fps=1e-9)
    assert sim.save_video(path, clear=True) == {"success": True, "file_path": path, "num_frames": 3}
    with pytest.raises(ToolError, match="Nothing was recorded"):
        sim.save_video(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": -1}, "seed is -1"),
        ({"seed": "3"}, "whole number"),
        ({"scene": "kitchen"}, "tabletop, conveyor"),
        ({"renderer": "vulkan"}, "'rays' or 'gl'"),
        ({"video": "a\0/film.mp4"}, "null byte"),
        ({"video": "a\0.mp4"}, "null byte"),
        ({"video": "film.txt"}, ".mp4 or .gif"),
        ({"video": f"{__file__}/film.mp4"}, "Choose another folder"),
    ],
)
def test_bad_options_are_refused_on_opening(options, message):
    with pytest.raises(BadInput, match=message):
        SimConnector(**options)


def test_listing_the_tools_imports_no_simulator():
    code = (
        "import sys; from gap_core.tools import Tool; from gap_robot_connector.plugin import gap_connectors;"
        "print({one.kind: len([Tool.of(each) for each in one.tools()]) for one in gap_connectors()},"
        " {'mujoco', 'numba', 'scipy', 'franky', 'zenoh'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True) == "{'sim': 32, 'real': 26} set()\n"
    )
