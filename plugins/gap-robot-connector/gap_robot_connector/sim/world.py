"""The true state of an episode, for checkpoints and for judging the task. No camera or motion reads it."""

from __future__ import annotations

from typing import Any

import attrs
import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_checkpoints.world import Body, Robot, World
from gap_robot_connector.sim.description import ARM
from gap_robot_connector.sim.model.bodies import bodies_from, box_corners
from gap_robot_connector.sim.physics.simulation import Simulation

_SCALAR_JOINTS = (mujoco.mjtJoint.mjJNT_HINGE.value, mujoco.mjtJoint.mjJNT_SLIDE.value)
_ROUND: dict[int, Any] = {
    mujoco.mjtGeom.mjGEOM_SPHERE.value: "sphere",
    mujoco.mjtGeom.mjGEOM_CYLINDER.value: "cylinder",
}


def world_of(episode: Simulation) -> World:
    """Every body of the scene. The arm's links appear only in their `contacts`, under names that begin `arm/`."""
    model, data, description = episode.model, episode.data, episode.description
    fingers = [ARM + name for name in description.gripper.fingers]
    names = _names(episode)
    of_arm = bodies_from(model, episode.arm_base)
    in_scene = [index for index in range(1, model.nbody) if index not in of_arm and model.body_geomnum[index]]
    with episode.lock:
        pairs = model.geom_bodyid[data.contact.geom]
        touched = {index: [names[other] for other in pairs[:, ::-1][pairs == index]] for index in in_scene}
        history = episode.history.rows()
        bodies = [
            attrs.evolve(
                _body(episode, index, names[index], contacts), touched=_touched(history, [index], names)
            )
            for index, contacts in touched.items()
        ]
        robot = Robot(
            data.site_xpos[episode.site] - episode.origin,
            episode.gripper_fraction(data.qpos),
            fingers,
            data.qpos[episode.addresses],
            _touched(history, of_arm, names),
        )
        return World(bodies, robot, episode.ticks * episode.step_s)


def touching_arm(episode: Simulation) -> list[str]:
    """The bodies that touched the arm in the latest tick. In place of a held object, what touched that."""
    model, names = episode.model, _names(episode)
    with episode.lock:
        since_s = (episode.ticks - 1) * episode.step_s
        pairs = np.array([row[:2] for row in episode.history.rows() if row[3] > since_s], int).reshape(-1, 2)

    def touching(bodies: list[int]) -> set[int]:
        return set(pairs[:, ::-1][np.isin(pairs, bodies)].tolist()) - set(bodies)

    of_arm = bodies_from(model, episode.arm_base)
    found = touching(of_arm)
    for body in list(found):
        held = {ARM + each for each in episode.description.gripper.fingers} <= {
            names[each] for each in touching([body])
        }
        if held and model.body_dofnum[body] == 6 and (beyond := touching([body]) - set(of_arm)):
            found = found - {body} | beyond
    return sorted(names[each] for each in found)


def _names(episode: Simulation) -> list[str]:
    model = episode.model
    fingers = [ARM + name for name in episode.description.gripper.fingers]
    names = [model.body(index).name or f"body_{index}" for index in range(model.nbody)]
    for index in bodies_from(model, episode.arm_base):
        own, parent = ARM + names[index].removeprefix(ARM), names[model.body_parentid[index]]
        # The parts of a finger count as that finger. A fixed jaw carries the other finger.
        names[index] = parent if parent in fingers and own not in fingers else own
    return names


def _touched(
    history: list[list[float]], bodies: list[int], names: list[str]
) -> dict[str, tuple[float, float]]:
    """What has touched any of `bodies`, by name, with the first and the latest time."""
    spans: dict[str, tuple[float, float]] = {}
    for one, other, first_s, last_s in history:
        if (one in bodies) != (other in bodies):
            name = names[int(other if one in bodies else one)]
            earlier = spans.get(name, (first_s, last_s))
            spans[name] = min(first_s, earlier[0]), max(last_s, earlier[1])
    return spans


def _body(episode: Simulation, index: int, name: str, contacts: list[str]) -> Body:
    model, data = episode.model, episode.data
    state, geoms = data.body(index), np.flatnonzero(model.geom_bodyid == index)
    axes = state.xmat.reshape(3, 3)
    corners = (box_corners(model, data, geoms).reshape(-1, 3) - state.xpos) @ axes
    low, high = corners.min(axis=0), corners.max(axis=0)
    velocity = np.empty(6)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_BODY, index, velocity, 0)
    return Body(
        name,
        position=state.xpos + axes @ (low + high) / 2 - episode.origin,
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
