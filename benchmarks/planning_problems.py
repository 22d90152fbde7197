"""Planning problems for a Panda: some that are made here, and MotionBenchMaker's where they are at hand."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from gap_motion import ArmModel, Box, Capsule, Checker, Cylinder, InverseKinematics, Solid, read_arm
from gap_motion.arrays import Array
from gap_robot_connector.sim.description import describe

MOTION_BENCH_MAKER = Path(__file__).parents[2] / "shared" / "motion" / "panda_problems.json"
STEP_RAD = 1 / 32
"""Both planners check an edge this often."""
TIP = "fingertips"
HOME = np.array(describe("tabletop").home)

_JOINTS = [f"panda_joint{number}" for number in range(1, 8)]
_TUNED = 20
"""The first problems of each of MotionBenchMaker's families are for tuning, and are not reported."""
_FORWARD, _DOWN = (Rotation.from_euler("y", angle) for angle in (np.pi / 2, np.pi))


@attrs.frozen(eq=False)
class Problem:
    start: Array
    goal: Array
    solids: list[Solid]


@attrs.frozen(eq=False)
class Problems:
    name: str
    spec: mujoco.MjSpec
    """The arm, as MuJoCo checks it."""
    arm: ArmModel
    cases: list[Problem]

    def checker(self, obstacles: Any, margin_m: float = 0.0) -> Checker:
        return Checker(self.arm, obstacles, margin_m=margin_m, step_m=np.inf, step_rad=STEP_RAD)

    def model(self, solids: list[Solid]) -> mujoco.MjModel:
        spec = self.spec.copy()
        for solid in solids:
            *half, rounding, radius = solid.extent
            spec.worldbody.add_geom(
                type=getattr(mujoco.mjtGeom, f"mjGEOM_{type(solid).__name__.upper()}"),
                size=half if isinstance(solid, Box) else (rounding + radius, half[2], 0),
                pos=solid.pose[:3, 3],
                quat=Rotation.from_matrix(solid.pose[:3, :3]).as_quat(scalar_first=True),
                contype=0xFF,
                conaffinity=0xFF,
            )
        return spec.compile()


def own_problems(count: int = 200, seed: int = 1) -> Problems:
    """The shipped Panda, with closed fingers, reaches into clutter, shelves and bins. Seed 0 is for tuning."""
    spec = mujoco.MjSpec.from_file(describe("tabletop").model)
    for geom in [each for each in spec.geoms if not each.contype]:
        spec.delete(geom)
    spec.add_exclude(bodyname1="left_finger", bodyname2="right_finger")
    problems = Problems("generated", spec, read_arm(spec.compile(), _JOINTS, TIP), [])
    inverse, rng = InverseKinematics(problems.arm.chain), np.random.default_rng(seed)
    for scene in itertools.islice(itertools.cycle((_clutter, _shelves, _bin, _under_a_table)), count):
        while True:
            place = _pose(Rotation.from_euler("z", rng.uniform(-1.2, 1.2)), (0, 0, rng.uniform(-0.1, 0.1)))
            solids, poses = scene(rng)
            solids = [attrs.evolve(each, pose=place @ each.pose) for each in solids]
            checker = problems.checker(solids, 0.01)
            ends = [HOME[None], *(inverse.solutions(place @ pose, HOME) for pose in poses)][-2:]
            ends = [rows[checker.free(rows)] for rows in ends]
            if all(map(len, ends)):
                start, goal = map(rng.choice, ends)
                if not problems.checker(solids).path_free([start, goal]):
                    problems.cases.append(Problem(start, goal, solids))
                    break
    return problems


def _pose(rotation: Rotation, position: Any) -> Array:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation.as_matrix(), position
    return pose


def _table(rng: np.random.Generator, top_z: float, count: int) -> Iterator[Solid]:
    yield Box((0.75, 0, top_z - 0.02), (0.6, 1, 0.04))
    for x, y, height in rng.uniform((0.5, -0.45, 0.1), (0.95, 0.45, 0.22), (count, 3)):
        middle = (x, y, top_z + height / 2)
        yield Box(middle, (0.06, 0.08, height)) if rng.random() < 0.5 else Cylinder(middle, 0.03, height)


