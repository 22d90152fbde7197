"""The same work by OMPL, MuJoCo, scipy and mink."""

from __future__ import annotations

from collections.abc import Callable

import mink
import mujoco
import numpy as np
from ompl import base, geometric, util
from scipy.spatial import cKDTree

from benchmarks.planning_problems import HOME, STEP_RAD, TIP, Problem
from gap_motion import ArmModel
from gap_motion.arrays import Array

TIMEOUT_S = 10
_RANGE_RAD = 0.5
"""The fastest of 0.5, 1 and about the default of 2.6, on the problems for tuning."""
_CELL_M = 0.01

util.setLogLevel(util.LOG_ERROR)
util.RNG.setSeed(1)


class Ompl:
    """RRT-Connect and OMPL's own simplifier. Making one is the set-up, and `solve` is the work."""

    def __init__(self, arm: ArmModel, problem: Problem, is_free: Callable[[list[float]], bool]) -> None:
        space, bounds = base.RealVectorStateSpace(7), base.RealVectorBounds(7)
        for joint in range(7):
            bounds.setLow(joint, arm.chain.lower[joint])
            bounds.setHigh(joint, arm.chain.upper[joint])
        space.setBounds(bounds)
        space.setLongestValidSegmentFraction(STEP_RAD / space.getMaximumExtent())
        start, goal = space.allocState(), space.allocState()
        start[0:7], goal[0:7] = problem.start.tolist(), problem.goal.tolist()
        self._setup = setup = geometric.SimpleSetup(space)
        setup.setStateValidityChecker(lambda state: is_free(state[0:7]))
        setup.setStartAndGoalStates(start, goal)
        planner = geometric.RRTConnect(setup.getSpaceInformation())
        planner.setRange(_RANGE_RAD)
        setup.setPlanner(planner)
        setup.setup()

    def solve(self) -> Array | None:
        self._setup.solve(TIMEOUT_S)
        if not self._setup.haveExactSolutionPath():
            return None
        self._setup.simplifySolution()
        return np.array([state[0:7] for state in self._setup.getSolutionPath().getStates()])


class Contacts:
    """MuJoCo's check of one configuration."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model, self.data = model, mujoco.MjData(model)
        self._joints = self.data.qpos[:7]

    def place(self, joints: Array | list[float]) -> None:
        self._joints[:] = joints
        mujoco.mj_kinematics(self.model, self.data)

    def is_free(self, joints: Array | list[float]) -> bool:
        self.place(joints)
        mujoco.mj_collision(self.model, self.data)
        return not self.data.ncon


class KdTree:
    """The arm's spheres, placed by MuJoCo, against points in a cKDTree."""

    def __init__(self, arm: ArmModel, model: mujoco.MjModel) -> None:
        self._contacts = Contacts(model)
        moving = [link for link in arm.links if link.frame]
        self._bodies = np.concatenate([[model.body(link.name).id] * len(link.spheres) for link in moving])
        self._spheres = np.vstack([link.spheres for link in moving])
        self._arm = arm

    def see(self, points: Array, joints: Array, margin_m: float) -> None:
        """Keep one point in each cell, less those on the arm."""
        keys = np.floor(points / _CELL_M).astype(np.int64) @ [1 << 40, 1 << 20, 1]
        points = points[np.unique(keys, return_index=True)[1]]
        spheres = np.vstack(list(self._arm.spheres(joints).values()))
        own = cKDTree(points).query_ball_point(spheres[:, :3], spheres[:, 3] + margin_m)
        self._tree = cKDTree(np.delete(points, np.concatenate(own).astype(int), axis=0))

    def is_free(self, joints: list[float]) -> bool:
        data = self._contacts.data
        return self._contacts.is_free(joints) and self._clear(data.xpos, data.xmat)

    def path_free(self, rows: Array, margin_m: float = 0.0) -> bool:
        """All the spheres go in one query. Unlike gap, it does not check the arm against itself."""
        data = self._contacts.data
        positions, rotations = (
            np.empty((len(rows), *data.xpos.shape)),
            np.empty((len(rows), *data.xmat.shape)),
        )
        for index, joints in enumerate(rows):
            self._contacts.place(joints)
            positions[index], rotations[index] = data.xpos, data.xmat
        return self._clear(positions, rotations, margin_m)

    def _clear(self, positions: Array, rotations: Array, margin_m: float = 0.0) -> bool:
        rotations = rotations.reshape(*positions.shape, 3)[..., self._bodies, :, :]
        centers = (
            np.einsum("...nij,nj->...ni", rotations, self._spheres[:, :3]) + positions[..., self._bodies, :]
        )
        radii = self._spheres[:, 3] + margin_m
        return bool((self._tree.query(centers, distance_upper_bound=radii.max())[0] > radii).all())


class Mink:
    """Differential inverse kinematics within the limits, from the given joints and then from random ones."""

    def __init__(self, arm: ArmModel, model: mujoco.MjModel) -> None:
        self._configuration, self._limits = mink.Configuration(model), [mink.ConfigurationLimit(model)]
        self._reach = mink.FrameTask(TIP, "site", 1.0, 0.3, lm_damping=0.5)
        self._restarts = [HOME, *arm.chain.random(8, np.random.default_rng(0))]
        self._fingers = model.qpos0[7:]

    def solve(self, target: Array, near: Array) -> Array | None:
        configuration = self._configuration
        self._reach.set_target(mink.SE3.from_matrix(target))
        for guess in (near, *self._restarts[near is HOME :]):
            configuration.update(np.append(guess, self._fingers))
            for _ in range(80):
                error = self._reach.compute_error(configuration)
                if np.linalg.norm(error[:3]) < 1e-4 and np.linalg.norm(error[3:]) < 1e-3:
                    return configuration.q[:7]
                step = mink.solve_ik(configuration, [self._reach], 1, "daqp", 1e-5, limits=self._limits)
                configuration.integrate_inplace(step, 1)
        return None
