"""Putting a description's MJCF models together."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import attrs
import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_robot_connector.arm import TICK_S, Array, Refused
from gap_robot_connector.kinematics import Kinematics
from gap_robot_connector.sim.description import (
    ADDED_SITE,
    ARM,
    Offset,
    SceneDescription,
    Task,
)
from gap_robot_connector.sim.model.actuators import add_missing_servos
from gap_robot_connector.sim.model.checks import arm_joints, base_body, check_gripper, check_name, check_names
from gap_robot_connector.sim.model.gripper import Stroke
from gap_robot_connector.sim.model.layouts import LAYOUTS, add_video_camera
from gap_robot_connector.sim.model.urdf import read_urdf
from gap_robot_connector.sim.model.variation import vary

SUBSTEPS = 10
_TURN_TO_GL = np.array([0.0, 1, 0, 0])
"""MuJoCo's cameras look along -z with y up."""


class Assembly:
    """Construction raises `Refused` for every mistake that can be found before the physics runs."""

    def __init__(self, description: SceneDescription) -> None:
        self.description = description
        self.prefix = ARM if description.layout else ""
        self._spec = _attached_models(description)
        model = _compiled(self._spec, description.model)
        check_names(model, description)
        self.joints = arm_joints(model, description)
        """The names of the arm's joints, from the base outward."""
        check_gripper(model, description.gripper, self.joints)
        add_missing_servos(self._spec, self.joints, description.gripper)
        self._model = _compiled(self._spec, description.model)
        self.base = base_body(self._spec, self.joints[0], description)
        """The name of the body where the arm begins."""
        self.arm_model = self._without_free_bodies()
        """The model for planning. It has no free objects, which would only slow it."""
        _limit_to_servos(self.arm_model, self.joints)
        with _warnings_suppressed():
            self.stroke = Stroke.measured(
                self.arm_model, description.gripper, description.fingertip_site, self.joints[-1]
            )

    def kinematics(self) -> Kinematics:
        arm = self.description
        return Kinematics(
            self.arm_model,
            self.joints,
            arm.fingertip_site,
            arm.hand_offset_m,
            arm.home,
            arm.gripper,
            self.base,
        )

    def scene(self, seed: int) -> tuple[mujoco.MjModel, Task | None]:
        """The whole scene as this seed lays it out, and what is to be done in it."""
        description, rng = self.description, np.random.default_rng(seed)
        spec, task = self._spec.copy(), description.task
        if description.layout:
            # The layout has a spec of its own, so that the arm's defaults do not reach it.
            spec, arm = _with_physics_options(mujoco.MjSpec()), spec
            arm.option = spec.option  # Attaching warns if the two differ.
            spec.attach(arm, prefix=ARM, frame=spec.worldbody.add_frame())
            task = LAYOUTS[description.layout](spec, rng)
        vary(spec, self._model, self.start_of(self._model, ""), description.vary, rng)
        first_link = spec.joint(self.prefix + self.joints[0]).parent
        for body in (first_link, *first_link.find_all("body")):
            body.gravcomp = 1
        if task and task.table:
            spec.add_sensor(
                name="touching_table",
                type=mujoco.mjtSensor.mjSENS_CONTACT,
                objtype=mujoco.mjtObj.mjOBJ_XBODY,
                objname=first_link.name,
                # In a layout the table's parts count too; in a cell, the arm may be one of them.
                reftype=mujoco.mjtObj.mjOBJ_XBODY if description.layout else mujoco.mjtObj.mjOBJ_BODY,
                refname=task.table,
                intprm=(1 << mujoco.mjtConDataField.mjCONDATA_FOUND.value, 0, 1),
            )
        if spec.camera("film") is None:
            data = mujoco.MjData(self.arm_model)
            mujoco.mj_kinematics(self.arm_model, data)
            add_video_camera(spec, data.joint(self.joints[0]).xanchor)
        return _compiled(spec, description.model), task

    def start_of(self, model: mujoco.MjModel, prefix: str) -> Array:
        """The positions of a model's joints with the arm at home, and its gripper open."""
        qpos: Array = model.qpos0.copy()
        addresses = [model.joint(prefix + name).qposadr[0] for name in self.joints]
        qpos[addresses] = self.description.home
        # Some models' fingers overlap where their joints are zero, and would jam.
        qpos[addresses[-1] + 1 :][: len(self.stroke.open_qpos)] = self.stroke.open_qpos
        return qpos

    def _without_free_bodies(self) -> mujoco.MjModel:
        spec = self._spec.copy()
        for each in (*spec.cameras, *spec.lights):
            each.mode, each.targetbody = mujoco.mjtCamLight.mjCAMLIGHT_FIXED, ""
        for body in [joint.parent for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]:
            spec.delete(body)
        return _compiled(spec, self.description.model)


