"""Small models with the habits of published ones."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest

import gap
from gap.errors import BadInput, ToolError
from gap_core.types import pose_to_matrix
from tests.gap_robot_connector.helpers import down

LINK = """<link name="{0}">
  <visual><geometry><mesh filename="package://small_arm/meshes/{0}.dae"/></geometry></visual>
  <collision><origin xyz="{1}"/><geometry>{2}</geometry></collision>
</link>"""
JOINT = """<joint name="{1}" type="{2}"><parent link="{0}"/><child link="{1}"/><origin xyz="{3}"/><axis xyz="{4}"/>
  <limit lower="{5}" upper="{6}" effort="40" velocity="2"/>{7}</joint>"""
BAR, PAD = '<box size="0.02 0.02 0.2"/>', '<box size="0.02 0.008 0.04"/>'
MESH = '<mesh filename="package://small_arm/meshes/foot.obj" scale="0.03 0.03 0.03"/>'
# Five joints, no actuators or inertias, a fixed link for the hand, and fingers that mimic each other.
URDF = "".join(
    [
        '<robot name="small">',
        LINK.format("base", "0 0 0", MESH),
        *(LINK.format(name, "0 0 0.1", BAR) for name in ("shoulder", "elbow")),
        *(LINK.format(name, "0 0 0", '<sphere radius="0.02"/>') for name in ("pan", "wrist", "roll", "hand")),
        LINK.format("left", "0 0.004 0", PAD),
        LINK.format("right", "0 -0.004 0", PAD),
        JOINT.format("base", "pan", "revolute", "0 0 0.1", "0 0 1", -2, 2, ""),
        JOINT.format("pan", "shoulder", "revolute", "0 0 0", "0 1 0", -2, 2, ""),
        JOINT.format("shoulder", "elbow", "revolute", "0 0 0.2", "0 1 0", 0, 2.6, ""),
        JOINT.format("elbow", "wrist", "revolute", "0 0 0.2", "0 1 0", -2, 2, ""),
        JOINT.format("wrist", "roll", "revolute", "0 0 0.03", "0 0 1", -3, 3, ""),
        JOINT.format("roll", "hand", "fixed", "0 0 0.01", "0 0 1", 0, 0, ""),
        JOINT.format("hand", "left", "prismatic", "0 0 0.05", "0 1 0", 0, 0.03, ""),
        JOINT.format(
            "hand",
            "right",
            "prismatic",
            "0 0 0.05",
            "0 1 0",
            -0.03,
            0,
            '<mimic joint="left" multiplier="-1"/>',
        ),
        "</robot>",
    ]
)
CELL = """<mujoco><worldbody>
  <body name="bench"><geom type="box" pos="0 0 -0.02" size="1 1 0.02"/></body>
  <body name="cube" pos="0.1 0.25 0.015"><freejoint/><geom type="box" size="0.015 0.015 0.015"/></body>
  {}
</worldbody></mujoco>"""
QUARTER_TURN = {"w": 0.7071068, "x": 0, "y": 0, "z": 0.7071068}
SMALL_ARM = {
    "model": "cell.xml",
    "attach": [
        {
            "model": "small_arm/urdf/arm.urdf",
            "body": "world",
            "position": {"x": 0.1, "y": 0, "z": 0},
            "rotation": QUARTER_TURN,
        }
    ],
    "fingertip": {"body": "hand", "position": {"x": 0, "y": 0, "z": 0.06}},
    "home": [0, 0.3, 1.4, 1.4416, 0],
    "gripper": {"joint": "left", "positions": [0, 0.03], "fingers": ["left", "right"]},
}
# One soft, damped joint, and fingers that overlap where their joints are zero.
SOFT = """<mujoco><compiler angle="radian"/><worldbody>
  <body name="link" pos="0 0 0.3">
    <joint name="lift" axis="0 1 0" range="-1 1" damping="6" frictionloss="0.5"/>
    <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.02"/>
    <body name="left" pos="0.35 -0.003 0"><joint name="left" type="slide" axis="0 1 0" range="0 0.04" armature="0.2"/>
      <geom type="box" size="0.02 0.004 0.02"/></body>
    <body name="right" pos="0.35 0.003 0"><joint name="right" type="slide" axis="0 -1 0" range="0 0.04" armature="0.2"/>
      <geom type="box" size="0.02 0.004 0.02"/></body>
  </body></worldbody>
  <equality><joint joint1="left" joint2="right"/></equality>
  <actuator><position joint="lift" kp="40" ctrlrange="-0.8 0.8"/><position joint="left" kp="500" kv="30"/></actuator>
