import copy
import functools
import json
import operator
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gap
from gap.errors import BadInput, ToolError
from gap_core.types import pose_to_matrix
from gap_robot_connector import example
from tests.gap_robot_connector.helpers import down, pick_up, position_of, world_points

SAMPLE = Path(__file__).with_name("samples") / "cell"
SCENE = json.loads((SAMPLE / "scene.json").read_text("utf-8"))
MODEL = (SAMPLE / "cell.xml").read_text("utf-8")
PANDA_MODEL = (example("pack-bin").parents[1] / "sim/panda.xml").read_text()


def written(folder, mjcf=MODEL, **changes):
    folder.mkdir(exist_ok=True)
    (folder / "cell.xml").write_bytes(mjcf if isinstance(mjcf, bytes) else mjcf.encode())
    scene = {key: value for key, value in {**SCENE, **changes}.items() if value is not None}
    (folder / "scene.json").write_text(json.dumps(scene))
    return folder / "scene.json"


def test_the_demo_runs_unchanged_on_a_ur5e():
    with gap.connector.sim("ur5e", seed=12) as sim:
        result = gap.execute(example("pack-bin"), sim, trace=False, checkpoints="raise")
        assert result.success, result.caught_errors
        assert sim.get_observation()["arms"][0]["joint_state"]["names"][-1] == "wrist_3_joint"
        # What the tools call the hand is the flange.
        sim.go_to_pose(down(0.5, 0, 0.2))
        flange = sim.arm.episode.data.site("arm/attachment_site").xpos
        assert pose_to_matrix(sim.get_ee_pose()["pose"])[:3, 3] == pytest.approx(flange, abs=1e-3)
        assert flange == pytest.approx((0.5, 0, 0.3558), abs=0.002)


def test_the_demo_packs_a_cell_that_is_all_the_users_own():
    with gap.connector.sim(SAMPLE / "scene.json", seed=1) as sim:
        assert set(sim.world().body_names()) == {"table", "bin", "object_é"}
        assert sim.check_success()["problems"] == ["object_é is not in the bin"]
        result = gap.execute(example("pack-bin"), sim, trace=False, checkpoints="raise")
    assert result.success, result.caught_errors
    assert len(result.checkpoint_results) == 2


def test_the_demos_checkpoints_hold_whatever_a_cell_calls_its_bin_and_table(tmp_path):
    model = MODEL.replace('"bin"', '"tray"').replace('"table"', '"bench"')
    task = {"to_pack": ["object_é"], "bin": "tray", "table": "bench"}
    with gap.connector.sim(written(tmp_path, model, task=task, cameras=SCENE["cameras"][:2]), seed=1) as sim:
        result = gap.execute(example("pack-bin"), sim, trace=False)
    assert result.success and [each.passed for each in result.checkpoint_results] == [True, True]


def test_a_cell_with_offsets_forces_and_a_stack_judges_all_of_its_task():
    with gap.connector.sim(SAMPLE / "offsets.json") as sim:
        hand = pose_to_matrix(sim.get_ee_pose()["pose"])
        assert hand[:3, 3] == pytest.approx([0.357, 0, 0.59], abs=1e-3)
        assert sim.task_problems() == ["touched says that the task is not done"]
        pick_up(sim, "object_é")
        assert sim.task_problems() == ["object_é does not rest on table"]


@pytest.mark.parametrize("stack", [["table"], ["table", "bin", "table"]])
def test_a_stack_that_cannot_be_built_is_refused(tmp_path, stack):
    with pytest.raises(BadInput, match="two or more different bodies"):
        gap.connector.sim(written(tmp_path, task={"stack": stack}))


def test_a_body_gives_its_own_joints_and_those_of_its_parts(tmp_path):
    cabinet = """
    <body name="cabinet" pos="-0.5 0.5 0.5">
      <geom type="box" size="0.05 0.05 0.05"/>
      <body name="drawer" pos="0 0 0.1">
        <joint name="pull" type="slide" axis="1 0 0" ref="0.03"/>
        <geom type="box" size="0.02 0.02 0.02"/>
      </body>
    </body>"""
    with gap.connector.sim(written(tmp_path, MODEL.replace("</worldbody>", f"{cabinet}</worldbody>"))) as sim:
        world = sim.world()
    assert world.body("cabinet").joints == world.body("drawer").joints == {"pull": pytest.approx(0.03)}
    assert world.body("object_é").joints == {}


