"""Moving the bodies of a user's cell as a seed says, and keeping them apart."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Mapping

import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_robot_connector.arm import Array, Refused
from gap_robot_connector.sim.description import Variation
from gap_robot_connector.sim.model.bodies import bodies_from, solid_geoms

_TRIES = 300
"""For each body that is varied."""
_SLACK_M = 0.0005


def vary(
    spec: mujoco.MjSpec,
    model: mujoco.MjModel,
    qpos: Array,
    variations: Mapping[str, Variation],
    rng: np.random.Generator,
) -> None:
    """Shift and turn bodies of `spec`, each in its parent's frame. `model` is it compiled, and `qpos` its start."""
    if not variations:
        return
    trial = _Trial(model, qpos, variations)
    bodies = {name: _Varied(spec, trial, name, each) for name, each in sorted(variations.items())}
    for body in bodies.values():
        body.draw(rng)
    tries_left = _TRIES * len(bodies)
    while clash := trial.first_clash():
        if not (tries_left := tries_left - 1):
            raise Refused(
                f"vary found no place for {clash[0]!r} that is clear of {clash[1]!r}. "
                "Give them more room to move, or move them apart in the model."
            )
        # Either may be the one that leaves the other no room.
        bodies[rng.choice([each for each in clash if each in bodies])].draw(rng)


class _Varied:
    """One body, in the spec and in the trial."""

    def __init__(self, spec: mujoco.MjSpec, trial: _Trial, name: str, variation: Variation) -> None:
        self._spans = variation.x_m, variation.y_m, variation.yaw_rad
        self._trial, self._body = trial, spec.body(name)
        body, compiled = self._body, trial.model.body(name)
        facing = body.quat
        if body.alt.type != mujoco.mjtOrientation.mjORIENTATION_QUAT:
            facing = spec.resolve_orientation(body.compiler.degree, body.compiler.eulerseq, body.alt)
            body.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
        self._position, self._facing = body.pos.copy(), np.array(facing) / np.linalg.norm(facing)
        # Compiling folds the <frame> that a body is in into the body's own pose.
        self._frame = _product(compiled.quat, self._facing * (1, -1, -1, -1))
        self._compiled_position = compiled.pos.copy()

    def draw(self, rng: np.random.Generator) -> None:
        x_m, y_m, yaw_rad = rng.uniform(-1, 1, 3) * self._spans
        body, shift, compiled_shift = self._body, np.array([x_m, y_m, 0]), np.empty(3)
        body.pos = self._position + shift
        body.quat = _product(np.array([np.cos(yaw_rad / 2), 0, 0, np.sin(yaw_rad / 2)]), self._facing)
        mujoco.mju_rotVecQuat(compiled_shift, shift, self._frame)
        self._trial.place(
            body.name, self._compiled_position + compiled_shift, _product(self._frame, body.quat)
        )


class _Trial:
    """A copy of the scene in which to try places."""

    def __init__(self, model: mujoco.MjModel, qpos: Array, variations: Mapping[str, Variation]) -> None:
        self._variations = variations
        self.model = copy.copy(model)
        self._data = mujoco.MjData(self.model)
        self._data.qpos = qpos
        mujoco.mj_kinematics(self.model, self._data)
        # A part moves with the nearest varied body that carries it.
        self._movers = {
            part: name
            for name in sorted(variations, key=lambda name: model.body(name).id)
            for part in bodies_from(model, model.body(name).id)
        }
        geoms = solid_geoms(model, range(model.nbody))
        moving = [each for each in geoms if model.geom_bodyid[each] in self._movers]
        pairs = [
            each for each in itertools.product(moving, geoms) if self._name(each[0]) != self._name(each[1])
        ]
        self._pairs = np.array(pairs, int).reshape(-1, 2)
        self._least_m = np.array([self._least_distance_m(*each) for each in pairs]) - _SLACK_M

    def place(self, name: str, position: Array, facing: Array) -> None:
        body = self.model.body(name)
        body.pos, body.quat = position, facing
        if body.dofnum[0] == 6 and body.jntnum[0] == 1:  # A free joint holds the pose in place of its body.
            self._data.joint(body.jntadr[0]).qpos = [*body.pos, *body.quat]

    def first_clash(self) -> tuple[str, str] | None:
        mujoco.mj_kinematics(self.model, self._data)
        centres, radii = self._data.geom_xpos[self._pairs], self.model.geom_rbound[self._pairs]
        at_least_m = np.linalg.norm(centres[:, 0] - centres[:, 1], axis=1) - radii.sum(axis=1)
        near = (at_least_m < self._least_m) | (radii == 0).any(axis=1)  # A plane has no radius.
        for (one, other), least_m in zip(self._pairs[near], self._least_m[near], strict=True):
            if self._distance_m(one, other) < least_m:
                return self._name(one), self._name(other)
        return None

    def _least_distance_m(self, one: int, other: int) -> float:
        bodies = self.model.geom_bodyid[[one, other]]
        free = self.model.body_weldid[bodies] != 0
        # What the model sinks into a fixed body, such as its table, may stay as deep.
        written_m = 0 if free.all() else min(self._distance_m(one, other), 0)
        if bodies[1] not in self._movers:
            return written_m
        return max(self._variations[self._name(each)].clearance_m for each in (one, other)) or written_m

    def _distance_m(self, one: int, other: int) -> float:
        return float(mujoco.mj_geomDistance(self.model, self._data, one, other, 10, None))

    def _name(self, geom: int) -> str:
        body = self.model.geom_bodyid[geom]
        return self._movers.get(body) or self.model.body(body).name or f"body_{body}"


def _product(one: Array, other: Array) -> Array:
    quaternion = np.empty(4)
    mujoco.mju_mulQuat(quaternion, one, other)
    return quaternion
