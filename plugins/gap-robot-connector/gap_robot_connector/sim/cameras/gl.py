"""Cameras that draw with MuJoCo's OpenGL renderer, and so show textures and the model's own lights."""

from __future__ import annotations

import atexit
import functools
import os
import warnings
from contextlib import suppress

import attrs
import mujoco  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from gap_robot_connector.mapping.depth import DepthFrame, block_size
from gap_robot_connector.sim.cameras.rays import Camera, Images
from gap_robot_connector.sim.model.bodies import box_corners
from gap_robot_connector.worker_thread import WorkerThread

_CANVASES_KEPT = 2
_FLAGS = mujoco.mjtRndFlag


@attrs.frozen
class Style:
    geom_groups: tuple[int, ...] = (0, 1, 2)
    site_groups: tuple[int, ...] = ()
    """Sites are usually modelling aids, not objects."""
    shadows: bool = False
    reflections: bool = True
    samples: int = 0
    """For each pixel. Averaged across an edge, they give false depths and colours."""
    shaded: bool = True
    """Without lights and textures, only the depth is of use."""
    range_m: tuple[float, float] | None = (0.005, 50.0)
    """The nearest and the furthest that is drawn. None leaves them to the model."""


class Canvas:
    """A model's meshes and textures in GL. Only the GL thread may use it."""

    def __init__(self, model: mujoco.MjModel, samples: int) -> None:
        self.model, self.samples = model, samples
        model.cam_sensorsize[:] = 0  # So that fovy alone sets the view, as in the intrinsics.
        model.vis.quality.offsamples = samples
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        self._scene = mujoco.MjvScene(model, 2 * (model.ngeom + model.nsite) + model.nflex + model.nskin + 1)
        self._geoms = self._scene.geoms

    def draw(self, data: mujoco.MjData, camera: int, shape: tuple[int, int], style: Style) -> Images:
        (height, width), context = shape, self._context
        if width > context.offWidth or height > context.offHeight:
            mujoco.mjr_resizeOffscreen(max(width, context.offWidth), max(height, context.offHeight), context)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        self._compose(data, camera, style)
        if not (style.shadows or style.reflections):
            self._hide(_out_of_view(self.model, data, camera, width / height))
        viewport = mujoco.MjrRect(0, 0, width, height)
        rgb, nearness = np.empty((*shape, 3), np.uint8), np.empty(shape, np.float32)
        mujoco.mjr_render(viewport, self._scene, context)
        mujoco.mjr_readPixels(rgb, nearness, viewport, context)
        near_m, far_m = self._scene.camera[0].frustum_near, self._scene.camera[0].frustum_far
        depth = near_m * far_m / (near_m + nearness[::-1] * (far_m - near_m))
        return rgb[::-1].copy(), np.where(depth < 0.99 * far_m, depth, np.float32(0))

    def _compose(self, data: mujoco.MjData, camera: int, style: Style) -> None:
        scene, options, view = self._scene, mujoco.MjvOption(), mujoco.MjvCamera()
        options.geomgroup[:] = options.sitegroup[:] = options.tendongroup[:] = 0
        options.geomgroup[list(style.geom_groups)] = options.sitegroup[list(style.site_groups)] = 1
        view.type, view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, camera
        mujoco.mjv_updateScene(self.model, data, options, None, view, mujoco.mjtCatBit.mjCAT_ALL, scene)
        for eye in scene.camera:
            near_m, far_m = style.range_m or (eye.frustum_near, eye.frustum_far)
            scale = near_m / eye.frustum_near
            eye.frustum_bottom, eye.frustum_top = scale * eye.frustum_bottom, scale * eye.frustum_top
            eye.frustum_near, eye.frustum_far = near_m, far_m
        scene.flags[_FLAGS.mjRND_SHADOW] = style.shadows
        scene.flags[_FLAGS.mjRND_REFLECTION] = style.reflections
        scene.flags[_FLAGS.mjRND_SEGMENT] = scene.flags[_FLAGS.mjRND_IDCOLOR] = not style.shaded

    def _hide(self, hidden: NDArray[np.bool_]) -> None:
        """MuJoCo sends every triangle to GL, and without a GPU each one costs, in view or not."""
        of_geom = mujoco.mjtObj.mjOBJ_GEOM.value
        for each in self._geoms[: self._scene.ngeom]:
            if each.objtype == of_geom and hidden[each.objid]:
                each.type = mujoco.mjtGeom.mjGEOM_NONE

    def free(self) -> None:
        self._context.free()


