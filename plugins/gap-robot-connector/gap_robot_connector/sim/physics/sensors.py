"""The simulated arm's force sensors: one at the wrist, and one in each joint."""

from __future__ import annotations

from collections.abc import Sequence

import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_robot_connector.arm import Array
from gap_robot_connector.sim.model.bodies import bodies_from

_UNTURNED = np.eye(3).ravel()


class ForceSensors:
    """They are exact, as if the arm's own weight and inertia were perfectly known. They tell no body's name."""

    def __init__(self, model: mujoco.MjModel, joints: Sequence[int], fingertip_site: int) -> None:
        self.wrench = np.zeros(6)
        self.torques = np.zeros(len(joints))
        self._samples: list[Array] = []
        self._model, self._site = model, fingertip_site
        self._dofs, links = model.jnt_dofadr[joints], model.jnt_bodyid[joints]
        self._root = model.body_rootid[links[0]]
        self._carries = np.array(
            [np.isin(range(model.nbody), bodies_from(model, each)) for each in links], float
        )
        """For each joint, 1 for each body that it moves."""

    def sample(self, data: mujoco.MjData) -> None:
        """Take in the physics step just made."""
        mujoco.mj_rnePostConstraint(self._model, data)
        self._samples.append(data.cfrc_ext.copy())

    def read(self, data: mujoco.MjData) -> None:
        """Update the readings to the mean of the samples, as a single one would catch or miss an impact by chance."""
        # Each row is a torque and a force, about the centre of mass of the whole arm.
        loads = self._carries @ sum(self._samples) / len(self._samples)
        self._samples.clear()
        self.torques = (loads * data.cdof[self._dofs]).sum(axis=1)
        moved = np.empty(6)
        tips, centre = data.site_xpos[self._site], data.subtree_com[self._root]
        mujoco.mju_transformSpatial(moved, loads[-1], 1, tips, centre, _UNTURNED)
        self.wrench = moved[[3, 4, 5, 0, 1, 2]]
