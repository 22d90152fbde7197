"""A small scene that tests arrange by hand, seen through the simulator's noisy cameras."""

import functools

import mujoco
import numpy as np

from gap.types import pose_to_matrix
from gap_catalogue.teaching import Click
from gap_robot_connector.sim.cameras.rays import Camera, posed
from gap_robot_connector.sim.description import CameraDescription

AWAY = (5, 5, 0, 0)
THINGS = {
    "red": '<geom type="box" size=".03 .02 .02" pos="0 0 .02" rgba=".8 .1 .1 1"/>',
    "twin": '<geom type="box" size=".03 .02 .02" pos="0 0 .02" rgba=".8 .1 .1 1"/>',
    "blue": '<geom type="box" size=".03 .02 .02" pos="0 0 .02" rgba=".1 .2 .8 1"/>',
    "capped": """<geom type="box" size=".03 .02 .02" pos="0 0 .02" rgba=".8 .1 .1 1"/>
        <geom type="box" size=".012 .0205 .008" pos="0 0 .0325" rgba=".9 .9 .9 1"/>""",
    "crate": '<geom type="box" size=".07 .06 .05" pos="0 0 .05" rgba=".8 .1 .1 1"/>',
    "can": '<geom type="cylinder" size=".03 .04" pos="0 0 .04" rgba=".1 .7 .2 1"/>',
    "safe": """<geom type="box" size=".07 .09 .08" pos="0 0 .08" rgba=".3 .3 .35 1"/>
        <body pos=".076 -.09 .04"><joint name="door" axis="0 0 -1"/>
            <geom type="box" size=".005 .09 .036" pos="0 .09 0" rgba=".2 .6 .6 1"/></body>
        <body pos="0 0 .12"><joint name="drawer" type="slide" axis="1 0 0"/>
            <geom type="box" size=".06 .07 .025" pos=".02 0 0" rgba=".7 .4 .7 1"/>
            <geom type="box" size=".012 .03 .01" pos=".092 0 0" rgba=".95 .8 .1 1"/></body>""",
}
BEARINGS = np.radians([20, -70, 110, 200])


@functools.cache
def _model():
    bodies = "".join(f'<body><freejoint name="{name}"/>{geoms}</body>' for name, geoms in THINGS.items())
    cameras = "".join(
        f'<camera name="{number}" pos="{0.45 * c} {0.45 * s} .5" xyaxes="{-s} {c} 0 {-c} {-s} 1"/>'
        for number, (c, s) in enumerate(zip(np.cos(BEARINGS), np.sin(BEARINGS), strict=True))
    )
    table = '<geom type="box" size=".6 .6 .01" pos="0 0 -.01" rgba=".84 .77 .66 1"/>'
    return mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{table}{cameras}{bodies}</worldbody></mujoco>")


def frames_of(views=2, *, door=0, drawer=0, tilt=0, **places):
    """Each place is x, y, z and yaw. What has none is out of sight."""
    model = _model()
    data = mujoco.MjData(model)
    for name in THINGS:
        *position, yaw = places.get(name, AWAY)
        data.joint(name).qpos[:3] = position
        mujoco.mju_euler2Quat(data.joint(name).qpos[3:], (tilt, 0, yaw), "XYZ")
    data.joint("door").qpos, data.joint("drawer").qpos = door, drawer
    cameras = [Camera(model, CameraDescription(str(number), 320, 240)) for number in range(views)]
    return [camera.frame(posed(model, data.qpos), np.random.default_rng(0)) for camera in cameras]


def click_on(frames, point):
    """Where a teacher would click, in the first view."""
    x, y, depth = (
        frames[0]["intrinsics"] @ (np.linalg.inv(pose_to_matrix(frames[0]["pose"])) @ (*point, 1))[:3]
    )
    return Click(0, round(x / depth), round(y / depth))
