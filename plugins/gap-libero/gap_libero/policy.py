"""What openpi's LIBERO policies take, as openpi's own evaluation makes it."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image

from gap_libero.cameras import NAMES
from gap_libero.episode import LiberoEpisode
from gap_libero.package import quat2axisangle
from gap_robot_connector.sim.cameras.gl import Style, gl_thread
from gap_robot_connector.sim.cameras.rays import posed

_DRAWN, _SENT = (256, 256), (224, 224)
_AS_LIBERO_DRAWS = Style(geom_groups=(1, 2), site_groups=(0, 1, 2), shadows=True, samples=4, range_m=None)
_KEYS = ("observation/image", "observation/wrist_image")


def policy_input(episode: LiberoEpisode) -> dict[str, Any]:
    """Unlike gap's own values, these are in LIBERO's world frame."""
    model, (posing, later) = episode.model, episode.as_observed()
    data, request = posed(model, posing), dict[str, Any]()
    for key, name in zip(_KEYS, NAMES, strict=True):
        upright = gl_thread().draw(model, data, model.camera(name).id, _DRAWN, _AS_LIBERO_DRAWS)[0]
        # LIBERO's frames are upside down, and openpi turns them half way round.
        request[key] = np.array(Image.fromarray(upright[:, ::-1]).resize(_SENT, Image.Resampling.BILINEAR))
    turn = quat2axisangle(data.body("robot0_right_hand").xquat[[1, 2, 3, 0]])
    state = np.concatenate([data.site_xpos[episode.site], turn, later[episode.finger_addresses]])
    return {**request, "observation/state": state, "prompt": episode.scene.instruction}
