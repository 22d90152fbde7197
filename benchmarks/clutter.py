"""Random moves through random clutter that only the cameras tell of: `python -m benchmarks.clutter --sim ur5e`.

Each seed stands 4 to 8 walls, blocks, posts and stools on the table, and makes ten moves in a row. With every third
seed the arm first picks up an object. Goals are drawn without regard to the clutter, so many are inside it.
Only those that would set the held object down on something are drawn again, as placing touches by design.
MuJoCo's own contacts judge each move. The true scene also says which goals have a path with 2 cm to spare.
"""

from __future__ import annotations

import copy
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from unittest import mock

import attrs
import click
import mujoco  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation  # type: ignore[import-untyped]

from gap_core.errors import ToolError
from gap_core.types import matrix_to_pose
from gap_motion import Allowance, Box, Checker, Cylinder, Held, NoPath, Solid, plan
from gap_robot_connector.arm import TICK_S, Array
from gap_robot_connector.sim.connector import SimConnector
from gap_robot_connector.sim.description import Task
from gap_robot_connector.sim.model import layouts

MOVES_PER_SEED = 10
_SPARE_M = 0.02
_SPHERES_STAND_OUT_M = 0.008
_PICK_AT = np.array([0.36, 0.0])
_BOX, _CYLINDER = mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_CYLINDER
_DOWN = np.diag([1.0, -1, -1])
_CAMERAS = {
    "scene": (1.35, 0.0, 0.95),
    "left": (-0.05, 0.85, 0.95),
    "right": (-0.05, -0.85, 0.95),
}


def _layout(spec: mujoco.MjSpec, rng: np.random.Generator) -> Task:
    layouts.add_table(spec)
    for name, position in _CAMERAS.items():
        layouts.add_camera(spec, name, position, (0.48, 0, 0.12), 55)
    for index in range(rng.integers(4, 9)):
        parts, radius_m = _random_thing(rng)
        while True:
            place = rng.uniform((0.15, -0.45), (0.8, 0.5))
            if min(np.linalg.norm(place - _PICK_AT) - 0.13, np.linalg.norm(place) - 0.25) > radius_m:
                break
        body = spec.worldbody.add_body(
            name=f"clutter_{index}", pos=(*place, 0), euler=(0, 0, rng.uniform(0, 180))
        )
        for kind, position, size in parts:
            body.add_geom(type=kind, pos=position, size=size, rgba=(*rng.uniform(0.2, 0.9, 3), 1))
    size = rng.uniform((0.015, 0.015, 0.02), (0.06, 0.028, 0.06))
    body = spec.worldbody.add_body(name="load", pos=(*_PICK_AT, size[2]))
    body.add_freejoint()
    body.add_geom(type=_BOX, size=size, mass=0.1, solref=(0.005, 1), rgba=(0.2, 0.8, 0.2, 1))
    return Task(("load",), bin="table")


def _random_thing(rng: np.random.Generator) -> tuple[list[tuple[Any, Any, Any]], float]:
    """Its geoms, and the radius of its footprint."""
    kind, z = rng.choice(["wall", "block", "post", "stool"]), rng.uniform(0.04, 0.2)
    if kind == "post":
        radius_m = rng.uniform(0.008, 0.05)
        return [(_CYLINDER, (0, 0, z), (radius_m, z, 0))], radius_m
    x, y = rng.uniform((0.06, 0.004), (0.16, 0.015)) if kind == "wall" else rng.uniform(0.025, 0.09, 2)
    if kind == "stool":
        parts = [(_BOX, (0, 0, 2 * z), (x + 0.02, y + 0.02, 0.006)), (_CYLINDER, (0, 0, z), (0.012, z, 0))]
        return parts, float(np.hypot(x + 0.02, y + 0.02))
    return [(_BOX, (0, 0, z), (x, y, z))], float(np.hypot(x, y))


@contextmanager
def _opened(scene: str, fixed_cameras: int) -> Iterator[SimConnector]:
    """The shipped arm with its wrist camera, among clutter in place of the tabletop's objects."""
    from gap_robot_connector.sim import description

    given = description.describe(scene)
    more = tuple(map(description.CameraDescription, list(_CAMERAS)[1:fixed_cameras]))
    with (
        mock.patch.dict(layouts.LAYOUTS, tabletop=_layout),
        mock.patch.object(description, "describe", lambda _: given),
        SimConnector(scene) as sim,
    ):
        sim.arm.assembly.description = attrs.evolve(given, cameras=given.cameras + more)
        yield sim


