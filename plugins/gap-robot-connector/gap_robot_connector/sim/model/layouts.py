"""The layouts: what stands around the arm, drawn from a seed."""

from __future__ import annotations

import colorsys
import itertools
from collections.abc import Sequence
from typing import Any

import attrs
import mujoco  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import ArrayLike

from gap_robot_connector.arm import Array
from gap_robot_connector.sim.description import Task

_BIN_INSIDE_M = (0.24, 0.18, 0.07)
_WALL_M = 0.006
_BOARD_M = (0.1, 0.19, 0.008)
"""Half the size of a shelf's board."""
_PICK_AREA = ((0.34, -0.32), (0.64, 0.1))
_GAP_M = 0.05
"""The least room between the footprints of two objects."""
_WIDE_GAP_M = 0.085
"""The room around what will not be moved, where a hand must fit beside it."""
_BOX, _CAPSULE, _CYLINDER, _SPHERE = (
    mujoco.mjtGeom.mjGEOM_BOX,
    mujoco.mjtGeom.mjGEOM_CAPSULE,
    mujoco.mjtGeom.mjGEOM_CYLINDER,
    mujoco.mjtGeom.mjGEOM_SPHERE,
)
_WOOD, _YELLOW = (0.55, 0.45, 0.36, 1), (0.95, 0.8, 0.1, 1)
_STIFF_CONTACT = {"solref": (0.005, 1), "solimp": (0.95, 0.99, 0.001, 0.5, 2)}


@attrs.frozen
class _Solid:
    geom_type: Any
    size: tuple[float, float, float]
    half_height_m: float
    radius_m: float
    """Of the circle around its footprint."""


def tabletop(spec: mujoco.MjSpec, rng: np.random.Generator) -> Task:
    """Two to five objects to pack, and a red one to leave alone."""
    bin_position = _add_table_and_bin(spec, rng)
    count = int(rng.integers(2, 6))
    task = Task(tuple(f"object_{index}" for index in range(count)), ("keep",), table="table")
    solids = [_random_solid(rng) for _ in range(count + 1)]
    hues = [
        rng.uniform(-8, 8),
        *(rng.permutation([48, 110, 170, 215, 275])[:count] + rng.uniform(-10, 10, count)),
    ]
    places = _scattered(solids, _GAP_M, bin_position[1] - 0.125, rng)
    for name, solid, hue, place in zip(task.to_leave + task.to_pack, solids, hues, places, strict=True):
        _add_object(spec, name, solid, hue, (*place, 0), rng)
    return task


def conveyor(spec: mujoco.MjSpec, rng: np.random.Generator) -> Task:
    """One green box, which a rotary conveyor carries round by friction at 2 cm/s."""
    _add_table_and_bin(spec, rng)
    centre, top_m, orbit_m, speed_m_s = np.array([0.5, -0.1]), 0.006, 0.1, 0.02
    disc = spec.body("table").add_body(name="conveyor", pos=(*centre, top_m / 2))
    disc.add_joint(name="conveyor", axis=(0, 0, 1), armature=0.05)
    disc.add_geom(
        type=_CYLINDER, size=(0.15, top_m / 2, 0), rgba=(0.3, 0.3, 0.32, 1), mass=1, **_STIFF_CONTACT
    )
    spec.add_exclude(bodyname1="table", bodyname2="conveyor")
    # A velocity servo whose set speed is built into its bias, so that it needs no control.
    motor = spec.add_actuator(target="conveyor", trntype=mujoco.mjtTrn.mjTRN_JOINT)
    motor.biastype = mujoco.mjtBias.mjBIAS_AFFINE
    motor.biasprm[:3] = (5 * speed_m_s / orbit_m, 0, -5)
    angle = rng.uniform(-np.pi, np.pi)
    place = centre + orbit_m * np.array([np.cos(angle), np.sin(angle)])
    _add_object(spec, "object_0", _Solid(_BOX, (0.02, 0.02, 0.025), 0.025, 0.03), 120, (*place, top_m), rng)
    return Task(("object_0",), table="table")


def stack(spec: mujoco.MjSpec, rng: np.random.Generator) -> Task:
    """Three cubes to stack: the green one on the blue, and the red on the green."""
    _add_table_and_cameras(spec, (1.05, -0.06, 0.65), (0.49, -0.06, 0))
    hues = {"blue_cube": 220, "green_cube": 125, "red_cube": 0}
    cubes = [_random_cube(rng) for _ in hues]
    places = _scattered(cubes, _WIDE_GAP_M, np.inf, rng)
    for (name, hue), cube, place in zip(hues.items(), cubes, places, strict=True):
        _add_object(spec, name, cube, hue, (*place, 0), rng)
    return Task(table="table", stack=("table", *hues))


