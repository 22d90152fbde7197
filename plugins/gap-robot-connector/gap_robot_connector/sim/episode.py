"""One seed's scene under way: its physics, its cameras, and the faults that no later move can mend."""

from __future__ import annotations

import threading

import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_core.types import CameraFrame, Se3Pose
from gap_robot_connector.arm import TICK_S, Array
from gap_robot_connector.sim.camera import Camera, posed
from gap_robot_connector.sim.description import ArmDescription
from gap_robot_connector.sim.scenes import Scene

ARM = "arm/"
"""Begins every name that came from the arm's model."""
SUBSTEPS = 10
_DISTURBED_M, _DISTURBED_RAD = 0.003, 0.05


class Episode:
    """Hold `lock` to read or change `data` while another thread may be moving the arm."""

    def __init__(self, description: ArmDescription, scene: Scene, seed: int) -> None:
        self.seed = seed
        self.lock = threading.RLock()
        self.ticks = 0
        self.table_contacts = 0
        """The physics steps in which the arm touched the table."""

        spec, first_link = _with_arm(description)
        self.task = scene(spec, np.random.default_rng(seed))
        self.model = model = spec.compile()
        self.data = mujoco.MjData(model)
        self.description = description
        self._cameras = [
            Camera(model, each, ARM if spec.camera(ARM + each.name) else "") for each in description.cameras
        ]
        self.arm_root = model.body_rootid[model.body(first_link.name).id]
        self._touching_table = self.data.sensor("touching_table").data

        joints = [model.joint(ARM + name).id for name in description.joints]
        driven = np.where(
            model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT.value, model.actuator_trnid[:, 0], -1
        )
        self.addresses = model.jnt_qposadr[joints]
        self._servos = np.array([driven.tolist().index(joint) for joint in joints])
        self._dofs = model.jnt_dofadr[joints]
        self._stiffness, self._damping = -model.actuator_biasprm[self._servos, 1:3].T
        self._speeds = np.zeros(len(joints))
        self._gripper_servo = model.actuator(ARM + description.gripper.actuator).id
        self._gripper_address = model.joint(ARM + description.gripper.joint).qposadr[0]

        self.data.qpos[self.addresses] = description.home
        self._settle(np.array(description.home))
        self._left_at = {name: self.data.body(name).xpos.copy() for name in self.task.to_leave}
        self._left_facing = {name: self.data.body(name).xquat.copy() for name in self.task.to_leave}
        self.disturbed: set[str] = set()

    def advance(self, start: Array, end: Array, gripper_fraction: float) -> None:
        """One control tick, in which the joints' target goes from `start` to `end`."""
        with self.lock:
            self._step(start, end, gripper_fraction)
            self.ticks += 1
            for name, position in self._left_at.items():
                body = self.data.body(name)
                turned = abs(body.xquat @ self._left_facing[name]) < np.cos(_DISTURBED_RAD / 2)
                if turned or np.linalg.norm(body.xpos - position) > _DISTURBED_M:
                    self.disturbed.add(name)

    def snapshot(self) -> tuple[int, Array]:
        """The tick, and a copy of every joint's position."""
        with self.lock:
            return self.ticks, self.data.qpos.copy()

    def gripper_fraction(self, qpos: Array) -> float:
        closed, opened = self.description.gripper.positions
        return float(np.clip((qpos[self._gripper_address] - closed) / (opened - closed), 0, 1))

    def frames(self, tick: int, qpos: Array) -> list[CameraFrame]:
        # The noise depends on the moment alone, and so not on who else has looked.
        data, rng = posed(self.model, qpos), np.random.default_rng([self.seed, tick, 1])
        return [camera.frame(data, rng) for camera in self._cameras]

    def camera_poses(self) -> dict[str, Se3Pose]:
        data = posed(self.model, self.snapshot()[1])
        return {camera.name: camera.pose(data) for camera in self._cameras}

    def _settle(self, home: Array) -> None:
        """Open the gripper, and let the objects come to rest."""
        for _ in range(int(self.description.gripper.stroke_s / TICK_S)):
            self._step(home, home, 1)

    def _step(self, start: Array, end: Array, gripper_fraction: float) -> None:
        model, data, controls = self.model, self.data, self.data.ctrl
        controls[self._gripper_servo] = np.interp(gripper_fraction, (0, 1), self.description.gripper.controls)
        parts = np.arange(1, SUBSTEPS + 1)[:, None] / SUBSTEPS
        for target in start + parts * (end - start) + self._lead((end - start) / TICK_S):
            controls[self._servos] = target
            mujoco.mj_step(model, data)
            if self._touching_table[0]:
                self.table_contacts += 1

    def _lead(self, speeds: Array) -> Array:
        """How far ahead to aim, so that the servos neither trail their path nor overshoot its end."""
        accelerations, torques = np.zeros((2, self.model.nv))
        accelerations[self._dofs] = (speeds - self._speeds) / TICK_S
        self._speeds = speeds
        mujoco.mj_mulM(self.model, self.data, torques, accelerations)
        lead: Array = (self._damping * speeds + torques[self._dofs]) / self._stiffness
        return lead


def _with_arm(description: ArmDescription) -> tuple[mujoco.MjSpec, mujoco.MjsBody]:
    """A world that holds the arm alone, and the arm's first moving link."""
    # The world has a spec of its own, so that the arm's defaults do not reach the scene.
    spec, arm = mujoco.MjSpec(), mujoco.MjSpec.from_file(str(description.model))
    for option in (spec.option, arm.option):  # Attaching warns if the two differ.
        option.timestep = TICK_S / SUBSTEPS
        option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        # Without these two, held objects creep out of the fingers.
        option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
        option.impratio = 10
    spec.attach(arm, prefix=ARM, frame=spec.worldbody.add_frame())
    first_link = spec.joint(ARM + description.joints[0]).parent
    for body in (first_link, *first_link.find_all("body")):
        body.gravcomp = 1
    subtree = mujoco.mjtObj.mjOBJ_XBODY
    spec.add_sensor(
        name="touching_table",
        type=mujoco.mjtSensor.mjSENS_CONTACT,
        objtype=subtree,
        objname=first_link.name,
        reftype=subtree,
        refname="table",
        intprm=(1 << mujoco.mjtConDataField.mjCONDATA_FOUND.value, 0, 1),
    )
    return spec, first_link