class _Truth:
    """The scene as the simulator has it. The arm's own planning never sees this."""

    def __init__(self, sim: SimConnector, holding: bool) -> None:
        self._sim, self._holding, episode = sim, holding, sim.arm.episode
        self._model = model = copy.copy(episode.model)
        names = np.array([model.body(body).name for body in model.geom_bodyid])
        self._moving = np.char.startswith(names, "arm/") | (holding & (names == "load"))
        self._moving &= model.body_weldid[model.geom_bodyid] > 0
        # The first link stands on the table.
        self._foot = next(each.name for each in sim.arm.kinematics.spheres.links if each.frame == 1)
        self._table, self._on_table = names == "table", names == f"arm/{self._foot}"
        self._fixed = (
            np.char.startswith(names, "clutter") | (names == "table") | ((names == "load") & ~self._moving)
        )
        model.geom_margin[self._fixed] = _SPARE_M
        self._data = mujoco.MjData(model)

    def has_spare(self, joints: Array) -> bool:
        return not len(self._contacts_at(joints))

    def is_placing(self, joints: Array) -> bool:
        """Whether the held object would be set down on something there, which touches it by design."""
        near = self._contacts_at(joints)
        contact, load = self._data.contact, self._model.body("load").geomadr[0]
        resting = (
            (abs(contact.frame[near, 2]) > 0.5) & (contact.dist[near] > -0.03) & (contact.dist[near] < 0.003)
        )
        return self._holding and bool((resting & (contact.geom[near] == load).any(axis=1)).any())

    def _contacts_at(self, joints: Array) -> NDArray[np.intp]:
        """The contacts, within 2 cm, of the arm or its load with anything else."""
        episode, data = self._sim.arm.episode, self._data
        data.qpos = episode.data.qpos
        data.qpos[episode.addresses] = joints
        if self._holding:
            pose = self._sim.arm.kinematics.fingertip(joints) @ self._load_in_hand()
            data.qpos[-7:] = *pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()[[3, 0, 1, 2]]
        mujoco.mj_kinematics(self._model, data)
        mujoco.mj_collision(self._model, data)
        geoms = data.contact.geom
        moving, fixed, table, foot = (
            each[geoms].any(axis=1) for each in (self._moving, self._fixed, self._table, self._on_table)
        )
        return np.flatnonzero(moving & fixed & ~(table & foot))

    def has_path(self, goals: Array) -> bool:
        """It errs towards yes: along the way, spheres that may stand out by 8 mm need only 12 mm."""
        arm, episode = self._sim.arm, self._sim.arm.episode
        start, goals = arm.joints(), np.array([each for each in goals if self.has_spare(each)])
        if not len(goals):
            return False
        load = episode.model.body("load").geomadr[0]
        held = (
            Held.around(Box(self._load_in_hand(), 2 * episode.model.geom_size[load]))
            if self._holding
            else None
        )
        checker = Checker(
            arm.kinematics.spheres,
            [self._solid(geom) for geom in np.flatnonzero(self._fixed)],
            opening=arm.gripper_fraction(),
            held=held,
            margin_m=_SPARE_M - _SPHERES_STAND_OUT_M,
            allowances=[Allowance([self._foot], ["table"])],
        )
        with suppress(NoPath):
            plan(checker.relaxed_at(start), start, goals, timeout_s=5)
            return True
        return False

    def _solid(self, geom: int) -> Solid:
        model, pose = self._model, _pose_of(self._sim.arm.episode.data.geom(geom))
        size = model.geom_size[geom]
        return (
            Box(pose, 2 * size, model.body(model.geom_bodyid[geom]).name)
            if model.geom_type[geom] == _BOX.value
            else Cylinder(pose, size[0], 2 * size[1])
        )

    def _load_in_hand(self) -> Array:
        arm = self._sim.arm
        pose: Array = np.linalg.solve(
            arm.kinematics.fingertip(arm.joints()), _pose_of(arm.episode.data.body("load"))
        )
        return pose


def _pose_of(part: Any) -> Array:
    return _pose(part.xmat.reshape(3, 3), part.xpos)


def _pose(rotation: Array, position: Any) -> Array:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation, position
    return pose