def stow(spec: mujoco.MjSpec, rng: np.random.Generator) -> Task:
    """A red cube, and a cabinet on the arm's left, whose closed drawer has a yellow bar for a handle."""
    _add_table_and_cameras(spec, (0.95, -0.5, 0.7), (0.5, 0.1, 0.05))
    place, turn_rad = rng.uniform((0.45, 0.33), (0.55, 0.39)), np.radians(90 + rng.uniform(-20, 20))
    # The plinth leaves room for a hand between the handle and the table.
    (x, y, z), plinth_m = (0.11, 0.14, 0.04), 0.09
    sliding = _add_cabinet(spec, (*place, plinth_m + z), turn_rad, (x, y, z))
    _add_panel(sliding.parent, (0, 0, -z - plinth_m / 2), (x, y, plinth_m / 2), _WOOD[:3])
    out_m, half_length_m = 0.06, 0.06
    handle = sliding.add_body(name="handle", pos=(-x - out_m, 0, 0.02))
    left, right = (0, half_length_m, 0), (0, -half_length_m, 0)
    rods = [(*left, *right), *((*end, out_m, *end[1:]) for end in (left, right))]
    for ends in rods:
        handle.add_geom(type=_CAPSULE, fromto=ends, size=(0.008, 0, 0), rgba=_YELLOW, **_STIFF_CONTACT)
    _add_object(spec, "cube", _random_cube(rng), 0, (*rng.uniform((0.38, -0.25), (0.6, -0.1)), 0), rng)
    return Task(("cube",), bin="drawer", table="table", joints={"drawer": (-0.01, 0.01)})


def drawer(spec: mujoco.MjSpec, rng: np.random.Generator) -> Task:
    """A cabinet that is turned 10 degrees, either way, from facing the arm. Its drawer has a yellow knob."""
    _add_table_and_bin(spec, rng)
    place, turn_rad = rng.uniform((0.68, -0.16), (0.72, -0.08)), rng.choice([-1, 1]) * np.radians(10)
    sliding = _add_cabinet(spec, (*place, 0.06), turn_rad, (0.11, 0.13, 0.06))
    knob = sliding.add_body(name="knob", pos=(-0.165, 0, 0.03))
    knob.add_geom(type=_CYLINDER, size=(0.012, 0.02, 0), rgba=_YELLOW, **_STIFF_CONTACT)
    sliding.add_geom(type=_CYLINDER, fromto=(-0.165, 0, 0.016, -0.1, 0, 0.016), size=(0.005, 0, 0))
    return Task(table="table", joints={"drawer": (0.12, 0.2)})


def shelf(spec: mujoco.MjSpec, rng: np.random.Generator) -> Task:
    """A green can behind a wall, and a blue shelf of two boards. The can belongs on the lower one."""
    add_table(spec)
    add_camera(spec, "scene", (-0.05, 0.45, 0.52), (0.6, 0.15, 0.17), 50)
    add_camera(spec, "film", (-0.45, -1.25, 1.15), (0.42, 0.02, 0.22), 35)
    height_m = rng.uniform(0.26, 0.32)
    wall = _add_fixture(spec, "wall", rng.uniform((0.58, -0.1), (0.62, -0.07)), rng.uniform(-0.15, 0.05))
    _add_panel(wall, (0, 0, height_m / 2), (0.2, 0.008, height_m / 2), (0.62, 0.6, 0.58))

    place, yaw_rad = rng.uniform((0.62, 0.26), (0.68, 0.32)), rng.uniform(0.25, 0.55)
    lower_z, gap_m = rng.uniform(0.08, 0.14), rng.uniform(0.27, 0.3)
    lower, rest = (_add_fixture(spec, name, place, yaw_rad) for name in ("lower_shelf", "shelf"))
    (x, y, z), blue, grey = _BOARD_M, (0.2, 0.42, 0.8), (0.35, 0.35, 0.37)
    # The lower shelf is its board and the posts above that, so that what stands on it is "in" it.
    for body, top_z, feet_z, posts_m in (
        (lower, lower_z, lower_z, gap_m),
        (rest, lower_z + gap_m + 2 * z, 0, lower_z - 2 * z),
    ):
        _add_panel(body, (0, 0, top_z - z), _BOARD_M, blue)
        for corner in itertools.product((z - x, x - z), (z - y, y - z)):
            _add_panel(body, (*corner, feet_z + posts_m / 2), (z, z, posts_m / 2), grey)

    radius_m, half_height_m = rng.uniform(0.018, 0.024), rng.uniform(0.05, 0.06)
    can = _Solid(_CYLINDER, (radius_m, half_height_m, 0), half_height_m, radius_m)
    _add_object(spec, "can", can, 125, (*rng.uniform((0.5, -0.38), (0.6, -0.32)), 0), rng)
    return Task(("can",), bin="lower_shelf", table="table", to_avoid=("wall", "shelf", "lower_shelf"))


