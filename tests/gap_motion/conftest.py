import mujoco
import numpy as np
import pytest

from gap_motion import Gripper, read_arm
from gap_robot_connector.sim.description import describe
from gap_robot_connector.sim.model.assembly import Assembly

# Five joints, of which one slides, with skew axes, references, a joint without limits, and every kind of solid.
ODD = """
<mujoco>
  <compiler angle="radian"/>
  <asset><mesh name="wedge" vertex="0 0 0  .08 0 0  0 .05 0  0 0 .06  .08 .01 .03"/></asset>
  <worldbody>
    <body name="stand" pos=".1 -.2 .05" euler="0 .1 .4">
      <geom type="box" size=".05 .05 .02"/>
      <body name="carriage" pos="0 0 .15">
        <joint name="lift" type="slide" axis="0 0 1" range="0 .4" ref=".1"/>
        <joint name="swing" axis="0 0 1" pos=".01 0 0"/>
        <geom type="ellipsoid" size=".04 .03 .06"/>
        <body name="upper" pos=".05 0 0">
          <joint name="shoulder" axis="0 1 .2" range="-1.5 1.5" ref=".3"/>
          <geom type="capsule" fromto="0 0 0 .25 0 0" size=".025"/>
          <body name="fore" pos=".25 0 0">
            <joint name="elbow" axis="0 1 0" range="-2.6 2.6"/>
            <geom type="cylinder" fromto="0 0 0 .2 0 0" size=".02"/>
            <body name="tool" pos=".2 0 0">
              <joint name="roll" axis="1 0 0" range="-3 3"/>
              <geom type="mesh" mesh="wedge"/>
              <geom type="sphere" size=".02" pos=".09 0 0"/>
              <site name="tip" pos=".11 0 0" euler="0 1.570796 0"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
"""


class Robot:
    """An arm, and the MuJoCo model that it was read from as the judge of it."""

    def __init__(self, model, joints, site, home, gripper=None):
        self.model, self.site, self.home, self.gripper = model, site, np.array(home), gripper
        self.arm = read_arm(model, joints, site, gripper)
        self.chain = self.arm.chain
        self.addresses = [model.joint(name).qposadr[0] for name in joints]

    def posed(self, joints):
        data = mujoco.MjData(self.model)
        data.qpos[self.addresses] = joints
        mujoco.mj_kinematics(self.model, data)
        return data

    def random(self, count, seed=0):
        return self.chain.random(count, np.random.default_rng(seed))


def shipped(scene):
    description = describe(scene)
    assembly, each = Assembly(description), description.gripper
    gripper = Gripper(each.actuator, each.controls, each.joint, each.positions)
    return Robot(assembly.arm_model, assembly.joints, description.fingertip_site, description.home, gripper)


@pytest.fixture(scope="session")
def panda():
    return shipped("tabletop")


@pytest.fixture(scope="session")
def ur5e():
    return shipped("ur5e")


@pytest.fixture(scope="session")
def odd():
    joints = ["lift", "swing", "shoulder", "elbow", "roll"]
    return Robot(mujoco.MjModel.from_xml_string(ODD), joints, "tip", [0.2, 0, 0, 0.5, 0])


@pytest.fixture(params=["panda", "ur5e", "odd"])
def robot(request):
    return request.getfixturevalue(request.param)