</mujoco>"""
SOFT_ARM = {
    "model": "soft.xml",
    "fingertip": {"body": "link", "position": {"x": 0.35, "y": 0, "z": 0}},
    "home": [0],
    "gripper": {"joint": "left", "positions": [0.008, 0.04], "fingers": ["left", "right"]},
}


def opened(scene=SMALL_ARM, files=None, bodies="", **changes):
    for name, text in {
        "cell.xml": CELL.format(bodies),
        "soft.xml": SOFT,
        "small_arm/urdf/arm.urdf": URDF,
        "small_arm/meshes/foot.obj": "#\nv 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n",
        "scene.json": json.dumps({"version": 1, "hand_offset_m": 0.06, **scene, **changes}),
        **(files or {}),
    }.items():
        (path := Path("ma scène", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8-sig", newline="\r\n")
    return gap.connector.sim("ma scène/scene.json")


def lift_the_cube(sim):
    sim.go_to_pose(down(0.1, 0.25, 0.02, yaw=-np.pi / 2), z_approach=0.05)
    assert sim.close_gripper(settle_steps=25)["width_m"] == pytest.approx(0.03, abs=0.002)
    sim.go_to_pose_cartesian(down(0.15, 0.2, 0.1, yaw=-1))


def test_a_five_joint_urdf_that_is_attached_with_a_rotation_lifts_a_cube():
    with opened() as sim:
        x, y, _ = pose_to_matrix(sim.get_ee_pose()["pose"])[:3, 3]
        assert (x, y) == pytest.approx((0.1, 0.2 * (np.sin(0.3) + np.sin(1.7))), abs=1e-3)
        lift_the_cube(sim)
        assert sim.world().held_body().position == pytest.approx([0.15, 0.2, 0.095], abs=0.004)
        with pytest.raises(ToolError, match="out of reach with that rotation"):
            sim.go_to_pose({**down(0.1, 0.25, 0.15), "rotation": {"w": 0.7071, "x": 0, "y": 0.7071, "z": 0}})


def test_a_fixed_jaw_may_go_behind_what_it_grasps():
    fixed = JOINT.format("hand", "right", "fixed", "0 -0.018 0.05", "0 1 0", 0, 0, "")
    urdf = URDF[: URDF.index('<joint name="right"')] + fixed + "</robot>"
    camera = '<camera name="front" pos="-0.3 0.25 0.3" xyaxes="0 -1 0 0.7 0 1"/>'
    with opened(files={"small_arm/urdf/arm.urdf": urdf}, bodies=camera, cameras=[{"name": "front"}]) as sim:
        sim.go_to_pose(down(0.1, 0.25, 0.02, yaw=-np.pi / 2), z_approach=0.05)
        sim.close_gripper(settle_steps=25)
        sim.go_to_pose(down(0.1, 0.25, 0.07, yaw=-np.pi / 2))
        assert sim.world().held_body().bottom_z > 0.04


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("foot.obj", "lost.obj"), "lost.obj', which is not there"),
        (("foot.obj", "foot.dae"), "only STL and OBJ"),
        (("</robot>", ""), "not valid XML"),
        (("</robot>", '<x:include xmlns:x="http://www.ros.org/wiki/xacro"/></robot>'), "Expand them first"),
        (('multiplier="-1"', 'multiplier="${sign}"'), "MuJoCo cannot read"),
        (('mimic joint="left"', 'mimic joint="lost"'), "lost"),
    ],
)
def test_a_wrong_urdf_gets_one_message(change, message):
    with pytest.raises(BadInput, match=message):
        opened(files={"small_arm/urdf/arm.urdf": URDF.replace(*change)})


def test_a_soft_damped_arm_starts_open_and_arrives_even_under_a_load():
    with opened(SOFT_ARM) as sim:
        assert sim.get_gripper()["position"] > 0.99
        sim.arm.episode.data.body("left").xfrc_applied[2] = -3
        for goal in -0.8, 0.5:
            assert sim.move_to_joints([goal])["joint_state"]["positions"] == pytest.approx([goal], abs=0.005)
        with pytest.raises(ToolError, match=r"joint limits \(-0.8 to 0.8\)"):
            sim.move_to_joints([-0.9])


TASK = """
def lifted(world):
    cube = world.body("cube")
    if "arm/left" not in cube.touched or cube.touched["bench"][1] > world.time_s - 0.1:
        return ["the cube is not lifted"]
    return world.robot().joint_positions[0] < 0 and list(world.robot().touched) == ["cube"]