LAYOUTS = {
    "tabletop": tabletop,
    "conveyor": conveyor,
    "drawer": drawer,
    "stack": stack,
    "stow": stow,
    "shelf": shelf,
}
"""Each adds the body `table`, the cameras `scene` and `film`, and the things on the table, to an arm's model."""


def add_video_camera(spec: mujoco.MjSpec, first_joint: Array) -> None:
    add_camera(spec, "film", np.add(first_joint, (1.45, -1.05, 0.7)), np.add(first_joint, (0.33, 0, 0)), 42)


def add_table(spec: mujoco.MjSpec) -> None:
    """With the floor and the lights."""
    table = spec.worldbody.add_body(name="table")
    table.add_geom(
        type=_BOX,
        pos=(0.33, 0.05, -0.02),
        size=(0.52, 0.55, 0.02),
        rgba=(0.84, 0.77, 0.66, 1),
        **_STIFF_CONTACT,
    )
    # An invisible floor catches what falls off the table.
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, pos=(0, 0, -0.75), size=(2, 2, 1), group=3)
    # Lighting for GL, close to that of the ray cameras. Specular light would wash the colours out.
    headlight = spec.visual.headlight
    headlight.ambient, headlight.diffuse, headlight.specular = (0.3,) * 3, (0.2,) * 3, (0,) * 3
    for light in list(spec.lights):
        spec.delete(light)
    spec.worldbody.add_light(
        pos=(1.3, -1.6, 3.2), dir=(-1, 1.6, -3.2), diffuse=(0.55,) * 3, specular=(0,) * 3
    )


def _add_table_and_cameras(spec: mujoco.MjSpec, scene_from: ArrayLike, scene_at: ArrayLike) -> None:
    add_table(spec)
    add_camera(spec, "scene", scene_from, scene_at, 45)
    add_camera(spec, "film", (1.45, -1.05, 1.0), (0.33, 0.02, 0.26), 35)


def _add_table_and_bin(spec: mujoco.MjSpec, rng: np.random.Generator) -> Array:
    """Add the table, the cameras and the bin, and say where the bin is."""
    _add_table_and_cameras(spec, (1.05, 0.04, 0.75), (0.5, 0.04, 0))
    position = rng.uniform((0.42, 0.29), (0.52, 0.33))
    body = _add_fixture(spec, "bin", position, rng.uniform(-0.25, 0.25))
    x, y, z = np.array(_BIN_INSIDE_M) / 2
    wall = _WALL_M / 2
    panels = [((0, 0, wall / 2), (x, y, wall / 2))]
    for side in (-1, 1):
        panels.append(((side * (x + wall), 0, z), (wall, y + 2 * wall, z)))
        panels.append(((0, side * (y + wall), z), (x, wall, z)))
    for centre, size in panels:
        _add_panel(body, centre, size, (0.42, 0.48, 0.56))
    return position


def _add_cabinet(
    spec: mujoco.MjSpec, centre: ArrayLike, yaw_rad: float, half_size: ArrayLike
) -> mujoco.MjsBody:
    """Give its drawer, which opens along the cabinet's -x."""
    cabinet = spec.worldbody.add_body(name="cabinet", pos=centre, quat=_yawed(yaw_rad))
    _add_open_box(cabinet, half_size, (-1, 0, 0), _WOOD)
    sliding = cabinet.add_body(name="drawer", pos=(-0.005, 0, 0))
    runner = sliding.add_joint(
        name="drawer", type=mujoco.mjtJoint.mjJNT_SLIDE, axis=(-1, 0, 0), range=(0, 0.18)
    )
    runner.frictionloss, runner.solimp_friction = 4, _STIFF_CONTACT["solimp"]
    spec.add_exclude(bodyname1="cabinet", bodyname2="drawer")
    _add_open_box(sliding, np.subtract(half_size, (0.005, 0.01, 0.01)), (0, 0, 1), (0.72, 0.64, 0.54, 1))
    return sliding


