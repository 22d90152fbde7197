"""Planning, checking and inverse kinematics beside their peers, and the wait for a first motion.

Times are CPU time, with set-up outside both timers. Every answer is checked.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import mujoco
import numpy as np

from benchmarks.planning_peers import TIMEOUT_S, Contacts, KdTree, Mink, Ompl
from benchmarks.planning_problems import (
    HOME,
    MOTION_BENCH_MAKER,
    STEP_RAD,
    Problem,
    Problems,
    own_problems,
    published_problems,
)
from benchmarks.timing import Row
from gap_motion import Checker, Cloud, InverseKinematics, plan
from gap_motion.arrays import Array

Work = Callable[[], Any]

_TURN = 25
"""How many cases a contender does before the next has its turn."""
_FRAMES = 15
_ARM_MARGIN_M = 0.005
_DEEPEST_M = 0.01
"""How far a path may cut into an obstacle between two checks. Both planners' paths do."""
_CAMERA = np.array([-0.35, -0.6, 1.3])
_SHOULDER, _REACH_M = np.array([0, 0, 0.333]), 1.2
_FIRST_MOTION = """
import gap
with gap.connector.sim("tabletop") as sim:
    sim.go_to_pose({"position": {"x": 0.5, "y": 0.1, "z": 0.3}, "rotation": {"w": 0, "x": 1, "y": 0, "z": 0}})
"""


def rows() -> Iterator[Row]:
    own = own_problems()
    if MOTION_BENCH_MAKER.exists():
        published = published_problems()
        yield from _planning_rows(published, {"median": 220, "95th percentile": 300})
        yield from _depth_rows(published)
    # Here MuJoCo checks a few capsules, and gap the spheres that cover them: the targets above are for equal work.
    yield from _planning_rows(own, {})
    yield from _depth_rows(own)
    yield from _inverse_rows(own)
    yield from _first_motion_rows()


def _in_turns(
    contenders: Mapping[str, Callable[[Any], Work]], cases: Sequence[Any]
) -> tuple[dict[str, Array], dict[str, list[Any]]]:
    """Each contender's milliseconds and answers. A contender sets a case up, and returns the work to time."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    answers: dict[str, list[Any]] = {name: [] for name in contenders}
    for contender in contenders.values():
        contender(cases[0])()
    for first in range(0, len(cases), _TURN):
        for name, contender in contenders.items():
            for work in [contender(case) for case in cases[first : first + _TURN]]:
                began = time.thread_time()
                answers[name].append(work())
                times[name].append(time.thread_time() - began)
    return {name: 1e3 * np.array(each) for name, each in times.items()}, answers


def _each(statistic: Callable[[Any], Any], values: Mapping[str, Any]) -> dict[str, float]:
    return {name: float(statistic(each)) for name, each in values.items()}


def _lengths(path: Array) -> Array:
    return np.linalg.norm(np.diff(path, axis=0), axis=1)


def _resampled(path: Array, count: int) -> Array:
    along = np.append(0, _lengths(path).cumsum())
    return np.column_stack([np.interp(np.linspace(0, along[-1], count), along, each) for each in path.T])


def _samples(path: Array, case: Problem) -> Array:
    assert np.allclose(path[[0, -1]], [case.start, case.goal])
    return _resampled(path, int(_lengths(path).sum() / STEP_RAD * 2) + 2)


def _plan(checker: Checker, case: Problem) -> Array:
    """It raises if it finds no path, so the rows are of runs that solved every problem."""
    return plan(checker, case.start, case.goal, timeout_s=TIMEOUT_S, spare_m=0)


def _planning_rows(problems: Problems, targets: Mapping[str, float]) -> Iterator[Row]:
    contenders = {
        "gap": lambda case: partial(_plan, problems.checker(case.solids), case),
        "OMPL": lambda case: Ompl(problems.arm, case, Contacts(problems.model(case.solids)).is_free).solve,
    }
    times, paths = _in_turns(contenders, problems.cases)
    for case, path in zip(problems.cases, paths["gap"], strict=True):
        contacts = Contacts(problems.model(case.solids))
        for joints in _samples(path, case):
            assert contacts.is_free(joints) or contacts.data.contact.dist.min() > -_DEEPEST_M
    solved = [index for index, path in enumerate(paths["OMPL"]) if path is not None]
    workload = f"Plan and shorten, {len(problems.cases)} {problems.name} problems"
    for name, percent in (("median", 50), ("95th percentile", 95)):
        yield Row(
            f"{workload}: {name}",
            "ms",
            _each(partial(np.percentile, q=percent), times),
            "OMPL",
            targets.get(name),
        )
    lengths = _each(lambda found: np.mean([_lengths(found[index]).sum() for index in solved]), paths)
    note = f"; gap solved all, OMPL {len(solved)}"
    yield Row(f"{workload}: mean length", "rad", lengths, "OMPL", 1, note)


def _rays() -> Array:
    """A 640x480 camera's rays towards the work, each of unit depth."""
    forward = np.array([0.4, 0, 0.3]) - _CAMERA
    right = np.cross(forward, (0, 0, 1))
    axes = np.array([right, np.cross(forward, right), forward])
    v, u = np.mgrid[-239.5:240, -319.5:320].reshape(2, -1) / 400
    return np.float32(
        np.column_stack([u, v, np.ones_like(u)]) @ (axes / np.linalg.norm(axes, axis=1)[:, None])
    )