def _random_goal(sim: SimConnector, truth: _Truth, rng: np.random.Generator) -> tuple[Array, Array]:
    """A pose within the arm's reach and its step limits, and the joint positions that give it."""
    start = sim.arm.joints()
    while True:
        yaw, heading, tilt = rng.uniform((-1.5, -np.pi, 0), (1.5, np.pi, 1.0))
        rotation = Rotation.from_euler("zyz", (yaw - heading, tilt, heading)).as_matrix() @ _DOWN
        pose = _pose(rotation, rng.uniform((0.25, -0.45, 0.03), (0.72, 0.45, 0.4)))
        solutions = sim.arm.kinematics.solutions(pose, start, count=16)
        solutions = solutions[np.abs(solutions - start).max(axis=1) < sim.arm.limits.max_step_rad]
        shift_m = np.linalg.norm((pose - sim.arm.kinematics.fingertip(start))[:3, 3])
        if len(solutions) and shift_m < sim.arm.limits.max_step_m and not truth.is_placing(solutions[0]):
            return pose, solutions


def _pick_up(sim: SimConnector) -> None:
    top_z = 2 * sim.arm.episode.data.body("load").xpos[2]
    sim.go_to_pose(matrix_to_pose(_pose(_DOWN, (*_PICK_AT, top_z - 0.02))), z_approach=0.1)
    sim.close_gripper(35)
    sim.go_to_pose_cartesian(matrix_to_pose(_pose(_DOWN, (*_PICK_AT, top_z + 0.08))))


def _touched_since(sim: SimConnector, began_s: float, holding: bool) -> set[str]:
    """What the arm, or its load, has had a contact with in any physics step."""
    world, own = sim.world(), ("arm/", "load") if holding else ("arm/",)
    spans = [*world.robot().touched.items(), *(world.body("load").touched.items() if holding else ())]
    return {name for name, (_, last_s) in spans if last_s > began_s and not name.startswith(own)}


def _run_seed(sim: SimConnector, seed: int, counts: Counter[str]) -> None:
    sim.arm.reset(seed)
    if holding := seed % 3 == 0:
        _pick_up(sim)
    truth, rng = _Truth(sim, holding), np.random.default_rng([seed, 1])
    for move in range(MOVES_PER_SEED):
        pose, solutions = _random_goal(sim, truth, rng)
        by_joints = move % 5 == 4
        has_path, refusal = truth.has_path(solutions[:1] if by_joints else solutions), None
        began_s = sim.arm.episode.ticks * TICK_S
        try:
            result = (
                sim.move_to_joints(solutions[0].tolist())
                if by_joints
                else sim.go_to_pose(matrix_to_pose(pose))
            )
            counts[result["path"]] += 1
        except ToolError as error:
            refusal = error
        touched = _touched_since(sim, began_s, holding)
        counts.update(
            moves=1, holding=holding, has_path=has_path, refused=bool(refusal), contact=bool(touched)
        )
        counts.update(reached=has_path and not refusal)
        if touched or (has_path and refusal):
            print(
                f"Seed {seed}, move {move}: touched {sorted(touched)}; has a path: {has_path}; {refusal}",
                flush=True,
            )


@click.command(help=__doc__)
@click.option(
    "--sim", "scene", type=click.Choice(["tabletop", "ur5e"]), default="tabletop", help="Whose arm."
)
@click.option("--first", type=click.IntRange(0), default=20_000, help="The first seed.")
@click.option("--count", type=click.IntRange(1), default=100, help="How many seeds.")
@click.option("--fixed-cameras", type=click.IntRange(1, 3), default=3, help="Besides the one on the wrist.")
def main(scene: str, first: int, count: int, fixed_cameras: int) -> None:
    counts: Counter[str] = Counter()
    began_s = time.process_time()
    with _opened(scene, fixed_cameras) as sim:
        for seed in range(first, first + count):
            _run_seed(sim, seed, counts)
    print(
        f"Seeds {first} to {first + count - 1}: {counts['moves']} moves, {counts['holding']} with a held object"
    )
    print(", ".join(f"{counts[kind]} {kind}" for kind in ("straight", "joints", "around", "refused")))
    print(f"Moves with a contact: {counts['contact']}")
    print(
        f"Goals with a path that has 2 cm to spare: {counts['has_path']}, of which {counts['reached']} were reached"
    )
    print(
        f"Processor time for a move, judging included: {(time.process_time() - began_s) / counts['moves']:.2f} s"
    )
    sys.exit(counts["contact"] > 0 or counts["reached"] < 0.99 * counts["has_path"])


if __name__ == "__main__":
    main()