def _out_of_view(model: mujoco.MjModel, data: mujoco.MjData, camera: int, aspect: float) -> NDArray[np.bool_]:
    """For each geom, whether it is a mesh whose whole box is beyond one side of the camera's view."""
    meshes = model.geom_type == mujoco.mjtGeom.mjGEOM_MESH.value
    points = (box_corners(model, data, meshes) - data.cam_xpos[camera]) @ data.cam_xmat[camera].reshape(3, 3)
    slope = np.tan(np.radians(model.cam_fovy[camera]) / 2)
    outward = np.array([[1, 0, aspect * slope], [-1, 0, aspect * slope], [0, 1, slope], [0, -1, slope]])
    meshes[meshes.copy()] = (points @ outward.T > 0).all(axis=1).any(axis=1)
    hidden: NDArray[np.bool_] = meshes
    return hidden


class GlThread:
    """A GL context is current on one thread, and cameras are used from many. So this one does all the drawing."""

    def __init__(self) -> None:
        self._canvases: list[Canvas] = []
        self._thread = WorkerThread("gap-gl")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # GLFW warns of what the error then says.
            self._thread.call(self._open)
        atexit.register(self._close_at_exit, os.getpid())

    def draw(
        self, model: mujoco.MjModel, data: mujoco.MjData, camera: int, shape: tuple[int, int], style: Style
    ) -> Images:
        return self._thread.call(lambda: self._canvas(model, style.samples).draw(data, camera, shape, style))

    def _open(self) -> None:
        # MuJoCo chose its own backend when it was imported, which may have been before MUJOCO_GL was set.
        if os.environ.get("MUJOCO_GL") == "egl":
            from mujoco.egl import GLContext  # type: ignore[import-untyped]
        else:
            from mujoco import GLContext
        self._context = GLContext(1, 1)
        self._context.make_current()
        Canvas(mujoco.MjModel.from_xml_string("<mujoco/>"), 0).free()

    def _canvas(self, model: mujoco.MjModel, samples: int) -> Canvas:
        """Loading a model's textures takes up to seconds, so the latest canvases outlive their connectors."""
        kept = self._canvases
        kept.sort(key=lambda each: each.model is model and each.samples == samples)
        if not (kept and kept[-1].model is model and kept[-1].samples == samples):
            if len(kept) == _CANVASES_KEPT:
                kept.pop(0).free()
            kept.append(Canvas(model, samples))
        return kept[-1]

    def _close_at_exit(self, owner: int) -> None:
        if os.getpid() == owner:
            with suppress(Exception):  # Another library may have shut the display down already.
                self._thread.call(lambda: [each.free() for each in (*self._canvases, self._context)])


@functools.cache
def gl_thread() -> GlThread:
    """This process's. It raises if GL does not work here."""
    return GlThread()


os.register_at_fork(after_in_child=gl_thread.cache_clear)


class GlCamera(Camera):
    style = Style()

    def depth_frame(self, data: mujoco.MjData, rng: np.random.Generator) -> DepthFrame:
        """Depth alone, with one pixel for each block that a look would reduce to one reading."""
        size = min(block_size(*self.shape), *self.shape)
        shape = self.shape[0] // size, self.shape[1] // size
        style = attrs.evolve(self.style, site_groups=(), reflections=False, shaded=False)
        depth = gl_thread().draw(self.model, data, self.id, shape, style)[1]
        return {
            "name": self.name,
            "depth": np.where(depth > 0, self.noisy(depth, rng), np.float32(np.inf)),
            "intrinsics": self.intrinsics_at(shape),
            "pose": self.pose(data),
        }

    def _render(self, data: mujoco.MjData, *, shadows: bool) -> Images:
        return gl_thread().draw(
            self.model, data, self.id, self.shape, attrs.evolve(self.style, shadows=shadows)
        )