def servo_of(model: mujoco.MjModel, joint: str) -> int:
    """The position actuator that drives a joint."""
    stiffness = model.actuator_gainprm[:, 0]
    servos = np.flatnonzero(
        (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT.value)
        & (model.actuator_trnid[:, 0] == model.joint(joint).id)
        & (model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE.value)
        & (model.actuator_biasprm[:, 1] == -stiffness)
        & (model.actuator_gear[:, 0] == 1)
        & (stiffness > 0)
    )
    if len(servos) != 1:
        raise Refused(
            f"The joint {joint!r} has {len(servos)} position actuators with a gear of 1. "
            f'Give it one, such as <position joint="{joint}" kp="2000" kv="200"/>.'
        )
    return int(servos[0])


def _limit_to_servos(model: mujoco.MjModel, joints: tuple[str, ...]) -> None:
    """A joint can go only where its servo can be sent."""
    for name in joints:
        joint, servo = model.joint(name), model.actuator(servo_of(model, name))
        if servo.ctrllimited[0]:
            joint.range = np.clip(servo.ctrlrange, *joint.range) if joint.limited[0] else servo.ctrlrange
            joint.limited = True


def _attached_models(description: SceneDescription) -> mujoco.MjSpec:
    spec = _read(description.model)
    for each in description.attach:
        if each.site is None:
            origin = _body(spec, "attach", each.body)
        else:
            check_name("attach", each.site, "site", [site.name for site in spec.sites])
            origin = _frame_at(spec, each.site, description.model)
        frame = origin.add_frame(**_placement(each))
        part = _read(each.model)
        _compiled(part.copy(), each.model)
        part.option = spec.option
        try:
            with _warnings_suppressed():
                spec.attach(part, prefix=each.prefix, frame=frame)
        except ValueError as error:
            raise Refused(f"Cannot attach {each.model}: {_one_line(error)}. Give it a prefix.") from error
    if fingertip := description.fingertip:
        _body(spec, "fingertip", fingertip.body).add_site(name=ADDED_SITE, group=4, **_placement(fingertip))
    for camera in description.cameras:
        if mount := camera.mount:
            body = _body(spec, "a camera's mount", mount.body)
            if spec.camera(camera.name):
                raise Refused(
                    f"The model has a camera {camera.name!r} already. Remove its mount, or rename it."
                )
            facing = np.empty(4)
            mujoco.mju_mulQuat(facing, np.array(attrs.astuple(mount.pose.rotation)), _TURN_TO_GL)
            position = attrs.astuple(mount.pose.position)
            body.add_camera(name=camera.name, pos=position, quat=facing, fovy=mount.fovy_deg)
    return spec


def _body(spec: mujoco.MjSpec, key: str, name: str | None) -> mujoco.MjsBody:
    check_name(key, name or "", "body", [body.name for body in spec.bodies])
    return spec.body(name)


def _frame_at(spec: mujoco.MjSpec, site: str, path: str) -> mujoco.MjsFrame:
    """From the compiled model, since MJCF has many ways to write a pose."""
    placed = _compiled(spec.copy(), path).site(site)
    return spec.site(site).parent.add_frame(pos=placed.pos, quat=placed.quat)


def _placement(offset: Offset) -> dict[str, tuple[float, ...]]:
    return {"pos": attrs.astuple(offset.position), "quat": attrs.astuple(offset.rotation)}


@contextmanager
def _warnings_suppressed() -> Iterator[None]:
    """MuJoCo warns, and creates a log file, when a part has no prefix. That matters only for saving a model."""
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda text: None)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Attaching a spec with an empty prefix")
            yield
    finally:
        mujoco.set_mju_user_warning(handler)


def _read(path: str) -> mujoco.MjSpec:
    try:
        Path(path).read_text("utf-8")
        spec = read_urdf(Path(path)) if path.endswith(".urdf") else mujoco.MjSpec.from_file(path)
        # MuJoCo accepts an included file that is not UTF-8, and fails only when a name is read.
        for each in (*spec.bodies, *spec.joints, *spec.sites, *spec.cameras, *spec.actuators):
            each.name  # noqa: B018
    except UnicodeDecodeError as error:
        raise Refused(f"{path}, or a file that it includes, is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, OSError) as error:
        raise Refused(f"MuJoCo cannot read {path}: {_one_line(error)}.") from error
    for key in list(spec.keys):  # Keyframes do not fit the combined model.
        spec.delete(key)
    return _with_physics_options(spec)


def _with_physics_options(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    spec.option.timestep = TICK_S / SUBSTEPS
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    # Without these two, held objects creep out of the fingers.
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.impratio = 10
    return spec


def _compiled(spec: mujoco.MjSpec, path: str) -> mujoco.MjModel:
    try:
        with _warnings_suppressed():
            return spec.compile()
    except ValueError as error:
        raise Refused(f"MuJoCo cannot compile {path}: {_one_line(error)}.") from error


def _one_line(error: Exception) -> str:
    return ", ".join(str(error).removeprefix("Error: ").strip().splitlines())