def test_a_mounted_camera_is_where_the_file_says_and_sees_things_where_they_are():
    with gap.connector.sim(SAMPLE / "scene.json") as sim:
        _, above, side = sim.get_observation()["cameras"]
    assert above["rgb"].shape == (150, 200, 3)
    assert pose_to_matrix(side["pose"]) == pytest.approx(pose_to_matrix(SCENE["cameras"][2]["mount"]["pose"]))
    blue = world_points(side)[side["rgb"][..., 2] > 2 * side["rgb"][..., 0].astype(int)]
    assert np.linalg.norm(blue - position_of(sim, "object_é"), axis=1).max() < 0.042


def test_seeds_vary_a_body_about_the_place_and_turn_that_the_model_gives_it():
    with gap.connector.sim(SAMPLE / "scene.json") as sim:
        seen = []
        for seed in (*range(8), 0):
            sim.arm.reset(seed)
            body = sim.arm.episode.data.body("object_é")
            seen.append((*body.xpos[:2], 2 * np.arctan2(body.xquat[3], body.xquat[0])))
    assert seen[0] == seen[-1]
    spread = np.abs(np.array(seen) - (0.5, -0.1, np.radians(30))).max(axis=0) / (0.05, 0.05, 0.2)
    assert ((spread > 0.5) & (spread <= 1)).all()


def test_a_cell_with_no_task_never_says_that_it_is_complete(tmp_path):
    with gap.connector.sim(written(tmp_path, task=None)) as sim:
        pick_up(sim, "object_é")
        assert sim.world().held_body().name == "object_é"
        assert sim.check_success() == {
            "task_completed": False,
            "reward": 0,
            "problems": ["the scene file sets no task"],
        }


