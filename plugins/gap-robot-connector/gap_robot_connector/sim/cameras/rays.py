"""Pinhole cameras that cast rays through a MuJoCo model, and so need no display or GL."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

import mujoco  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from gap_core.types import CameraFrame, Se3Pose, matrix_to_pose
from gap_robot_connector.arm import Array, Refused
from gap_robot_connector.mapping.depth import DepthFrame, block_size
from gap_robot_connector.sim.description import ARM, CameraDescription

Images: TypeAlias = tuple[NDArray[np.uint8], NDArray[np.float32]]
"""Colour, and true depth along the camera's z, which is 0 where there is nothing."""
CameraMaker: TypeAlias = Callable[[mujoco.MjModel, CameraDescription], "Camera"]

_VISIBLE_GROUPS = np.array([1, 1, 1, 0, 0, 0], dtype=np.uint8)
"""As in MuJoCo's own viewer."""
_RANGE_M = 10.0
_LAMP = np.array([1.3, -1.6, 3.2])
_TO_LAMP = _LAMP / np.linalg.norm(_LAMP)
_BACKGROUND = (0.13, 0.15, 0.18)
_NO_COLOUR = (0.5, 0.5, 0.5, 1)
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

    def __init__(self, model: mujoco.MjModel, description: CameraDescription) -> None:
        self.name = description.name
        self.model = model
        of_arm = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, ARM + self.name)
        self.id = of_arm if of_arm >= 0 else model.camera(self.name).id
        if model.cam_projection[self.id] != mujoco.mjtProjection.mjPROJ_PERSPECTIVE.value:
            raise Refused(
                f"The camera {self.name!r} is orthographic, and a frame needs a pinhole. Use another."
            )
        if not 0 < model.cam_fovy[self.id] < 180:
            raise Refused(
                f"The camera {self.name!r} has a fovy of {model.cam_fovy[self.id]:g}. Give 1 to 179 degrees."
            )
        self.shape = description.height, description.width
        self.origin: Array = np.zeros(3)
        """Where in the model the world's frame is."""
        self._intrinsics = self.intrinsics_at(self.shape)

    def intrinsics_at(self, shape: tuple[int, int]) -> Array:
        height, width = shape
        focal = height / 2 / np.tan(np.radians(self.model.cam_fovy[self.id]) / 2)
        return np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])

    @functools.cached_property
    def _rays(self) -> Array:
        rows, columns = np.indices(self.shape)
        rays = np.dstack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(self._intrinsics).T
        # Kept as H x W x 3, so that matrix products go row by row, too small for BLAS to start threads.
        unit: Array = rays / np.linalg.norm(rays, axis=2, keepdims=True)
        return unit

    def pose(self, data: mujoco.MjData) -> Se3Pose:
        transform = np.eye(4)
        transform[:3, :3], transform[:3, 3] = self._rotation(data), data.cam_xpos[self.id] - self.origin
        return matrix_to_pose(transform)

    def frame(self, data: mujoco.MjData, rng: np.random.Generator) -> CameraFrame:
        rgb, depth = self._render(data, shadows=False)
        return {
            "name": self.name,
            "rgb": rgb,
            "depth": self.noisy(depth, rng),
            "intrinsics": self._intrinsics.copy(),
            "pose": self.pose(data),
        }

    def depth_frame(self, data: mujoco.MjData, rng: np.random.Generator) -> DepthFrame:
        """Depth alone, from one pixel of each block that a look would reduce to one reading. The rest are NaN."""
        rows, columns = self._sampled
        rays = self._rays[rows, columns]
        distances = self._cast(data, data.cam_xpos[self.id], rays @ self._rotation(data).T)[1]
        depth = np.full(self.shape, np.nan, np.float32)
        depth[rows, columns] = np.where(
            distances > 0, self.noisy((distances * rays[..., 2]).astype(np.float32), rng), np.inf
        )
        return {"name": self.name, "depth": depth, "intrinsics": self._intrinsics, "pose": self.pose(data)}

    def noisy(self, depth: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float32]:
        """The noise grows with the square of the depth, as a stereo camera's does."""
        depth += (
            (depth > 0) * (0.0003 + 0.0012 * depth**2) * rng.standard_normal(depth.shape, dtype=np.float32)
        )
        return depth

    @functools.cached_property
    def _sampled(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Staggered, so that every row and column of pixels has some, and no thin edge falls between them."""
        size = min(block_size(*self.shape), *self.shape)
        rows, columns = np.indices((self.shape[0] // size, self.shape[1] // size))
        return size * rows + columns % size, size * columns + rows % size

    def picture(self, data: mujoco.MjData) -> NDArray[np.uint8]:
        """Colour with shadows, for videos."""
        return self._render(data, shadows=True)[0]

    def _rotation(self, data: mujoco.MjData) -> Array:
        # MuJoCo's cameras look along -z with y up.
        rotation: Array = data.cam_xmat[self.id].reshape(3, 3) * (1, -1, -1)
        return rotation

    def _render(self, data: mujoco.MjData, *, shadows: bool) -> Images:
        origin, rays = data.cam_xpos[self.id], self._rays @ self._rotation(data).T
        normals = np.zeros_like(rays)
        geoms, distances = self._cast(data, origin, rays, normals.ravel())
        lamplight = np.maximum(normals @ (_LAMPLIGHT * _TO_LAMP), 0)
        if shadows:
            lit = lamplight > 0
            beams = rays[lit] * distances[lit, None] + (origin - _LAMP)
            lamplight[lit] *= self._cast(data, _LAMP, beams)[1] > 0.999
        light = _AMBIENT + _HEADLIGHT * np.abs(np.einsum("ijk,ijk->ij", normals, rays)) + lamplight
        light[geoms < 0] = 1
        rgb = _colours(self.model).take(geoms, axis=0)
        rgb *= light.clip(0, 1).astype(np.float32)[..., None]
        return rgb.astype(np.uint8), (distances.clip(0) * self._rays[..., 2]).astype(np.float32)

    def _cast(
        self, data: mujoco.MjData, origin: Array, rays: Array, normals: Array | None = None
    ) -> tuple[NDArray[np.int32], Array]:
        """The geom that each ray hits, and after how many of its own lengths. It fills in `normals`."""
        geoms, distances = np.empty(rays.shape[:-1], np.int32), np.empty(rays.shape[:-1])
        scene = (self.model, data, origin, rays.ravel(), _VISIBLE_GROUPS, True, -1)
        mujoco.mj_multiRay(*scene, geoms.ravel(), distances.ravel(), normals, geoms.size, _RANGE_M)
        return geoms, distances


def _colours(model: mujoco.MjModel) -> NDArray[np.float32]:
    """Each geom's colour, from 0 to 255. The last row is for geom -1, which is no hit."""
    colours = model.geom_rgba.copy()
    # As in GL, a colour of the geom's own comes before its material's.
    uses_material = (model.geom_matid >= 0) & (colours == _NO_COLOUR).all(axis=1)
    colours[uses_material] = model.mat_rgba[model.geom_matid[uses_material]]
    return np.array(255 * np.vstack([colours[:, :3], _BACKGROUND]), np.float32)