def broken(world):
    return world.body("cub")

def silent(world):
    pass
"""


def test_a_task_is_the_users_own_function_of_the_world_and_its_history():
    with opened(files={"task.py": TASK}, task={"function": "task.py:lifted"}) as sim:
        assert sim.task_problems() == ["the cube is not lifted"]
        lift_the_cube(sim)
        assert sim.check_success() == {"task_completed": True, "reward": 1, "problems": []}
        world = sim.world()
        assert (
            world.from_data(json.loads(json.dumps(world.to_data()))).robot().touched == world.robot().touched
        )
        sim.reset()
        assert sim.world().robot().touched == {}


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        ("task.py:lift", BadInput, "Did you mean 'lifted'"),
        ("tasks.py:lifted", BadInput, "there is no file 'tasks.py'"),
        ("../task.py:lifted", BadInput, "Keep it in that folder"),
        ("lifted", BadInput, "FILE.py:NAME"),
        ("task.py:broken", ToolError, "task.py, line 9: .* no body .cub."),
        ("task.py:silent", ToolError, "returned None"),
    ],
)
def test_a_wrong_task_function_gets_one_message(function, error, message):
    with (
        pytest.raises(error, match=message),
        opened(SOFT_ARM, {"task.py": TASK}, task={"function": function}) as sim,
    ):
        sim.check_success()


def test_vary_keeps_bodies_clear_of_each_other_and_of_what_stands_still():
    balls = [f"ball_{index}" for index in range(4)]
    # All are written at one place, sunk a little into the bench, and in a frame that is turned.
    bodies = "".join(
        f'<body name="{name}" pos="0 0 0.028"><freejoint/><geom size="0.03"/></body>' for name in balls
    )
    bodies = f"""<frame pos="-0.5 0 0" euler="0 0 90">{bodies}</frame>
        <body name="post" pos="-0.5 0.1 0.03"><geom size="0.03"/></body>"""
    vary = {name: {"x_m": 0.15, "y_m": 0.06, "clearance_m": 0.01} for name in balls}
    with opened(bodies=bodies, vary=vary) as sim:
        for seed in range(8):
            model, _ = sim.arm.assembly.scene(seed)
            places = [model.body(name).pos for name in balls]
            assert min(itertools.starmap(math.dist, itertools.combinations(places, 2))) > 0.069
            assert min(math.dist(each, model.body("post").pos) for each in places) > 0.059
    with pytest.raises(BadInput, match=r"no place for 'ball_.' that is clear of 'ball_.'"):
        opened(bodies=bodies, vary={name: {"x_m": 0.02} for name in balls})