def test_the_arm_must_keep_off_the_cells_own_table(tmp_path):
    with gap.connector.sim(written(tmp_path, workspace=[[-1, 1]] * 3)) as sim:
        sim.go_to_pose(down(0.4, 0.05, 0.007), tolerance=0.01, max_force_n=1000, touch="anything")
        assert "the arm touched the table" in sim.check_success()["problems"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_people_save_them_give_the_same_scene(tmp_path, encoding):
    models = tmp_path / "ma cellule d'été" / "modèles"
    (models / "pièces").mkdir(parents=True)
    corners = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    (models / "pièces" / "côté 1.obj").write_text(corners, newline="\r\n")
    mjcf = MODEL.replace("<asset>", '<asset><mesh name="unused" file="pièces\\côté 1.obj"/>')
    (models / "cell.xml").write_text(mjcf, "utf-8-sig", newline="\r\n")
    messy = models.with_name("Scène 1.JSON")
    scene = json.dumps({**SCENE, "model": ".\\modèles\\cell.xml"}, indent=2, ensure_ascii=False)
    messy.write_text(scene, encoding, newline="\r\n")
    with (
        gap.connector.sim(messy.relative_to(tmp_path)) as one,
        gap.connector.sim(SAMPLE / "scene.json") as other,
    ):
        np.testing.assert_equal(one.get_observation(), other.get_observation())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": None}, "has no version"),
        ({"version": 2}, "reads only version 1"),
        ({"camera": []}, "Did you mean 'cameras'"),
        ({"home": None}, "'home' is missing"),
        ({"home": "abc"}, r"\$\.home: This is a string"),
        ({"home": [0, 0, float("nan")]}, r"\$\.home\[2\].*finite"),
        ({"home": [0] * 6}, "6 positions, but 7 joints"),
        ({"home": [0] * 7}, "panda_joint4 at 0 rad, outside its range"),
        ({"workspace": [[0, 1]]}, "Give 3 items"),
        ({"workspace": [[1, 0]] * 3}, "workspace is empty"),
        ({"fingertip_site": "panda/fingertip"}, "Did you mean 'panda/fingertips'"),
        ({"fingertip_site": "mount"}, "not on an arm"),
        ({"gripper": {**SCENE["gripper"], "positions": [0, 0]}}, "two positions are the same"),
        ({"gripper": {**SCENE["gripper"], "positions": [0.04, 0]}}, r"as \[closed, open\]"),
        ({"gripper": {**SCENE["gripper"], "controls": [0.04, 0]}}, r"as \[closed, open\]"),
        ({"gripper": {**SCENE["gripper"], "positions": [0, 40]}}, "Give metres or radians"),
        ({"gripper": {**SCENE["gripper"], "joint": "panda/panda_joint7"}}, "a finger's joint"),
        ({"gripper": {**SCENE["gripper"], "fingers": ["bin", "table"]}}, "not part of the arm"),
        ({"task": {"to_pack": ["bin"]}}, "another role"),
        ({"task": {**SCENE["task"], "table": "panda/hand"}}, "part of the arm"),
        ({"model": "models\new.xml"}, "write / for a backslash"),
        ({"model": "C:\\models\\cell.xml"}, "Keep it in that folder"),
        ({"model": "cell.mjcf"}, r"ends in \.xml"),
        ({"mjcf": MODEL.replace('fovy="55"', 'fovy="0"')}, "fovy of 0"),
        ({"cameras": [{"name": "abov"}]}, "Did you mean 'above'"),
        ({"cameras": [{"name": "above", "width": 10**6}]}, "from 1 to 4096"),
        ({"cameras": [{**SCENE["cameras"][2], "name": "above"}]}, "already"),
        ({"task": {"to_pack": []}}, "nothing to pack"),
        ({"task": {"to_pack": ["cube"]}}, "task names the body 'cube'"),
        ({"task": {"to_pack": ["panda/hand"]}}, "part of the arm"),
        ({"vary": {"panda/link0": {"x_m": 0.1}}}, "part of the arm"),
        ({"layout": "tabletop"}, "Remove layout"),
        ({"model": "other.xml"}, "there is no model 'other.xml'"),
        ({"model": "../cell.xml"}, "Keep it in that folder"),
        ({"model": "package://no_such_models/a.xml"}, "'no_such_models', which is not installed"),
        ({"attach": SCENE["attach"] * 2}, "repeated name"),
        ({"mjcf": "<mujoco><foo/></mujoco>"}, "cell.xml.*'foo', line 1"),
        ({"mjcf": ""}, "cell.xml.*empty file"),
        ({"mjcf": MODEL.encode("utf-16")}, "Save it as UTF-8"),
        ({"mjcf": MODEL.encode("latin-1")}, "Save it as UTF-8"),
        ({"mjcf": MODEL.replace("<asset>", '<asset><mesh file="lost.stl"/>')}, "lost.stl"),
        ({"mjcf": MODEL.replace('fovy="55"', 'projection="orthographic"')}, "orthographic"),
    ],
)
def test_a_wrong_scene_gets_one_message_that_names_the_file_and_the_cause(tmp_path, changes, message):
    with pytest.raises(BadInput, match=message) as refusal:
        gap.connector.sim(written(tmp_path, **changes))
    assert "scene.json" in str(refusal.value) and "\n" not in str(refusal.value)


@pytest.mark.filterwarnings("error")
def test_a_part_needs_no_prefix(tmp_path, capfd):
    gap.connector.sim(written(tmp_path, **json.loads(json.dumps(SCENE).replace("panda/", "")))).close()
    assert capfd.readouterr() == ("", "")
    assert {path.name for path in tmp_path.iterdir()} == {"cell.xml", "scene.json"}


def test_an_included_file_that_is_not_utf8_is_refused(tmp_path):
    (tmp_path / "part.xml").write_bytes(MODEL.encode("latin-1"))
    with pytest.raises(BadInput, match="Save it as UTF-8"):
        gap.connector.sim(written(tmp_path, '<mujoco><include file="part.xml"/></mujoco>'))


