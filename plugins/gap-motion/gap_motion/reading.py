"""An arm's joints and solids, read from a compiled MuJoCo model."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence

import attrs
import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_motion.arm import ArmModel, Link
from gap_motion.arrays import Array, transformed
from gap_motion.chain import Chain
from gap_motion.fitting import around_unit_ball, corners, cover_solid
from gap_motion.pairs import pairs_that_can_hit
from gap_motion.shapes import Ball, Box, Capsule, Cylinder
from gap_motion.stored import stored_cover

_ARM_M, _HAND_M, _FINGERTIP_M = 0.008, 0.004, 0.002
"""How far the spheres may stand out from each part."""
_NEAR_FINGERTIPS_M = 0.03
_OPENINGS = 9
_STROKE_S, _PAUSE_S = 2.0, 0.5
"""A faster stroke would shake a linkage out of shape."""


@attrs.frozen
class Gripper:
    actuator: str
    controls: tuple[float, float]
    """The actuator's control when closed and when open."""
    joint: str
    positions: tuple[float, float]
    """That joint's position when closed and when open. An opening is a fraction of the way between them."""


def read_chain(model: mujoco.MjModel, joints: Sequence[str], fingertip_site: str) -> Chain:
    """`joints` are the hinges and slides that move the site, from the base outward."""
    data = _posed(model, model.qpos0)
    site = data.site(fingertip_site)
    ids = [model.joint(name).id for name in joints]
    movers = np.flatnonzero(np.isin(model.jnt_bodyid, _lineage(model, model.site_bodyid[site.id])))
    slides = model.jnt_type[ids] == mujoco.mjtJoint.mjJNT_SLIDE.value
    hinges = model.jnt_type[ids] == mujoco.mjtJoint.mjJNT_HINGE.value
    if ids != [each for each in movers if each in ids] or not (slides | hinges).all():
        raise ValueError(
            f"The joints {', '.join(joints)} must be hinges or slides that move the site {fingertip_site!r}, "
            "in order from the base."
        )
    origins, frame = [], np.eye(4)
    for joint, slide in zip(ids, slides, strict=True):
        before, frame = frame, _along(data.xaxis[joint], data.xanchor[joint])
        # The model is drawn with each joint at its reference position, which need not be zero.
        origins.append(np.linalg.inv(before) @ frame @ _moved(-model.qpos0[model.jnt_qposadr[joint]], slide))
    lower, upper = np.where(model.jnt_limited[ids], model.jnt_range[ids].T, [[-np.inf], [np.inf]])
    tip = np.linalg.inv(frame) @ _pose(site.xmat, site.xpos)
    return Chain(tuple(joints), np.array(origins), slides, lower, upper, tip)


def read_arm(
    model: mujoco.MjModel,
    joints: Sequence[str],
    fingertip_site: str,
    gripper: Gripper | None = None,
    *,
    base: str | None = None,
    drawn: bool = False,
) -> ArmModel:
    """Cover the arm's collision geoms with spheres. Each body that has such geoms is a link of the same name.

    The spheres stand out by about 2 mm at the fingertips, 4 mm on the hand and 8 mm elsewhere. With `drawn`, they also
    cover the geoms that are only drawn, which cameras see too. The arm is `base` and all that it carries; by default
    that is the body under the first joint's, unless it is the world.
    """
    chain = read_chain(model, joints, fingertip_site)
    carriers = [model.joint(name).bodyid[0] for name in joints]
    root = model.body(base).id if base else model.body_parentid[carriers[0]] or carriers[0]
    frames = chain.frames([model.joint(name).qpos0[0] for name in joints])
    states = [_posed(model, qpos) for qpos in _strokes(model, joints, gripper)]
    links = []
    for body in range(1, model.nbody):
        lineage = _lineage(model, body)
        solid = (model.geom_contype | model.geom_conaffinity).astype(bool) | drawn
        geoms = np.flatnonzero((model.geom_bodyid == body) & solid)
        if root not in lineage or not len(geoms):
            continue
        frame = sum(carrier in lineage for carrier in carriers)
        poses = np.linalg.inv(frames[frame]) @ [_pose(each.xmat[body], each.xpos[body]) for each in states]
        moves = np.ptp(poses, axis=0).max() > 1e-4
        spheres: list[Array] = []
        for geom in geoms.tolist():
            away_m = np.linalg.norm(states[0].geom_xpos[geom] - states[0].site(fingertip_site).xpos)
            at_tip = moves and away_m - model.geom_rbound[geom] / 2 < _NEAR_FINGERTIPS_M
            tolerance_m = _FINGERTIP_M if at_tip else _HAND_M if frame == len(joints) else _ARM_M
            spheres.extend(_cover(model, geom, tolerance_m))
        if spheres:
            links.append(Link(_name(model, body), frame, np.array(spheres), poses if moves else poses[:1]))
    if not links:
        raise ValueError("The arm has no geom that collides. Give its links collision geometry.")
    excluded = [{_name(model, each >> 16), _name(model, each & 0xFFFF)} for each in model.exclude_signature]
    return ArmModel(chain, tuple(links), pairs_that_can_hit(chain, links, excluded))


