"""Checking a scene's description against its model."""

from __future__ import annotations

import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_core.findings import suggest
from gap_robot_connector.arm import Refused
from gap_robot_connector.sim.description import (
    ADDED_ACTUATOR,
    GripperDescription,
    SceneDescription,
)


def check_names(model: mujoco.MjModel, description: SceneDescription) -> None:
    counts = {"body": model.nbody, "joint": model.njnt, "site": model.nsite, "actuator": model.nu}
    names = {kind: [getattr(model, kind)(at).name for at in range(count)] for kind, count in counts.items()}
    names["body"].remove("world")
    names["camera"] = [model.camera(at).name for at in range(model.ncam)]
    names["actuator"].append(ADDED_ACTUATOR)
    if description.layout:
        names["camera"].append("scene")
    gripper, task = description.gripper, description.task
    for key, kind, given in (
        ("fingertip_site", "site", [description.fingertip_site]),
        ("gripper.actuator", "actuator", [gripper.actuator]),
        ("gripper.joint", "joint", [gripper.joint]),
        ("gripper.fingers", "body", gripper.fingers),
        ("cameras", "camera", [each.name for each in description.cameras]),
        ("task", "body", task.bodies if task else ()),
        ("task.joints", "joint", task.joints if task else ()),
        ("vary", "body", description.vary),
    ):
        for name in given:
            check_name(key, name, kind, names[kind])
    for name in task.packing if task else ():
        if not model.body(name).geomnum[0]:
            raise Refused(f"task names the body {name!r}, which has no geom of its own. Name one that has.")


def check_name(key: str, name: str, kind: str, known: list[str]) -> None:
    known = [each for each in known if each]
    if name not in known:
        raise Refused(f"{key} names the {kind} {name!r}, which the model lacks. {suggest(name, known)}")


def check_gripper(model: mujoco.MjModel, gripper: GripperDescription, of_arm: tuple[str, ...]) -> None:
    joint = model.joint(gripper.joint)
    if joint.name in of_arm:
        raise Refused(
            f"gripper.joint names {joint.name!r}, which moves the whole hand. Name a finger's joint."
        )
    low, high = joint.range
    slack = 0.1 * (high - low)
    if joint.limited[0] and not all(low - slack <= each <= high + slack for each in gripper.positions):
        raise Refused(
            f"gripper.positions is {list(gripper.positions)}, outside the range of {joint.name!r} "
            f"({low:.4g} to {high:.4g}). Give metres or radians."
        )


def base_body(spec: mujoco.MjSpec, first_joint: str, description: SceneDescription) -> str:
    """The body under the first link, unless that is the world or the table."""
    task, base = description.task, spec.joint(first_joint).parent
    if base.parent.name not in ("", "world", task and task.table):
        base = base.parent
    of_arm = {body.name for body in (base, *base.find_all("body"))}
    for name in task.bodies if task else ():
        if name in of_arm:
            raise Refused(f"task names {name!r}, which is part of the arm. Name another body.")
    for name in description.gripper.fingers:
        if name not in of_arm:
            raise Refused(
                f"gripper.fingers names {name!r}, which is not part of the arm. Name a finger's body."
            )
    # Planning knows only the model's own place for the arm.
    for name in description.vary:
        if name in of_arm or base.name in [body.name for body in spec.body(name).find_all("body")]:
            raise Refused(f"vary names {name!r}, which is part of the arm or carries it. Name another body.")
    return str(base.name)


def arm_joints(model: mujoco.MjModel, description: SceneDescription) -> tuple[str, ...]:
    """The joints that move the fingertips, each of which must be a hinge with a home in its range."""
    bodies = [model.site(description.fingertip_site).bodyid[0]]
    while bodies[-1]:
        bodies.append(model.body_parentid[bodies[-1]])
    joints = [model.joint(index) for index in np.flatnonzero(np.isin(model.jnt_bodyid, bodies))]
    names = tuple(joint.name for joint in joints)
    if not joints or len(joints) != len(description.home):
        raise Refused(
            f"home has {len(description.home)} positions, but {len(joints)} joints move the site "
            f"{description.fingertip_site!r}: {', '.join(names) or 'it is not on an arm'}."
        )
    for joint, home in zip(joints, description.home, strict=True):
        link = model.body(joint.bodyid[0]).name
        if not (joint.name and link) or joint.type[0] != mujoco.mjtJoint.mjJNT_HINGE.value:
            raise Refused(
                f"The joint {joint.name!r} of the body {link!r} moves the fingertips. "
                "Every such joint must be a hinge, with a name, in a body with a name."
            )
        low, high = joint.range
        if joint.limited[0] and not low <= home <= high:
            raise Refused(
                f"home has {joint.name} at {home:g} rad, outside its range ({low:.4g} to {high:.4g})."
            )
    return names
