"""Pinhole cameras that cast rays through a MuJoCo model, and so need no display or GL."""

from __future__ import annotations

import mujoco  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from gap_core.types import CameraFrame, Se3Pose, matrix_to_pose
from gap_robot_connector.arm import Array
from gap_robot_connector.sim.description import CameraDescription

_VISIBLE_GROUPS = np.array([1, 1, 1, 0, 0, 0], dtype=np.uint8)
"""As in MuJoCo's own viewer."""
_RANGE_M = 10.0
_LAMP = np.array([1.3, -1.6, 3.2])
_TO_LAMP = _LAMP / np.linalg.norm(_LAMP)
_BACKGROUND = (0.13, 0.15, 0.18)
_AMBIENT, _HEADLIGHT, _LAMPLIGHT = 0.42, 0.26, 0.42


def posed(model: mujoco.MjModel, qpos: Array) -> mujoco.MjData:
    """A private copy of the scene to look at, so that looking never touches the physics."""
    data = mujoco.MjData(model)
    data.qpos[:] = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    mujoco.mj_camlight(model, data)
    return data


class Camera:
    """It keeps no state between frames, so several threads may use it at once."""

    def __init__(self, model: mujoco.MjModel, description: CameraDescription, prefix: str = "") -> None:
        self.name = description.name
        self._model = model
        self._id = model.camera(prefix + description.name).id
        self._shape = height, width = description.height, description.width
        focal = height / 2 / np.tan(np.radians(model.cam_fovy[self._id]) / 2)
        self._intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
        rows, columns = np.indices(self._shape).reshape(2, -1)
        rays = np.linalg.inv(self._intrinsics) @ np.array([columns, rows, np.ones_like(rows)])
        self._rays = np.ascontiguousarray((rays / np.linalg.norm(rays, axis=0)).T)

    def pose(self, data: mujoco.MjData) -> Se3Pose:
        transform = np.eye(4)
        transform[:3, :3], transform[:3, 3] = self._rotation(data), data.cam_xpos[self._id]
        return matrix_to_pose(transform)

    def frame(self, data: mujoco.MjData, rng: np.random.Generator) -> CameraFrame:
        """Colour, and depth whose noise grows with its square, as a stereo camera's does."""
        rgb, distances = self._render(data, shadows=False)
        depth = (distances * self._rays[:, 2]).astype(np.float32)
        depth += (0.0003 + 0.0012 * depth**2) * rng.standard_normal(len(depth), dtype=np.float32)
        depth[distances < 0] = 0
        return {
            "name": self.name,
            "rgb": rgb,
            "depth": depth.reshape(self._shape),
            "intrinsics": self._intrinsics.copy(),
            "pose": self.pose(data),
        }

    def picture(self, data: mujoco.MjData) -> NDArray[np.uint8]:
        """Colour with shadows, for people."""
        return self._render(data, shadows=True)[0]

    def _rotation(self, data: mujoco.MjData) -> Array:
        # MuJoCo's cameras look along -z with y up.
        rotation: Array = data.cam_xmat[self._id].reshape(3, 3) * (1, -1, -1)
        return rotation

    def _render(self, data: mujoco.MjData, *, shadows: bool) -> tuple[NDArray[np.uint8], Array]:
        origin, rays = data.cam_xpos[self._id], self._rays @ self._rotation(data).T
        geoms, distances, normals = self._cast(data, origin, rays)
        lamplight = np.maximum(normals @ _TO_LAMP, 0)
        if shadows:
            lit = np.flatnonzero(lamplight)
            beams = origin + rays[lit] * distances[lit, None] - _LAMP
            lengths = np.linalg.norm(beams, axis=1)
            lamplight[lit] *= self._cast(data, _LAMP, beams / lengths[:, None])[1] > lengths - 0.004
        facing = np.abs(np.einsum("ij,ij->i", normals, rays))
        light = np.where(geoms < 0, 1, np.minimum(_AMBIENT + _HEADLIGHT * facing + _LAMPLIGHT * lamplight, 1))
        rgb = _colours(self._model).take(geoms, axis=0) * light.astype(np.float32)[:, None]
        return rgb.astype(np.uint8).reshape(*self._shape, 3), distances

    def _cast(
        self, data: mujoco.MjData, origin: Array, rays: Array
    ) -> tuple[NDArray[np.int32], Array, Array]:
        """The geom that each ray hits, how far away, and its normal there."""
        count = len(rays)
        geoms, distances, normals = np.empty(count, np.int32), np.empty(count), np.zeros(3 * count)
        scene = (self._model, data, origin, rays.ravel(), _VISIBLE_GROUPS, True, -1)
        mujoco.mj_multiRay(*scene, geoms, distances, normals, count, _RANGE_M)
        return geoms, distances, normals.reshape(-1, 3)


def _colours(model: mujoco.MjModel) -> NDArray[np.float32]:
    """Each geom's colour, from 0 to 255. The last row is for geom -1, which is no hit."""
    colours = model.geom_rgba.copy()
    dressed = model.geom_matid >= 0
    colours[dressed] = model.mat_rgba[model.geom_matid[dressed]]
    return (255 * np.vstack([colours[:, :3], _BACKGROUND])).astype(np.float32)
