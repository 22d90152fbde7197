"""LIBERO's two cameras, upright and posed in the frame of the arm's base."""

from __future__ import annotations

import attrs
import mujoco  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from gap_libero.panda import BASE
from gap_robot_connector.arm import Array
from gap_robot_connector.sim.cameras.gl import GlCamera, Style
from gap_robot_connector.sim.description import CameraDescription

NAMES = ("agentview", "robot0_eye_in_hand")
_VISUAL = 1
"""robosuite's group for what is drawn. Its only visible site is a stove's flame."""


class LiberoCamera(GlCamera):
    """Its depth has no noise, as in LIBERO."""

    style = Style(geom_groups=(_VISUAL,), site_groups=(0, 1, 2), reflections=False)

    def __init__(self, model: mujoco.MjModel, description: CameraDescription) -> None:
        if description.name == "film":
            description = CameraDescription(NAMES[0], description.width, description.height)
            # A video is drawn afterwards, when a flame would be as it ended in every frame.
            self.style = attrs.evolve(self.style, site_groups=())
        super().__init__(model, description)
        self.origin: Array = model.body(BASE).pos

    def noisy(self, depth: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float32]:
        return depth