def _depth(problems: Problems, case: Problem, rays: Array) -> Array:
    """What the camera sees of the arm at its start, the obstacles, and a floor that fills the rest of the frame."""
    contacts, depth = Contacts(problems.model(case.solids)), np.empty(len(rays))
    contacts.place(case.start)
    geoms, directions = np.empty(len(rays), np.int32), rays.astype(float).ravel()
    mujoco.mj_multiRay(
        contacts.model, contacts.data, _CAMERA, directions, None, True, -1, geoms, depth, None, len(rays), 10
    )
    return np.float32(np.where(depth < 0, (-0.75 - _CAMERA[2]) / rays[:, 2], depth))


def _depth_rows(problems: Problems) -> Iterator[Row]:
    arm, model, rays = problems.arm, problems.model([]), _rays()
    # Thinning moves a surface by up to a cell, for gap and for its peer.
    roomy = [
        each
        for each in problems.cases
        if problems.checker(each.solids, 0.01).free([each.start, each.goal]).all()
    ]
    cases = [roomy[index] for index in np.random.default_rng(0).permutation(len(roomy))[:_FRAMES]]
    frames = [(case, _depth(problems, case, rays)) for case in cases]

    # Both leave out what lies beyond a ball that holds all that the arm can reach.
    squared, along = (rays**2).sum(axis=1), rays @ (_SHOULDER - _CAMERA)
    inside = along**2 - squared * (((_SHOULDER - _CAMERA) ** 2).sum() - _REACH_M**2)
    farthest = np.float32((along + np.sqrt(inside)) / squared)

    def points(depth: Array) -> Array:
        near = depth < farthest
        return rays.compress(near, axis=0) * depth[near, None] + np.float32(_CAMERA)

    def ours(case: Problem, depth: Array) -> tuple[Array, Checker]:
        seen = points(depth)
        seen[arm.covers(seen, case.start, margin_m=_ARM_MARGIN_M)] = np.nan
        checker = problems.checker([Cloud(seen)])
        return _plan(checker, case), checker

    def theirs(case: Problem, depth: Array) -> tuple[Array | None, KdTree]:
        tree = KdTree(arm, model)
        tree.see(points(depth), case.start, _ARM_MARGIN_M)
        return Ompl(arm, case, tree.is_free).solve(), tree

    peer = "cKDTree and OMPL"
    times, answers = _in_turns(
        {"gap": lambda frame: partial(ours, *frame), peer: lambda frame: partial(theirs, *frame)}, frames
    )
    yield Row(
        f"From a 640x480 depth frame to a path, {problems.name}", "ms", _each(np.median, times), peer, 10
    )

    motions = []
    for case, (path, checker), (_, tree) in zip(cases, *answers.values(), strict=True):
        assert tree.path_free(_samples(path, case), -_DEEPEST_M)
        # A hit would end gap's check early, so the motion keeps clear. Both check only its 200 rows.
        clear = plan(problems.checker(checker.obstacles, 0.003), case.start, case.goal)
        stepwise = Checker(arm, checker.obstacles, step_m=np.inf, step_rad=np.pi)
        motions.append((_resampled(clear, 200), stepwise, tree))
    peer = "MuJoCo and cKDTree"
    contenders = {
        "gap": lambda each: partial(each[1].path_free, each[0]),
        peer: lambda each: partial(each[2].path_free, each[0]),
    }
    times, answers = _in_turns(contenders, motions * 5)
    assert all(map(all, answers.values()))
    yield Row(
        f"Check a 200-step motion against that frame, {problems.name}",
        "ms",
        _each(np.median, times),
        peer,
        50,
    )


def _inverse_rows(problems: Problems) -> Iterator[Row]:
    chain, rng = problems.arm.chain, np.random.default_rng(1)
    solvers = {"gap": InverseKinematics(chain, HOME), "mink": Mink(problems.arm, problems.model([]))}
    contenders = {
        name: lambda target, solver=solver: partial(solver.solve, target, HOME)
        for name, solver in solvers.items()
    }
    anywhere = chain.fingertips(chain.random(10_000, rng))
    nearby = chain.fingertips(HOME + rng.uniform(-0.3, 0.3, (500, len(HOME))))

    def missed(targets: Array, found: list[Array | None]) -> int:
        def reaches(target: Array, joints: Array | None) -> bool:
            if joints is None or np.abs(np.clip(joints, chain.lower, chain.upper) - joints).max() > 1e-6:
                return False
            error = chain.fingertips([joints])[0] - target
            return bool(np.linalg.norm(error[:3, 3]) < 1.01e-4 and np.abs(error).max() < 1.01e-3)

        return len(targets) - sum(map(reaches, targets, found))

    for where, targets in (("anywhere in reach", anywhere[:500]), ("near the arm", nearby)):
        times, answers = _in_turns(contenders, targets)
        note = "; missed of 500: " + ", ".join(
            f"{name} {missed(targets, found)}" for name, found in answers.items()
        )
        yield Row(
            f"Inverse kinematics, poses {where}: median", "ms", _each(np.median, times), "mink", 1, note
        )
    count = missed(anywhere, [solvers["gap"].solve(target, HOME) for target in anywhere])
    yield Row("Inverse kinematics, 10,000 reachable poses: missed", "poses", {"gap": count}, target=10)


def _first_motion_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "NUMBA_CACHE_DIR": folder, "XDG_CACHE_HOME": folder}
        for caches in ("cold", "warm"):
            before = os.times()
            subprocess.run([sys.executable, "-c", _FIRST_MOTION], env=environment, check=True)
            seconds = sum(np.subtract(os.times(), before)[2:4])
            yield Row(
                f"A process that opens the simulator and makes one motion, {caches} caches",
                "s",
                {"gap": seconds},
            )
