"""Cameras that draw with MuJoCo's OpenGL renderer, and so show textures and the model's own lights."""

from __future__ import annotations

import warnings
from concurrent.futures import ThreadPoolExecutor

import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_robot_connector.sim.camera import Camera, Images
from gap_robot_connector.sim.description import CameraDescription

_NEAR_M, _FAR_M = 0.005, 50.0


class GlThread:
    """A GL context is current on one thread, and cameras are used from many. So this one does all the drawing."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "gap-gl")
        self._renderers: dict[tuple[int, int], mujoco.Renderer] = {}

    def check(self) -> None:
        """Find out now, and not in the middle of a run, whether GL works here."""
        model = mujoco.MjModel.from_xml_string("<mujoco/>")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # GLFW warns of what the error then says.
            self._thread.submit(self._renderer, model, (1, 1)).result()

    def draw(self, camera: GlCamera, data: mujoco.MjData, shadows: bool) -> Images:
        return self._thread.submit(self._draw, camera, data, shadows).result()

    def close(self) -> None:
        self._thread.submit(self._free)
        self._thread.shutdown()

    def _draw(self, camera: GlCamera, data: mujoco.MjData, shadows: bool) -> Images:
        renderer = self._renderer(camera.model, camera.shape)
        options = mujoco.MjvOption()
        options.sitegroup[:] = options.tendongroup[:] = (
            0  # Sites and tendons are modelling aids, not objects.
        )
        renderer.update_scene(data, camera.id, options)
        renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = shadows
        renderer.disable_depth_rendering()
        rgb = renderer.render()
        renderer.enable_depth_rendering()
        depth = renderer.render()
        return rgb, np.where(depth < 0.99 * _FAR_M, depth, np.float32(0))

    def _renderer(self, model: mujoco.MjModel, shape: tuple[int, int]) -> mujoco.Renderer:
        if any(each.model is not model for each in self._renderers.values()):
            self._free()
        if shape not in self._renderers:
            # Only GL reads these. Samples averaged across an edge would give false depths and colours.
            model.vis.quality.offsamples = 0
            model.vis.global_.offheight, model.vis.global_.offwidth = shape
            model.vis.map.znear, model.vis.map.zfar = np.array([_NEAR_M, _FAR_M]) / model.stat.extent
            model.cam_sensorsize[:] = 0  # So that fovy alone sets the view, as in the intrinsics.
            self._renderers[shape] = mujoco.Renderer(model, *shape)
        return self._renderers[shape]

    def _free(self) -> None:
        while self._renderers:
            self._renderers.popitem()[1].close()


class GlCamera(Camera):
    def __init__(self, thread: GlThread, model: mujoco.MjModel, description: CameraDescription) -> None:
        super().__init__(model, description)
        self._thread = thread

    def _render(self, data: mujoco.MjData, *, shadows: bool) -> Images:
        return self._thread.draw(self, data, shadows)