@pytest.mark.parametrize(
    ("mistake", "fix"), [('"x": 1,}', "Remove the comma"), ("// The arm", "no comments")]
)
def test_a_trailing_comma_or_a_comment_is_named_with_its_line(tmp_path, mistake, fix):
    (tmp_path / "scene.json").write_text('{"version": 1,\n' + mistake)
    with pytest.raises(BadInput, match=f"line 2.*{fix}"):
        gap.connector.sim("scene.json")


def test_a_joint_without_a_position_servo_is_refused(tmp_path):
    (tmp_path / "arm.xml").write_text(
        PANDA_MODEL.replace(
            '<position joint="panda_joint3" kp="3500" kv="350"', '<motor joint="panda_joint3"'
        )
    )
    with pytest.raises(BadInput, match="'panda/panda_joint3' has 0 position actuators"):
        gap.connector.sim(written(tmp_path, attach=[{**SCENE["attach"][0], "model": "arm.xml"}]))


def test_an_mjcf_file_alone_is_told_what_it_lacks():
    with pytest.raises(BadInput, match=r'"model": "cell\.xml"'):
        gap.connector.sim(SAMPLE / "cell.xml")


def test_physics_that_diverges_is_an_error_and_not_a_fresh_start(sim):
    sim.arm.episode.data.qvel[-1] = 1e20
    with pytest.raises(ToolError, match="diverged"):
        sim.close_gripper()


def places(value, path=()):
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            yield from places(child, (*path, key))


NUMBERS = [None, True, -1, 0, 0.5, 1e6, 10**400, float("inf")]
TEXTS = ["", "\0", "\ud800", "x" * 5000, "world", "bin", "mount", "package://os", "package://__main__/a.xml"]
VALUES = st.recursive(
    st.sampled_from(NUMBERS + TEXTS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "bin"]), inner),
    max_leaves=3,
)


@settings(
    max_examples=200,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.sampled_from(list(places(SCENE))), VALUES)
def test_any_value_in_a_scene_file_opens_or_is_bad_input(tmp_path, place, value):
    scene = copy.deepcopy(SCENE)
    functools.reduce(operator.getitem, place[:-1], scene)[place[-1]] = value
    with suppress(BadInput), gap.connector.sim(written(tmp_path, **scene)) as sim:
        assert sim.get_gripper()["position"] > 0.5


GL = """
import sys, numpy as np, gap, imageio_ffmpeg
from concurrent.futures import ThreadPoolExecutor
with gap.connector.sim(sys.argv[1], renderer="gl", video="film.mp4") as gl, gap.connector.sim(sys.argv[1]) as rays:
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda _: gl.get_observation()["cameras"], range(2))
    np.testing.assert_equal(first, second)
    for drawn, cast in zip(first, rays.get_observation()["cameras"], strict=True):
        # GL gives curved solids facets.
        assert (np.percentile(np.abs(drawn["depth"] - cast["depth"]), [75, 99]) < [1e-5, 2e-3]).all()
        assert drawn["pose"] == cast["pose"] and (drawn["intrinsics"] == cast["intrinsics"]).all()
    # Only GL shows the table's tiles.
    assert np.ptp(drawn["rgb"][-20, :, 0]) > 30 > np.ptp(cast["rgb"][-20, :, 0])
    gl.reset(seed=1)
    gl.close_gripper(settle_steps=5)
assert len(list(imageio_ffmpeg.read_frames("film.mp4"))) == 3
"""


def test_gl_gives_the_same_depths_as_rays_with_textures_and_from_any_thread():
    done = subprocess.run([sys.executable, "-c", GL, SAMPLE / "scene.json"], capture_output=True, text=True)
    if "GL renderer does not start" in done.stderr:
        pytest.skip("It needs GL: on Debian, libegl1, libegl-mesa0, libgl1-mesa-dri and libgl1.")
    assert done.returncode == 0, done.stderr


def test_gl_that_does_not_start_is_one_clear_message():
    command = [sys.executable, "-m", "gap", "demo", "--renderer", "gl"]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "MUJOCO_GL": "none"})
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "set MUJOCO_GL to egl or osmesa" in done.stderr
