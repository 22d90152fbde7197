"""The true state of an episode, for checkpoints and for judging the task. No camera or motion reads it."""

from __future__ import annotations

import itertools
from typing import Any

import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_checkpoints.world import Body, Robot, World
from gap_robot_connector.arm import TICK_S
from gap_robot_connector.sim.description import ARM
from gap_robot_connector.sim.episode import Episode

_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_SCALAR_JOINTS = (mujoco.mjtJoint.mjJNT_HINGE.value, mujoco.mjtJoint.mjJNT_SLIDE.value)
_ROUND: dict[int, Any] = {
    mujoco.mjtGeom.mjGEOM_SPHERE.value: "sphere",
    mujoco.mjtGeom.mjGEOM_CYLINDER.value: "cylinder",
}


def world_of(episode: Episode) -> World:
    """Every body of the scene. The arm's links appear only in their `contacts`, under names that begin `arm/`."""
    model, data, description = episode.model, episode.data, episode.description
    fingers = [ARM + name for name in description.gripper.fingers]
    names = [model.body(index).name or f"body_{index}" for index in range(model.nbody)]
    of_arm = {episode.arm_base}
    for index, parent in enumerate(model.body_parentid):  # Parents come before their children.
        if index in of_arm or parent in of_arm:
            of_arm.add(index)
            # The parts of a finger count as that finger.
            names[index] = names[parent] if names[parent] in fingers else ARM + names[index].removeprefix(ARM)
    in_scene = [index for index in range(1, model.nbody) if index not in of_arm and model.body_geomnum[index]]
    with episode.lock:
        pairs = model.geom_bodyid[data.contact.geom]
        touched = {index: [names[other] for other in pairs[:, ::-1][pairs == index]] for index in in_scene}
        bodies = [_body(model, data, index, names[index], contacts) for index, contacts in touched.items()]
        fingertips = data.site(episode.prefix + description.fingertip_site).xpos
        robot = Robot(fingertips, episode.gripper_fraction(data.qpos), fingers, data.qpos[episode.addresses])
        return World(bodies, robot, episode.ticks * TICK_S)


def problems_of(episode: Episode) -> list[str]:
    """Why the task is not complete; nothing if it is."""
    if (task := episode.task) is None:
        return ["the scene file sets no task"]
    with episode.lock:
        world = world_of(episode)
        return [
            *(
                f"{name} is not in the bin"
                for name in task.to_pack
                if not _packed(world.body(name), task.bin)
            ),
            *(f"{name} had to be left alone, and was moved" for name in sorted(episode.disturbed)),
            *(["the arm touched the table"] if episode.table_contacts else []),
        ]


def _packed(body: Body, container: str) -> bool:
    return body.is_in(container) and not any(name.startswith(ARM) for name in body.contacts)


def _body(model: mujoco.MjModel, data: mujoco.MjData, index: int, name: str, contacts: list[str]) -> Body:
    state, geoms = data.body(index), np.flatnonzero(model.geom_bodyid == index)
    axes = state.xmat.reshape(3, 3)
    boxes = model.geom_aabb[geoms, None, :3] + _CORNERS * model.geom_aabb[geoms, None, 3:]
    in_world = (
        boxes @ data.geom_xmat[geoms].reshape(-1, 3, 3).transpose(0, 2, 1) + data.geom_xpos[geoms, None]
    )
    corners = (in_world.reshape(-1, 3) - state.xpos) @ axes
    low, high = corners.min(axis=0), corners.max(axis=0)
    velocity = np.empty(6)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_BODY, index, velocity, 0)
    return Body(
        name,
        position=state.xpos + axes @ (low + high) / 2,
        half_size=(high - low) / 2,
        orientation=state.xquat,
        shape=_ROUND.get(model.geom_type[geoms[0]], "box") if len(geoms) == 1 else "box",
        linear_velocity=velocity[3:],
        angular_velocity=velocity[:3],
        contacts=contacts,
        joints=_joints(model, data, index),
    )


def _joints(model: mujoco.MjModel, data: mujoco.MjData, index: int) -> dict[str, float]:
    """The named hinges and slides of a body and of its parts, such as a cabinet's drawers."""
    positions = {}
    for joint in np.flatnonzero(np.isin(model.jnt_type, _SCALAR_JOINTS)):
        owner = model.jnt_bodyid[joint]
        while owner > index:  # Parents come before their children.
            owner = model.body_parentid[owner]
        if owner == index and (name := model.joint(joint).name):
            positions[name] = data.qpos[model.jnt_qposadr[joint]]
    return positions