def _reach(rng: np.random.Generator, z: float) -> Array:
    return _pose(_FORWARD, rng.uniform((0.55, -0.35, z), (0.75, 0.35, z + 0.04)))


def _clutter(rng: np.random.Generator) -> tuple[list[Solid], list[Array]]:
    return [*_table(rng, 0.2, 10)], [_reach(rng, 0.28)]


def _under_a_table(rng: np.random.Generator) -> tuple[list[Solid], list[Array]]:
    return [*_table(rng, 0.35, 8)], [_reach(rng, 0.15), _reach(rng, 0.43)]


def _shelves(rng: np.random.Generator) -> tuple[list[Solid], list[Array]]:
    boards = [solid for top_z in (0.1, 0.42, 0.74) for solid in _table(rng, top_z, 2)]
    sides = [Box((0.75, y, 0.45), (0.6, 0.02, 0.9)) for y in (-0.5, 0.5)]
    return [*boards, *sides], [_reach(rng, rng.choice([0.22, 0.54]))]


def _bin(rng: np.random.Generator) -> tuple[list[Solid], list[Array]]:
    walls = [Box((0.55 + x, 0, 0.1), (0.02, 0.5, 0.4)) for x in (-0.25, 0.25)]
    walls += [Box((0.55, y, 0.1), (0.5, 0.02, 0.4)) for y in (-0.25, 0.25)]
    floor = Box((0.55, 0, -0.11), (0.5, 0.5, 0.02))
    return [*walls, floor], [_pose(_DOWN, rng.uniform((0.45, -0.1, 0), (0.65, 0.1, 0.05)))]


def published_problems(*, tuning: bool = False) -> Problems:
    """Cylinders count as capsules, or as boxes in the family `box`, as is usual for these."""
    data = json.loads(MOTION_BENCH_MAKER.read_text())
    spec, unchecked = _sphere_model(data["robot"]), set(map(frozenset, data["robot"]["unchecked_pairs"]))
    arm = read_arm(spec.compile(), _JOINTS, TIP)
    pairs = itertools.combinations([link.name for link in arm.links], 2)
    arm = attrs.evolve(arm, pairs=tuple(pair for pair in pairs if frozenset(pair) not in unchecked))

    def placed(row: list[float]) -> Array:
        return _pose(Rotation.from_quat(row[3:7], scalar_first=True), row[:3])

    cases = []
    for each in data["problems"]:
        if "spheres" not in each["valid_for"] or (each["index"] <= _TUNED) != tuning:
            continue
        solids: list[Solid] = [Box(placed(row), np.multiply(row[7:], 2)) for row in each["boxes"]]
        for row in each["cylinders"]:
            pose, radius, length = placed(row), row[7], 2 * row[8]
            is_box = each["family"] == "box"
            solids.append(
                Box(pose, (2 * radius, 2 * radius, length)) if is_box else Capsule(pose, radius, length)
            )
        cases.append(Problem(np.array(each["start"]), np.array(each["goals"][0]), solids))
    return Problems("MotionBenchMaker", spec, arm, cases)


def _sphere_model(robot: dict[str, Any]) -> mujoco.MjSpec:
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    bodies = {"panda_link0": spec.worldbody.add_body(name="panda_link0")}
    for joint in robot["joints"]:
        turn = Rotation.from_euler("xyz", joint["rpy"]).as_quat(scalar_first=True)
        name = joint["child"]
        bodies[name] = bodies[joint["parent"]].add_body(name=name, pos=joint["xyz"], quat=turn)
        if joint["type"] == "revolute":
            bodies[name].add_joint(name=joint["name"], axis=joint["axis"], range=joint["range"])
    bodies["panda_grasptarget"].add_site(name=TIP)
    for name, spheres in robot["spheres"].items():
        for *center, radius in spheres:
            bodies[name].add_geom(pos=center, size=(radius, 0, 0))
    for first, second in robot["unchecked_pairs"]:
        spec.add_exclude(bodyname1=first, bodyname2=second)
    return spec