def _add_open_box(body: mujoco.MjsBody, half_size: ArrayLike, opening: ArrayLike, rgba: ArrayLike) -> None:
    """Five panels: every side but the one that faces along `opening`."""
    wall = _WALL_M / 2
    for normal in np.vstack([np.eye(3), -np.eye(3)]):
        if not np.array_equal(normal, opening):
            centre, size = normal * np.subtract(half_size, wall), np.where(normal, wall, half_size)
            body.add_geom(type=_BOX, pos=centre, size=size, rgba=rgba, density=600, **_STIFF_CONTACT)


def _add_fixture(spec: mujoco.MjSpec, name: str, place: Array, yaw_rad: float) -> mujoco.MjsBody:
    return spec.worldbody.add_body(name=name, pos=(*place, 0), quat=_yawed(yaw_rad))


def _add_panel(
    body: mujoco.MjsBody, centre: ArrayLike, half_size: ArrayLike, colour: Sequence[float]
) -> None:
    body.add_geom(type=_BOX, pos=centre, size=half_size, rgba=(*colour, 1), **_STIFF_CONTACT)


def add_camera(
    spec: mujoco.MjSpec, name: str, position: ArrayLike, target: ArrayLike, fovy_deg: float
) -> None:
    forward = np.subtract(target, position)
    right = np.cross(forward, (0, 0, 1))
    spec.worldbody.add_camera(
        name=name, pos=position, xyaxes=(*right, *np.cross(right, forward)), fovy=fovy_deg
    )


def _random_solid(rng: np.random.Generator) -> _Solid:
    half_width, half_height = rng.uniform(0.016, 0.028), rng.uniform(0.016, 0.035)
    shape = rng.choice(["box", "cylinder", "ball"], p=(0.5, 0.3, 0.2))
    if shape == "box":
        half_length = rng.uniform(half_width, 0.042)
        return _Solid(
            _BOX, (half_length, half_width, half_height), half_height, np.hypot(half_length, half_width)
        )
    if shape == "cylinder":
        return _Solid(_CYLINDER, (half_width, half_height, 0), half_height, half_width)
    radius = rng.uniform(0.02, 0.028)
    return _Solid(_SPHERE, (radius, 0, 0), radius, radius)


def _random_cube(rng: np.random.Generator) -> _Solid:
    half_m = rng.uniform(0.019, 0.021)
    return _Solid(_BOX, (half_m, half_m, half_m), half_m, np.hypot(half_m, half_m))


def _scattered(solids: Sequence[_Solid], gap_m: float, bin_edge_y: float, rng: np.random.Generator) -> Array:
    """A place for each solid, with the wide gap around the first one and the bin."""
    radii = np.array([solid.radius_m for solid in solids])
    first, second = np.triu_indices(len(solids), 1)
    needed = radii[first] + radii[second] + np.where(first == 0, _WIDE_GAP_M, gap_m)
    while True:
        layouts = rng.uniform(*_PICK_AREA, (500, len(solids), 2))
        apart = (np.linalg.norm(layouts[:, first] - layouts[:, second], axis=2) >= needed).all(axis=1)
        fitting = layouts[apart & (layouts[..., 1] + radii + _WIDE_GAP_M <= bin_edge_y).all(axis=1)]
        if len(fitting):
            places: Array = fitting[0]
            return places


def _add_object(
    spec: mujoco.MjSpec,
    name: str,
    solid: _Solid,
    hue_deg: float,
    base: Sequence[float],
    rng: np.random.Generator,
) -> None:
    position = np.add(base, (0, 0, solid.half_height_m))
    body = spec.worldbody.add_body(name=name, pos=position, quat=_yawed(rng.uniform(-np.pi, np.pi)))
    body.add_freejoint()
    colour = colorsys.hsv_to_rgb(hue_deg / 360 % 1, rng.uniform(0.7, 0.9), rng.uniform(0.75, 0.95))
    body.add_geom(
        type=solid.geom_type,
        size=solid.size,
        rgba=(*colour, 1),
        mass=rng.uniform(0.03, 0.3),
        # Round things need rolling friction to come to rest.
        condim=3 if solid.geom_type == _BOX else 6,
        friction=(0.8, 0.005, 0.001),
        **_STIFF_CONTACT,
    )


def _yawed(angle_rad: float) -> tuple[float, float, float, float]:
    return (np.cos(angle_rad / 2), 0, 0, np.sin(angle_rad / 2))