def _cover(model: mujoco.MjModel, geom: int, tolerance_m: float) -> Array:
    """Spheres in the coordinates of the geom's body. As in MuJoCo's own collisions, a mesh is its convex hull."""
    kind, size, origin = mujoco.mjtGeom(model.geom_type[geom]).name, model.geom_size[geom], np.eye(4)
    if kind == "mjGEOM_SPHERE":
        spheres = cover_solid(Ball(origin, size[0]), tolerance_m)
    elif kind == "mjGEOM_CAPSULE":
        spheres = cover_solid(Capsule(origin, size[0], 2 * size[1]), tolerance_m)
    elif kind == "mjGEOM_CYLINDER":
        spheres = stored_cover(corners(Cylinder(origin, size[0], 2 * size[1])), tolerance_m)
    elif kind == "mjGEOM_BOX":
        spheres = stored_cover(corners(Box(origin, 2 * size)), tolerance_m)
    elif kind == "mjGEOM_ELLIPSOID":
        spheres = stored_cover(around_unit_ball() * size, tolerance_m)
    elif kind in ("mjGEOM_MESH", "mjGEOM_SDF"):
        mesh = model.geom_dataid[geom]
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        spheres = stored_cover(vertices.astype(float), tolerance_m)
    else:  # Planes and height fields are the ground, not the arm.
        return np.empty((0, 4))
    rotation = np.empty(9)
    mujoco.mju_quat2Mat(rotation, model.geom_quat[geom])
    return np.column_stack(
        [transformed(_pose(rotation, model.geom_pos[geom]), spheres[:, :3]), spheres[:, 3]]
    )


def _strokes(model: mujoco.MjModel, joints: Sequence[str], gripper: Gripper | None) -> Array:
    """The model's `qpos` at even steps from closed to open. Fingers can be linkages, so only physics can tell."""
    if gripper is None:
        return np.array([model.qpos0])
    (closed, opened), address = gripper.positions, model.joint(gripper.joint).qposadr[0]
    others = [model.joint(name).qposadr[0] for name in joints]
    states = np.array(list(_slow_stroke(model, joints, gripper)))
    states[:, others] = model.qpos0[others]
    fractions = (states[:, address] - closed) / (opened - closed)
    order = np.argsort(fractions)
    steps = np.linspace(0, 1, _OPENINGS)
    return np.column_stack([np.interp(steps, fractions[order], column[order]) for column in states.T])


def _slow_stroke(model: mujoco.MjModel, joints: Sequence[str], gripper: Gripper) -> Iterator[Array]:
    """The model's `qpos` as the gripper goes from the end at which it is drawn to the other."""
    model = copy.copy(model)
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT | mujoco.mjtDisableBit.mjDSBL_GRAVITY
    for name in joints:
        model.joint(name).armature = 1e9  # So that the arm stands still.
    data = mujoco.MjData(model)
    actuator, controls = model.actuator(gripper.actuator).id, gripper.controls
    closed, opened = np.abs(np.subtract(gripper.positions, model.joint(gripper.joint).qpos0))
    for time_s in np.arange(-_PAUSE_S, _STROKE_S + _PAUSE_S, 5 * model.opt.timestep):
        data.ctrl[actuator] = np.interp(
            time_s, (0, _STROKE_S), controls if closed < opened else controls[::-1]
        )
        mujoco.mj_step(model, data, 5)
        yield data.qpos.copy()


def _posed(model: mujoco.MjModel, qpos: Array) -> mujoco.MjData:
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    return data


def _lineage(model: mujoco.MjModel, body: int) -> list[int]:
    """The body and all that carry it, but for the world."""
    return [body, *_lineage(model, model.body_parentid[body])] if body else []


def _name(model: mujoco.MjModel, body: int) -> str:
    return str(model.body(body).name or f"body {body}")


def _pose(rotation: Array, position: Array) -> Array:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation.reshape(3, 3), position
    return pose


def _along(axis: Array, position: Array) -> Array:
    """A frame whose z is `axis`."""
    x = np.cross(np.eye(3)[np.abs(axis).argmin()], axis)
    x /= np.linalg.norm(x)
    return _pose(np.column_stack([x, np.cross(axis, x), axis]), position)


def _moved(position: float, slide: bool) -> Array:
    if slide:
        return _pose(np.eye(3), np.array([0, 0, position]))
    cosine, sine = np.cos(position), np.sin(position)
    return _pose(np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]]), np.zeros(3))
